"""The numerical parts, against known answers."""

import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn.gaussian_process.kernels import Matern

from autotune.search.covariance import NOISE, Covariance, Observations, Scales
from autotune.search.posterior import Posterior, fitted
from autotune.search.time_model import fit_time_model


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_covariance_is_scikit_learns_matern_plus_a_trend(rng):
    points, scales = rng.normal(size=(9, 4)), np.array([0.5, 1, 2])
    expected = 3 * Matern(1 / scales, nu=1.5)(points[:, :3]) + np.outer(points[:, 3], points[:, 3])
    assert Covariance(scales, 3)(points) == pytest.approx(expected)
    assert Covariance(scales, 3).diag(points) == pytest.approx(expected.diagonal())


def test_the_likelihoods_gradient_is_right(rng):
    scales, features = Scales(np.ones(3)), rng.random((12, 3))
    data = features, rng.normal(size=12), 0.1 * np.eye(12), (features[:8], rng.normal(size=(8, 2)))
    loss, gradient = (lambda shifts, part=part: scales._loss(shifts, *data)[part] for part in (0, 1))
    assert check_grad(loss, gradient, rng.normal(size=5), epsilon=1e-6) < 1e-3


def test_the_fit_finds_the_feature_that_matters(rng):
    features, scales = rng.random((40, 3)), Scales(np.ones(3))
    scales.fit(Observations(features, np.sin(6 * features[:, 1]), np.zeros(40)), steps=30)
    first, second, third = scales.covariance.scales
    assert second > 3 * max(first, third)


def test_an_assumed_trial_leaves_the_doubt_that_a_real_one_would(rng):
    covariance, inputs, pool = Covariance(np.ones(2), 1), rng.random((6, 3)), rng.random((1500, 3))

    def regressor(points):
        return fitted(covariance, Observations(points, points.sum(axis=1), np.zeros(len(points))), NOISE)

    posterior = Posterior(regressor(inputs), pool)
    assert posterior.mean == pytest.approx(regressor(inputs).predict(pool), abs=1e-3)
    for at in (0, 1):
        posterior.assume_tried(at)
    _, deviation = regressor(np.vstack([inputs, pool[:2]])).predict(pool, return_std=True)
    assert posterior.deviation == pytest.approx(deviation, abs=1e-3)


def test_the_time_model_recovers_a_soft_maximum(rng):
    work = rng.lognormal(size=(400, 4)) * [1e9, 1e3, 1, 0]
    times_ms = ((2e-9 * work[:, 0]) ** 3 + (1e-3 * work[:, 1]) ** 3 + 0.8**3) ** (1 / 3)
    model = fit_time_model(work[:60], times_ms[:60])
    assert model.power == 3
    assert model.weights[[0, 1, 3]] == pytest.approx([2e-9, 1e-3, 0], rel=0.02, abs=0)
    assert model.predict_ms(work) == pytest.approx(times_ms, rel=0.1)
    constant_shares = (model.constant_ms / model.predict_ms(work)) ** 3
    assert model.shares(work).sum(axis=1) + constant_shares == pytest.approx(1)
    assert model.shares(work)[:, 2].mean() < 0.01


def test_the_time_model_without_counters_is_a_constant():
    model = fit_time_model(np.empty((3, 0)), np.full(3, 2.0))
    assert model.predict_ms(np.empty((1, 0))) == pytest.approx([2.0], rel=0.01)
