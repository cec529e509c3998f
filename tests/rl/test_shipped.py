"""The shipped checkpoints of the papers' agents."""

import pytest

from rl.shipping import SHIPPED_DIRECTORY
from solvers.protocol import Skip
from tests.helpers import compute_mean_objective, compute_objective, make_instance


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["vdn", "qmix", "qmix-attn"])
def test_mdrs_agent_outperforms_random_and_max_power(agent):
    baselines = [compute_mean_objective("mdrs", name, 30) for name in ("random", "max-power")]
    assert compute_mean_objective("mdrs", agent, 30) > max(baselines)


def test_only_attention_agent_accepts_another_link_count():
    instance = make_instance("mdrs", links=14)
    random_objective = compute_objective("mdrs", instance, "random")
    assert compute_objective("mdrs", instance, "qmix-attn") > random_objective
    with pytest.raises(Skip, match="trained for links = 10, not 14"):
        compute_objective("mdrs", instance, "qmix")


def test_shipped_checkpoints_total_under_30_mb():
    assert 0 < sum(path.stat().st_size for path in SHIPPED_DIRECTORY.rglob("*")) < 30e6


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dqn", "dqn-cbam", "dqn-vdn", "dqn-cbam-vdn", "dqn-channel"])
@pytest.mark.parametrize("uav_count", [8, 24])
def test_u2u_agent_outperforms_random(agent, uav_count):
    random_objective = compute_mean_objective("u2u", "random", 20, uavs=uav_count)
    assert compute_mean_objective("u2u", agent, 20, uavs=uav_count) > random_objective


@pytest.mark.slow
def test_ddpg_outperforms_random_and_round_robin():
    baselines = [compute_mean_objective("taskmap", name, 20) for name in ("random", "round-robin")]
    assert compute_mean_objective("taskmap", "ddpg", 20) < min(baselines)
