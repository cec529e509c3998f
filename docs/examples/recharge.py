"""A new problem: a UAV may recharge in a few of its stops, and each stop offers some energy."""

from dataclasses import dataclass, replace

import numpy as np

from problems.arrays import check_keys, floats, spliced
from problems.errors import InvalidSolution
from problems.protocol import Problem
from problems.settings import Settings
from solvers.entry import Solver


class Scenario(Settings):
    """The number of stops, and the maximum number of them at which the UAV recharges."""

    stops: int = 10
    charges: int = 3


@dataclass(frozen=True)
class Instance:
    """All random values of one episode: the `energy` [stops] that each stop offers."""

    params: Scenario
    energy: np.ndarray

    @classmethod
    def generate(cls, scenario, rng):
        """Sample each stop's energy uniformly from [0, 1)."""
        return cls(scenario, rng.random(scenario.stops))

    @classmethod
    def from_document(cls, params, document):
        """Validate the `document` of an instance file, and return its instance."""
        check_keys(document, ["energy"])
        energy = floats(document["energy"], "energy", (None,), low=0)
        return cls(params.replace(stops=len(energy)), energy)

    def to_document(self):
        """Return the keys and values that an instance file stores."""
        return {"energy": self.energy}

    def with_future(self, step, rng):
        """Return a copy in which the energy of the stops after `step` is sampled again."""
        return replace(self, energy=spliced(self.energy, rng.random(len(self.energy)), step))


class Episode:
    """One pass through an instance, with one step for each stop."""

    def __init__(self, instance):
        self.energy = instance.energy
        self.steps = len(instance.energy)
        self.remaining_charges = instance.params.charges
        self.rewards = []

    def observe(self, information):
        """Return the current stop's energy and the number of remaining charges."""
        return float(self.energy[len(self.rewards)]), self.remaining_charges

    def step(self, action):
        """Recharge if `action` is true and a charge remains; return the action to store."""
        if not isinstance(action, bool | np.bool_):
            raise InvalidSolution(f"action={action!r} must be true or false.")
        is_charging = bool(action) and self.remaining_charges > 0
        self.reward = float(self.energy[len(self.rewards)]) * is_charging
        self.rewards.append(self.reward)
        self.remaining_charges -= is_charging
        return bool(action)

    def idle_action(self):
        """Return the action that is applied when a policy exceeds its time limit."""
        return False

    def restarts_policy(self):
        """Return False, because one policy object runs the whole episode."""
        return False

    def score(self):
        """Return the metrics after the last step. The objective is the total energy."""
        return {"objective": sum(self.rewards), "fairness": 1.0}

    def trace(self):
        """Return the value of each metric at each step."""
        return {"objective": self.rewards}


class ThresholdPolicy:
    """An online solver with a fixed energy threshold."""

    def __init__(self, options, context):
        pass

    def act(self, observation, deadline):
        """Return whether to recharge at the current stop."""
        energy, _ = observation
        return energy > 0.6


class OptimalPlanner:
    """A clairvoyant solver that recharges at the stops with the most energy."""

    def __init__(self, options, context):
        self.context = context

    def plan(self, instance, deadline):
        """Return the action of every stop, and report their objective as a proven bound."""
        selected_stops = np.argsort(-instance.energy)[: instance.params.charges]
        self.context.report_bound(instance.energy[selected_stops].sum())
        return [stop in selected_stops for stop in range(len(instance.energy))]


def get_action_limits(params):
    """Return the minimum and the maximum action."""
    return False, True


PROBLEMS = [
    Problem(
        "recharge", "When to recharge", True, Scenario, Instance, Episode, actions=get_action_limits
    )
]
SOLVERS = [
    Solver("threshold", "recharge", "central", ThresholdPolicy),
    Solver("best", "recharge", "clairvoyant", OptimalPlanner),
]
