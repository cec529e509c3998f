"""The PPO learner, its sampler, and the shipped PPO agents."""

from collections import Counter

import numpy as np
import pytest
import torch

from problems.errors import InputError
from problems.mdrs.episode import Episode
from problems.registry import get_problem
from rl.gnn.encoding import UNDECIDED
from rl.mdrs.encoding import SlotEncoding
from rl.ppo.policy import Sampler
from solvers.common.random_state import make_random_state
from tests.cases import build_learner
from tests.helpers import compute_mean_objective, make_instance
from tests.rl.gnn.helpers import make_batch, mark_slow

AGENTS = [("mdrs", "ippo"), ("mdrs", "ppo"), ("u2u", "mappo"), ("u2u", "ppo"), ("taskmap", "ppo")]


def build_nonuniform_learner(problem, spec):
    """Return `build_learner`'s result, with an untrained policy that is far from uniform."""
    learner, make_iteration = build_learner(problem, spec)
    learner.network.last.data *= 30
    return learner, make_iteration


@pytest.mark.parametrize(("problem", "solver"), AGENTS)
def test_update_and_sampler_compute_equal_log_probabilities(problem, solver):
    learner, make_iteration = build_nonuniform_learner(problem, f"{solver}:episodes=2,copies=1")
    rollout = learner.collect_rollout(make_iteration(0))
    batch = learner.build_batch(rollout.passes, np.zeros((len(rollout.rewards), 999), np.float32))
    is_sampled = batch["actions"] != UNDECIDED
    log_policy = learner.compute_log_policy(batch).detach()
    log_probabilities = log_policy[is_sampled, batch["actions"][is_sampled]]
    expected = batch["old_log_probabilities"][is_sampled]
    np.testing.assert_allclose(log_probabilities, expected, atol=2e-3)
    assert log_probabilities.std() > 0.1


def test_central_policy_samples_from_one_softmax_over_all_links():
    sample_count = 4000
    learner, _ = build_nonuniform_learner("mdrs", "ppo")
    instance = make_instance("mdrs", links=3)
    encoding = SlotEncoding(Episode(instance).observe_central(), instance.params, None)
    weights = {name: tensor.numpy() for name, tensor in learner.network.state_dict().items()}
    sampler = Sampler(weights)
    random_state = make_random_state(np.random.default_rng(0))
    frequencies = Counter()
    for _ in range(sample_count):
        first_pass = next(
            sampler.iter_passes(encoding, encoding.make_initial_actions(), random_state)
        )
        frequencies[first_pass.actions.argmax(), first_pass.actions.max()] += 1 / sample_count
    expected = learner.compute_log_policy(make_batch([first_pass.graph])).exp().detach().numpy()
    assert len({link for link, _ in frequencies}) > 1
    assert [frequencies[index] for index in np.ndindex(expected.shape)] == pytest.approx(
        expected.ravel(), abs=0.02
    )


def test_advantages_equal_discounted_sums_of_td_errors():
    learner, _ = build_learner("u2u", "mappo:discount=0.9,gae_lambda=0.6")
    rng = np.random.default_rng(0)
    rewards = rng.random((5, 2))
    values = rng.random((5, 2, 3))
    next_values = np.concatenate([values[1:], np.zeros((1, 2, 3))])
    td_errors = rewards[..., None] + 0.9 * next_values - values
    expected = [
        sum((0.9 * 0.6) ** lag * error for lag, error in enumerate(td_errors[step:]))
        for step in range(5)
    ]
    np.testing.assert_allclose(learner.estimate_advantages(rewards, values), expected, atol=1e-5)


@pytest.mark.parametrize(("solver", "is_central"), [("ippo", False), ("mappo", True)])
def test_only_mappo_critic_depends_on_other_links(solver, is_central):
    learner, _ = build_learner("u2u", solver)
    nodes = torch.randn(3, 8, learner.encoding.widths.node)
    changed_nodes = torch.cat([nodes[:1], nodes[1:] + 1])
    assert bool(learner.critic(nodes)[0] != learner.critic(changed_nodes)[0]) == is_central


@pytest.mark.parametrize(
    ("problem", "solver", "min_ratio"),
    [mark_slow("mdrs", "mappo", 1.2), mark_slow("mdrs", "ppo", 1.1), ("taskmap", "ppo", 1.2)],
)
def test_training_improves_return(problem, solver, min_ratio):
    learner, make_iteration = build_learner(problem, f"{solver}:episodes=8,spread=0,minibatches=4")

    def compute_total_reward():
        rollout = learner.collect_rollout(make_iteration(999))
        return (rollout.rewards * rollout.is_running).sum()

    before = compute_total_reward()
    for index in range(8):
        learner.learn(make_iteration(index))
    after = compute_total_reward()
    assert (after / before if after > 0 else before / after) > min_ratio


@pytest.mark.parametrize("delay", [0, 2])
def test_u2u_shaping_rewards_payload_in_slot_of_transmission(delay):
    spec = f"mappo:episodes=4,shaping=2,state_delay={delay}"
    learner, make_iteration = build_learner("u2u", spec)
    learner.scenario = learner.scenario.replace(payload=1000, u2b_weight=0, u2u_weight=1)
    rollout = learner.collect_rollout(make_iteration(0))
    np.testing.assert_allclose(rollout.shaping_rewards, 2 * rollout.rewards, atol=0.01)


def test_episodes_must_be_multiple_of_copies():
    with pytest.raises(InputError, match="episodes=6 must be a multiple of copies=4"):
        build_learner("u2u", "ppo:episodes=6")


@pytest.mark.parametrize(
    ("problem", "agent", "baseline", "overrides"),
    [
        ("mdrs", "ippo", "qmix-attn", {}),
        mark_slow("mdrs", "mappo", "qmix-attn", {"links": 16}),
        ("mdrs", "ppo", "greedy", {}),
        ("mdrs", "ppo", "max-power", {"links": 30, "slots": 5}),
        mark_slow("u2u", "ippo", "dqn-cbam-vdn", {}),
        ("u2u", "mappo", "dqn-cbam-vdn", {}),
        ("u2u", "ppo", "best-response", {"uavs": 12}),
        ("taskmap", "ppo", "least-loaded", {"nodes": 10}),
    ],
)
def test_shipped_agent_outperforms_baseline(problem, agent, baseline, overrides):
    agent_objective = compute_mean_objective(problem, agent, 6, **overrides)
    baseline_objective = compute_mean_objective(problem, baseline, 6, **overrides)
    sign = 1 if get_problem(problem).maximise else -1
    assert sign * agent_objective > sign * baseline_objective
