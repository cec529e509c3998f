"""The moments and the conditional distribution of the fading process."""

import numpy as np
import pytest

from problems.fading import Fading
from tests.helpers import make_instance


@pytest.mark.parametrize(
    ("problem", "values", "field"),
    [
        ("mdrs", {"rician_k_db": 6, "doppler_hz": 7.595, "links": 40}, "fading"),
        ("u2u", {"rician_k_db": 6, "correlation": 0.785, "uavs": 16}, "fading_u2u"),
    ],
)
def test_generated_fading_matches_k_factor_and_correlation(problem, values, field):
    gains = getattr(make_instance(problem, slots=100, **values), field)
    k = 10**0.6
    rho = 0.785
    assert gains.mean() == pytest.approx(1, abs=0.02)
    assert gains.var() == pytest.approx((2 * k + 1) / (k + 1) ** 2, rel=0.05)
    covariance = (gains[1:] * gains[:-1]).mean() - gains.mean() ** 2
    assert covariance == pytest.approx((2 * k * rho + rho**2) / (k + 1) ** 2, rel=0.05)


@pytest.mark.parametrize("k_db", [None, 3])
def test_sampled_future_has_conditional_distribution_of_process(k_db):
    fading = Fading.from_k_factor(k_db, 0.8)
    rng = np.random.default_rng(0)
    current, _, actual = fading.compute_gains(rng.standard_normal((3, 2, 200_000)))
    sampled = fading.sample_future(current, 2, rng)[1]
    levels = [0.1, 0.5, 0.9]
    for mask in (current < 0.2, current > 2):
        sampled_quantiles = np.quantile(sampled[mask], levels)
        assert np.quantile(actual[mask], levels) == pytest.approx(sampled_quantiles, rel=0.06)


@pytest.mark.parametrize("k_db", [None, 0, 10])
@pytest.mark.parametrize("correlation", [0, 0.8, -0.4])
def test_predicted_gain_is_conditional_mean_of_process(k_db, correlation):
    fading = Fading.from_k_factor(k_db, correlation)
    gains = fading.compute_gains(np.random.default_rng(0).standard_normal((3, 2, 200_000)))
    quintiles = np.split(np.argsort(gains[0]), 5)
    for horizon_slots, actual in enumerate(gains):
        predicted = fading.predict_mean(gains[0], horizon_slots)
        for indices in quintiles:
            assert predicted[indices].mean() == pytest.approx(actual[indices].mean(), rel=0.02)
