"""A delayed `mdrs` slot for the graph network. Features are expectations of the present slot.

All links decide together, in message-passing rounds. Each round's features follow from the links'
announcements in the round before.
"""

from collections import namedtuple
from typing import Any, ClassVar, NamedTuple

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.batches import box_state
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.dynamics import transmit_packets
from problems.mdrs.observation import Slot
from problems.mdrs.scenario import Scenario
from problems.scenarios import make_rng
from rl.gnn.encoding import MASKED_LOGIT, UNDECIDED, MessagePassingEncoding
from rl.gnn.graph import (
    Graph,
    allocate_graph,
    compute_safe_log10,
    get_feature_widths,
    select_strongest,
    write_features,
)
from rl.mdrs.actions import count_actions, decode_action, encode_action
from rl.mdrs.encoding import (
    BEAMS,
    PACKETS,
    SPREAD,
    SlotEncoding,
    UnscaledSlotEncoding,
    compute_min_cross_gain,
)
from rl.mdrs.expectation import (
    Expectation,
    build_delayed_objective,
    compute_expectation,
    interpolate_utility,
)
from solvers.mdrs.belief import Belief
from solvers.mdrs.options import Robust
from solvers.mdrs.slot.couplings import Couplings, get_leakage_gain
from solvers.mdrs.slot.objective import StepObjective, evaluate_objective
from solvers.mdrs.slot.schedule import (
    Schedule,
    add_interference,
    assign_link,
    build_action,
    copy_schedule,
    make_silent_schedule,
)
from solvers.protocol import Context

ROBUST = Robust()
NEIGHBOURS = 6
Node = namedtuple(
    "Node",
    "sinr_headroom snr queue utility best_gain relative_total progress earliness link_count "
    "sender_count is_undelayed is_first_round send_probability announced_power total_cost_in",
)
Edge = namedtuple(
    "Edge", "weight coupling_out coupling_in neighbour_probability cost_out cost_in neighbour_gain"
)
Option = namedtuple(
    "Option",
    "is_silence gain interference_cost shortfall sinr power leaked_power is_announced "
    "is_second_beam is_third_beam",
)
WIDTHS = get_feature_widths(Node, Edge, Option)
IS_SILENCE, GAIN, SHORTFALL = map(Option._fields.index, ("is_silence", "gain", "shortfall"))
PROBABILITY, CHOICE = range(2)
"""A link announces its probability of sending, and its likeliest option if it does."""
UTILITY_UNIT = 5.0
"""The unit of utility in features."""
SCORE_UNIT = 2.0
"""The unit of scores: a small loss of step objective."""
MIN_SINR_MARGIN = 2.0
"""An option is allowed if it reaches this multiple of the minimum SINR with all others silent."""
MIN_PROBABILITY = 0.02
"""Costs to a link with a lower send probability are computed for the announced option only."""


class _Inputs(NamedTuple):
    """The data of one slot that the kernels read."""

    expectation: Expectation
    slot: int
    slots: int
    is_undelayed: bool
    coupling: Floats
    """[source, tx_beam, receiver] the minimum interference, over the signal at equal powers."""
    neighbours: Ints
    allowed: Bools
    """[links, option]"""


class DelayedEncoding(MessagePassingEncoding):
    """A delayed central observation as a graph with one row for each link."""

    widths = WIDTHS
    randomisation_factors: ClassVar = SPREAD | {"links": (0.5, 3.5)}
    build_terms = staticmethod(SlotEncoding.build_terms)

    def __init__(self, observation: Slot, params: Scenario, previous: Any) -> None:
        if previous:
            self.belief: Belief = previous.belief
            self.belief.record_action(previous.joint)
        else:  # the samples only approximate integrals, so one stream serves every episode
            self.belief = Belief(Context(params, make_rng("solver")))
        delay_slots = self.belief.see(observation)
        self.terms = self.build_terms(params, ROBUST, observation)
        expectation = compute_expectation(self.belief, observation, delay_slots, self.terms)
        self.inputs = _pack_inputs(
            expectation, observation.slot + delay_slots, observation.slots, not delay_slots
        )

    def make_initial_actions(self) -> Ints:
        """Return [links] with every link OPEN."""
        return np.full(self.belief.params.links, UNDECIDED)

    def build_graph(self, actions: Ints) -> Graph:
        """Return the first round's graph, which assumes about five senders at the highest power."""
        announcements = min(0.6, 5 / len(actions)), self.belief.params.power_levels
        return _build_graph(self.inputs, np.full((len(actions), 2), announcements), True)

    def build_announcements(self, probability: Floats, choices: Ints) -> Floats:
        """Return the announcements [links, 2]: each link's send probability and likeliest
        option."""
        return np.column_stack([probability, choices])

    def receive_announcements(self, inbox: Floats) -> Graph:
        """Return the graph after the announcements in `inbox` [links, links, 2]."""
        return _build_graph(self.inputs, inbox[0], False)

    def to_joint_action(self, actions: Ints) -> Ints:
        """Return the slot's action [links, 3], and keep it for the next slot's belief."""
        self.joint = _build_joint_action(self.inputs, actions)
        return self.joint

    def score_actions(self, actions: Ints, central: Slot) -> Floats:
        """Return [links, actions] the step objective in the true slot `central`, if one link
        alone changed its action."""
        objective = build_delayed_objective(
            self.belief, central.queue, central.total, central.slot, self.terms
        )
        return _compute_scores(self.inputs, actions, central, objective) / SCORE_UNIT


class UnscaledDelayedEncoding(DelayedEncoding):
    """The encoding of checkpoints without `scaled_look_ahead`."""

    build_terms = staticmethod(UnscaledSlotEncoding.build_terms)


@njit_cached
def _pack_inputs(
    expectation: Expectation, slot: int, slots: int, is_undelayed: bool
) -> list[_Inputs]:
    """Compute the slot's couplings, neighbours and allowed options, and return them boxed."""
    couplings = expectation.couplings
    link_count = len(expectation.utility)
    radio = couplings.radio
    coupling = np.zeros((link_count, BEAMS, link_count))
    neighbours = np.empty((link_count, NEIGHBOURS), np.int64)
    strength = np.empty(link_count)
    allowed = np.zeros((link_count, count_actions(radio, BEAMS)), np.bool_)
    for link, other in np.ndindex(link_count, link_count):
        min_gain = compute_min_cross_gain(couplings, link, other)
        for beam in range(couplings.tx_count[link]):
            cross_gain = min_gain * get_leakage_gain(couplings, link, beam, other)
            coupling[link, beam, other] = cross_gain / (couplings.signal[other, 0] + 1e-300)
    for link in range(link_count):
        for other in range(link_count):
            strength[other] = coupling[link, 0, other] * coupling[other, 0, link]
        neighbours[link] = link
        select_strongest(strength, neighbours[link])
        required_signal = MIN_SINR_MARGIN * radio.sinr_thresholds[1] * couplings.noise[link].min()
        allowed[link, 0] = True
        for action in range(1, count_actions(radio, couplings.tx_count[link])):
            level, beam = decode_action(couplings.radio, action)
            margin = couplings.signal[link, beam] * radio.power_w[level] / required_signal
            is_max_level = level == len(radio.power_w) - 1
            allowed[link, action] = couplings.queue[link] > 0 and (is_max_level or margin >= 1)
    return box_state(_Inputs(expectation, slot, slots, is_undelayed, coupling, neighbours, allowed))


@njit_cached
def _build_schedule(couplings: Couplings, actions: Ints) -> Schedule:
    """Return the schedule of `actions` [links]."""
    schedule = make_silent_schedule(couplings)
    for link, action in enumerate(actions):
        assign_link(couplings, schedule, link, *decode_action(couplings.radio, action))
    return schedule


@njit_cached
def _build_joint_action(inputs: list[_Inputs], actions: Ints) -> Ints:
    """Return the slot's action [links, 3] for `actions` [links]."""
    couplings = inputs[0].expectation.couplings
    return build_action(couplings, _build_schedule(couplings, actions))


@njit_cached
def _compute_scores(
    inputs: list[_Inputs], actions: Ints, true_slot: Slot, objective: StepObjective
) -> Floats:
    """Return [links, actions] the value of `objective` if one link alone changed its action.

    Receive beams are selected on the expected slot, and the packets are counted in `true_slot`.
    """
    couplings = inputs[0].expectation.couplings
    allowed = inputs[0].allowed
    schedule = _build_schedule(couplings, actions)
    trial = make_silent_schedule(couplings)
    scores = np.full(allowed.shape, MASKED_LOGIT)
    sent = np.empty_like(actions)
    for link in range(len(actions)):
        copy_schedule(schedule, trial)
        for action in range(allowed.shape[1]):
            if allowed[link, action]:
                assign_link(couplings, trial, link, *decode_action(couplings.radio, action))
                transmit_packets(
                    true_slot.radio,
                    true_slot.channel,
                    true_slot.queue,
                    build_action(couplings, trial),
                    sent,
                )
                scores[link, action] = evaluate_objective(objective, sent)
    return scores


@njit_cached
def _build_graph(inputs: list[_Inputs], announcements: Floats, is_first: bool) -> Graph:
    """Return the graph that follows from `announcements` [links, 2]."""
    link_count, option_count = inputs[0].allowed.shape
    graph = allocate_graph(np.arange(link_count), 1, NEIGHBOURS, option_count, WIDTHS)
    announced = make_silent_schedule(inputs[0].expectation.couplings)
    option_costs = np.zeros((link_count, option_count))
    pair_costs = np.zeros((link_count, link_count))
    best_gains = np.empty(link_count)
    _fill_costs(inputs[0], announcements, announced, option_costs, pair_costs)
    _fill_nodes(
        inputs[0], announcements, is_first, announced, option_costs, pair_costs, best_gains, graph
    )
    _fill_edges(inputs[0], announcements, pair_costs, best_gains, graph)
    return graph


@njit_inline
def _compute_expected_power(
    couplings: Couplings, announcements: Floats, announced: Schedule, link: int, other: int
) -> float:
    """Return the expected watts that `link` radiates toward `other`.

    As in `expectation.py`, it is the amplitude that is averaged.
    """
    level = announced.level[link]
    beam = announced.tx_beam[link]
    radiated = couplings.radio.power_w[level] * get_leakage_gain(couplings, link, beam, other)
    return announcements[link, PROBABILITY] ** 2 * radiated


@njit_inline
def _compute_utility(
    inputs: _Inputs, announced: Schedule, link: int, signal: float, source: int, added_w: float
) -> float:
    """Return the utility of `link`'s `signal` if `source` radiated `added_w` more watts toward
    it."""
    couplings = inputs.expectation.couplings
    min_interference = np.inf
    for rx_beam in range(couplings.rx_count[link]):
        added = added_w * couplings.cross_gain[source, link, rx_beam]
        min_interference = min(min_interference, announced.interference[link, rx_beam] + added)
    return interpolate_utility(
        couplings.radio, inputs.expectation.utility, link, signal / max(min_interference, 1.0)
    )


@njit_no_refcount
def _fill_costs(
    inputs: _Inputs,
    announcements: Floats,
    announced: Schedule,
    option_costs: Floats,
    pair_costs: Floats,
) -> None:
    """Write the announced schedule and the utility that each link's interference costs the others.

    `option_costs` [link, option] is the others' expected loss, and `pair_costs` [link, other] the
    loss of `other` if both act as they announced.
    """
    couplings = inputs.expectation.couplings
    link_count = len(announcements)
    power_w = couplings.radio.power_w
    max_level = len(couplings.radio.power_w) - 1
    for link in range(link_count):
        level, beam = decode_action(couplings.radio, int(announcements[link, CHOICE]))
        announced.level[link] = level
        announced.tx_beam[link] = beam
    for link in range(link_count):
        for other in range(link_count):
            add_interference(
                couplings,
                announced,
                link,
                other,
                _compute_expected_power(couplings, announcements, announced, link, other),
            )
    for other in range(link_count):
        signal = power_w[announced.level[other]] * couplings.signal[other, announced.tx_beam[other]]
        probability = announcements[other, PROBABILITY]
        for link in range(link_count):
            expected_w = _compute_expected_power(couplings, announcements, announced, link, other)
            base_utility = _compute_utility(inputs, announced, other, signal, link, -expected_w)
            if base_utility == 0:  # in a dense network, most links have no utility to lose
                continue
            level = announced.level[link]
            beam = announced.tx_beam[link]
            added_w = power_w[level] * get_leakage_gain(couplings, link, beam, other) - expected_w
            utility_loss = base_utility - _compute_utility(
                inputs, announced, other, signal, link, added_w
            )
            pair_costs[link, other] = utility_loss / UTILITY_UNIT
            choice = encode_action(couplings.radio, level, beam)
            option_costs[link, choice] += probability * utility_loss / UTILITY_UNIT
            for beam in range(couplings.tx_count[link] if probability > MIN_PROBABILITY else 0):
                gain = get_leakage_gain(couplings, link, beam, other)
                for level in range(1, max_level + 1):
                    action = encode_action(couplings.radio, level, beam)
                    if action != choice and inputs.allowed[link, action]:
                        added_w = power_w[level] * gain - expected_w
                        utility_loss = base_utility - _compute_utility(
                            inputs, announced, other, signal, link, added_w
                        )
                        option_costs[link, action] += probability * utility_loss / UTILITY_UNIT


@njit_no_refcount
def _fill_nodes(
    inputs: _Inputs,
    announcements: Floats,
    is_first: bool,
    announced: Schedule,
    option_costs: Floats,
    pair_costs: Floats,
    best_gains: Floats,
    graph: Graph,
) -> None:
    """Write the node and option features of `graph`, and each link's `best_gains` [links]."""
    couplings, objective, utility = inputs.expectation
    radio = couplings.radio
    link_count = len(announcements)
    max_level = len(couplings.radio.power_w) - 1
    mean_total = 0.0
    sender_count = 0.0
    for link in range(link_count):
        mean_total += objective.total[link] / link_count
        sender_count += announcements[link, PROBABILITY]
    for link in range(link_count):
        best_gains[link] = _fill_options(
            inputs, announcements, announced, option_costs, link, graph
        )
        headroom = couplings.signal[link, 0] * radio.power_w[max_level] / radio.sinr_thresholds[1]
        utility_loss = 0.0
        for other in range(link_count):
            utility_loss += announcements[other, PROBABILITY] * pair_costs[other, link]
        features = Node(
            sinr_headroom=compute_safe_log10(headroom / announced.min_interference[link]) - 1,
            snr=compute_safe_log10(headroom) - 4.5,
            queue=couplings.queue[link] / PACKETS / 2 - 1,
            utility=interpolate_utility(radio, utility, link, 10 * radio.sinr_thresholds[1])
            / UTILITY_UNIT
            / 2
            - 1,
            best_gain=best_gains[link] / 2 - 0.5,
            relative_total=(objective.total[link] - mean_total) / (mean_total + PACKETS) * 2,
            progress=2 * inputs.slot / inputs.slots - 1,
            earliness=2 / (inputs.slot + 1),
            link_count=3 * compute_safe_log10(min(link_count, 40) / 10),
            sender_count=min(sender_count, 15) / 3 - 2,
            is_undelayed=1.0 * inputs.is_undelayed,
            is_first_round=1.0 * is_first,
            send_probability=2 * announcements[link, PROBABILITY] - 1,
            announced_power=2 * announced.level[link] / max_level - 1.5,
            total_cost_in=utility_loss / 2,
        )
        write_features(graph.nodes[link, 0], features)


@njit_inline
def _fill_options(
    inputs: _Inputs,
    announcements: Floats,
    announced: Schedule,
    option_costs: Floats,
    link: int,
    graph: Graph,
) -> float:
    """Write the option features of `link`, and return its highest gain."""
    couplings = inputs.expectation.couplings
    options = graph.options[link, 0]
    max_gain = 0.0
    radio = couplings.radio
    options[0, IS_SILENCE] = graph.allowed[link, 0, 0] = True
    leakage = 0.0
    for action in range(1, len(options)):
        level, beam = decode_action(couplings.radio, action)
        if level == 1:  # the leakage is the same for all levels of a beam
            leakage = 0.0
            for other in range(len(announcements)):
                leakage += announcements[other, PROBABILITY] * min(
                    inputs.coupling[link, beam, other], 0.1
                )
        if inputs.allowed[link, action]:
            power = radio.power_w[level] / radio.power_w[-1]
            sinr = (
                couplings.signal[link, beam]
                * radio.power_w[level]
                / announced.min_interference[link]
            )
            gain = (
                interpolate_utility(radio, inputs.expectation.utility, link, sinr) / UTILITY_UNIT
                - option_costs[link, action]
            )
            max_gain = max(max_gain, gain)
            graph.allowed[link, 0, action] = True
            option = Option(
                is_silence=0.0,
                gain=gain,
                interference_cost=option_costs[link, action],
                shortfall=0.0,
                sinr=compute_safe_log10(sinr / radio.sinr_thresholds[1]),
                power=compute_safe_log10(power) + 1,
                leaked_power=compute_safe_log10(1e-4 + leakage * power) + 2,
                is_announced=announcements[link, PROBABILITY]
                * (action == announcements[link, CHOICE]),
                is_second_beam=1.0 * (beam == 1),
                is_third_beam=1.0 * (beam == 2),
            )
            write_features(options[action], option)
    for action in range(len(options)):
        options[action, SHORTFALL] = (
            2 * compute_safe_log10(1 + 20 * max(max_gain - options[action, GAIN], 0)) - 2
        )
    return max_gain


@njit_no_refcount
def _fill_edges(
    inputs: _Inputs, announcements: Floats, pair_costs: Floats, best_gains: Floats, graph: Graph
) -> None:
    """Write each link's edges to its strongest conflicts."""
    for link, rank in np.ndindex(inputs.neighbours.shape):
        graph.neighbours[link, rank] = other = inputs.neighbours[link, rank]
        edge = Edge(
            weight=1.0 * (other != link),
            coupling_out=compute_safe_log10(inputs.coupling[link, 0, other]) + 2,
            coupling_in=compute_safe_log10(inputs.coupling[other, 0, link]) + 2,
            neighbour_probability=2 * announcements[other, PROBABILITY] - 1,
            cost_out=pair_costs[link, other],
            cost_in=pair_costs[other, link],
            neighbour_gain=best_gains[other] / 2 - 0.5,
        )
        write_features(graph.edges[link, 0, rank], edge)
