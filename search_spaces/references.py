"""Inputs and answers for the bundled spaces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def transpose(src: Array) -> dict[str, Array]:
    return {"dst": src.T}


def matmul(a: Array, b: Array) -> dict[str, Array]:
    return {"c": a.astype(np.float64) @ b.astype(np.float64)}


def reduction_inputs(n: int, rng: np.random.Generator) -> dict[str, Array]:
    """Small whole numbers add up exactly in any order, so one value lost among millions shows."""
    return {"values": np.array([-7, -3, -2, -1, 1, 2, 3, 7], np.float32)[rng.integers(8, size=n, dtype=np.uint8)]}


def reduction(values: Array) -> dict[str, Array]:
    return {"total": values.sum(dtype=np.float64, keepdims=True)}


def convolution(image: Array, filter: Array, n: int) -> dict[str, Array]:
    result = np.zeros((n, n), np.float32)
    for (down, across), weight in np.ndenumerate(filter):
        result += weight * image[down : down + n, across : across + n]
    return {"result": result}


def black_scholes_inputs(n: int, rng: np.random.Generator) -> dict[str, Array]:
    return {"options": rng.uniform([5, 1, 0.25], [30, 100, 10], (n, 3))}


def black_scholes(options: Array, rate: float, volatility: float) -> dict[str, Array]:
    spot, strike, years = options.astype(np.float64).T
    spread, discounted = volatility * np.sqrt(years), strike * np.exp(-rate * years)
    d = np.log(spot / discounted) / spread + spread / 2
    call = spot * _normal_cdf(d) - discounted * _normal_cdf(d - spread)
    return {"call": call, "put": call + discounted - spot}


def _normal_cdf(d: Array) -> Array:
    """Abramowitz and Stegun 26.2.17, good to 7.5e-8."""
    t = 1 / (1 + 0.2316419 * np.abs(d))
    series = np.polyval([1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153, 0], t)
    tail = np.exp(-d * d / 2) / np.sqrt(2 * np.pi) * series
    return np.asarray(np.where(d > 0, 1 - tail, tail))


def wave3d(now: Array, field: Array, courant2: float) -> dict[str, Array]:
    inner = (slice(1, -1),) * 3
    neighbours = sum(np.roll(now, shift, axis)[inner] for axis in range(3) for shift in (-1, 1))
    field[inner] = 2 * now[inner] - field[inner] + courant2 * (neighbours - 6 * now[inner])
    return {"field": field}
