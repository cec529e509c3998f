"""`search`: annealing from the greedy schedule."""

from problems.arrays import Ints
from problems.mdrs.observation import Slot
from solvers.common.base import BaseSolver
from solvers.common.random_state import make_random_state
from solvers.mdrs import options
from solvers.mdrs.search.annealing import anneal_schedule
from solvers.mdrs.search.shortlists import anneal_shortlists
from solvers.mdrs.slot.couplings import build_couplings
from solvers.mdrs.slot.schedule import build_action, build_greedy_schedule
from solvers.mdrs.slot.solver import build_step_objective


class Search(BaseSolver[options.Search]):
    """`search`: anneals the step objective of each slot, on shortlists if the slot is dense."""

    def act(self, observation: Slot, deadline: float) -> Ints:
        """Return the best action [links, 3] found within the budget."""
        centred = self.options.centred
        moves = self.options.moves
        objective = build_step_objective(observation, self.context.params, self.options)
        random_state = make_random_state(self.context.rng)
        action = anneal_shortlists(observation, objective, centred, moves, deadline, random_state)
        if action is not None:
            return action
        couplings = build_couplings(
            observation.radio, observation.channel, observation.queue, centred
        )
        schedule = build_greedy_schedule(couplings, objective)
        anneal_schedule(couplings, objective, schedule, moves, deadline, random_state, 1.0)
        return build_action(couplings, schedule)
