"""`proved_share`: the steps that exact methods report as proved."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import bench
from bench.planning.specs import configure_solver
from bench.storage.results import find_contradictions
from problems.mdrs.dynamics import transmit_packets
from problems.protocol import resolve_reference
from problems.registry import get_problem
from problems.scenarios import make_rng
from solvers.mdrs.slot import objective as mdrs_objective
from solvers.mdrs.slot import solver as mdrs_solver
from solvers.protocol import Context
from solvers.taskmap.window.subproblem import build_subproblem
from solvers.u2u.slot import objective as u2u_objective
from solvers.u2u.slot import solver as u2u_solver
from tests.helpers import make_instance
from tests.solvers.mdrs.brute_force import enumerate_packet_counts

MDRS = {"links": 3, "power_levels": 3, "beam_steps": 1, "slots": 3, "beamwidth_deg": 120}
U2U = {"uavs": 5, "links": 4, "uplinks": 2, "slots": 3}
TASKMAP = {"windows": 3, "requests": 1, "tasks": [4, 4], "nodes": 3, "station_nodes": 2}
P1 = {"objective": "packets"}


def get_proved_fractions(output_directory, problem, overrides, *specs):
    """Return the `proved_share` of candidate solver in `specs` on one instance."""
    rows = bench.run(
        problem, overrides=overrides, solvers=specs, instances=1, jobs=1, out=output_directory
    )
    assert (rows["status"] == "ok").all()
    return rows["proved_share"].tolist()


@pytest.mark.parametrize(
    ("problem", "overrides", "proving_solvers", "non_proving_solvers"),
    [
        ("mdrs", MDRS | P1, ["exact", "milp"], ["minlp:nodes=5", "exact:centred=true"]),
        ("mdrs", MDRS, ["exact"], ["milp", "exact:state_delay=1"]),
        ("u2u", U2U, ["exact", "exact:table_links=0", "milp"], ["milp:table_links=0"]),
        ("taskmap", TASKMAP, ["exact", "milp", "minlp"], []),
    ],
)
def test_easy_steps_are_proved_by_exact_models_alone(
    tmp_path, problem, overrides, proving_solvers, non_proving_solvers
):
    *fractions, heuristic = get_proved_fractions(
        tmp_path, problem, overrides, *proving_solvers, *non_proving_solvers, "greedy"
    )
    assert fractions == [1] * len(proving_solvers) + [0] * len(non_proving_solvers)
    assert math.isnan(heuristic)


@pytest.mark.parametrize(
    ("problem", "overrides", "specs"),
    [
        ("mdrs", {"slots": 2, "arrival_rate": 20} | P1, ["exact:nodes=1", "milp:nodes=1"]),
        ("u2u", {"slots": 2}, ["exact:table_links=0,nodes=0"]),
        (
            "taskmap",
            {"windows": 1, "requests": 3},
            ["exact:nodes=0", "milp:nodes=1", "minlp:nodes=1"],
        ),
    ],
)
def test_truncated_search_reports_no_proof(tmp_path, problem, overrides, specs):
    assert all(
        fraction < 1 for fraction in get_proved_fractions(tmp_path, problem, overrides, *specs)
    )


def enumerate_mdrs_values(episode, observation, action, options):
    objective = mdrs_solver.build_step_objective(observation, episode.instance.params, options)
    sent = np.zeros_like(observation.queue)
    transmit_packets(*observation[:3], action, sent)
    return [
        mdrs_objective.evaluate_objective(objective, candidate)
        for candidate in (sent, *enumerate_packet_counts(*observation[:3]))
    ]


def enumerate_u2u_values(episode, observation, action, options):
    step = u2u_solver.build_step_objective(observation, options)
    link_actions = itertools.product(range(U2U["uplinks"]), range(len(step.power_w)))
    actions = np.array(list(itertools.product(link_actions, repeat=len(action))))
    return [u2u_objective.evaluate_objective(step, candidate) for candidate in (action, *actions)]


def enumerate_taskmap_values(episode, observation, action, options):
    subproblem = build_subproblem(observation, options)
    [nodes] = action.values()
    placements = [[-1] * 4, *itertools.product(range(3), repeat=4)]
    chosen = placements[0] if nodes is None else nodes
    return [-subproblem.compute_cost(np.array(candidate)) for candidate in (chosen, *placements)]


@pytest.mark.parametrize(
    ("problem", "overrides", "enumerate_values", "specs"),
    [
        (
            "mdrs",
            MDRS | P1,
            enumerate_mdrs_values,
            ["exact:nodes=1", "milp:nodes=1", "exact:centred=true"],
        ),
        ("mdrs", MDRS, enumerate_mdrs_values, ["exact:nodes=1", "exact", "milp"]),
        ("u2u", U2U, enumerate_u2u_values, ["exact:table_links=0,nodes=0", "milp:nodes=1"]),
        (
            "taskmap",
            TASKMAP | {"outage_probability": 0},
            enumerate_taskmap_values,
            ["exact:nodes=0", "exact", "milp:nodes=1", "milp", "minlp"],
        ),
    ],
)
@pytest.mark.slow
def test_brute_force_never_beats_a_proved_action(problem, overrides, enumerate_values, specs):
    outcomes = set()
    for spec, index, has_time in itertools.product(specs, range(3), (True, False)):
        instance = make_instance(problem, index, **overrides)
        choice = configure_solver(problem, spec)
        proofs = []
        context = Context(instance.params, make_rng("solver", 0), report_proof=proofs.append)
        policy = resolve_reference(choice.solver.factory)(choice.options, context)
        episode = resolve_reference(get_problem(problem).episode)(instance)
        for step in range(episode.steps):
            observation = episode.observe("central")
            action = policy.act(observation, math.inf if has_time else 0.0)
            assert len(proofs) == step + 1
            chosen, *others = enumerate_values(episode, observation, action, policy.options)
            is_best = chosen >= max(others) - 1e-6
            assert is_best or not proofs[-1]
            outcomes.add((proofs[-1], is_best))
            episode.step(action)
    assert (True, True) in outcomes
    assert (False, False) in outcomes


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("sign", [1, -1])
def test_contradiction_tolerance_is_relative(unit, sign):
    table = pd.DataFrame({"objective": unit * (1 + sign * np.array([-0.1, 1e-8, 1e-4]))})
    table = table.assign(instance_hash="same", solver="exact", bound=unit)
    messages = find_contradictions(table, pd.Series(sign, index=table.index))
    assert (messages != "").tolist() == [False, False, True]
