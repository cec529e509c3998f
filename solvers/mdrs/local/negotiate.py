"""`negotiate`: best response to the neighbours' announcements, over several communication rounds.

Only a random subset of the links responds in each round, so that two competitors rarely yield at
once (the distributed stochastic algorithm).
"""

import math

import numpy as np

from problems.arrays import Bools, Floats
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.channel import RX_END, TX_END
from problems.mdrs.dynamics import LEVEL, RX_STEP, TX_STEP
from problems.mdrs.observation import LocalObservation
from problems.mdrs.radio import Radio
from solvers.mdrs.local import options as settings
from solvers.mdrs.local.best_response import BestResponse
from solvers.mdrs.local.neighbourhood import Neighbourhoods
from solvers.mdrs.local.utility import (
    Decisions,
    LinkEstimates,
    compute_expected_value,
    compute_signal,
    select_level_and_tx_step,
    select_rx_step,
)

INTERFERENCE, BACKGROUND, SPACING, CURVE = range(3, 7)
"""A message is a link's tentative action, followed by: its expected noise and interference; the
same if its neighbours were silent; and a curve of its action's utility at an interference of
BACKGROUND × exp(n × SPACING), for n below CURVE_POINTS. At n = CURVE_POINTS the utility is 0."""
CURVE_POINTS = 6
MESSAGE_WIDTH = CURVE + CURVE_POINTS


class Negotiate(BestResponse[settings.Negotiate]):
    """`negotiate`: refines the decisions of `best-response` by exchanging messages."""

    load_exponent = 0.5

    def compute_decisions(
        self,
        observation: LocalObservation,
        neighbourhoods: Neighbourhoods,
        estimates: LinkEstimates,
    ) -> Decisions:
        """Return each link's decision after `rounds` communication rounds."""
        options = self.options
        decisions = super().compute_decisions(observation, neighbourhoods, estimates)
        state = self.radio, neighbourhoods, estimates, decisions
        radiated = self.assumed_w * self.get_assumed_gain(neighbourhoods.lobe[:, TX_END])
        response_probabilities = np.linspace(
            options.last_share, options.first_share, options.rounds
        )[::-1]
        samples = self.context.rng.random((options.rounds, len(decisions.action)))
        messages = np.empty((len(decisions.action), MESSAGE_WIDTH))
        unknown_fraction = options.doubt
        _write_messages(*state, options.hope, 1.0, messages)
        for responds in samples < response_probabilities[:, None]:
            inbox = self.context.exchange(messages)
            _update_decisions(*state, inbox, responds, radiated, options.courtesy, unknown_fraction)
            _write_messages(*state, options.hope, unknown_fraction, messages)
        return decisions


@njit_no_refcount
def _write_messages(
    radio: Radio,
    neighbourhoods: Neighbourhoods,
    estimates: LinkEstimates,
    decisions: Decisions,
    silent_weight: float,
    unknown_fraction: float,
    messages: Floats,
) -> None:
    """Write each link's message into `messages` [links, MESSAGE_WIDTH]. A silent link announces
    `silent_weight` times its utility at full power."""
    for link in range(len(messages)):
        action = decisions.action[link]
        message = messages[link]
        far_interference = estimates.far_interference[link]
        for column in range(3):
            message[column] = action[column]
        level = action[LEVEL] if action[LEVEL] else len(radio.power_w) - 1
        signal = compute_signal(radio, neighbourhoods, link, level, action)
        noise = 1 + neighbourhoods.jamming[link, action[RX_STEP] + radio.beam_steps]
        background = noise + far_interference
        outage_interference = (
            signal / radio.sinr_thresholds[1] / (1 - estimates.staleness) + far_interference
        )
        message[INTERFERENCE] = (
            decisions.known_interference[link] + decisions.unknown_interference[link]
        )
        message[BACKGROUND] = background
        message[SPACING] = math.log(max(outage_interference / background, 2.0)) / CURVE_POINTS
        value = estimates.value[link]
        queue = estimates.queue[link]
        for point in range(CURVE_POINTS):
            interference = background * math.exp(point * message[SPACING])
            known_interference = (noise + (interference - background) * (1 - unknown_fraction)) * (
                1 - estimates.staleness
            )
            unknown_interference = max(interference - known_interference, 0.0)
            utility = compute_expected_value(
                radio,
                value,
                queue,
                signal,
                known_interference,
                unknown_interference,
                estimates.certainty,
            )
            message[CURVE + point] = utility if action[LEVEL] else silent_weight * utility


@njit_inline
def _interpolate_utility(message: Floats, interference: float) -> float:
    """Return the utility that the curve in `message` gives at `interference`, interpolated linearly
    in its logarithm."""
    position = math.log(interference / message[BACKGROUND]) / message[SPACING]
    if position >= CURVE_POINTS:
        return 0.0
    point = int(position)
    next_utility = message[CURVE + point + 1] if point + 1 < CURVE_POINTS else 0.0
    return message[CURVE + point] + (position - point) * (next_utility - message[CURVE + point])


@njit_cached
def _update_decisions(
    radio: Radio,
    neighbourhoods: Neighbourhoods,
    estimates: LinkEstimates,
    decisions: Decisions,
    inbox: Floats,
    responds: Bools,
    radiated: Floats,
    loss_weight: float,
    unknown_fraction: float,
) -> None:
    """Reselect every link's receive step, which affects no other link, and the level and transmit
    step of those in `responds` [links].

    `radiated` [pairs] is the link's power toward the neighbour, as counted in the neighbour's
    message; it is updated. `loss_weight` multiplies the neighbours' losses.
    """
    centre_index = radio.beam_steps
    power_w = radio.power_w
    incident = np.empty(len(radiated))
    interference_cost = np.empty((2 * centre_index + 1, len(power_w)))
    for link in range(len(inbox)):
        action = decisions.action[link]
        interference_cost.fill(0)
        for pair in range(neighbourhoods.pair_offsets[link], neighbourhoods.pair_offsets[link + 1]):
            message = inbox[link, neighbourhoods.neighbour[pair]]
            lobe = neighbourhoods.lobe[pair, TX_END]
            incident[pair] = power_w[int(message[LEVEL])] * neighbourhoods.path[pair, RX_END]
            incident[pair] *= neighbourhoods.neighbour_lobe[
                pair, RX_END, int(message[TX_STEP]) + centre_index
            ]
            gain = neighbourhoods.path[pair, TX_END]
            gain *= neighbourhoods.neighbour_lobe[
                pair, TX_END, int(message[RX_STEP]) + centre_index
            ]
            other_interference = max(
                message[INTERFERENCE] - radiated[pair] * gain, message[BACKGROUND]
            )
            radiated[pair] = power_w[action[LEVEL]] * lobe[action[TX_STEP] + centre_index]
            utility = _interpolate_utility(message, other_interference)
            for step_index in range(
                len(interference_cost) if responds[link] and utility > 0 else 0
            ):
                if estimates.tx_candidates[link, step_index]:
                    for level in range(1, len(power_w)):
                        interference = other_interference + power_w[level] * lobe[step_index] * gain
                        interference_cost[step_index, level] += loss_weight * (
                            utility - _interpolate_utility(message, interference)
                        )
        select_rx_step(neighbourhoods, estimates, link, incident, unknown_fraction, decisions)
        if responds[link]:
            select_level_and_tx_step(
                radio, neighbourhoods, estimates, link, interference_cost, decisions
            )
