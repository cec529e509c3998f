"""Options of the local and distributed `mdrs` solvers."""

from typing import Literal

from pydantic import Field

from problems.settings import Settings


class BestResponse(Settings):
    """Options of `best-response`. The defaults were tuned on validation instances."""

    centred: bool = False
    """Keep every lobe centred on its partner."""
    packet_worth: float = Field(default=0.2, gt=0, le=100)
    """Base utility of a packet, before the fairness and backlog terms."""
    fairness_weight: float = Field(default=0.42, ge=0, le=100)
    """Weight of a packet's effect on the fairness of later slots."""
    backlog_weight: float = Field(default=0.18, ge=0, le=1)
    """Discount on a packet from a short queue, which could still be sent later."""
    usual_power: float = Field(default=0.65, gt=0, le=100)
    """The power assumed of another sender, in units of the highest."""
    crowd: float = Field(default=25.0, gt=0, le=1e6)
    """Another link is assumed to send with probability crowd / (crowd + links)."""
    certainty: float = Field(default=3.6, ge=0.1, le=100)
    """Shape of the log-logistic distribution of unknown interference; larger is narrower."""
    near_price: float = Field(default=0.3, ge=0, le=1000)
    """Price of raising a near link's interference by a factor e."""
    far_price: float = Field(default=0.38, ge=0, le=1000)
    """Price of interference at the links that are not near."""
    learning_rate: float = Field(default=0.07, ge=0, le=1)
    """Rise in the log of unknown interference for each packet fewer than expected."""
    caution: float = Field(default=0.9, ge=0, le=100)
    """Target mean excess of sent over expected packets in a transmission."""
    max_links: int = Field(default=500, ge=1)
    """Larger instances are skipped."""


class Negotiate(BestResponse):
    """Options of `negotiate`. `near_price` affects only the first announcement."""

    usual_power: float = Field(default=1.2, gt=0, le=100)
    """The power assumed of another sender, in units of the highest."""
    far_price: float = Field(default=1.0, ge=0, le=1000)
    """Price of interference at the links that are not near."""
    rounds: int = Field(default=8, ge=0, le=10_000)
    """Communication rounds a slot."""
    first_share: float = Field(default=0.75, ge=0, le=1)
    """Probability that a link responds in the first communication round."""
    last_share: float = Field(default=0.4, ge=0, le=1)
    """Probability that a link responds in the last communication round."""
    hope: float = Field(default=0.4, ge=0, le=1)
    """Fraction of its utility at full power that a silent link announces."""
    courtesy: float = Field(default=0.6, ge=0, le=100)
    """Weight of the neighbours' announced losses against a link's own gain."""
    doubt: float = Field(default=0.04, ge=0, le=1)
    """Fraction of the announced interference that is taken as unknown, since it may change."""


class Scheduler(Settings):
    """Options of the on-off schedulers. The defaults were tuned on validation instances."""

    centred: bool = False
    """Keep every lobe centred on its partner."""
    power_cut_db: float = Field(default=0.0, ge=0, le=200)
    """The common power level is the one nearest to the highest less this."""
    power_control: bool = True
    """Send below the common level if a lower one empties the queue."""
    margin_db: float = Field(default=1.0, ge=-100, le=100)
    """Margin by which that lower level must exceed the SINR that empties the queue."""
    far_share: float = Field(default=0.8, ge=0, le=100)
    """The power assumed of a link that is not near, in units of the common level."""
    entry_db: float = Field(default=3.5, ge=-100, le=100)
    """A link contends only if it expects to exceed the minimum rate's SINR by this margin."""
    max_links: int = Field(default=500, ge=1)
    """Larger instances are skipped."""


class ITLinQ(Scheduler):
    """Options of `itlinq`."""

    m_db: float = Field(default=3.0, ge=-100, le=100)
    """M in the test INR ≤ M × SNR^η."""
    eta: float = Field(default=0.7, ge=0, le=1)
    """η in that test."""


class DistributedITLinQ(ITLinQ):
    """Options of `itlinq-distributed`."""

    rounds: int = Field(default=6, ge=1, le=10_000)
    """Communication rounds a slot. With as many as links, admission is exactly sequential."""


class FlashLinQ(Scheduler):
    """Options of `flashlinq`."""

    rx_yield_db: float = Field(default=14.0, ge=-100, le=100)
    """A receiver yields if the senders of higher priority together leave it less SIR."""
    tx_yield_db: float = Field(default=16.0, ge=-100, le=100)
    """A sender yields if it alone would leave a receiver of higher priority less SIR."""
    passes: int = Field(default=3, ge=1, le=10_000)
    """Passes a slot, each of two communication rounds."""
    priority: Literal["value", "random"] = "value"
    """The utility of the link's packets, or a random number in each slot as in the paper."""
    fairness_weight: float = Field(default=1.0, ge=0, le=100)
    """Weight, in that utility, of a packet's effect on the fairness of later slots."""


class Csma(Scheduler):
    """Options of `csma`."""

    conflict_db: float = Field(default=15.0, ge=-100, le=100)
    """Two links conflict if either alone would leave the other less SIR."""
    updates: int = Field(default=7, ge=1, le=10_000)
    """Updates of the schedule a slot, each one communication round."""
    queue_scale: float = Field(default=0.5, ge=0.001, le=1000)
    """A link's odds of sending are (queue_scale × queue) to the power `steepness`."""
    steepness: float = Field(default=4.0, gt=0, le=20)
    """Exponent of a link's odds of sending; see `queue_scale`."""
