"""Options of the classical `mdrs` solvers."""

from pydantic import Field

from problems.settings import Settings


class Lobes(Settings):
    """Options of every central solver, and of `random`."""

    centred: bool = False
    """Keep every lobe centred on its partner."""


class Stepwise(Lobes):
    """The step objective's weights; the defaults were tuned on validation instances."""

    myopic: bool = False
    """Maximise the slot's own reward, with no look-ahead term."""
    fairness_weight: float = Field(default=2.0, ge=0, le=100)
    """Weight of a packet's effect on the fairness of later slots."""
    backlog_weight: float = Field(default=0.3, ge=0, le=1)
    """Discount on a packet from a short queue, which could still be sent later."""


class Search(Stepwise):
    """Options of `search`."""

    moves: int = Field(default=20_000, ge=0)
    """Moves a slot, when there is no time limit."""


class Robust(Search):
    """Options of `robust`."""

    fairness_weight: float = Field(default=2.5, ge=0, le=100)
    """Weight of a packet's effect on the fairness of later slots."""
    backlog_weight: float = Field(default=0.2, ge=0, le=1)
    """Discount on a packet from a short queue, which could still be sent later."""
    moves: int = Field(default=6000, ge=0)
    """Moves a slot, when there is no time limit."""
    samples: int = Field(default=256, ge=1, le=4096)
    """Sampled channels a slot; fewer if time or memory is short."""
    max_links: int = Field(default=200, ge=1)
    """Larger instances are skipped."""


class Milp(Stepwise):
    """Options of `milp`."""

    nodes: int = Field(default=200, ge=1, le=2**31 - 1)
    """Branch-and-bound nodes a slot, when there is no time limit."""
    max_links: int = Field(default=32, ge=1)
    """Larger instances are skipped."""


class Minlp(Stepwise):
    """Options of `minlp`."""

    nodes: int = Field(default=1000, ge=1, le=2**31 - 1)
    """Branch-and-bound nodes a slot, when there is no time limit."""
    max_links: int = Field(default=32, ge=1)
    """Larger instances are skipped."""


class Exact(Stepwise):
    """Options of `exact`."""

    nodes: int = Field(default=2_000_000, ge=1)
    """Branch-and-bound nodes a slot, when there is no time limit."""
    max_links: int = Field(default=32, ge=1)
    """Larger instances are skipped."""


class Lookahead(Stepwise):
    """Options of `lookahead`."""

    futures: int = Field(default=12, ge=1)
    """Sampled futures a slot, when there is no time limit."""
    nodes: int = Field(default=8000, ge=1)
    """Branch-and-bound nodes a slot (moves, above 12 links), when there is no time limit."""
    max_links: int = Field(default=200, ge=1)
    """Larger instances are skipped."""


class Offline(Stepwise):
    """Options of `offline`."""

    sweeps: int = Field(default=600, ge=0)
    """Annealing passes over the frame, when there is no time limit."""
    rounds: int = Field(default=100, ge=0)
    """Iterations on the bound's Lagrange multipliers, when there is no time limit."""
    nodes: int = Field(default=200_000, ge=1)
    """Branch-and-bound nodes for each of the bound's slots, when there is no time limit."""
    max_links: int = Field(default=200, ge=1)
    """Larger instances are skipped."""


class SumRate(Stepwise):
    """Options of `wmmse` and `fp`."""

    backlog_weight: float = Field(default=0.15, ge=0, le=1)
    """Discount on a packet from a short queue, which could still be sent later."""
    iterations: int = Field(default=100, ge=1, le=100_000)
    """Maximum iterations a slot."""
    rounds: int = Field(default=10, ge=1)
    """Outer iterations that divide them; each selects beams and removes the weakest links."""
    tolerance: float = Field(default=0.6, ge=0, le=10)
    """A link may be removed if its SINR is below this factor times the minimum SINR."""
    start: float = Field(default=0.3, gt=0, le=1)
    """Every link's initial power, as a fraction of the highest."""


class Weighted(Lobes):
    """Options of `max-weight`."""

    nodes: int = Field(default=200_000, ge=1)
    """Branch-and-bound nodes a slot (moves, above 12 links), when there is no time limit."""


class ProportionalFair(Weighted):
    """Options of `proportional-fair`. The defaults were tuned on validation instances."""

    window: float = Field(default=100.0, ge=1, le=1e6)
    """Slots over which a link's throughput is averaged."""
    first_average: float = Field(default=0.1, gt=0, le=1e6)
    """That average before the first slot, in packets a slot."""


class Convex(Stepwise):
    """Options of `convex`."""

    rounds: int = Field(default=12, ge=1)
    """Maximum convex programs a slot, when there is no time limit."""
    max_links: int = Field(default=200, ge=1)
    """Larger instances are skipped."""
