"""Which configuration's energy to read next. A reading is slow, so a model over time and counters rules most out.

Energy is taken to be a power drawn for as long as the kernel runs, plus a price for each kind of work. The prices are
only a first guess, which each reading corrects.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from autotune.search.history import Floats

# About a large GPU's, in picojoules.
PRICES_PJ = {
    "dram_read_bytes": 60, "dram_write_bytes": 60, "l2_read_bytes": 15, "l2_write_bytes": 15, "l1_passes": 200,
    "instructions": 6, "fma_instructions": 150, "double_instructions": 500,
}  # fmt: skip
_RESTING_WATTS = 150
# Standard deviations of the logarithm of energy: from each price, from a parameter's whole range, and unexplained.
_PRICE_DOUBT, _PARAMETER_DOUBT, _TIME_DOUBT, _OWN_DOUBT = 0.7, 0.05, 0.25, 0.02
_WITHOUT_COUNTERS = 4  # times the doubt from parameters and time, since a slower kernel may leave the device idle
_WORTH_A_READING = 0.005  # the share of energy that it is expected to save


def modelled_mj(time_ms: float, counters: Mapping[str, float]) -> dict[str, float]:
    """By what it is spent on. Only the ratios mean anything on another device."""
    work = {name: counters[name] * price / 1e9 for name, price in PRICES_PJ.items() if name in counters}
    return {"time": _RESTING_WATTS * time_ms, **work}


def next_to_read(
    times_ms: Sequence[float], counters: Sequence[Mapping[str, float]], places: Floats, read_mj: Mapping[int, float]
) -> int | None:
    """The one that is expected to gain most, if that is worth a reading. `places` run from 0 to 1."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import DotProduct, WhiteKernel

    from autotune.search.gaussian_process import expected_improvement

    parts = list(map(modelled_mj, times_ms, counters))
    terms = np.array([[part[name] for name in parts[0] if all(name in other for other in parts)] for part in parts])
    guesses, read = np.log(terms.sum(axis=1)), list(read_mj)
    if not read:
        return int(guesses.argmin())
    shares, slowness = terms / terms.sum(axis=1, keepdims=True), np.log(times_ms) - np.log(min(times_ms))
    unpriced = np.column_stack([_PARAMETER_DOUBT * places, _TIME_DOUBT * slowness])
    features = np.column_stack([_PRICE_DOUBT * shares, unpriced * (1 if terms.shape[1] > 1 else _WITHOUT_COUNTERS)])
    measured = np.log([read_mj[at] for at in read])
    model = GaussianProcessRegressor(DotProduct(sigma_0=3) + WhiteKernel(_OWN_DOUBT**2), optimizer=None)
    errors, doubts = model.fit(features[read], measured - guesses[read]).predict(features, return_std=True)
    gains = expected_improvement(measured.min() - guesses - errors, doubts)
    gains[read] = 0
    return int(gains.argmax()) if gains.max() > _WORTH_A_READING else None
