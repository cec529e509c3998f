"""The look-ahead credit, and the solvers that use it, away from the default scenario."""

import numpy as np
import pytest

from problems.u2u.dynamics import compute_lateness_penalty
from problems.u2u.episode import Episode
from problems.u2u.gains import build_constants
from rl.u2u.encoding import SlotEncoding
from solvers.protocol import Context
from solvers.u2u import options
from solvers.u2u.best_response import BestResponse
from solvers.u2u.slot.credit import compute_unit_benefits
from solvers.u2u.slot.objective import evaluate_objective
from solvers.u2u.slot.solver import build_step_objective
from tests.helpers import compute_mean_objective, compute_objective, make_instance, score_solver

SWEEP = {
    "payload": [0.5, 15, 22],
    "slots": [2, 10, 50],
    "uavs": [12, 16],
    "links": [1, 3, 30],
    "uplinks": [4],
    "u2b_weight": [0, 0.3, 0.9],
    "u2u_weight": [0, 0.5, 0.85],
    "u2b_power_dbm": [0, 28, 35],
    "u2u_power_dbm": [[23], [10, 5, 0], [33, 23, 10]],
    "noise_dbm": [-110, -80, -50],
    "u2u_gain_db": [-80, -70, -10],
    "path_loss_exponent": [1, 3.5],
    "carrier_ghz": [0.3, 28],
    "base_height_m": [300],
    "los_loss_db": [15],
    "nlos_loss_db": [40],
    "los_alpha": [27],
    "los_beta": [0.5],
    "rician_k_db": [-20, 30],
    "correlation": [0.9, 1],
    "cube_m": [10, 1500],
    "reach_m": [150, 20_000],
    "altitude_m": [[30, 250], [5000, 9000]],
}
INFEASIBLE_LOADS = [
    {"payload": 40},
    {"payload": 60},
    {"path_loss_exponent": 4},
    {"uplinks": 1},
    {"uplinks": 2},
    {"uavs": 48},
]
QUICK_LOADS = [{"payload": 60}, {"uplinks": 2}]
"""The cases of the sweep that are not marked as slow."""
MYOPIC_FORMS = {
    "best-response": "best-response:credit=0",
    "greedy": "greedy:myopic=true",
    "wmmse": "wmmse:myopic=true",
    "search:moves=1000": "search:moves=1000,myopic=true",
}
CONSTANT_TOLERANCE = 0.001
"""Where `constant` is almost optimal, a mean over a few instances can fall on either side of it."""
MYOPIC_TOLERANCE = 0.03


def sample_overrides(count):
    """Return a seeded sample of `count` single-parameter overrides from SWEEP."""
    points = [{name: value} for name, values in SWEEP.items() for value in values]
    return [points[index] for index in np.random.default_rng(0).permutation(len(points))[:count]]


def compute_mean_and_scale(instances, spec):
    """Return the mean objective, and the larger of its magnitude and the mean weighted rates."""
    params = instances[0].params
    scores = [score_solver("u2u", instance, spec) for instance in instances]
    mean = {key: np.mean([score[key] for score in scores]) for key in scores[0]}
    rates = params.u2b_weight * mean["u2b_rate"] + params.u2u_weight * mean["u2u_rate"]
    return mean["objective"], max(abs(mean["objective"]), params.slots * rates)


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param(overrides, marks=[] if overrides in QUICK_LOADS else pytest.mark.slow)
        for overrides in INFEASIBLE_LOADS + sample_overrides(10)
    ],
    ids=str,
)
def test_solvers_match_constant_and_their_myopic_forms(overrides):
    instances = [make_instance("u2u", index, split="validation", **overrides) for index in range(4)]
    constant, constant_scale = compute_mean_and_scale(instances, "constant")
    for spec, myopic_spec in MYOPIC_FORMS.items():
        actual, _ = compute_mean_and_scale(instances, spec)
        myopic, myopic_scale = compute_mean_and_scale(instances, myopic_spec)
        assert actual >= constant - CONSTANT_TOLERANCE * constant_scale, spec
        assert actual >= myopic - MYOPIC_TOLERANCE * myopic_scale, spec


@pytest.mark.parametrize(
    "overrides", [{"noise_dbm": -130}, {"u2b_weight": 0.3}, {"payload": 40}], ids=str
)
def test_best_response_matches_constant_where_few_deliveries_pay(overrides):
    actual, baseline = (
        compute_mean_objective("u2u", spec, 20, split="validation", **overrides)
        for spec in ("best-response", "constant")
    )
    assert actual >= (1 - CONSTANT_TOLERANCE) * baseline


def test_best_response_admits_all_links_in_the_default_scenario():
    for index in range(20):
        instance = make_instance("u2u", index, split="validation")
        solver = BestResponse(options.BestResponse(), Context(instance.params, None))
        solver.act(Episode(instance).observe("local"), np.inf)
        assert solver.is_admitted.all()


def test_unit_benefit_is_the_avoided_lateness_of_a_worthwhile_delivery():
    constants = build_constants(make_instance("u2u").params)
    # The links are: feasible, too slow, too costly for the uplink, delivered, and without signal.
    remaining = np.array([8.0, 8.0, 8.0, 0.0, 8.0])
    rates = np.array([2.0, 0.4, 2.0, 2.0, 0.0])
    uplink_loss = np.array([4.0, 0.0, 40.0, 0.0, 0.0])
    avoided_lateness = sum(
        compute_lateness_penalty(constants, slot) for slot in range(8, constants.slots)
    )
    benefits = compute_unit_benefits(constants, 5, remaining, rates, uplink_loss)
    assert benefits == pytest.approx([avoided_lateness / 8, 0, 0, 0, 0])


def test_overload_restricts_credit_to_a_subset_of_links():
    observation = Episode(make_instance("u2u", uavs=48)).observe_central()
    unrestricted = build_step_objective(observation, options.Stepwise(admission=1000)).credit
    credit = build_step_objective(observation, options.Stepwise()).credit
    is_admitted = credit > 0
    assert 0 < is_admitted.sum() < np.count_nonzero(unrestricted)
    assert np.array_equal(credit[is_admitted], unrestricted[is_admitted])


def test_teacher_and_scores_give_no_credit_for_an_infeasible_payload():
    instance = make_instance("u2u", payload=200)
    observation = Episode(instance).observe_central()
    encoding = SlotEncoding(observation, instance.params, None)
    reward = build_step_objective(observation, options.Stepwise(myopic=True))
    action = encoding.run_search(None, 20_000, np.inf, np.random.default_rng(0))
    actions = encoding.from_joint_action(action)
    scores = encoding.score_actions(actions, observation)
    # The teacher's action is a local optimum of both the scores and the slot's reward.
    assert scores.max(axis=1) == pytest.approx(scores[np.arange(len(actions)), actions])
    for link, channel, level in np.ndindex(8, 8, 3):
        neighbour = action.copy()
        neighbour[link] = channel, level
        assert evaluate_objective(reward, neighbour) <= evaluate_objective(reward, action) + 1e-12


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("learned", -15.3897),
        ("learned:state_delay=1", -27.0551),
        ("hybrid", -16.4415),
        ("ppo", -14.749),
        ("learned-local", -9.8564),
    ],
)
def test_released_checkpoints_keep_their_scores_at_an_infeasible_payload(spec, expected):
    instance = make_instance("u2u", payload=60)
    assert compute_objective("u2u", instance, spec) == pytest.approx(expected, abs=1e-3)
