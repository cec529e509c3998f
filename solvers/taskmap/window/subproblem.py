"""One window's decision under the step objective that every step-by-step solver minimises."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice, takewhile
from operator import itemgetter
from typing import Self

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.taskmap.dynamics import CAPACITY_TOLERANCE, UNASSIGNED, Weights
from problems.taskmap.observation import Window
from problems.taskmap.requests import Request
from solvers.common.base import BaseSolver
from solvers.common.proofs import report_gap
from solvers.common.scaling import compute_scale
from solvers.taskmap.options import Stepwise
from solvers.taskmap.window.discounting import compute_relative_rate
from solvers.taskmap.window.mapping import (
    MappingProblem,
    Periods,
    build_mapping_problem,
    compute_assignment_cost,
)

Action = dict[int, Ints | None]
"""The nodes [task] of each offered request, by its index; None rejects the request."""

MAX_ENUMERATED_ACCEPTANCES = 200
"""How many acceptances a heuristic enumerates."""
MAX_CANDIDATE_ACCEPTANCES = 6
"""How many of them it solves."""
FILL_FRACTIONS = (1.0, 0.96, 0.92, 0.88, 0.8, 0.7)
"""Tasks seldom fill nodes exactly, so acceptances that leave free capacity are tried too."""
MIN_DEVIATION = 1e-9
"""Utilisations carry rounding errors near 1e-16, so a smaller deviation is not known to one part
in a million."""


@dataclass(frozen=True)
class Subproblem:
    """The offered requests of one window, on the nodes that are up.

    A *solution* [task] gives each task a node, or UNASSIGNED to all tasks of a rejected request.
    An *acceptance* is a mask [request] of the requests that are not rejected.
    """

    weights: Weights
    capacity: Floats
    """[node, 2] cpu and memory."""
    link_cost: Floats
    """[node, node]"""
    requests: Sequence[Request]
    periods: Periods
    failure_cost: Floats
    """[request] the cost of rejecting it."""
    cost_scale: float = 1.0
    """The instance's cost for a cost of 1 in this subproblem."""

    def normalise_costs(self) -> Self:
        """Return the same subproblem, with costs in a well-conditioned unit."""
        weights = self.weights
        max_bandwidth = max(request.bandwidth.max(initial=0) for request in self.requests)
        max_traffic_cost = weights.bandwidth * max_bandwidth * self.link_cost.max()
        placement_costs = (request.placement_cost for request in self.requests)
        max_placement_costs = (costs.max() for costs in placement_costs if costs is not None)
        magnitude = max(weights.balance, max_traffic_cost, *max_placement_costs)
        scale = compute_scale(magnitude or self.failure_cost.max())
        if scale == 1:
            return self
        return replace(
            self,
            weights=weights._replace(
                balance=weights.balance / scale,
                bandwidth=weights.bandwidth / scale,
                failure=weights.failure / scale,
            ),
            requests=[scale_placement_cost(request, 1 / scale) for request in self.requests],
            failure_cost=self.failure_cost / scale,
            cost_scale=self.cost_scale * scale,
        )

    def rescale_bound(self, bound: float) -> float:
        """Return `bound` in the instance's unit, or 0 if it may be only rounding error."""
        return bound * self.cost_scale if bound > self._min_accurate_cost else 0.0

    def compute_magnitude(self, solution: Ints) -> float:
        """Return the cost that a gap from `solution` to a bound is measured against.

        It excludes failure costs, as a very large one would hide any gap in the placements.
        """
        return max(compute_assignment_cost(self.full_problem, solution), self._min_accurate_cost)

    @property
    def _min_accurate_cost(self) -> float:
        return MIN_DEVIATION * self.full_problem.balance_weight.sum()

    @cached_property
    def full_problem(self) -> MappingProblem:
        """The mapping problem of all the requests."""
        return build_mapping_problem(
            self.weights, self.capacity, self.link_cost, self.requests, self.periods
        )

    def restrict_problem(self, accepted: Bools) -> MappingProblem:
        """Return the mapping problem of the requests that `accepted` [request] selects."""
        if accepted.all():
            return self.full_problem
        requests = list(compress(self.requests, accepted))
        periods = self.periods._replace(is_running=self.periods.is_running[accepted])
        return build_mapping_problem(self.weights, self.capacity, self.link_cost, requests, periods)

    def expand_assignment(self, accepted: Bools, assignment: Ints) -> Ints:
        """Return the solution [task] for an `assignment` of `restrict_problem(accepted)`."""
        solution = np.full(len(self.full_problem.task_load), UNASSIGNED)
        solution[accepted[self.full_problem.task_request]] = assignment
        return solution

    def get_acceptance(self, solution: Ints) -> Bools:
        """Return [request] whether `solution` places the request."""
        return solution[self.full_problem.graph.first_task[:-1]] != UNASSIGNED

    def compute_cost(self, solution: Ints) -> float:
        """Return the step objective of `solution`, with failures; infinity if a node overflows."""
        assignment_cost = compute_assignment_cost(self.full_problem, solution)
        return assignment_cost + self.failure_cost[~self.get_acceptance(solution)].sum()

    def reject_unprofitable(self, solution: Ints) -> Ints:
        """Return `solution` without the requests that cost more to place than to reject."""
        problem = self.full_problem
        if compute_assignment_cost(problem, solution) <= self.failure_cost.min():
            return solution
        for request_index in np.flatnonzero(self.get_acceptance(solution))[::-1]:
            candidate = np.where(problem.task_request == request_index, UNASSIGNED, solution)
            solution = min(solution, candidate, key=self.compute_cost)
        return min(solution, np.full_like(solution, UNASSIGNED), key=self.compute_cost)

    @cached_property
    def _total_demand(self) -> Floats:
        """[request, 2] its cpu and memory."""
        return np.array([request.tasks.sum(axis=0) for request in self.requests])

    @cached_property
    def _is_placeable(self) -> Bools:
        """[request] whether each of its tasks, taken alone, fits on some node."""
        free_capacity = self.full_problem.free_capacity[0] + CAPACITY_TOLERANCE
        fits = ((request.tasks[:, None] <= free_capacity).all(axis=2) for request in self.requests)
        return np.array([task_fits.any(axis=1).all() for task_fits in fits])

    def iter_acceptances(self) -> Iterator[tuple[float, Bools | None]]:
        """Yield the failure cost and the mask of every acceptance, by increasing cost.

        The mask is None if the accepted demand exceeds the total free capacity.
        """
        total_free = (self.full_problem.free_capacity[0] + CAPACITY_TOLERANCE).sum(axis=0)
        is_placeable = self._is_placeable
        by_cost = np.argsort(self.failure_cost, kind="stable").tolist()
        order = [index for index in by_cost if is_placeable[index]]
        heap: list[tuple[float, tuple[int, ...]]] = [(self.failure_cost[~is_placeable].sum(), ())]
        while heap:
            cost, rejected_ranks = heapq.heappop(heap)
            accepted = is_placeable.copy()
            accepted[[order[rank] for rank in rejected_ranks]] = False
            fits = (self._total_demand[accepted].sum(axis=0) <= total_free).all()
            yield cost, accepted if fits else None
            next_rank = rejected_ranks[-1] + 1 if rejected_ranks else 0
            if next_rank < len(order):  # Reject it in addition to, or instead of, the last one.
                appended_cost = cost + self.failure_cost[order[next_rank]]
                heapq.heappush(heap, (appended_cost, (*rejected_ranks, next_rank)))
                if rejected_ranks:
                    replaced_cost = appended_cost - self.failure_cost[order[rejected_ranks[-1]]]
                    heapq.heappush(heap, (replaced_cost, (*rejected_ranks[:-1], next_rank)))

    def list_candidate_acceptances(self, cost_limit: float) -> list[tuple[float, Bools]]:
        """Return (failure cost, mask) of the first acceptances that may fit, below `cost_limit`."""
        cheaper = takewhile(lambda entry: entry[0] < cost_limit, self.iter_acceptances())
        enumerated = list(islice(cheaper, MAX_ENUMERATED_ACCEPTANCES))
        candidates = [(cost, mask) for cost, mask in enumerated if mask is not None and mask.any()]
        if not candidates and len(enumerated) == MAX_ENUMERATED_ACCEPTANCES:
            # Too many requests must be rejected to enumerate the combinations.
            masks = map(self._accept_greedily, FILL_FRACTIONS)
            unique_masks = {mask.tobytes(): mask for mask in masks if mask.any()}
            entries = [(self.failure_cost[~mask].sum(), mask) for mask in unique_masks.values()]
            candidates = sorted(
                (entry for entry in entries if entry[0] < cost_limit), key=itemgetter(0)
            )
        return candidates[:MAX_CANDIDATE_ACCEPTANCES]

    def _accept_greedily(self, fill_fraction: float) -> Bools:
        """Return the acceptance that uses up to `fill_fraction` of the total free capacity.

        Requests are taken in decreasing order of failure cost per size.
        """
        free_capacity = self.full_problem.free_capacity[0] + CAPACITY_TOLERANCE
        remaining = fill_fraction * free_capacity.clip(CAPACITY_TOLERANCE).sum(axis=0)
        size = np.maximum((self._total_demand / remaining).max(axis=1), CAPACITY_TOLERANCE)
        accepted = np.zeros(len(self.requests), bool)
        for index in np.argsort(-self.failure_cost / size, kind="stable"):
            if self._is_placeable[index] and (self._total_demand[index] <= remaining).all():
                accepted[index] = True
                remaining = remaining - self._total_demand[index]
        return accepted


def restrict_to_nodes(request: Request, nodes: Ints) -> Request:
    """Return `request` with only the columns `nodes` of its placement costs, if it has any."""
    costs = request.placement_cost
    return request if costs is None else request._replace(placement_cost=costs[:, nodes])


def scale_placement_cost(request: Request, factor: float) -> Request:
    """Return `request` with its placement costs, if any, multiplied by `factor`."""
    costs = request.placement_cost
    return request if costs is None else request._replace(placement_cost=factor * costs)


def predict_usage(observation: Window, offsets: Ints) -> Floats:
    """Return [offset, node, 2] what the running requests use `offsets` windows after this one."""
    used = np.zeros((len(offsets), *observation.used.shape))
    for request, nodes in observation.running.values():
        end_offset = request.window + request.duration - observation.window
        for index, offset in enumerate(offsets.tolist()):
            if 0 < offset < end_offset:
                np.add.at(used[index], nodes, request.tasks)
    used[offsets == 0] = observation.used
    return used


def _compute_periods(
    observation: Window, options: Stepwise, relative_rate: float
) -> tuple[Ints, Floats]:
    """Return each period's first window, as an offset from this one, and its imbalance's weight.

    Past `options.horizon`, consecutive windows with the same running requests form one period.
    """
    horizon = 0 if options.myopic or not options.persistence else options.horizon
    last_end = max(request.window + request.duration for request in observation.offers.values())
    window_count = min(last_end, observation.windows) - observation.window
    if not horizon:
        window_count = 1
    elif horizon < relative_rate * window_count:
        window_count = 1 + int(horizon / relative_rate)
    discounts = (options.persistence**relative_rate) ** np.arange(window_count)
    if window_count <= 1 + horizon:
        return np.arange(window_count), discounts
    running = (entry.request for entry in observation.running.values())
    requests = (*observation.offers.values(), *running)
    ends = [request.window + request.duration - observation.window for request in requests]
    offsets = np.union1d(np.arange(1 + horizon), ends)
    offsets = offsets[offsets < window_count]
    return offsets, np.add.reduceat(discounts, offsets)


def build_subproblem(
    observation: Window, options: Stepwise, relative_rate: float = 1.0
) -> Subproblem:
    """Return the subproblem of the window's cost and the imbalance that it leaves in later ones.

    That imbalance decays `relative_rate` times as fast as `options` state.
    """
    up_nodes = np.flatnonzero(observation.up)
    offers = list(observation.offers.values())
    ends = np.array([request.window + request.duration for request in offers])
    offsets, discounts = _compute_periods(observation, options, relative_rate)
    periods = Periods(
        is_running=offsets < ends[:, None] - observation.window,
        used=predict_usage(observation, offsets)[:, up_nodes],
        up=np.ones((len(offsets), len(up_nodes)), bool),
        weight=discounts,
    )
    task_counts = np.array([len(request.tasks) for request in offers])
    return Subproblem(
        weights=observation.weights,
        capacity=observation.capacity[up_nodes],
        link_cost=observation.link_cost[np.ix_(up_nodes, up_nodes)],
        requests=[restrict_to_nodes(request, up_nodes) for request in offers],
        periods=periods,
        failure_cost=observation.weights.failure * task_counts,
    ).normalise_costs()


def build_action(observation: Window, subproblem: Subproblem, solution: Ints) -> Action:
    """Return the episode's action for `solution` [task], which indexes the nodes that are up."""
    up_nodes = np.flatnonzero(observation.up)
    first_task = subproblem.full_problem.graph.first_task
    action: Action = {}
    for position, request_index in enumerate(observation.offers):
        nodes = solution[first_task[position] : first_task[position + 1]]
        action[request_index] = None if nodes[0] == UNASSIGNED else up_nodes[nodes]
    return action


class WindowSolver[Options: Stepwise](BaseSolver[Options]):
    """The base of the policies that solve one `Subproblem` per window."""

    def act(self, observation: Window, deadline: float) -> Action:
        """Build the window's subproblem, and return the action for its solution."""
        if not observation.offers or not observation.up.any():
            return dict.fromkeys(observation.offers)
        relative_rate = 1.0
        if not self.options.myopic:
            relative_rate = compute_relative_rate(observation, self.context.params)
        self.observation = observation
        self.subproblem = build_subproblem(observation, self.options, relative_rate)
        return build_action(observation, self.subproblem, self.solve(self.subproblem, deadline))

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return a solution [task] by `deadline`, in seconds on the `time.monotonic` clock."""
        raise NotImplementedError

    def report_incumbent(self, solution: Ints) -> None:
        """Report `solution` [task] as the best action so far for the current window."""
        self.context.report(build_action(self.observation, self.subproblem, solution))

    def report_optimality(self, solution: Ints, bound: float) -> None:
        """Report whether the lower `bound` proves the window's final `solution` optimal.

        If the episode has one window, also report the bound as the episode's.
        """
        cost = self.subproblem.compute_cost(solution)
        report_gap(self.context, cost - bound, self.subproblem.compute_magnitude(solution))
        if self.observation.windows == 1 and np.isfinite(bound):
            self.context.report_bound(self.subproblem.rescale_bound(min(bound, cost)))
