"""`best-response`: each link maximises its expected value less a price for its interference."""

import math

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from problems.mdrs.channel import RX_END, TX_END
from problems.mdrs.observation import LocalObservation
from problems.mdrs.radio import Radio, build_radio
from solvers.common.base import BaseSolver
from solvers.mdrs.local import options as settings
from solvers.mdrs.local.memory import Memory
from solvers.mdrs.local.neighbourhood import JAMMING, Neighbourhoods, build_neighbourhoods
from solvers.mdrs.local.utility import (
    Decisions,
    LinkEstimates,
    compute_expected_packets,
    compute_packet_values,
    find_tx_candidates,
    select_level_and_tx_step,
    select_rx_step,
)
from solvers.mdrs.scales import compute_reuse_factor, compute_scales
from solvers.mdrs.slot.look_ahead import build_look_ahead
from solvers.protocol import Context

MAX_CORRECTION = 5.0
"""The maximum magnitude of the learned correction to the log of the assumed interference."""
REQUIRED_INTERFERERS = 1 / 3
"""The argument of `compute_reuse_factor`, tuned on validation instances."""

# With delayed state, each of these is multiplied by the variance of the unobserved fading.
DELAY_SPREAD = 0.5
"""Added to 1 / certainty²."""
DELAY_UNKNOWN_FRACTION = 0.5
"""The fraction of the observed interference that counts as unknown."""
DELAY_BACKLOG_WEIGHT = 0.3
"""Added to backlog_weight: only a long queue can use a high-gain slot in full."""


class BestResponse[Options: settings.BestResponse](BaseSolver[Options]):
    """`best-response`: every link responds once to the interference that it assumes."""

    load_exponent = 0.75
    """The prices scale with this power of the load. It is below 1 because a lightly loaded link
    sends several slots' arrivals at once. Tuned on validation instances."""

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.radio = build_radio(context.params)
        self.memory = Memory(context)
        scales = compute_scales(context.params)
        activity = options.crowd / (options.crowd + context.params.links)
        reuse_factor = compute_reuse_factor(context.params, REQUIRED_INTERFERERS)
        self.assumed_w = activity * options.usual_power * self.radio.power_w[-1] * reuse_factor
        load = scales.traffic_ratio / scales.saturated_traffic_ratio
        self.price_scale = activity * scales.saturated_traffic_ratio * load**self.load_exponent
        """The prices stand for the packets that other links lose, so they follow the traffic."""

    def act(self, observation: LocalObservation, deadline: float) -> Ints:
        """Return the action [links, 3]. Row i depends only on link i's observations and
        messages."""
        observation, fading_variance = self.memory.update_estimate(observation)
        neighbourhoods = build_neighbourhoods(self.radio, observation)
        estimates = self._build_estimates(observation, neighbourhoods, fading_variance)
        decisions = self.compute_decisions(observation, neighbourhoods, estimates)
        self.memory.record_expectation(
            compute_expected_packets(self.radio, neighbourhoods, estimates, decisions)
        )
        return decisions.action

    def compute_decisions(
        self,
        observation: LocalObservation,
        neighbourhoods: Neighbourhoods,
        estimates: LinkEstimates,
    ) -> Decisions:
        """Return each link's best response if its neighbours send at the assumed power."""
        assumed_gain = neighbourhoods.path * self.get_assumed_gain(neighbourhoods.neighbour_lobe)
        link = observation.near.nonzero()[0]
        # A neighbour's jamming is observed for a centred lobe, so take a geometric mean.
        jamming = 10 ** (observation.features[link, neighbourhoods.neighbour, JAMMING] / 10)
        interference = np.sqrt((1 + jamming) * estimates.assumed_interference[link])
        incident = self.assumed_w * assumed_gain[:, RX_END]
        sensitivity = assumed_gain[:, TX_END] / interference
        price = self.options.near_price * self.price_scale
        return _compute_best_responses(
            self.radio, neighbourhoods, estimates, incident, sensitivity, price
        )

    def get_assumed_gain(self, lobes: Floats) -> Floats:
        """Reduce `lobes` [..., step_index] to the gain assumed of a lobe with an unknown step: the
        minimum, or the centred one with the option `centred`."""
        return lobes[..., self.radio.beam_steps] if self.options.centred else lobes.min(axis=-1)

    def _build_estimates(
        self, observation: LocalObservation, neighbourhoods: Neighbourhoods, fading_variance: float
    ) -> LinkEstimates:
        """Return each link's packet utilities, candidate steps and interference estimates for the
        slot."""
        options = self.options
        memory = self.memory
        params = self.context.params
        backlog_weight = options.backlog_weight + DELAY_BACKLOG_WEIGHT * fading_variance
        look_ahead = build_look_ahead(params, options.fairness_weight, backlog_weight)
        queue, value = compute_packet_values(
            observation, neighbourhoods, memory.slot, params.slots, options.packet_worth, look_ahead
        )
        rx_candidates = np.ones(len(neighbourhoods.partner_gain), bool)
        tx_candidates = find_tx_candidates(neighbourhoods)
        if options.centred:
            tx_candidates[:] = rx_candidates = np.arange(len(rx_candidates)) == params.beam_steps
        far_gain, jamming = memory.estimate_background(observation.near)
        assumed_interference = 1 + jamming + self.assumed_w * far_gain
        correction = options.learning_rate * (
            memory.shortfall + options.caution * memory.attempt_count
        )
        correction = correction.clip(-MAX_CORRECTION, MAX_CORRECTION)
        return LinkEstimates(
            queue,
            value,
            tx_candidates,
            rx_candidates,
            assumed_interference,
            self.assumed_w * far_gain * np.exp(correction),
            options.far_price * self.price_scale * far_gain / assumed_interference,
            (options.certainty**-2 + DELAY_SPREAD * fading_variance) ** -0.5,
            DELAY_UNKNOWN_FRACTION * fading_variance,
        )


@njit_cached
def _compute_best_responses(
    radio: Radio,
    neighbourhoods: Neighbourhoods,
    estimates: LinkEstimates,
    incident: Floats,
    sensitivity: Floats,
    price: float,
) -> Decisions:
    """Return each link's best response to the interference `incident` [pairs] before its antenna.
    `sensitivity` [pairs] is the relative rise of the neighbour's interference per radiated watt."""
    link_count, step_count = neighbourhoods.jamming.shape
    decisions = Decisions(
        np.zeros((link_count, 3), np.int64), np.empty(link_count), np.empty(link_count)
    )
    for link in range(link_count):
        select_rx_step(neighbourhoods, estimates, link, incident, 1.0, decisions)
        interference_cost = np.zeros((step_count, len(radio.power_w)))
        for step_index in range(step_count):
            if not estimates.tx_candidates[link, step_index]:
                continue
            for pair in range(
                neighbourhoods.pair_offsets[link], neighbourhoods.pair_offsets[link + 1]
            ):
                relative_rise = sensitivity[pair] * neighbourhoods.lobe[pair, TX_END, step_index]
                for level in range(1, len(radio.power_w)):
                    interference_cost[step_index, level] += price * math.log(
                        1 + relative_rise * radio.power_w[level]
                    )
        select_level_and_tx_step(
            radio, neighbourhoods, estimates, link, interference_cost, decisions
        )
    return decisions
