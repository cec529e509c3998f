"""A base class for vector environments of Stable-Baselines3."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv


class MinimalVecEnv(VecEnv):
    """Implements the abstract methods of `VecEnv` other than `reset` and `step_wait`."""

    def step_async(self, actions: np.ndarray) -> None:
        """Store `actions` for `step_wait`."""
        self.actions = actions

    def _ignore_call(self, *arguments: Any, **options: Any) -> Any:
        return [None]

    close = get_attr = set_attr = env_method = env_is_wrapped = _ignore_call
