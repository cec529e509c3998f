"""Training settings of PPO."""

from typing import Self

from pydantic import Field, model_validator

from rl.training.settings import TrainingSettings


class PpoSettings(TrainingSettings):
    """The settings of `PpoLearner`."""

    episodes: int = Field(default=16, ge=1, le=100_000)
    """Episodes run in parallel in each iteration."""
    learning_rate: float = TrainingSettings.copy_field("learning_rate", 6e-3)
    final_learning_share: float = TrainingSettings.copy_field("final_learning_share", 0.05)
    validations: int = TrainingSettings.copy_field("validations", 10)
    validation_instances: int = TrainingSettings.copy_field("validation_instances", 64)
    copies: int = Field(default=4, ge=1)
    """Episodes that run the same instance. Their mean advantage at a step is its baseline."""
    discount: float = Field(default=0.9, ge=0, le=1)
    """The discount factor γ."""
    gae_lambda: float = Field(default=0.5, ge=0, le=1)
    """λ of generalised advantage estimation: 0 bootstraps from the critic, 1 is Monte Carlo."""
    clip: float = Field(default=0.3, gt=0)
    """The clip range ε: the probability ratio in the objective is clipped to 1 ± ε."""
    entropy: float = Field(default=0.03, ge=0)
    """Weight of the entropy bonus at the start; it falls linearly to 0."""
    epochs: int = Field(default=1, ge=1, le=1000)
    """Passes over an iteration's episodes."""
    minibatches: int = Field(default=2, ge=1, le=100_000)
    """Gradient steps in each epoch."""
    hidden: int = Field(default=32, ge=1, le=1024)
    """Width of the actor and the critic."""
    layers: int = Field(default=1, ge=1, le=32)
    """The actor's message-passing layers."""
    central_critic: bool = True
    """The critic pools all agents' observations. False gives each agent a value from its own."""
    spread: float = Field(default=0.2, ge=0, le=1)
    """The fraction of iterations whose sizes and parameters are randomised around the scenario."""

    @model_validator(mode="after")
    def _check_episodes_divisible(self) -> Self:
        if self.episodes % self.copies:
            raise ValueError(f"episodes={self.episodes} must be a multiple of copies={self.copies}")
        return self
