"""A `taskmap` window for the graph network. Variables are tasks; columns are compute nodes."""

from collections import namedtuple
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.batches import box_state
from problems.jit.decorators import njit_cached, njit_no_refcount
from problems.taskmap.dynamics import UNASSIGNED
from problems.taskmap.observation import Window
from problems.taskmap.scenario import Scenario
from rl.gnn.agents import GraphPolicy, HybridPolicy
from rl.gnn.encoding import DROPPED, MASKED_LOGIT, UNDECIDED, Encoding
from rl.gnn.graph import (
    FEATURE_LIMIT,
    Graph,
    allocate_graph,
    get_feature_widths,
    select_strongest,
    write_features,
)
from rl.taskmap.settings import RANDOMISATION_FACTORS
from solvers.protocol import Context
from solvers.taskmap.options import Stepwise
from solvers.taskmap.search.solver import search_subproblem
from solvers.taskmap.search.warmup import load_search_kernels
from solvers.taskmap.window.construction import order_by_connectivity
from solvers.taskmap.window.mapping import (
    DEVIATION,
    SUM,
    LoadState,
    MappingProblem,
    build_load_state,
    compute_load_change,
    compute_task_cost,
)
from solvers.taskmap.window.subproblem import Action, build_action, build_subproblem

FRONTIER_SIZE = 16
"""The network sees this many undecided tasks, in the order of `order_by_connectivity`."""
NEIGHBOUR_COUNT = 4
"""It sees this many of each one's heaviest edges."""
REDUCED_FRONTIER_SIZE = 8
SELECTED_NODE_COUNT = 16
MAX_SMALL_NODE_COUNT = 32
"""On a larger cluster it sees REDUCED_FRONTIER_SIZE tasks and SELECTED_NODE_COUNT nodes. On
validation instances of 48 to 128 nodes this costs no more than showing all nodes, which is far
outside its training distribution."""

NodeFeatures = namedtuple(
    "NodeFeatures",
    "fits extra_traffic balance_change regret current_excess mean_excess deficit deficit_after "
    "deficit_distance nearby_deficit task_utilisation load cpu_minus_memory free_cpu free_memory "
    "unassigned_bandwidth assigned_bandwidth undecided_count balance_sensitivity deviation "
    "mean_utilisation",
)
EdgeFeatures = namedtuple("EdgeFeatures", "weight present")
OptionFeatures = namedtuple("OptionFeatures", "extra_traffic balance_change regret")
WIDTHS = get_feature_widths(NodeFeatures, EdgeFeatures, OptionFeatures)
REGRET_INDEX = OptionFeatures._fields.index("regret")
SCORES_PER_COST_UNIT = 5
STEP_OBJECTIVE_OPTIONS = Stepwise()


class _Inputs(NamedTuple):
    """A window's problem and the units of its features, which no decision changes."""

    problem: MappingProblem
    order: Ints
    """[task] the order in which tasks enter the frontier."""
    cost_unit: float
    load_unit: float
    mean_link_cost: float


class _BalanceFeatures(NamedTuple):
    """The imbalance of each node under a partial assignment. All arrays are [node]."""

    current_excess: Floats
    """The utilisation above the mean, in this window."""
    mean_excess: Floats
    """The same, as a weighted mean over the periods."""
    deficit: Floats
    """The load that would raise the node to the water-filling level of the undecided tasks."""
    deficit_distance: Floats
    """The relative link cost to the other nodes, weighted by their deficits."""
    nearby_deficit: Floats
    """The fraction of the deficit on nodes at less than the mean link cost."""


class WindowEncoding(Encoding):
    """The encoding of `learned` and `hybrid`. An action [task] indexes the nodes that are up."""

    widths = WIDTHS
    confidence = 1.0  # Fixing two tasks at once could exceed a capacity.
    randomisation_factors: ClassVar = RANDOMISATION_FACTORS

    def __init__(self, observation: Window, params: Scenario, previous: Any) -> None:
        self.observation = observation
        self.is_idle = not (observation.offers and observation.up.any())
        if not self.is_idle:
            self.subproblem = build_subproblem(observation, STEP_OBJECTIVE_OPTIONS)
            self.inputs = _build_inputs(self.subproblem.full_problem)

    def make_initial_actions(self) -> Ints:
        """Return actions [task] that drop the cheapest requests so that the rest fit in total."""
        if self.is_idle:
            return np.zeros(0, np.int64)
        candidates = self.subproblem.list_candidate_acceptances(np.inf)
        accepted = candidates[0][1] if candidates else np.zeros(len(self.subproblem.requests), bool)
        return np.where(accepted[self.subproblem.full_problem.task_request], UNDECIDED, DROPPED)

    def build_graph(self, actions: Ints) -> Graph:
        """Return the frontier's graph. A request that no longer fits is dropped from `actions`."""
        if self.is_idle:
            return allocate_graph(actions, 1, 0, 1, WIDTHS)
        return _build_frontier_graph(self.inputs, actions)

    def select_columns(self, graph: Graph) -> Ints | None:
        """On a large cluster, return each task's best node, then its second best, and so on."""
        if graph.nodes.shape[1] <= MAX_SMALL_NODE_COUNT:
            return None
        regret = graph.options[..., 0, REGRET_INDEX]
        regret = np.where(graph.allowed[..., 0], regret, FEATURE_LIMIT + 1)
        best_rank = regret.argsort(kind="stable").argsort().min(axis=0)
        return np.sort(np.lexsort((regret.sum(axis=0), best_rank))[:SELECTED_NODE_COUNT])

    def to_joint_action(self, actions: Ints) -> Action:
        """Return the episode's action for `actions` [task], with dropped requests rejected."""
        if self.is_idle:
            return dict.fromkeys(self.observation.offers)
        return build_action(self.observation, self.subproblem, np.maximum(actions, UNASSIGNED))

    def score_actions(self, actions: Ints, central: Window) -> Floats:
        """Return [task, node] the scaled cost decrease if only that task moved to that node."""
        return _score_moves(self.inputs, actions)

    def run_search(
        self, actions: Ints | None, work: int, deadline: float, rng: np.random.Generator
    ) -> Action:
        """Return `search`'s action at effort `work`, with `actions` as a proposal if given."""
        if self.is_idle:
            return self.to_joint_action(self.make_initial_actions())
        proposals = [] if actions is None else [np.maximum(actions, UNASSIGNED)]
        solution = search_subproblem(self.subproblem, work, deadline, rng, proposals=proposals)
        return self.to_joint_action(solution)

    def from_joint_action(self, joint_action: Action) -> Ints:
        """Return the actions [task] for an episode's action: the inverse of `to_joint_action`."""
        if self.is_idle:
            return self.make_initial_actions()
        node_column = self.observation.up.cumsum() - 1
        requests = self.subproblem.requests
        return np.concatenate(
            [
                np.full(len(request.tasks), DROPPED) if nodes is None else node_column[nodes]
                for request, nodes in zip(requests, joint_action.values(), strict=True)
            ]
        )


LearnedAgent = partial(GraphPolicy, WindowEncoding)


class HybridAgent(HybridPolicy):
    """The policy that runs a short search from the network's proposal."""

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(WindowEncoding, options, context)
        load_search_kernels()


@njit_cached
def _build_inputs(problem: MappingProblem) -> list[_Inputs]:
    """Return the boxed inputs. The units are a mean edge's cost and a mean task's load."""
    graph = problem.graph
    node_count = len(problem.link_cost)
    mean_load = problem.task_load.mean() + 1e-12
    mean_link_cost = problem.link_cost.mean() + 1e-12
    mean_bandwidth = (graph.outgoing.sum() + graph.incoming.sum()) / max(len(graph.neighbour), 1)
    mean_per_load = problem.utilisation_per_load[0].mean()
    balance_cost = problem.balance_weight[0] * mean_load * mean_per_load / node_count
    cost_unit = max(mean_bandwidth * mean_link_cost, balance_cost / 4, 1e-12)
    order = order_by_connectivity(problem, 1.0)
    return box_state(_Inputs(problem, order, cost_unit, mean_load, mean_link_cost))


@njit_cached
def _score_moves(inputs: list[_Inputs], actions: Ints) -> Floats:
    """Return [task, node] each move's scaled cost decrease, or MASKED_LOGIT if it overflows."""
    problem = inputs[0].problem
    state = build_load_state(problem, np.maximum(actions, UNASSIGNED))[0]
    scores = np.zeros(problem.placement_cost.shape)
    for task, node in np.ndindex(scores.shape):
        if actions[task] >= 0 and node != actions[task]:
            balance, overflow = compute_load_change(problem, state, task, node, UNASSIGNED)
            change = balance + compute_task_cost(problem, state.assignment, task, node)
            change -= compute_task_cost(problem, state.assignment, task, int(actions[task]))
            score = -SCORES_PER_COST_UNIT * change / inputs[0].cost_unit
            scores[task, node] = MASKED_LOGIT if overflow > 0 else score
    return scores


@njit_cached
def _build_frontier_graph(inputs: list[_Inputs], actions: Ints) -> Graph:
    """Return the graph of the next undecided tasks in `actions` [task].

    If one of them fits on no node, its request is marked DROPPED in `actions`.
    """
    problem = inputs[0].problem
    order = inputs[0].order
    node_count = len(problem.link_cost)
    first_task = problem.graph.first_task
    frontier_size = FRONTIER_SIZE if node_count <= MAX_SMALL_NODE_COUNT else REDUCED_FRONTIER_SIZE
    while True:
        state = build_load_state(problem, np.maximum(actions, UNASSIGNED))[0]
        undecided = order[actions[order] == UNDECIDED]
        frontier = undecided[:frontier_size].copy()
        graph = allocate_graph(frontier, node_count, NEIGHBOUR_COUNT, 1, WIDTHS)
        if not len(undecided):
            return graph
        balance = _compute_balance_features(problem, state, undecided)
        infeasible_task = _write_node_features(inputs[0], state, balance, len(undecided), graph)
        if infeasible_task == UNASSIGNED:
            _write_edge_features(inputs[0], np.zeros(len(frontier)), np.zeros(len(frontier)), graph)
            return graph
        request = problem.task_request[infeasible_task]
        actions[first_task[request] : first_task[request + 1]] = DROPPED


@njit_cached
def _compute_balance_features(
    problem: MappingProblem, state: LoadState, undecided_tasks: Ints
) -> _BalanceFeatures:
    """Return each node's imbalance in `state`, and its part of the load of `undecided_tasks`."""
    node_count = len(problem.link_cost)
    size = 1 / problem.utilisation_per_load[0]
    weight = problem.balance_weight + 1e-12
    excess = np.zeros(node_count)
    for period in range(len(weight)):
        utilisation = state.utilisation[period]
        excess += weight[period] / weight.sum() * (utilisation - utilisation.mean())
    order = np.argsort(excess)
    load = problem.task_load[undecided_tasks].sum()
    level = ((load + (excess * size)[order].cumsum()) / size[order].cumsum()).min()  # water-filling
    deficit = (level - excess) * size
    deficit_fraction = np.maximum(deficit, 0) / (load + 1e-12)
    mean_link_cost = problem.link_cost.mean() + 1e-12
    deficit_distance = np.zeros(node_count)
    nearby_deficit = np.zeros(node_count)
    for node, other in np.ndindex(node_count, node_count):
        distance = problem.link_cost[node, other] / mean_link_cost
        deficit_distance[node] += deficit_fraction[other] * distance
        nearby_deficit[node] += deficit_fraction[other] * (distance < 1)
    current_excess = state.utilisation[0] - state.utilisation[0].mean()
    return _BalanceFeatures(current_excess, excess, deficit, deficit_distance, nearby_deficit)


@njit_no_refcount
def _write_node_features(
    inputs: _Inputs, state: LoadState, balance: _BalanceFeatures, undecided_count: int, graph: Graph
) -> int:
    """Write the node features, option features and mask of every row of `graph`.

    Returns UNASSIGNED, or stops at the first task that fits on no node and returns that.
    """
    problem = inputs.problem
    cost_unit = inputs.cost_unit
    load_unit = inputs.load_unit
    task_graph = problem.graph
    node_count = len(problem.link_cost)
    for row, task in enumerate(graph.rows):
        unassigned_bandwidth = assigned_bandwidth = total_weight = 0.0
        for entry in range(task_graph.first_neighbour[task], task_graph.first_neighbour[task + 1]):
            bandwidth = task_graph.outgoing[entry] + task_graph.incoming[entry]
            edge_cost = bandwidth * inputs.mean_link_cost / cost_unit
            is_unassigned = state.assignment[task_graph.neighbour[entry]] == UNASSIGNED
            unassigned_bandwidth += edge_cost * is_unassigned
            assigned_bandwidth += edge_cost * (not is_unassigned)
        for period, weight in enumerate(problem.balance_weight):
            total_weight += weight * problem.is_running[problem.task_request[task], period]
        min_cost = min_traffic = np.inf
        for node in range(node_count):
            balance_change, overflow = compute_load_change(problem, state, task, node, UNASSIGNED)
            traffic = compute_task_cost(problem, state.assignment, task, node) / cost_unit
            graph.allowed[row, node, 0] = overflow <= 0
            min_traffic = min(min_traffic, traffic)
            if overflow <= 0:
                min_cost = min(min_cost, traffic + balance_change / cost_unit)
        if min_cost == np.inf:
            return task
        for node in range(node_count):
            balance_change = compute_load_change(problem, state, task, node, UNASSIGNED)[0]
            balance_change /= cost_unit
            traffic = compute_task_cost(problem, state.assignment, task, node) / cost_unit
            task_utilisation = problem.utilisation_per_load[0, node] * load_unit
            sensitivity = total_weight * task_utilisation / (node_count * cost_unit)
            deficit = balance.deficit[node] / load_unit
            load = problem.task_load[task] / load_unit
            free = state.free_capacity[0, node]
            demand = task_graph.demand[task]
            option = OptionFeatures(
                extra_traffic=traffic - min_traffic,
                balance_change=balance_change,
                regret=traffic + balance_change - min_cost,
            )
            write_features(graph.options[row, node, 0], option)
            features = NodeFeatures(
                fits=1.0 * graph.allowed[row, node, 0],
                extra_traffic=traffic - min_traffic,
                balance_change=balance_change,
                regret=traffic + balance_change - min_cost,
                current_excess=5 * balance.current_excess[node],
                mean_excess=5 * balance.mean_excess[node],
                deficit=deficit / 1.5,
                deficit_after=min(max(deficit - load, -1.0), 1.0) * 1.5,
                deficit_distance=2 * (balance.deficit_distance[node] - 1),
                nearby_deficit=4 * balance.nearby_deficit[node] - 2,
                task_utilisation=10 * task_utilisation - 1.3,
                load=3 * (load - 1),
                cpu_minus_memory=(demand[0] - demand[1]) / load_unit,
                free_cpu=min((free[0] - demand[0]) / load_unit, 5.0) / 2 - 1,
                free_memory=min((free[1] - demand[1]) / load_unit, 5.0) / 2 - 1,
                unassigned_bandwidth=unassigned_bandwidth / 2,
                assigned_bandwidth=assigned_bandwidth / 2,
                undecided_count=min(undecided_count, 24) / 5 - 1,
                balance_sensitivity=min(sensitivity, 6.0) - 1,
                deviation=10 * state.moments[0, DEVIATION] - 1,
                mean_utilisation=3 * state.moments[0, SUM] / node_count - 1,
            )
            write_features(graph.nodes[row, node], features)
    return UNASSIGNED


@njit_no_refcount
def _write_edge_features(
    inputs: _Inputs, strength: Floats, edge_cost: Floats, graph: Graph
) -> None:
    """Write each row's heaviest edges to other rows into `graph`.

    `strength` and `edge_cost` are workspaces [row].
    """
    task_graph = inputs.problem.graph
    tasks = graph.rows
    for row, task in enumerate(tasks):
        strength.fill(0)
        for entry in range(task_graph.first_neighbour[task], task_graph.first_neighbour[task + 1]):
            for other_row, other_task in enumerate(tasks):
                if other_task == task_graph.neighbour[entry]:
                    bandwidth = task_graph.outgoing[entry] + task_graph.incoming[entry]
                    edge_cost[other_row] = bandwidth * inputs.mean_link_cost / inputs.cost_unit
                    strength[other_row] = edge_cost[other_row]
        for rank in range(select_strongest(strength, graph.neighbours[row])):
            for edges in graph.edges[row]:
                weight = edge_cost[graph.neighbours[row, rank]]
                write_features(edges[rank], EdgeFeatures(weight=weight, present=1.0))
