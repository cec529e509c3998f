"""The graph encoding of each `u2u` link's local observation and its history."""

from collections import namedtuple
from functools import partial
from typing import Any, ClassVar

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from problems.u2u.dynamics import compute_rate
from problems.u2u.gains import Constants, build_constants
from problems.u2u.observation import (
    BASE_GAIN,
    GAIN,
    INTERFERENCE,
    NEIGHBOUR_COUNT,
    LocalObservation,
    Slot,
)
from problems.u2u.scenario import Scenario
from rl.gnn.agents import GraphPolicy
from rl.gnn.encoding import UNDECIDED, Encoding
from rl.gnn.graph import (
    Graph,
    allocate_graph,
    compute_safe_log10,
    get_feature_widths,
    write_features,
)
from rl.u2u.encoding import DEFAULT_STEP_OPTIONS, compute_action_scores
from solvers.u2u.slot.solver import build_step_objective

# Checkpoints depend on the order of these fields.
NodeFeatures = namedtuple(
    "NodeFeatures",
    "fading mean_gain base_fading base_gain last_sinr mean_sinr first_sinr is_jammed "
    "neighbour_count mean_neighbour_count was_chosen channel_index is_first_channel "
    "is_second_channel time_left inverse_slot has_payload remaining required_rate "
    "links_per_channel",
)
EdgeFeatures = namedtuple("EdgeFeatures", "weight")
OptionFeatures = namedtuple(
    "OptionFeatures", "power is_max_power rate useful_rate delivers base_interference"
)
FEATURE_WIDTHS = get_feature_widths(NodeFeatures, EdgeFeatures, OptionFeatures)

TIME_LEFT, PAYLOAD_LEFT = range(2)
"""The columns of `LocalObservation.left`."""
FIRST_INTERFERENCE, MEAN_INTERFERENCE, MEAN_GAIN, MEAN_NEIGHBOUR_COUNT = MEMORY_ROWS = range(4)
"""The rows of a link's memory, which has a column for each channel. The first three are in dB."""
MIN_SMOOTHING_WEIGHT = 0.3
"""The minimum weight of the newest slot in MEAN_INTERFERENCE and MEAN_NEIGHBOUR_COUNT."""


class LocalEncoding(Encoding):
    """The encoding of a `local` observation: a graph without edges, with a row for each link."""

    information = "local"
    widths = FEATURE_WIDTHS
    randomisation_factors: ClassVar = {"uavs": (1, 3), "payload": (0.7, 1.3)}

    def __init__(self, observation: LocalObservation, params: Scenario, previous: Any) -> None:
        link_count, _, channel_count = observation.channels.shape
        self.level_count = len(params.u2u_power_dbm)
        self.memory: Floats = (
            previous.memory if previous else np.zeros((link_count, len(MEMORY_ROWS), channel_count))
        )
        self.actions: Ints = previous.actions if previous else np.full(link_count, UNDECIDED)
        self._graph = _build_local_graph(
            build_constants(params), observation, self.memory, self.actions
        )

    def make_initial_actions(self) -> Ints:
        """Return the actions [links] with every link undecided."""
        return np.full(len(self.actions), UNDECIDED)

    def build_graph(self, actions: Ints) -> Graph:
        """Return the slot's graph, which does not depend on `actions`."""
        return self._graph

    def to_joint_action(self, actions: Ints) -> Ints:
        """Return the channels and levels [links, 2], and keep `actions` for the next slot."""
        self.actions = actions
        return np.stack(np.divmod(actions, self.level_count), axis=1)

    def score_actions(self, actions: Ints, central: Slot) -> Floats:
        """Return `compute_action_scores` for the slot's `central` observation."""
        return compute_action_scores(build_step_objective(central, DEFAULT_STEP_OPTIONS), actions)


LocalAgent = partial(GraphPolicy, LocalEncoding)


@njit_cached
def _build_local_graph(
    constants: Constants, observation: LocalObservation, memory: Floats, last_actions: Ints
) -> Graph:
    """Update `memory` [links, MEMORY_ROWS, channel] with `observation`, and return the graph.

    Row i depends only on row i of the inputs. A channel's index is a feature, so that links can
    agree on which channels to share without communicating.
    """
    link_count, _, channel_count = observation.channels.shape
    level_count = len(constants.power_w)
    max_power_w = constants.power_w.max()
    graph = allocate_graph(np.arange(link_count), channel_count, 0, level_count, FEATURE_WIDTHS)
    graph.allowed.fill(True)
    for link in range(link_count):
        readings = observation.channels[link]
        history = memory[link]
        time_left = observation.left[link, TIME_LEFT] * 1.0
        remaining = observation.left[link, PAYLOAD_LEFT] * constants.payload
        slot = round((1 - time_left) * constants.slots)
        history[MEAN_GAIN, 0] += (readings[GAIN].mean() - history[MEAN_GAIN, 0]) / (slot + 1)
        mean_gain_db = history[MEAN_GAIN, 0]
        mean_base_gain_db = readings[BASE_GAIN].mean()
        for channel in range(channel_count):
            gain_db = readings[GAIN, channel] * 1.0
            base_gain_db = readings[BASE_GAIN, channel]
            interference_db = readings[INTERFERENCE, channel] * 1.0
            if slot == 0:
                history[FIRST_INTERFERENCE, channel] = interference_db
            weight = max(1 / (slot + 1), MIN_SMOOTHING_WEIGHT)
            history[MEAN_INTERFERENCE, channel] += weight * (
                interference_db - history[MEAN_INTERFERENCE, channel]
            )
            history[MEAN_NEIGHBOUR_COUNT, channel] += weight * (
                readings[NEIGHBOUR_COUNT, channel] - history[MEAN_NEIGHBOUR_COUNT, channel]
            )
            mean_interference_db = history[MEAN_INTERFERENCE, channel]
            max_signal_db = gain_db + 10 * compute_safe_log10(max_power_w)
            node_features = NodeFeatures(
                fading=(gain_db - mean_gain_db) / 2,
                mean_gain=(mean_gain_db - 47) / 3,
                base_fading=(base_gain_db - mean_base_gain_db) / 2,
                base_gain=(mean_base_gain_db - 25) / 8,
                last_sinr=max(max_signal_db - interference_db, -15.0) / 4,
                mean_sinr=max(max_signal_db - mean_interference_db, -15.0) / 4,
                first_sinr=max(max_signal_db - history[FIRST_INTERFERENCE, channel], -15.0) / 4,
                is_jammed=1.0 * (max_signal_db - interference_db < -25),
                neighbour_count=readings[NEIGHBOUR_COUNT, channel] * 1.0,
                mean_neighbour_count=history[MEAN_NEIGHBOUR_COUNT, channel],
                was_chosen=1.0 * (last_actions[link] // level_count == channel),
                channel_index=2 * channel / channel_count - 1,
                is_first_channel=1.0 * (channel == 0),
                is_second_channel=1.0 * (channel == 1),
                time_left=2 * time_left - 1,
                inverse_slot=2 / (slot + 1),
                has_payload=1.0 * (remaining > 0),
                remaining=remaining / 4,
                required_rate=min(remaining / max(time_left * constants.slots, 1.0), 3.0),
                links_per_channel=min(link_count / channel_count, 4.0) - 2,
            )
            write_features(graph.nodes[link, channel], node_features)
            for level, power_w in enumerate(constants.power_w):
                signal = power_w * 10 ** (gain_db / 10)
                expected_rate = compute_rate(signal, 10 ** (mean_interference_db / 10))
                base_interference = 1 + power_w * 10 ** (base_gain_db / 10)
                option_features = OptionFeatures(
                    power=2 * compute_safe_log10(power_w / max_power_w) + 1.3,
                    is_max_power=1.0 * (power_w == max_power_w),
                    rate=expected_rate / 2,
                    useful_rate=min(expected_rate, remaining),
                    delivers=1.0 * (0 < remaining <= expected_rate),
                    base_interference=compute_safe_log10(base_interference) - 1,
                )
                write_features(graph.options[link, channel, level], option_features)
    return graph
