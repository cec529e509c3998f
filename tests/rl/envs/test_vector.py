"""The vector environments over whole episodes, and their per-agent form."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from problems.errors import InputError, InvalidSolution
from problems.taskmap.batch import FEATURES
from rl.envs.vector import BatchEnv
from tests.helpers import make_instance
from tests.rl.envs.helpers import (
    assert_same_reset,
    assert_same_step,
    create_vector_envs,
    get_env_id,
    parametrize_problem,
)

SHORT_EPISODES = {"slots": 4}
parametrize_autoreset = pytest.mark.parametrize(
    "mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]
)


@pytest.mark.parametrize("problem_name", ["mdrs", "u2u"])
@parametrize_autoreset
@pytest.mark.parametrize("information", ["central", "local"])
@pytest.mark.parametrize(("flat", "state_delay"), [(False, 0), (True, 1)])
def test_autoreset_matches_sync_vector_env(problem_name, mode, information, flat, state_delay):
    env, sync_env = create_vector_envs(
        problem_name,
        SHORT_EPISODES,
        mode,
        information=information,
        flat=flat,
        state_delay=state_delay,
    )
    assert isinstance(env, BatchEnv)
    assert env.observation_space == sync_env.observation_space
    assert_same_reset(env, sync_env, seed=5)
    env.action_space.seed(0)
    assert sum(assert_same_step(env, sync_env).all() for _ in range(11)) == 2


@parametrize_autoreset
@pytest.mark.parametrize("scores", [False, True])
def test_each_taskmap_copy_runs_episodes_of_its_own_seed(mode, scores):
    kwargs = {"overrides": {"windows": 4}, "scores": scores}

    def select_action(observation):
        features = observation.reshape(*observation.shape[:-1], -1, len(FEATURES))
        free_cpu = features[..., FEATURES.index("free_cpu")]
        return free_cpu if scores else free_cpu.argmax(-1)

    env = gymnasium.make_vec(get_env_id("taskmap"), 3, autoreset_mode=mode, **kwargs)
    observation, _ = env.reset(seed=0)
    objectives = [[], [], []]
    while sum(map(len, objectives)) < 30:
        observation, _, terminated, _, info = env.step(select_action(observation))
        for env_index in np.flatnonzero(terminated):
            objectives[env_index].append(info.get("final_info", info)["objective"][env_index])
    assert len(np.unique(np.concatenate(objectives).round(6))) > 25
    assert len(env._pool._groups) <= 2 * env.num_envs  # a running and a preloaded episode each

    single_env = gymnasium.make(get_env_id("taskmap"), **kwargs)
    for env_index, env_objectives in enumerate(objectives):
        for episode_index, objective in enumerate(env_objectives):
            observation, _ = single_env.reset(seed=None if episode_index else env_index)
            terminated = False
            while not terminated:
                observation, _, terminated, _, info = single_env.step(select_action(observation))
            assert objective == pytest.approx(info["objective"])


@pytest.mark.parametrize("flat", [False, True])
def test_per_agent_env_has_row_for_each_link(flat):
    def get_array(observation):
        return observation if flat else observation["bearings_deg"]

    kwargs = {"overrides": SHORT_EPISODES, "flat": flat, "autoreset_mode": "SameStep"}
    env = gymnasium.make_vec(get_env_id("mdrs"), 2, per_agent=True, **kwargs)
    joint_env = gymnasium.make_vec(get_env_id("mdrs"), 2, information="local", **kwargs)
    env.reset(seed=0)
    joint_env.reset(seed=0)
    for _ in range(4):
        actions = env.action_space.sample()
        observation, rewards, terminated, _, info = env.step(actions)
        joint_observation, joint_rewards, _, _, joint_info = joint_env.step(
            actions.reshape(2, 10, 3)
        )
    assert env.num_envs == len(env.action_masks()) == 20
    assert observation in env.observation_space
    assert terminated.all()
    # Row 13 is link 3 of episode 1.
    assert (get_array(observation)[13] == get_array(joint_observation)[1, 3]).all()
    assert rewards[13] == joint_rewards[1]
    assert (get_array(info["final_obs"][13]) == get_array(joint_info["final_obs"][1])[3]).all()
    assert (env.state()[13] == joint_env.state()[1]).all()


@parametrize_problem
def test_vector_env_runs_supplied_instances_and_survives_deepcopy(problem_name):
    env = gymnasium.make_vec(get_env_id(problem_name), 2, split="test")
    supplied_result = env.reset(options={"instances": [make_instance(problem_name, 7)] * 2})
    assert data_equivalence(supplied_result, env.reset(seed=[7, 7]))
    clone = copy.deepcopy(env)
    actions = env.action_space.sample()
    assert data_equivalence(clone.step(actions), env.step(actions))
    with pytest.raises(InvalidSolution, match="counts from 0"):
        env.step(actions - 1000)
    with pytest.raises(InputError, match="one for each"):
        env.reset(seed=[1, 2, 3])


@pytest.mark.parametrize("is_vector", [False, True])
def test_supplied_instance_is_scaled_by_its_own_parameters(is_vector):
    instance_overrides = {"beamwidth_deg": 40, "slots": 10}
    instance = make_instance("mdrs", **instance_overrides)
    make_env = gymnasium.make_vec if is_vector else gymnasium.make
    options = {"instances": [instance]} if is_vector else {"instance": instance}
    results = []
    for overrides in (None, instance_overrides):
        env = make_env(get_env_id("mdrs"), information="local", flat=True, overrides=overrides)
        env = env.unwrapped
        env.reset(options=options)
        observation = env.step(np.zeros_like(env.action_space.sample()))[0]
        results.append((observation, env.state()))
        assert env.params.slots == 10
    assert data_equivalence(*results)


@pytest.mark.parametrize("per_agent", [False, True])
def test_action_with_swapped_axes_is_rejected(per_agent):
    env = gymnasium.make_vec(get_env_id("u2u"), 4, information="local", per_agent=per_agent)
    env.reset(seed=np.arange(4))
    with pytest.raises(InvalidSolution):
        env.step(np.zeros_like(env.action_space.sample()).swapaxes(0, 1))
