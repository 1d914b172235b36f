"""The Gaussian processes' covariance function, and the fit of its scales to trials."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from sklearn.gaussian_process.kernels import Kernel

from autotune.search.arrays import Floats

LENGTH = 0.5  # of the whole space's diagonal
NOISE = 0.01
# Standard deviations of the log-normal priors. Without them, a few trials overfit.
LENGTH_DOUBT, AMPLITUDE_DOUBT, NOISE_DOUBT = 0.6, 0.3, 1.0
COUNTER_EVIDENCE = 1.0  # all the counters together weigh as much as this many sets of times
JITTER = 1e-4


class Covariance(Kernel):  # type: ignore[misc]
    """Matérn 3/2 over the first `len(scales)` columns, plus a linear trend in the others.

    scikit-learn's own Matérn measures distances pair by pair in double precision, many times slower than this.
    """

    def __init__(self, scales: Floats, amplitude: float) -> None:
        self.scales, self.amplitude = scales, amplitude

    def __call__(self, one: Floats, other: Floats | None = None, eval_gradient: bool = False) -> Floats:
        other = one if other is None else other.astype(one.dtype)
        width, scales = len(self.scales), self.scales.astype(one.dtype)
        covariance, _ = _matern(one[:, :width] * scales, other[:, :width] * scales)
        covariance *= self.amplitude
        if one.shape[1] > width:
            covariance += one[:, width:] @ other[:, width:].T
        return covariance

    def diag(self, inputs: Floats) -> Floats:
        return np.asarray(self.amplitude + np.square(inputs[:, len(self.scales) :]).sum(axis=1))

    def is_stationary(self) -> bool:
        return False


@dataclass(frozen=True)
class Observations:
    inputs: Floats  # features, then trends
    targets: Floats
    noise: Floats  # variance beyond that which all observations share


class Scales:
    """The most probable length scales, amplitude and noise. Each fit starts where the last ended."""

    def __init__(self, weights: Floats) -> None:
        self._width = len(weights)
        self._expected = np.log([*(weights / (LENGTH * np.linalg.norm(weights) or 1)), 1, NOISE])
        self._doubt = np.array([LENGTH_DOUBT] * len(weights) + [AMPLITUDE_DOUBT, NOISE_DOUBT])
        self._shifts = np.zeros(len(self._doubt))  # in the prior's standard deviations

    @property
    def covariance(self) -> Covariance:
        values = self._values(self._shifts)
        return Covariance(values[:-2], float(values[-2]))

    @property
    def noise(self) -> float:
        return float(self._values(self._shifts)[-1]) + JITTER

    def fit(self, observed: Observations, steps: int, counted: tuple[Floats, Floats] | None = None) -> None:
        """`counted` holds features and centred log counters: a parameter that moves no counter seldom moves time."""
        trends = observed.inputs[:, self._width :]
        fixed = trends @ trends.T + np.diag(observed.noise + JITTER)
        arguments = (observed.inputs[:, : self._width], observed.targets, fixed, counted)
        bounds, options = [(-5, 5)] * len(self._shifts), {"maxiter": steps, "ftol": 1e-3}
        self._shifts = minimize(self._loss, self._shifts, arguments, "L-BFGS-B", True, bounds=bounds, options=options).x

    def _values(self, shifts: Floats) -> Floats:
        return np.asarray(np.exp(self._expected + shifts * self._doubt))

    def _loss(
        self, shifts: Floats, features: Floats, targets: Floats, fixed: Floats, counted: tuple[Floats, Floats] | None
    ) -> tuple[float, Floats]:
        values = self._values(shifts)
        loss, gradient = _time_loss(features * values[:-2], targets, values[-2], values[-1], fixed)
        if counted is not None:
            counter_loss, counter_gradient = _counter_loss(counted[0] * values[:-2], counted[1])
            loss += COUNTER_EVIDENCE * counter_loss
            gradient[:-2] += COUNTER_EVIDENCE * counter_gradient
        return loss + float(shifts @ shifts) / 2, gradient * self._doubt + shifts


def _time_loss(points: Floats, targets: Floats, amplitude: float, noise: float, fixed: Floats) -> tuple[float, Floats]:
    """The negative log likelihood, and its gradient in the logarithms of the scales, amplitude and noise.

    scikit-learn's gradient takes a trials x trials x features array; this one takes two matrix products.
    """
    correlation, decay = _matern(points, points)
    inverse, half_log_determinant = _inverted(amplitude * correlation + noise * np.eye(len(points)) + fixed)
    solved = inverse @ targets
    misfit = inverse - np.outer(solved, solved)
    others = [amplitude * np.vdot(misfit, correlation) / 2, noise * misfit.trace() / 2]
    gradient = np.append(_scale_gradient(points, amplitude * misfit * decay), others)
    return float(targets @ solved) / 2 + half_log_determinant, gradient


def _counter_loss(points: Floats, logs: Floats) -> tuple[float, Floats]:
    """The same for the scales alone, as a mean over counters that each take their best mean and amplitude."""
    correlation, decay = _matern(points, points)
    inverse, half_log_determinant = _inverted(correlation + 1 + NOISE * np.eye(len(points)))
    solved = inverse @ logs
    amplitudes = (solved * logs).mean(axis=0)
    misfit = inverse - (solved / amplitudes) @ solved.T / len(amplitudes)
    loss = len(points) * float(np.log(amplitudes).mean()) / 2 + half_log_determinant
    return loss, _scale_gradient(points, misfit * decay)


def _scale_gradient(points: Floats, pulls: Floats) -> Floats:
    return np.asarray(3 * (((pulls @ points) * points).sum(axis=0) - pulls.sum(axis=1) @ points**2))


def _inverted(matrix: Floats) -> tuple[Floats, float]:
    """The inverse, and half the logarithm of the determinant."""
    factor, _ = lapack.dpotrf(matrix, lower=True)
    whitener, _ = lapack.dtrtri(factor, lower=True)
    return whitener.T @ whitener, float(np.log(factor.diagonal()).sum())


def _matern(one: Floats, other: Floats) -> tuple[Floats, Floats]:
    """The correlations, and their exponential factor. In place, since a proposal spends most of its time here."""
    distance = one @ (-6 * other.T)
    distance += 3 * np.einsum("ij,ij->i", one, one)[:, None]
    distance += 3 * np.einsum("ij,ij->i", other, other)
    np.sqrt(np.maximum(distance, 0, out=distance), out=distance)
    decay = np.exp(-distance)
    distance += 1
    distance *= decay
    return distance, decay
