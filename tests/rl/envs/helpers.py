"""Parametrisations for the environment tests, and comparisons with `SyncVectorEnv`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from rl.mdrs.env import MdrsEnv
from rl.u2u.env import U2uEnv

ENV_COUNT = 3

parametrize_problem = pytest.mark.parametrize("problem_name", ["mdrs", "u2u", "taskmap"])
parametrize_parallel_env = pytest.mark.parametrize("env_type", [MdrsEnv, U2uEnv])


def get_env_id(problem_name):
    """Return the Gymnasium id of a built-in problem."""
    return f"rl:uav_optbench/{problem_name.capitalize()}-v0"


def create_vector_envs(problem_name, overrides, mode=AutoresetMode.NEXT_STEP, **kwargs):
    """Return the batched environment and the equivalent `SyncVectorEnv`."""
    env_id = get_env_id(problem_name)
    kwargs["overrides"] = overrides
    env = gymnasium.make_vec(env_id, ENV_COUNT, autoreset_mode=mode, **kwargs)
    vector_kwargs = {"autoreset_mode": mode}
    sync_env = gymnasium.make_vec(
        env_id, ENV_COUNT, "sync", vector_kwargs, disable_env_checker=True, **kwargs
    )
    return env, sync_env


def assert_same_reset(env, sync_env, seed=None, **options):
    """Reset both environments, and compare the results. `SyncVectorEnv` edits its options."""
    expected = sync_env.reset(seed=seed, options=dict(options))
    assert data_equivalence(env.reset(seed=seed, options=options), expected, exact=True)


def assert_same_step(env, sync_env):
    """Apply one random action to both environments, compare them, and return the terminations."""
    assert data_equivalence(env.state(), np.array(sync_env.call("state")), exact=True)
    assert data_equivalence(env.action_masks(), np.array(sync_env.call("action_masks")))
    actions = env.action_space.sample()
    *results, info = env.step(actions)
    *expected_results, expected_info = sync_env.step(actions)
    assert data_equivalence(results, expected_results, exact=True)
    assert results[0] in env.observation_space
    assert bool(info) == bool(expected_info)
    if "final_obs" in expected_info:
        for key in ("final_obs", "_final_obs", "_final_info"):
            assert data_equivalence(info[key], expected_info[key], exact=True)
        info = info["final_info"]
        expected_info = expected_info["final_info"]
    if expected_info:
        assert info["objective"] == pytest.approx(expected_info["objective"])
        assert (info["_objective"] == expected_info["_objective"]).all()
    return results[2]
