"""`convex`: fractional placements by successive convex approximation, then rounding and repair."""

import time
from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from scipy import sparse

from problems.arrays import Floats, Ints
from problems.taskmap.dynamics import UNASSIGNED
from solvers.common.cones import solve_convex
from solvers.protocol import require_max_size
from solvers.taskmap import options
from solvers.taskmap.window.mapping import (
    MappingProblem,
    build_load_state,
    compute_load_change,
    make_empty_assignment,
    move_task,
)
from solvers.taskmap.window.subproblem import Subproblem, WindowSolver

INITIAL_DAMPING = 0.8
"""The first iteration's proximal weight, relative to a task's bandwidth cost. It decays to 0."""


class Convex(WindowSolver[options.Convex]):
    """The policy that rounds a sequence of convex relaxations of each window."""

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return the best rounded solution [task] over the candidate acceptances."""
        variable_count = subproblem.full_problem.placement_cost.size
        require_max_size(variable_count, self.options.max_variables, "variables")
        # A rounding that had to reject requests is used only if no rounding was complete.
        best = best_repaired = make_empty_assignment(subproblem.full_problem)
        candidates = subproblem.list_candidate_acceptances(subproblem.compute_cost(best))
        for failure_cost, accepted in candidates:
            if failure_cost < subproblem.compute_cost(best):
                problem = subproblem.restrict_problem(accepted)
                for fractions in self._iter_relaxations(problem, deadline):
                    assignment = _round_fractions(problem, fractions)
                    solution = subproblem.expand_assignment(accepted, assignment)
                    if (assignment != UNASSIGNED).all():
                        best = min(best, solution, key=subproblem.compute_cost)
                    else:
                        best_repaired = min(best_repaired, solution, key=subproblem.compute_cost)
            if time.monotonic() >= deadline:
                break
        return best if subproblem.get_acceptance(best).any() else best_repaired

    def _iter_relaxations(self, problem: MappingProblem, deadline: float) -> Iterator[Floats]:
        """Yield fractional assignments [task, node], beginning with a random one.

        The cones and capacities are exact. The bandwidth term, a product of fractions, is replaced
        by its tangent plus a proximal term that keeps each step short.
        """
        graph = problem.graph
        link_cost = problem.link_cost
        task_count, node_count = shape = problem.placement_cost.shape
        fractions = self.context.rng.dirichlet(np.ones(node_count), task_count)
        yield fractions
        if time.monotonic() >= deadline:
            return
        flow = sparse.csr_array(
            (graph.outgoing, graph.neighbour, graph.first_neighbour), (task_count, task_count)
        )
        linear_cost = problem.placement_cost + np.outer(
            graph.self_loop_bandwidth, link_cost.diagonal()
        )
        traffic_cost = (flow.sum(axis=0) + flow.sum(axis=1)) * link_cost.mean()
        cost_unit = max(
            traffic_cost.mean(), linear_cost.mean(), problem.balance_weight[0] / 100, 1e-9
        )
        x = cp.Variable(shape, nonneg=True)
        slope = cp.Parameter(shape)
        damping = cp.Parameter(nonneg=True)
        proximal_weight = np.outer(traffic_cost / cost_unit + 0.01, np.ones(node_count))
        objective = cp.sum(cp.multiply(slope, x))
        objective += damping * cp.sum(cp.multiply(proximal_weight, cp.square(x)))
        for period in np.flatnonzero(problem.balance_weight):
            load = problem.task_load * problem.is_running[problem.task_request, period]
            added_utilisation = cp.multiply(problem.utilisation_per_load[period], load @ x)
            utilisation = problem.base_utilisation[period] + added_utilisation
            objective += problem.balance_weight[period] / cost_unit * cp.std(utilisation)
        free_capacity = problem.free_capacity[0]
        scale = np.maximum(free_capacity.max(axis=0), 1e-9)
        constraints = [
            cp.sum(x, axis=1) == 1,
            x.T @ (graph.demand / scale) <= free_capacity.clip(0) / scale + 1e-7,
        ]
        program = cp.Problem(cp.Minimize(objective), constraints)
        for damping_factor in np.linspace(1, 0, self.options.rounds):
            gradient = flow @ fractions @ link_cost.T + flow.T @ fractions @ link_cost + linear_cost
            damping.value = INITIAL_DAMPING * damping_factor
            slope.value = gradient / cost_unit - 2 * damping.value * proximal_weight * fractions
            if not solve_convex(program, deadline, may_be_infeasible=True):
                return
            fractions = x.value
            yield fractions


def _round_fractions(problem: MappingProblem, fractions: Floats) -> Ints:
    """Return an assignment [task] for `fractions` [task, node], rounding the least split first.

    A task gets the node of its largest fraction where it fits. If it fits none, its request is
    rejected.
    """
    state = build_load_state(problem, make_empty_assignment(problem))[0]
    rejected_requests = set()
    for task in np.argsort(-fractions.max(axis=1)).tolist():
        request = problem.task_request[task]
        if request in rejected_requests:
            continue
        for node in np.argsort(-fractions[task]).tolist():
            if compute_load_change(problem, state, task, node, UNASSIGNED)[1] <= 0:
                move_task(problem, state, task, node)
                break
        else:
            rejected_requests.add(request)
            for rejected_task in np.flatnonzero(problem.task_request == request).tolist():
                move_task(problem, state, rejected_task, UNASSIGNED)
    return state.assignment
