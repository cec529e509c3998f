"""Forecasts of positions and fading against the instances that they predict."""

import numpy as np
import pytest

from problems.mdrs.episode import Episode
from problems.mdrs.forecast import Forecast
from tests.helpers import make_instance


def sample_future_after(slots, instance):
    """Observe the first `slots` slots of `instance`, and return a sample of the remaining ones."""
    episode = Episode(instance)
    forecast = Forecast(instance.params)
    for _ in range(slots):
        forecast.see(episode.observe("central"))
        episode.step(episode.idle_action())
    return forecast.future(episode.steps - slots, np.random.default_rng(0))


def test_constant_velocity_is_predicted_exactly():
    instance = make_instance("mdrs", 0, "cruise")
    speeds = np.linalg.norm(np.diff(instance.tx, axis=0), axis=-1) / 0.02
    assert 10 <= speeds.min() < speeds.max() <= 30
    assert 100 <= instance.rx[..., 2].min() < instance.rx[..., 2].max() <= 500
    assert sample_future_after(3, instance).rx == pytest.approx(instance.rx[3:], abs=1e-6)


@pytest.mark.parametrize("speed", [None, (2000, 3000)])
def test_predicted_positions_match_actual_wander_statistics(speed):
    instance = make_instance("mdrs", links=100, slots=60, speed_mps=speed)
    predicted = sample_future_after(50, instance).tx
    actual = instance.tx[50:]
    assert np.diff(predicted, axis=0).std() == pytest.approx(np.diff(actual, axis=0).std(), rel=0.1)
    assert np.abs((predicted - actual).mean(axis=0)).mean() < 45


def test_slow_fading_is_predicted():
    instance = make_instance("mdrs", doppler_hz=0.2)
    assert sample_future_after(2, instance).fading[0] == pytest.approx(instance.fading[2], abs=0.25)


@pytest.mark.parametrize("k_db", [None, 6])
def test_direct_fading_samples_match_process_quantiles(k_db):
    instance = make_instance("mdrs", links=4, doppler_hz=4, rician_k_db=k_db)
    forecast = Forecast(instance.params)
    rng = np.random.default_rng(0)
    forecast.see(Episode(instance).observe_central())
    two_step_samples = forecast.fading.sample_future(
        np.tile(instance.fading[0].diagonal(), (40_000, 1)), 2, rng
    )[1]
    direct_samples = forecast.sample_slot(2, 40_000, rng).fading.diagonal(axis1=1, axis2=2)
    expected = np.quantile(two_step_samples, [0.2, 0.5, 0.8], axis=0)
    for values in (direct_samples, forecast.sample_direct_fading(2, 2000)):
        assert np.quantile(values, [0.2, 0.5, 0.8], axis=0) == pytest.approx(expected, rel=0.05)
