"""An `mdrs` slot for the graph network. An action is silence, or a level and a transmit step."""

from collections import namedtuple
from typing import Any, ClassVar, NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.batches import box_state
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.dynamics import LEVEL, TX_STEP, count_packets
from problems.mdrs.observation import Slot
from problems.mdrs.scenario import Scenario
from rl.gnn.encoding import MASKED_LOGIT, UNDECIDED, Encoding
from rl.gnn.graph import (
    Graph,
    allocate_graph,
    compute_safe_log10,
    get_feature_widths,
    select_strongest,
    write_features,
)
from rl.mdrs.actions import count_actions, decode_action, encode_action
from rl.mdrs.lobe_features import normalise_lobe_gain
from solvers.mdrs.exact.solver import solve_within_budget
from solvers.mdrs.options import Stepwise
from solvers.mdrs.slot.couplings import (
    Couplings,
    build_couplings,
    find_strongest_beam,
    get_leakage_gain,
)
from solvers.mdrs.slot.look_ahead import build_central_look_ahead, build_unscaled_look_ahead
from solvers.mdrs.slot.objective import LookAhead, StepObjective, evaluate_objective
from solvers.mdrs.slot.schedule import (
    Schedule,
    assign_link,
    build_action,
    compute_sinr_at_level,
    copy_schedule,
    get_signal_gain,
    make_silent_schedule,
    rebuild_schedule,
    recount_packets,
)
from solvers.mdrs.slot.solver import build_objective

BEAMS = 3
"""A link chooses among this many transmit beams: those that leak least for their signal."""
NEIGHBOURS = 8
"""A link has edges to this many of its strongest conflicts."""

Node = namedtuple(
    "Node",
    "sinr_headroom snr queue typical_packets relative_total look_ahead_bonus progress earliness "
    "open_links sending_links packets_sent best_gain rx_beams required_sinr",
)
Edge = namedtuple(
    "Edge",
    "weight coupling_out coupling_in first_beam_covers second_beam_covers third_beam_covers "
    "neighbour_first_covers neighbour_second_covers can_lower_outgoing can_raise_outgoing "
    "can_lower_incoming can_raise_incoming",
)
Option = namedtuple(
    "Option",
    "is_silence gain packets interference_cost sinr sinr_surplus power blocked_links "
    "interference_on_open interference_on_fixed min_sinr_margin is_second_beam is_third_beam",
)
WIDTHS = get_feature_widths(Node, Edge, Option)
IS_SILENCE = Option._fields.index("is_silence")
PACKETS = 10.0
"""The unit of packets in features: about what a link sends in a slot."""

SPREAD = {
    "links": (0.6, 1.4),
    "beamwidth_deg": (0.5, 1.75),
    "arrival_rate": (0.5, 1.5),
    "main_gain_db": (0.8, 1.2),
}
STEPWISE = Stepwise()


class _Inputs(NamedTuple):
    """The data of one slot that the kernels read."""

    couplings: Couplings
    objective: StepObjective
    tx_beams: Ints
    """[links, BEAMS] the least leaking first; -1 where a link has fewer."""
    slot: int
    slots: int


class SlotEncoding(Encoding):
    """A central observation as a graph whose rows are the links that have no action yet."""

    widths = WIDTHS
    randomisation_factors: ClassVar = SPREAD

    @staticmethod
    def build_terms(params: Scenario, options: Stepwise, slot: Slot) -> LookAhead:
        """Return the look-ahead parameters of the features, the scores and the search."""
        return build_central_look_ahead(params, options, slot.channel)

    def __init__(self, observation: Slot, params: Scenario, previous: Any) -> None:
        self.observation = observation
        self.couplings = build_couplings(
            observation.radio, observation.channel, observation.queue, False
        )
        self.objective = build_objective(
            observation, self.build_terms(params, STEPWISE, observation)
        )
        self.tx_beams = _select_candidate_beams(self.couplings)
        self.inputs = _pack_inputs(
            self.couplings, self.objective, self.tx_beams, observation.slot, observation.slots
        )

    def make_initial_actions(self) -> Ints:
        """Return [links] with every link OPEN."""
        return np.full(len(self.tx_beams), UNDECIDED)

    def build_graph(self, actions: Ints) -> Graph:
        """Return the graph of the OPEN links, given the `actions` [links] of the others."""
        return _build_graph(self.inputs, actions)

    def to_joint_action(self, actions: Ints) -> Ints:
        """Return the slot's action [links, 3] for `actions` [links]."""
        return build_action(self.couplings, _build_schedule(self.inputs, actions))

    def score_actions(self, actions: Ints, central: Slot) -> Floats:
        """Return [links, actions] the step objective if one link alone changed its action."""
        return _compute_scores(self.inputs, actions)

    def run_search(
        self, actions: Ints | None, work: int, deadline: float, rng: np.random.Generator
    ) -> Ints:
        """Return the action [links, 3] of a search from `actions`, within `work` or `deadline`."""
        start = None if actions is None else _build_schedule(self.inputs, actions)
        return solve_within_budget(
            self.observation, self.couplings, self.objective, work, deadline, rng, start
        )

    def from_joint_action(self, joint: Ints) -> Ints:
        """Return the action indices [links] of `joint` [links, 3].

        A transmit step that is not among the candidates becomes the nearest one that is.
        """
        radio = self.couplings.radio
        steps = np.take_along_axis(self.couplings.tx_step, self.tx_beams, axis=1)
        tx_beam = np.where(self.tx_beams < 0, np.inf, abs(steps - joint[:, [TX_STEP]])).argmin(1)
        return (joint[:, LEVEL] > 0) * (tx_beam * (len(radio.power_w) - 1) + joint[:, LEVEL])


class UnscaledSlotEncoding(SlotEncoding):
    """The encoding of `ppo`, and of checkpoints without `scaled_look_ahead`."""

    @staticmethod
    def build_terms(params: Scenario, options: Stepwise, slot: Slot) -> LookAhead:
        """Return look-ahead parameters that do not scale with the scenario."""
        return build_unscaled_look_ahead(params, options.fairness_weight, options.backlog_weight)


@njit_cached
def _pack_inputs(
    couplings: Couplings, objective: StepObjective, tx_beams: Ints, slot: int, slots: int
) -> list[_Inputs]:
    """Return the inputs boxed, so that each kernel call passes one pointer."""
    return box_state(_Inputs(couplings, objective, tx_beams, slot, slots))


@njit_cached
def _select_candidate_beams(couplings: Couplings) -> Ints:
    """Return [links, BEAMS] each link's transmit beams by rising leakage for their signal; -1
    pads."""
    link_count = len(couplings.queue)
    candidates = np.full((link_count, BEAMS), -1)
    ranks = np.empty(BEAMS, np.int64)
    best_signal = np.empty(link_count)
    for link in range(link_count):
        best_signal[link] = couplings.signal[link, find_strongest_beam(couplings, link)] + 1e-300
    for link in range(link_count):
        beam_scores = np.zeros(couplings.tx_count[link])
        for tx_beam in range(len(beam_scores)):
            leakage = 1e-300
            for other in range(link_count):
                cross_gain = compute_min_cross_gain(couplings, link, other)
                cross_gain *= get_leakage_gain(couplings, link, tx_beam, other)
                leakage += np.sqrt(cross_gain / best_signal[other])
            signal_fraction = (couplings.signal[link, tx_beam] + 1e-300) / best_signal[link]
            beam_scores[tx_beam] = np.sqrt(signal_fraction) / min(leakage, 1e300)
        for rank in range(select_strongest(beam_scores, ranks)):
            candidates[link, rank] = ranks[rank]
    return candidates


@njit_inline
def compute_min_cross_gain(couplings: Couplings, source: int, link: int) -> float:
    """Return the minimum gain from `source` over the receive beams of `link`."""
    min_gain = np.inf
    for rx_beam in range(couplings.rx_count[link]):
        min_gain = min(min_gain, couplings.cross_gain[source, link, rx_beam])
    return min_gain


@njit_cached
def _build_schedule(inputs: list[_Inputs], actions: Ints) -> Schedule:
    """Return the schedule of `actions` [links], in which OPEN links are silent."""
    couplings = inputs[0].couplings
    tx_beams = inputs[0].tx_beams
    schedule = make_silent_schedule(couplings)
    for link, action in enumerate(actions):
        level, rank = decode_action(couplings.radio, action)
        schedule.level[link] = level
        schedule.tx_beam[link] = tx_beams[link, rank]
    rebuild_schedule(couplings, schedule)
    return schedule


@njit_cached
def _compute_scores(inputs: list[_Inputs], actions: Ints) -> Floats:
    """Return [links, actions] the step objective if one link alone changed its action."""
    couplings = inputs[0].couplings
    objective = inputs[0].objective
    tx_beams = inputs[0].tx_beams
    schedule = _build_schedule(inputs, actions)
    trial = make_silent_schedule(couplings)
    scores = np.full((len(actions), count_actions(couplings.radio, BEAMS)), MASKED_LOGIT)
    for link in range(len(actions)):
        copy_schedule(schedule, trial)
        for action in range(scores.shape[1]):
            level, rank = decode_action(couplings.radio, action)
            tx_beam = tx_beams[link, rank]
            if tx_beam >= 0:
                assign_link(couplings, trial, link, level, tx_beam)
                recount_packets(couplings, trial)
                scores[link, action] = evaluate_objective(objective, trial.sent)
    return scores


@njit_cached
def _build_graph(inputs: list[_Inputs], actions: Ints) -> Graph:
    """Return the graph of the links that are OPEN in `actions` [links]."""
    couplings = inputs[0].couplings
    schedule = _build_schedule(inputs, actions)
    rows = np.flatnonzero(actions == UNDECIDED)
    option_count = count_actions(couplings.radio, BEAMS)
    graph = allocate_graph(rows, 1, NEIGHBOURS, option_count, WIDTHS)
    _fill_nodes(inputs[0], schedule, make_silent_schedule(couplings), actions, graph)
    rx_beams = np.empty(len(actions), np.int64)
    for link in range(len(actions)):
        rx_beams[link] = schedule.interference[link].argmin()
    _fill_edges(inputs[0], rx_beams, np.empty((len(rows), len(rows))), np.empty(len(rows)), graph)
    return graph


@njit_no_refcount
def _fill_nodes(
    inputs: _Inputs, schedule: Schedule, trial: Schedule, actions: Ints, graph: Graph
) -> None:
    """Write the node and option features of `graph`. `trial` is a workspace."""
    couplings = inputs.couplings
    objective = inputs.objective
    radio = couplings.radio
    link_count = len(actions)
    mean_total = 0.0
    sender_count = 0.0
    packets = 0.0
    for link in range(link_count):
        mean_total += objective.total[link] / link_count
        sender_count += schedule.level[link] > 0
        packets += schedule.sent[link]
    for row, link in enumerate(graph.rows):
        max_gain = _fill_options(inputs, schedule, trial, actions, graph, row)
        queue = couplings.queue[link]
        total = objective.total[link]
        typical_packets = min(queue, int(PACKETS))
        headroom = (
            compute_sinr_at_level(couplings, schedule, link, len(radio.power_w) - 1)
            / radio.sinr_thresholds[1]
        )
        features = Node(
            sinr_headroom=compute_safe_log10(headroom) - 2,
            snr=compute_safe_log10(get_signal_gain(couplings, schedule, link) * radio.power_w[-1])
            - 6,
            queue=queue / PACKETS / 2 - 1,
            typical_packets=typical_packets / PACKETS,
            relative_total=(total - mean_total) / (mean_total + PACKETS) * 2,
            look_ahead_bonus=objective.bonus[link, typical_packets] / PACKETS,
            progress=2 * inputs.slot / inputs.slots - 1,
            earliness=2 / (inputs.slot + 1),
            open_links=min(len(graph.rows), 16) / 5 - 1,
            sending_links=min(sender_count, 8) / 3,
            packets_sent=packets / link_count / 4,
            best_gain=max_gain,
            rx_beams=min(couplings.rx_count[link], 4) - 2.0,
            required_sinr=radio.sinr_thresholds[typical_packets] / (radio.sinr_thresholds[1] * 2),
        )
        write_features(graph.nodes[row, 0], features)


@njit_no_refcount
def _fill_options(
    inputs: _Inputs, schedule: Schedule, trial: Schedule, actions: Ints, graph: Graph, row: int
) -> float:
    """Write each option's effect on the link in `row` and on the others; return the highest
    gain."""
    couplings = inputs.couplings
    objective = inputs.objective
    tx_beams = inputs.tx_beams
    radio = couplings.radio
    max_level = len(couplings.radio.power_w) - 1
    link = graph.rows[row]
    options = graph.options[row, 0]
    allowed = graph.allowed[row, 0]
    base_value = evaluate_objective(objective, schedule.sent)
    max_gain = 0.0
    options[0, IS_SILENCE] = allowed[0] = True
    copy_schedule(schedule, trial)
    for rank in range(BEAMS):
        for level in range(1, max_level + 1 if tx_beams[link, rank] >= 0 else 0):
            received = couplings.signal[link, tx_beams[link, rank]] * radio.power_w[level]
            link_sinr = received / schedule.min_interference[link]
            sent = count_packets(radio.sinr_thresholds, link_sinr, couplings.queue[link])
            if sent == 0:
                continue
            assign_link(couplings, trial, link, level, tx_beams[link, rank])
            lost_packets = 0
            blocked_count = 0
            open_link_factor = 1.0
            fixed_link_factor = 1.0
            margin = 100.0
            for other in range(len(actions)):
                interference_factor = (
                    trial.min_interference[other] / schedule.min_interference[other]
                )
                if schedule.sent[other]:
                    sinr = compute_sinr_at_level(couplings, trial, other, trial.level[other])
                    remaining_packets = schedule.sent[other]
                    while remaining_packets and sinr < radio.sinr_thresholds[remaining_packets]:
                        remaining_packets -= 1
                    trial.sent[other] = remaining_packets
                    lost_packets += schedule.sent[other] - remaining_packets
                    fixed_link_factor *= interference_factor
                    margin = min(margin, sinr / radio.sinr_thresholds[1])
                elif actions[other] == UNDECIDED and other != link:
                    headroom = (
                        compute_sinr_at_level(couplings, trial, other, max_level)
                        / radio.sinr_thresholds[1]
                    )
                    blocked_count += headroom < 1 <= headroom * interference_factor
                    open_link_factor *= interference_factor
            trial.sent[link] = sent
            gain = (evaluate_objective(objective, trial.sent) - base_value) / PACKETS
            action = encode_action(radio, level, rank)
            max_gain = max(max_gain, gain)
            allowed[action] = True
            option = Option(
                is_silence=0.0,
                gain=gain,
                packets=sent / PACKETS - 1,
                interference_cost=min(lost_packets, 12) / 4,
                sinr=compute_safe_log10(link_sinr / radio.sinr_thresholds[1]),
                sinr_surplus=2 * compute_safe_log10(link_sinr / radio.sinr_thresholds[sent]),
                power=compute_safe_log10(radio.power_w[level] / radio.power_w[max_level]) + 1.5,
                blocked_links=min(blocked_count, 4) / 2,
                interference_on_open=compute_safe_log10(1 + compute_safe_log10(open_link_factor))
                * 3,
                interference_on_fixed=min(3 * compute_safe_log10(fixed_link_factor), 3.0),
                min_sinr_margin=max(compute_safe_log10(margin), -1.0),
                is_second_beam=1.0 * (rank == 1),
                is_third_beam=1.0 * (rank == 2),
            )
            write_features(options[action], option)
    return max_gain


@njit_no_refcount
def _fill_edges(
    inputs: _Inputs, rx_beams: Ints, coupling: Floats, strength: Floats, graph: Graph
) -> None:
    """Write each row's edges to its strongest conflicts.

    `coupling` [rows, rows] and `strength` [rows] are workspaces. A coupling is the interference
    over the victim's signal at equal powers, through the first candidate beams.
    """
    couplings = inputs.couplings
    tx_beams = inputs.tx_beams
    rows = graph.rows
    for row, link in enumerate(rows):
        for other_row, other in enumerate(rows):
            cross_gain = couplings.cross_gain[link, other, rx_beams[other]]
            cross_gain *= get_leakage_gain(couplings, link, tx_beams[link, 0], other)
            coupling[row, other_row] = cross_gain / (
                couplings.signal[other, tx_beams[other, 0]] + 1e-300
            )
    for row, link in enumerate(rows):
        for other_row in range(len(rows)):
            strength[other_row] = coupling[row, other_row] * coupling[other_row, row]
        for rank in range(select_strongest(strength, graph.neighbours[row])):
            other_row = graph.neighbours[row, rank]
            other = rows[other_row]
            lower_out, higher_out = _compare_rx_beams(couplings, link, other, rx_beams[other])
            lower_in, higher_in = _compare_rx_beams(couplings, other, link, rx_beams[link])
            edge = Edge(
                weight=1.0,
                coupling_out=compute_safe_log10(coupling[row, other_row]) + 2.5,
                coupling_in=compute_safe_log10(coupling[other_row, row]) + 2.5,
                first_beam_covers=_compute_coverage(couplings, link, tx_beams[link, 0], other),
                second_beam_covers=_compute_coverage(couplings, link, tx_beams[link, 1], other),
                third_beam_covers=_compute_coverage(couplings, link, tx_beams[link, 2], other),
                neighbour_first_covers=_compute_coverage(
                    couplings, other, tx_beams[other, 0], link
                ),
                neighbour_second_covers=_compute_coverage(
                    couplings, other, tx_beams[other, 1], link
                ),
                can_lower_outgoing=lower_out,
                can_raise_outgoing=higher_out,
                can_lower_incoming=lower_in,
                can_raise_incoming=higher_in,
            )
            write_features(graph.edges[row, 0, rank], edge)


@njit_inline
def _compute_coverage(couplings: Couplings, source: int, tx_beam: int, link: int) -> float:
    """Return the normalised gain of `source`'s `tx_beam` toward `link`; 0 if there is no such
    beam."""
    if tx_beam < 0:
        return 0.0
    return normalise_lobe_gain(couplings.radio, get_leakage_gain(couplings, source, tx_beam, link))


@njit_inline
def _compare_rx_beams(
    couplings: Couplings, source: int, link: int, rx_beam: int
) -> tuple[float, float]:
    """Return whether another receive beam of `link` has a lower gain from `source` than
    `rx_beam`, and whether one has a higher gain, each as 0 or 1."""
    gains = couplings.cross_gain
    has_lower = False
    has_higher = False
    for other in range(couplings.rx_count[link]):
        has_lower |= gains[source, link, other] < gains[source, link, rx_beam]
        has_higher |= gains[source, link, other] > gains[source, link, rx_beam]
    return 1.0 * has_lower, 1.0 * has_higher
