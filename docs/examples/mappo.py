"""MAPPO (Yu et al., NeurIPS 2022) for mdrs, as a plug-in. docs/tutorial.md explains it."""

import gymnasium
import torch
from torch import nn
from torch.distributions import Categorical

from rl.envs import Adapter
from rl.training.checkpoint import load_agent
from rl.training.learner import descend, with_weights
from rl.training.settings import TrainingSettings
from solvers.entry import Solver, Training


class Settings(TrainingSettings):
    """The hyperparameters. `rounds` is the number of training iterations."""

    rounds: int = 250
    episodes: int = 64
    learning_rate: float = 3e-3
    validations: int = 25
    validation_instances: int = 32
    hidden: int = 64
    reward_scale: float = 0.1
    discount: float = 0.3
    gae_lambda: float = 0.8
    epochs: int = 2
    minibatches: int = 4
    clip: float = 0.2
    entropy: float = 0.01


def build_mlp(input_size, width, output_size):
    """Return a multilayer perceptron with two hidden layers of `width` units."""
    layers = nn.Linear(input_size, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(width, output_size))


def compute_features(rows):
    """Map `rows` [..., 103] to [..., 13]: 7 local values, and the gain that 2 × 3 lobes cover."""
    neighbours = rows[..., 7:].unflatten(-1, (8, 12, 1))
    gain = neighbours[..., :1, :] * 10 ** neighbours[..., [2, 1], :]  # to each one, and from it
    beam_offsets = torch.tensor([-0.5, 0, 0.5])  # in beamwidths, as the bearings are
    is_covered = (neighbours[..., 8:10, :] - beam_offsets).abs() <= 0.5
    covered_gain = (gain * is_covered).sum(-3)
    return torch.cat([rows[..., :7], (0.1 + covered_gain).log10().flatten(-2)], -1)


class Actor(nn.Module):
    """The policy network that all links share."""

    def __init__(self, params, width):
        super().__init__()
        self.layers = build_mlp(13, width, 8)
        self.stride = torch.tensor([params.power_levels, params.beam_steps, params.beam_steps])

    def forward(self, features):
        """Return three distributions: silence or full power, and each lobe's beam offset."""
        head_logits = self.layers(features).split([2, 3, 3], -1)
        return [Categorical(logits=logits, validate_args=False) for logits in head_logits]


def compute_log_prob(heads, action):
    """Return the log probability [...] of `action` [..., 3] under the distributions `heads`."""
    return sum(head.log_prob(action[..., part]) for part, head in enumerate(heads))


class Learner:
    """Trains the actor, `network`, with a critic that reads the central state."""

    def __init__(self, settings, scenario, device):
        self.settings = settings
        env_id = "rl:uav_optbench/Mdrs-v0"
        kwargs = {"information": "local", "flat": True, "state_delay": settings.state_delay}
        self.env = gymnasium.make_vec(env_id, settings.episodes, scenario=scenario, **kwargs)
        self.network = Actor(self.env.params, settings.hidden)
        self.critic = build_mlp(self.env.single_state_space.shape[0], settings.hidden, 1)
        parameters = [*self.network.parameters(), *self.critic.parameters()]
        self.optimiser = torch.optim.Adam(parameters, settings.learning_rate)

    @torch.no_grad()
    def collect_rollout(self, seed):
        """Return features, states, actions, log probabilities and rewards: [slot, episode, ...]."""
        transitions = []
        observation, _ = self.env.reset(seed=seed)
        for _ in range(self.env.params.slots):
            features = compute_features(torch.tensor(observation))
            state = torch.tensor(self.env.state())
            heads = self.network(features)
            action = torch.stack([head.sample() for head in heads], -1)
            observation, reward, *_ = self.env.step((action * self.network.stride).numpy())
            reward = torch.tensor(reward).float()
            transitions.append((features, state, action, compute_log_prob(heads, action), reward))
        return [torch.stack(column) for column in zip(*transitions, strict=True)]

    def learn(self, iteration):
        """Collect one rollout, update both networks on it, and return the metrics to log."""
        settings = self.settings
        seed = int(iteration.rng.integers(2**62))
        features, state, action, old_log_prob, reward = self.collect_rollout(seed)
        value = self.critic(state)[..., 0].detach()
        advantage = settings.reward_scale * reward - value
        for slot in reversed(range(len(value) - 1)):  # generalised advantage estimation
            next_return = value[slot + 1] + settings.gae_lambda * advantage[slot + 1]
            advantage[slot] += settings.discount * next_return
        target = value + advantage
        advantage = ((advantage - advantage.mean()) / advantage.std())[..., None]  # for all links
        for _ in range(settings.epochs):
            for batch in torch.randperm(settings.episodes).chunk(settings.minibatches):
                heads = self.network(features[:, batch])
                ratio = (compute_log_prob(heads, action[:, batch]) - old_log_prob[:, batch]).exp()
                unclipped = ratio * advantage[:, batch]
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip) * advantage[:, batch]
                surrogate = torch.min(unclipped, clipped)
                entropy_bonus = settings.entropy * sum(head.entropy() for head in heads)
                value_error = self.critic(state[:, batch])[..., 0] - target[:, batch]
                value_loss = value_error.square().mean()
                descend(self.optimiser, value_loss - (surrogate + entropy_bonus).mean())
        mean_return = reward.sum(0).mean()
        return {"steps": reward.numel(), "loss": value_loss, "train_objective": mean_return}


class Policy:
    """The solver, which runs a trained actor."""

    def __init__(self, options, context):
        metadata, weights = load_agent(options, context.params)
        self.actor = with_weights(Actor(context.params, metadata.settings["hidden"]), weights)
        self.adapter = Adapter("mdrs", context.params, "local", flat=True)

    def act(self, observation, deadline):
        """Return the most probable action of each link, as [links, 3]."""
        heads = self.actor(compute_features(torch.tensor(self.adapter.observation(observation))))
        action = torch.stack([head.mode for head in heads], -1)
        return self.adapter.action((action * self.actor.stride).numpy())


training = Training(Learner, Settings, learning="model-free RL")
SOLVERS = [Solver("my-mappo", "mdrs", "local", Policy, training=training)]
