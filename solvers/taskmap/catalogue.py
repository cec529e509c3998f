"""The registry entries of the classical `taskmap` solvers."""

from functools import partial

from solvers.entry import Cost, Solver
from solvers.taskmap import options

_make_solver = partial(Solver, problem="taskmap", information="central", warm_up=True)

SOLVERS = [
    _make_solver(
        "random",
        factory="solvers.taskmap.baselines:Random",
        summary="Uniformly random nodes, ignoring capacity",
        cost=Cost.RULE,
    ),
    _make_solver(
        "round-robin",
        factory="solvers.taskmap.baselines:RoundRobin",
        summary="Nodes in cyclic order, ignoring capacity",
        cost=Cost.RULE,
    ),
    _make_solver(
        "first-fit",
        factory="solvers.taskmap.baselines:FirstFit",
        summary="The first node with free capacity",
        cost=Cost.RULE,
    ),
    _make_solver(
        "least-loaded",
        factory="solvers.taskmap.baselines:LeastLoaded",
        summary="The least utilised node with free capacity",
        cost=Cost.RULE,
    ),
    _make_solver(
        "greedy",
        factory="solvers.taskmap.baselines:Greedy",
        options=options.Stepwise,
        summary="Each task on the node that adds the minimum cost",
        cost=Cost.RULE,
    ),
    _make_solver(
        "metis",
        factory="solvers.taskmap.metis:Metis",
        options=options.Metis,
        summary="METIS over stations, then nodes (pymetis)",
        work="{tries} tries",
    ),
    _make_solver(
        "search",
        factory="solvers.taskmap.search.solver:Search",
        options=options.Search,
        summary="Memetic tabu search; multilevel annealing for large graphs",
        work="effort {effort}",
    ),
    _make_solver(
        "convex",
        factory="solvers.taskmap.convex:Convex",
        options=options.Convex,
        summary="Fractional placements (CVXPY), rounded and repaired",
        work="{rounds} rounds",
        cost=Cost.CONVEX,
    ),
    _make_solver(
        "milp",
        factory="solvers.taskmap.mip.milp:Milp",
        options=options.Mip,
        summary="Neighbourhoods, then each window, as MILPs (HiGHS)",
        work="{rounds} rounds, {nodes} nodes",
        cost=Cost.MIP,
    ),
    _make_solver(
        "minlp",
        factory="solvers.taskmap.mip.minlp:Minlp",
        options=options.Mip,
        summary="Neighbourhoods, then each window with its cone (Pyomo, SCIP)",
        work="{rounds} rounds, {nodes} nodes",
        cost=Cost.MIP,
    ),
    _make_solver(
        "exact",
        factory="solvers.taskmap.exact.solver:Exact",
        options=options.Exact,
        summary="Each window by branch and bound",
        work="{nodes} nodes",
    ),
    _make_solver(
        "lookahead",
        factory="solvers.taskmap.lookahead:Lookahead",
        options=options.Lookahead,
        summary="Each window annealed together with sampled arrivals",
        work="effort {effort}",
    ),
    _make_solver(
        "offline",
        information="clairvoyant",
        factory="solvers.taskmap.offline:Offline",
        options=options.Offline,
        summary="The best episode found, and a certified bound",
        work="{sweeps} sweeps",
        cost=Cost.PLANNER,
    ),
]
