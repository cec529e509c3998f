"""The environments of `mdrs`. Their actions count the beam steps from 0."""

from functools import partial
from typing import Any

from problems.mdrs.batch import Batch
from problems.mdrs.episode import build_action_ranges
from problems.mdrs.problem import MDRS
from rl.envs.parallel import LinkEnv
from rl.envs.pools import SlotPool
from rl.envs.single import ProblemEnv
from rl.envs.vector import create_vector_env

# The entry points of the Gymnasium registration.
SingleEnv = partial(ProblemEnv, MDRS)
VectorEnv = partial(create_vector_env, MDRS, partial(SlotPool, Batch, build_action_ranges))


class MdrsEnv(LinkEnv):
    """The PettingZoo environment of `mdrs`, with one agent for each link."""

    problem = MDRS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(MDRS, *args, **kwargs)
