"""`max-weight` and `proportional-fair`: each slot maximises a weighted sum of packets."""

import numpy as np

from problems.arrays import Floats, Ints
from problems.mdrs.observation import Slot
from solvers.common.base import BaseSolver
from solvers.mdrs import options
from solvers.mdrs.exact.solver import solve_within_budget
from solvers.mdrs.slot.couplings import build_couplings
from solvers.mdrs.slot.objective import build_weighted_objective
from solvers.protocol import Context

MIN_AVERAGE_PACKETS = 1e-3
"""The floor of a link's average throughput, in packets a slot. It keeps every weight finite."""


class MaxWeight(BaseSolver[options.Weighted]):
    """Weights by queue length (Tassiulas and Ephremides, IEEE Transactions on Automatic Control
    1992)."""

    def compute_weights(self, slot: Slot) -> Floats:
        """Return [links] the weight of a packet: the queue length."""
        return slot.queue.astype(float)

    def act(self, observation: Slot, deadline: float) -> Ints:
        """Return the action [links, 3] with the most weighted packets found within the budget."""
        slot = observation
        nodes = self.options.nodes
        couplings = build_couplings(slot.radio, slot.channel, slot.queue, self.options.centred)
        objective = build_weighted_objective(self.compute_weights(slot), slot.queue)
        return solve_within_budget(slot, couplings, objective, nodes, deadline, self.context.rng)


class ProportionalFair(MaxWeight):
    """Weights by inverse average throughput (Viswanath, Tse and Laroia, IEEE Transactions on
    Information Theory 2002)."""

    def __init__(self, options: options.ProportionalFair, context: Context) -> None:
        super().__init__(options, context)
        self.window = options.window
        self.average = np.full(context.params.links, options.first_average)
        self.total = np.zeros(context.params.links, np.int64)

    def compute_weights(self, slot: Slot) -> Floats:
        """Update the average throughputs, and return [links] their inverses, scaled to a minimum of
        1."""
        if slot.slot:
            self.average += (slot.total - self.total - self.average) / self.window
        self.total = slot.total.copy()
        average = np.maximum(self.average, MIN_AVERAGE_PACKETS)
        return average.max() / average
