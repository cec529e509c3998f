"""The learners of the `mdrs` graph agents: each binds a training method to an encoding."""

from functools import partial

import torch

from problems.mdrs.problem import MDRS
from problems.mdrs.scenario import Scenario
from rl.gnn.trainer import GraphLearner
from rl.mdrs.central_agents import select_encodings
from rl.mdrs.distributed_encoding import DistributedEncoding
from rl.mdrs.encoding import UnscaledSlotEncoding
from rl.mdrs.env import VectorEnv
from rl.mdrs.local_encoding import LocalEncoding
from rl.mdrs.settings import LearnedSettings
from rl.ppo.actors import SequentialActor
from rl.ppo.learner import PpoLearner
from solvers.mdrs.nowcast import Nowcast


class CentralLearner(GraphLearner):
    """The learner of `learned` and `hybrid`, whose encoding depends on the settings."""

    def __init__(self, settings: LearnedSettings, scenario: Scenario, device: torch.device) -> None:
        undelayed, delayed = select_encodings(settings.to_portable_dict())
        super().__init__(MDRS, undelayed, settings, scenario, device, Nowcast, delayed)


LocalLearner = partial(GraphLearner, MDRS, LocalEncoding)
DistributedLearner = partial(GraphLearner, MDRS, DistributedEncoding)

_LocalEnv = partial(VectorEnv, information="local")
CentralPpoLearner = partial(PpoLearner, VectorEnv, UnscaledSlotEncoding, SequentialActor)
LocalPpoLearner = partial(PpoLearner, _LocalEnv, LocalEncoding, SequentialActor)
