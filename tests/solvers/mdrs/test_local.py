"""`best-response` and `negotiate`."""

import numpy as np
import pytest

import bench
from problems.mdrs.antenna import antenna_gains
from problems.mdrs.channel import RX_END, TX_END
from problems.mdrs.dynamics import count_packets
from problems.mdrs.episode import Episode
from problems.mdrs.radio import build_radio
from solvers.mdrs.local import options
from solvers.mdrs.local.catalogue import SOLVERS
from solvers.mdrs.local.memory import Memory
from solvers.mdrs.local.negotiate import Negotiate
from solvers.mdrs.local.neighbourhood import GAIN_IN, QUEUE, build_neighbourhoods
from solvers.mdrs.local.utility import compute_expected_value
from solvers.messages import Exchange
from solvers.protocol import NO_DEADLINE, Context
from tests.helpers import ANTENNAS, compute_mean_objective, compute_objective, make_instance

NAMES = ["best-response", "negotiate"]
ANTENNA_OVERRIDES = ANTENNAS | {"flat": {"antenna": "flat"}}


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 1])
@pytest.mark.parametrize("name", [solver.name for solver in SOLVERS])
def test_every_local_and_distributed_solver_passes_the_information_audit(name, delay):
    findings = bench.verify("mdrs", [f"{name}:state_delay={delay}"])
    assert "each agent uses its own row" in [finding.promise for finding in findings]
    assert [finding for finding in findings if finding.status != "ok"] == []


@pytest.mark.parametrize("antenna", ANTENNAS)
def test_a_link_rebuilds_the_true_gains_in_the_plane(antenna):
    episode = Episode(make_instance("mdrs", **ANTENNAS[antenna]))
    observation = episode.observe("local")
    gain = episode.channel.gain
    neighbourhoods = build_neighbourhoods(episode.radio, observation)
    tx_gain, rx_gain = antenna_gains(episode.radio, episode.channel)
    link, other = observation.near.nonzero()
    assert neighbourhoods.neighbour.tolist() == other.tolist() != []
    for rebuilt, true_gain in [
        (neighbourhoods.path[:, TX_END], gain[link, other]),
        (neighbourhoods.path[:, RX_END], gain[other, link]),
        (neighbourhoods.lobe[:, TX_END], tx_gain[link, other]),
        (neighbourhoods.lobe[:, RX_END], rx_gain[other, link]),
        (neighbourhoods.neighbour_lobe[:, TX_END], rx_gain[link, other]),
        (neighbourhoods.neighbour_lobe[:, RX_END], tx_gain[other, link]),
        (neighbourhoods.direct_path, gain.diagonal()),
        (neighbourhoods.jamming, gain[-1, :, None] * rx_gain[-1]),
    ]:
        np.testing.assert_allclose(rebuilt, true_gain, rtol=1e-4)


def test_expected_packets_equal_a_sample_mean():
    radio = build_radio(make_instance("mdrs").params)
    shape = 2.5
    unknown_interference = 300 * np.exp(np.random.default_rng(0).logistic(0, 1 / shape, 20_000))
    sent = [
        count_packets(radio.sinr_thresholds, 2e4 / (100 + sample), 13)
        for sample in unknown_interference
    ]
    mean = compute_expected_value(radio, np.arange(14.0), 13, 2e4, 100.0, 300.0, shape)
    assert mean == pytest.approx(np.mean(sent), abs=0.1)


def find_changed_links(rounds):
    """Return the links of a chain whose action ever changes if only link 0 observes an empty
    queue."""
    changed = set()
    links = np.arange(5)
    chain = abs(links[:, None] - links) == 1
    for index in range(60):
        instance = make_instance("mdrs", index, links=5, beamwidth_deg=180, arrival_rate=30)
        observation = Episode(instance).observe("local")._replace(near=chain)
        actions = []
        for queue in (30, 0):
            observation.features[0, 0, QUEUE] = queue
            exchange = Exchange()
            exchange.connect(chain)
            context = Context(instance.params, np.random.default_rng(index), exchange=exchange)
            settings = options.Negotiate(rounds=rounds, first_share=1, last_share=1)
            actions.append(Negotiate(settings, context).act(observation, NO_DEADLINE))
            assert exchange.rounds == rounds
        changed |= {*links[(actions[0] != actions[1]).any(axis=1)].tolist()}
    return changed


@pytest.mark.parametrize("rounds", range(3))
def test_information_propagates_one_hop_per_communication_round(rounds):
    # Equality also detects a link that receives the information one round early.
    assert find_changed_links(rounds) == {*range(rounds + 1)}


def test_memory_extrapolates_a_delayed_observation():
    instance = make_instance("mdrs", links=2, arrival_rate=[3, 40])
    episode = Episode(instance)
    memory = Memory(Context(instance.params, None, state_delay=1))
    first = episode.observe("local")
    assert memory.update_estimate(first)[1] == 0
    memory.record_expectation(np.array([50.0, 0.0]))
    present, variance = memory.update_estimate(first)
    assert present.features[..., QUEUE].diagonal().tolist() == [3, 50]
    assert variance == pytest.approx(1, abs=0.01)
    memory.record_expectation(np.zeros(2))
    episode.step(episode.idle_action())
    second = episode.observe("local")
    gains = [
        observation.features[0, 0, GAIN_IN]
        for observation in (first, second, memory.update_estimate(second)[0])
    ]
    assert gains[2] == pytest.approx(np.mean(gains[:2]), abs=0.1)  # fast fading is averaged out
    assert memory.shortfall.tolist() == [50, 0]


@pytest.mark.slow
def test_quality_rises_with_rounds():
    specs = ["best-response", "negotiate:rounds=2", "negotiate"]
    means = [compute_mean_objective("mdrs", spec, 10, split="validation") for spec in specs]
    greedy = compute_mean_objective("mdrs", "greedy", 10, split="validation")
    assert means == sorted(means)
    assert means[0] > 0.8 * greedy
    assert means[-1] > 0.95 * greedy


@pytest.mark.parametrize("links", [1, 12, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("antenna", ANTENNAS)
@pytest.mark.parametrize("name", NAMES)
def test_solver_works_on_every_antenna_and_size(name, antenna, links):
    instance = make_instance(
        "mdrs", 0, "cruise", "validation", links=links, slots=12, **ANTENNA_OVERRIDES[antenna]
    )
    min_ratio = 0.9 if links == 1 else 1  # for one link, full power is nearly optimal
    assert compute_objective("mdrs", instance, name) > min_ratio * compute_objective(
        "mdrs", instance, "max-power"
    )
