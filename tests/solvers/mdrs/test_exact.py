"""`exact`, `lookahead` and `offline` against brute force, and every solver on edge cases."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.planning.registry import list_solvers
from problems.checker import score
from problems.mdrs.dynamics import admit_arrivals, serve_queues, transmit_packets
from problems.mdrs.episode import Episode, build_channel
from problems.mdrs.problem import MDRS
from problems.mdrs.radio import build_radio
from solvers.mdrs.exact.branching import branch_and_bound
from solvers.mdrs.offline.certificate import Certificate, Multipliers
from solvers.mdrs.slot.couplings import build_couplings
from solvers.mdrs.slot.look_ahead import build_look_ahead
from solvers.mdrs.slot.objective import StepObjective, compute_look_ahead_bonus, evaluate_objective
from solvers.mdrs.slot.schedule import make_silent_schedule
from solvers.protocol import Skip
from tests.helpers import (
    ANTENNAS,
    compute_mean_objective,
    make_instance,
    solve_instance,
    solve_with_bound,
)
from tests.solvers.mdrs.brute_force import enumerate_packet_counts

TINY = {"links": 3, "power_levels": 3, "beam_steps": 1, "min_power_dbm": 20}


HEIGHTS = {"plane": {}, "heights": {"height_m": [100, 3000]}}


@pytest.mark.slow
@pytest.mark.parametrize("heights", HEIGHTS)
@pytest.mark.parametrize("antenna", ANTENNAS)
@settings(max_examples=100)
@given(
    st.integers(0, 9999),
    st.sampled_from([30, 90, 200]),
    st.sampled_from([0, 22.5]),
    st.lists(st.sampled_from([0, 0, 10, 80]), min_size=3, max_size=3),
    st.sampled_from([0.0, 2.0]),
    st.booleans(),
    st.booleans(),
)
def test_exact_equals_brute_force_on_any_step_objective(
    antenna, heights, index, width, min_rate, total, weight, weighs_fairness, centred
):
    instance = make_instance(
        "mdrs",
        index,
        slots=1,
        beamwidth_deg=width,
        min_rate_mbps=min_rate,
        arrival_rate=8 + index % 30,
        **TINY | ANTENNAS[antenna] | HEIGHTS[heights],
    )
    radio, channel, queue = Episode(instance).observe_central()[:3]
    total = np.array(total)
    look_ahead = build_look_ahead(instance.params, weight, weight / 6)
    objective = StepObjective(
        weighs_fairness, total, compute_look_ahead_bonus(queue, total, 0, 20, look_ahead)
    )
    optimum = max(
        evaluate_objective(objective, sent)
        for sent in enumerate_packet_counts(radio, channel, queue, centred)
    )
    couplings = build_couplings(radio, channel, queue, centred)
    sent = np.zeros(3, np.int64)
    action, value, bound, _ = branch_and_bound(
        couplings, channel, objective, make_silent_schedule(couplings), 10**9, math.inf
    )
    transmit_packets(radio, channel, queue, action, sent)
    assert (evaluate_objective(objective, sent), value, bound) == pytest.approx(
        (optimum, optimum, optimum)
    )
    assert not (centred and action[:, 1:].any())
    for nodes in (1, 6):
        assert (
            branch_and_bound(
                couplings, channel, objective, make_silent_schedule(couplings), nodes, math.inf
            )[2]
            >= optimum - 1e-9
        )


@pytest.mark.parametrize("antenna", ANTENNAS)
@pytest.mark.parametrize("index", range(8))
def test_exact_equals_brute_force_with_many_steps(antenna, index):
    sizes = {"links": 2, "slots": 1, "power_levels": 3, "min_power_dbm": 20, "area_m": 4000}
    overrides = sizes | ANTENNAS[antenna] | HEIGHTS["heights" if index % 2 else "plane"]
    instance = make_instance("mdrs", index, beamwidth_deg=120, arrival_rate=[12, 40], **overrides)
    radio, channel, queue = Episode(instance).observe_central()[:3]
    optimum = max(
        serve_queues(radio, sent, queue.copy(), 0 * queue)
        for sent in enumerate_packet_counts(radio, channel, queue)
    )
    assert solve_with_bound("mdrs", instance, "exact") == pytest.approx((optimum, optimum))


@pytest.mark.slow
@pytest.mark.parametrize("index", range(12))
def test_exact_equals_milp_on_full_size_slots(index):
    instance = make_instance(
        "mdrs", index, slots=1, objective="packets", arrival_rate=(12, 50)[index % 2]
    )
    exact, milp = (
        solve_with_bound("mdrs", instance, spec) for spec in ("exact", "milp:nodes=1000000")
    )
    assert exact == pytest.approx(milp, abs=1e-3)
    assert exact[0] == exact[1]


def compute_optimal_objective(instance):
    """Return the optimal objective of `instance`, by dynamic programming over queues and totals."""
    radio = build_radio(instance.params)
    states = {((0,) * instance.params.links,) * 2: 0.0}
    for slot, arrivals in enumerate(instance.arrivals):
        capacities = enumerate_packet_counts(
            radio, build_channel(instance, slot), np.full_like(arrivals, radio.buffer)
        )
        next_states = {}
        for state, value in states.items():
            for capacity in capacities:
                queue, total = np.array(state)
                admit_arrivals(radio, arrivals, queue)
                next_value = value + serve_queues(radio, np.minimum(capacity, queue), queue, total)
                key = tuple(queue), tuple(total)
                next_states[key] = max(next_value, next_states.get(key, 0))
        states = next_states
    return max(states.values())


@pytest.mark.slow
@pytest.mark.parametrize("antenna", ANTENNAS)
@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from(["packets", "fair-packets"]),
    st.sampled_from([[5] * 3, [12] * 3, [30] * 3, [3, 30, 12]]),
    st.sampled_from([*HEIGHTS]),
)
def test_the_bound_is_never_below_the_compute_optimal_objective(
    antenna, index, objective_name, rate, heights
):
    # Shaped antennas reach too many vectors of packets to enumerate three links in three slots.
    links, slots = (3, 3) if antenna == "flat" else ((3, 2), (2, 3))[index % 2]
    instance = make_instance(
        "mdrs",
        index,
        slots=slots,
        objective=objective_name,
        arrival_rate=rate[:links],
        beamwidth_deg=90,
        **TINY | {"links": links, "power_levels": 2} | ANTENNAS[antenna] | HEIGHTS[heights],
    )
    value, bound = solve_with_bound("mdrs", instance, "offline:sweeps=30,rounds=200")
    assert value - 1e-9 <= compute_optimal_objective(instance) <= bound + 1e-9


@given(st.integers(0, 9999))
def test_any_multipliers_bound_any_packets(seed):
    rng = np.random.default_rng(seed)
    arrivals = rng.integers(0, 9, (4, 3))
    sent = rng.integers(0, arrivals + 1) * (rng.random((4, 3)) < 0.7)
    deviation_price = rng.normal(0, 10.0 ** rng.integers(-3, 1), (4, 3))
    multipliers = Multipliers(
        rng.random(4),
        deviation_price - deviation_price.mean(axis=1, keepdims=True),
        rng.random((4, 3)) / 100,
    )
    cumulative = sent.cumsum(axis=0)
    fairness = cumulative.sum(axis=1) ** 2 / np.maximum(3 * (cumulative**2).sum(axis=1), 1)
    remainder = Certificate(arrivals, sent.sum(axis=1), True).compute_remainder(multipliers)[0]
    assert (
        fairness @ sent.sum(axis=1)
        <= remainder + (multipliers.compute_packet_weights() * sent).sum() + 1e-9
    )


@pytest.mark.slow
def test_offline_is_close_to_its_bound_and_above_the_causal_solvers():
    frames = [
        solve_with_bound("mdrs", make_instance("mdrs", index), "offline") for index in range(3)
    ]
    assert all(value < bound < 1.1 * value for value, bound in frames)
    assert compute_mean_objective("mdrs", "lookahead", 3) < np.mean(frames, axis=0)[0]


@pytest.mark.slow
def test_look_ahead_raises_the_objective():
    means = [
        compute_mean_objective("mdrs", spec, 16)
        for spec in ("exact:myopic=true", "exact", "lookahead")
    ]
    assert 1.02 * means[0] < means[1] < means[2]


def make_coincident(instance):
    """Return `instance` with every UAV and the jammer at the origin."""
    return replace(instance, tx=0 * instance.tx, rx=0 * instance.rx, jammer=0 * instance.jammer)


EDGE_CASES = {
    "one link": lambda size: make_instance("mdrs", slots=2, links=1),
    "no arrivals": lambda size: make_instance("mdrs", slots=2, links=size, arrival_rate=0),
    "coincident": lambda size: make_coincident(make_instance("mdrs", slots=2, links=size)),
    "omnidirectional": lambda size: make_instance("mdrs", slots=2, links=size, beamwidth_deg=360),
    "jammed": lambda size: make_instance("mdrs", slots=2, links=size, jammer_power_dbm=150),
    "coincident, tabled": lambda size: make_coincident(
        make_instance("mdrs", slots=2, links=size, **ANTENNAS["tabled"])
    ),
    "no minimum": lambda size: make_instance(
        "mdrs", slots=2, links=size, min_rate_mbps=0, power_levels=1
    ),
}
EXPECTED_SKIPS = {
    ("qmix", "one link"),
    ("qmix", "no minimum"),
    ("qmix-attn", "no minimum"),
    ("vdn", "one link"),
    ("vdn", "no minimum"),
}
"""The (solver, edge case) pairs in which the network fixes the number of links or of levels."""


@pytest.mark.parametrize(
    "edge",
    [
        pytest.param(name, marks=() if name == "one link" else pytest.mark.slow)
        for name in EDGE_CASES
    ],
)
@pytest.mark.parametrize(
    "solver",
    [solver for solver in list_solvers("mdrs") if not solver.training or solver.training.shipped],
    ids=lambda solver: solver.name,
)
def test_every_solver_handles_the_edge_cases(solver, edge):
    instance = EDGE_CASES[edge](10 if solver.training else 4)
    if (solver.name, edge) in EXPECTED_SKIPS:
        with pytest.raises(Skip, match="trained"):
            solve_instance("mdrs", instance, solver.name)
        return
    result = score(MDRS, instance, solve_instance("mdrs", instance, solver.name))
    assert math.isfinite(result["objective"])
    assert edge not in ("no arrivals", "jammed") or result["packets"] == 0


NO_JAMMER = {"jammer_power_dbm": -300}
MAGNITUDES = {
    "huge-snr": NO_JAMMER | {"noise_dbm_per_hz": -250, "min_power_dbm": 80, "max_power_dbm": 100},
    "tiny-powers": NO_JAMMER
    | {"noise_dbm_per_hz": -250, "min_power_dbm": -100, "max_power_dbm": -60, "area_m": 100},
    "wide-power-range": NO_JAMMER | {"min_power_dbm": -100, "max_power_dbm": 100},
    "wide-gain-range": {"main_gain_db": 100, "side_gain_db": -100},
    "tiny-sinr": {
        "min_rate_mbps": 0,
        "packet_kbit": 0.001,
        "slot_ms": 1000,
        "jammer_power_dbm": 125,
    },
    "huge-sinr": NO_JAMMER
    | {"noise_dbm_per_hz": -250, "side_gain_db": -100, "packet_kbit": 400, "min_rate_mbps": 150},
}


@pytest.mark.slow
@pytest.mark.parametrize("magnitude", MAGNITUDES)
@pytest.mark.parametrize("solver", ["exact", "milp:nodes=100000", "offline:sweeps=5,rounds=5"])
def test_proofs_hold_at_extreme_magnitudes(solver, magnitude):
    overrides = TINY | MAGNITUDES[magnitude] | {"slots": 1, "beamwidth_deg": 120}
    optima = []
    for index in range(20):
        instance = make_instance("mdrs", index, objective="packets", **overrides)
        radio, channel, queue = Episode(instance).observe_central()[:3]
        optimum = max(sent.sum() for sent in enumerate_packet_counts(radio, channel, queue))
        value, bound = solve_with_bound("mdrs", instance, solver)
        assert bound == pytest.approx(optimum), index
        assert value == optimum or solver.startswith("offline"), index
        optima.append(optimum)
    assert len(set(optima)) > 2
