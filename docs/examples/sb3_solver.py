"""A Stable-Baselines3 policy as a solver for taskmap. To train one, run: THIS_FILE STEPS [SEED]"""

import sys
from pathlib import Path

from problems.settings import Settings
from solvers.entry import Solver
from solvers.protocol import Skip


class Options(Settings):
    """The options of the solver, as in `ppo:model=ppo-0.zip`."""

    model: Path
    """The file that training wrote. Loading it unpickles, so use only files that you trust."""


class PpoPolicy:
    """Places the tasks of a window one at a time, with a trained PPO model."""

    def __init__(self, options, context):
        # Imported here, so that listing the plug-in is fast and no decision is charged for it.
        from stable_baselines3 import PPO

        from rl.taskmap.by_task import task_by_task

        self.model = PPO.load(options.model, device="cpu")
        self.params = context.params
        self.task_by_task = task_by_task
        if self.model.action_space.n != self.params.nodes:
            raise Skip(f"trained for {self.model.action_space.n} nodes")

    def act(self, window, deadline):
        """Return the nodes [tasks] of each request that `window` offers, by request index."""
        return self.task_by_task(window, self.params, self.choose_node)

    def choose_node(self, features):
        """Return the model's most probable node, given a task's `features` [nodes, 13]."""
        space = self.model.observation_space  # the environment clips to it
        observation = features.ravel().clip(space.low, space.high)
        return self.model.predict(observation, deterministic=True)[0]


SOLVERS = [Solver("ppo", "taskmap", "central", PpoPolicy, Options, default=False)]

if __name__ == "__main__":
    from stable_baselines3 import PPO

    from rl.taskmap.env import TaskmapEnv

    step_count = int(sys.argv[1])
    seed = int(sys.argv[2]) if sys.argv[2:] else 0
    PPO("MlpPolicy", TaskmapEnv(), seed=seed).learn(step_count).save(f"ppo-{seed}.zip")
