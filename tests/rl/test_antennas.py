"""Agents, environments and training with shaped antennas, heights and correlated fading."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

import bench
from problems.mdrs.antenna import antenna_gains
from problems.mdrs.batch import Batch
from problems.mdrs.episode import Episode
from problems.mdrs.instance import Instance
from problems.mdrs.radio import build_radio
from rl.mdrs.env import MdrsEnv
from rl.mdrs.lobe_features import compute_centred_lobe_features
from rl.u2u.env import U2uEnv
from solvers.mdrs.local.neighbourhood import fill_gains_toward
from tests.helpers import ANTENNAS, compute_mean_objective, make_instance
from tests.rl.gnn.helpers import mark_slow

SHORT_TRAINING = "rounds=2,episodes=4,validations=1,validation_instances=2"


@pytest.mark.parametrize("antenna", ANTENNAS)
def test_gains_from_bearings_equal_simulator_gains_at_equal_heights(antenna):
    episode = Episode(make_instance("mdrs", beamwidth_deg=70, **ANTENNAS[antenna]))
    observation = episode.observe("local")
    tx_gains, rx_gains = antenna_gains(episode.radio, episode.channel)
    gains = np.empty(11)
    assert observation.near.any()
    for link, neighbour in np.argwhere(observation.near):
        for end, expected in enumerate((tx_gains[link, neighbour], rx_gains[neighbour, link])):
            bearing_deg = float(observation.bearings_deg[link, neighbour, end])
            fill_gains_toward(episode.radio, bearing_deg, gains)
            np.testing.assert_allclose(gains, expected, rtol=1e-4)


@pytest.mark.parametrize("antenna", ANTENNAS)
def test_mixer_state_holds_centred_gains_in_db(antenna):
    instance = make_instance("mdrs", height_m=[100, 2000], beamwidth_deg=50, **ANTENNAS[antenna])
    radio = build_radio(instance.params)
    fractions = compute_centred_lobe_features(radio, Batch([instance]).channel)[:, 0]
    gains = radio.side_gain * (radio.main_gain / radio.side_gain) ** fractions
    tx_gains, rx_gains = antenna_gains(radio, Episode(instance).channel)
    np.testing.assert_allclose(gains[0, :-1], tx_gains[..., radio.beam_steps])
    np.testing.assert_allclose(gains[1], rx_gains[..., radio.beam_steps])


@pytest.mark.parametrize("antenna", ["parabolic", "tabled"])
@pytest.mark.parametrize("agent", ["learned", "learned-local", "hybrid", "qmix-attn"])
def test_shipped_agent_outperforms_random(antenna, agent):
    overrides = {"slots": 10, "height_m": [100, 500], "rician_k_db": 10, **ANTENNAS[antenna]}
    random_objective = compute_mean_objective("mdrs", "random", 4, **overrides)
    assert compute_mean_objective("mdrs", agent, 4, **overrides) > random_objective


@pytest.mark.parametrize(
    "solver",
    ["learned", mark_slow("learned-local"), "vdn", mark_slow("qmix"), mark_slow("qmix-attn")],
)
def test_mdrs_learner_trains_on_cruise(tmp_path, solver):
    overrides = {"links": 4, "slots": 5}
    spec = f"{solver}:{SHORT_TRAINING}"
    metadata = bench.train("mdrs", spec, scenario="cruise", overrides=overrides, out=tmp_path)
    spec = f"{solver}:checkpoint={tmp_path}"
    objective = compute_mean_objective(
        "mdrs", spec, 2, scenario="cruise", split="validation", **overrides
    )
    assert objective == pytest.approx(metadata.validation_objective, rel=1e-5)


def test_randomisation_scales_link_rates_together_and_preserves_pattern(tmp_path, monkeypatch):
    generate = Instance.generate
    scenarios = []

    def generate_and_record(scenario, rng):
        scenarios.append(scenario)
        return generate(scenario, rng)

    monkeypatch.setattr(Instance, "generate", generate_and_record)
    overrides = {"links": 3, "slots": 3, "arrival_rate": [4, 8, 24], **ANTENNAS["tabled"]}
    spec = f"learned-local:{SHORT_TRAINING},spread=1"
    bench.train("mdrs", spec, overrides=overrides, out=tmp_path)
    rates = np.array([scenario.arrival_rate for scenario in scenarios])
    assert len(set(rates[:, 0])) > 4
    np.testing.assert_allclose(rates / rates[:, :1], [[1, 2, 6]] * len(rates))
    patterns = {
        (build_radio(scenario).main_gain, scenario.antenna_pattern) for scenario in scenarios
    }
    assert len(patterns) == 1


@pytest.mark.parametrize("solver", [mark_slow("learned"), "learned-local", mark_slow("dqn")])
def test_u2u_learner_trains_on_correlated_fading(tmp_path, solver):
    overrides = {"slots": 4, "correlation": 0.9}
    metadata = bench.train("u2u", f"{solver}:{SHORT_TRAINING}", overrides=overrides, out=tmp_path)
    objective = compute_mean_objective(
        "u2u", f"{solver}:checkpoint={tmp_path}", 2, split="validation", **overrides
    )
    assert objective == pytest.approx(metadata.validation_objective, rel=1e-5)


@pytest.mark.filterwarnings("error")
def test_environments_pass_pettingzoo_api_test():
    overrides = {"links": 3, "arrival_rate": [1, 9, 30], **ANTENNAS["tabled"]}
    for env in (MdrsEnv("cruise"), MdrsEnv(None, overrides), U2uEnv(None, {"correlation": 0.9})):
        parallel_api_test(env, num_cycles=110)
