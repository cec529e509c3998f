"""The single Gymnasium environments and the PettingZoo ones."""

import copy
import pickle
import re
import runpy
from itertools import product

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers import RescaleObservation
from pettingzoo.test import parallel_api_test, parallel_seed_test

from problems.checker import score
from problems.errors import InputError, InvalidSolution
from problems.registry import get_problem
from rl.envs import Adapter
from rl.envs.single import ProblemEnv
from rl.mdrs.env import MdrsEnv
from rl.taskmap.env import TaskmapEnv
from tests.helpers import ROOT, make_instance, score_solver, solve_instance
from tests.rl.envs.helpers import get_env_id, parametrize_parallel_env, parametrize_problem


def encode_actions(env, action):
    """Return the problem's `action` [links, parts] as a parallel environment's actions by agent."""
    return dict(zip(env.agents, action - env.joint.adapter.low, strict=True))


@parametrize_parallel_env
@pytest.mark.filterwarnings("error")
def test_parallel_env_passes_pettingzoo_checks(env_type):
    parallel_api_test(env_type(), num_cycles=60)
    parallel_seed_test(env_type)


@parametrize_parallel_env
def test_rewards_sum_to_checker_score_and_episode_ends_by_termination(env_type):
    problem_name = env_type.problem.name
    instance = make_instance(problem_name, 3)
    env = env_type(split="test")
    env.reset(seed=3)
    total_reward = 0
    for action in solve_instance(problem_name, instance, "greedy"):
        observations, rewards, terminated, truncated, infos = env.step(encode_actions(env, action))
        assert env.observation_space("link_0").contains(observations["link_0"])
        total_reward += rewards["link_0"]
    assert terminated["link_0"] is True
    assert truncated["link_0"] is False
    assert env.agents == []
    assert infos["link_0"] == score_solver(problem_name, instance, "greedy")
    assert total_reward == pytest.approx(infos["link_0"]["objective"])


@parametrize_parallel_env
def test_state_delay_returns_observations_of_earlier_steps(env_type):
    problem_name = env_type.problem.name
    actions = solve_instance(problem_name, make_instance(problem_name), "greedy")[:5]

    def collect_observations(state_delay):
        env = env_type(split="test", state_delay=state_delay)
        history = [env.reset(seed=0)[0]]
        history += [env.step(encode_actions(env, action))[0] for action in actions]
        return [[array.tolist() for array in step["link_1"].values()] for step in history]

    undelayed = collect_observations(0)
    assert collect_observations(2) == [undelayed[0], undelayed[0], *undelayed[:4]] != undelayed


@pytest.mark.parametrize(
    ("problem_name", "kwargs"),
    [
        *[(name, {"flat": flat}) for name in ("mdrs", "u2u") for flat in (False, True)],
        *[(name, {"discrete": True}) for name in ("mdrs", "u2u")],
        ("mdrs", {"scenario": "cruise"}),
        ("u2u", {"information": "local", "flat": True}),
        *[("taskmap", {"scores": scores}) for scores in (False, True)],
    ],
)
@pytest.mark.filterwarnings("ignore:.*infinity")
def test_single_env_passes_gymnasium_checks(problem_name, kwargs):
    check_env(gymnasium.make(get_env_id(problem_name), **kwargs).unwrapped, skip_render_check=True)


def test_taskmap_rewards_sum_to_negated_objective():
    env = TaskmapEnv(scores=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    total_reward = 0
    terminated = False
    while not terminated:
        _, reward, terminated, truncated, info = env.step(env.action_space.sample())
        total_reward += reward
    assert -total_reward == pytest.approx(info["objective"])
    assert truncated is False


def start_tiny_episode(problem_name):
    """Return a seeded, renderable environment of the problem's tiny scenario, after a reset."""
    overrides = get_problem(problem_name).tiny
    env = gymnasium.make(get_env_id(problem_name), overrides=overrides, render_mode="rgb_array")
    env.reset(seed=1)
    env.action_space.seed(0)
    return env.unwrapped


def finish_episode(env):
    """Apply random actions until the episode ends, and return the last info dictionary."""
    terminated = False
    while not terminated:
        *_, terminated, _, info = env.step(env.action_space.sample())
    return info


@parametrize_problem
def test_solution_has_score_of_episode(problem_name):
    env = start_tiny_episode(problem_name)
    info = finish_episode(env)
    assert score(env.problem, env.instance, env.solution()) == pytest.approx(info)
    with pytest.raises(RuntimeError, match="reset"):
        env.step(env.action_space.sample())


@pytest.mark.slow
@parametrize_problem
def test_rendered_frame_is_rgb_and_shows_applied_actions(problem_name):
    env = start_tiny_episode(problem_name)
    first_frame = env.render()
    finish_episode(env)
    assert first_frame.shape[2] == 3
    assert first_frame.dtype == np.uint8
    assert (first_frame != env.render()).any()


@parametrize_problem
def test_unseeded_clones_differ_and_running_clones_agree(problem_name):
    env = gymnasium.make(get_env_id(problem_name), flat=True).unwrapped
    first_clone, second_clone = (pickle.loads(pickle.dumps(env)) for _ in range(2))
    assert (first_clone.reset()[0] != second_clone.reset()[0]).any()
    running_clone = copy.deepcopy(first_clone)
    action = first_clone.action_space.sample()
    assert data_equivalence(running_clone.step(action), first_clone.step(action))


@parametrize_problem
def test_flat_observations_have_unit_scale_and_survive_rescaling(problem_name):
    env = gymnasium.make(get_env_id(problem_name), flat=True)
    observations = np.array([env.reset(seed=seed)[0] for seed in range(5)])
    assert 0.3 < np.sqrt((observations**2).mean()) < 2
    rescaled, _ = RescaleObservation(env, np.float32(-1), np.float32(1)).reset(seed=0)
    np.testing.assert_allclose(rescaled * env.observation_space.high, observations[0], atol=1e-4)


def test_flat_row_lists_strongest_neighbours_and_depends_on_no_other_row():
    env = ProblemEnv("mdrs", overrides={"links": 25}, information="local", flat=True)
    flat_rows, _ = env.reset(seed=0)
    observation = env.solver_observation
    assert observation.near.sum(axis=1).max() > 8
    for link, row in enumerate(flat_rows):
        neighbours = row[7:].reshape(8, 12)
        gains_db = observation.features[link, observation.near[link], :2].max(axis=1)
        max_gains_db = np.sort(gains_db)[::-1][:8]
        assert neighbours[:, 0].sum() == len(max_gains_db)
        scaled_gains = neighbours[: len(max_gains_db), 1:3].max(axis=1)
        np.testing.assert_allclose(scaled_gains, max_gains_db / 10 - 1, atol=1e-5)
    first_row_only = type(observation)(
        *(np.concatenate([array[:1], np.zeros_like(array[1:])]) for array in observation)
    )
    adapter = Adapter("mdrs", env.params, "local", flat=True)
    assert (adapter.observation(first_row_only)[0] == flat_rows[0]).all()


def test_taskmap_masks_select_nodes_where_task_fits():
    env = TaskmapEnv()
    observation, _ = env.reset(seed=0)
    masked_count = 0
    terminated = False
    while not terminated:
        mask = env.action_masks()
        fits = observation[::13] > 0
        assert (mask == fits).all() if fits.any() else mask.all()
        masked_count += (~mask).sum()
        observation, _, terminated, _, _ = env.step(mask.argmax())
    assert masked_count > 0


@parametrize_parallel_env
def test_state_is_undelayed_central_observation(env_type):
    env = env_type(state_delay=2)
    central_env = ProblemEnv(env_type.problem, flat=True)
    env.reset(seed=0)
    central_env.reset(seed=0)
    action = central_env.action_space.sample()
    env.step(dict(zip(env.agents, action.reshape(len(env.agents), -1), strict=True)))
    assert (env.state() == central_env.step(action)[0]).all()
    assert env.state() in env.state_space
    assert env.action_masks()["link_0"].sum() == env.action_space("link_0").nvec.sum()


def test_errors_name_invalid_input():
    env = MdrsEnv()
    env.reset(seed=0)
    with pytest.raises(InvalidSolution, match="counts from 0"):
        env.step(dict.fromkeys(env.agents, (1, -5, 0)))
    with pytest.raises(InvalidSolution, match="link_1"):
        env.step({"link_0": (1, 0, 0)})
    for name, value in (("links", 4), ("beam_steps", 2)):
        with pytest.raises(InputError, match=f"other sizes.*{name}={value}"):
            env.reset(options={"instance": make_instance("mdrs", **{name: value})})
    with pytest.raises(InputError, match="0 on taskmap"):
        TaskmapEnv(state_delay=1)
    with pytest.raises(InputError, match="central"):
        TaskmapEnv(information="local")


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.filterwarnings("ignore:.*infinity")
def test_plugin_problem_has_environment(flat):
    (problem,) = runpy.run_path(str(ROOT / "docs/examples/recharge.py"))["PROBLEMS"]
    env = ProblemEnv(problem, flat=flat)
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    with pytest.raises(InvalidSolution):
        env.step(2)
    for _ in range(10):
        _, _, terminated, _, info = env.step(1)
    assert terminated
    assert info["objective"] == sum(env.instance.energy[:3].tolist())


def test_documentation_examples_run_and_every_field_is_documented(capsys):
    page = (ROOT / "docs/environments.md").read_text(encoding="utf-8")
    env_example, solver_example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(env_example, {})
    assert float(capsys.readouterr().out) > 0
    namespace = {"my_policy": lambda rows: np.tile([1, 0, 5], (len(rows), 1))}
    exec(solver_example, namespace)
    env = MdrsEnv()
    policy = namespace["Policy"](None, env)
    assert policy.act(env.episode.observe("local"), 0).tolist() == [[1, -5, 0]] * 10
    for problem_name, information in product(("mdrs", "u2u"), ("central", "local")):
        for key in ProblemEnv(problem_name, information=information).observation_space:
            assert re.search(f"`{key.replace('_', '[._]')}`", page)
