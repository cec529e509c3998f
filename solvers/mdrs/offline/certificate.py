"""A certified bound on a whole frame, by Lagrangian relaxation (Fisher, Management Science 1981).

docs/bounds.md has the proof.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline

INFLECTION = 1 / math.sqrt(3)
"""1 / (1 + y²) is concave below this y, and convex above."""

GRID_SIZE = 512
MAX_SLOPE = 0.65
"""1 / (1 + y²) falls with a slope of at most 3√3 / 8 = 0.6496, at INFLECTION."""

STEP_SIZES = np.array([0.02, 0.006, 0.006])
FIRST_MOMENT_RATE = 0.3
SECOND_MOMENT_RATE = 0.05
"""Adam's settings (Kingma and Ba, ICLR 2015): steps for m, e and λ, then 1 - β₁ and 1 - β₂."""


def _tabulate_peaks() -> tuple[Floats, Floats]:
    """For evenly spaced slopes r, return the y up to `INFLECTION` that maximises 1 / (1 + y²) + r
    y, and an upper bound on that maximum, which is convex in r and so lies below its chords."""
    slope = np.linspace(0, MAX_SLOPE, GRID_SIZE + 1)
    low = np.zeros_like(slope)
    high = np.full_like(slope, INFLECTION)
    for _ in range(50):
        y = (low + high) / 2
        rising = slope > 2 * y / (1 + y**2) ** 2
        low = np.where(rising, y, low)
        high = np.where(rising, high, y)
    return y, 1 / (1 + y**2) + slope * y + 1e-12


_PEAK_SPREAD, _PEAK_VALUE = _tabulate_peaks()


class Multipliers(NamedTuple):
    """The Lagrange multipliers, with the symbols of docs/bounds.md."""

    packet_price: Floats
    """[slots] m, on every packet of a slot."""
    deviation_price: Floats
    """[slots, links] e, on the packets sent so far; each row sums to 0."""
    arrival_price: Floats
    """[slots, links] λ ≥ 0, on sending more so far than has arrived."""

    def compute_packet_weights(self) -> Floats:
        """Return [slots, links] w, the weight of a packet in its slot's subproblem."""
        return (
            self.packet_price[:, None]
            + (self.deviation_price - self.arrival_price)[::-1].cumsum(axis=0)[::-1]
        )


@njit_inline
def _maximise_over_spread(
    packets: int, spread_weight: float, max_spread: float
) -> tuple[float, float]:
    """Return an upper bound on packets / (1 + y²) + spread_weight × y for y from 0 to `max_spread`,
    and the maximising y."""
    best_value = packets / (1 + max_spread**2) + spread_weight * max_spread
    best_spread = max_spread
    if spread_weight < MAX_SLOPE * packets:
        position = spread_weight / packets * (GRID_SIZE / MAX_SLOPE)
        index = int(position)
        if _PEAK_SPREAD[index] < max_spread:
            peak = packets * (
                _PEAK_VALUE[index]
                + (position - index) * (_PEAK_VALUE[index + 1] - _PEAK_VALUE[index])
            )
            if peak > best_value:
                best_value = peak
                best_spread = min(_PEAK_SPREAD[index], max_spread)
    return best_value, best_spread


@njit_cached
def compute_max_spreads(cumulative_arrivals: Ints, max_packets: Ints) -> Floats:
    """Return [slots, total] the maximum spread y of any totals within `cumulative_arrivals` [slots,
    links], or -1 if there are none. Filling the links with the most arrivals first maximises the
    sum of squares."""
    slot_count, link_count = cumulative_arrivals.shape
    max_spread = np.full((slot_count, max_packets.sum() + 1), -1.0)
    for slot in range(slot_count):
        max_spread[slot, 0] = total = 0
        squares = 0.0
        for limit in np.sort(cumulative_arrivals[slot])[::-1]:
            for count in range(min(limit, max_packets[: slot + 1].sum() - total)):
                total += 1
                squares = squares + 2 * count + 1
                max_spread[slot, total] = math.sqrt(max(link_count * squares / total**2 - 1, 0.0))
    return max_spread


@njit_cached
def optimise_totals(
    packet_price: Floats, spread_weight: Floats, max_spread: Floats, max_packets: Ints
) -> tuple[float, Ints, Floats]:
    """Solve the dynamic program over the cumulative packets. Return its value, and [slots] the
    packets and the spread y of each slot."""
    slot_count, total_count = max_spread.shape
    value = np.full((slot_count + 1, total_count), -np.inf)
    choice = np.zeros((slot_count, total_count), np.int64)
    value[0, 0] = 0
    for slot in range(slot_count):
        for total in range(total_count):
            if max_spread[slot, total] < 0:
                break
            best = -np.inf
            chosen = 0
            for packets in range(min(max_packets[slot], total) + 1):
                gain = _maximise_over_spread(
                    packets, spread_weight[slot] * total, max_spread[slot, total]
                )[0]
                gain += value[slot, total - packets] - packet_price[slot] * packets
                if gain > best:
                    best = gain
                    chosen = packets
            value[slot + 1, total] = best
            choice[slot, total] = chosen
    total = int(value[slot_count].argmax())
    sent = np.zeros(slot_count, np.int64)
    spread = np.zeros(slot_count)
    for slot in range(slot_count - 1, -1, -1):
        sent[slot] = choice[slot, total]
        spread[slot] = _maximise_over_spread(
            sent[slot], spread_weight[slot] * total, max_spread[slot, total]
        )[1]
        total -= sent[slot]
    return value[slot_count].max(), sent, spread


class Certificate:
    """The Lagrangian bound of a frame with `arrivals` [slots, links] and the proven limits
    `max_packets` [slots] on each slot's packets."""

    def __init__(self, arrivals: Ints, max_packets: Ints, weighs_fairness: bool) -> None:
        self.cumulative_arrivals = arrivals.cumsum(axis=0)
        self.max_packets = max_packets
        self.weighs_fairness = weighs_fairness
        self.max_spread = compute_max_spreads(self.cumulative_arrivals, max_packets)

    def compute_remainder(self, multipliers: Multipliers) -> tuple[float, Ints, Floats]:
        """Return the bound less Σ wₖ·sₖ, and the Sₖ [slots] and deviations δ [slots, links] that
        attain it."""
        constant = float((multipliers.arrival_price * self.cumulative_arrivals).sum())
        if not self.weighs_fairness:  # then m stays 1 and e stays 0
            return constant, self.max_packets, multipliers.deviation_price
        norm = np.linalg.norm(multipliers.deviation_price, axis=1)
        sqrt_links = math.sqrt(self.cumulative_arrivals.shape[1])
        value, sent, spread = optimise_totals(
            multipliers.packet_price, norm / sqrt_links, self.max_spread, self.max_packets
        )
        deviation_scale = sent.cumsum() * spread / sqrt_links / np.maximum(norm, 1e-300)
        return constant + value, sent, -multipliers.deviation_price * deviation_scale[:, None]

    def optimise_multipliers(
        self,
        sent: Ints,
        solve_slots: Callable[[Floats], Ints],
        iteration_count: int,
        deadline: float,
    ) -> Multipliers:
        """Return multipliers from Adam on subgradients, starting at the objective's slopes at the
        packets `sent` [slots, links].

        `solve_slots` maps weights to good packets [slots, links]. It need not be exact, since any
        multipliers give a valid bound.
        """
        cumulative = sent.cumsum(axis=0)
        total_sum, square_sum = (
            np.maximum(moment.sum(axis=1, keepdims=True), 1)
            for moment in (cumulative, cumulative**2.0)
        )
        fairness = total_sum**2 / square_sum / sent.shape[1]
        deviation_price = -sent.sum(axis=1, keepdims=True) * fairness * cumulative / square_sum
        multipliers = Multipliers(
            fairness[:, 0],
            deviation_price - deviation_price.mean(axis=1, keepdims=True),
            np.zeros(sent.shape),
        )
        if not self.weighs_fairness:
            multipliers = Multipliers(
                np.ones(len(sent)), 0 * deviation_price, multipliers.arrival_price
            )
        step_sizes = STEP_SIZES * [self.weighs_fairness, self.weighs_fairness, 1]
        first_moments = [np.zeros_like(multiplier) for multiplier in multipliers]
        second_moments = [np.zeros_like(multiplier) for multiplier in multipliers]
        best = multipliers
        min_value = np.inf
        start_time = time.monotonic()
        for iteration in range(iteration_count):
            remaining_fraction = 1 - max(
                iteration / iteration_count,
                (time.monotonic() - start_time) / (deadline - start_time),
            )
            if remaining_fraction <= 0 or deadline < start_time:
                break
            weights = multipliers.compute_packet_weights()
            slot_packets = solve_slots(weights)
            value, packets, deviations = self.compute_remainder(multipliers)
            value += (weights * slot_packets).sum()
            # Early values are too low, as `solve_slots` has few solutions; later ones replace them.
            if value < min_value or remaining_fraction > 0.3:
                best = multipliers
                min_value = value
            cumulative = slot_packets.cumsum(axis=0)
            subgradients: tuple[np.ndarray, ...] = (
                slot_packets.sum(axis=1) - packets,
                cumulative - cumulative.mean(axis=1, keepdims=True) - deviations,
                self.cumulative_arrivals - cumulative,
            )
            updated = []
            for index, subgradient in enumerate(subgradients):
                first_moments[index] += FIRST_MOMENT_RATE * (subgradient - first_moments[index])
                second_moments[index] += max(SECOND_MOMENT_RATE, 1 / (iteration + 1)) * (
                    subgradient**2 - second_moments[index]
                )
                change = (
                    step_sizes[index]
                    * remaining_fraction**2
                    * first_moments[index]
                    / (np.sqrt(second_moments[index]) + 1)
                )
                updated.append(multipliers[index] - change)
            multipliers = Multipliers(
                updated[0], updated[1] - updated[1].mean(axis=1, keepdims=True), updated[2].clip(0)
            )
        return best
