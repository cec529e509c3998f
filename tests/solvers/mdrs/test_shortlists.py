"""The shortlists with which `search` anneals dense slots."""

import math

import numpy as np
import pytest

from bench.perf.studies.mdrs import evaluate_slot_action
from problems.mdrs.channel import select_channel_links
from problems.mdrs.dynamics import LEVEL, transmit_packets
from problems.mdrs.episode import Episode
from solvers.common.random_state import make_random_state
from solvers.mdrs.options import Stepwise
from solvers.mdrs.search import shortlists
from solvers.mdrs.slot.couplings import build_couplings
from solvers.mdrs.slot.objective import StepObjective, evaluate_objective
from solvers.mdrs.slot.schedule import build_action, build_greedy_schedule
from solvers.mdrs.slot.solver import build_step_objective
from tests.cases import make_instance


def run_shortlists(instance, deadline=math.inf, centred=False):
    """Return the first slot, its step objective, and the action from `anneal_shortlists`."""
    slot = Episode(instance).observe_central()
    random_state = make_random_state(np.random.default_rng(0))
    objective = build_step_objective(slot, instance.params, Stepwise())
    return (
        slot,
        objective,
        shortlists.anneal_shortlists(slot, objective, centred, 8000, deadline, random_state),
    )


def compute_sent_packets(radio, channel, queue, action):
    """Return [links] the packets that `action` sends."""
    sent = np.zeros_like(queue)
    transmit_packets(radio, channel, queue, action, sent)
    return sent


@pytest.mark.parametrize("antenna", ["flat", "parabolic"])
def test_omitting_silent_links_changes_no_packets(antenna):
    radio, channel, queue = Episode(
        make_instance("mdrs", 0, "large", antenna=antenna)
    ).observe_central()[:3]
    rng = np.random.default_rng(0)
    action = np.zeros((100, 3), np.int64)
    shortlist = rng.permutation(100)[:20]
    action[shortlist] = rng.integers((0, -5, -5), (10, 6, 6), (20, 3))
    sent = compute_sent_packets(
        radio, select_channel_links(channel, shortlist), queue[shortlist], action[shortlist]
    )
    assert sent.any()
    assert sent.tolist() == compute_sent_packets(radio, channel, queue, action)[shortlist].tolist()


def test_omitted_links_still_count_for_fairness():
    objective = StepObjective(True, np.array([1, 0, 5]), np.zeros((2, 4)))
    assert evaluate_objective(objective, np.array([2, 3])) == pytest.approx(
        5 * 11**2 / (3 * (9 + 9 + 25))
    )


def test_shortlists_outperform_greedy_on_a_dense_slot():
    instance = make_instance("mdrs", 0, "large", links=450, slots=1)
    slot, objective, action = run_shortlists(instance)
    couplings = build_couplings(*slot[:3], False)
    greedy = build_action(couplings, build_greedy_schedule(couplings, objective))
    assert evaluate_slot_action(instance, slot, action) > 1.3 * evaluate_slot_action(
        instance, slot, greedy
    )
    timed_out_action = run_shortlists(instance, deadline=0.0, centred=True)[2]
    assert compute_sent_packets(*slot[:3], timed_out_action).any()
    assert not timed_out_action[:, LEVEL + 1 :].any()


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [{"links": 400}, {"links": 450, "area_m": 300_000}])
def test_a_small_or_sparse_slot_gets_no_shortlist(overrides):
    assert run_shortlists(make_instance("mdrs", 0, "large", slots=1, **overrides))[2] is None
