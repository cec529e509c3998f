"""The graph encoding of a delayed `u2u` observation."""

from functools import partial
from typing import Any, ClassVar

from problems.arrays import Floats, Ints
from problems.scenarios import make_rng
from problems.u2u.observation import Slot
from problems.u2u.scenario import Scenario
from rl.gnn.agents import build_agent_for_delay
from rl.u2u.encoding import DEFAULT_STEP_OPTIONS, SlotEncoding, compute_action_scores
from solvers.protocol import Context
from solvers.u2u.nowcast import Nowcast
from solvers.u2u.slot.solver import adjust_for_delay, build_step_objective


class DelayedEncoding(SlotEncoding):
    """Builds the graph from the nowcast, and the training scores from the true slot."""

    randomisation_factors: ClassVar = {"uavs": (1, 3), "payload": (0.7, 1.3)}
    confidence = 1.0  # policy-gradient training makes every choice overconfident
    step_options = adjust_for_delay(DEFAULT_STEP_OPTIONS, 1)

    def __init__(self, observation: Slot, params: Scenario, previous: Any) -> None:
        self.nowcast: Nowcast = (
            previous.nowcast if previous else Nowcast(Context(params, make_rng("solver")))
        )
        if previous:
            self.nowcast.record_action(previous.joint_action)
        super().__init__(self.nowcast.estimate_present(observation), params, previous)

    def to_joint_action(self, actions: Ints) -> Ints:
        """Return the channels and levels [links, 2], and keep them for the next nowcast."""
        self.joint_action = super().to_joint_action(actions)
        return self.joint_action

    def score_actions(self, actions: Ints, central: Slot) -> Floats:
        """Return `compute_action_scores` for the undelayed observation `central`."""
        return compute_action_scores(build_step_objective(central, self.step_options), actions)


Agent = partial(build_agent_for_delay, SlotEncoding, DelayedEncoding, Nowcast)
