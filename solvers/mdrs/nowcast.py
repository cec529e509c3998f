"""A conservative point estimate of the present slot, for solvers that assume undelayed state."""

import numpy as np

from problems.arrays import Ints
from problems.mdrs.channel import Channel
from problems.mdrs.forecast import Future
from problems.mdrs.observation import Slot
from solvers.mdrs.belief import Belief

FADING_QUANTILE = 0.4
"""A link's direct fading is set to this quantile, since a solver leaves no SINR margin."""
COVER_FRACTION = 0.25
"""A step counts as covering another end if it does so in at least this fraction of the samples."""
BACKLOG_SAMPLES = 64
FADING_SAMPLES = 256
GEOMETRY_SAMPLES = 16


class Nowcast(Belief):
    """Replaces a delayed observation by one estimate of the present slot."""

    def estimate_present(self, observation: Slot) -> Slot:
        """Return the estimate of the present slot, or `observation` itself if it is undelayed."""
        delay_slots = self.see(observation)
        if not delay_slots:
            return observation
        forecast = self.forecast
        slot = observation.slot + delay_slots
        queue, total = np.rint(np.mean(self.sample_backlogs(BACKLOG_SAMPLES), axis=1)).astype(
            np.int64
        )
        fading = forecast.fading.predict_mean(observation.fading, delay_slots)
        np.fill_diagonal(
            fading,
            np.quantile(
                forecast.sample_direct_fading(delay_slots, FADING_SAMPLES), FADING_QUANTILE, axis=0
            ),
        )
        tx, rx = forecast.predict_homes(np.array([slot]))
        channel = Channel(
            *(part[0] for part in self.build_channels(delay_slots, Future(tx, rx, fading[None])))
        )
        if self.params.wander_m:
            sampled = self.build_channels(
                delay_slots, forecast.sample_slot(delay_slots, GEOMETRY_SAMPLES, self.rng)
            )
            channel.tx_cover[:] = self._estimate_cover(sampled.tx_cover)
            channel.rx_cover[:] = self._estimate_cover(sampled.rx_cover)
        return observation._replace(
            channel=channel, queue=queue, total=total, slot=slot, tx=tx[0], rx=rx[0], fading=fading
        )

    def _estimate_cover(self, covers: Ints) -> Ints:
        """Reduce the bit masks `covers` [samples, ...] to one mask of the steps that are set in at
        least `COVER_FRACTION` of the samples."""
        step_indices = range(2 * self.params.beam_steps + 1)
        fractions = np.array(
            [(covers >> step_index & 1).mean(axis=0) for step_index in step_indices]
        )
        return np.tensordot(1 << np.array(step_indices), fractions >= COVER_FRACTION, 1)
