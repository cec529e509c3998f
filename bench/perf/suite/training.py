"""One training iteration of each learner: its episodes and its updates."""

from typing import ClassVar

import torch

from tests.cases import build_learner

from .common import SIZES, add_benchmarks

LEARNERS = [
    *("mdrs/qmix", "mdrs/qmix-attn", "mdrs/learned", "mdrs/learned-local", "u2u/dqn-cbam-vdn"),
    *("u2u/learned", "u2u/learned-local", "taskmap/ddpg", "taskmap/learned"),
    *("mdrs/learned-distributed", "mdrs/learned:state_delay=1", "u2u/learned:state_delay=1"),
    *("mdrs/mappo:copies=2", "u2u/ppo:copies=2", "taskmap/ppo:copies=2"),
    *("mdrs/ppo:copies=2", "u2u/ippo:copies=2"),
]


@add_benchmarks
class TrainingRound:
    """One iteration of two episodes, with a narrow or a wide network."""

    params: ClassVar = [LEARNERS, SIZES]
    param_names: ClassVar = ["learner", "size"]
    timeout = 600

    def setup(self, learner: str, size: str) -> None:
        torch.set_num_threads(1)
        problem, name = learner.split("/")
        hidden = 32 if size == "small" else 128
        spec = f"{name}{',' if ':' in name else ':'}episodes=2,hidden={hidden}"
        self.learner, self.get_iteration = build_learner(problem, spec)
        self.run_workload()

    def run_workload(self) -> None:
        self.learner.learn(self.get_iteration(0))
