"""`wmmse`, `fp`, `max-weight` and `proportional-fair`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from problems.mdrs.dynamics import LEVEL, transmit_packets
from problems.mdrs.episode import Episode
from tests.helpers import (
    ANTENNAS,
    compute_mean_objective,
    compute_objective,
    make_instance,
    solve_instance,
)
from tests.solvers.mdrs.brute_force import enumerate_packet_counts

TINY = {"links": 3, "slots": 3, "power_levels": 2, "beam_steps": 1, "min_power_dbm": 25}


def iter_solved_slots(instance, spec):
    """Yield (observation, action, packets sent) for each slot of the solver's solution."""
    episode = Episode(instance)
    for action in solve_instance("mdrs", instance, spec):
        slot = episode.observe_central()
        sent = np.zeros(instance.params.links, np.int64)
        transmit_packets(*slot[:3], action, sent)
        yield slot, action, sent
        episode.step(action)


@pytest.mark.parametrize("antenna", ANTENNAS)
@pytest.mark.parametrize("name", ["wmmse", "fp", "wmmse:iterations=1"])
@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 20), st.sampled_from([0, 0.5, 12]))
def test_exactly_the_links_that_send_carry_packets(antenna, name, index, links, rate):
    instance = make_instance(
        "mdrs", index, links=links, slots=3, arrival_rate=rate, **ANTENNAS[antenna]
    )
    for _, action, sent in iter_solved_slots(instance, name):
        assert (action[:, LEVEL] > 0).tolist() == (sent > 0).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("antenna", ANTENNAS)
@pytest.mark.parametrize("name", ["wmmse", "fp"])
def test_iterations_and_beam_selection_both_raise_the_objective(antenna, name):
    full_mean, *ablations = (
        compute_mean_objective("mdrs", spec, 5, **ANTENNAS[antenna])
        for spec in (name, f"{name}:iterations=1", f"{name}:centred=true", "max-power")
    )
    assert full_mean > max(ablations)


@pytest.mark.parametrize("name", ["wmmse", "fp", "max-weight", "proportional-fair"])
def test_state_delay_lowers_the_objective_but_not_to_zero(name):
    instance = make_instance("mdrs", links=6)
    assert (
        0
        < compute_objective("mdrs", instance, f"{name}:state_delay=2")
        < compute_objective("mdrs", instance, name)
    )


@pytest.mark.parametrize("antenna", ANTENNAS)
@pytest.mark.parametrize("index", range(3))
def test_max_weight_equals_brute_force(antenna, index):
    instance = make_instance("mdrs", index, beamwidth_deg=90, **TINY, **ANTENNAS[antenna])
    for slot, _, sent in iter_solved_slots(instance, "max-weight"):
        assert slot.queue @ sent == max(
            slot.queue @ packets for packets in enumerate_packet_counts(*slot[:3])
        )


@pytest.mark.parametrize("index", range(4))
def test_proportional_fair_equals_brute_force(index):
    instance = make_instance("mdrs", index, beamwidth_deg=120, **TINY)
    average = np.full(3, 2.0)
    for slot, _, sent in iter_solved_slots(instance, "proportional-fair:window=4,first_average=2"):
        optimum = max((packets / average).sum() for packets in enumerate_packet_counts(*slot[:3]))
        assert (sent / average).sum() == pytest.approx(optimum)
        average = 0.75 * average + 0.25 * sent
