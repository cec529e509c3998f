"""`minlp`: the paper's program for a slot on SCIP, with continuous power, rounded to levels."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyomo.environ as pyo

from problems.arrays import Floats, Ints
from problems.mdrs.observation import Slot
from solvers.common.mip import Program, drop_small_coefficients
from solvers.common.nonlinear import NonlinearEngine
from solvers.common.scip import LIGHT_ROOT
from solvers.common.timer import PreparationTimeout
from solvers.mdrs import options
from solvers.mdrs.slot.couplings import Couplings, compute_emitted_interference
from solvers.mdrs.slot.objective import StepObjective, evaluate_objective
from solvers.mdrs.slot.rounding import round_powers
from solvers.mdrs.slot.schedule import (
    Schedule,
    build_action,
    build_greedy_schedule,
    make_silent_schedule,
)
from solvers.mdrs.slot.solver import MAX_MODEL_GROWTH, SlotSolver, restrict_beams


class Minlp(SlotSolver[options.Minlp]):
    """Solves the slot's MINLP from the greedy schedule, first on its beams if there are many."""

    def solve(
        self, slot: Slot, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Ints:
        """Return the best action [links, 3] of the rounded MINLP solutions and the greedy
        schedule."""
        params = self.context.params
        best = build_greedy_schedule(couplings, objective)
        packets_per_nat = params.bandwidth_mhz * params.slot_ms / params.packet_kbit / math.log(2)
        has_many_beams = np.mean([couplings.tx_count, couplings.rx_count]) > MAX_MODEL_GROWTH
        with suppress(PreparationTimeout):
            for stage in (
                [restrict_beams(best, couplings), couplings] if has_many_beams else [couplings]
            ):
                model = SlotProgram(stage, objective, packets_per_nat, deadline)
                if not model.links:
                    continue
                engine = NonlinearEngine(model.iter_nonlinear_rows)
                start = model.build_start(best)
                result = model.program.solve(engine, self.options.nodes, LIGHT_ROOT, start)
                if result.values is not None:
                    power_w, tx_beam = model.read_solution(result.values)
                    schedule, value = round_powers(couplings, objective, power_w, tx_beam, deadline)
                    if value >= evaluate_objective(objective, best.sent):
                        best = schedule
        # SCIP's bound is for continuous powers and clipped gains, and need not hold for the slot.
        self.report_proof(slot, evaluate_objective(objective, best.sent), math.inf)
        return build_action(couplings, best)


class SlotProgram:
    """The paper's program. Each (link, tx_beam) has a binary `sends` (C1, C3) and a `power` as a
    fraction of the maximum (C2). Each link has a binary for each receive step (C4) and an integer
    number of packets (16)."""

    def __init__(
        self,
        couplings: Couplings,
        objective: StepObjective,
        packets_per_nat: float,
        deadline: float,
    ) -> None:
        self.couplings = couplings
        radio = couplings.radio
        self.objective = objective
        self.packets_per_nat = packets_per_nat
        self.program = program = Program(maximise=True, deadline=deadline)
        isolated_sinr = (
            couplings.signal.max(axis=1) * radio.power_w[-1] / couplings.noise.min(axis=1)
        )
        max_packets = np.minimum(
            np.searchsorted(radio.sinr_thresholds, isolated_sinr, side="right") - 1, couplings.queue
        )
        self.links = np.flatnonzero(max_packets).tolist()
        if not self.links:
            return
        self.senders = np.array(
            [(j, tx_beam) for j in self.links for tx_beam in np.flatnonzero(couplings.signal[j])]
        )
        self.sends = program.add_variables(len(self.senders), integer=True)
        self.power = program.add_variables(len(self.senders))
        for sends, power in zip(self.sends, self.power, strict=True):
            program.add_row((power, 1), (sends, -1), high=0)
            program.add_row(
                (power, 1), (sends, -max(radio.power_w[1] / radio.power_w[-1], 1e-6)), low=0
            )
        emitted_interference = radio.power_w[-1] * np.array(
            [compute_emitted_interference(couplings, *sender) for sender in self.senders]
        )
        self.rx_beams: dict[int, Ints] = {}
        self.packets = packets = dict[int, int]()
        self._rate_variables: list[tuple[int, int, int]] = []
        bonus = []
        for link in self.links:
            packets[link] = sent = program.add_variables(
                1, high=int(max_packets[link]), integer=True
            )[0]
            self._add_link_rows(link, sent, int(max_packets[link]), emitted_interference[:, link])
            curve = objective.bonus[link, : max_packets[link] + 1]
            if curve.any():  # concave, so it is the minimum of its linear pieces
                bonus.append(program.add_variables(1, low=curve.min(), high=curve.max())[0])
                for count, slope in enumerate(drop_small_coefficients(np.diff(curve))):
                    program.add_row(
                        (bonus[-1], 1), (sent, -slope), high=curve[count] - slope * count
                    )
        program.set_objective((self._add_reward(int(max_packets.sum())), 1), (bonus, 1))

    def iter_nonlinear_rows(self, variables: list[Any]) -> Iterator[Any]:
        """Yield the rate and fairness constraints over the Pyomo `variables`."""
        for sent, total, interference in self._rate_variables:
            yield variables[sent] <= self.packets_per_nat * (
                pyo.log(variables[total]) - pyo.log(variables[interference])
            )
        if self.objective.weighs_fairness:
            count, fairness, reward, square_sum = (
                variables[index] for index in self._fairness_variables
            )
            totals = [
                (int(sent) + (variables[self.packets[j]] if j in self.packets else 0))
                / self._total_unit
                for j, sent in enumerate(self.objective.total)
            ]
            yield square_sum >= len(totals) * sum(link_total**2 for link_total in totals)
            total_sum = (int(self.objective.total.sum()) + count) / self._total_unit
            yield fairness * square_sum <= total_sum**2  # Jain's index, (18)
            yield reward <= fairness * count

    def build_start(self, schedule: Schedule) -> Floats:
        """Return [variables] the values of the integer variables that represent `schedule`."""
        values = np.zeros(self.program.size)
        link, tx_beam = self.senders.T
        values[self.sends] = (schedule.sent[link] > 0) & (schedule.tx_beam[link] == tx_beam)
        for sending_link in np.flatnonzero(schedule.sent).tolist():
            values[self.rx_beams[sending_link][schedule.interference[sending_link].argmin()]] = 1
            values[self.packets[sending_link]] = schedule.sent[sending_link]
        return values

    def read_solution(self, values: Floats) -> tuple[Floats, Ints]:
        """Return [links] the powers in watts and the transmit beams of the solution `values`."""
        chosen = values[self.sends] > 0.5
        tx_beams = make_silent_schedule(self.couplings).tx_beam
        link = self.senders[chosen, 0]
        power_w = np.zeros(len(tx_beams))
        tx_beams[link] = self.senders[chosen, 1]
        power_w[link] = values[self.power[chosen]] * self.couplings.radio.power_w[-1]
        return power_w, tx_beams

    def _add_link_rows(
        self, link: int, sent: int, max_packets: int, emitted_interference: Floats
    ) -> None:
        """Add the variables and linear rows that tie the packets variable `sent` to the link's
        SINR. Interference is in units of the maximum that the link tolerates at the minimum
        rate."""
        program = self.program
        couplings = self.couplings
        min_sinr = couplings.radio.sinr_thresholds[1]
        is_own_sender = self.senders[:, 0] == link
        unit = couplings.signal[link].max() * couplings.radio.power_w[-1] / min_sinr
        signal_fraction = (
            couplings.signal[link, self.senders[is_own_sender, 1]] / couplings.signal[link].max()
        )
        power = self.power[is_own_sender]
        signal_fraction = np.maximum(signal_fraction, 1e-6)
        noise = np.maximum(couplings.noise[link, : couplings.rx_count[link]] / unit, 1e-6)
        rx_beams = program.add_variables(len(noise), integer=True)
        interference = program.add_variables(1, low=noise.min())[0]
        self.rx_beams[link] = rx_beams
        program.add_row((rx_beams, 1), (self.sends[is_own_sender], -1), low=0, high=0)
        program.add_row((rx_beams, 1), high=1)
        program.add_row((sent, 1), (rx_beams, -max_packets), high=0)
        program.add_row(
            (power, signal_fraction), (interference, -1), (rx_beams, -1), low=-1
        )  # minimum rate, C6
        for rx_beam, capped in enumerate(
            np.minimum(noise, 2)
        ):  # any value over 1 excludes the beam
            fraction = drop_small_coefficients(
                np.minimum(emitted_interference[:, rx_beam] / unit, 1e6)
            )
            big_m = capped + sum(fraction[self.senders[:, 0] == j].max() for j in self.links)
            terms = (interference, 1), (self.power, -fraction), (rx_beams[rx_beam], -big_m)
            program.add_row(*terms, low=capped - big_m)
        total = program.add_variables(1, low=noise.min(), high=1 + min_sinr)[0]
        program.add_row(
            (total, 1), (interference, -1), (power, -min_sinr * signal_fraction), low=0, high=0
        )
        self._rate_variables.append((sent, total, interference))

    def _add_reward(self, max_packets: int) -> int:
        """Add the variables of the slot's reward, and return the index of the one to maximise."""
        program = self.program
        total = self.objective.total
        count = program.add_variables(1, high=max_packets)[0]
        program.add_row((count, 1), (list(self.packets.values()), -1), low=0, high=0)
        if not self.objective.weighs_fairness:
            return count
        fairness = program.add_variables(1)[0]
        reward = program.add_variables(1, high=max_packets)[0]
        self._fairness_variables = (
            count,
            fairness,
            reward,
            program.add_variables(1, high=4 * len(total))[0],
        )
        self._total_unit = float(total.sum() + max_packets / 2)
        return reward
