"""The registry entries of the `mdrs` solvers whose links decide for themselves."""

from solvers.entry import Solver
from solvers.mdrs.local import options

SOLVERS = [
    Solver(
        "best-response",
        "mdrs",
        "local",
        "solvers.mdrs.local.best_response:BestResponse",
        options.BestResponse,
        summary="Each link maximises its expected packets less a price for interference",
        warm_up=True,
    ),
    Solver(
        "negotiate",
        "mdrs",
        "distributed",
        "solvers.mdrs.local.negotiate:Negotiate",
        options.Negotiate,
        summary="Best response to the neighbours' announced actions and losses",
        work="{rounds} rounds",
        warm_up=True,
    ),
    Solver(
        "itlinq",
        "mdrs",
        "local",
        "solvers.mdrs.local.itlinq:ITLinQ",
        options.ITLinQ,
        summary="A link sends if its INRs with links of higher priority are small for its SNR",
        default=False,
        warm_up=True,
    ),
    Solver(
        "itlinq-distributed",
        "mdrs",
        "distributed",
        "solvers.mdrs.local.itlinq:DistributedITLinQ",
        options.DistributedITLinQ,
        summary="The test of itlinq, against the admitted links of higher priority only",
        work="{rounds} rounds",
        default=False,
        warm_up=True,
    ),
    Solver(
        "flashlinq",
        "mdrs",
        "distributed",
        "solvers.mdrs.local.flashlinq:FlashLinQ",
        options.FlashLinQ,
        summary="Receivers and senders yield to links of higher priority, by SIR",
        work="{passes} passes",
        warm_up=True,
    ),
    Solver(
        "csma",
        "mdrs",
        "distributed",
        "solvers.mdrs.local.csma:Csma",
        options.Csma,
        summary="Queue-based carrier sensing (Q-CSMA)",
        work="{updates} updates",
        default=False,
        warm_up=True,
    ),
]
