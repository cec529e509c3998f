"""Proximal policy optimisation (Schulman et al., 2017), for one agent or many.

With `local` observations, every link is an agent and all share the actor: that is IPPO (de Witt et
al., 2020), or with a central critic MAPPO (Yu et al., NeurIPS 2022). A `central` agent fixes one
variable after another, and each of those samples is an action that has its step's advantage.
The learner receives the environment's observations and rewards, and nothing else.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from problems.arrays import Bools, Floats, Floats32, Ints
from problems.settings import Settings
from rl.gnn.encoding import UNDECIDED, Encoding, randomise_scenario
from rl.gnn.network import GraphNetwork, stack_graphs
from rl.gnn.soap import Soap
from rl.ppo.policy import ForwardPass, Sampler
from rl.ppo.settings import PpoSettings
from rl.training.learner import Iteration, descend
from solvers.common.random_state import make_random_state


class Critic(nn.Module):
    """A deep set (Zaheer et al., NeurIPS 2017) over the nodes of a graph of any size."""

    def __init__(self, feature_count: int, hidden_size: int, is_central: bool) -> None:
        super().__init__()
        self.is_central = is_central
        self.node_encoder = nn.Sequential(nn.Linear(feature_count, hidden_size), nn.ReLU())
        self.value_head = nn.Sequential(
            nn.Linear(hidden_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, 1)
        )

    def forward(self, nodes: Tensor) -> Tensor:
        """Map `nodes` [..., row, column, feature] to values [..., row], or [..., 1] if central."""
        rows = self.node_encoder(nodes).mean(-2)
        return self.value_head(rows.mean(-2, keepdim=True) if self.is_central else rows)[..., 0]


class Rollout(NamedTuple):
    """The episodes of one training iteration."""

    rewards: Floats
    """[step, episode]"""
    shaping_rewards: Floats
    """[step, episode] the increase of `compute_potential`, which is added to the rewards."""
    is_running: Bools
    """[step, episode] false once the episode has ended."""
    nodes: Floats32
    """[step, episode, row, column, feature]"""
    passes: list[tuple[int, Ints, ForwardPass]]
    """(step, agent indices, forward pass), except passes whose actions were all certain."""


class PpoLearner:
    """The `Learner` of the PPO agents. `make_env` builds the problem's vector environment."""

    def __init__(
        self,
        make_env: Callable[..., Any],
        encoding: type[Encoding],
        make_actor: Callable[[type[Encoding], Any], Any],
        settings: PpoSettings,
        scenario: Settings,
        device: torch.device,
    ) -> None:
        self.make_env = make_env
        self.encoding = encoding
        self.make_actor = make_actor
        self.settings = settings
        self.scenario = scenario
        self.device = device
        widths = encoding.widths
        is_local = encoding.information == "local"
        self.network = GraphNetwork(widths, settings.hidden, settings.layers, is_local).to(device)
        self.network.last.data *= 0.01  # the initial policy is near uniform, so that it explores
        self.critic = Critic(widths.node, settings.hidden, settings.central_critic).to(device)
        self.actor_optimiser = Soap(self.network.parameters(), settings.learning_rate)
        self.critic_optimiser = torch.optim.Adam(
            self.critic.parameters(), settings.learning_rate, fused=True
        )
        self.reward_scale = 0.0

    def learn(self, iteration: Iteration) -> dict[str, float]:
        """Collect one rollout, and update the actor and the critic on it."""
        settings = self.settings
        rewards, shaping_rewards, is_running, nodes, passes = self.collect_rollout(iteration)
        if not self.reward_scale:  # set once, so that the critic's targets are near 1
            horizon = min(len(rewards), 1 / (1.001 - settings.discount))
            self.reward_scale = float(np.abs(rewards[is_running]).mean() * horizon) or 1.0

        states = torch.from_numpy(nodes[is_running]).to(self.device)
        with torch.no_grad():
            estimates = self.critic(states).cpu().numpy()
        values = np.zeros((*is_running.shape, estimates.shape[1]), np.float32)
        values[is_running] = estimates
        scaled_rewards = (rewards + shaping_rewards) * is_running / self.reward_scale
        advantages = self.estimate_advantages(scaled_rewards, values)
        returns = torch.from_numpy((values + advantages)[is_running]).to(self.device)
        advantages = self.normalise_advantages(advantages, is_running)
        agent_advantages = np.broadcast_to(advantages, nodes.shape[:3]).reshape(len(rewards), -1)

        entropy_weight = settings.entropy * (1 - iteration.index / settings.rounds)
        batch_count = min(settings.minibatches, len(passes), len(states))
        critic_losses = []
        for _ in range(settings.epochs if passes else 0):
            pass_batches = np.array_split(iteration.rng.permutation(len(passes)), batch_count)
            state_batches = np.array_split(iteration.rng.permutation(len(states)), batch_count)
            for pass_indices, state_indices in zip(pass_batches, state_batches, strict=True):
                batch = self.build_batch(
                    [passes[index] for index in pass_indices], agent_advantages
                )
                actor_loss = self.compute_actor_loss(batch, entropy_weight)
                descend(self.actor_optimiser, actor_loss, max_norm=1)
                errors = self.critic(states[state_indices]) - returns[state_indices]
                critic_loss = errors.square().mean()
                critic_losses.append(descend(self.critic_optimiser, critic_loss, max_norm=1))
        sign = 1 if iteration.problem.maximise else -1
        return {
            "steps": int(is_running.sum()),
            "loss": float(np.mean(critic_losses or [0])),
            "train_objective": sign * float(rewards[is_running].sum()) / settings.episodes,
        }

    def collect_rollout(self, iteration: Iteration) -> Rollout:
        """Run one full episode in each sub-environment, with the current policy."""
        settings = self.settings
        scenario = randomise_scenario(self.scenario, self.encoding, settings.spread, iteration.rng)
        instances = iteration.instances(scenario, settings.episodes // settings.copies)
        env = self.make_env(settings.episodes, scenario=scenario, state_delay=settings.state_delay)
        env.reset(seed=0, options={"instances": instances * settings.copies})
        actor = self.make_actor(self.encoding, env)
        random_state = make_random_state(iteration.rng)
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        sampler = Sampler(weights)
        rewards: list[Floats] = []
        shaping_rewards = []
        nodes = []
        passes = []
        is_running = [np.ones(env.num_envs, bool)]
        while is_running[-1].any():
            step = actor.sample_step(sampler, random_state, is_running[-1])
            previous_potential = self.compute_potential(env)
            _, reward, is_terminated, _, _ = env.step(step.actions)
            shaping_reward = self.compute_potential(env) - previous_potential
            shaping_rewards.append(np.broadcast_to(shaping_reward, reward.shape))
            passes += [
                (len(rewards), agent_indices, forward_pass)
                for agent_indices, forward_pass in step.passes
                if forward_pass.log_probabilities.any()
            ]
            rewards.append(reward)
            nodes.append(step.nodes)
            is_running.append(is_running[-1] & ~is_terminated)
        return Rollout(
            np.array(rewards),
            np.array(shaping_rewards),
            np.array(is_running[:-1]),
            np.array(nodes),
            passes,
        )

    def compute_potential(self, env: Any) -> Floats | float:
        """Return the shaping potential [episode], a function of the current observations.

        Its increase during a step is added to the step's reward.
        """
        return 0.0

    def estimate_advantages(self, rewards: Floats, values: Floats32) -> Floats32:
        """Return generalised advantage estimates (Schulman et al., ICLR 2016), shaped as `values`.

        `rewards` is [step, episode] and `values` [step, episode, agent or 1]. Both are 0 after an
        episode's end.
        """
        discount = self.settings.discount
        gae_lambda = self.settings.gae_lambda
        advantages = (rewards[..., None] - values).astype(np.float32)
        for step in reversed(range(len(rewards) - 1)):
            advantages[step] += discount * (values[step + 1] + gae_lambda * advantages[step + 1])
        return advantages

    def normalise_advantages(self, advantages: Floats32, is_running: Bools) -> Floats32:
        """Return `advantages` [step, episode, agent or 1] with zero mean and unit variance.

        The mean over an instance's copies is subtracted first, since they share its randomness.
        """
        copy_count = self.settings.copies
        if copy_count > 1:
            groups = advantages.reshape(len(is_running), copy_count, -1, advantages.shape[-1])
            advantages = (groups - groups.mean(axis=1, keepdims=True)).reshape(advantages.shape)
        return (advantages - advantages[is_running].mean()) / (advantages[is_running].std() + 1e-8)

    def build_batch(
        self, passes: list[tuple[int, Ints, ForwardPass]], advantages: Floats32
    ) -> dict[str, Tensor]:
        """Return the actor's batch for items of `Rollout.passes` and `advantages` [step, agent]."""
        steps, agent_indices, forward_passes = zip(*passes, strict=True)
        graphs, actions, log_probabilities = zip(*forward_passes, strict=True)
        batch = stack_graphs(graphs)
        batch["actions"] = np.concatenate(actions)
        batch["old_log_probabilities"] = np.concatenate(log_probabilities).astype(np.float32)
        row_steps = np.array(steps)[batch["graph_index"]]
        batch["advantages"] = advantages[row_steps, np.concatenate(agent_indices)]
        return {name: torch.from_numpy(array).to(self.device) for name, array in batch.items()}

    def compute_actor_loss(self, batch: dict[str, Tensor], entropy_weight: float) -> Tensor:
        """Return minus the clipped surrogate objective and entropy bonus, per sampled action."""
        is_sampled = batch["actions"] != UNDECIDED
        clip = self.settings.clip
        log_policy = self.compute_log_policy(batch)
        log_probabilities = log_policy[is_sampled, batch["actions"][is_sampled]]
        ratio = (log_probabilities - batch["old_log_probabilities"][is_sampled]).exp()
        advantages = batch["advantages"][is_sampled]
        surrogate = torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
        entropy = -(log_policy.exp() * log_policy).sum()
        return -(surrogate.sum() + entropy_weight * entropy) / len(log_probabilities)

    def compute_log_policy(self, batch: dict[str, Tensor]) -> Tensor:
        """Return log-probabilities [row, action], normalised per row or, if central, per graph."""
        logits = self.network(batch)
        if self.network.is_local:
            return logits.log_softmax(-1)
        graph_index = batch["graph_index"]
        row_log_sums = logits.logsumexp(-1)
        zeros = logits.new_zeros(len(batch["row_counts"]))
        graph_maxima = zeros.scatter_reduce(
            0, graph_index, row_log_sums.detach(), "amax", include_self=False
        )
        shifted_row_sums = (row_log_sums - graph_maxima[graph_index]).exp()
        graph_log_sums = graph_maxima + zeros.index_add(0, graph_index, shifted_row_sums).log()
        return logits - graph_log_sums[graph_index, None]
