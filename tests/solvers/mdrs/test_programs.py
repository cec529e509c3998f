"""`milp`, `minlp` and `convex` with each antenna."""

import numpy as np
import pytest

from problems.mdrs.episode import Episode
from tests.helpers import ANTENNAS, compute_objective, make_instance, solve_with_bound
from tests.solvers.mdrs.brute_force import enumerate_packet_counts

parametrize_antennas = pytest.mark.parametrize("antenna", ANTENNAS)
TINY = {"links": 3, "power_levels": 3, "beam_steps": 1, "min_power_dbm": 20}


def make_one_slot_instance(antenna, index, **overrides):
    """Return a one-slot instance with the objective `packets`; odd indices have heights."""
    height_overrides = {"height_m": [0, 3000], "rician_k_db": 5} if index % 2 else {}
    defaults = {"slots": 1, "objective": "packets", "beamwidth_deg": (30, 60, 120)[index % 3]}
    return make_instance(
        "mdrs", index, **defaults | height_overrides | ANTENNAS[antenna] | overrides
    )


def compute_max_packets(instance):
    """Return the maximum packets of the first slot, by brute force."""
    return max(
        sent.sum() for sent in enumerate_packet_counts(*Episode(instance).observe_central()[:3])
    )


@parametrize_antennas
def test_milp_and_its_bound_equal_brute_force(antenna):
    for index in range(12):
        instance = make_one_slot_instance(antenna, index, arrival_rate=[8, 30, 15], **TINY)
        objective, bound = solve_with_bound("mdrs", instance, "milp:nodes=100000")
        assert objective == compute_max_packets(instance)
        assert bound == pytest.approx(objective, abs=1e-4)


@parametrize_antennas
def test_milp_with_all_steps_equals_brute_force_and_bounds_it_under_a_node_limit(antenna):
    for index in range(4):
        sizes = TINY | {"links": 2, "power_levels": 2, "beam_steps": 5}
        instance = make_one_slot_instance(antenna, index, arrival_rate=30, **sizes)
        optimum = compute_max_packets(instance)
        assert solve_with_bound("mdrs", instance, "milp:nodes=100000") == pytest.approx(
            (optimum, optimum)
        )
        for nodes in (1, 200):
            objective, bound = solve_with_bound("mdrs", instance, f"milp:nodes={nodes}")
            assert compute_objective("mdrs", instance, "greedy") <= objective <= optimum
            # A small budget may solve only the model with the greedy beams, which gives no bound.
            if bound is None:
                assert antenna != "flat" and nodes == 1
            else:
                assert optimum <= bound + 1e-6


@pytest.mark.slow
@parametrize_antennas
@pytest.mark.parametrize(("name", "start"), [("minlp", "greedy"), ("convex", "max-power")])
def test_continuous_powers_improve_on_their_start_and_approach_the_optimum(antenna, name, start):
    instances = [make_one_slot_instance(antenna, index, **TINY) for index in range(6)]
    optimum = np.array([compute_max_packets(instance) for instance in instances])
    start_objective, objective = (
        np.array([compute_objective("mdrs", instance, spec) for instance in instances])
        for spec in (start, name)
    )
    assert (start_objective <= objective).all()
    assert (objective <= optimum).all()
    assert objective.sum() > max(start_objective.sum(), 0.85 * optimum.sum())
