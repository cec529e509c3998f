"""The learners of the `taskmap` graph agents: each binds a training method to an encoding."""

from functools import partial

from problems.taskmap.problem import TASKMAP
from rl.gnn.trainer import GraphLearner
from rl.ppo.actors import BatchedActor
from rl.ppo.learner import PpoLearner
from rl.taskmap.encoding import WindowEncoding
from rl.taskmap.env import VectorEnv
from rl.taskmap.ppo_agent import TaskEncoding

CentralLearner = partial(GraphLearner, TASKMAP, WindowEncoding)
CentralPpoLearner = partial(PpoLearner, VectorEnv, TaskEncoding, BatchedActor)
