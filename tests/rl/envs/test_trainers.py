"""Stable-Baselines3 and TorchRL train on the environments without wrappers of ours."""

import gymnasium
import numpy as np
import pytest
import torch

from tests.rl.envs.helpers import get_env_id, parametrize_parallel_env, parametrize_problem

# Importing the two libraries and torch's optimisers alone takes several seconds.
pytestmark = pytest.mark.slow

SHORT_EPISODES = {"mdrs": {"slots": 8}, "u2u": {"slots": 8}, "taskmap": {"windows": 2}}


def clone_parameters(network):
    """Return a copy of each parameter tensor of `network`."""
    return [parameter.clone() for parameter in network.parameters()]


def has_changed(network, initial_parameters):
    """Return whether any parameter of `network` differs from `initial_parameters`."""
    return not all(map(torch.equal, network.parameters(), initial_parameters, strict=True))


@pytest.mark.parametrize(
    ("algorithm", "problem_name", "kwargs"),
    [
        *[("PPO", name, {"flat": flat}) for name in ("mdrs", "u2u") for flat in (False, True)],
        ("PPO", "taskmap", {}),
        ("DDPG", "taskmap", {"scores": True}),
    ],
)
def test_stable_baselines3_trains(algorithm, problem_name, kwargs):
    sb3 = pytest.importorskip("stable_baselines3")
    env = gymnasium.make(get_env_id(problem_name), overrides=SHORT_EPISODES[problem_name], **kwargs)
    hyperparameters = {"n_steps": 64, "n_epochs": 2} if algorithm == "PPO" else {"buffer_size": 999}
    policy = "MlpPolicy" if kwargs.get("flat", True) else "MultiInputPolicy"
    model_type = getattr(sb3, algorithm)
    model = model_type(policy, env, seed=0, policy_kwargs={"net_arch": [16]}, **hyperparameters)
    initial_parameters = clone_parameters(model.policy)
    model.learn(128)
    assert model.ep_info_buffer
    assert has_changed(model.policy, initial_parameters)


def assert_torchrl_trains(env, group, action_space):
    """Run two PPO updates on the TorchRL `env`, whose agents' data are under the key `group`."""
    from tensordict.nn import TensorDictModule
    from torchrl.modules import ProbabilisticActor
    from torchrl.objectives import ClipPPOLoss

    observation_key = (*group, "observation")
    logits_key = (*group, "logits")
    value_key = (*group, "state_value")
    input_size = env.observation_spec[observation_key].shape[-1]
    is_discrete = isinstance(action_space, gymnasium.spaces.Discrete)
    part_sizes = np.asarray(action_space.n if is_discrete else action_space.nvec)
    # Every part takes one of its first `min_size` choices, so that one distribution serves all.
    min_size = int(part_sizes.min())
    network = torch.nn.Sequential(
        torch.nn.Linear(input_size, part_sizes.size * min_size),
        torch.nn.Unflatten(-1, (*part_sizes.shape, min_size)),
    )

    class MultiCategorical(torch.distributions.Independent):
        """An independent categorical distribution for each part of an action."""

        def __init__(self, logits):
            super().__init__(torch.distributions.Categorical(logits=logits), part_sizes.ndim)

    actor = ProbabilisticActor(
        TensorDictModule(network, [observation_key], [logits_key]),
        {"logits": logits_key},
        [env.action_key],
        distribution_class=MultiCategorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(torch.nn.Linear(input_size, 1), [observation_key], [value_key])
    loss = ClipPPOLoss(actor, critic, entropy_bonus=False)
    termination_keys = {key: (*group, key) for key in ("done", "terminated")}
    loss.set_keys(reward=env.reward_key, action=env.action_key, value=value_key, **termination_keys)
    optimiser = torch.optim.Adam(loss.parameters())
    initial_parameters = clone_parameters(network)
    for _ in range(2):
        with torch.no_grad():
            rollout = env.rollout(40, actor, break_when_any_done=False)
        assert rollout["next", "terminated"].any()
        losses = loss(rollout)
        optimiser.zero_grad()
        (losses["loss_objective"] + losses["loss_critic"]).backward()
        optimiser.step()
    assert has_changed(network, initial_parameters)


@parametrize_parallel_env
@pytest.mark.parametrize("discrete", [False, True])
def test_torchrl_trains_on_pettingzoo_env(env_type, discrete):
    envs = pytest.importorskip("torchrl.envs")
    dict_env = env_type(discrete=discrete)
    envs.check_env_specs(envs.PettingZooWrapper(dict_env, categorical_actions=True))
    env = env_type(None, {"slots": 8}, flat=True, discrete=discrete)
    wrapped_env = envs.PettingZooWrapper(env, categorical_actions=True, return_state=True)
    assert_torchrl_trains(wrapped_env, ("link",), env.action_space("link_0"))


@parametrize_problem
@pytest.mark.parametrize("is_vector", [False, True])
def test_torchrl_trains_on_gymnasium_env(problem_name, is_vector):
    envs = pytest.importorskip("torchrl.envs")
    env_id = get_env_id(problem_name)
    kwargs = {"overrides": SHORT_EPISODES[problem_name], "flat": True}
    env = gymnasium.make(env_id, **kwargs)
    action_space = env.action_space
    if is_vector:
        env = gymnasium.make_vec(env_id, 2, autoreset_mode="SameStep", **kwargs)
    assert_torchrl_trains(envs.GymWrapper(env, categorical_action_encoding=True), (), action_space)
