"""The environments of `u2u`. A link chooses a channel and a power level."""

from functools import partial
from typing import Any

from problems.u2u.batch import Batch
from problems.u2u.episode import build_action_ranges
from problems.u2u.problem import U2U
from rl.envs.parallel import LinkEnv
from rl.envs.pools import SlotPool
from rl.envs.single import ProblemEnv
from rl.envs.vector import create_vector_env

# The entry points of the Gymnasium registration.
SingleEnv = partial(ProblemEnv, U2U)
VectorEnv = partial(create_vector_env, U2U, partial(SlotPool, Batch, build_action_ranges))


class U2uEnv(LinkEnv):
    """The PettingZoo environment of `u2u`, with one agent for each link."""

    problem = U2U

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(U2U, *args, **kwargs)
