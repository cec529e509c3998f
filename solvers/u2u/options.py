"""Options of the classical `u2u` solvers."""

from pydantic import Field

from problems.settings import Settings


class Stepwise(Settings):
    """The step objective's terms; the defaults were tuned on validation instances."""

    myopic: bool = False
    """Maximise the slot's own reward, with no credit for progress."""
    credit: float = Field(default=0.5, ge=0, le=1000)
    """Scale of the credit for each bit of an undelivered payload."""
    patience: float = Field(default=0.9, ge=0, le=100)
    """The constant term of the credit, independent of the expected delivery time."""
    admission: float = Field(default=0.7, ge=0, le=1000)
    """Links get credit until their payloads fill this fraction of the remaining channel-slots."""


class Search(Stepwise):
    """Options of `search`."""

    moves: int = Field(default=20_000, ge=0)
    """Moves per slot, when there is no time limit."""


class Exact(Stepwise):
    """Options of `exact`."""

    table_links: int = Field(default=12, ge=0, le=18)
    """Up to this many links a slot is solved by tables; above it by branch and price."""
    nodes: int = Field(default=5_000_000, ge=0)
    """Budget per slot without a time limit, in pricing nodes at 16 links or annealing moves."""
    max_links: int = Field(default=64, ge=1)
    """Larger instances are skipped."""


class Milp(Stepwise):
    """Options of `milp`."""

    table_links: int = Field(default=10, ge=0, le=14)
    """Up to this many links every set is a column; above it columns are generated."""
    rounds: int = Field(default=60, ge=1)
    """Iterations of column generation per slot, when there is no time limit."""
    nodes: int = Field(default=200, ge=1, le=2**31 - 1)
    """Branch-and-bound nodes per slot, when there is no time limit."""
    max_links: int = Field(default=64, ge=1)
    """Larger instances are skipped."""


class Convex(Stepwise):
    """Options of `convex`."""

    rounds: int = Field(default=5, ge=1)
    """Maximum number of convex programs per slot."""
    max_links: int = Field(default=200, ge=1)
    """Larger instances are skipped."""


class SumRate(Stepwise):
    """Options of `wmmse` and `fp`."""

    iterations: int = Field(default=100, ge=1, le=100_000)
    """Maximum number of iterations per slot."""
    rounds: int = Field(default=5, ge=1)
    """Channel selection passes per slot; the iterations are divided evenly among them."""


class Lookahead(Search):
    """Options of `lookahead`."""

    futures: int = Field(default=12, ge=1, le=1000)
    """Sampled fading sequences on which each candidate set of credits is evaluated."""
    trials: int = Field(default=6, ge=1)
    """Candidate sets of credits per slot, when there is no time limit."""


class Robust(Search):
    """Options of `robust`."""

    samples: int = Field(default=128, ge=1, le=4096)
    """Samples of the slot over which the step objective is averaged."""
    sampled_moves: int = Field(default=4000, ge=0)
    """Moves per slot on that average, when there is no time limit."""
    max_links: int = Field(default=64, ge=1)
    """Larger instances are skipped."""


class Offline(Stepwise):
    """Options of `offline`."""

    passes: int = Field(default=200, ge=1)
    """Passes over the episode for the solution, and again for the bound, without a time limit."""
    max_links: int = Field(default=64, ge=1)
    """Larger instances are skipped."""


class BestResponse(Settings):
    """The terms of a link's utility; the defaults were tuned on training instances."""

    credit: float = Field(default=3.0, ge=0, le=1000)
    """Scale of the credit for each bit of an undelivered payload."""
    prize: float = Field(default=1.9, ge=0, le=1000)
    """Bonus for delivering in this slot."""
    reach: float = Field(default=0.83, ge=0, le=1000)
    """A link gets credit if it can deliver at its solo rate × min(1, reach × channels / links)."""
    uplink_price: float = Field(default=2.7, ge=0, le=1000)
    """Price of the rate that the channel's uplink loses."""
    sharers: float = Field(default=0.12, ge=0, le=1000)
    """Assumed power of each interferer at the base station, relative to the uplink's."""
    power_price: float = Field(default=0.27, ge=0, le=1000)
    """Price of transmitting at the maximum power."""
    channel_price: float = Field(default=1.76, ge=0, le=1000)
    """Price of any channel but the common one, in an uplink's bit/s/Hz."""
    inertia: float = Field(default=0.18, ge=0, le=1000)
    """Discount on the last slot's channel, for a link that has not delivered."""
    newest_share: float = Field(default=0.25, ge=0, le=1)
    """Minimum weight of the newest slot in the moving average of a link's interference."""
