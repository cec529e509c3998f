"""Properties of the central solvers: optimality, consistency with the dynamics, and ranking."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.planning.registry import list_solvers
from problems.mdrs.dynamics import transmit_packets
from problems.mdrs.episode import Episode
from solvers.common.random_state import make_random_state
from solvers.mdrs.options import Stepwise
from solvers.mdrs.search.annealing import anneal_schedule
from solvers.mdrs.slot.couplings import build_couplings
from solvers.mdrs.slot.schedule import build_action, build_greedy_schedule
from solvers.mdrs.slot.solver import build_step_objective
from tests.helpers import (
    ANTENNAS,
    compute_mean_objective,
    compute_objective,
    make_instance,
    solve_instance,
    solve_with_bound,
)
from tests.solvers.mdrs.brute_force import enumerate_packet_counts

CLASSICAL = [solver.name for solver in list_solvers("mdrs") if not solver.training]


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([30, 90, 200]), st.sampled_from([8, 25]), st.booleans())
def test_milp_equals_brute_force_on_one_slot(index, width, rate, centred):
    sizes = {"links": 3, "slots": 1, "power_levels": 3, "beam_steps": 1, "min_power_dbm": 20}
    instance = make_instance(
        "mdrs", index, objective="packets", beamwidth_deg=width, arrival_rate=rate, **sizes
    )
    optimum = max(
        sent.sum()
        for sent in enumerate_packet_counts(*Episode(instance).observe_central()[:3], centred)
    )
    assert compute_objective("mdrs", instance, f"milp:myopic=true,centred={centred}") == optimum


@pytest.mark.parametrize("antenna", ANTENNAS)
@given(st.integers(0, 999), st.integers(1, 15))
def test_annealed_packet_counts_match_the_dynamics(antenna, index, links):
    instance = make_instance("mdrs", index, links=links, arrival_rate=20, **ANTENNAS[antenna])
    slot = Episode(instance).observe_central()
    couplings = build_couplings(*slot[:3], False)
    objective = build_step_objective(slot, instance.params, Stepwise())
    schedule = build_greedy_schedule(couplings, objective)
    anneal_schedule(
        couplings,
        objective,
        schedule,
        2000,
        np.inf,
        make_random_state(np.random.default_rng(index)),
        1.0,
    )
    sent = np.zeros(links, np.int64)
    transmit_packets(*slot[:3], build_action(couplings, schedule), sent)
    assert sent.tolist() == schedule.sent.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("index", range(4))
def test_search_approaches_the_optimum_with_parabolic_lobes(index):
    instance = make_instance("mdrs", index, "cruise", slots=1)
    value, bound = solve_with_bound("mdrs", instance, "exact")
    assert 0.97 * bound < compute_objective("mdrs", instance, "search:moves=60000") <= value + 1e-9


def test_a_single_sender_steers_to_its_antennas_peak():
    instance = make_instance("mdrs", links=1, slots=1, jammer_power_dbm=-300, **ANTENNAS["tabled"])
    for name in ("tdma", "max-power"):  # steps are 2° apart, and the peak is at 4°
        assert np.abs(solve_instance("mdrs", instance, name))[0, 0, 1:].tolist() == [2, 2]


@pytest.mark.parametrize("name", CLASSICAL)
def test_centred_keeps_every_step_at_zero(name):
    instance = make_instance("mdrs", links=5, slots=2, beamwidth_deg=60)
    assert np.array(solve_instance("mdrs", instance, name))[..., 1:].any()
    assert not np.array(solve_instance("mdrs", instance, f"{name}:centred=true"))[..., 1:].any()


def test_the_last_slot_has_no_look_ahead_term():
    instance = make_instance("mdrs", slots=2)
    episode = Episode(instance)
    assert build_step_objective(episode.observe_central(), instance.params, Stepwise()).bonus.any()
    episode.step(episode.idle_action())
    assert not build_step_objective(
        episode.observe_central(), instance.params, Stepwise()
    ).bonus.any()


@pytest.mark.slow
def test_the_solvers_rank_as_documented():
    specs = ["max-power:centred=true", "max-power", "greedy", "convex", "search"]
    means = [compute_mean_objective("mdrs", spec, 4, beamwidth_deg=30) for spec in specs]
    assert means == sorted(means)
    assert means[-1] > 2 * means[1]
    assert means[-1] > 1.03 * compute_mean_objective(
        "mdrs", "search:myopic=true", 4, beamwidth_deg=30
    )
