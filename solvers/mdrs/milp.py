"""`milp`: a slot as a mixed-integer linear program on SCIP."""

import math
from contextlib import suppress

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.mdrs.observation import Slot
from solvers.common.mip import Program, drop_small_coefficients
from solvers.common.scip import BARE_ROOT, build_no_heuristics_options, solve_with_scip
from solvers.common.timer import PreparationTimeout
from solvers.mdrs import options
from solvers.mdrs.slot.couplings import Couplings, compute_emitted_interference
from solvers.mdrs.slot.objective import StepObjective, compute_separable_values, evaluate_objective
from solvers.mdrs.slot.schedule import (
    Schedule,
    build_greedy_schedule,
    make_silent_schedule,
    rebuild_schedule,
)
from solvers.mdrs.slot.solver import (
    MAX_MODEL_GROWTH,
    SlotSolver,
    restrict_beams,
    select_best_action,
)
from solvers.protocol import get_work_limit

MAX_CLIQUE_ROWS = 8
"""The maximum number of rows for the conflicts of one link's sender with another's receiver."""

MAX_BUDGET_FRACTION = 1.001
"""A sender that alone exceeds a budget is clipped to this multiple of it, which keeps big-M
small."""

BINARIES_PER_NODE = 5
"""The model with all beams is solved only if the budget has a node for this many binaries."""

SCIP_OPTIONS = {
    **BARE_ROOT,
    **build_no_heuristics_options(),
    "numerics/feastol": 1e-8,
    "lp/scaling": 0,
    # Every dive continues to a leaf. Otherwise 20 links can exhaust the nodes with no solution.
    "nodeselection/estimate/minplungedepth": 1000,
    "nodeselection/estimate/maxplungedepth": 1000,
}


class Milp(SlotSolver[options.Milp]):
    """Solves the slot's MILP, first on the greedy schedule's beams if the full model is large."""

    def solve(
        self, slot: Slot, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Ints:
        """Return the best action [links, 3] of the MILP solutions and the greedy schedule."""
        start = build_greedy_schedule(couplings, objective)
        values = compute_separable_values(objective, start.sent, couplings.queue)
        restricted = restrict_beams(start, couplings)
        size = _count_modes(couplings, values)
        stages = [couplings]
        candidates = list[Schedule]()
        if size > MAX_MODEL_GROWTH * _count_modes(restricted, values):
            affordable = size <= BINARIES_PER_NODE * get_work_limit(self.options.nodes, deadline)
            stages = [restricted, couplings] if affordable else [restricted]
        bound = np.inf
        with suppress(PreparationTimeout):
            for stage in stages:
                model = SlotModel(stage, values, deadline)
                is_exact = stage is couplings and not objective.weighs_fairness
                if not len(model.senders):
                    bound = 0.0 if is_exact else bound
                    continue
                result = model.program.solve(solve_with_scip, self.options.nodes, SCIP_OPTIONS)
                if result.values is not None:
                    link, level, tx_beam = model.senders[
                        result.values[model.sender_variables] > 0.5
                    ].T
                    schedule = make_silent_schedule(couplings)
                    candidates.append(schedule)
                    schedule.level[link] = level
                    schedule.tx_beam[link] = tx_beam
                    rebuild_schedule(couplings, schedule)
                bound = result.bound if is_exact else bound
        self.report_proof(
            slot,
            max(evaluate_objective(objective, schedule.sent) for schedule in (*candidates, start)),
            bound,
        )
        return select_best_action(couplings, objective, *candidates, start)


def _count_modes(couplings: Couplings, values: Floats) -> int:
    """Return the number of transmission modes over all links; these are most of the binaries."""
    return sum(len(_list_modes(couplings, values, link)[0]) for link in range(len(values)))


class SlotModel:
    """The MILP of a slot with the separable `values` [links, count]. It has a binary for each
    sender (link, level, tx_beam) and for each mode (link, signal, rx_beam, packets)."""

    def __init__(self, couplings: Couplings, values: Floats, deadline: float) -> None:
        self.program = program = Program(maximise=True, deadline=deadline)
        links = range(len(couplings.queue))
        modes = [_list_modes(couplings, values, link) for link in links]
        power_w = couplings.radio.power_w
        received = power_w[:, None] * couplings.signal[:, None]
        useful = [
            np.isin(signals, link_modes[0])
            for signals, link_modes in zip(received, modes, strict=True)
        ]
        self.senders = np.argwhere(useful)
        if not len(self.senders):
            return
        # Once the senders are fixed little is left to choose, so branching on them finds solutions.
        self.sender_variables = program.add_variables(
            len(self.senders), integer=True, branch_first=True
        )
        self.sender_link, levels, _ = self.senders.T
        received = received[*self.senders.T]
        interference = np.array(
            [compute_emitted_interference(couplings, j, tx_beam) for j, _, tx_beam in self.senders]
        )
        interference *= power_w[levels, None, None]
        objective_terms = []
        for link in np.unique(self.sender_link):
            signal, rx_beam, packets, budget = modes[link]
            is_own_sender = self.sender_link == link
            mode_variables = program.add_variables(len(signal), integer=True)
            objective_terms.append((mode_variables, drop_small_coefficients(values[link, packets])))
            program.add_row((self.sender_variables[is_own_sender], 1), high=1)
            distinct_signals = np.unique(signal)[:, None]
            terms = (
                (mode_variables, signal == distinct_signals),
                (
                    self.sender_variables[is_own_sender],
                    -1 * (received[is_own_sender] == distinct_signals),
                ),
            )
            program.add_rows(*terms, low=0, high=0)
            for beam in np.unique(rx_beam):
                uses_beam = rx_beam == beam
                self._add_interference_row(
                    interference[:, link, beam], mode_variables[uses_beam], budget[uses_beam]
                )
            self._add_clique_rows(interference[:, link, rx_beam] > budget, mode_variables)
        program.set_objective(*objective_terms)

    def _add_interference_row(
        self, interference: Floats, mode_variables: Ints, budget: Floats
    ) -> None:
        """Add a big-M row that limits a receive beam's `interference` [senders] to the `budget`
        [modes] of the selected mode."""
        fraction = drop_small_coefficients(
            np.minimum(interference / budget.max(), MAX_BUDGET_FRACTION)
        )
        max_fraction = np.zeros(self.sender_link.max() + 1)
        np.maximum.at(max_fraction, self.sender_link, fraction)
        big_m = drop_small_coefficients(np.maximum(max_fraction.sum() - budget / budget.max(), 0))
        self.program.add_row(
            (self.sender_variables, fraction), (mode_variables, big_m), high=max_fraction.sum()
        )

    def _add_clique_rows(self, violates: Bools, mode_variables: Ints) -> None:
        """Add clique rows from `violates` [sender, mode]: whether that sender alone exceeds the
        budget.

        Of the modes that a sender violates, and its link's senders that violate all of those, at
        most one is selected. `_add_interference_row` implies this, but not for fractional
        solutions.
        """
        for source in np.unique(self.sender_link[violates.any(axis=1)]):
            is_source_sender = self.sender_link == source
            violated = violates[is_source_sender]
            counts, representatives = np.unique(violated.sum(axis=1), return_index=True)
            representatives = representatives[counts > 0][::-1]
            cliques = violated[
                representatives[:: math.ceil(len(representatives) / MAX_CLIQUE_ROWS)]
            ]
            violates_all = (violated >= cliques[:, None]).all(axis=2)
            self.program.add_rows(
                (mode_variables, cliques),
                (self.sender_variables[is_source_sender], violates_all),
                high=1,
            )


def _list_modes(
    couplings: Couplings, values: Floats, link: int
) -> tuple[Floats, Ints, Ints, Floats]:
    """Return the link's useful transmission modes as four arrays [modes]: signal, receive beam,
    packets and interference budget."""
    radio = couplings.radio
    queue = couplings.queue[link]
    required_sinr = np.append(radio.sinr_thresholds[: queue + 1], np.inf)
    counts = np.flatnonzero(
        (required_sinr[1:] > required_sinr[:-1]) & (values[link, : queue + 1] > 0)
    )
    signals = np.unique(np.outer(radio.power_w[1:], couplings.signal[link]))
    budget = signals[:, None, None] / required_sinr[counts] - couplings.noise[link, :, None]
    signal_index, rx_beam, count_index = np.nonzero(budget > 0)
    return (
        signals[signal_index],
        rx_beam,
        counts[count_index],
        budget[signal_index, rx_beam, count_index],
    )
