"""With `discrete=True`, each link's action is one index into the combinations of its parts."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.test import parallel_api_test

from problems.errors import InputError, InvalidSolution
from rl.envs import Adapter
from rl.envs.single import ProblemEnv
from rl.taskmap.env import TaskmapEnv
from tests.helpers import make_instance
from tests.rl.envs.helpers import get_env_id, parametrize_parallel_env

parametrize_link_problem = pytest.mark.parametrize("problem_name", ["mdrs", "u2u"])


@parametrize_link_problem
def test_adapter_decodes_indices_in_row_major_order(problem_name):
    adapter = Adapter(problem_name, make_instance(problem_name).params, "local", discrete=True)
    part_sizes = adapter.high[0] - adapter.low[0] + 1
    link_count = len(adapter.low)
    assert adapter.action_space == spaces.MultiDiscrete([part_sizes.prod()] * link_count)
    for index, choices in enumerate(np.ndindex(*part_sizes)):
        assert (adapter.action([index] * link_count) == choices + adapter.low).all()
    for index in (-1, part_sizes.prod(), 0.5):
        with pytest.raises(InvalidSolution, match="is not in"):
            adapter.action([index] * link_count)


@parametrize_link_problem
@pytest.mark.parametrize("form", [{}, {"information": "local"}, {"per_agent": True}])
def test_discrete_vector_env_matches_multi_discrete_one(problem_name, form):
    env = gymnasium.make_vec(get_env_id(problem_name), 2, discrete=True, **form)
    reference_env = gymnasium.make_vec(get_env_id(problem_name), 2, **form)
    assert data_equivalence(env.reset(seed=0), reference_env.reset(seed=0))
    part_sizes = env.adapter.high[0] - env.adapter.low[0] + 1
    env.action_space.seed(0)
    indices = env.action_space.sample()
    choices = np.stack(np.unravel_index(indices, part_sizes), axis=-1)
    expected = reference_env.step(choices.reshape(reference_env.action_space.shape))
    assert data_equivalence(env.step(indices), expected, exact=True)
    masks = env.action_masks()
    assert masks.all() and len(masks) == env.num_envs
    assert masks.size == indices.size * part_sizes.prod()
    assert isinstance(env.single_action_space, spaces.Discrete) == ("per_agent" in form)


@parametrize_parallel_env
def test_parallel_env_has_discrete_space_and_mask_for_each_link(env_type):
    env = env_type(overrides={"slots": 3}, discrete=True)
    parallel_api_test(env, num_cycles=5)
    space = env.action_space("link_1")
    assert isinstance(space, spaces.Discrete)
    assert env.action_masks()["link_1"].shape == (space.n,)


def test_instance_with_same_choice_count_but_other_parts_is_rejected():
    env = ProblemEnv("mdrs", overrides={"power_levels": 1, "beam_steps": 4}, discrete=True)
    instance = make_instance("mdrs", power_levels=17, beam_steps=1)  # 2 × 9 × 9 = 18 × 3 × 3
    with pytest.raises(InputError, match="power_levels=17"):
        env.reset(options={"instance": instance})


def test_taskmap_is_discrete_unless_actions_are_scores():
    assert TaskmapEnv(discrete=True).action_space == TaskmapEnv().action_space
    with pytest.raises(InputError, match="discrete=True"):
        TaskmapEnv(scores=True, discrete=True)
