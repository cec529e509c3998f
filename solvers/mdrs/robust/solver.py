"""Sample-average approximation (Kleywegt, Shapiro and Homem-de-Mello, SIAM J. Optim. 2002)."""

import time

import numpy as np

from problems.arrays import Ints
from problems.mdrs.observation import Slot
from solvers.common.random_state import make_random_state
from solvers.mdrs import options
from solvers.mdrs.belief import Belief
from solvers.mdrs.robust.annealing import anneal_samples
from solvers.mdrs.robust.samples import Samples, build_outcome_table, fill_gains
from solvers.mdrs.search.solver import Search
from solvers.mdrs.slot.look_ahead import build_central_look_ahead
from solvers.protocol import NO_DEADLINE, Context

LINK_SAMPLES = 128
"""Samples of each link's direct fading, queue and total."""
MAX_GAINS = 8_000_000
"""The maximum number of entries in each array of sampled gains."""
SAMPLING_TIME_FRACTION = 0.3
"""The fraction of the time to the deadline that sampling may use."""
INITIAL_SECONDS_PER_GAIN = 30e-9
MAX_SAMPLE_GROWTH = 1.5
"""Sampling cannot be interrupted, and the time per sample rises once they exceed the CPU cache. So
under a deadline the initial time per gain is conservative, and the sample count grows slowly."""


class Robust(Search):
    """`robust`: anneals the mean step objective over samples of the present slot."""

    def __init__(self, options: options.Robust, context: Context) -> None:
        super().__init__(options, context)
        self.belief = Belief(context)
        self.max_samples = options.samples
        self.max_step = 0 if options.centred else context.params.beam_steps
        self._seconds_per_sample = 0.0
        self._sample_count = options.samples

    def act(self, observation: Slot, deadline: float) -> Ints:
        """Return an action [links, 3], annealed from the previous one if `observation` is
        delayed."""
        delay_slots = self.belief.see(observation)
        if delay_slots:
            samples = self.build_samples(observation, delay_slots, deadline)
            index_offset = np.array([0, self.max_step, self.max_step])
            action = self.belief.actions[-1] + index_offset
            random_state = make_random_state(self.context.rng)
            anneal_samples(samples, action, self.options.moves, deadline, random_state)
            action -= index_offset
        else:  # nothing is unknown, so the expected objective is the one that `search` anneals
            action = super().act(observation, deadline)
        self.belief.record_action(action)
        return action

    def build_samples(self, observation: Slot, delay_slots: int, deadline: float) -> Samples:
        """Return the sample problem of the slot that is `delay_slots` after `observation`."""
        radio = observation.radio
        forecast = self.belief.forecast
        link_count = len(observation.queue)
        queues, totals = self.belief.sample_backlogs(LINK_SAMPLES)
        look_ahead = build_central_look_ahead(
            self.context.params, self.options, observation.channel
        )
        direct_fading = forecast.sample_direct_fading(delay_slots, LINK_SAMPLES)
        outcomes = build_outcome_table(
            radio,
            direct_fading,
            queues,
            totals,
            observation.slot + delay_slots,
            observation.slots,
            look_ahead,
        )

        start_time = time.monotonic()
        shape = (link_count + 1, link_count, 2 * self.max_step + 1)
        sample_count = min(self.max_samples, MAX_GAINS / np.prod(shape))
        if deadline != NO_DEADLINE:  # as many as the previous slot's speed allows
            seconds_per_sample = self._seconds_per_sample or INITIAL_SECONDS_PER_GAIN * np.prod(
                shape
            )
            affordable = SAMPLING_TIME_FRACTION * (deadline - start_time) / seconds_per_sample
            sample_count = min(sample_count, affordable, MAX_SAMPLE_GROWTH * self._sample_count + 1)
        self._sample_count = sample_count = max(int(sample_count), 1)
        sampled_slots = forecast.sample_slot(delay_slots, sample_count, self.context.rng)
        sampled_slots.fading[:, range(link_count), range(link_count)] = 1
        tx_gain, rx_gain = np.empty((2, *shape, sample_count), np.float32)
        fill_gains(radio, self.belief.build_channels(delay_slots, sampled_slots), tx_gain, rx_gain)
        means = (tx_gain.mean(axis=-1), rx_gain.mean(axis=-1))
        weighs_fairness = radio.weighs_fairness
        self._seconds_per_sample = (time.monotonic() - start_time) / sample_count

        total = totals.sum() / LINK_SAMPLES
        squares = np.square(totals, dtype=float).sum() / LINK_SAMPLES
        return Samples(
            radio.power_w, tx_gain, rx_gain, *means, outcomes, weighs_fairness, total, squares
        )
