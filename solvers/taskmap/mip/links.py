"""Linear forms of the bandwidth term."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from solvers.common.mip import Program, Term, drop_small_coefficients


class Stations(NamedTuple):
    """Link costs that are 0 on a node, `near_cost` within a station and `far_cost` otherwise."""

    members: list[Ints]
    """The nodes of each station."""
    near_cost: float
    far_cost: float


def detect_stations(link_cost: Floats) -> Stations | None:
    """Return the stations of `link_cost` [node, node], or None if it has another form."""
    off_diagonal = ~np.eye(len(link_cost), dtype=bool)
    far_cost = link_cost.max()
    near_cost = link_cost[off_diagonal].min(initial=far_cost)
    first_member = (link_cost <= near_cost).argmax(axis=1)
    same_station = first_member[:, None] == first_member
    if (link_cost != off_diagonal * np.where(same_station, near_cost, far_cost)).any():
        return None
    members = [np.flatnonzero(first_member == node) for node in np.unique(first_member)]
    return Stations(members, near_cost, far_cost)


def add_cut_cost(program: Program, first: Ints, second: Ints, cost: float) -> list[Term]:
    """Add constraints, and return terms that cost `cost` if two tasks are in different locations.

    `first` and `second` are the tasks' binaries [location], where a location is a node or station.
    """
    if len(first) < 2 or not cost:
        return []
    is_cut = program.add_variables(len(first))
    program.add_rows((is_cut, 1), (first, -1), (second, 1), low=0)
    return [(is_cut, cost)]


def add_general_link_cost(program: Program, first: Ints, second: Ints, cost: Floats) -> list[Term]:
    """Add constraints, and return terms for `cost` [first task's node, second task's node].

    `first` and `second` are the tasks' binaries [node]. A variable y gets a row for each node j:
    y ≥ Σ_k cost[j, k] second[k] - Σ_i max_k (cost[j, k] - cost[i, k]) first[i].
    """
    if not cost.any():
        return []
    edge_cost = program.add_variables(1)
    relative_cost = cost / cost.max()
    for row in relative_cost:
        saving = drop_small_coefficients((row - relative_cost).max(axis=1))
        program.add_row(
            (edge_cost, 1), (second, -drop_small_coefficients(row)), (first, saving), low=0
        )
    return [(edge_cost, cost.max())]
