"""An `mdrs` slot for links that exchange messages. An action is silence, or a level and a transmit
step.

The graph is that of `local_encoding.py`, with more features, which each communication round
recomputes from the neighbours' announcements. A receiver takes the step with the highest SINR.
"""

from collections import namedtuple
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.batches import box_state
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.jit.logarithm import log2
from problems.mdrs.channel import RX_END, TX_END
from problems.mdrs.dynamics import LEVEL, RX_STEP, TX_STEP
from problems.mdrs.observation import LocalObservation
from problems.mdrs.radio import Radio
from problems.mdrs.scenario import Scenario
from rl.gnn.agents import GraphPolicy
from rl.gnn.encoding import MessagePassingEncoding
from rl.gnn.graph import (
    FeatureWidths,
    Graph,
    compute_safe_log10,
    get_feature_widths,
    write_features,
)
from rl.mdrs import local_encoding as local
from rl.mdrs.encoding import PACKETS
from solvers.mdrs.local.neighbourhood import (
    QUEUE,
    TOTAL,
    Neighbourhoods,
    build_neighbourhoods,
    compute_mean_side_gain,
)

Node = namedtuple(
    "Node",
    "is_first_round sinr_headroom far_fraction best_gain packet_utility active_neighbours "
    "send_probability announced_power",
)
Edge = namedtuple(
    "Edge",
    "neighbour_probability neighbour_power neighbour_sinr incoming_fraction outgoing_fraction",
)
Option = namedtuple("Option", "packets gain interference_cost shortfall sinr surplus is_announced")
ADDED_WIDTHS = get_feature_widths(Node, Edge, Option)
LOCAL_WIDTHS = local.WIDTHS
WIDTHS = FeatureWidths(
    *(base + added for base, added in zip(LOCAL_WIDTHS, ADDED_WIDTHS, strict=True))
)
GAIN, SHORTFALL = (
    LOCAL_WIDTHS.option + Option._fields.index(name) for name in ("gain", "shortfall")
)

MESSAGE_WIDTH = 6
PROBABILITY, POWER, TX_STEP_INDEX, RX_STEP_INDEX, SIGNAL, INTERFERENCE = range(MESSAGE_WIDTH)
"""The columns of an announcement: a link's send probability; its likeliest power and step indices
if it sends; and the signal and the interference that its receiver then expects."""

ASSUMED_POWER_FRACTION = 0.15
"""The power assumed for a link that has announced nothing, as a fraction of the maximum."""


class _MessageState(NamedTuple):
    """The state of one slot. Row i of each array, and link i's pairs, depend only on link i's
    observations and inboxes."""

    radio: Radio
    observation: LocalObservation
    neighbourhoods: Neighbourhoods
    local_graph: Graph
    """The local encoding's, for the first receive step."""
    table: Ints
    """[links, option, 3]"""
    expected_packets: Floats
    """[links, option] packets."""
    packets_per_bit: float
    far_interference: Floats
    """[links] an estimate of the interference from links that are not near."""
    packet_utility: Floats
    """[links, links] the estimated utility of a packet of each near link, and of its own."""
    interference: Floats
    """[links] noise and interference through the receive step, as in `table`."""
    announcements: Floats
    """[links, MESSAGE_WIDTH] each link's latest announcement."""
    choice: Ints
    """[links] the option that it then announced."""
    radiated: Floats
    """[pairs] the link's power toward the other, as the other's INTERFERENCE counts it."""


class DistributedEncoding(local.LocalEncoding, MessagePassingEncoding):
    """A local observation as a graph that each communication round updates."""

    information = "distributed"
    widths: ClassVar = WIDTHS

    def __init__(self, observation: LocalObservation, params: Scenario, previous: Any) -> None:
        super().__init__(observation, params, previous)
        levels = np.arange(1, params.power_levels + 1)
        option_indices: Ints = np.r_[0, levels, levels + local.STEPS * params.power_levels]
        self.table = self.table.take(option_indices, 1)
        self.expected_packets = self.expected_packets.take(option_indices, 1)
        local_graph = self._graph._replace(
            options=self._graph.options.take(option_indices, 2),
            allowed=self._graph.allowed.take(option_indices, 2),
        )
        self.gain_sums = previous.gain_sums if previous else np.zeros((len(self.memory), 2))
        self.side_gain = previous.side_gain if previous else compute_mean_side_gain(self.radio)
        packets_per_bit = params.bandwidth_mhz * params.slot_ms / params.packet_kbit
        arguments = self.radio, observation, local_graph, self.table, self.expected_packets
        self.state, self._graph = _initialise_state(
            *arguments, packets_per_bit, self.gain_sums, self.side_gain, params.slots
        )

    def build_announcements(self, probabilities: Floats, choices: Ints) -> Floats:
        """Return the announcements [links, MESSAGE_WIDTH] for each link's send probability and
        option."""
        return _build_announcements(self.state, probabilities, choices)

    def receive_announcements(self, inbox: Floats) -> Graph:
        """Return the graph after the announcements in `inbox` [links, links, MESSAGE_WIDTH]."""
        return _receive_announcements(self.state, inbox)


Agent = partial(GraphPolicy, DistributedEncoding)


@njit_cached
def _initialise_state(
    radio: Radio,
    observation: LocalObservation,
    local_graph: Graph,
    table: Ints,
    expected_packets: Floats,
    packets_per_bit: float,
    gain_sums: Floats,
    side_gain: float,
    slots: int,
) -> tuple[list[_MessageState], Graph]:
    """Return the slot's boxed state, and its graph before the first communication round.

    `gain_sums` [links, 2] accumulates the sum and the count of the log gains that each link has
    observed.
    """
    neighbourhoods = build_neighbourhoods(radio, observation)
    link_count = len(table)
    assumed_w = ASSUMED_POWER_FRACTION * radio.power_w[-1]
    pair_count = len(neighbourhoods.neighbour)
    far_interference = np.empty(link_count)
    packet_utility = np.zeros((link_count, link_count))
    incident_power = np.empty(pair_count)
    radiated = np.empty(pair_count)
    for link in range(link_count):
        near = neighbourhoods.neighbour[
            neighbourhoods.pair_offsets[link] : neighbourhoods.pair_offsets[link + 1]
        ]
        totals = observation.features[link, :, TOTAL]
        mean_total = totals.sum() / (len(near) + 1)
        horizon = 2 * np.log(slots / (observation.slot[link] + 1)) * radio.weighs_fairness
        for other in range(link_count):
            relative_deficit = (mean_total - totals[other]) / (mean_total + PACKETS)
            packet_utility[link, other] = max(1 + horizon * relative_deficit, 0.3)
        gain_sums[link, 0] += compute_safe_log10(neighbourhoods.direct_path[link])
        gain_sums[link, 1] += 1 + len(near)
        for pair in range(neighbourhoods.pair_offsets[link], neighbourhoods.pair_offsets[link + 1]):
            gain_sums[link, 0] += compute_safe_log10(neighbourhoods.path[pair, RX_END])
            incident_power[pair] = (
                neighbourhoods.path[pair, RX_END]
                * neighbourhoods.neighbour_lobe[pair, RX_END].min()
            )
            radiated[pair] = neighbourhoods.lobe[pair, TX_END].min()
        typical_gain = 10 ** (gain_sums[link, 0] / gain_sums[link, 1])
        far_interference[link] = (
            3 * assumed_w * (link_count - 1 - len(near)) * typical_gain * side_gain**2
        )
    announcements = np.zeros((link_count, MESSAGE_WIDTH))
    choice = np.full(link_count, -1)
    state = _MessageState(
        radio,
        observation,
        neighbourhoods,
        local_graph,
        table,
        expected_packets,
        packets_per_bit,
        far_interference,
        packet_utility,
        np.empty(link_count),
        announcements,
        choice,
        assumed_w * radiated,
    )
    return box_state(state), _build_graph(
        state, np.zeros((link_count, link_count, MESSAGE_WIDTH)), assumed_w * incident_power
    )


@njit_cached
def _build_announcements(
    boxed_state: list[_MessageState], probabilities: Floats, choices: Ints
) -> Floats:
    """Record each link's option, and return the announcements [links, MESSAGE_WIDTH]."""
    state = boxed_state[0]
    centre = state.radio.beam_steps
    for link, choice in enumerate(choices):
        state.choice[link] = choice
        announcements = state.announcements[link]
        action = state.table[link, choice]
        announcements[PROBABILITY] = probabilities[link]
        announcements[POWER] = state.radio.power_w[action[LEVEL]]
        announcements[TX_STEP_INDEX] = action[TX_STEP] + centre
        announcements[RX_STEP_INDEX] = action[RX_STEP] + centre
        announcements[SIGNAL] = _compute_signal(state, link, choice)
        announcements[INTERFERENCE] = state.interference[link]
    return state.announcements


@njit_cached
def _receive_announcements(boxed_state: list[_MessageState], inbox: Floats) -> Graph:
    """Return the graph that follows from `inbox` [links, links, MESSAGE_WIDTH]."""
    state = boxed_state[0]
    neighbourhoods = boxed_state[0].neighbourhoods
    incident_power = np.empty(len(neighbourhoods.neighbour))
    for link in range(len(inbox)):
        for pair in range(neighbourhoods.pair_offsets[link], neighbourhoods.pair_offsets[link + 1]):
            message = inbox[link, neighbourhoods.neighbour[pair]]
            incident_power[pair] = (
                message[PROBABILITY] * message[POWER] * neighbourhoods.path[pair, RX_END]
            )
            incident_power[pair] *= neighbourhoods.neighbour_lobe[
                pair, RX_END, int(message[TX_STEP_INDEX])
            ]
    return _build_graph(state, inbox, incident_power)


@njit_cached
def _build_graph(state: _MessageState, inbox: Floats, incident_power: Floats) -> Graph:
    """Return the local graph extended by the message features.

    `incident_power` [pairs] is the neighbour's power at the link's receiver, before its antenna.
    """
    local_graph = state.local_graph
    nodes = np.zeros((*local_graph.nodes.shape[:2], WIDTHS.node), np.float32)
    edges = np.zeros((*local_graph.edges.shape[:3], WIDTHS.edge), np.float32)
    options = np.zeros((*local_graph.options.shape[:3], WIDTHS.option), np.float32)
    nodes[..., : LOCAL_WIDTHS.node] = local_graph.nodes
    edges[..., : LOCAL_WIDTHS.edge] = local_graph.edges
    options[..., : LOCAL_WIDTHS.option] = local_graph.options
    graph = Graph(
        local_graph.rows, nodes, local_graph.neighbours, edges, options, local_graph.allowed
    )
    option_costs = np.empty(options.shape[2])
    for link in range(len(inbox)):
        rx_step_index = _select_rx_step(state, link, incident_power)
        active_neighbours = _fill_edges(
            state, link, inbox[link], incident_power, rx_step_index, option_costs, graph
        )
        _fill_node(state, link, option_costs, active_neighbours, graph)
    return graph


@njit_inline
def _select_rx_step(state: _MessageState, link: int, incident_power: Floats) -> int:
    """Set `link`'s receive step to the one with the highest SINR, and return step + beam_steps."""
    neighbourhoods = state.neighbourhoods
    best_step = 0
    min_cost = np.inf
    for step_index in range(len(neighbourhoods.partner_gain)):
        interference = 1 + neighbourhoods.jamming[link, step_index] + state.far_interference[link]
        for pair in range(neighbourhoods.pair_offsets[link], neighbourhoods.pair_offsets[link + 1]):
            interference += incident_power[pair] * neighbourhoods.lobe[pair, RX_END, step_index]
        if step_index == 0 or interference / neighbourhoods.partner_gain[step_index] < min_cost:
            best_step = step_index
            min_cost = interference / neighbourhoods.partner_gain[step_index]
            state.interference[link] = interference
    for option in range(1, state.table.shape[1]):
        state.table[link, option, RX_STEP] = best_step - state.radio.beam_steps
    return best_step


@njit_inline
def _compute_signal(state: _MessageState, link: int, option: int) -> float:
    """Return the signal of `link` under `option`, over the noise power."""
    action = state.table[link, option]
    centre = state.radio.beam_steps
    gains = state.neighbourhoods.partner_gain
    lobes = gains[action[TX_STEP] + centre] * gains[action[RX_STEP] + centre]
    return state.radio.power_w[action[LEVEL]] * state.neighbourhoods.direct_path[link] * lobes


@njit_inline
def _estimate_packets(state: _MessageState, sinr: float, queue: float) -> float:
    """Return the expected packets at the linear `sinr`, at most `queue`.

    The minimum rate is a soft threshold here, since some interference is only estimated.
    """
    threshold_ratio = state.radio.sinr_thresholds[1] / (sinr + 1e-30)
    return min(state.packets_per_bit * log2(1 + min(sinr, 1e30)), queue) / (
        1 + threshold_ratio * threshold_ratio
    )


@njit_no_refcount
def _fill_edges(
    state: _MessageState,
    link: int,
    inbox: Floats,
    incident_power: Floats,
    rx_step_index: int,
    option_costs: Floats,
    graph: Graph,
) -> float:
    """Write `link`'s edge features, and `option_costs` [option], the utility that its neighbours
    would lose.

    Return the expected number of neighbours that send.
    """
    radio = state.radio
    neighbourhoods = state.neighbourhoods
    announcements = state.announcements[link]
    active_neighbours = 0.0
    option_costs[:] = 0
    for pair in range(neighbourhoods.pair_offsets[link], neighbourhoods.pair_offsets[link + 1]):
        other = neighbourhoods.neighbour[pair]
        lobe = neighbourhoods.lobe[pair, TX_END]
        message = inbox[other]
        queue = state.observation.features[link, other, QUEUE]
        if not message[INTERFERENCE]:  # before the first round
            continue
        gain = (
            neighbourhoods.path[pair, TX_END]
            * neighbourhoods.neighbour_lobe[pair, TX_END, int(message[RX_STEP_INDEX])]
        )
        other_interference = max(message[INTERFERENCE] - state.radiated[pair] * gain, 1.0)
        state.radiated[pair] = (
            announcements[PROBABILITY]
            * announcements[POWER]
            * lobe[int(announcements[TX_STEP_INDEX])]
        )
        packets_before = _estimate_packets(state, message[SIGNAL] / other_interference, queue)
        active_neighbours += message[PROBABILITY]
        for option in range(1, len(option_costs)):
            if graph.allowed[link, 0, option]:
                action = state.table[link, option]
                added = radio.power_w[action[LEVEL]] * lobe[action[TX_STEP] + radio.beam_steps]
                packets_after = _estimate_packets(
                    state, message[SIGNAL] / (other_interference + added * gain), queue
                )
                option_costs[option] += (
                    message[PROBABILITY]
                    * state.packet_utility[link, other]
                    * (packets_before - packets_after)
                )
        caused_interference = announcements[POWER] * lobe[int(announcements[TX_STEP_INDEX])] * gain
        for rank in range(graph.neighbours.shape[1]):
            if graph.neighbours[link, rank] == other:
                interference = (
                    incident_power[pair] * neighbourhoods.lobe[pair, RX_END, rx_step_index]
                )
                edge = Edge(
                    neighbour_probability=2 * message[PROBABILITY] - 1,
                    neighbour_power=compute_safe_log10(message[POWER] / radio.power_w[-1] + 1e-4)
                    + 1,
                    neighbour_sinr=compute_safe_log10(
                        message[SIGNAL] / other_interference / radio.sinr_thresholds[1] + 0.01
                    ),
                    incoming_fraction=2 * interference / state.interference[link],
                    outgoing_fraction=2
                    * caused_interference
                    / (caused_interference + other_interference),
                )
                write_features(graph.edges[link, 0, rank, LOCAL_WIDTHS.edge :], edge)
    return active_neighbours


@njit_no_refcount
def _fill_node(
    state: _MessageState, link: int, option_costs: Floats, active_neighbours: float, graph: Graph
) -> None:
    """Write the node and option features of `link` that depend on the messages."""
    radio = state.radio
    options = graph.options[link, 0]
    announcements = state.announcements[link]
    queue = state.observation.features[link, link, QUEUE]
    interference = state.interference[link]
    max_gain = 0.0
    best_sinr = 0.0
    for option in range(1, len(options)):
        if graph.allowed[link, 0, option]:
            sinr = _compute_signal(state, link, option) / interference
            state.expected_packets[link, option] = packets = _estimate_packets(state, sinr, queue)
            gain = 2 * (state.packet_utility[link, link] * packets - option_costs[option]) / PACKETS
            max_gain = max(max_gain, gain)
            best_sinr = max(best_sinr, sinr)
            features = Option(
                packets=2 * packets / PACKETS - 1,
                gain=gain,
                interference_cost=2 * option_costs[option] / PACKETS,
                shortfall=0.0,
                sinr=2 * compute_safe_log10(sinr / radio.sinr_thresholds[1] + 0.01),
                surplus=max(compute_safe_log10(sinr / radio.sinr_thresholds[int(queue)]), -1.0),
                is_announced=announcements[PROBABILITY] * (option == state.choice[link]),
            )
            write_features(options[option, LOCAL_WIDTHS.option :], features)
    for option in range(len(options)):
        options[option, SHORTFALL] = (
            2 * compute_safe_log10(1 + 20 * max(max_gain - options[option, GAIN], 0)) - 2
        )
    node = Node(
        is_first_round=1.0 * (state.choice[link] < 0),
        sinr_headroom=compute_safe_log10(best_sinr / radio.sinr_thresholds[1] + 0.01) - 1,
        far_fraction=2 * state.far_interference[link] / interference - 1,
        best_gain=max_gain - 1,
        packet_utility=state.packet_utility[link, link] - 1,
        active_neighbours=min(active_neighbours, 6.0) / 2 - 1,
        send_probability=2 * announcements[PROBABILITY] - 1,
        announced_power=compute_safe_log10(announcements[POWER] / radio.power_w[-1] + 1e-4) + 1,
    )
    write_features(graph.nodes[link, 0, LOCAL_WIDTHS.node :], node)
