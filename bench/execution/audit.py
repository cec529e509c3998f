"""Whether a `local` or `distributed` policy conforms to its information class.

One object controls all the agents, so nothing stops it from reading every row. The audit replays an
episode for one agent at a time. That agent's rows and inboxes stay as they were, and all the
others' come from another instance. The distribution of its messages and actions must not change.

One changed output proves nothing: the other rows may decide which random numbers the agent gets,
and how a batched matrix product rounds. So a change is confirmed by a paired sign-flip test over
many seeds, in which both of those effects have zero mean.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from bench.execution.timed_run import iter_arrays
from problems.arrays import Floats
from problems.protocol import Instance, Problem, resolve_reference
from problems.scenarios import make_rng
from problems.settings import Settings
from solvers.entry import Solver
from solvers.global_generators import seed_global_generators
from solvers.messages import Exchange
from solvers.protocol import NO_DEADLINE, Context
from solvers.runner import PolicyRunner

AUDITED_CLASSES = ("local", "distributed")
"""The information classes in which an agent may use only its own row."""
MAX_AGENTS = 10
MAX_EXTREME_VALUE_AGENTS = 3
MAX_STEPS = 30
SEED_COUNT = 24
SIGN_FLIP_COUNT = 2**17
SIGNIFICANCE_LEVEL = 1e-5
RELATIVE_TOLERANCE = 1e-4
"""For floating-point outputs: about a thousand float32 rounding errors."""
RELATIVE_JITTER = 1e-6
"""Noise on the observations, so that the seed decides a near tie and rounding does not."""
NON_FINITE_MAGNITUDE = 1e30
"""Replaces infinity and NaN, so that outputs can be subtracted."""

type Differences = dict[Hashable, float]
"""A sparse vector: the features of one replay's outputs, minus those of another's."""


class Step(NamedTuple):
    """The record of one step. Every array has one row per agent."""

    observation: Any
    action: np.ndarray
    messages: list[Floats]
    """One array per communication round."""
    inboxes: list[Floats]


class _RecordingExchange(Exchange):
    """Records each communication round, and gives `agent` the inboxes of an earlier episode."""

    def __init__(self, agent: int | None) -> None:
        super().__init__()
        self.agent = agent
        self.start_step([])

    def start_step(self, fixed_inboxes: Sequence[Floats]) -> None:
        """Start new records. `fixed_inboxes` has one array per communication round."""
        self.fixed_inboxes = iter(fixed_inboxes)
        self.messages: list[Floats] = []
        self.inboxes: list[Floats] = []

    def __call__(self, messages: Any) -> Floats:
        """Run and record one communication round. Return the [agent, sender, value] inboxes."""
        inbox = super().__call__(messages)
        fixed_inbox = next(self.fixed_inboxes, None)
        if fixed_inbox is not None and fixed_inbox.shape == inbox.shape:
            inbox[self.agent] = fixed_inbox[self.agent]
        self.messages.append(np.array(messages, float))
        self.inboxes.append(inbox.copy())
        return inbox


@dataclass(frozen=True)
class _EpisodeRecorder:
    """Runs the audited solver and records its steps."""

    problem: Problem
    solver: Solver
    options: Settings
    state_delay: int

    def record_episode(
        self,
        instance: Instance,
        seed: int = 0,
        agent: int | None = None,
        baseline: Sequence[Step] = (),
        donor: Sequence[Step] = (),
    ) -> list[Step]:
        """Run the solver on `instance` for up to MAX_STEPS, and return the record of each step.

        With an `agent`, replay `baseline` with the other agents' rows taken from `donor`.
        """
        rng = make_rng("solver", seed)
        jitter_rng = make_rng("audit", 2, seed)
        seed_global_generators(make_rng("global", seed))
        episode = resolve_reference(self.problem.episode)(instance)
        exchange = _RecordingExchange(agent)
        context = Context(instance.params, rng, state_delay=self.state_delay)
        runner = PolicyRunner(self.solver, self.options, context, exchange)
        steps = []
        for index, (policy, observation) in enumerate(
            islice(runner.iter_steps(episode), MAX_STEPS)
        ):
            if agent is not None:
                observation = _mix_rows(observation, donor[index].observation, agent)
                if seed:
                    _add_jitter(observation, jitter_rng)
                if self.solver.information == "distributed":
                    exchange.connect(observation.near)
            exchange.start_step(baseline[index].inboxes if baseline else [])
            # Common random numbers in every step keep two replays paired, for a stronger test.
            step_rng = make_rng("solver", seed, index + 1)
            seed_global_generators(step_rng)
            rng.bit_generator.state = step_rng.bit_generator.state
            recorded_observation = None if baseline else deepcopy(observation)
            action = np.array(policy.act(observation, NO_DEADLINE))
            steps.append(Step(recorded_observation, action, exchange.messages, exchange.inboxes))
            episode.step(baseline[index].action if baseline else action)
        return steps


def find_class_violation(
    problem: Problem, instance: Instance, solver: Solver, options: Settings, state_delay: int
) -> str:
    """Return how the solver violates its information class, or an empty string."""
    recorder = _EpisodeRecorder(problem, solver, options, state_delay)
    baseline = recorder.record_episode(instance)
    donor = recorder.record_episode(type(instance).generate(instance.params, make_rng("audit", 1)))
    agents = make_rng("audit").permutation(len(baseline[0].action))[:MAX_AGENTS].tolist()

    # Two typical instances differ too little to show a moderate influence on a random policy.
    minima, maxima = (_build_extremes(baseline, donor, reduce) for reduce in (np.min, np.max))
    return _find_influence(
        recorder, instance, baseline, (minima, maxima), agents[:MAX_EXTREME_VALUE_AGENTS]
    ) or _find_influence(recorder, instance, baseline, (baseline, donor), agents)


def _find_influence(
    recorder: _EpisodeRecorder,
    instance: Instance,
    baseline: Sequence[Step],
    donors: tuple[Sequence[Step], Sequence[Step]],
    agents: Sequence[int],
) -> str:
    """Name the agents whose outputs depend on which of `donors` supplies the other rows."""

    def compare_replays(agent: int, seed: int) -> Differences:
        """Return the differences in the outputs of `agent` between the two donors."""
        first, second = (
            baseline
            if donor is baseline and seed == 0
            else recorder.record_episode(instance, seed, agent, baseline, donor)
            for donor in donors
        )
        return _compute_differences(first, second, agent)

    if not any(compare_replays(agent, 0) for agent in agents):
        return ""
    signs = make_rng("audit", 3).choice(np.array([-1.0, 1.0]), (SIGN_FLIP_COUNT, SEED_COUNT))
    pooled_gram = np.zeros((SEED_COUNT, SEED_COUNT))
    for agent in agents:
        gram = _compute_gram([compare_replays(agent, seed + 1) for seed in range(SEED_COUNT)])
        pooled_gram += gram
        if _compute_p_value(gram, signs) <= SIGNIFICANCE_LEVEL:
            return f"agent {agent} acted on other agents' rows"
        if _compute_p_value(pooled_gram, signs) <= SIGNIFICANCE_LEVEL:
            return "its agents acted on other agents' rows"
    return ""


def _build_extremes(
    baseline: Sequence[Step], donor: Sequence[Step], reduce: Callable[..., np.ndarray]
) -> list[Step]:
    """Return `donor` with each floating-point entry at its extreme over the episode.

    An entry that `baseline` shares, such as the time left, keeps its value.
    """

    def get_float_arrays(step: Step) -> dict[str, np.ndarray]:
        return {
            name: array for name, array in iter_arrays(step.observation) if array.dtype.kind == "f"
        }

    histories = defaultdict(list)
    for step in donor:
        for name, array in get_float_arrays(step).items():
            histories[name, array.shape].append(array)
    extremes = {key: reduce(history, axis=0) for key, history in histories.items()}
    steps = [deepcopy(step) for step in donor]
    for step, baseline_step in zip(steps, baseline, strict=True):
        baseline_arrays = get_float_arrays(baseline_step)
        for name, array in get_float_arrays(step).items():
            np.copyto(array, extremes[name, array.shape], where=array != baseline_arrays[name])
    return steps


def _mix_rows(observation: Any, donor_observation: Any, agent: int) -> Any:
    """Return a copy of `donor_observation` that has row `agent` of `observation`."""
    mixed = deepcopy(donor_observation)
    for (_, target), (_, source) in zip(iter_arrays(mixed), iter_arrays(observation), strict=True):
        target[agent] = source[agent]
    return mixed


def _add_jitter(observation: Any, rng: np.random.Generator) -> None:
    """Perturb the last bits of all non-integer values, in place."""
    for _, array in iter_arrays(observation):
        if array.dtype.kind == "f":
            factors = 1 - RELATIVE_JITTER * rng.random(array.shape)
            array *= np.where(array == np.round(array), 1, factors)


def _compute_differences(first: Sequence[Step], second: Sequence[Step], agent: int) -> Differences:
    """Compare the outputs of `agent`. The result is empty if they agree up to rounding.

    An output has two features: its value, which shows a shift, and a one-hot code of its value,
    which shows a change between distributions of equal mean.
    """
    differences: Differences = {}
    for step_index, (first_step, second_step) in enumerate(zip(first, second, strict=True)):
        outputs = zip(
            [first_step.action, *first_step.messages],
            [second_step.action, *second_step.messages],
            strict=False,  # a protocol may exchange messages until all agents have converged
        )
        for output_index, pair in enumerate(outputs):
            for column, first_value, second_value in _iter_changed_columns(*pair, agent):
                key = (step_index, output_index, column)
                differences[key] = first_value - second_value
                differences[key, first_value] = 1
                differences[key, second_value] = -1
    return differences


def _iter_changed_columns(
    first: np.ndarray, second: np.ndarray, agent: int
) -> Iterator[tuple[int, float, float]]:
    """Yield each column in which row `agent` differs by more than rounding, with both values."""
    if np.array_equal(first[agent], second[agent]):
        return
    tolerance = RELATIVE_TOLERANCE if first.dtype.kind == "f" else 0
    # After cancellation, the rounding error is relative to the column's typical magnitude.
    magnitudes = np.nan_to_num(np.abs(first.reshape(len(first), -1)), posinf=0)
    scales = np.median(magnitudes, axis=0).tolist()
    limit = NON_FINITE_MAGNITUDE
    rows = [
        np.nan_to_num(np.ravel(array[agent]).astype(float), True, 2 * limit, limit, -limit).tolist()
        for array in (first, second)
    ]
    for column, (scale, first_value, second_value) in enumerate(
        zip_longest(scales, *rows, fillvalue=0.0)
    ):
        if abs(first_value - second_value) > tolerance * (abs(first_value) + scale):
            yield column, first_value, second_value


def _compute_gram(differences_by_seed: Sequence[Differences]) -> Floats:
    """Return the [seed, seed] inner products, with every feature scaled to a maximum of 1."""
    seed_count = len(differences_by_seed)
    by_feature: dict[Hashable, Floats] = defaultdict(lambda: np.zeros(seed_count))
    for seed, differences in enumerate(differences_by_seed):
        for feature, value in differences.items():
            by_feature[feature][seed] = value
    features = np.reshape(list(by_feature.values()), (-1, seed_count))
    features /= np.abs(features).max(axis=1, keepdims=True)
    return features.T @ features


def _compute_p_value(gram: Floats, signs: Floats) -> float:
    """Return the fraction of `signs` [flip, seed] that give as long a summed difference."""
    squared_norms = np.einsum("fs,fs->f", signs @ gram, signs)
    return float(np.mean(squared_norms >= gram.sum() - 1e-9 * gram.trace()))
