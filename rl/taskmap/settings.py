"""Training settings and options of the `taskmap` agents."""

from pydantic import Field

from rl.gnn.settings import GraphSettings
from rl.ppo.settings import PpoSettings
from rl.training.settings import ReplaySettings
from solvers.entry import TrainedOptions

RANDOMISATION_FACTORS = {
    "nodes": (0.7, 1.3),
    "request_rate": (0.8, 1.6),
    "balance_weight": (0.5, 2),
}
"""The ranges of the factors on scenario values in the training of `learned` and `ppo`."""


class DdpgSettings(ReplaySettings):
    """Training settings of `ddpg`; the paper gives no values. A transition places one task."""

    episodes: int = ReplaySettings.copy_field("episodes", 8)
    updates: int = ReplaySettings.copy_field("updates", 16)
    batch: int = Field(default=128, ge=1, le=100_000)
    """Transitions sampled from the replay buffer for each gradient step."""
    replay: int = Field(default=100_000, ge=1, le=10_000_000)
    """Capacity of the replay buffer, in transitions."""
    explore_start: float = Field(default=0.5, ge=0, le=1)
    """Initial standard deviation of the noise on the scores."""
    explore_end: float = Field(default=0.15, ge=0, le=1)
    """Final standard deviation of the noise on the scores."""
    hidden: int = Field(default=64, ge=1, le=4096)
    """Hidden size of the actor and the critic."""
    soft_update: float = Field(default=0.01, gt=0, le=1)
    """τ: the weight of the trained networks in each soft update of the target networks."""


class LearnedSettings(GraphSettings):
    """Training settings of `learned`."""

    rounds: int = GraphSettings.copy_field("rounds", 70)
    imitation: float = GraphSettings.copy_field("imitation", 1.0)
    teacher_work: int = GraphSettings.copy_field("teacher_work", 20)
    layers: int = GraphSettings.copy_field("layers", 4)


class HybridOptions(TrainedOptions):
    """Options of `hybrid`."""

    work: int = Field(default=20, ge=0)
    """Tabu steps per task, when there is no time limit."""


class CentralPpoSettings(PpoSettings):
    """Training settings of `ppo`."""

    rounds: int = PpoSettings.copy_field("rounds", 400)
    minibatches: int = PpoSettings.copy_field("minibatches", 3)
    discount: float = PpoSettings.copy_field("discount", 0.98)
    gae_lambda: float = PpoSettings.copy_field("gae_lambda", 0.8)
    entropy: float = PpoSettings.copy_field("entropy", 0.01)
    validation_instances: int = PpoSettings.copy_field("validation_instances", 128)
