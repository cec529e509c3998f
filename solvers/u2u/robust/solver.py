"""`robust`: maximises the mean step objective over samples of the fading not yet observed."""

import time

from problems.arrays import Ints
from problems.u2u.observation import Slot
from solvers.common.base import BaseSolver
from solvers.common.random_state import make_random_state
from solvers.protocol import Context, compute_phase_deadline
from solvers.u2u import options
from solvers.u2u.nowcast import Nowcast
from solvers.u2u.robust.average import anneal_average, stack_steps
from solvers.u2u.search import anneal_from_greedy
from solvers.u2u.slot.objective import Step
from solvers.u2u.slot.solver import adjust_for_delay, build_step_objective

INITIAL_SEARCH_TIME_FRACTION = 0.15
"""Of the remaining time, for the search on the nowcast."""
SAMPLING_TIME_FRACTION = 0.4
"""Of the time that then remains, for generating the samples."""
MIN_SAMPLES = 32
"""If the deadline allows fewer, their average is too noisy, and the initial action is kept."""


class Robust(BaseSolver[options.Robust]):
    """The solver `robust`. With undelayed state it equals `search`."""

    def __init__(self, options: options.Robust, context: Context) -> None:
        super().__init__(adjust_for_delay(options, context.state_delay), context)
        self.nowcast = Nowcast(context)

    def act(self, observation: Slot, deadline: float) -> Ints:
        """Return the action [links, 2] from annealing on the nowcast, then on the samples."""
        estimate = self.nowcast.estimate_present(observation)
        random_state = make_random_state(self.context.rng)
        is_delayed = estimate.slot > observation.slot
        search_deadline = deadline
        if is_delayed:
            search_deadline = compute_phase_deadline(deadline, INITIAL_SEARCH_TIME_FRACTION)
        step = build_step_objective(estimate, self.options)
        action = anneal_from_greedy(step, self.options.moves, search_deadline, random_state)
        if is_delayed:
            sampling_deadline = compute_phase_deadline(deadline, SAMPLING_TIME_FRACTION)
            steps = self._sample_steps(observation, sampling_deadline)
            if len(steps) >= min(self.options.samples, MIN_SAMPLES):
                action = anneal_average(
                    stack_steps(steps), action, self.options.sampled_moves, deadline, random_state
                )
        self.nowcast.record_action(action)
        return action

    def _sample_steps(self, delayed: Slot, deadline: float) -> list[Step]:
        """Sample the current step objective `options.samples` times, or until `deadline`."""
        steps: list[Step] = []
        while len(steps) < self.options.samples and time.monotonic() < deadline:
            sample = self.nowcast.sample_present(delayed, self.context.rng)
            steps.append(build_step_objective(sample, self.options))
        return steps
