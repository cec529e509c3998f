"""`random`, `round-robin`, `first-fit`, `least-loaded` and `greedy`."""

import numpy as np

from problems.arrays import Ints
from problems.settings import Settings
from problems.taskmap.observation import Window
from solvers.protocol import Context
from solvers.taskmap.options import Stepwise
from solvers.taskmap.window.construction import (
    FIRST_FIT,
    LEAST_LOADED,
    MIN_COST,
    complete_assignment,
)
from solvers.taskmap.window.mapping import make_empty_assignment
from solvers.taskmap.window.subproblem import Action, Subproblem, WindowSolver


class Random:
    """Assigns each task to a uniformly random node that is up, regardless of capacity."""

    def __init__(self, options: Settings, context: Context) -> None:
        self.rng = context.rng

    def select_nodes(self, task_count: int, node_count: int) -> Ints:
        """Return [task_count] node indices below `node_count`."""
        return self.rng.integers(node_count, size=(task_count,))

    def act(self, observation: Window, deadline: float) -> Action:
        """Return nodes for every offered request, or reject all if no node is up."""
        up_nodes = np.flatnonzero(observation.up)
        if not len(up_nodes):
            return dict.fromkeys(observation.offers)
        return {
            index: up_nodes[self.select_nodes(len(request.tasks), len(up_nodes))]
            for index, request in observation.offers.items()
        }


class RoundRobin(Random):
    """Assigns tasks cyclically to the nodes that are up, regardless of capacity."""

    assigned_count = 0

    def select_nodes(self, task_count: int, node_count: int) -> Ints:
        """Return the next `task_count` indices of the cycle over `node_count` nodes."""
        self.assigned_count += task_count
        return np.arange(self.assigned_count - task_count, self.assigned_count) % node_count


class Greedy(WindowSolver[Stepwise]):
    """Assigns one task after another to the node where it adds the minimum cost."""

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return the greedy solution [task], without requests that are cheaper to reject."""
        problem = subproblem.full_problem
        solution = complete_assignment(problem, MIN_COST, make_empty_assignment(problem))
        return subproblem.reject_unprofitable(solution)


class FirstFit(WindowSolver[Stepwise]):
    """Assigns each task to the first node where it fits, regardless of costs."""

    rule = FIRST_FIT

    def __init__(self, options: Settings, context: Context) -> None:
        super().__init__(Stepwise(myopic=True), context)

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return `rule`'s solution [task], which rejects a request only if a task fits no node."""
        problem = subproblem.full_problem
        return complete_assignment(problem, self.rule, make_empty_assignment(problem))


class LeastLoaded(FirstFit):
    """Assigns each task to the least utilised node where it fits, regardless of costs."""

    rule = LEAST_LOADED
