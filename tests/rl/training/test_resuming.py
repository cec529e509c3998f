"""A learner's state is restored completely, or rejected with the name of what cannot be saved."""

import io
import itertools
import random
from collections import Counter, OrderedDict, defaultdict, deque
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
import torch

from problems.errors import InputError
from rl.training.resuming import LearnerSerialiser
from tests.rl.training.test_hook import train_plugin, write_edited_plugin

CPU = torch.device("cpu")


class Transition(NamedTuple):
    observation: np.ndarray
    reward: float


@dataclass(frozen=True, slots=True)
class Sample:
    value: torch.Tensor


class RunningMean:
    def __init__(self):
        self.total = np.zeros(2)
        self.count = 0


class Learner:
    transient = ("counter",)

    def __init__(self):
        self.network = torch.nn.BatchNorm1d(2)
        self.target = deepcopy(self.network)
        self.parameters = {"scale": torch.ones(1, requires_grad=True)}
        self.optimiser = torch.optim.Adam(self.parameters.values(), np.float64(0.1))
        self.statistics = {"count": 0, (1, 2): [np.float32(0), None]}
        self.replay = deque(maxlen=3)
        self.append = self.replay.append
        self.history = defaultdict(list)
        self.normaliser = RunningMean()
        self.generators = [np.random.default_rng(1), random.Random(1), torch.Generator()]
        self.activation = partial(torch.clamp, min=0)
        self.env = gymnasium.make("CartPole-v1")
        self.counter = itertools.count()
        self.phase = ""

    def learn(self):
        self.optimiser.zero_grad()
        self.parameters["scale"].square().sum().backward()
        self.optimiser.step()
        self.network(torch.rand(3, 2, generator=self.generators[2]))
        self.target = deepcopy(self.network)
        self.statistics["count"] += 1
        self.statistics[1, 2][0] += np.float32(0.1)
        observation = self.generators[0].random(2)
        self.append(Transition(observation, self.generators[1].random()))
        self.last_observation = observation
        self.history["sample"].append(Sample(self.parameters["scale"].detach().clone()))
        self.history["nested"].append(
            [Counter("aab"), OrderedDict(a=1j), {1, 2}, deque([1], 2), defaultdict(int, a=1)]
        )
        self.normaliser.total += observation
        self.normaliser.count += 1
        self.phase += "x"

    def describe_state(self):
        modules = self.target.state_dict(), self.optimiser.state_dict()
        containers = self.parameters, self.statistics, self.replay, self.history
        return repr((modules, containers, vars(self.normaliser), self.phase))


class LearnerWithStateDict(Learner):
    transient = ()

    def state_dict(self):
        return {"next": next(self.counter)}

    def load_state_dict(self, state):
        self.counter = itertools.count(state["next"])


class CountingModule(torch.nn.Module):
    transient = ("counter",)

    def __init__(self):
        super().__init__()
        self.gru = torch.nn.GRU(2, 2)
        self.count = 0
        self.total = torch.zeros(2)
        self.history = []
        self.normaliser = RunningMean()
        self.activation = partial(torch.clamp, min=0)
        self.register_buffer("scale", torch.ones(1), persistent=False)

    def update_attributes(self):
        self.count += 1
        self.total = self.total + self.count
        self.history.append(self.count)
        self.normaliser.count += 1
        self.scale = self.scale * 2
        self.gru.step_count = self.count
        self.eval()

    def describe_state(self):
        output = self.activation(self.gru(torch.ones(1, 2))[0]).tolist()
        counts = self.count, self.normaliser.count, self.gru.step_count
        return repr((output, counts, self.total, self.history, self.scale, self.training))


class ModuleLearner:
    def __init__(self):
        self.network = torch.nn.Sequential(CountingModule())
        self.target = deepcopy(self.network)

    def learn(self):
        self.target = deepcopy(self.network)
        self.target[0].update_attributes()
        self.network[0].update_attributes()


def resume_after(learner_type, iteration_count):
    """Return a learner after `iteration_count` iterations, and one restored from its file."""
    original = learner_type()
    serialiser = LearnerSerialiser(original, CPU)
    for _ in range(iteration_count):
        original.learn()
    buffer = io.BytesIO()
    torch.save(serialiser.save_state(), buffer)
    resumed = learner_type()
    state = torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    LearnerSerialiser(resumed, CPU).restore_state(state)
    return original, resumed


@pytest.mark.parametrize("learner_type", [Learner, LearnerWithStateDict])
@pytest.mark.parametrize("iteration_count", [1, 4])
def test_resumed_learner_continues_like_the_original(learner_type, iteration_count):
    original, resumed = resume_after(learner_type, iteration_count)
    assert resumed.last_observation is resumed.replay[-1].observation
    for _ in range(2):
        assert (
            resumed.describe_state() == original.describe_state() != learner_type().describe_state()
        )
        original.learn()
        resumed.learn()


def test_plain_attributes_of_modules_are_restored():
    original, resumed = resume_after(ModuleLearner, 3)
    assert resumed.network[0].history == [1, 2, 3]
    assert resumed.network[0].describe_state() == original.network[0].describe_state()
    assert resumed.target[0].describe_state() == original.target[0].describe_state()


def test_unsavable_module_attribute_is_named_unless_transient():
    learner = ModuleLearner()
    serialiser = LearnerSerialiser(learner, CPU)
    learner.network[0].counter = itertools.count()
    serialiser.save_state()
    learner.network[0].batches = iter([])
    with pytest.raises(InputError, match=r"self\.network\.0\.batches .* cannot be saved"):
        serialiser.save_state()


@pytest.mark.parametrize(
    "value",
    [itertools.count(), iter([1]), np.array([None]), torch.nn.Linear(1, 1), RunningMean(), len],
    ids=lambda value: type(value).__name__,
)
def test_unsavable_value_is_named(value):
    learner = Learner()
    serialiser = LearnerSerialiser(learner, CPU)
    learner.history["extra"].append(value)
    with pytest.raises(InputError, match=r"self.history\['extra'\]\[0\] .* cannot be saved"):
        serialiser.save_state()


@pytest.mark.parametrize("type_name", ["io:StringIO", "this:anything"])
def test_state_cannot_name_an_arbitrary_type(type_name):
    node = ("object", 0, None, {"type": type_name, "items": None, "attributes": {}})
    with pytest.raises(InputError, match="no loaded record type"):
        LearnerSerialiser(Learner(), CPU).restore_state(node)


@pytest.mark.parametrize("statement", ["self.count = 0", "self.count += 1"])
def test_training_rejects_unsavable_state_before_first_validation(tmp_path, statement):
    plugin = write_edited_plugin(tmp_path, statement, f"{statement}; self.batches = iter([])")
    validations = []
    with pytest.raises(InputError, match=r"self\.batches \(list_iterator\) cannot be saved"):
        train_plugin(tmp_path / "agent", plugin, progress=validations.append)
    assert not validations
    assert not (tmp_path / "agent" / "agent.json").exists()
