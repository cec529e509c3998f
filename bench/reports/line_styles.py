"""Each solver's line style: one colour in every report, and a marker that is distinct in grey."""

from collections.abc import Iterable
from functools import cache
from itertools import count
from typing import Any

from bench.planning.registry import list_solvers
from bench.reports.solver_names import get_base_name
from problems.registry import list_problems

COLOURS = (
    *("#7f7f7f", "#8c564b", "#bcbd22", "#ff7f0e", "#1f77b4", "#9467bd", "#e377c2", "#000080"),
    *("#17becf", "#006d5b", "#000000", "#c9a227", "#a0006e", "#5d8aa8", "#c08081", "#6b8e23"),
    *("#b39ddb", "#d62728", "#800000", "#2ca02c", "#f06292", "#4b0082", "#00a2a2", "#e65100"),
    *("#37474f", "#00c853", "#2962ff", "#aa00ff", "#ffb300", "#5d4037", "#ff5252", "#80cbc4"),
    *("#827717", "#f4a582", "#01579b", "#c51162"),
)
MARKERS = (*"osD^vP<X>*phdH", (4, 1, 0), (6, 1, 0), (3, 1, 0), (4, 1, 45))
"""The last four are stars, as (point count, 1, rotation in degrees)."""
DASH_PATTERNS = {"local": ":", "distributed": "-.", "central": "-", "clairvoyant": "--"}
_PRIORITY_NAMES = """
random max-power tdma greedy search milp minlp exact convex wmmse fp max-weight
proportional-fair lookahead robust offline best-response negotiate itlinq flashlinq csma vdn
qmix qmix-attn vdn-nd qmix-nd qmix-attn-nd learned hybrid learned-local learned-distributed ippo
mappo ppo constant random-channel dqn dqn-cbam dqn-vdn dqn-cbam-vdn dqn-channel round-robin
first-fit least-loaded metis ddpg
"""
"""These solvers get their styles first, so that adding a solver recolours no published figure."""

LineStyle = dict[str, Any]
"""Keyword arguments of Matplotlib's Line2D."""


@cache
def _assign_registered_indices() -> dict[str, int]:
    """Give each registered solver name the lowest style index that is free in all its problems."""
    name_lists = [
        [solver.name for solver in list_solvers(problem.name)] for problem in list_problems()
    ]
    indices: dict[str, int] = {}
    registered_names = [name for names in name_lists for name in names]
    for name in dict.fromkeys([*_PRIORITY_NAMES.split(), *registered_names]):
        used = {indices.get(other) for names in name_lists if name in names for other in names}
        indices[name] = next(index for index in count() if index not in used)
    return indices


def assign_line_styles(solvers: Iterable[tuple[str, str]]) -> dict[str, LineStyle]:
    """Return a style for each (solver, information class) in `solvers`, by solver.

    Variants of one base name share its colour and differ in their markers.
    """
    classes = dict(solvers)
    base_names = {solver: get_base_name(solver) for solver in classes}
    indices = dict(_assign_registered_indices())
    used_indices = {indices.get(name) for name in base_names.values()}
    free_indices = (index for index in count() if index not in used_indices)
    for name in sorted({*base_names.values()} - indices.keys()):
        indices[name] = next(free_indices)
    styles = {}
    for solver, information in classes.items():
        base_name = base_names[solver]
        index = indices[base_name]
        variants = sorted(
            {base_name, *(other for other in classes if base_names[other] == base_name)}
        )
        marker_index = index + 5 * variants.index(solver)
        colour = COLOURS[index % len(COLOURS)]
        is_hollow = (index // len(MARKERS) + (solver != variants[0])) % 2
        styles[solver] = {
            "color": colour,
            "marker": MARKERS[marker_index % len(MARKERS)],
            "markerfacecolor": "white" if is_hollow else colour,
            "linestyle": DASH_PATTERNS[information],
        }
    return styles
