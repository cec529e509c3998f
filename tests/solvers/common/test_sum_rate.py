"""WMMSE and FP against their papers' formulas, and against published optima."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bench.perf.studies.sumrate import compute_continuous_sum_rate
from problems.io.documents import read_instance
from solvers.common.sum_rate import allocate_network, iterate_power_control, select_power_level
from tests.helpers import compute_objective, list_public_instances

SEEDS = st.integers(0, 9999)
SIZES = st.integers(1, 14)


def generate_network(seed, links):
    """Gains over four orders of magnitude, as [receiver, sender], and the same as a network."""
    rng = np.random.default_rng(seed)
    network = allocate_network(links)
    gain = 10 ** rng.uniform(-3, 1, (links, links)) + np.diag(rng.exponential(10, links))
    network.direct[:] = gain.diagonal()
    network.cross[:] = gain.T - np.diag(gain.diagonal())
    network.noise[:], network.weight[:] = rng.uniform(0.05, 2, (2, links))
    network.power_w[:] = network.high_w[:] = rng.uniform(0.5, 5, links)
    return gain, network


def compute_sinr(gain, noise, power):
    signal = gain.diagonal() * power
    return signal / (gain @ power - signal + noise)


def step_reference_wmmse(gain, noise, alpha, high, power):
    h = np.sqrt(gain.diagonal())
    v = np.sqrt(power)
    u = h * v / (gain @ v**2 + noise)
    w = 1 / (1 - u * h * v)
    return np.minimum(alpha * w * u * h / (gain.T @ (alpha * w * u**2)), np.sqrt(high)) ** 2


def compute_reference_y(gain, noise, weight, power):
    scaled = weight * (1 + compute_sinr(gain, noise, power)) * gain.diagonal()
    return scaled, np.sqrt(scaled * power) / (gain @ power + noise)


def step_reference_fp(gain, noise, weight, high, power):
    scaled, y = compute_reference_y(gain, noise, weight, power)
    return np.minimum(high, y**2 * scaled / (gain.T @ y**2) ** 2)


@pytest.mark.parametrize(
    ("fp", "step_reference"), [(False, step_reference_wmmse), (True, step_reference_fp)]
)
@given(SEEDS, SIZES, st.sampled_from([1, 2, 10, 100]))
@example(seed=1990, links=10, iterations=100)  # a link nearly reaches zero power, and recovers
def test_the_iterations_are_the_papers(fp, step_reference, seed, links, iterations):
    gain, network = generate_network(seed, links)
    power = network.power_w.copy()
    for _ in range(iterations):
        power = step_reference(gain, network.noise, network.weight, network.high_w, power)
    iterate_power_control(network, iterations, fp)
    assert network.power_w == pytest.approx(power, rel=1e-4, abs=1e-12)


@pytest.mark.parametrize("fp", [False, True])
@given(SEEDS, SIZES, st.sampled_from([0, 0.05]))
def test_no_iteration_lowers_the_weighted_sum_rate(fp, seed, links, lowest):
    gain, network = generate_network(seed, links)
    network.low_w[:] = lowest * network.high_w
    rates = []
    for _ in range(101):
        rates.append(
            network.weight @ np.log2(1 + compute_sinr(gain, network.noise, network.power_w))
        )
        iterate_power_control(network, 1, fp)
    assert np.diff(rates).min() >= -1e-10
    assert np.all((network.low_w <= network.power_w) & (network.power_w <= network.high_w))


@given(SEEDS, SIZES)
def test_with_two_levels_fp_takes_the_scheduling_step_of_fplinq(seed, links):
    gain, network = generate_network(seed, links)
    iterate_power_control(network, 2, True)
    scaled, y = compute_reference_y(gain, network.noise, network.weight, network.power_w)
    on = 2 * y * np.sqrt(scaled * network.high_w) > network.high_w * (gain.T @ y**2)
    levels = [
        select_power_level(network, i, np.array([0, network.high_w[i]]), True) for i in range(links)
    ]
    assert levels == on.tolist()


def test_a_link_sends_no_more_than_it_needs():
    gain, network = generate_network(0, 1)
    network.target_sinr[:] = compute_sinr(gain, network.noise, network.high_w) / 8
    iterate_power_control(network, 5, False)
    assert network.power_w == pytest.approx(network.high_w / 8)


@pytest.mark.parametrize("name", ["wmmse", "fp"])
def test_the_published_optima_are_never_exceeded(public_data_directory, name):
    """They are for continuous powers, and the true ones are at most 0.01 higher."""
    for path, value, _ in list_public_instances(public_data_directory, "sumrate"):
        instance = read_instance(path)[1]
        assert 0.5 * value < compute_continuous_sum_rate(instance, name == "fp") <= value + 0.01
        on_off = compute_objective("u2u", instance, name)
        assert (
            0.5 * value
            < on_off
            <= compute_objective("u2u", instance, "exact") + 1e-9
            <= value + 0.01
        )
