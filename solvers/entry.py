"""A solver's entry in the registry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from pathlib import Path
from typing import Any, Self

from problems.errors import InputError, make_unknown_name_error
from problems.protocol import Information, Reference
from problems.settings import Settings

MODEL_FREE = "model-free RL"
COUNTERFACTUAL = "RL with a simulator's counterfactuals"
IMITATION = "imitation"

DELAYED = "late"
"""The name of the preset, and of the shipped variant, that `state_delay` selects."""


class Cost(IntEnum):
    """A solver's kind of running time. A default run starts its solvers in this order.

    The last two fill the idle cores while the last MIP finishes.
    """

    RULE = auto()
    """Milliseconds for an episode. The preview table always waits for it."""
    SEARCH = auto()
    TORCH = auto()
    """Quick, once the library is loaded."""
    MIP = auto()
    CONVEX = auto()
    PLANNER = auto()


def validate_learning(text: str) -> str:
    """Return the canonical spelling of a kind of learning, or "" if `text` is empty."""
    kinds = {kind.lower(): kind for kind in (MODEL_FREE, COUNTERFACTUAL, IMITATION)}
    if text and text.lower() not in kinds:
        raise make_unknown_name_error("kind of learning", text, kinds.values())
    return kinds.get(text.lower(), "")


class TrainedOptions(Settings):
    """The base of every trained solver's options."""

    checkpoint: Path | None = None
    """A directory written by `train`; without it, the shipped weights."""


@dataclass(frozen=True, eq=False)
class Training:
    """How a learned solver is trained."""

    learner: Reference
    """learner(settings, scenario, device) returns an `rl.training.learner.Learner`."""
    settings: type[Settings]
    """`rl.training.settings.TrainingSettings`, or a subclass."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """The settings that make this solver what its name says; they cannot be changed."""
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Named changes to the default settings. With `state_delay`, DELAYED is the default one."""
    shipped: Path | None = None
    """The checkpoint that comes with the package."""
    learning: str | Callable[[Mapping[str, Any]], str] = ""
    """How the agent learns: MODEL_FREE, COUNTERFACTUAL or IMITATION; or a function from a
    checkpoint's settings to one of them."""
    variants: Mapping[str, Path] = field(default_factory=dict)
    """More shipped checkpoints, by the name of the kind of scenario that they were trained on."""
    select_variant: Callable[[Any], str] = lambda params: ""
    """Maps a scenario to the name of its variant, or to "" for the default checkpoint."""

    def __post_init__(self) -> None:
        if isinstance(self.learning, str):
            validate_learning(self.learning)

    def select_checkpoint(self, scenarios: Sequence[Any], state_delay: int) -> Path | None:
        """Return the shipped checkpoint for `scenarios` and `state_delay`.

        One checkpoint runs on all instances, so a variant applies only if every scenario selects
        it. The delayed variant applies only where no other variant does.
        """
        variant_names = {self.select_variant(params) for params in scenarios}
        variant_name = variant_names.pop() if len(variant_names) == 1 else ""
        return self.variants.get(variant_name or (DELAYED if state_delay else ""), self.shipped)

    def remove_variant(self, name: str) -> Self:
        """Return a copy without the preset and the variant called `name`."""
        presets = {key: value for key, value in self.presets.items() if key != name}
        variants = {key: value for key, value in self.variants.items() if key != name}
        return replace(self, presets=presets, variants=variants)

    def get_learning_kind(self, settings: Mapping[str, Any]) -> str:
        """Return the kind of learning of a checkpoint that was trained with `settings`."""
        learning = self.learning
        return validate_learning(learning if isinstance(learning, str) else learning(settings))


@dataclass(frozen=True)
class Solver:
    """A solver's registry entry. It imports nothing heavy if `factory` is an import string."""

    name: str
    problem: str
    information: Information
    factory: Reference
    """factory(options, context) returns a Policy, or a Planner if the class is clairvoyant."""
    options: type[Settings] = Settings
    summary: str = ""
    work: str = ""
    """The work budget as the table states it, filled from the options: "{moves} moves/slot"."""
    default: bool = True
    """Whether a run that names no solver includes this one."""
    training: Training | None = None
    warm_up: bool = False
    """Solve a tiny instance first in each worker, so that lazy imports fall outside the clock."""
    weights_of: str = ""
    """Another solver of the problem, whose checkpoints this one uses."""
    nowcast: Reference | None = None
    """With `state_delay`, the policy receives this Nowcast's estimate of the present."""
    default_delays: Sequence[int] = (0,)
    """The values of `state_delay` at which a default run includes it."""
    cost: Cost = Cost.SEARCH
    """Decides its position in a default run, and nothing in its results."""
    data_files: Sequence[str | Path] | None = None
    """For a plug-in: the files or directories that it reads through native code or another process,
    other than those that its options name; `()` if there are none. If this is None and it imports
    a library that could read such files, its stored cells are not reused."""

    def __post_init__(self) -> None:
        if self.training and self.options is Settings:
            object.__setattr__(self, "options", TrainedOptions)
        if self.training and not issubclass(self.options, TrainedOptions):
            raise InputError(f"{self.name} is trained, so its options must extend TrainedOptions.")
        if isinstance(self.data_files, str | Path):
            raise InputError(f"data_files={self.data_files!r} of {self.name} must be a list.")

    def configure(
        self,
        values: Mapping[str, Any] | None = None,
        scenarios: Sequence[Any] = (),
        state_delay: int = 0,
    ) -> Settings:
        """Validate the option `values`.

        A trained solver that is given no checkpoint gets the shipped one for `scenarios` and
        `state_delay`.
        """
        options = self.options.parse(values or {}, f"{self.name} option")
        if isinstance(options, TrainedOptions) and self.training and not options.checkpoint:
            return options.replace(
                checkpoint=self.training.select_checkpoint(scenarios, state_delay)
            )
        return options
