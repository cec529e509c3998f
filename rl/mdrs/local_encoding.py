"""An `mdrs` slot as each link observes it. An action is silence, or a level and both lobe steps."""

from collections import namedtuple
from functools import partial
from typing import Any, ClassVar

import numpy as np

from problems.arrays import Floats, Floats32, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.dynamics import LEVEL, RX_STEP, TX_STEP, count_packets, transmit_packets
from problems.mdrs.observation import LocalObservation, Slot
from problems.mdrs.radio import Radio, build_radio
from problems.mdrs.scenario import Scenario
from problems.protocol import Information
from rl.gnn.agents import GraphPolicy
from rl.gnn.encoding import UNDECIDED, Encoding
from rl.gnn.graph import (
    Graph,
    allocate_graph,
    compute_safe_log10,
    get_feature_widths,
    select_strongest,
    write_features,
)
from rl.mdrs.actions import count_actions, decode_action
from rl.mdrs.encoding import PACKETS, SPREAD, STEPWISE
from rl.mdrs.lobe_features import normalise_lobe_gain
from solvers.mdrs.local.neighbourhood import (
    GAIN_IN,
    GAIN_OUT,
    JAMMING,
    NEIGHBOUR_RX,
    NEIGHBOUR_TX,
    QUEUE,
    TOTAL,
    compute_incident_jamming,
    compute_path_gain,
    fill_gains_toward,
    fill_lobes,
)
from solvers.mdrs.slot.couplings import find_undominated_steps
from solvers.mdrs.slot.objective import StepObjective, evaluate_objective
from solvers.mdrs.slot.solver import build_step_objective

STEPS = 2
"""Each antenna chooses among this many of its best steps."""
NEIGHBOURS = 6
"""A link has edges to this many of its most strongly coupled links."""

Node = namedtuple(
    "Node",
    "snr fading jamming leakage_out leakage_in queue typical_packets throughput relative_total "
    "progress earliness near_links link_count beamwidth lobe_contrast last_sent last_failed "
    "failure_rate mean_prediction_error",
)
Edge = namedtuple(
    "Edge",
    "weight gain_in gain_out first_tx_covers second_tx_covers first_rx_covers second_rx_covers "
    "in_neighbour_tx_lobe in_neighbour_rx_lobe neighbour_tx_bearing neighbour_rx_bearing "
    "neighbour_lead neighbour_throughput neighbour_queue neighbour_typical_packets "
    "neighbour_jamming",
)
Option = namedtuple(
    "Option",
    "is_silence power sinr_alone sinr sinr_to_empty_queue packets leaked_power extra_leakage snr "
    "is_second_tx_beam is_second_rx_beam",
)
WIDTHS = get_feature_widths(Node, Edge, Option)
IS_SILENCE = Option._fields.index("is_silence")
LAST_LEVEL, LAST_TOTAL, MEAN_GAIN, ATTEMPTS, FAILURES, PREDICTION_ERROR, EXPECTED_PACKETS = (
    MEMORY
) = range(7)
"""The columns of a link's memory of its own past."""


class LocalEncoding(Encoding):
    """A local observation as a graph whose row i depends only on link i's observations."""

    information: ClassVar[Information] = "local"
    widths = WIDTHS
    randomisation_factors: ClassVar = SPREAD

    def __init__(self, observation: LocalObservation, params: Scenario, previous: Any) -> None:
        self.params = params
        self.radio = build_radio(params)
        link_count = len(observation.slot)
        self.memory: Floats = previous.memory if previous else np.zeros((link_count, len(MEMORY)))
        self._graph, self.table, self.expected_packets = _encode_observation(
            self.radio, observation, self.memory, params.slots
        )

    def make_initial_actions(self) -> Ints:
        """Return [links] with every link OPEN."""
        return np.full(len(self.memory), UNDECIDED)

    def build_graph(self, actions: Ints) -> Graph:
        """Return the slot's graph, which does not depend on `actions`."""
        return self._graph

    def to_joint_action(self, actions: Ints) -> Ints:
        """Return the slot's action [links, 3], and record it in the links' memory."""
        link_indices = np.arange(len(actions))
        joint = self.table[link_indices, actions]
        self.memory[:, LAST_LEVEL] = joint[:, LEVEL]
        self.memory[:, EXPECTED_PACKETS] = self.expected_packets[link_indices, actions]
        return joint

    def score_actions(self, actions: Ints, central: Slot) -> Floats:
        """Return [links, actions] the step objective in `central`, if one link alone changed its
        action."""
        objective = build_step_objective(central, self.params, STEPWISE)
        return _compute_scores(central, objective, self.table, self._graph.allowed, actions)


LocalAgent = partial(GraphPolicy, LocalEncoding)


@njit_cached
def _compute_scores(
    slot: Slot, objective: StepObjective, table: Ints, allowed: Any, actions: Ints
) -> Floats:
    """Return [links, actions] the value of `objective` if one link alone changed its action.

    `table` [links, actions, 3] holds each action as a level and two steps.
    """
    scores = np.zeros(table.shape[:2])
    sent_packets = np.empty_like(slot.queue)
    joint = np.empty((len(actions), 3), np.int64)
    for link in range(len(actions)):
        joint[link] = table[link, actions[link]]
    for link in range(len(actions)):
        for action in range(table.shape[1]):
            if allowed[link, 0, action]:
                joint[link] = table[link, action]
                transmit_packets(slot.radio, slot.channel, slot.queue, joint, sent_packets)
                scores[link, action] = evaluate_objective(objective, sent_packets)
        joint[link] = table[link, actions[link]]
    return scores


@njit_cached
def _encode_observation(
    radio: Radio, observation: LocalObservation, memory: Floats, slots: int
) -> tuple[Graph, Ints, Floats]:
    """Return the graph, the action table [links, actions, 3] and the expected packets [links,
    actions].

    Row i of each depends only on row i of `observation` and `memory`.
    """
    link_count = len(memory)
    max_level = len(radio.power_w) - 1
    centre_index = radio.beam_steps
    option_count = count_actions(radio, STEPS * STEPS)
    graph = allocate_graph(np.arange(link_count), 1, NEIGHBOURS, option_count, WIDTHS)
    table = np.zeros((link_count, option_count, 3), np.int64)
    expected_packets = np.zeros((link_count, option_count))
    to_partner = np.empty(2 * centre_index + 1)
    facing = np.empty(2 * centre_index + 1)
    fill_gains_toward(radio, 0.0, to_partner)
    for link in range(link_count):
        near = np.flatnonzero(observation.near[link])
        local_features = observation.features[link, link]
        # [antenna (0 transmits, 1 receives), near link and then the jammer]: the gain before the
        # link's own antenna, and that antenna's gain at each step.
        gains = np.zeros((2, len(near) + 1))
        lobes = np.zeros((2, len(near) + 1, 2 * centre_index + 1))
        for near_index, other in enumerate(near):
            for antenna in range(2):
                fill_lobes(
                    radio,
                    observation,
                    link,
                    int(other),
                    antenna,
                    lobes[antenna, near_index],
                    facing,
                )
                gains[antenna, near_index] = compute_path_gain(
                    observation, link, int(other), antenna
                )
                gains[antenna, near_index] *= _estimate_neighbour_gain(radio, facing[centre_index])
        jamming = compute_incident_jamming(radio, observation, link, lobes[1, -1])
        gains[1, -1] = jamming / _estimate_neighbour_power(radio)
        best_steps, leakage = _select_best_steps(radio, to_partner, lobes, gains)
        _fill_edges(radio, observation, link, near, lobes, gains, best_steps, graph)
        direct_gain = compute_path_gain(observation, link, link, 1)
        for action in range(1, option_count):
            level, pair = decode_action(radio, action)
            tx_beam = pair // STEPS
            rx_beam = pair % STEPS
            power_w = radio.power_w[level]
            tx_step_index = best_steps[0, tx_beam]
            rx_step_index = best_steps[1, rx_beam]
            signal = direct_gain * (to_partner[tx_step_index] * to_partner[rx_step_index])
            sinr_alone = signal * power_w / (1 + jamming * lobes[1, -1, rx_step_index])
            if sinr_alone < radio.sinr_thresholds[1] or np.isinf(
                leakage[0, tx_beam] + leakage[1, rx_beam]
            ):
                continue
            sinr = signal * power_w / (1 + _estimate_neighbour_power(radio) * leakage[1, rx_beam])
            graph.allowed[link, 0, action] = local_features[QUEUE] > 0
            table[link, action, LEVEL] = level
            table[link, action, TX_STEP] = tx_step_index - centre_index
            table[link, action, RX_STEP] = rx_step_index - centre_index
            expected_packets[link, action] = count_packets(
                radio.sinr_thresholds, sinr, int(local_features[QUEUE])
            )
            option = Option(
                is_silence=0.0,
                power=compute_safe_log10(power_w / radio.power_w[max_level]) + 1.5,
                sinr_alone=compute_safe_log10(sinr_alone / radio.sinr_thresholds[1]) - 1.5,
                sinr=compute_safe_log10(sinr / radio.sinr_thresholds[1]),
                sinr_to_empty_queue=compute_safe_log10(
                    sinr / radio.sinr_thresholds[int(local_features[QUEUE])]
                )
                / 2,
                packets=expected_packets[link, action] / PACKETS,
                leaked_power=compute_safe_log10(1 + power_w * leakage[0, tx_beam]) - 2,
                extra_leakage=compute_safe_log10((1 + leakage[0, tx_beam]) / (1 + leakage[0, 0])),
                snr=compute_safe_log10(signal * power_w) - 4.5,
                is_second_tx_beam=1.0 * tx_beam,
                is_second_rx_beam=1.0 * rx_beam,
            )
            write_features(graph.options[link, 0, action], option)
        graph.options[link, 0, 0, IS_SILENCE] = graph.allowed[link, 0, 0] = True
        _fill_node(
            radio, observation, link, near, leakage, memory[link], slots, graph.nodes[link, 0]
        )
    return graph, table, expected_packets


@njit_inline
def _estimate_neighbour_power(radio: Radio) -> float:
    """Return the watts assumed for another link, which are not observed: about 15 dB below the
    maximum."""
    return radio.power_w[-1] / 30


@njit_inline
def _estimate_neighbour_gain(radio: Radio, centred_gain: float) -> float:
    """Return the gain assumed for another link's lobe, which probably steers away from
    `centred_gain`."""
    return np.sqrt(centred_gain * radio.side_gain) if radio.beam_steps else centred_gain


@njit_cached
def _select_best_steps(
    radio: Radio, to_partner: Floats, lobes: Floats, gains: Floats
) -> tuple[Ints, Floats]:
    """Return each antenna's best steps and their leakage, both [antenna, STEPS].

    Steps are given as step + beam_steps, and ranked by the gain to the partner over the leakage.
    The leakage is infinite where fewer steps are undominated.
    """
    best_steps = np.full((2, STEPS), radio.beam_steps)
    leakage = np.full((2, STEPS), np.inf)
    undominated = np.empty(len(to_partner), np.int64)
    for antenna in range(2):
        costs = np.vstack((lobes[antenna], -to_partner[None]))
        step_leakage = np.zeros(len(to_partner))
        step_scores = np.zeros(len(to_partner))
        for step_index in (
            undominated[: find_undominated_steps(costs, undominated)] + radio.beam_steps
        ):
            for near_index in range(gains.shape[1]):
                step_leakage[step_index] += (
                    gains[antenna, near_index] * lobes[antenna, near_index, step_index]
                )
            step_scores[step_index] = (
                to_partner[step_index] / radio.main_gain / (1 + step_leakage[step_index])
            )
        for rank in range(select_strongest(step_scores, best_steps[antenna])):
            leakage[antenna, rank] = step_leakage[best_steps[antenna, rank]]
    return best_steps, leakage


@njit_cached
def _fill_edges(
    radio: Radio,
    observation: LocalObservation,
    link: int,
    near: Ints,
    lobes: Floats,
    gains: Floats,
    best_steps: Ints,
    graph: Graph,
) -> None:
    """Write the edges from `link` to its most strongly coupled `near` links."""
    local_features = observation.features[link, link]
    strongest = np.empty(NEIGHBOURS, np.int64)
    strength = np.empty(len(near))
    for near_index in range(len(near)):
        strength[near_index] = gains[0, near_index] * lobes[0, near_index, best_steps[0, 0]]
        strength[near_index] += gains[1, near_index] * lobes[1, near_index, best_steps[1, 0]]
    for rank in range(select_strongest(strength, strongest)):
        near_index = strongest[rank]
        neighbour_features = observation.features[link, near[near_index]]
        bearings = observation.bearings_deg[link, near[near_index]]
        edge = Edge(
            weight=1.0,
            gain_in=(neighbour_features[GAIN_IN] - local_features[GAIN_IN]) / 10.0,
            gain_out=neighbour_features[GAIN_OUT] / 10.0 - 2,
            first_tx_covers=normalise_lobe_gain(radio, lobes[0, near_index, best_steps[0, 0]]),
            second_tx_covers=normalise_lobe_gain(radio, lobes[0, near_index, best_steps[0, 1]]),
            first_rx_covers=normalise_lobe_gain(radio, lobes[1, near_index, best_steps[1, 0]]),
            second_rx_covers=normalise_lobe_gain(radio, lobes[1, near_index, best_steps[1, 1]]),
            in_neighbour_tx_lobe=max(
                0.0, 2 - 2 * abs(bearings[NEIGHBOUR_TX]) / radio.beamwidth_deg
            ),
            in_neighbour_rx_lobe=max(
                0.0, 2 - 2 * abs(bearings[NEIGHBOUR_RX]) / radio.beamwidth_deg
            ),
            neighbour_tx_bearing=abs(bearings[NEIGHBOUR_TX]) / 90.0,
            neighbour_rx_bearing=abs(bearings[NEIGHBOUR_RX]) / 90.0,
            neighbour_lead=2
            * (neighbour_features[TOTAL] - local_features[TOTAL])
            / (neighbour_features[TOTAL] + local_features[TOTAL] + PACKETS),
            neighbour_throughput=neighbour_features[TOTAL]
            / (observation.slot[link] + 1)
            / PACKETS
            * 2
            - 1,
            neighbour_queue=neighbour_features[QUEUE] / PACKETS / 2 - 1,
            neighbour_typical_packets=min(neighbour_features[QUEUE] / PACKETS, 1.0),
            neighbour_jamming=neighbour_features[JAMMING] / 10.0 - 3,
        )
        write_features(graph.edges[link, 0, rank], edge)
        graph.neighbours[link, rank] = near[near_index]


@njit_no_refcount
def _fill_node(
    radio: Radio,
    observation: LocalObservation,
    link: int,
    near: Ints,
    leakage: Floats,
    memory: Floats,
    slots: int,
    node: Floats32,
) -> None:
    """Write the features of `link` into `node`, and update its `memory`.

    The outcomes of its past transmissions inform it of links that it does not observe.
    """
    local_features = observation.features[link, link]
    slot = observation.slot[link]
    link_count = len(observation.slot)
    sent_packets = local_features[TOTAL] - memory[LAST_TOTAL]
    has_transmitted = memory[LAST_LEVEL] > 0
    memory[LAST_TOTAL] = local_features[TOTAL]
    memory[MEAN_GAIN] += (local_features[GAIN_IN] - memory[MEAN_GAIN]) / (slot + 1)
    memory[ATTEMPTS] += has_transmitted
    has_failed = has_transmitted and sent_packets == 0
    memory[FAILURES] += has_failed
    memory[PREDICTION_ERROR] += sent_packets - memory[EXPECTED_PACKETS]
    mean_total = local_features[TOTAL] / (len(near) + 1.0)
    for other in near:
        mean_total += observation.features[link, other, TOTAL] / (len(near) + 1)
    features = Node(
        snr=local_features[GAIN_IN] / 10.0 + 2 * compute_safe_log10(radio.main_gain) - 5,
        fading=(local_features[GAIN_IN] - memory[MEAN_GAIN]) / 5,
        jamming=local_features[JAMMING] / 10.0 - 3,
        leakage_out=compute_safe_log10(1 + leakage[0, 0]) - 3,
        leakage_in=compute_safe_log10(1 + leakage[1, 0]) - 3,
        queue=local_features[QUEUE] / PACKETS / 2 - 1,
        typical_packets=min(local_features[QUEUE] / PACKETS, 1.0),
        throughput=local_features[TOTAL] / (slot + 1) / PACKETS * 2 - 1,
        relative_total=(local_features[TOTAL] - mean_total) / (mean_total + PACKETS) * 2,
        progress=2 * slot / slots - 1,
        earliness=2 / (slot + 1),
        near_links=min(len(near), 12) / 4 - 1,
        link_count=min(link_count, 20) / 5 - 2,
        beamwidth=2 * compute_safe_log10(radio.beamwidth_deg / 20),
        lobe_contrast=compute_safe_log10(radio.main_gain / radio.side_gain) * 3 - 4.5,
        last_sent=sent_packets / PACKETS,
        last_failed=1.0 * has_failed,
        failure_rate=3 * memory[FAILURES] / (memory[ATTEMPTS] + 2),
        mean_prediction_error=memory[PREDICTION_ERROR] / (memory[ATTEMPTS] + 2) / 3,
    )
    write_features(node, features)
