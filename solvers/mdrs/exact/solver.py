"""`exact`: each slot by branch and bound, from a briefly annealed incumbent."""

import math

import numpy as np

from problems.arrays import Ints
from problems.mdrs.channel import Channel
from problems.mdrs.observation import Slot
from solvers.common.random_state import RandomState, make_random_state
from solvers.mdrs import options
from solvers.mdrs.exact.branching import branch_and_bound
from solvers.mdrs.search.annealing import anneal_schedule
from solvers.mdrs.slot.couplings import Couplings
from solvers.mdrs.slot.objective import StepObjective
from solvers.mdrs.slot.schedule import Schedule, build_action, build_greedy_schedule
from solvers.mdrs.slot.solver import SlotSolver
from solvers.protocol import NO_DEADLINE, compute_phase_deadline, get_work_limit

MAX_EXACT_LINKS = 12
"""`solve_within_budget` uses branch and bound up to this many links."""
START_LINKS = 24
"""The incumbent is annealed for min(links, this)⁴ / 8 moves."""
START_TIME_FRACTION = 0.3
"""The maximum fraction of the time to the deadline for that annealing."""
MOVES_PER_S = 4e6
"""The approximate annealing speed, which converts the incumbent's moves to seconds."""


def solve_with_proof(
    couplings: Couplings,
    channel: Channel,
    objective: StepObjective,
    nodes: int,
    deadline: float,
    random_state: RandomState,
    start: Schedule | None = None,
) -> tuple[Ints, float, float]:
    """Anneal `start` (by default the greedy schedule) briefly, then run branch and bound. Return
    the best action [links, 3], its value and an upper bound on any action's value."""
    start = start or build_greedy_schedule(couplings, objective)
    moves = math.ceil(min(len(couplings.queue), START_LINKS) ** 4 / 8)
    phase_deadline = deadline
    if deadline != NO_DEADLINE:
        phase_deadline = min(
            compute_phase_deadline(deadline, START_TIME_FRACTION),
            compute_phase_deadline(deadline, 0) + moves / MOVES_PER_S,
        )
    anneal_schedule(couplings, objective, start, moves, phase_deadline, random_state, 1.0)
    nodes = get_work_limit(nodes, deadline)
    return branch_and_bound(couplings, channel, objective, start, nodes, deadline)[:3]


def solve_within_budget(
    slot: Slot,
    couplings: Couplings,
    objective: StepObjective,
    nodes: int,
    deadline: float,
    rng: np.random.Generator,
    start: Schedule | None = None,
) -> Ints:
    """Return an action [links, 3] by branch and bound up to `MAX_EXACT_LINKS` links, and above that
    by annealing with `nodes` moves."""
    start = start or build_greedy_schedule(couplings, objective)
    random_state = make_random_state(rng)
    if len(slot.queue) <= MAX_EXACT_LINKS:
        result = solve_with_proof(
            couplings, slot.channel, objective, nodes, deadline, random_state, start
        )
        return result[0]
    anneal_schedule(couplings, objective, start, nodes, deadline, random_state, 1.0)
    return build_action(couplings, start)


class Exact(SlotSolver[options.Exact]):
    """`exact`: maximises the step objective of each slot, and reports the proven gap."""

    def solve(
        self, slot: Slot, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Ints:
        """Return the best action [links, 3] that branch and bound finds within the budget."""
        random_state = make_random_state(self.context.rng)
        action, value, bound = solve_with_proof(
            couplings, slot.channel, objective, self.options.nodes, deadline, random_state
        )
        self.report_proof(slot, value, bound)
        return action
