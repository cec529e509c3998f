"""The learners of the `u2u` graph agents: each binds a training method to an encoding."""

from functools import partial
from typing import Any

import numpy as np

from problems.arrays import Floats
from problems.u2u.observation import LocalObservation
from problems.u2u.problem import U2U
from rl.gnn.trainer import GraphLearner
from rl.ppo.actors import SequentialActor
from rl.ppo.learner import PpoLearner
from rl.u2u.delayed_encoding import DelayedEncoding
from rl.u2u.encoding import SlotEncoding
from rl.u2u.env import VectorEnv
from rl.u2u.local_encoding import PAYLOAD_LEFT, LocalEncoding
from rl.u2u.settings import ShapedPpoSettings
from solvers.u2u.nowcast import Nowcast


class ShapedPpoLearner(PpoLearner):
    """PPO with a reward for partial delivery.

    A link that sends at random hardly ever delivers its payload, so without that reward PPO often
    converges to the lowest power and delivers nothing.
    """

    settings: ShapedPpoSettings

    def compute_potential(self, env: Any) -> Floats:
        """Return [episodes] the payload that all links have carried, times `settings.shaping`."""
        observation = env.undelayed_observation
        payload = env.params.payload
        if isinstance(observation, LocalObservation):
            carried = payload * (1 - observation.left[..., PAYLOAD_LEFT])
        else:
            carried = np.minimum(observation.carried, payload)
        return self.settings.shaping * carried.sum(axis=-1)


CentralLearner = partial(
    GraphLearner, U2U, SlotEncoding, nowcast=Nowcast, delayed_encoding_type=DelayedEncoding
)
LocalLearner = partial(GraphLearner, U2U, LocalEncoding)

_LocalEnv = partial(VectorEnv, information="local")
CentralPpoLearner = partial(ShapedPpoLearner, VectorEnv, SlotEncoding, SequentialActor)
LocalPpoLearner = partial(ShapedPpoLearner, _LocalEnv, LocalEncoding, SequentialActor)
