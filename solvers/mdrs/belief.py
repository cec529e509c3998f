"""The distribution of the present slot, given a delayed observation and the actions since."""

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_no_refcount
from problems.mdrs.channel import Channel, fill_channel, get_stacked_channel
from problems.mdrs.dynamics import admit_arrivals, serve_queues, transmit_packets
from problems.mdrs.forecast import Forecast, Future
from problems.mdrs.observation import Slot
from problems.mdrs.radio import Radio
from solvers.protocol import Context

PAST_CHANNEL_SAMPLES = 16
"""Channel samples for each unobserved slot in which the controller has already acted."""


@njit_no_refcount
def _fill_channels(radio: Radio, slot: int, samples: Future, jammer: Floats, out: Channel) -> None:
    """Write the channel of each of `samples` into the stacked channels `out`."""
    for index in range(len(samples.tx)):
        tx = samples.tx[index]
        rx = samples.rx[index]
        fading = samples.fading[index]
        fill_channel(radio, slot, tx, rx, jammer, fading, get_stacked_channel(out, index))


@njit_no_refcount
def _advance_backlogs(
    radio: Radio,
    channels: Channel,
    action: Ints,
    arrivals: Ints,
    queues: Ints,
    totals: Ints,
    sent: Ints,
) -> None:
    """Advance `queues` and `totals` [samples, links] by one slot under `action`, cycling through
    the stacked `channels`. `sent` [links] is scratch space."""
    for sample_index in range(len(queues)):
        transmit_packets(
            radio,
            get_stacked_channel(channels, sample_index % len(channels.gain)),
            queues[sample_index],
            action,
            sent,
        )
        serve_queues(radio, sent, queues[sample_index], totals[sample_index])
        admit_arrivals(radio, arrivals[sample_index], queues[sample_index])


class Belief:
    """A central controller's observations and actions, from which it samples the present slot."""

    def __init__(self, context: Context) -> None:
        self.params = context.params
        self.rng = context.rng
        self.forecast = Forecast(context.params)
        self.actions: list[Ints] = []

    def see(self, observation: Slot) -> int:
        """Record `observation`, and return its age in slots."""
        self.forecast.see(observation)
        return len(self.actions) - observation.slot

    def record_action(self, action: Ints) -> None:
        """Record the action [links, 3] of the present slot."""
        self.actions.append(np.array(action, np.int64, order="C"))

    def build_channels(self, delay_slots: int, samples: Future) -> Channel:
        """Return the channels of `samples`, stacked along a leading axis, for the slot that is
        `delay_slots` after the latest observation."""
        observation = self.forecast.latest
        count = len(samples.tx)
        stack = Channel._make(
            np.empty((count, *part.shape), part.dtype) for part in observation.channel
        )
        samples = Future(*map(np.ascontiguousarray, samples))
        _fill_channels(
            observation.radio, observation.slot + delay_slots, samples, observation.jammer, stack
        )
        return stack

    def sample_backlogs(self, count: int) -> tuple[Ints, Ints]:
        """Return [count, links] samples of the present queues, and the corresponding totals."""
        observation = self.forecast.latest
        queues = np.tile(observation.queue, (count, 1))
        totals = np.tile(observation.total, (count, 1))
        channels = Channel._make(part[None].copy() for part in observation.channel)
        for elapsed_slots, action in enumerate(self.actions[observation.slot :]):
            if elapsed_slots:
                channels = self.build_channels(
                    elapsed_slots,
                    self.forecast.sample_slot(elapsed_slots, PAST_CHANNEL_SAMPLES, self.rng),
                )
            arrivals = self.rng.poisson(self.params.arrival_rate, queues.shape)
            _advance_backlogs(
                observation.radio,
                channels,
                action,
                arrivals,
                queues,
                totals,
                np.empty_like(observation.queue),
            )
        return queues, totals
