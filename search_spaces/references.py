"""Inputs and answers for the bundled spaces."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_PART = 2**18  # elements


def transpose(src: Array) -> dict[str, Array]:
    return {"dst": src.T}


def matmul(a: Array, b: Array) -> dict[str, Array]:
    return {"c": a.astype(np.float64) @ b.astype(np.float64)}


def reduction_inputs(n: int, rng: np.random.Generator) -> dict[str, Array]:
    """Small whole numbers add up exactly in any order, so one value lost among millions shows."""
    small, values, seed = np.array([-7, -3, -2, -1, 1, 2, 3, 7], np.float32), np.empty(n, np.float32), rng.bytes(8)

    def draw(part: slice) -> None:
        values[part] = small[np.random.default_rng([*seed, part.start]).integers(8, size=len(values[part]))]

    _in_parts(draw, values)
    return {"values": values}


def reduction(values: Array) -> dict[str, Array]:
    return {"total": np.array([sum(_in_parts(lambda part: values[part].sum(dtype=np.float64), values))])}


def convolution(image: Array, filter: Array, n: int) -> dict[str, Array]:
    result = np.zeros((n, n), np.float32)

    def convolve(rows: slice) -> None:
        for (down, across), weight in np.ndenumerate(filter):
            result[rows] += weight * image[down : down + n, across : across + n][rows]

    _in_parts(convolve, result)
    return {"result": result}


def black_scholes_inputs(n: int, rng: np.random.Generator) -> dict[str, Array]:
    options, seed = np.empty((n, 3), np.float32), rng.bytes(8)

    def draw(part: slice) -> None:
        own = np.random.default_rng([*seed, part.start])
        options[part] = own.uniform([5, 1, 0.25], [30, 100, 10], options[part].shape)

    _in_parts(draw, options)
    return {"options": options}


def black_scholes(options: Array, rate: float, volatility: float) -> dict[str, Array]:
    calls, puts = np.empty((2, len(options)), np.float32)

    def price(part: slice) -> None:
        spot, strike, years = options[part].astype(np.float64).T
        spread, discounted = volatility * np.sqrt(years), strike * np.exp(-rate * years)
        d = np.log(spot / discounted) / spread + spread / 2
        call = spot * _normal_cdf(d) - discounted * _normal_cdf(d - spread)
        calls[part], puts[part] = call, call + discounted - spot

    _in_parts(price, options)
    return {"call": calls, "put": puts}


def _normal_cdf(d: Array) -> Array:
    """Abramowitz and Stegun 26.2.17, good to 7.5e-8."""
    t = 1 / (1 + 0.2316419 * np.abs(d))
    series = np.polyval([1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153, 0], t)
    tail = np.exp(-d * d / 2) / np.sqrt(2 * np.pi) * series
    return np.asarray(np.where(d > 0, 1 - tail, tail))


def wave3d(now: Array, field: Array, courant2: float) -> dict[str, Array]:
    inner = (slice(1, -1),) * 3
    middle, updated = now[inner], field[inner]
    around = [now[(*inner[:axis], side, *inner[axis + 1 :])] for axis in range(3) for side in (np.s_[2:], np.s_[:-2])]

    def step(planes: slice) -> None:
        neighbours = sum(shifted[planes] for shifted in around)
        updated[planes] = 2 * middle[planes] - updated[planes] + courant2 * (neighbours - 6 * middle[planes])

    _in_parts(step, updated)
    return {"field": field}


def _in_parts(work: Callable[[slice], Any], array: Array) -> list[Any]:
    """Along its first axis, in parts that stay in the cache, on several cores."""
    rows = max(1, _PART * len(array) // array.size)
    with ThreadPoolExecutor(8, initializer=functools.partial(np.seterr, **np.geterr())) as threads:
        return list(threads.map(work, (slice(start, start + rows) for start in range(0, len(array), rows))))
