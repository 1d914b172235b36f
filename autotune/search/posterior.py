"""What a Gaussian process believes about a pool of configurations."""

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr
from sklearn.gaussian_process import GaussianProcessRegressor

from autotune.search.arrays import Floats
from autotune.search.covariance import NOISE, Covariance, Observations

_CHUNK = 1024  # rows at a time, to stay in the processor's cache


def fitted(covariance: Covariance, observed: Observations, noise: float) -> GaussianProcessRegressor:
    regressor = GaussianProcessRegressor(covariance, alpha=observed.noise + noise, optimizer=None)
    return regressor.fit(observed.inputs, observed.targets)


def left_out_errors(regressor: GaussianProcessRegressor) -> Floats:
    """Each target minus what the other observations predict for it."""
    whitener, _ = lapack.dtrtri(regressor.L_, lower=True)
    return np.asarray(regressor.alpha_ / np.square(whitener).sum(axis=0))


class Posterior:
    """Unlike the regressor's own predictions, it can take in one more trial without a new fit."""

    def __init__(self, regressor: GaussianProcessRegressor, pool: Floats) -> None:
        self._covariance, self._pool = regressor.kernel_, pool.astype(np.float32)
        whitener, _ = lapack.dtrtri(regressor.L_, lower=True)
        single = whitener.T.astype(np.float32)
        chunks = np.split(self._pool, range(_CHUNK, len(pool), _CHUNK))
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


def log_expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    gain = np.maximum((mean - best) / deviation, -30).astype(float)
    improvement = gain * ndtr(gain) + np.exp(-(gain**2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray(np.log(deviation * improvement))
