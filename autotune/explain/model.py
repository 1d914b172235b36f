"""The counter-to-time model: a soft maximum over the device's parts, with prices fitted to a study's measurements."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from autotune.counters.catalogue import Resource
from autotune.device import Device
from autotune.explain.terms import PER_COMPUTE_UNIT, USUAL_DOUBT, Counters, Part, Term, imbalance, resident_waves
from autotune.space.elements import Array

_MISFIT = 0.08  # the relative error that one measurement is expected to have under the model
_MOST_CORRECTED = 10
_MATTERS = 0.2  # of the largest fall
_PLAUSIBLE = 2.0  # standard deviations; a price beyond that is covering for something that no counter shows
_NUDGE = 1e-6
_FOLDS = 5
_FEWEST_TO_VALIDATE = 6


@dataclass(frozen=True)
class TimeModel:
    """time = constant + (sum over parts of (that part's work x prices) ^ power) ^ (1 / power)"""

    device: Device
    terms: Sequence[Term]
    peaks: Counters
    # Logarithms of corrections: to each price, then to all of them, to the constant, and to the power.
    corrections: Array | None = None

    def can_predict(self, counters: Counters) -> bool:
        return all(term.work(counters) is not None for term in self.terms)

    def predict_ms(self, rows: Sequence[Counters]) -> Array:
        return self._times_ms(self._work(rows) * self._crowding(rows), self.corrections)

    def fitted(self, rows: Sequence[Counters], times_ms: Array, weights: Array | None = None) -> "TimeModel":
        """The peaks anchor the prices, so that a counter which barely varies takes no blame that it has not earned."""
        work, log_times = self._work(rows) * self._crowding(rows), np.log(times_ms)
        # Where a CPU's compiler does not say whether it vectorised, the code may run far below the peaks.
        is_anchored = self.peaks and (self.device.kind != "cpu" or "vector_width" in rows[0])
        doubts = np.array([*(term.doubt for term in self.terms), 0.2 if is_anchored else 3.0, 2.0, 0.4])
        doubts[:-3] += 0.0 if self.peaks else 0.4

        def residuals(corrections: Array) -> Array:
            misfit = (
                np.log(self._times_ms(work, corrections.clip(-_MOST_CORRECTED, _MOST_CORRECTED))) - log_times
            ) / _MISFIT
            robust = np.sign(misfit) * np.sqrt(4 * np.log1p(misfit**2 / 4))  # one odd trial must not bend the prices
            return np.concatenate([robust * (1 if weights is None else weights), corrections / doubts], axis=-1)

        def jacobian(corrections: Array) -> Array:
            """In one call, which is several times quicker than scipy's one for each correction."""
            nudged = residuals(corrections + _NUDGE * np.eye(len(doubts)))
            return np.asarray((nudged - residuals(corrections)).T / _NUDGE)

        plain, scaled = np.zeros((2, len(doubts)))
        scaled[-3] = np.clip(np.median(log_times - np.log(self._times_ms(work, plain))), -9, 9)
        fits = [least_squares(residuals, at, jacobian, method="lm", ftol=1e-4, x_scale=1.0) for at in (plain, scaled)]
        most = _PLAUSIBLE * doubts
        return replace(self, corrections=min(fits, key=lambda fit: fit.cost).x.clip(-most, most))

    def median_error(self, rows: Sequence[Counters], times_ms: Array) -> float | None:
        """Cross-validated."""
        if len(rows) < _FEWEST_TO_VALIDATE:
            return None
        predicted = np.empty(len(rows))
        for test in np.array_split(shuffled := np.random.default_rng(0).permutation(len(rows)), _FOLDS):
            train = np.setdiff1d(shuffled, test)
            predicted[test] = self.fitted([rows[at] for at in train.tolist()], times_ms[train]).predict_ms(
                [rows[at] for at in test.tolist()]
            )
        return float(np.median(np.abs(predicted / times_ms - 1)))

    def savings_ms(self, slow: Counters, fast: Counters) -> dict[Resource, float]:
        """Each resource's Shapley value: what it saves, averaged over every order in which the resources could change.

        They add up to the modelled difference.
        """
        # On a processor, too few work-groups for the cores is a matter of the launch.
        crowding_is = Resource.LAUNCH if self.device.kind == "cpu" else Resource.OCCUPANCY
        resources, work, crowding = list(Resource), self._work([slow, fast]), self._crowding([slow, fast])
        changed = np.array(list(itertools.product([0, 1], repeat=len(resources))))
        mixed = (work[0] - changed @ self._falls(slow, fast)) * crowding[changed[:, resources.index(crowding_is)]]
        mixed = mixed.clip(0)
        times_ms, n = self._times_ms(mixed, self.corrections), len(resources)
        savings = {}
        for at, resource in enumerate(resources):
            without = changed[:, at] == 0
            orders = np.array([1 / (n * math.comb(n - 1, size)) for size in changed[without].sum(axis=1)])
            savings[resource] = float(orders @ (times_ms[without] - times_ms[~without]))
        return savings

    def falling_terms(self, resource: Resource, slow: Counters, fast: Counters) -> list[Term]:
        """The resource's kinds of work, by how much they fall in time. Those that hardly matter are left out.

        Of counters that move together, a fit blames the one whose price is most in doubt. That is undone here.
        """
        say = np.minimum(1, (USUAL_DOUBT / np.array([term.doubt for term in self.terms])) ** 2)
        prices = self._prices(None) ** (1 - say) * self._prices(self.corrections) ** say
        fall = self._falls(slow, fast)[list(Resource).index(resource)] * self._crowding([slow])[0] * prices
        return [self.terms[at] for at in np.argsort(-fall) if fall[at] > max(0, _MATTERS * fall.max())]

    def _falls(self, slow: Counters, fast: Counters) -> Array:
        """Of each term's work, as [resource, term]. Waits that fall only as fast as their work belong to that work."""
        resources, (before, after) = list(Resource), self._work([slow, fast])
        falls = np.zeros((len(resources), len(self.terms)))
        for at, term in enumerate(self.terms):
            falls[resources.index(term.resource), at] = fall = before[at] - after[at]
            if term.waits_for and fall > 0:
                resource, amount = term.waits_for
                less = min(fall, before[at] * max(0.0, amount(slow) - amount(fast)) / max(1, amount(slow)))
                falls[resources.index(term.resource), at] -= less
                falls[resources.index(resource), at] += less
        return falls

    def _work(self, rows: Sequence[Counters]) -> Array:
        return np.array([[term.work(row) for term in self.terms] for row in rows], float)

    def _crowding(self, rows: Sequence[Counters]) -> Array:
        """What each term's work is multiplied by, for how well the launch fills the device."""

        def factor(term: Term, row: Counters) -> float:
            if self.device.kind == "cpu" and term.part is not Part.MEMORY:
                return imbalance(row, self.device)
            if term.part is Part.LATENCY:
                return 1 / resident_waves(row, self.device)
            return imbalance(row, self.device) if term.part in PER_COMPUTE_UNIT else 1

        return np.array([[factor(term, row) for term in self.terms] for row in rows], float)

    def _prices(self, corrections: Array | None) -> Array:
        if corrections is None:
            return self._guesses
        return np.asarray(self._guesses * np.exp(corrections[..., :-3] + corrections[..., -3:-2]))

    @functools.cached_property
    def _guesses(self) -> Array:
        return np.array([term.price_ms for term in self.terms])

    @functools.cached_property
    def _parts(self) -> Array:
        return np.array([[term.part is part for part in Part] for term in self.terms], float)

    def _times_ms(self, work: Array, corrections: Array | None) -> Array:
        """One time for each row of work, and that for each row of corrections if there are several."""
        constant, power = (0, 0) if corrections is None else (corrections[..., -2:-1], corrections[..., -1:])
        overlap = 0.3 if self.device.kind == "cpu" else 2  # a core overlaps little
        power = np.atleast_1d(1 + overlap * np.exp(np.minimum(power, 2)))
        parts = (work * self._prices(corrections)[..., None, :]) @ self._parts
        launch_ms = self.peaks.get("launch_us", 3) / 1000
        return np.asarray(launch_ms * np.exp(constant) + (parts ** power[..., None]).sum(axis=-1) ** (1 / power))
