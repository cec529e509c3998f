"""Registry entries for trained solvers, with their shipped weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from problems.protocol import Information
from problems.settings import Settings
from solvers.entry import MODEL_FREE, Cost, Solver, TrainedOptions, Training

SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"


def make_trained_solver(
    name: str,
    problem: str,
    information: Information,
    summary: str,
    *,
    factory: str,
    learner: str,
    settings: type[Settings],
    fixed: Mapping[str, Any] | None = None,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
    default: bool = True,
    learning: str | Callable[[Mapping[str, Any]], str] = MODEL_FREE,
    select_variant: Callable[[Any], str] = Training.select_variant,
    cost: Cost = Cost.RULE,
) -> Solver:
    """Return the registry entry of a trained solver, with its checkpoints in `SHIPPED_DIRECTORY`.

    The solver runs by default only if the package holds a checkpoint for it. A checkpoint for a
    special case, such as delayed state, is in the directory NAME.VARIANT. The arguments are the
    fields of `Solver` and `Training`.
    """
    directory = SHIPPED_DIRECTORY / problem / name
    checkpoint = directory if directory.is_dir() else None
    variants = {path.suffix[1:]: path for path in directory.parent.glob(f"{name}.*")}
    training = Training(
        learner,
        settings,
        fixed or {},
        presets or {},
        checkpoint,
        learning,
        variants,
        select_variant,
    )
    solver = Solver(name, problem, information, factory, TrainedOptions, summary, cost=cost)
    return replace(solver, default=default and bool(checkpoint), training=training, warm_up=True)
