"""Seeding, reset options and autoreset follow Gymnasium's contract, in every environment."""

from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st

from problems.errors import InputError, InvalidSolution
from tests.helpers import make_instance
from tests.rl.envs.helpers import (
    ENV_COUNT,
    assert_same_reset,
    assert_same_step,
    create_vector_envs,
    get_env_id,
    parametrize_parallel_env,
    parametrize_problem,
)

SMALL_OVERRIDES = {
    "mdrs": {"links": 3, "slots": 3},
    "u2u": {"slots": 3},
    "taskmap": {"windows": 1},
}
# These change the episode's length and the scale of flat observations, but not the spaces.
OTHER_OVERRIDES = {
    "mdrs": {"links": 3, "slots": 2, "beamwidth_deg": 40},
    "u2u": {"slots": 2, "payload": 3},
    "taskmap": {"windows": 2},
}

seeds = st.integers(0, 50)
masks = st.lists(st.booleans(), min_size=ENV_COUNT, max_size=ENV_COUNT).filter(any)
seed_lists = st.lists(st.none() | seeds, min_size=ENV_COUNT, max_size=ENV_COUNT)
reset_calls = st.fixed_dictionaries(
    {
        "seed": st.none() | seeds | seed_lists,
        "mask": st.none() | masks,
        "instance_index": st.sampled_from([None, None, 0, 1]),
    }
)
link_arguments = st.fixed_dictionaries(
    {
        "information": st.sampled_from(["central", "local"]),
        "flat": st.booleans(),
        "discrete": st.booleans(),
        "state_delay": st.integers(0, 2),
    }
)
ENV_ARGUMENTS = {
    "mdrs": link_arguments,
    "u2u": link_arguments,
    "taskmap": st.fixed_dictionaries({"scores": st.booleans()}),
}


@cache
def generate_instance(problem_name, index):
    """Return instance 0, of the environment's scenario, or 1, which has other parameters."""
    overrides = OTHER_OVERRIDES if index else SMALL_OVERRIDES
    return make_instance(problem_name, index, **overrides[problem_name])


def assert_random_calls_match(problem_name, mode, data):
    """Apply the steps and resets that Hypothesis's `data` selects to both vector environments."""
    env, sync_env = create_vector_envs(
        problem_name, SMALL_OVERRIDES[problem_name], mode, **data.draw(ENV_ARGUMENTS[problem_name])
    )
    env.action_space.seed(0)
    assert_same_reset(env, sync_env, data.draw(seeds))
    step_counts = st.integers(0, 25 if problem_name == "taskmap" else 6)
    for step_count, call in data.draw(
        st.lists(st.tuples(step_counts, reset_calls), min_size=3, max_size=4)
    ):
        for _ in range(step_count):
            terminated = assert_same_step(env, sync_env)
            if mode == AutoresetMode.DISABLED and terminated.any():
                assert_same_reset(env, sync_env, reset_mask=terminated)
        options = {}
        if call["mask"] is not None:
            options["reset_mask"] = np.array(call["mask"])
        if call["instance_index"] is not None:
            options["instance"] = generate_instance(problem_name, call["instance_index"])
        assert_same_reset(env, sync_env, call["seed"], **options)


@parametrize_problem
@settings(max_examples=6)
@given(mode=st.sampled_from(AutoresetMode), data=st.data())
def test_random_calls_match_sync_vector_env(problem_name, mode, data):
    assert_random_calls_match(problem_name, mode, data)


@pytest.mark.slow
@parametrize_problem
@pytest.mark.parametrize("mode", AutoresetMode)
@settings(max_examples=15)
@given(data=st.data())
def test_random_calls_match_sync_vector_env_in_every_mode(problem_name, mode, data):
    assert_random_calls_match(problem_name, mode, data)


@parametrize_problem
def test_assigned_np_random_seeds_every_copy_of_vector_env(problem_name):
    env, sync_env = create_vector_envs(problem_name, SMALL_OVERRIDES[problem_name])
    env.action_space.seed(0)
    assert_same_reset(env, sync_env, seed=0)
    while not assert_same_step(env, sync_env).any():
        pass
    assert_same_step(env, sync_env)  # on taskmap, this preloades episodes that become stale
    env.np_random = np.random.default_rng(1)
    assert env.np_random_seed == -1
    expected_seeds = np.random.default_rng(1).integers(2**63, size=ENV_COUNT).tolist()
    for single_env, seed in zip(sync_env.envs, expected_seeds, strict=True):
        single_env.np_random = single_env.unwrapped.sampler.create_rng(seed)
    termination_counts = np.zeros(ENV_COUNT)
    while termination_counts.min() < 2:
        termination_counts += assert_same_step(env, sync_env)


@parametrize_problem
def test_single_env_samples_instances_from_np_random_within_its_split(problem_name):
    def reset_with_generator(seed, split):
        env = gymnasium.make(get_env_id(problem_name), split=split, flat=True)
        env.reset(seed=7)
        assert env.np_random_seed == 7
        env.np_random = np.random.default_rng(seed)
        return env.reset()[0].tolist()

    assert reset_with_generator(1, "train") == reset_with_generator(1, "train")
    assert reset_with_generator(1, "test") == reset_with_generator(1, "test")
    assert reset_with_generator(1, "test") != reset_with_generator(2, "test")
    assert reset_with_generator(1, "train") != reset_with_generator(1, "test")


@parametrize_parallel_env
def test_parallel_env_samples_instances_from_np_random(env_type):
    env = env_type(flat=True)
    observations = []
    for seed in (1, 1, 2):
        env.np_random = np.random.default_rng(seed)
        observations.append(env.reset()[0]["link_0"].tolist())
    assert observations[0] == observations[1] != observations[2]


@parametrize_problem
def test_single_env_rejects_unknown_option_and_foreign_instance(problem_name):
    env = gymnasium.make(get_env_id(problem_name)).unwrapped
    with pytest.raises(InputError, match=r"'instances'\. Did you mean 'instance'"):
        env.reset(options={"instances": [make_instance(problem_name)]})
    foreign_instance = make_instance("u2u" if problem_name == "mdrs" else "mdrs")
    with pytest.raises(InputError, match=f"not an instance of {problem_name}"):
        env.reset(options={"instance": foreign_instance})


@parametrize_parallel_env
def test_parallel_env_rejects_unknown_option_and_unknown_agent(env_type):
    env = env_type()
    with pytest.raises(InputError, match="'instances'"):
        env.reset(options={"instances": []})
    env.reset(seed=0)
    actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    with pytest.raises(InvalidSolution, match="link_99"):
        env.step(actions | {"link_99": actions["link_0"]})


@parametrize_problem
def test_rejected_call_leaves_vector_env_unchanged(problem_name):
    env, sync_env = create_vector_envs(problem_name, SMALL_OVERRIDES[problem_name])
    partial_mask = np.array([True, False, False])
    with pytest.raises(RuntimeError, match="all copies"):
        env.reset(options={"reset_mask": partial_mask})
    assert_same_reset(env, sync_env, seed=0)
    assert_same_reset(env, sync_env, reset_mask=partial_mask)
    instance = generate_instance(problem_name, 0)
    other_instance = generate_instance(problem_name, 1)
    for options, message in [
        ({"mask": partial_mask}, "'reset_mask'"),
        ({"reset_mask": np.array([1, 0, 0])}, "boolean array"),
        ({"reset_mask": partial_mask[:2]}, r"shape \(3,\)"),
        ({"reset_mask": np.zeros(ENV_COUNT, bool)}, "at least one True"),
        ({"instances": []}, "0 entries"),
        ({"instances": [instance, instance, other_instance]}, "same parameters"),
        ({"instances": [instance] * ENV_COUNT, "instance": instance}, "both"),
    ]:
        with pytest.raises(InputError, match=message):
            env.reset(seed=9, options=options)
    with pytest.raises(InputError, match="seed=-1"):
        env.reset(seed=[9, 9, -1])
    actions = env.action_space.sample()
    actions[0] = 1000  # copy 0 is in the batch that steps last
    with pytest.raises(InvalidSolution):
        env.step(actions)
    assert_same_step(env, sync_env)
    assert_same_reset(env, sync_env)


@parametrize_problem
def test_step_after_termination_ignores_action_or_requires_reset(problem_name):
    def run_until_termination(mode):
        env, _ = create_vector_envs(problem_name, SMALL_OVERRIDES[problem_name], mode)
        env.reset(seed=0)
        actions = np.zeros_like(env.action_space.sample())
        while not (terminated := env.step(actions)[2]).any():
            pass
        actions[terminated] = -1
        return env, actions, terminated

    env, actions, terminated = run_until_termination(AutoresetMode.NEXT_STEP)
    assert not env.step(actions)[1][terminated].any()
    env, actions, _ = run_until_termination(AutoresetMode.DISABLED)
    with pytest.raises(RuntimeError, match="reset_mask"):
        env.step(actions)


def test_reset_mask_selects_entries_of_instances():
    env, sync_env = create_vector_envs("mdrs", SMALL_OVERRIDES["mdrs"])
    assert_same_reset(env, sync_env, seed=0)
    mask = np.array([False, True, False])
    instances = [None, generate_instance("mdrs", 1), None]
    observation = env.reset(options={"reset_mask": mask, "instances": instances})
    expected = sync_env.reset(options={"reset_mask": mask, "instance": instances[1]})
    assert data_equivalence(observation, expected, exact=True)


def test_per_agent_env_resets_and_terminates_episodes_separately():
    kwargs = {"overrides": SMALL_OVERRIDES["mdrs"], "flat": True, "autoreset_mode": "SameStep"}
    env = gymnasium.make_vec(get_env_id("mdrs"), 2, per_agent=True, **kwargs)
    joint_env = gymnasium.make_vec(get_env_id("mdrs"), 2, information="local", **kwargs)
    actions = np.ones((2, 3, 3), int)
    mask = np.array([False, True])
    for vector_env, reset_mask in ((env, mask.repeat(3)), (joint_env, mask)):
        vector_env.np_random = np.random.default_rng(0)
        vector_env.reset()
        vector_env.step(actions)
        vector_env.reset(options={"reset_mask": reset_mask})
        vector_env.step(actions)
    observation, _, terminated, _, info = env.step(actions)
    joint_observation, *_, joint_info = joint_env.step(actions)
    assert terminated.tolist() == [True] * 3 + [False] * 3
    assert (observation == joint_observation.reshape(6, -1)).all()
    assert (np.stack(info["final_obs"][:3]) == joint_info["final_obs"][0]).all()
    assert info["final_obs"][3:].tolist() == [None] * 3
    with pytest.raises(InputError, match=r"some rows of episodes \[1\]"):
        env.reset(options={"reset_mask": np.arange(6) < 4})
