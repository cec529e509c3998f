"""Actors: they sample the policy for one step of every episode of a vector environment."""

from typing import Any, NamedTuple

import numpy as np

from problems.arrays import Bools, Floats32, Ints
from rl.gnn.encoding import Encoder, Encoding
from rl.ppo.policy import ForwardPass, Sampler
from solvers.common.random_state import RandomState


class SampledStep(NamedTuple):
    """An actor's output for one step of the vector environment."""

    actions: Any
    """[episode, ...] in the environment's action space."""
    nodes: Floats32
    """[episode, variable, column, feature] the critic's input."""
    passes: list[tuple[Ints, ForwardPass]]
    """Each forward pass after its rows' agent indices: episode × variable count + variable."""


class SequentialActor:
    """Samples one episode after another. Each has its own encoder, as the trained solver has."""

    def __init__(self, encoding_type: type[Encoding], env: Any) -> None:
        self.env = env
        self.encoders = [Encoder(encoding_type, env.params) for _ in range(env.num_envs)]

    def sample_step(
        self, sampler: Sampler, random_state: RandomState, is_running: Bools
    ) -> SampledStep:
        """Sample an action for every episode. They end together, so `is_running` is ignored."""
        joint_actions = []
        nodes = []
        passes = []
        for episode, observation in enumerate(self.env.iter_observations()):
            encoding = self.encoders[episode].encode_observation(observation)
            actions = encoding.make_initial_actions()
            episode_passes = list(sampler.iter_passes(encoding, actions, random_state))
            joint_actions.append(encoding.to_joint_action(actions))
            nodes.append(episode_passes[0].graph.nodes)
            passes += [
                (episode * len(actions) + forward_pass.graph.rows, forward_pass)
                for forward_pass in episode_passes
            ]
        return SampledStep(np.array(joint_actions) - self.env.adapter.low, np.array(nodes), passes)


class BatchedActor:
    """Samples all episodes in one graph. It needs a `local` encoding with one row per episode."""

    def __init__(self, encoding_type: type[Encoding], env: Any) -> None:
        self.encoding_type = encoding_type
        self.env = env

    def sample_step(
        self, sampler: Sampler, random_state: RandomState, is_running: Bools
    ) -> SampledStep:
        """Sample an action for each episode that `is_running` [episode]; the others get zeros."""
        observations = self.env.solver_observation[is_running]
        encoding = self.encoding_type(observations, self.env.params, None)
        (forward_pass,) = sampler.iter_passes(
            encoding, encoding.make_initial_actions(), random_state
        )
        actions = np.zeros(len(is_running), int)
        actions[is_running] = forward_pass.actions
        nodes = np.zeros((len(is_running), 1, *forward_pass.graph.nodes.shape[1:]), np.float32)
        nodes[is_running, 0] = forward_pass.graph.nodes
        return SampledStep(actions, nodes, [(np.flatnonzero(is_running), forward_pass)])
