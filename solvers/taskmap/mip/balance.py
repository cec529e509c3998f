"""Two forms of the balance term: an exact one for proofs, and a small one for neighbourhoods."""

import numpy as np

from problems.arrays import Ints
from problems.taskmap.dynamics import UNASSIGNED
from solvers.common.mip import drop_small_coefficients
from solvers.taskmap.mip.model import PartModel
from solvers.taskmap.window.mapping import build_load_state

MAX_SEGMENTS = 10
"""The maximum number of linear segments in a node's parabola."""
SEGMENT_WIDTH = 0.5
"""In units of a mean task's load."""
MIN_REFERENCE_DEVIATION = 0.3
"""In mean tasks. The square root's tangent at a smaller deviation would forbid most moves."""


def add_deviations(model: PartModel) -> tuple[Ints, Ints]:
    """Add and return variables for the deviation [period] and utilisation - mean [period, node].

    `model` must contain the entire window. The caller adds the constraints that relate the two.
    """
    program = model.program
    problem = model.problem
    deviation = program.add_variables(len(problem.balance_weight))
    distance = program.add_variables(*problem.base_utilisation.shape, low=-1)
    model.cost_terms.append((deviation, problem.balance_weight))
    for period, distances in enumerate(distance):
        mean = program.add_variables(1)
        load = problem.task_load * problem.is_running[problem.task_request, period]
        program.add_row((distances, 1), low=0, high=0)
        for node, base in enumerate(problem.base_utilisation[period]):
            utilisation = load * problem.utilisation_per_load[period, node]
            coefficients = drop_small_coefficients(np.minimum(utilisation, 2))
            terms = (distances[node], 1), (mean, 1), (model.on_node[:, node], -coefficients)
            program.add_row(*terms, low=base, high=base)
    return deviation, distance


def add_parabolas(model: PartModel, reference: Ints, deviation_factor: float) -> None:
    """Add the deviation as a convex piecewise linear cost of each node's load.

    For any level c and any s > 0, deviation ≤ s / 2 + mean((utilisation - c)²) / (2 s). Here c is
    the mean utilisation of the solution `reference` [task], and s is `deviation_factor` times its
    deviation. Periods in which the same tasks run then sum to one parabola for each node.
    """
    program = model.program
    problem = model.problem
    _, tasks, nodes = model.part
    per_load = problem.utilisation_per_load
    utilisation = build_load_state(problem, reference)[0].utilisation
    is_running = problem.is_running[problem.task_request]
    rejected_load = (problem.task_load * (reference == UNASSIGNED)) @ is_running
    level = utilisation.mean(axis=1) + rejected_load / (1 / per_load).sum(axis=1)
    distance = model.fixed_state.utilisation - level[:, None]
    min_deviation = max(MIN_REFERENCE_DEVIATION * problem.task_load.mean() * per_load.mean(), 1e-9)
    deviation = np.maximum(deviation_factor * utilisation.std(axis=1), min_deviation)
    curvature = problem.balance_weight / (2 * deviation * len(problem.link_cost))
    task_masks, period_group = np.unique(is_running[tasks].T, axis=0, return_inverse=True)
    for group, task_mask in enumerate(task_masks):
        load = problem.task_load[tasks] * task_mask
        weight = curvature * (period_group == group)
        if not (load.any() and weight.any()):
            continue
        width = SEGMENT_WIDTH * load[task_mask].mean()
        for on_node, node in zip(model.on_node.T, nodes, strict=True):
            max_load = min(load.sum(), model.fixed_state.free_capacity[0, node].clip(0).max())
            max_widths = max_load / width
            segment_count = min(MAX_SEGMENTS, int(max_widths) + 1)
            breakpoints = np.append(np.arange(segment_count), max(max_widths, segment_count))
            squares = (distance[:, node] + np.outer(width * breakpoints, per_load[:, node])) ** 2
            segments = program.add_variables(segment_count)
            load_term = (on_node, drop_small_coefficients(load / width))
            program.add_row(load_term, (segments, -np.diff(breakpoints)), low=0, high=0)
            model.cost_terms.append((segments, np.diff(squares @ weight)))
