"""Each link's record of its own history. Row i depends only on link i's observations."""

import numpy as np

from problems.arrays import Bools, Floats
from problems.mdrs.instance import build_fading, get_arrival_rates
from problems.mdrs.observation import LocalObservation
from problems.mdrs.radio import build_radio
from solvers.mdrs.local.neighbourhood import (
    GAIN_IN,
    GAIN_OUT,
    JAMMING,
    QUEUE,
    TOTAL,
    compute_mean_side_gain,
)
from solvers.protocol import Context

AVERAGED_FEATURES = [GAIN_IN, GAIN_OUT, JAMMING]


class Memory:
    """Running means of each link's observed gains, and its expected and sent packets."""

    def __init__(self, context: Context) -> None:
        self.params = context.params
        link_count = context.params.links
        self.arrival_rates = get_arrival_rates(self.params)
        fading = build_fading(self.params)
        self._power_correlation = fading.correlation ** (2 * context.state_delay)
        self._fading_variance = 1 - fading.los_amplitude**4
        self._mean_side_gain = compute_mean_side_gain(build_radio(self.params))
        self.shortfall = np.zeros(link_count)
        """[links] expected less sent packets, summed over the slots with an observed outcome."""
        self.attempt_count = np.zeros(link_count)
        """[links] the number of those slots in which the link expected to send packets."""
        self._expected: list[Floats] = []
        self._sums_db = np.zeros((link_count, link_count, 3))
        self._observation_counts = np.zeros((link_count, link_count, 1))
        self._latest_slot = -1
        self._totals = np.zeros(link_count)

    @property
    def slot(self) -> int:
        """The index of the present slot."""
        return len(self._expected)

    def record_expectation(self, packets: Floats) -> None:
        """Record the `packets` [links] expected in the present slot, and advance to the next
        slot."""
        self._expected.append(packets)

    def update_estimate(self, observation: LocalObservation) -> tuple[LocalObservation, float]:
        """Record `observation`. Return it extrapolated to the present slot, if it is delayed, and
        the variance of the unobserved fading (1 for independent Rayleigh fading)."""
        observed_slot = int(observation.slot[0])
        diagonal = np.arange(len(observation.slot))
        visible = (observation.near | np.eye(len(diagonal), dtype=bool))[..., None]
        if observed_slot > self._latest_slot:
            self._latest_slot = observed_slot
            self._sums_db += observation.features[..., AVERAGED_FEATURES]
            self._observation_counts += visible
            totals = observation.features[diagonal, diagonal, TOTAL]
            if observed_slot:
                self.shortfall += self._expected[observed_slot - 1] - (totals - self._totals)
                self.attempt_count += self._expected[observed_slot - 1] > 0
            self._totals = totals
        if observed_slot == self.slot:
            return observation, 0.0
        features = observation.features.copy()
        mean_db = self._sums_db / np.maximum(self._observation_counts, 1)
        correlation = np.array(
            [self._power_correlation, self._power_correlation, 0]
        )  # the jammer's lobe has moved
        features[..., AVERAGED_FEATURES] = visible * (
            mean_db + correlation * (features[..., AVERAGED_FEATURES] - mean_db)
        )
        queue = features[diagonal, diagonal, QUEUE]
        for sent in self._expected[observed_slot:]:
            queue = np.minimum(
                np.maximum(queue - sent, 0) + self.arrival_rates, self.params.buffer_packets
            )
        features[diagonal, diagonal, QUEUE] = np.rint(queue)
        return observation._replace(features=features), self._fading_variance * (
            1 - self._power_correlation**2
        )

    def estimate_background(self, near: Bools) -> tuple[Floats, Floats]:
        """Return [links] the summed gain between a link and those not `near` it, antennas included,
        and the jamming at a receiver. Both are estimated from the geometric means of its
        observations."""
        gain_in, gain_out, jamming = (
            self._sums_db.sum(axis=1) / self._observation_counts.sum(axis=1)
        ).T
        far_count = len(near) - 1 - near.sum(axis=1)
        gain = 10 ** ((gain_in + gain_out) / 20)
        return far_count * gain * self._mean_side_gain**2, 10 ** (jamming / 10)
