"""Training settings of the graph agents."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from problems.settings import AddedLater
from rl.training.settings import TrainingSettings


class GraphSettings(TrainingSettings):
    """The settings of `GraphLearner`."""

    episodes: int = TrainingSettings.copy_field("episodes", 16)
    learning_rate: float = TrainingSettings.copy_field("learning_rate", 4e-3)
    final_learning_share: float = TrainingSettings.copy_field("final_learning_share", 0.02)
    validations: int = TrainingSettings.copy_field("validations", 12)
    validation_instances: int = TrainingSettings.copy_field("validation_instances", 64)
    hidden: int = Field(default=32, ge=1, le=1024)
    """Width of the network."""
    layers: int = Field(default=3, ge=1, le=32)
    """Message-passing layers."""
    batch: int = Field(default=48, ge=1, le=100_000)
    """Graphs in each gradient step."""
    spread: float = Field(default=0.6, ge=0, le=1)
    """The fraction of episodes whose sizes and parameters are randomised around the scenario's."""
    entropy: float = Field(default=0.3, ge=0)
    """Weight of the entropy bonus when policy-gradient training starts; it falls linearly to 0."""
    imitation: float = Field(default=0, ge=0, le=1)
    """The fraction of the iterations, at the start, that imitate `search`. For `central` agents."""
    teacher_work: int = Field(default=3000, ge=0)
    """The work budget of the imitated search in each step."""
    views: int = Field(default=6, ge=1, le=1000)
    """Training graphs for each step, each with another part of its solution masked."""
    sharpness: float = Field(default=1.5, gt=0)
    """In imitation, an action that scores x below the best has the weight exp(-sharpness × x)."""
    optimiser: Annotated[Literal["adam", "soap"], AddedLater()] = "adam"
    """The optimiser. A step of SOAP costs slightly more than Adam's, and makes more progress."""


def is_delayed_rl(settings: Mapping[str, Any]) -> bool:
    """Return whether a `central` agent trains on delayed state without imitation.

    Such an agent uses the problem's encoding for delayed state.
    """
    return bool(settings.get("state_delay")) and not settings.get("imitation")
