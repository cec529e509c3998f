"""`offline`: all of an episode's placements annealed together, and a bound window by window."""

from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.taskmap.dynamics import build_weights
from problems.taskmap.episode import Action, Episode
from problems.taskmap.instance import Instance
from problems.taskmap.requests import Request
from solvers.common.base import BaseSolver
from solvers.common.random_state import make_random_state
from solvers.protocol import Context, compute_phase_deadline, get_work_limit
from solvers.runner import iter_observations
from solvers.taskmap import options
from solvers.taskmap.exact.solver import find_incumbent, solve_subproblem_exactly
from solvers.taskmap.search.annealing import anneal_assignment
from solvers.taskmap.search.solver import Search
from solvers.taskmap.search.warmup import load_proof_kernels, load_search_kernels
from solvers.taskmap.window.mapping import Periods, build_mapping_problem
from solvers.taskmap.window.subproblem import Subproblem, restrict_to_nodes, scale_placement_cost

CAUSAL_FRACTION = 0.15
ANNEALING_FRACTION = 0.5
BOUND_FRACTION = 0.95
"""Each phase's fraction of the time that remains when it begins."""
MAX_BOUND_TASKS = 64
"""A window with more running tasks adds nothing to the bound."""


class Placement(NamedTuple):
    """One placement of a request, which lasts until the request ends or is evicted."""

    request_index: int
    first_window: int
    nodes: Ints
    """[task]"""


class Offline(BaseSolver[options.Offline]):
    """The clairvoyant planner, which improves `search`'s episode and bounds the optimum."""

    def __init__(self, options: options.Offline, context: Context) -> None:
        super().__init__(options, context)
        load_search_kernels()
        load_proof_kernels()

    def plan(self, instance: Instance, deadline: float) -> list[Action]:
        """Return an action for each window, and report a lower bound on the episode's cost."""
        causal_deadline = compute_phase_deadline(deadline, CAUSAL_FRACTION)
        actions, up = self._run_causal_search(instance, causal_deadline)
        self.context.report(actions)
        annealing_deadline = compute_phase_deadline(deadline, ANNEALING_FRACTION)
        actions = self._anneal_episode(instance, actions, up, annealing_deadline)
        self.context.report(actions)
        bound_deadline = compute_phase_deadline(deadline, BOUND_FRACTION)
        self.context.report_bound(self._compute_bound(instance, up, bound_deadline))
        return actions

    def _run_causal_search(self, instance: Instance, deadline: float) -> tuple[list[Action], Bools]:
        """Return `search`'s actions for the episode, and [window, node] whether the node is up."""
        episode = Episode(instance)
        actions = []
        create_search = partial(Search, self.options, Context(instance.params, self.context.rng))
        for search, observation in iter_observations(episode, "central", create_search):
            remaining_windows = observation.windows - observation.window
            step_deadline = compute_phase_deadline(deadline, 1 / remaining_windows)
            actions.append(episode.step(search.act(observation, step_deadline)))
        return actions, episode.cluster_state.up[0]

    def _anneal_episode(
        self, instance: Instance, actions: list[Action], up: Bools, deadline: float
    ) -> list[Action]:
        """Return `actions` with all their placements annealed jointly; `up` is [window, node].

        Which requests fail, and when each is evicted, does not change.
        """
        placements = [
            Placement(int(key), window, nodes)
            for window, action in enumerate(actions)
            for key, nodes in action.items()
            if nodes is not None
        ]
        if not placements:
            return actions
        requests = []
        is_running = np.zeros((len(placements), len(up)), bool)
        for row, (request_index, first_window, nodes) in enumerate(placements):
            request = instance.requests[request_index]
            end = min(request.window + request.duration, len(up))
            evictions = first_window + np.flatnonzero(~up[first_window:end, nodes].all(axis=1))
            stop = evictions[0] if len(evictions) else end
            is_running[row, first_window:stop] = True
            stays_up = up[first_window:stop].all(axis=0)
            placement_cost = np.tile(np.where(stays_up, 0, np.inf), (len(nodes), 1))
            if len(evictions):  # One task must stay on a failing node, to preserve the eviction.
                placement_cost[up[stop, nodes].argmin(), up[stop]] = np.inf
            if request.placement_cost is not None:
                placement_cost += request.placement_cost
            requests.append(request._replace(placement_cost=placement_cost))
        periods = Periods(is_running, np.zeros((*up.shape, 2)), up, np.ones(len(up)))
        weights = build_weights(instance.params)
        problem = build_mapping_problem(
            weights, instance.nodes, instance.link_cost, requests, periods
        )
        start = np.concatenate([placement.nodes for placement in placements])
        move_budget = min(self.options.sweeps * len(start), self.options.max_moves)
        max_moves = get_work_limit(move_budget, deadline)
        random_state = make_random_state(self.context.rng)
        assignment, _ = anneal_assignment(problem, start, max_moves, deadline, random_state)
        improved = [dict(action) for action in actions]
        placement_nodes = np.split(assignment, problem.graph.first_task[1:-1])
        for placement, nodes in zip(placements, placement_nodes, strict=True):
            improved[placement.first_window][str(placement.request_index)] = nodes
        return improved

    def _compute_bound(self, instance: Instance, up: Bools, deadline: float) -> float:
        """Return Σ over windows of a bound on remapping all requests that could be running then.

        A request's costs are split equally over its windows, so any episode costs at least this.
        """
        window_count = len(up)
        window_requests: list[list[int]] = [[] for _ in range(window_count)]
        durations = []
        for index, request in enumerate(instance.requests):
            span = range(request.window, min(request.window + request.duration, window_count))
            durations.append(len(span))
            for window in span:
                window_requests[window].append(index)
        bound = 0.0
        remaining_windows = window_count
        # Consecutive windows with the same requests and nodes have the same bound.
        groups = groupby(
            range(window_count), lambda window: (window_requests[window], up[window].tobytes())
        )
        for (indices, _), group in groups:
            windows = list(group)
            group_deadline = compute_phase_deadline(deadline, len(windows) / remaining_windows)
            remaining_windows -= len(windows)
            requests = [instance.requests[index] for index in indices]
            fractions = 1 / np.array(durations)[indices]
            nodes = np.flatnonzero(up[windows[0]])
            window_bound = self._bound_window(instance, requests, fractions, nodes, group_deadline)
            bound += len(windows) * window_bound
        return bound

    def _bound_window(
        self,
        instance: Instance,
        requests: list[Request],
        fractions: Floats,
        nodes: Ints,
        deadline: float,
    ) -> float:
        """Return a lower bound on the cost of one window with `requests` on the empty `nodes`.

        Each request's traffic, placement and failure costs are scaled by `fractions` [request].
        """
        weights = build_weights(instance.params)
        task_counts = np.array([len(request.tasks) for request in requests])
        failure_cost = weights.failure * task_counts * fractions
        if not len(nodes):
            return failure_cost.sum()
        if not 0 < task_counts.sum() <= MAX_BOUND_TASKS:
            return 0.0
        scaled_requests = [
            _scale_costs(restrict_to_nodes(request, nodes), fraction)
            for request, fraction in zip(requests, fractions, strict=True)
        ]
        periods = Periods(
            is_running=np.ones((len(requests), 1), bool),
            used=np.zeros((1, len(nodes), 2)),
            up=np.ones((1, len(nodes)), bool),
            weight=np.ones(1),
        )
        capacity = instance.nodes[nodes]
        link_cost = instance.link_cost[np.ix_(nodes, nodes)]
        subproblem = Subproblem(
            weights, capacity, link_cost, scaled_requests, periods, failure_cost
        ).normalise_costs()
        incumbent = find_incumbent(subproblem, deadline, self.context.rng, lambda solution: None)
        max_nodes = get_work_limit(self.options.nodes, deadline)
        _, bound = solve_subproblem_exactly(
            subproblem, incumbent, max_nodes, deadline, lambda solution: None
        )
        return subproblem.rescale_bound(bound)


def _scale_costs(request: Request, factor: float) -> Request:
    """Return `request` with its bandwidths and placement costs multiplied by `factor`."""
    return scale_placement_cost(request, factor)._replace(bandwidth=factor * request.bandwidth)
