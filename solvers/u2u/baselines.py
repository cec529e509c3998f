"""The rule-based baselines `random`, `random-channel`, `constant` and `greedy`."""

from problems.arrays import Ints
from problems.settings import Settings
from problems.u2u.episode import build_constant_action
from problems.u2u.gains import build_constants
from problems.u2u.observation import LocalObservation
from solvers.protocol import Context
from solvers.u2u.options import Stepwise
from solvers.u2u.slot.assignment import assign_best_levels, build_greedy_assignment, to_action
from solvers.u2u.slot.objective import Step
from solvers.u2u.slot.solver import SlotSolver


class Random:
    """The solver `random`."""

    def __init__(self, options: Settings, context: Context) -> None:
        self.rng = context.rng
        self.choice_counts = (context.params.uplinks, len(context.params.u2u_power_dbm))

    def act(self, observation: LocalObservation, deadline: float) -> Ints:
        """Return a uniformly random channel and level for each link, [links, 2]."""
        return self.rng.integers(self.choice_counts, size=(len(observation.left), 2))


class Constant:
    """The solver `constant`."""

    def __init__(self, options: Settings, context: Context) -> None:
        self.action = build_constant_action(build_constants(context.params), context.params.links)

    def act(self, observation: LocalObservation, deadline: float) -> Ints:
        """Return the action [links, 2] with every link on channel 0 at the minimum power."""
        return self.action


class RandomChannel(SlotSolver[Stepwise]):
    """The solver `random-channel`."""

    def solve(self, step: Step, deadline: float) -> Ints:
        """Return uniformly random channels, with each link's best level on its channel."""
        channel_count, link_count = step.gains.floor.shape
        channels = self.context.rng.integers(channel_count, size=(link_count,))
        return to_action(assign_best_levels(step, channels))


class Greedy(SlotSolver[Stepwise]):
    """The solver `greedy`."""

    def solve(self, step: Step, deadline: float) -> Ints:
        """Return the greedy assignment, or the action of `constant` if that is better."""
        return self.compare_with_constant(step, to_action(build_greedy_assignment(step)))
