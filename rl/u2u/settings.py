"""Training settings of the `u2u` agents."""

from typing import Any

from pydantic import Field

from rl.gnn.settings import GraphSettings
from rl.ppo.settings import PpoSettings
from rl.training.settings import QLearningSettings
from solvers.entry import DELAYED, TrainedOptions


class DqnSettings(QLearningSettings):
    """Training settings of the DQN agents. A transition is one slot, with all its links."""

    rounds: int = QLearningSettings.copy_field("rounds", 1400)
    episodes: int = QLearningSettings.copy_field("episodes", 8)
    updates: int = QLearningSettings.copy_field("updates", 8)
    replay: int = Field(default=20_000, ge=1, le=10_000_000)
    """Capacity of the replay buffer, in slots."""
    discount: float = QLearningSettings.copy_field("discount", 0.95)
    cbam: bool = False
    """Channel and spatial attention after the first convolution."""
    vdn: bool = False
    """Fit the sum of the links' values to the reward, in place of each value alone."""
    learns_power: bool = True
    """False keeps the maximum power and learns only the channel."""
    filters: int = Field(default=32, ge=16, le=1024, multiple_of=16)
    """Feature maps of the first convolution; the second has a quarter as many."""
    hidden: int = Field(default=128, ge=1, le=8192)
    """Width of the dense layer."""
    target_every: int = QLearningSettings.copy_field("target_every", 50)


# 40,000 steps with one update each. The paper gives no batch size, learning rate, widths or ε.
PAPER_PRESET: dict[str, Any] = {
    "rounds": 2000,
    "episodes": 1,
    "updates": 20,
    "replay": 1_000_000,
    "discount": 0.99,
    "target_every": 50,
    "double_q": False,
}


class LearnedSettings(GraphSettings):
    """Training settings of `learned`."""

    rounds: int = GraphSettings.copy_field("rounds", 60)
    imitation: float = GraphSettings.copy_field("imitation", 1.0)
    teacher_work: int = GraphSettings.copy_field("teacher_work", 6000)
    views: int = GraphSettings.copy_field("views", 4)


LEARNED_PRESETS: dict[str, dict[str, Any]] = {
    DELAYED: {
        "rounds": 30,
        "imitation": 0,
        "optimiser": "soap",
        "validations": 3,
        "validation_instances": 32,
    }
}


class LocalSettings(GraphSettings):
    """Training settings of `learned-local`."""

    rounds: int = GraphSettings.copy_field("rounds", 400)
    layers: int = GraphSettings.copy_field("layers", 2)


class HybridOptions(TrainedOptions):
    """Options of `hybrid`."""

    work: int = Field(default=2000, ge=0)
    """Moves per slot, when there is no time limit."""


class ShapedPpoSettings(PpoSettings):
    """Training settings of PPO with reward shaping."""

    shaping: float = Field(default=0.5, ge=0)
    """In training, an added reward for each unit of payload carried."""


class LocalPpoSettings(ShapedPpoSettings):
    """Training settings of `ippo` and `mappo`."""

    rounds: int = PpoSettings.copy_field("rounds", 400)


class CentralPpoSettings(ShapedPpoSettings):
    """Training settings of `ppo`."""

    rounds: int = PpoSettings.copy_field("rounds", 240)
    hidden: int = PpoSettings.copy_field("hidden", 16)
    discount: float = PpoSettings.copy_field("discount", 0.8)
    gae_lambda: float = PpoSettings.copy_field("gae_lambda", 0.3)
    entropy: float = PpoSettings.copy_field("entropy", 0.05)
