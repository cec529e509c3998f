"""The observation of a window. There is one manager, so the class is always `central`."""

from typing import NamedTuple

from problems.arrays import Bools, Floats, Ints
from problems.taskmap.dynamics import Weights
from problems.taskmap.requests import Request


class Running(NamedTuple):
    """A running request and its assignment."""

    request: Request
    nodes: Ints
    """[tasks] each task's node."""


class Window(NamedTuple):
    """The cluster's state and the requests on offer at the start of a window."""

    weights: Weights
    window: int
    windows: int
    capacity: Floats
    """[nodes, 2] cpu and memory."""
    used: Floats
    """[nodes, 2] by the running requests."""
    up: Bools
    """[nodes] False for a node that has failed."""
    link_cost: Floats
    """[from node, to node]"""
    running: dict[int, Running]
    offers: dict[int, Request]
    """By index, in the order in which they will be applied. An action has the same keys."""
