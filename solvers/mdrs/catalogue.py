"""The registry entries of the classical `mdrs` solvers."""

from functools import partial

from solvers.entry import Cost, Solver
from solvers.mdrs import options

_make_solver = partial(Solver, problem="mdrs", information="central", warm_up=True)
_make_nowcast_solver = partial(_make_solver, nowcast="solvers.mdrs.nowcast:Nowcast")

SOLVERS = [
    _make_solver(
        "random",
        information="local",
        factory="solvers.mdrs.baselines:Random",
        options=options.Lobes,
        summary="Uniform levels and steps",
        cost=Cost.RULE,
    ),
    _make_nowcast_solver(
        "max-power",
        factory="solvers.mdrs.baselines:MaxPower",
        options=options.Lobes,
        summary="Every link at full power, lobes steered away",
        default=False,
        cost=Cost.RULE,
    ),
    _make_nowcast_solver(
        "tdma",
        factory="solvers.mdrs.baselines:Tdma",
        options=options.Lobes,
        summary="One link a slot, in round-robin order",
        default=False,
        cost=Cost.RULE,
    ),
    _make_nowcast_solver(
        "greedy",
        factory="solvers.mdrs.baselines:Greedy",
        options=options.Stepwise,
        summary="Links join one by one at their best level and lobe",
        cost=Cost.RULE,
    ),
    _make_nowcast_solver(
        "search",
        factory="solvers.mdrs.search.solver:Search",
        options=options.Search,
        summary="Simulated annealing of each slot",
        work="{moves} moves",
    ),
    _make_nowcast_solver(
        "milp",
        factory="solvers.mdrs.milp:Milp",
        options=options.Milp,
        summary="Each slot as a MILP (SCIP)",
        work="{nodes} nodes",
        cost=Cost.MIP,
    ),
    _make_nowcast_solver(
        "minlp",
        factory="solvers.mdrs.minlp:Minlp",
        options=options.Minlp,
        summary="The paper's program for each slot (Pyomo, SCIP)",
        work="{nodes} nodes",
        default=False,
        cost=Cost.MIP,
    ),
    _make_nowcast_solver(
        "exact",
        factory="solvers.mdrs.exact.solver:Exact",
        options=options.Exact,
        summary="Each slot by branch and bound",
        work="{nodes} nodes",
        default_delays=(0, 1),
    ),
    _make_nowcast_solver(
        "convex",
        factory="solvers.mdrs.convex:Convex",
        options=options.Convex,
        summary="Successive convex approximation of the powers (CVXPY)",
        work="{rounds} rounds",
        cost=Cost.CONVEX,
    ),
    _make_nowcast_solver(
        "wmmse",
        factory="solvers.mdrs.sum_rate:Wmmse",
        options=options.SumRate,
        summary="Weighted MMSE power control, rounded to the levels",
        work="{iterations} iterations",
    ),
    _make_nowcast_solver(
        "fp",
        factory="solvers.mdrs.sum_rate:Fp",
        options=options.SumRate,
        summary="Fractional programming, with FPLinQ's scheduling step",
        work="{iterations} iterations",
        default=False,
    ),
    _make_nowcast_solver(
        "max-weight",
        factory="solvers.mdrs.weighted:MaxWeight",
        options=options.Weighted,
        summary="Each slot's most packets, weighted by queue length",
        work="{nodes} nodes",
        default=False,
    ),
    _make_nowcast_solver(
        "proportional-fair",
        factory="solvers.mdrs.weighted:ProportionalFair",
        options=options.ProportionalFair,
        summary="Each slot's most packets, weighted by 1 / average throughput",
        work="{nodes} nodes",
        default=False,
    ),
    _make_nowcast_solver(
        "lookahead",
        factory="solvers.mdrs.lookahead:Lookahead",
        options=options.Lookahead,
        summary="Exact slots, with packets valued on sampled futures",
        work="{futures} futures",
    ),
    _make_solver(
        "robust",
        factory="solvers.mdrs.robust.solver:Robust",
        options=options.Robust,
        summary="The best expected slot under delayed state, by annealing on samples",
        work="{moves} moves",
        default_delays=(1,),
    ),
    _make_solver(
        "offline",
        information="clairvoyant",
        factory="solvers.mdrs.offline.solver:Offline",
        options=options.Offline,
        summary="The best frame found, and a certified bound",
        work="{sweeps} sweeps",
        cost=Cost.PLANNER,
    ),
]
