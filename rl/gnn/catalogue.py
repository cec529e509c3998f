"""The registry entries of the graph agents, for any problem that has a graph encoding."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rl.gnn.settings import GraphSettings
from rl.shipping import make_trained_solver
from solvers.entry import COUNTERFACTUAL, DELAYED, IMITATION, Cost, Solver, TrainedOptions, Training


def _get_learning_kind(settings: Mapping[str, Any]) -> str:
    return IMITATION if settings["imitation"] else COUNTERFACTUAL


def make_central_solvers(
    problem: str,
    settings: type[GraphSettings],
    options: type[TrainedOptions],
    work_description: str,
    nowcast: str | None = None,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
    select_variant: Callable[[Any], str] = Training.select_variant,
    *,
    learned_factory: str,
    hybrid_factory: str,
) -> list[Solver]:
    """Return the entries of `learned` and of `hybrid`, which uses the same weights.

    `options` and `work_description` belong to `hybrid`'s search. The two factories build the
    policies. `nowcast` is the reference of the problem's nowcast, if it supports delayed state.
    """
    learned = make_trained_solver(
        "learned",
        problem,
        "central",
        "A graph network fixes one variable after another; no search",
        factory=learned_factory,
        learner=f"rl.{problem}.learners:CentralLearner",
        settings=settings,
        presets=presets,
        learning=_get_learning_kind,
        select_variant=select_variant,
    )
    learned = replace(learned, default_delays=(0, 1) if nowcast else (0,))
    assert learned.training
    hybrid = replace(
        learned,
        name="hybrid",
        summary="A short search from the proposal of learned",
        factory=hybrid_factory,
        options=options,
        cost=Cost.SEARCH,
        work=work_description,
        weights_of="learned",
        default=False,
        nowcast=nowcast,
        training=learned.training.remove_variant(DELAYED),
    )
    return [learned, hybrid]


def make_local_solver(problem: str, settings: type[GraphSettings], **entry_fields: Any) -> Solver:
    """Return the entry of `learned-local`. `entry_fields` go to `make_trained_solver`."""
    return make_trained_solver(
        "learned-local",
        problem,
        "local",
        "The graph network, restricted to each link's own observations",
        factory=f"rl.{problem}.local_encoding:LocalAgent",
        learner=f"rl.{problem}.learners:LocalLearner",
        settings=settings,
        fixed={"imitation": 0},
        learning=COUNTERFACTUAL,
        **entry_fields,
    )
