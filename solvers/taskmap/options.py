"""Options of the classical `taskmap` solvers."""

from typing import Annotated

from pydantic import Field

from problems.settings import Settings

Tolerance = Annotated[float, Field(ge=0.001, le=10)]


class Stepwise(Settings):
    """The step objective's terms; the defaults were tuned on validation instances."""

    myopic: bool = False
    """Minimise the window's own cost, with no look-ahead term."""
    persistence: float = Field(default=0.6, ge=0, le=1)
    """Discount per window on later imbalance, at the default rate of accepted requests."""
    horizon: int = Field(default=5, ge=0, le=20)
    """Later windows whose imbalance counts; proportionally more if few requests are accepted."""


class Search(Stepwise):
    """Options of `search`."""

    effort: int = Field(default=500, ge=0)
    """Tabu steps per task without a time limit; a large graph's annealing grows in proportion."""


class Metis(Stepwise):
    """Options of `metis`."""

    tolerances: tuple[Tolerance, ...] = Field(default=(0.03, 0.1), min_length=1)
    """How far a part may exceed its target weight (METIS's ufactor / 1000); each gets a run."""
    tries: int = Field(default=8, ge=1, le=1000)
    """Partitions computed for each cut, of which METIS keeps the best (its ncuts)."""
    recursive: bool = True
    """Recursive bisection in place of the k-way method."""
    headroom: float = Field(default=0.04, ge=0, le=10)
    """A node's free capacity exceeds its target load by at least this fraction."""
    packed: bool = True
    """Also partition for the fewest stations that hold the tasks. The cheapest run is kept."""


class Exact(Stepwise):
    """Options of `exact`."""

    nodes: int = Field(default=200_000, ge=0)
    """Branch-and-bound nodes per window, when there is no time limit."""
    max_tasks: int = Field(default=256, ge=1)
    """An instance with more offered tasks in a window is skipped."""


class Mip(Stepwise):
    """Options of `milp` and `minlp`."""

    nodes: int = Field(default=1000, ge=1, le=2**31 - 1)
    """Branch-and-bound nodes for each solve, when there is no time limit."""
    rounds: int = Field(default=2, ge=0)
    """Maximum iterations over the neighbourhoods per window, when there is no time limit."""
    max_coefficients: int = Field(default=400_000, ge=1)
    """An instance whose model for a window is larger is skipped."""


class Convex(Stepwise):
    """Options of `convex`."""

    rounds: int = Field(default=24, ge=1)
    """Convex programs for each choice of requests to accept."""
    max_variables: int = Field(default=20_000, ge=1)
    """An instance with more tasks × nodes in a window is skipped."""


class Lookahead(Search):
    """Options of `lookahead`."""

    futures: int = Field(default=8, ge=1, le=1000)
    """Sampled futures, which share the current window's placement."""
    depth: int = Field(default=4, ge=1, le=50)
    """Windows in each future."""


class Offline(Search):
    """Options of `offline`."""

    sweeps: int = Field(default=20_000, ge=0)
    """Annealing moves per task over the entire episode, when there is no time limit."""
    max_moves: int = Field(default=50_000_000, ge=0)
    """The maximum total number of those moves."""
    nodes: int = Field(default=100_000, ge=0)
    """Branch-and-bound nodes for each window's bound, when there is no time limit."""
