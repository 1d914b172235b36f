"""The Gaussian process: its targets, its covariance, the fit of its length scales, and its predictions."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Kernel

from autotune.search.history import Floats, spread_evenly
from autotune.space.candidates import Rows

MOST_FITTED = 250  # trials; it bounds the cost of a proposal however long the study
LENGTH = 0.5  # of the whole space's diagonal
NOISE = 0.01
# Standard deviations of the log-normal priors. Without them, a few trials overfit.
LENGTH_DOUBT, AMPLITUDE_DOUBT, NOISE_DOUBT = 0.6, 0.3, 1.0
FIT_STEPS = 6
JITTER = 1e-4
CHUNK = 1024  # rows at a time, to stay in the processor's cache


def ranked(rows: Rows, costs: Floats) -> tuple[Rows, Floats]:
    """The trials, best first, and their normal scores. Ranks keep outliers and failures from distorting the rest.

    Of a long study, it takes the best trials and an even spread of the others.
    """
    best, rest = np.split(np.argsort(costs, kind="stable"), [MOST_FITTED // 2])
    chosen = np.concatenate([best, rest[spread_evenly(len(rest), MOST_FITTED - len(best))]])
    normal = -ndtri((rankdata(costs[chosen]) - 0.5) / len(chosen))
    return rows[chosen], (normal - normal.mean()) / max(normal.std(), 1e-6)


class Covariance(Kernel):  # type: ignore[misc]
    """Matérn 3/2. scikit-learn's own measures distances pair by pair in double precision, which is far slower."""

    def __init__(self, scales: Floats, amplitude: float) -> None:
        self.scales, self.amplitude = scales, amplitude

    def __call__(self, one: Floats, other: Floats | None = None, eval_gradient: bool = False) -> Floats:
        other = one if other is None else other.astype(one.dtype)
        scales = self.scales.astype(one.dtype)
        covariance, _ = _matern(one * scales, other * scales)
        covariance *= self.amplitude
        return covariance

    def diag(self, inputs: Floats) -> Floats:
        return np.full(len(inputs), self.amplitude)

    def is_stationary(self) -> bool:
        return True


class Hyperparameters:
    """The most probable length scales, amplitude and noise. Each fit starts where the last ended."""

    def __init__(self, weights: Floats) -> None:
        self._expected = np.log([*(weights / (LENGTH * np.linalg.norm(weights) or 1)), 1, NOISE])
        self._doubt = np.array([LENGTH_DOUBT] * len(weights) + [AMPLITUDE_DOUBT, NOISE_DOUBT])
        self._shifts = np.zeros(len(self._doubt))  # in the prior's standard deviations

    @property
    def covariance(self) -> Covariance:
        values = self._values(self._shifts)
        return Covariance(values[:-2], float(values[-2]))

    def regressor(self, features: Floats, targets: Floats) -> GaussianProcessRegressor:
        noise = self._values(self._shifts)[-1] + JITTER
        return GaussianProcessRegressor(self.covariance, alpha=noise, optimizer=None).fit(features, targets)

    def fit(self, features: Floats, targets: Floats) -> None:
        data, bounds, options = (features, targets), [(-5, 5)] * len(self._shifts), {"maxiter": FIT_STEPS, "ftol": 1e-3}
        self._shifts = minimize(self._loss, self._shifts, data, "L-BFGS-B", True, bounds=bounds, options=options).x

    def _values(self, shifts: Floats) -> Floats:
        return np.asarray(np.exp(self._expected + shifts * self._doubt))

    def _loss(self, shifts: Floats, features: Floats, targets: Floats) -> tuple[float, Floats]:
        values = self._values(shifts)
        loss, gradient = _negative_log_likelihood(features * values[:-2], targets, values[-2], values[-1])
        return loss + float(shifts @ shifts) / 2, gradient * self._doubt + shifts


class Posterior:
    """Unlike the regressor's own predictions, it can take in one more trial without a new fit."""

    def __init__(self, regressor: GaussianProcessRegressor, pool: Floats) -> None:
        self._covariance, self._pool = regressor.kernel_, pool.astype(np.float32)
        whitener, _ = lapack.dtrtri(regressor.L_, lower=True)
        single = whitener.T.astype(np.float32)
        chunks = np.split(self._pool, range(CHUNK, len(pool), CHUNK))
        self._explained = np.concatenate([self._covariance(chunk, regressor.X_train_) @ single for chunk in chunks])
        self._assumed = np.empty((len(pool), 0), np.float32)
        self.mean: Floats = self._explained @ (whitener @ regressor.y_train_).astype(np.float32)
        self._variance = self._covariance.diag(self._pool) - np.einsum("ij,ij->i", self._explained, self._explained)

    @property
    def deviation(self) -> Floats:
        return np.asarray(np.sqrt(np.maximum(self._variance, 1e-6)))

    def assume_tried(self, at: int) -> None:
        """As if that configuration had turned out as expected: doubt shrinks near it, so a batch spreads out."""
        shared = self._covariance(self._pool, self._pool[at : at + 1])[:, 0]
        shared -= self._explained @ self._explained[at] + self._assumed @ self._assumed[at]
        shared /= np.sqrt(max(shared[at], 0) + NOISE)
        self._assumed = np.column_stack([self._assumed, shared])
        self._variance -= shared**2

    def log_expected_improvement(self, best: float) -> Floats:
        return np.log(expected_improvement(self.mean - best, self.deviation))


def expected_improvement(lead: Floats, deviation: Floats) -> Floats:
    gain = np.maximum(lead / deviation, -30).astype(float)
    return np.asarray(deviation * (gain * ndtr(gain) + np.exp(-(gain**2) / 2) / np.sqrt(2 * np.pi)))


def trust_in(guesses: Floats, targets: Floats, process: Hyperparameters, features: Floats, doubt: float) -> float:
    """The most probable slope of the targets against the guesses. It starts at 1, with `doubt` as its deviation."""
    terms = np.column_stack([np.ones(len(guesses)), guesses])
    weighted = process.regressor(features, terms).alpha_.T
    shifts = np.linalg.solve(weighted @ terms + np.diag([0, doubt**-2]), weighted @ (targets - guesses))
    return 1 + float(shifts[1])


def left_out_errors(regressor: GaussianProcessRegressor) -> Floats:
    """Each target minus what the other observations predict for it."""
    whitener, _ = lapack.dtrtri(regressor.L_, lower=True)
    return np.asarray(regressor.alpha_ / np.square(whitener).sum(axis=0))


def _negative_log_likelihood(points: Floats, targets: Floats, amplitude: float, noise: float) -> tuple[float, Floats]:
    """With its gradient in the logarithms of the scales, amplitude and noise.

    scikit-learn's gradient takes a trials x trials x features array; this one takes two matrix products.
    """
    correlation, decay = _matern(points, points)
    factor, _ = lapack.dpotrf(amplitude * correlation + (noise + JITTER) * np.eye(len(points)), lower=True)
    whitener, _ = lapack.dtrtri(factor, lower=True)
    inverse = whitener.T @ whitener
    solved = inverse @ targets
    misfit = inverse - np.outer(solved, solved)
    pulls = amplitude * misfit * decay
    by_scale = 3 * (((pulls @ points) * points).sum(axis=0) - pulls.sum(axis=1) @ points**2)
    gradient = np.append(by_scale, [amplitude * np.vdot(misfit, correlation) / 2, noise * misfit.trace() / 2])
    return float(targets @ solved / 2 + np.log(factor.diagonal()).sum()), gradient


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
