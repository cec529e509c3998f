"""`best-response`: each link takes the channel and level that maximise its own priced utility.

Every array has a row for each link, and no row is ever combined with another. Gains are per
watt and relative to the noise; rates and payloads are in bit/s/Hz.
"""

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.u2u.gains import build_constants
from problems.u2u.instance import build_fading
from problems.u2u.observation import BASE_GAIN, GAIN, INTERFERENCE, LocalObservation
from solvers.protocol import Context
from solvers.u2u import options
from solvers.u2u.slot.credit import compute_avoided_lateness, compute_uplink_loss

COMMON_CHANNEL = 0
"""An uplink loses most to its first interferer, so links that need no rate share this channel."""
MAX_INTERFERENCE_DB = 20.0
"""Above the floor. More comes from the receiver's own UAV, and would bias the moving average."""
MAX_TRANSMITTERS = 4.0
"""The limit on a channel's estimated transmitters. More interference comes from one nearby."""
UNCONFIRMED_RATE_FRACTION = 0.5
"""The fraction of its expected rates that a link counts as carried until it observes them."""
SOLO_RATE_FACTOR = 0.6
"""A link sustains at most this multiple of its solo rate, whose floor is a minimum of samples."""
MEDIAN_RATE_FACTOR = 1.3
"""A link sustains at most this multiple of its rate on the median floor."""
MIN_COSTED_RATE = 2.0
"""A slower link's delivery is costed at this rate, since such links share their channels."""
MAX_COST_RATIO = 0.6
"""The highest ratio of a delivery's uplink cost to its avoided lateness that earns credit."""


class BestResponse:
    """The solver `best-response`. docs/u2u.md explains each term of a link's utility."""

    def __init__(self, options: options.BestResponse, context: Context) -> None:
        params = context.params
        self.options = options
        self.state_delay = context.state_delay
        self.constants = build_constants(params)
        self.fading = build_fading(params)
        self.links_per_channel = params.links / params.uplinks
        self.channels = np.arange(params.uplinks)
        self.last_channel: Ints | int = -1
        self.expected_rates: list[Floats] = []
        """[links] for each slot so far: the rate that each link expected from its action."""

    def act(self, observation: LocalObservation, deadline: float) -> Ints:
        """Return each link's channel and level of maximum utility, [links, 2]."""
        slot = len(self.expected_rates)
        age_slots = min(slot, self.state_delay)
        observed_slot = slot - age_slots
        observed_db = observation.channels.astype(float)
        self._update_interference(observed_db[:, INTERFERENCE], observed_slot)
        gain = self._predict_gain(observed_db[:, GAIN], age_slots)
        base_gain = self._predict_gain(observed_db[:, BASE_GAIN], age_slots)
        remaining = observation.left[:, 1].astype(float) * self.constants.payload
        unconfirmed = UNCONFIRMED_RATE_FRACTION * sum(self.expected_rates[observed_slot:])
        remaining = np.maximum(remaining - unconfirmed, 0)

        solo_rate = np.maximum(self._estimate_rate(gain, self.floor_db.min(axis=1)), 1e-9)
        if slot == 0:
            self.is_admitted = self._admit_links(solo_rate, gain, base_gain)
        sinr_per_watt = gain / _to_linear(self.mean_interference_db)
        rates = np.log2(1 + sinr_per_watt[..., None] * self.constants.power_w)
        benefits = self._compute_benefits(rates, solo_rate, remaining, slot)
        utility = benefits - self._compute_costs(base_gain, remaining)
        best_action = utility.reshape(len(remaining), -1).argmax(axis=1)
        channel, level = np.divmod(best_action, len(self.constants.power_w))
        self.last_channel = channel
        self.expected_rates.append(rates[np.arange(len(remaining)), channel, level])
        return np.stack([channel, level], axis=1)

    def _update_interference(self, interference_db: Floats, observed_slot: int) -> None:
        """Add `interference_db` [links, channel] to the moving average.

        The reading of slot 0 contains only the noise and the uplinks, and is kept as the floor.
        """
        if observed_slot == 0:
            self.floor_db = interference_db
            self.mean_interference_db = interference_db
        else:
            weight = max(self.options.newest_share, 1 / (observed_slot + 1))
            capped_db = np.minimum(interference_db, self.floor_db + MAX_INTERFERENCE_DB)
            change_db = weight * (capped_db - self.mean_interference_db)
            self.mean_interference_db = self.mean_interference_db + change_db

    def _predict_gain(self, gain_db: Floats, age_slots: int) -> Floats:
        """Return the expected linear gain [links, channel], `age_slots` after `gain_db`.

        The mean over the channels estimates the gain without fading.
        """
        gain = _to_linear(gain_db)
        mean_gain = gain.mean(axis=1, keepdims=True)
        return (
            mean_gain * self.fading.predict_mean(gain / mean_gain, age_slots) if age_slots else gain
        )

    def _estimate_rate(self, gain: Floats, interference_db: Floats) -> Floats:
        """Return the rate [links] at full power, the mean of `gain`, and `interference_db`."""
        signal = self.constants.power_w.max() * gain.mean(axis=1)
        return np.log2(1 + signal / _to_linear(interference_db))

    def _admit_links(self, solo_rate: Floats, gain: Floats, base_gain: Floats) -> Bools:
        """Return which links [links] can deliver at a profit, from their first observation."""
        constants = self.constants
        median_rate = self._estimate_rate(gain, np.median(self.floor_db, axis=1))
        sustained_rate = np.minimum(SOLO_RATE_FACTOR * solo_rate, MEDIAN_RATE_FACTOR * median_rate)
        is_feasible = constants.payload <= sustained_rate * constants.slots

        mean_base_gain = base_gain.mean(axis=1)
        uplink_loss = compute_uplink_loss(constants, mean_base_gain, mean_base_gain)
        costed_rate = np.maximum(solo_rate, MIN_COSTED_RATE)
        duration = constants.payload / costed_rate
        cost = duration * (constants.u2b_weight * uplink_loss - constants.u2u_weight * costed_rate)
        benefit = [compute_avoided_lateness(constants, max(slots, 1.0)) for slots in duration]
        return is_feasible & (cost < MAX_COST_RATIO * np.array(benefit))

    def _compute_benefits(
        self, rates: Floats, solo_rate: Floats, remaining: Floats, slot: int
    ) -> Floats:
        """Return the benefit of `rates` [links, channel, level] to each link itself."""
        constants = self.constants
        options = self.options
        rate_fraction = min(1, options.reach / self.links_per_channel)
        deliverable = solo_rate * (constants.slots - slot) * rate_fraction
        has_credit = self.is_admitted & (remaining <= deliverable)
        credit = (options.credit / np.sqrt(solo_rate) * has_credit)[:, None, None]
        remaining = remaining[:, None, None]
        delivers = (remaining > 0) & (rates >= remaining)
        progress = credit * np.minimum(rates, remaining) + options.prize * delivers
        return constants.u2u_weight * rates + constants.lateness_weight * progress

    def _compute_costs(self, base_gain: Floats, remaining: Floats) -> Floats:
        """Return each action's estimated cost [links, channel, level] to the uplink and links."""
        constants = self.constants
        options = self.options
        # The formation is small relative to its distance from the base station, so a link's own
        # mean gain estimates the uplink's.
        uplink_signal = constants.uplink_w * base_gain.mean(axis=1)[:, None, None]
        interference_ratio = _to_linear(self.mean_interference_db - self.floor_db)
        transmitter_count = np.clip(interference_ratio, 1, MAX_TRANSMITTERS)
        interference_before = 1 + options.sharers * uplink_signal * transmitter_count[..., None]
        interference_after = interference_before + base_gain[..., None] * constants.power_w
        uplink_loss = np.log2(
            (1 + uplink_signal / interference_before) / (1 + uplink_signal / interference_after)
        )

        is_other_channel = (self.channels != COMMON_CHANNEL)[:, None]
        uplink_cost = options.uplink_price * uplink_loss + options.channel_price * is_other_channel
        keeps_channel = (self.channels == np.c_[self.last_channel]) & (remaining > 0)[:, None]
        power_cost = options.power_price * constants.power_w / constants.power_w.max()
        link_cost = power_cost - options.inertia * keeps_channel[..., None]
        return constants.u2b_weight * uplink_cost + constants.lateness_weight * link_cost


def _to_linear(value_db: Floats) -> Floats:
    return 10 ** (value_db / 10)
