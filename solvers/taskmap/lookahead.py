"""`lookahead`: the window's placement is annealed together with those of sampled arrivals."""

from itertools import compress

import numpy as np

from problems.arrays import Bools, Ints
from problems.taskmap.dynamics import UNASSIGNED
from problems.taskmap.workload import generate_requests
from solvers.common.random_state import make_random_state
from solvers.protocol import compute_phase_deadline, get_work_limit
from solvers.taskmap import options
from solvers.taskmap.search.annealing import anneal_assignment
from solvers.taskmap.search.solver import search_subproblem
from solvers.taskmap.window.construction import MIN_COST, complete_assignment
from solvers.taskmap.window.mapping import (
    MappingProblem,
    Periods,
    build_mapping_problem,
    make_empty_assignment,
)
from solvers.taskmap.window.subproblem import Subproblem, WindowSolver, predict_usage

MOVES_PER_EFFORT = 4
"""Annealing moves per task for each unit of the option `effort`."""
INITIAL_SEARCH_FRACTION = 0.25
"""The fraction of the time for a search of the current window alone."""


class Lookahead(WindowSolver[options.Lookahead]):
    """The policy that optimises each window over sampled future arrivals."""

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return `search`'s solution [task], annealed jointly with the sampled futures."""
        effort = self.options.effort
        rng = self.context.rng
        depth = min(self.options.depth, self.observation.windows - 1 - self.observation.window)
        search_deadline = compute_phase_deadline(deadline, INITIAL_SEARCH_FRACTION if depth else 1)
        solution = search_subproblem(
            subproblem, effort, search_deadline, rng, self.report_incumbent
        )
        accepted = subproblem.get_acceptance(solution)
        if not depth or not accepted.any():
            return solution
        problem = self._sample_joint_problem(subproblem, accepted, depth)
        current_nodes = solution[solution != UNASSIGNED]
        start = make_empty_assignment(problem)
        start[: len(current_nodes)] = current_nodes
        start = complete_assignment(problem, MIN_COST, start)
        max_moves = get_work_limit(MOVES_PER_EFFORT * effort * len(start), deadline)
        assignment, _ = anneal_assignment(
            problem, start, max_moves, deadline, make_random_state(rng)
        )
        return subproblem.expand_assignment(accepted, assignment[: len(current_nodes)])

    def _sample_joint_problem(
        self, subproblem: Subproblem, accepted: Bools, depth: int
    ) -> MappingProblem:
        """Return the problem of the `accepted` requests, followed by those of sampled futures.

        Period 0 is this window; then come `depth` periods for each future.
        """
        observation = self.observation
        future_count = self.options.futures
        offsets = np.append(0, np.tile(np.arange(1, depth + 1), future_count))
        period_future = np.append(-1, np.repeat(np.arange(future_count), depth))
        requests = list(compress(subproblem.requests, accepted))
        windows = observation.window + offsets
        is_running = [windows < request.window + request.duration for request in requests]
        total_capacity = observation.capacity.sum(axis=0)
        for future in range(future_count):
            for request in generate_requests(
                self.context.params, total_capacity, range(1, depth + 1), self.context.rng
            ):
                in_range = (request.window <= offsets) & (
                    offsets < request.window + request.duration
                )
                # Its edges count only for the part of its duration that lies within the future.
                fraction = in_range[period_future == future].sum() / request.duration / future_count
                requests.append(request._replace(bandwidth=request.bandwidth * fraction))
                is_running.append(in_range & (period_future == future))
        used = predict_usage(observation, np.arange(depth + 1))[offsets][:, observation.up]
        up = np.ones(used.shape[:2], bool)
        weight = np.where(offsets == 0, 1, 1 / future_count)
        periods = Periods(np.array(is_running), used, up, weight)
        return build_mapping_problem(
            subproblem.weights, subproblem.capacity, subproblem.link_cost, requests, periods
        )
