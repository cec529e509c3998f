"""Training settings of the `mdrs` agents."""

from typing import Any, Literal

from pydantic import Field

from problems.mdrs.scenario import Scenario
from rl.gnn.settings import GraphSettings
from rl.ppo.settings import PpoSettings
from rl.training.settings import QLearningSettings
from solvers.entry import DELAYED, TrainedOptions


class QmixSettings(QLearningSettings):
    """Settings of the VDN and QMIX agents. A replay item is one episode."""

    rounds: int = QLearningSettings.copy_field("rounds", 3000)
    learning_rate: float = QLearningSettings.copy_field("learning_rate", 2e-3)
    discount: float = QLearningSettings.copy_field("discount", 0.3)
    mixer: Literal["sum", "qmix"] = "qmix"
    """How the links' values combine: VDN's sum or QMIX's hypernetwork."""
    attention: bool = False
    """Graph attention over the neighbours, in place of one dense layer over all links."""
    steering: bool = True
    """False holds both lobes centred."""
    share_weights: bool = True
    """One network for all links, in place of one each."""
    factored_head: bool = True
    """Add a term per level and a term per step to each action's value."""
    hidden: int = Field(default=64, ge=4, le=4096, multiple_of=4)
    """Width of the encoder and the GRU."""
    mixer_hidden: int = Field(default=32, ge=1, le=4096)
    """Width of the mixing network and its hypernetworks."""
    optimiser: Literal["adam", "rmsprop"] = "adam"
    """The gradient method."""


# The paper gives no replay size or count of updates; ε falls over 10,000 slots, 25 of its epochs.
PAPER: dict[str, Any] = {
    "rounds": 600,
    "episodes": 20,
    "updates": 20,
    "batch": 32,
    "replay": 5000,
    "learning_rate": 5e-4,
    "final_learning_share": 1,
    "discount": 0.98,
    "explore_start": 0.4,
    "explore_end": 0.05,
    "explore_share": 25 / 600,
    "share_weights": False,
    "factored_head": False,
    "hidden": 256,
    "mixer_hidden": 64,
    "optimiser": "rmsprop",
    "double_q": False,
    "target_every": 40,
}


class LearnedSettings(GraphSettings):
    """Settings of `learned` and `hybrid`."""

    rounds: int = GraphSettings.copy_field("rounds", 240)
    imitation: float = GraphSettings.copy_field("imitation", 1.0)
    layers: int = GraphSettings.copy_field("layers", 5)
    teacher_work: int = GraphSettings.copy_field("teacher_work", 2000)
    scaled_look_ahead: bool = True
    """Use the step objective as the classical solvers do, scaled to the scenario. False holds its
    look-ahead term at the default scenario's scale, as in checkpoints without this setting."""


CRUISE = "cruise"
_SHORT_TRAINING: dict[str, Any] = {
    "optimiser": "soap",
    "validations": 3,
    "validation_instances": 32,
}
PRESETS: dict[str, dict[str, Any]] = {
    DELAYED: _SHORT_TRAINING | {"rounds": 80, "imitation": 0, "layers": 4, "spread": 0.2},
}
LOCAL_PRESETS = {CRUISE: _SHORT_TRAINING | {"rounds": 160, "spread": 0.3}}


def select_variant(params: Scenario) -> str:
    """Return the name of the shipped weights for `params`, or "" for the default ones."""
    is_parabolic = params.antenna == "parabolic" and not (
        params.antenna_pattern or params.antenna_table
    )
    return CRUISE if is_parabolic and params.rician_k_db is not None else ""


class LocalSettings(GraphSettings):
    """Settings of `learned-local`."""

    rounds: int = GraphSettings.copy_field("rounds", 700)
    layers: int = GraphSettings.copy_field("layers", 2)
    hidden: int = GraphSettings.copy_field("hidden", 48)


class DistributedSettings(GraphSettings):
    """Settings of `learned-distributed`."""

    rounds: int = GraphSettings.copy_field("rounds", 700)
    spread: float = GraphSettings.copy_field("spread", 0.3)
    validations: int = GraphSettings.copy_field("validations", 7)
    layers: int = GraphSettings.copy_field("layers", 3)
    """Message-passing layers. Each is one communication round."""
    optimiser: Literal["adam", "soap"] = "soap"
    """The gradient method."""


class HybridOptions(TrainedOptions):
    """Options of `hybrid`."""

    work: int = Field(default=2000, ge=1)
    """Branch-and-bound nodes a slot (moves, above 12 links), when there is no time limit."""


class LocalPpoSettings(PpoSettings):
    """Settings of `ippo` and `mappo`."""

    rounds: int = PpoSettings.copy_field("rounds", 300)
    episodes: int = PpoSettings.copy_field("episodes", 32)
    discount: float = PpoSettings.copy_field("discount", 0.5)
    entropy: float = PpoSettings.copy_field("entropy", 0.02)


class CentralPpoSettings(PpoSettings):
    """Settings of `ppo`."""

    rounds: int = PpoSettings.copy_field("rounds", 200)
    discount: float = PpoSettings.copy_field("discount", 0.0)
