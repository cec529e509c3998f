"""`convex`: successive convex approximation of the powers, alternating with lobes and admission.

The approximation of the rate is that of SCALE (Papandriopoulos and Evans, IEEE Transactions on
Information Theory 2009).
"""

import math
import time
from functools import lru_cache

import cvxpy as cp
import numpy as np

from problems.arrays import Floats, Ints
from problems.mdrs.observation import Slot
from solvers.common.cones import solve_convex
from solvers.mdrs import options
from solvers.mdrs.slot.couplings import Couplings, compute_emitted_interference
from solvers.mdrs.slot.objective import StepObjective, compute_separable_values
from solvers.mdrs.slot.rounding import round_powers
from solvers.mdrs.slot.schedule import Schedule, make_silent_schedule, select_min_leakage_beams
from solvers.mdrs.slot.solver import SlotSolver, select_best_action
from solvers.protocol import Context, get_work_limit

SHORTFALL_PENALTY = 1.5
"""The cost of missing the minimum SINR, relative to the best link's gain from the same amount."""
ADMISSION_ITERATIONS = 6
"""Each iteration removes at least 1 / this of the number of links below the minimum SINR."""
MIN_RELATIVE_INTERFERENCE = 1e-20
"""The floor of a sender's interference, relative to the noise, since a gain of 0 has no
logarithm."""


class Convex(SlotSolver[options.Convex]):
    """Alternates beam selection, a convex program for the powers, and removal of the weakest
    links."""

    def __init__(self, options: options.Convex, context: Context) -> None:
        super().__init__(options, context)
        self.get_program = lru_cache(maxsize=12)(PowerProgram)

    def solve(
        self, slot: Slot, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Ints:
        """Return the best rounded action [links, 3] over the iterations."""
        radio = couplings.radio
        queue = couplings.queue
        best = make_silent_schedule(couplings)
        best_value = 0.0
        min_sinr = radio.sinr_thresholds[1]
        reachable = (
            couplings.signal.max(axis=1) * radio.power_w[-1] / best.min_interference >= min_sinr
        )
        admitted = np.flatnonzero(reachable & (queue > 0))
        weight = _compute_packet_weights(objective, couplings, admitted)
        power_w = np.zeros(len(queue))
        power_w[admitted] = radio.power_w[-1]
        sinr = np.full(len(queue), min_sinr)
        tx_beam = _build_steered_schedule(couplings, power_w).tx_beam
        start = round_powers(couplings, objective, power_w, tx_beam, deadline)[0]
        iteration_count = get_work_limit(self.options.rounds, deadline)
        for iteration in range(iteration_count):
            if not len(admitted) or time.monotonic() >= deadline:
                break
            tx_beam, cross, noise = _select_beams(couplings, power_w, admitted)
            signal = couplings.signal[admitted, tx_beam[admitted]]
            solved_w = self.get_program(len(admitted)).solve_powers(
                couplings, admitted, signal, cross, noise, weight, sinr[admitted], deadline
            )
            if solved_w is None:
                break
            power_w[admitted] = solved_w
            sinr[admitted] = signal * solved_w / (noise + solved_w @ cross)
            schedule, value = round_powers(couplings, objective, power_w, tx_beam, deadline)
            violation_count = np.count_nonzero(sinr[admitted] < 0.99 * min_sinr)
            if value > best_value:
                best = schedule
                best_value = value
            elif not violation_count:
                break
            # Remove enough of the weakest links for the remaining iterations to reach feasibility.
            removal_count = max(
                1,
                math.ceil(violation_count / min(iteration_count - iteration, ADMISSION_ITERATIONS)),
            )
            order = np.argsort(np.log(sinr[admitted] / min_sinr) + weight[admitted] / 4)
            power_w[admitted[order[:removal_count]]] = 0
            admitted = np.sort(admitted[order[removal_count:]])
        return select_best_action(couplings, objective, best, start)


def _compute_packet_weights(
    objective: StepObjective, couplings: Couplings, admitted: Ints
) -> Floats:
    """Return [links] the objective's slope per packet, with every admitted link at the minimum
    rate. The slopes are normalised to the range 0.01 to 1."""
    radio = couplings.radio
    min_rate_packets = (
        np.searchsorted(radio.sinr_thresholds, radio.sinr_thresholds[1], side="right") - 1
    )
    reference_sent = np.zeros_like(couplings.queue)
    reference_sent[admitted] = np.minimum(couplings.queue[admitted], min_rate_packets)
    values = compute_separable_values(objective, reference_sent, couplings.queue)
    utility = values[np.arange(len(reference_sent)), reference_sent] / np.maximum(reference_sent, 1)
    return np.maximum(utility / max(utility.max(), 1e-9), 0.01)


def _build_steered_schedule(couplings: Couplings, power_w: Floats) -> Schedule:
    """Return the schedule whose levels reach `power_w` [links], with the lobes steered away from
    the other links."""
    schedule = make_silent_schedule(couplings)
    levels = np.searchsorted(couplings.radio.power_w, power_w * 0.999)
    schedule.level[:] = np.minimum(levels, len(couplings.radio.power_w) - 1)
    select_min_leakage_beams(couplings, schedule)
    return schedule


def _select_beams(
    couplings: Couplings, power_w: Floats, admitted: Ints
) -> tuple[Ints, Floats, Floats]:
    """Return the transmit beams [links] for `power_w`, and for the `admitted` links the resulting
    gains [source, receiver] and noise."""
    schedule = _build_steered_schedule(couplings, power_w)
    rx_beam = schedule.interference.argmin(axis=1)[admitted]
    cross = np.array(
        [
            compute_emitted_interference(couplings, j, schedule.tx_beam[j])[admitted, rx_beam]
            for j in admitted
        ]
    )
    return schedule.tx_beam, cross, couplings.noise[admitted, rx_beam]


class PowerProgram:
    """The power program for `link_count` links, in logarithms. It is parametrised, so that CVXPY
    canonicalises it only once."""

    def __init__(self, link_count: int) -> None:
        self.log_power = cp.Variable(link_count)
        log_sinr = cp.Variable(link_count)
        self.log_gain_ratio, self.slope, self.log_target_sinr = map(
            cp.Parameter, ((link_count, link_count), link_count, link_count)
        )
        self.log_min_sinr, self.log_min_power, self.log_max_power = (
            cp.Parameter() for _ in range(3)
        )
        # The noise and each interferer take a fraction of what the SINR allows; these sum to 1.
        # They are [receiver, source], with the noise on the diagonal.
        sources = cp.multiply(1 - np.eye(link_count), self.log_power[None, :])
        fractions = cp.exp((log_sinr - self.log_power)[:, None] + sources + self.log_gain_ratio)
        objective = self.slope @ log_sinr - SHORTFALL_PENALTY * cp.sum(
            cp.pos(self.log_min_sinr - log_sinr)
        )
        constraints = [cp.sum(fractions, axis=1) <= 1, log_sinr <= self.log_target_sinr]
        constraints += [self.log_power >= self.log_min_power, self.log_power <= self.log_max_power]
        self.problem = cp.Problem(cp.Maximize(objective), constraints)

    def solve_powers(
        self,
        couplings: Couplings,
        admitted: Ints,
        signal: Floats,
        cross: Floats,
        noise: Floats,
        weight: Floats,
        sinr: Floats,
        deadline: float,
    ) -> Floats | None:
        """Return [admitted] the powers in watts that maximise the tangent of log(1 + SINR) in log
        SINR at `sinr`, or None if the solver fails."""
        radio = couplings.radio
        gains = np.maximum(
            cross.T + np.diag(noise), MIN_RELATIVE_INTERFERENCE * noise[:, None] / radio.power_w[-1]
        )
        self.log_gain_ratio.value = np.log(gains / signal[:, None])
        self.slope.value = weight[admitted] * sinr / (1 + sinr)
        self.log_target_sinr.value = np.log(
            np.minimum(radio.sinr_thresholds[couplings.queue[admitted]], 1e30)
        )
        self.log_min_sinr.value = np.log(radio.sinr_thresholds[1])
        self.log_min_power.value, self.log_max_power.value = np.log(radio.power_w[[1, -1]])
        return np.exp(self.log_power.value) if solve_convex(self.problem, deadline) else None
