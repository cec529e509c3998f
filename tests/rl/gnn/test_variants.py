"""The graph agents for delayed state, for communication rounds and for `cruise`, and SOAP."""

import numpy as np
import pytest
import torch

import bench
from bench.planning.agents import get_training_columns
from bench.planning.specs import configure_solver
from problems.errors import InputError
from problems.mdrs.episode import Episode
from rl.gnn.encoding import Encoder
from rl.gnn.message_passing import make_decoder
from rl.gnn.network import MessagePassingNetwork
from rl.gnn.soap import Soap
from rl.mdrs.delayed_encoding import DelayedEncoding
from rl.mdrs.distributed_encoding import MESSAGE_WIDTH, DistributedEncoding
from rl.mdrs.encoding import SlotEncoding as MdrsEncoding
from rl.shipping import SHIPPED_DIRECTORY
from rl.training.checkpoint import read_checkpoint
from rl.u2u.encoding import SlotEncoding as U2uEncoding
from solvers.entry import COUNTERFACTUAL, IMITATION
from solvers.mdrs.local.neighbourhood import QUEUE
from solvers.messages import Exchange
from tests.helpers import compute_mean_objective, make_instance, solve_instance
from tests.rl.gnn.helpers import HIDDEN_SIZE, build_random_network, make_batch

DELAYED_SPEC = "learned:state_delay=1"
LOCAL_SPEC = "learned-local"


@pytest.mark.parametrize("encoding_type", [DelayedEncoding, DistributedEncoding])
def test_message_passing_decoder_selects_best_actions_of_torch_network(encoding_type):
    network, weights = build_random_network(MessagePassingNetwork, encoding_type, 3)
    for index in range(5):
        instance = make_instance("mdrs", index, split="validation")
        observation = Episode(instance).observe(encoding_type.information)
        exchange = Exchange()
        exchange.connect(Episode(instance).observe("local").near)
        encoding = Encoder(encoding_type, instance.params).encode_observation(observation)
        decoder = make_decoder(encoding_type, weights, exchange)
        graphs = []
        actions = decoder.decode_actions(encoding, graphs=graphs)
        final_logits = network(make_batch(graphs)).view(len(actions), 4, -1)[:, -1]
        assert actions.tolist() == final_logits.argmax(-1).tolist()
    assert len(set(actions)) > 2


@pytest.mark.parametrize("layer_count", [1, 2, 3])
def test_information_propagates_one_hop_per_layer(layer_count):
    """The links form a chain, and only the first link's queue differs between the two runs."""
    network, weights = build_random_network(MessagePassingNetwork, DistributedEncoding, layer_count)
    links = np.arange(6)
    adjacency = abs(links[:, None] - links) == 1
    instance = make_instance("mdrs", links=6, beamwidth_deg=180, arrival_rate=30, area_m=2000)
    logits = []
    for queue_length in (30, 3):
        observation = Episode(instance).observe("local")._replace(near=adjacency)
        observation.features[0, 0, QUEUE] = queue_length
        exchange = Exchange()
        exchange.connect(adjacency)
        encoding = DistributedEncoding(observation, instance.params, None)
        graphs = []
        make_decoder(DistributedEncoding, weights, exchange).decode_actions(encoding, graphs=graphs)
        logits.append(network(make_batch(graphs)).detach().numpy())
        assert exchange.rounds == layer_count
        assert exchange.values == layer_count * (MESSAGE_WIDTH + HIDDEN_SIZE)
    assert links[(logits[0] != logits[1]).any(axis=1)].tolist() == [*range(layer_count + 1)]


@pytest.mark.slow
def test_distributed_agent_respects_its_information_class():
    findings = bench.verify("mdrs", ["learned-distributed"])
    assert "each agent uses its own row" in [finding.promise for finding in findings]
    assert [finding for finding in findings if finding.status != "ok"] == []


@pytest.mark.parametrize("delay", [1, 2])
@pytest.mark.parametrize("problem", ["mdrs", "u2u"])
def test_delayed_actions_do_not_depend_on_unobserved_slots(problem, delay):
    instance = make_instance(problem, slots=8)
    resampled_instance = instance.with_future(2, np.random.default_rng(0))
    spec = f"learned:state_delay={delay}"
    actions = np.array(solve_instance(problem, instance, spec))
    resampled_actions = np.array(solve_instance(problem, resampled_instance, spec))
    assert (actions[: 3 + delay] == resampled_actions[: 3 + delay]).all()
    assert (actions[3 + delay :] != resampled_actions[3 + delay :]).any()


@pytest.mark.parametrize(
    ("problem", "spec", "scenarios", "directory", "learning"),
    [
        ("mdrs", "learned", ["random"], "learned", IMITATION),
        ("mdrs", DELAYED_SPEC, ["random"], "learned.late", COUNTERFACTUAL),
        ("mdrs", "learned:state_delay=4", ["cruise"], "learned", IMITATION),
        ("u2u", "learned:state_delay=2", ["paper"], "learned.late", COUNTERFACTUAL),
        ("u2u", "hybrid:state_delay=1", ["paper"], "learned", IMITATION),
        ("mdrs", "learned-local:state_delay=1", ["random"], "learned-local", COUNTERFACTUAL),
        ("mdrs", "learned-local", ["cruise"], "learned-local.cruise", COUNTERFACTUAL),
        ("mdrs", "learned-local", ["cruise", "random"], "learned-local", COUNTERFACTUAL),
        ("mdrs", "learned", ["cruise"], "learned", IMITATION),
    ],
)
def test_delay_and_scenario_select_checkpoint(problem, spec, scenarios, directory, learning):
    params = [make_instance(problem, scenario=name, slots=1).params for name in scenarios]
    choice = configure_solver(problem, spec, scenarios=params)
    assert choice.options.checkpoint == SHIPPED_DIRECTORY / problem / directory
    assert get_training_columns(choice)["learning"] == learning


def test_explicit_checkpoint_overrides_delay_and_scenario():
    params = make_instance("mdrs", scenario="cruise", slots=1).params
    for solver in ("learned", LOCAL_SPEC):
        spec = f"{solver}:state_delay=1,checkpoint={SHIPPED_DIRECTORY / 'mdrs' / solver}"
        assert configure_solver("mdrs", spec, scenarios=[params]).options.checkpoint.name == solver


def test_hybrid_rejects_delayed_state_checkpoint():
    checkpoint = SHIPPED_DIRECTORY / "u2u" / "learned.late"
    with pytest.raises(InputError, match="holds a delayed-state agent"):
        solve_instance("u2u", make_instance("u2u"), f"hybrid:checkpoint={checkpoint}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "spec", "overrides"),
    [
        ("mdrs", DELAYED_SPEC, {"links": 6}),
        ("u2u", DELAYED_SPEC, {"slots": 8, "payload": 3}),
        ("mdrs", "learned-distributed:layers=2", {"links": 6}),
    ],
)
def test_agent_learns_without_imitation(tmp_path, monkeypatch, problem, spec, overrides):
    for encoding_type in (MdrsEncoding, U2uEncoding):
        monkeypatch.setattr(encoding_type, "run_search", lambda *_: pytest.fail("a search was run"))
    spec += ",episodes=3,validations=1,validation_instances=4"
    untrained, trained = (
        bench.train(problem, f"{spec},{budget}", overrides=overrides, out=tmp_path / name)
        for name, budget in (("untrained", "rounds=1,learning_rate=1e-9"), ("trained", "rounds=9"))
    )
    improvement = trained.validation_objective - untrained.validation_objective
    assert improvement > 0.1 * abs(untrained.validation_objective)
    assert read_checkpoint(tmp_path / "trained")[0].settings["imitation"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "overrides", "agent", "baseline"),
    [
        ("mdrs", {}, DELAYED_SPEC, f"{DELAYED_SPEC},checkpoint={SHIPPED_DIRECTORY}/mdrs/learned"),
        ("u2u", {}, DELAYED_SPEC, f"{DELAYED_SPEC},checkpoint={SHIPPED_DIRECTORY}/u2u/learned"),
        ("mdrs", {}, "learned-distributed", "negotiate:rounds=3"),
        (
            "mdrs",
            {"scenario": "cruise"},
            LOCAL_SPEC,
            f"{LOCAL_SPEC}:checkpoint={SHIPPED_DIRECTORY}/mdrs/{LOCAL_SPEC}",
        ),
    ],
    ids=["mdrs-delayed", "u2u-delayed", "distributed", "cruise"],
)
def test_shipped_variant_outperforms_baseline(problem, overrides, agent, baseline):
    agent_objective, baseline_objective = (
        compute_mean_objective(problem, spec, 20, split="validation", **overrides)
        for spec in (agent, baseline)
    )
    assert agent_objective > baseline_objective


def test_soap_converges_faster_than_adam_on_ill_conditioned_least_squares():
    torch.manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(8, 8))[0]
    inputs = torch.logspace(-2, 0, 8)[:, None] * rotation
    target = torch.randn(8, 8)
    errors = {}
    for optimiser_type in (Soap, torch.optim.Adam):
        weights = torch.zeros(8, 8, requires_grad=True)
        optimiser = optimiser_type([weights], 0.03)
        for _ in range(300):
            optimiser.zero_grad()
            (inputs @ (weights - target)).square().sum().backward()
            optimiser.step()
        errors[optimiser_type] = (weights - target).square().mean().item()
    assert errors[Soap] < errors[torch.optim.Adam] / 3
