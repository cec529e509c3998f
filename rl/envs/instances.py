"""Sampling the instances that an environment runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from problems.errors import make_unknown_name_error
from problems.protocol import Problem, resolve_reference
from problems.scenarios import Split, load_scenario, make_rng, split_of
from problems.settings import Settings

ScenarioSource = str | Path | Settings | None
"""A scenario's name, its TOML file or the scenario itself; None selects the default scenario."""


def sample_seed(rng: np.random.Generator) -> int:
    """Return a non-negative 63-bit seed sampled from `rng`."""
    return int(rng.integers(2**63))


class InstanceSampler:
    """Generates the instances of one scenario, with `overrides` applied, within one split."""

    def __init__(
        self,
        problem: Problem,
        scenario: ScenarioSource,
        overrides: Mapping[str, Any] | None,
        split: Split,
    ) -> None:
        if split not in get_args(Split):
            raise make_unknown_name_error("split", split, get_args(Split))
        if not isinstance(scenario, Settings):
            scenario = load_scenario(problem, scenario, overrides)
        elif overrides:
            scenario = scenario.replace(**overrides)
        self.scenario = scenario
        self.split = split
        self._instance_type = resolve_reference(problem.instance)

    def create_rng(self, seed: int) -> np.random.Generator:
        """Return the generator whose first instance is the one that `run` calls SPLIT-`seed`."""
        return make_rng(self.split, seed)

    def sample_instance(self, rng: np.random.Generator) -> Any:
        """Generate an instance and advance `rng`.

        An `rng` of another split only supplies a seed, so that the splits share no instance.
        """
        if split_of(rng) != self.split:
            rng = self.create_rng(sample_seed(rng))
        return self._instance_type.generate(self.scenario, rng)


class InstanceQueue:
    """The endless sequence of instances of one copy in a vector environment."""

    def __init__(self, sampler: InstanceSampler, seed: int) -> None:
        self._sampler = sampler
        self.set_seed(seed)

    def set_seed(self, seed: int) -> None:
        """Restart the sequence as a single environment does after `reset(seed=seed)`."""
        self._seed = seed
        self._rng: np.random.Generator | None = None
        self._next_instance: Any = None

    def get_next_instance(self) -> Any:
        """Return the next instance without removing it."""
        if self._rng is None:
            self._rng = self._sampler.create_rng(self._seed)
        if self._next_instance is None:
            self._next_instance = self._sampler.sample_instance(self._rng)
        return self._next_instance

    def pop_instance(self) -> Any:
        """Remove and return the next instance."""
        instance = self.get_next_instance()
        self._next_instance = None
        return instance
