"""The registry entries of the classical `u2u` solvers."""

from functools import partial

from solvers.entry import Cost, Solver
from solvers.u2u import options

_make_solver = partial(Solver, problem="u2u", warm_up=True)
_make_central_solver = partial(
    _make_solver, information="central", nowcast="solvers.u2u.nowcast:Nowcast"
)

SOLVERS = [
    _make_solver(
        "random",
        information="local",
        factory="solvers.u2u.baselines:Random",
        summary="Uniform channels and levels",
        cost=Cost.RULE,
    ),
    _make_solver(
        "constant",
        information="local",
        factory="solvers.u2u.baselines:Constant",
        summary="Every link on channel 0 at the lowest power",
        cost=Cost.RULE,
    ),
    _make_solver(
        "best-response",
        information="local",
        factory="solvers.u2u.best_response:BestResponse",
        options=options.BestResponse,
        summary="Each link maximises the utility of its rate less the price of its interference",
        cost=Cost.RULE,
    ),
    _make_central_solver(
        "random-channel",
        factory="solvers.u2u.baselines:RandomChannel",
        options=options.Stepwise,
        summary="Uniform channels, then each link's best level",
        default=False,
        cost=Cost.RULE,
    ),
    _make_central_solver(
        "greedy",
        factory="solvers.u2u.baselines:Greedy",
        options=options.Stepwise,
        summary="Links take their best channel and level one by one",
        cost=Cost.RULE,
    ),
    _make_central_solver(
        "search",
        factory="solvers.u2u.search:Search",
        options=options.Search,
        summary="Simulated annealing of each slot",
        work="{moves} moves",
    ),
    _make_central_solver(
        "convex",
        factory="solvers.u2u.convex:Convex",
        options=options.Convex,
        summary="Relaxed assignment and power by successive approximation (CVXPY)",
        work="{rounds} rounds",
        cost=Cost.CONVEX,
    ),
    _make_central_solver(
        "wmmse",
        factory="solvers.u2u.sum_rate:Wmmse",
        options=options.SumRate,
        summary="Weighted MMSE power control, rounded to the levels",
        work="{iterations} iterations",
    ),
    _make_central_solver(
        "fp",
        factory="solvers.u2u.sum_rate:Fp",
        options=options.SumRate,
        summary="Fractional programming, with FPLinQ's scheduling step",
        work="{iterations} iterations",
        default=False,
    ),
    _make_central_solver(
        "milp",
        factory="solvers.u2u.milp:Milp",
        options=options.Milp,
        summary="Each slot as set partitioning (HiGHS)",
        work="{nodes} nodes",
        cost=Cost.MIP,
    ),
    _make_central_solver(
        "exact",
        factory="solvers.u2u.exact.solver:Exact",
        options=options.Exact,
        summary="Each slot by subset dynamic programming",
        default_delays=(0, 1),
        cost=Cost.RULE,
    ),
    _make_central_solver(
        "lookahead",
        factory="solvers.u2u.lookahead.solver:Lookahead",
        options=options.Lookahead,
        summary="Search with credits adjusted on sampled futures",
        work="{trials} trials",
    ),
    _make_solver(
        "robust",
        information="central",
        factory="solvers.u2u.robust.solver:Robust",
        options=options.Robust,
        summary="Annealing on the step objective averaged over samples of the unobserved fading",
        work="{samples} samples",
        default_delays=(1,),
    ),
    _make_solver(
        "offline",
        information="clairvoyant",
        factory="solvers.u2u.offline:Offline",
        options=options.Offline,
        summary="The best episode found, and a certified bound",
        work="{passes} passes",
        cost=Cost.PLANNER,
    ),
]
