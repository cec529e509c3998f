"""The settings that every training run has."""

from copy import copy
from typing import Annotated, Any

from pydantic import Field

from problems.settings import AddedLater, Settings


class TrainingSettings(Settings):
    """The settings of the training loop. A learner's settings extend this class."""

    rounds: int = Field(default=1000, ge=1)
    """Training iterations. Each collects episodes and learns from them."""
    episodes: int = Field(default=32, ge=1, le=100_000)
    """New training instances run in each iteration."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """The initial learning rate."""
    final_learning_share: float = Field(default=0.05, gt=0, le=1)
    """The learning rate decays linearly to this fraction of its initial value."""
    validations: int = Field(default=30, ge=1)
    """How often the agent is validated and saved, at evenly spaced iterations."""
    validation_instances: int = Field(default=128, ge=1, le=100_000)
    """Validation instances, on which the checkpoint is selected."""
    state_delay: Annotated[int, AddedLater()] = Field(default=0, ge=0, le=10_000)
    """The delay, in steps, of the observations that the agent trains on."""

    @classmethod
    def copy_field(cls, name: str, default: float) -> Any:
        """Return a copy of the field `name` with another `default`, for a subclass to declare."""
        field = copy(cls.model_fields[name])
        field.default = default
        return field


class ReplaySettings(TrainingSettings):
    """The settings of learners with a replay memory and a target network."""

    updates: int = Field(default=1, ge=1)
    """Gradient steps in each iteration."""
    batch: int = Field(default=32, ge=1, le=100_000)
    """Items sampled from the replay memory for each gradient step."""
    replay: int = Field(default=1000, ge=1, le=10_000_000)
    """The capacity of the replay memory, in items."""
    discount: float = Field(default=0.9, ge=0, le=1)
    """The discount factor γ."""
    explore_start: float = Field(default=1.0, ge=0, le=1)
    """Exploration at the start: ε, or the noise's standard deviation for continuous actions."""
    explore_end: float = Field(default=0.05, ge=0, le=1)
    """Exploration at the end."""
    explore_share: float = Field(default=0.5, gt=0, le=1)
    """The fraction of the iterations over which exploration decays."""

    def compute_exploration(self, iteration_index: int) -> float:
        """Return ε, or the noise's standard deviation, on the linear decay schedule."""
        progress = min(1.0, iteration_index / (self.explore_share * self.rounds))
        return self.explore_start + progress * (self.explore_end - self.explore_start)


class QLearningSettings(ReplaySettings):
    """The settings of `ValueLearner`."""

    double_q: bool = True
    """Double Q-learning: the online network selects the next action; the target evaluates it."""
    target_every: int = Field(default=40, ge=1)
    """Gradient steps between copies to the target network."""
