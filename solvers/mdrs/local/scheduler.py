"""The base of the on-off schedulers: each link fixes its lobes and its power before it contends."""

from abc import ABC, abstractmethod

import numpy as np

from problems.arrays import Bools, Floats, Floats32, Ints
from problems.mdrs.channel import RX_END, TX_END
from problems.mdrs.observation import LocalObservation
from problems.mdrs.radio import Radio, build_radio
from solvers.common.base import BaseSolver
from solvers.mdrs.local import options as settings
from solvers.mdrs.local.memory import Memory
from solvers.mdrs.local.neighbourhood import QUEUE, build_neighbourhoods
from solvers.mdrs.scales import compute_reuse_factor, compute_scales
from solvers.protocol import Context

DELAY_ENTRY_DB = 4.0
"""With delayed state, `entry_db` is lowered by this times the variance of the unobserved fading."""


def to_linear(db: float) -> float:
    """Return the linear power ratio of `db` decibels."""
    return 10 ** (db / 10)


class Contention:
    """The links' state during one slot's contention. Each link reads only its own entries and those
    of its own pairs."""

    def __init__(
        self, radio: Radio, observation: LocalObservation, far_interference: Floats, centred: bool
    ) -> None:
        self.radio = radio
        self.observation = observation
        self.neighbourhoods = build_neighbourhoods(radio, observation)
        self.link, self.neighbour = observation.near.nonzero()
        """[pairs] the indices of each pair's link and neighbour."""
        self.queue = observation.features[..., QUEUE].diagonal().astype(np.int64)
        self.level = np.zeros_like(self.queue)
        """[links] the level at which the link would send; 0 if it does not contend."""
        self.step_index = np.full((2, len(far_interference)), radio.beam_steps)
        """[antenna, links] step + beam_steps."""
        self._far_interference = far_interference
        max_step = 0 if centred else radio.beam_steps
        self._step_order = radio.beam_steps + np.array(
            sorted(range(-max_step, max_step + 1), key=abs)
        )

    def sum_over_pairs(self, values: Floats) -> Floats:
        """Return [links, ...] the sums of `values` [pairs, ...] over each link's pairs."""
        sums = np.zeros((len(self.queue), *values.shape[1:]))
        np.add.at(sums, self.link, values)
        return sums

    def has_any_pair(self, condition: Bools) -> Bools:
        """Return [links] whether `condition` [pairs] is true for any of the link's pairs."""
        return np.bincount(self.link[condition], minlength=len(self.queue)) > 0

    def is_outranked(self, neighbour_priority: Floats | Floats32, priority: Floats | Ints) -> Bools:
        """Return [pairs] whether `neighbour_priority` [pairs] exceeds the link's `priority`
        [links]. Ties go to the lower index."""
        priority = priority[self.link]
        wins_tie = (neighbour_priority == priority) & (self.neighbour < self.link)
        return (neighbour_priority > priority) | wins_tie

    def compute_path_gain(self, antenna: int, neighbour_step_index: Floats | None = None) -> Floats:
        """Return [pairs] the path gain from the link's `antenna`, including the neighbour's antenna
        but not the link's. Without `neighbour_step_index` [pairs], the neighbour's minimum gain is
        assumed."""
        neighbour_lobe = self.neighbourhoods.neighbour_lobe[:, antenna]
        path = self.neighbourhoods.path[:, antenna]
        if neighbour_step_index is None:
            return path * neighbour_lobe[:, self._step_order].min(axis=1)
        return path * neighbour_lobe[np.arange(len(path)), neighbour_step_index.astype(int)]

    def get_lobe_gain(self, antenna: int) -> Floats:
        """Return [pairs] the gain of the link's `antenna` toward the neighbour, at its current
        step."""
        return self.neighbourhoods.lobe[
            np.arange(len(self.link)), antenna, self.step_index[antenna, self.link]
        ]

    def select_steps(self, antenna: int, incident: Floats) -> None:
        """Set each link's step of `antenna` to maximise the ratio of signal to received or caused
        interference. `incident` [pairs] is that interference without the antenna's gain. Ties go to
        the step nearest to 0."""
        interference = self.sum_over_pairs(incident[:, None] * self.neighbourhoods.lobe[:, antenna])
        interference += (
            1
            + self._far_interference[:, None]
            + (self.neighbourhoods.jamming if antenna == RX_END else 0)
        )
        quality = self.neighbourhoods.partner_gain / interference
        self.step_index[antenna] = self._step_order[quality[:, self._step_order].argmax(axis=1)]

    def compute_direct_gain(self) -> Floats:
        """Return [links] the gain from sender to receiver, both antennas included."""
        antenna_gain = self.neighbourhoods.partner_gain[self.step_index].prod(axis=0)
        return self.neighbourhoods.direct_path * antenna_gain

    def get_power(self) -> Floats:
        """Return [links] the transmit power in watts."""
        return self.radio.power_w[self.level]

    def compute_signal(self) -> Floats:
        """Return [links] the received signal over the noise."""
        return self.get_power() * self.compute_direct_gain()

    def compute_background(self) -> Floats:
        """Return [links] the sum of the noise, the jamming and the interference of the links not
        near."""
        return (
            1
            + self._far_interference
            + self.neighbourhoods.jamming[np.arange(len(self.queue)), self.step_index[RX_END]]
        )

    def count_packets(self) -> Ints:
        """Return [links] the packets that each link would send if its near links were silent."""
        sinr = self.compute_signal() / self.compute_background()
        capacity = self.radio.sinr_thresholds.searchsorted(sinr, "right") - 1
        return np.minimum(capacity, self.queue) * (self.level > 0)


class Scheduler[Options: settings.Scheduler](BaseSolver[Options], ABC):
    """A policy that prepares each link's level and steps; subclasses select the senders."""

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.radio = build_radio(context.params)
        self.memory = Memory(context)
        backoff_db = 10 * np.log10(self.radio.power_w[-1] / self.radio.power_w[1:])
        self.common_level = 1 + int(abs(backoff_db - options.power_cut_db).argmin())
        self.common_w = self.radio.power_w[self.common_level]
        self.min_sinr_ratio = compute_scales(context.params).min_sinr_ratio
        self.reuse_factor = compute_reuse_factor(context.params, required_interferers=1.0)

    def scale_sir(self, threshold_db: float) -> float:
        """Return a linear SIR threshold, raised by the factor by which the scenario's minimum
        SINR exceeds the default scenario's."""
        return to_linear(threshold_db) * max(1.0, self.min_sinr_ratio)

    @abstractmethod
    def select_senders(self, contention: Contention) -> Bools:
        """Return [links] whether each contending link sends."""

    def act(self, observation: LocalObservation, deadline: float) -> Ints:
        """Return the action [links, 3], with level 0 for the links that are not selected."""
        contention = self.prepare_contention(observation)
        contention.level *= self.select_senders(contention)
        self.memory.record_expectation(contention.count_packets().astype(float))
        tx_step, rx_step = contention.step_index[[TX_END, RX_END]] - self.radio.beam_steps
        return np.stack([contention.level, tx_step, rx_step], axis=1)

    def prepare_contention(self, observation: LocalObservation) -> Contention:
        """Select each link's steps and level. A link with an empty queue, or with an SINR below the
        entry threshold, gets level 0."""
        options = self.options
        observation, fading_variance = self.memory.update_estimate(observation)
        far_w = options.far_share * self.reuse_factor * self.common_w
        far_interference = far_w * self.memory.estimate_background(observation.near)[0]
        contention = Contention(self.radio, observation, far_interference, options.centred)
        for antenna in (TX_END, RX_END):
            contention.select_steps(antenna, self.common_w * contention.compute_path_gain(antenna))
        sinr_per_w = contention.compute_direct_gain() / contention.compute_background()
        sinr_thresholds = self.radio.sinr_thresholds
        level = np.full_like(contention.level, self.common_level)
        if options.power_control:
            sufficient_w = (
                to_linear(options.margin_db) * sinr_thresholds[contention.queue] / sinr_per_w
            )
            level = np.minimum(level, self.radio.power_w.searchsorted(sufficient_w))
        entry_sinr = (
            to_linear(options.entry_db - DELAY_ENTRY_DB * fading_variance) * sinr_thresholds[1]
        )
        contention.level = level * (
            (self.common_w * sinr_per_w >= entry_sinr) & (contention.queue > 0)
        )
        return contention

    def exchange_messages(self, contention: Contention, *message: Floats | Ints | Bools) -> Floats:
        """Run one communication round in which each link broadcasts its entry of every array
        [links] in `message`. Return [array, pairs] the neighbours' entries."""
        return self.context.exchange(np.stack(message, axis=1))[
            contention.link, contention.neighbour
        ].T
