"""A `u2u` slot for the graph network. The columns are channels and the options are levels.

`actions` [links] holds channel × level count + level for each link, or OPEN.
"""

from collections import namedtuple
from functools import partial
from typing import Any, ClassVar

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_no_refcount
from problems.u2u.dynamics import CHANNEL, LEVEL, compute_rate
from problems.u2u.observation import Slot
from problems.u2u.scenario import Scenario
from rl.gnn.agents import HybridPolicy
from rl.gnn.encoding import UNDECIDED, Encoding
from rl.gnn.graph import (
    FEATURE_LIMIT,
    Graph,
    allocate_graph,
    compute_safe_log10,
    get_feature_widths,
    select_strongest,
    write_features,
)
from rl.ppo.policy import PpoPolicy
from solvers.common.random_state import make_random_state
from solvers.u2u.options import Stepwise
from solvers.u2u.search import anneal_assignment, anneal_from_greedy
from solvers.u2u.slot.assignment import (
    UNASSIGNED,
    Assignment,
    compute_move_delta,
    make_empty_assignment,
    move_link,
    refresh_channel,
)
from solvers.u2u.slot.credit import compute_marginal_credits, estimate_links
from solvers.u2u.slot.objective import (
    Step,
    build_slot_step,
    compute_link_utility,
    compute_uplink_value,
    get_utility_terms,
)
from solvers.u2u.slot.solver import build_credit_parameters, build_step_objective

NEIGHBOURS = 3

# Checkpoints depend on the order of these fields.
NodeFeatures = namedtuple(
    "NodeFeatures",
    "best_delta regret sinr solo_sinr base_interference uplink_value members_value is_used "
    "member_count has_payload remaining credit delivery_bonus undecided_per_channel "
    "undelivered_per_channel used_fraction",
)
EdgeFeatures = namedtuple("EdgeFeatures", "weight outgoing_interference incoming_interference")
OptionFeatures = namedtuple(
    "OptionFeatures", "delta link_value uplink_delta members_delta rate delivers power"
)
FEATURE_WIDTHS = get_feature_widths(NodeFeatures, EdgeFeatures, OptionFeatures)
BEST_DELTA = NodeFeatures._fields.index("best_delta")
REGRET = NodeFeatures._fields.index("regret")

SCORE_UNIT = 0.04
"""The unit of the training scores: a small difference in the step objective."""

DEFAULT_STEP_OPTIONS = Stepwise()


def build_feature_step(observation: Slot, options: Stepwise) -> Step:
    """Return the step objective with uncapped credits, from which the features are computed.

    Checkpoints depend on this definition of their inputs, so it must not follow the solvers'.
    """
    constants = observation.rules
    carried = observation.carried
    slot = observation.slot
    estimates = estimate_links(constants, observation.paths, len(observation.gains.uplink))
    parameters = build_credit_parameters(options)
    credit = compute_marginal_credits(constants, estimates.solo_rate, carried, slot, parameters)
    return build_slot_step(constants, observation.gains, carried, slot, credit)


class SlotEncoding(Encoding):
    """The encoding of a `central` observation.

    The features and `hybrid` use `step`; the teacher and the scores use capped credits.
    """

    widths = FEATURE_WIDTHS
    randomisation_factors: ClassVar = {"uavs": (1, 2), "payload": (0.7, 1.3)}
    step_options = DEFAULT_STEP_OPTIONS

    def __init__(self, observation: Slot, params: Scenario, previous: Any) -> None:
        self.observation = observation
        self.step = build_feature_step(observation, self.step_options)
        self.elapsed_fraction = observation.slot / params.slots
        self.level_count = len(params.u2u_power_dbm)

    def make_initial_actions(self) -> Ints:
        """Return `actions` with every link undecided."""
        return np.full(len(self.step.remaining), UNDECIDED)

    def build_graph(self, actions: Ints) -> Graph:
        """Return the graph of the undecided links, given the other links' `actions`."""
        return _build_slot_graph(self.step, self.elapsed_fraction, actions)

    def to_joint_action(self, actions: Ints) -> Ints:
        """Return the channels and levels [links, 2] of `actions`."""
        return np.stack(np.divmod(actions, self.level_count), axis=1)

    def score_actions(self, actions: Ints, central: Slot) -> Floats:
        """Return `compute_action_scores` for the encoded slot."""
        step = build_step_objective(self.observation, self.step_options)
        return compute_action_scores(step, actions)

    def run_search(
        self, actions: Ints | None, work: int, deadline: float, rng: np.random.Generator
    ) -> Ints:
        """Return the joint action after `work` annealing moves from `actions`, or from greedy."""
        random_state = make_random_state(rng)
        if actions is None:
            teacher_step = build_step_objective(self.observation, self.step_options)
            return anneal_from_greedy(teacher_step, work, deadline, random_state)
        assignment = _build_assignment(self.step, actions)
        return anneal_assignment(self.step, assignment, work, deadline, random_state)

    def from_joint_action(self, joint_action: Ints) -> Ints:
        """Return the `actions` of `joint_action` [links, 2]."""
        return joint_action[:, CHANNEL] * self.level_count + joint_action[:, LEVEL]


HybridAgent = partial(HybridPolicy, SlotEncoding)
PpoAgent = partial(PpoPolicy, SlotEncoding)


@njit_cached
def _build_assignment(step: Step, actions: Ints) -> Assignment:
    """Return the assignment of `actions`, in which undecided links are unassigned."""
    assignment = make_empty_assignment(step)
    level_count = len(step.power_w)
    for link, action in enumerate(actions):
        if action != UNDECIDED:
            move_link(assignment, link, action // level_count, action % level_count)
    for channel in range(len(assignment.member_count)):
        refresh_channel(step, assignment, channel)
    return assignment


@njit_cached
def compute_action_scores(step: Step, actions: Ints) -> Floats:
    """Return [link, action] what each action adds to `step`, in SCORE_UNIT.

    The other links keep their `actions`.
    """
    assignment = _build_assignment(step, actions)
    level_count = len(step.power_w)
    scores = np.empty((len(actions), len(assignment.member_count) * level_count))
    for link, current_action in enumerate(actions):
        current_channel = current_action // level_count
        move_link(assignment, link, UNASSIGNED, 0)
        refresh_channel(step, assignment, current_channel)
        for action in range(scores.shape[1]):
            scores[link, action] = compute_move_delta(
                step, assignment, action // level_count, UNASSIGNED, link, action % level_count
            )
        move_link(assignment, link, current_channel, current_action % level_count)
        refresh_channel(step, assignment, current_channel)
    return scores / SCORE_UNIT


@njit_cached
def _build_slot_graph(step: Step, elapsed_fraction: float, actions: Ints) -> Graph:
    """Return a graph with a row for each undecided link in `actions`."""
    assignment = _build_assignment(step, actions)
    rows = np.flatnonzero(actions == UNDECIDED)
    channel_count = len(assignment.member_count)
    graph = allocate_graph(rows, channel_count, NEIGHBOURS, len(step.power_w), FEATURE_WIDTHS)
    _fill_nodes(step, assignment, elapsed_fraction, graph)
    _fill_edges(step, np.empty(len(rows)), graph)
    return graph


@njit_no_refcount
def _fill_nodes(step: Step, assignment: Assignment, elapsed_fraction: float, graph: Graph) -> None:
    """Write the node and option features of `graph`, scaled to about unit range."""
    cross, floor, to_base, _ = step.gains
    channel_count = len(cross)
    max_power_w = step.max_power_w
    undelivered_count = 0.0
    for link in graph.rows:
        undelivered_count += step.remaining[link] > 0
    used_channel_count = 0.0
    for member_count in assignment.member_count:
        used_channel_count += member_count > 0
    for row, link in enumerate(graph.rows):
        best_link_delta = -np.inf
        for channel in range(channel_count):
            direct_gain = cross[channel, link, link]
            base_gain = to_base[channel, link]
            member_count = assignment.member_count[channel]
            interference = floor[channel, link]
            for other in assignment.members[channel, :member_count]:
                interference += step.power_w[assignment.level[other]] * cross[channel, other, link]
            base_interference = assignment.base_interference[channel]
            uplink_value = compute_uplink_value(step, channel, base_interference)
            best_delta = -np.inf
            for level, power_w in enumerate(step.power_w):
                delta = compute_move_delta(step, assignment, channel, UNASSIGNED, link, level)
                rate = compute_rate(power_w * direct_gain, interference)
                link_value = compute_link_utility(get_utility_terms(step, link), rate)
                new_interference = base_interference + power_w * base_gain
                uplink_delta = compute_uplink_value(step, channel, new_interference) - uplink_value
                best_delta = max(best_delta, delta)
                graph.allowed[row, channel, level] = True
                option_features = OptionFeatures(
                    delta=3 * delta,
                    link_value=3 * link_value,
                    uplink_delta=3 * uplink_delta,
                    members_delta=5 * (delta - link_value - uplink_delta),
                    rate=rate / 2,
                    delivers=1.0 * (0 < step.remaining[link] <= rate),
                    power=2 * compute_safe_log10(power_w / max_power_w) + 1.3,
                )
                write_features(graph.options[row, channel, level], option_features)
            best_link_delta = max(best_link_delta, best_delta)
            max_signal = max_power_w * direct_gain
            node_features = NodeFeatures(
                best_delta=3 * best_delta,
                regret=0.0,
                sinr=max(compute_safe_log10(max_signal / interference), -3.0) * 2,
                solo_sinr=max(compute_safe_log10(max_signal / floor[channel, link]), -3.0) * 2,
                base_interference=compute_safe_log10(max_power_w * base_gain / base_interference),
                uplink_value=3 * uplink_value - 1,
                members_value=3 * (assignment.value[channel] - uplink_value),
                is_used=1.0 * (member_count > 0),
                member_count=2 * compute_safe_log10(1.0 + member_count),
                has_payload=1.0 * (step.remaining[link] > 0),
                remaining=step.remaining[link] / 4,
                credit=3 * step.credit[link],
                delivery_bonus=2 * step.delivery_bonus[link] + elapsed_fraction,
                undecided_per_channel=min(len(graph.rows) / channel_count, 2.0) * 2 - 1,
                undelivered_per_channel=min(undelivered_count / channel_count, 2.0) * 2,
                used_fraction=2 * used_channel_count / channel_count,
            )
            write_features(graph.nodes[row, channel], node_features)
        # The regret is each channel's difference from the link's best channel.
        best_feature = min(3 * best_link_delta, FEATURE_LIMIT)
        for channel in range(channel_count):
            node = graph.nodes[row, channel]
            node[REGRET] = max(2 * (node[BEST_DELTA] - best_feature), -4.0)


@njit_no_refcount
def _fill_edges(step: Step, priorities: Floats, graph: Graph) -> None:
    """Write each row's neighbours and edge features. `priorities` [rows] is a workspace.

    A link's neighbours are the other undecided links that can gain most from a channel.
    """
    cross = step.gains.cross
    rows = graph.rows
    for row, link in enumerate(rows):
        for other_row, other in enumerate(rows):
            rate_weight = step.u2u_weight + step.credit[other] + 1e-9
            priorities[other_row] = (other_row != row) * rate_weight
            priorities[other_row] *= cross[0, other, other] ** 0.25
        for rank in range(select_strongest(priorities, graph.neighbours[row])):
            other = rows[graph.neighbours[row, rank]]
            for channel, gains in enumerate(cross):
                # Each is a cross gain relative to the receiver's direct gain, as a logarithm.
                outgoing = compute_safe_log10(gains[link, other])
                outgoing -= compute_safe_log10(gains[other, other])
                incoming = compute_safe_log10(gains[other, link])
                incoming -= compute_safe_log10(gains[link, link])
                edge_features = EdgeFeatures(
                    weight=1.0,
                    outgoing_interference=min(2 * outgoing, 3.0),
                    incoming_interference=min(2 * incoming, 3.0),
                )
                write_features(graph.edges[row, channel, rank], edge_features)
