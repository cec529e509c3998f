"""The registry entries of the `taskmap` agents."""

from rl.gnn.catalogue import make_central_solvers
from rl.ppo.catalogue import make_central_ppo
from rl.shipping import make_trained_solver
from rl.taskmap.settings import CentralPpoSettings, DdpgSettings, HybridOptions, LearnedSettings
from solvers.entry import Cost

SOLVERS = [
    make_trained_solver(
        "ddpg",
        "taskmap",
        "central",
        "The paper's DDPG: an actor scores the nodes for each task",
        factory="rl.taskmap.agent:DdpgAgent",
        learner="rl.taskmap.ddpg:DdpgLearner",
        settings=DdpgSettings,
        cost=Cost.TORCH,
    )
]
SOLVERS += make_central_solvers(
    "taskmap",
    LearnedSettings,
    HybridOptions,
    "effort {work}",
    learned_factory="rl.taskmap.encoding:LearnedAgent",
    hybrid_factory="rl.taskmap.encoding:HybridAgent",
)
SOLVERS.append(make_central_ppo("taskmap", CentralPpoSettings, "rl.taskmap.ppo_agent:Agent"))
