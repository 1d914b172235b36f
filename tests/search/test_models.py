"""The numerical parts, against known answers."""

import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn.gaussian_process.kernels import Matern

from autotune.search.gaussian_process import Covariance, Hyperparameters, Posterior


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_covariance_is_scikit_learns_matern(rng):
    points, scales = rng.normal(size=(9, 3)), np.array([0.5, 1, 2])
    expected = 3 * Matern(1 / scales, nu=1.5)(points)
    assert Covariance(scales, 3)(points) == pytest.approx(expected)
    assert Covariance(scales, 3).diag(points) == pytest.approx(expected.diagonal())


def test_the_likelihoods_gradient_is_right(rng):
    hyperparameters, data = Hyperparameters(np.ones(3)), (rng.random((12, 3)), rng.normal(size=12))
    loss, gradient = (lambda shifts, part=part: hyperparameters._loss(shifts, *data)[part] for part in (0, 1))
    assert check_grad(loss, gradient, rng.normal(size=5), epsilon=1e-6) < 1e-3


def test_the_fit_finds_the_feature_that_matters(rng):
    features, hyperparameters = rng.random((40, 3)), Hyperparameters(np.ones(3))
    hyperparameters.fit(features, np.sin(6 * features[:, 1]))
    first, second, third = hyperparameters.covariance.scales
    assert second > 3 * max(first, third)


def test_an_assumed_trial_leaves_the_doubt_that_a_real_one_would(rng):
    inputs, pool = rng.random((6, 3)), rng.random((1500, 3))

    def regressor(points):
        return Hyperparameters(np.ones(3)).regressor(points, points.sum(axis=1))

    posterior = Posterior(regressor(inputs), pool)
    assert posterior.mean == pytest.approx(regressor(inputs).predict(pool), abs=1e-3)
    for at in (0, 1):
        posterior.assume_tried(at)
    _, deviation = regressor(np.vstack([inputs, pool[:2]])).predict(pool, return_std=True)
    assert posterior.deviation == pytest.approx(deviation, abs=1e-3)
