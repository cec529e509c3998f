"""Some of a window's tasks on some of its nodes: a mixed-integer program without the deviation."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.taskmap.dynamics import CAPACITY_TOLERANCE, UNASSIGNED
from solvers.common.mip import MIN_COEFFICIENT, Program, Term, drop_small_coefficients
from solvers.common.scaling import compute_scale
from solvers.taskmap.mip.links import add_cut_cost, add_general_link_cost, detect_stations
from solvers.taskmap.window.mapping import build_load_state, compute_assignment_cost
from solvers.taskmap.window.subproblem import Subproblem

INTER_NODE_FRACTION = 0.8
"""About this fraction of the bandwidth within a station passes between its nodes."""
MIN_SCALED_DEVIATION = 1e-3
"""The objective is scaled as if the deviation were at least this, as the rows that define the
deviation hold only to an absolute tolerance."""
MAX_SCALED_COST = 1e8
"""The cap on a coefficient of the scaled objective. With 1e12, SCIP did not return."""


class Part(NamedTuple):
    """A neighbourhood: `tasks` are reassigned to `nodes`, and the others stay as in `solution`."""

    solution: Ints
    tasks: Ints
    nodes: Ints


class PartModel:
    """The binaries `on_node` [task, node], `in_station` [task, station], `is_rejected` [request].

    With `integer_nodes` false, a task may be split over the nodes of its station. `incumbent` is
    any solution of the window. `cost_terms` starts empty, and `magnitude` estimates their optimal
    sum without failures.
    """

    def __init__(
        self,
        program: Program,
        subproblem: Subproblem,
        part: Part,
        incumbent: Ints,
        integer_nodes: bool = True,
    ) -> None:
        self.program = program
        self.problem = problem = subproblem.full_problem
        self.part = part
        self.integer_nodes = integer_nodes
        _, tasks, nodes = part
        self.fixed_assignment = part.solution.copy()
        self.fixed_assignment[tasks] = UNASSIGNED
        self.fixed_state = build_load_state(problem, self.fixed_assignment)[0]
        self.requests, self.task_request = np.unique(
            problem.task_request[tasks], return_inverse=True
        )
        self.stations = detect_stations(problem.link_cost[np.ix_(nodes, nodes)])
        self.on_node = program.add_variables(len(tasks), len(nodes), integer=integer_nodes)
        self.is_rejected = program.add_variables(len(self.requests), integer=True)
        self.station_nodes: list[Ints] = []
        if self.stations and len(self.stations.members) > 1:
            self.station_nodes = self.stations.members
        self.in_station = program.add_variables(len(tasks), len(self.station_nodes), integer=True)
        # Capping failures that cost more than the incumbent does not change the optimum.
        max_failure_cost = 2 * subproblem.compute_cost(incumbent) + 1
        self.failure_cost = np.minimum(subproblem.failure_cost[self.requests], max_failure_cost)
        self.cost_terms: list[Term] = []
        min_magnitude = MIN_SCALED_DEVIATION * problem.balance_weight[0]
        self.magnitude = max(compute_assignment_cost(problem, incumbent), min_magnitude)
        program.add_rows((self.on_node, 1), (self.is_rejected[self.task_request], 1), low=1, high=1)
        for in_station, members in zip(self.in_station.T, self.station_nodes, strict=True):
            program.add_rows((self.on_node[:, members], 1), (in_station, -1), low=0, high=0)
        self._add_capacity_constraints()

    def add_costs(self) -> None:
        """Append the failure, placement and bandwidth costs to `cost_terms`."""
        _, tasks, nodes = self.part
        graph = self.problem.graph
        link_cost = self.problem.link_cost
        self_loop_cost = np.outer(graph.self_loop_bandwidth[tasks], link_cost.diagonal())
        node_cost = self.problem.placement_cost[tasks] + self_loop_cost
        task_rows = {task: row for row, task in enumerate(tasks.tolist())}
        for task, row in task_rows.items():
            for entry in range(graph.first_neighbour[task], graph.first_neighbour[task + 1]):
                neighbour = graph.neighbour[entry]
                outgoing = graph.outgoing[entry]
                incoming = graph.incoming[entry]
                fixed_node = self.fixed_assignment[neighbour]
                if fixed_node != UNASSIGNED:
                    node_cost[row] += (
                        outgoing * link_cost[:, fixed_node] + incoming * link_cost[fixed_node]
                    )
                elif neighbour < task and neighbour in task_rows:
                    self.cost_terms += self._add_edge(row, task_rows[neighbour], outgoing, incoming)
        # Failure costs above the cap shrink in proportion, which keeps their order.
        failure_cost = self.failure_cost / max(self.failure_cost.max() / self._get_max_cost(), 1)
        self.cost_terms += [(self.on_node, node_cost[:, nodes]), (self.is_rejected, failure_cost)]

    def _add_edge(self, row: int, other_row: int, outgoing: float, incoming: float) -> list[Term]:
        """Add constraints for the bandwidth between two rows' tasks; return its cost terms."""
        program = self.program
        node_pair = self.on_node[row], self.on_node[other_row]
        if not self.stations:
            link_cost = self.problem.link_cost[np.ix_(self.part.nodes, self.part.nodes)]
            cost = outgoing * link_cost + incoming * link_cost.T
            return add_general_link_cost(program, *node_pair, cost)
        station_pair = self.in_station[row], self.in_station[other_row]
        near_cost = (outgoing + incoming) * self.stations.near_cost
        far_cost = (outgoing + incoming) * self.stations.far_cost
        if not self.integer_nodes:
            return add_cut_cost(program, *station_pair, far_cost - INTER_NODE_FRACTION * near_cost)
        station_terms = add_cut_cost(program, *station_pair, far_cost - near_cost)
        return station_terms + add_cut_cost(program, *node_pair, near_cost)

    def _add_capacity_constraints(self) -> None:
        """Add a row for each node and resource that the part's tasks could overflow."""
        demands = self.problem.graph.demand[self.part.tasks]
        # The checker's tolerance is omitted where it is negligible beside every demand.
        is_tiny = (demands > 0) & (MIN_COEFFICIENT * demands < CAPACITY_TOLERANCE)
        tolerance = CAPACITY_TOLERANCE * is_tiny.any(axis=0)
        free_capacity = self.fixed_state.free_capacity[0, self.part.nodes]
        for on_node, node_free in zip(self.on_node.T, free_capacity, strict=True):
            for demand, free in zip(demands.T, (node_free + tolerance).clip(0), strict=True):
                if demand.sum() > free:
                    scale = free or demand[demand > 0].min()
                    coefficients = drop_small_coefficients(np.minimum(demand / scale, 2))
                    self.program.add_row((on_node, coefficients), high=free / scale)

    def _get_max_cost(self) -> float:
        return MAX_SCALED_COST * compute_scale(self.magnitude)

    def set_objective(self) -> None:
        """Pass `cost_terms` to the program. Capping a cost only relaxes it, so its bound holds."""
        max_cost = self._get_max_cost()
        terms = (
            (variables, np.clip(cost, -max_cost, max_cost)) for variables, cost in self.cost_terms
        )
        self.program.set_objective(*terms, magnitude=self.magnitude)

    def build_start_values(self) -> Floats:
        """Return [variable] the values of the binaries for `part.solution`, and 0 for the rest."""
        is_on_node = self.part.solution[self.part.tasks, None] == self.part.nodes
        values = np.zeros(self.program.size)
        values[self.on_node] = is_on_node
        values[self.is_rejected[self.task_request[~is_on_node.any(axis=1)]]] = 1
        for in_station, members in zip(self.in_station.T, self.station_nodes, strict=True):
            values[in_station] = is_on_node[:, members].any(axis=1)
        return values

    def extract_solution(self, values: Floats) -> Ints:
        """Return the window's solution [task] for the engine's `values` [variable]."""
        solution = self.fixed_assignment.copy()
        solution[self.part.tasks] = self.part.nodes[values[self.on_node].argmax(axis=1)]
        rejected_requests = self.requests[values[self.is_rejected] > 0.5]
        solution[np.isin(self.problem.task_request, rejected_requests)] = UNASSIGNED
        return solution
