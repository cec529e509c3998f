"""Training against a peer library, with equal network, batch, update ratio, parallel episodes and
steps.

Unless its name says otherwise, the peer steps our Gymnasium or PettingZoo environments.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bench.planning.training import make_training_config
from problems.registry import get_problem
from rl.training.learner import descend
from rl.training.validation import Validator
from tests.cases import build_learner

VALIDATION_COUNT = 12
VALIDATION_INSTANCES = 64


class Peer(NamedTuple):
    """Another library's trainer."""

    name: str
    learn: Callable[[int], Any]
    """Runs one training iteration."""
    update: Callable[[], Any] | None
    """One gradient step, if it can be taken separately from an iteration."""
    network: Callable[[], Any]
    """Its trained network, in the form of our agent's network."""


def _measure_cpu_s(function: Callable[..., Any], *arguments: Any) -> float:
    """Return the CPU seconds of `function(*arguments)`."""
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time


def update_from_replay(learner: Any) -> None:
    """Take one gradient step on a batch from the learner's replay memory."""
    items = learner.replay.sample(learner.settings.batch, np.random.default_rng())
    descend(learner.optimiser, learner.compute_loss(items))


def compare_training(
    problem: str,
    spec: str,
    make_peer: Callable[[Any], Peer],
    update: Callable[[Any], Any] | None = None,
) -> Iterator[str]:
    """Train our agent `spec` and its peer alternately, and yield lines on their times and
    objectives.

    `update` takes one gradient step of our learner.
    """
    learner, get_iteration = build_learner(problem, spec)
    learner.learn(get_iteration(0))  # loads the kernels
    validation = _build_validation(problem, spec)
    learner, get_iteration = build_learner(problem, spec)
    peer = make_peer(learner)
    iteration_count = learner.settings.rounds
    candidate_s = 0.0
    baseline_s = 0.0
    curve = []
    peer_curve = []
    for index in range(iteration_count):  # alternately, so that the machine's load affects both
        candidate_s += _measure_cpu_s(learner.learn, get_iteration(index))
        baseline_s += _measure_cpu_s(peer.learn, index)
        if (index + 1) % max(1, iteration_count // VALIDATION_COUNT) == 0:
            curve.append((candidate_s, validation(learner.network)))
            peer_curve.append((baseline_s, validation(peer.network())))
    target = peer_curve[-1][1]
    sign = 1 if get_problem(problem).maximise else -1
    yield (
        f"{spec}: {candidate_s:.1f} s, {peer.name} {baseline_s:.1f} s: "
        f"{baseline_s / candidate_s:.2f}× end to end"
    )
    if update and peer.update:
        steps = [
            (_measure_cpu_s(update, learner), _measure_cpu_s(peer.update))
            for _ in range(min(iteration_count, 30))
        ]
        update_ms, peer_ms = (
            1e3 * sorted(side)[len(side) // 2] for side in zip(*steps, strict=True)
        )
        yield (
            f"  one update: {update_ms:.1f} ms against {peer_ms:.1f} ms: {peer_ms / update_ms:.2f}×"
        )
    yield f"  final objective on validation instances: {curve[-1][1]:.4g} against {target:.4g}"

    def find_time_to_target(points: Iterable[tuple[float, float]]) -> float | None:
        """Return the first time in `points` (seconds, objective) at which the target is reached,
        if any."""
        return next((seconds for seconds, value in points if sign * (value - target) >= 0), None)

    baseline_target_s = find_time_to_target(peer_curve) or baseline_s
    candidate_target_s = find_time_to_target(curve)
    outcome = "never"
    if candidate_target_s:
        outcome = f"in {candidate_target_s:.2f} s: {baseline_target_s / candidate_target_s:.1f}×"
    yield f"  the peer's final objective: the peer in {baseline_target_s:.1f} s, ours {outcome}"


def _build_validation(problem: str, spec: str) -> Validator:
    """Return the validation of `spec` on VALIDATION_INSTANCES instances."""
    training_config = make_training_config(problem, spec, None, None, None, 0)
    settings = training_config.settings.replace(validation_instances=VALIDATION_INSTANCES)
    return Validator(replace(training_config, settings=settings))
