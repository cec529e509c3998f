"""A solver for mdrs: the links with the strongest signals send at full power."""

import numpy as np

from problems.settings import Settings
from solvers.entry import Solver


class Options(Settings):
    """The options of the solver, as in `loudest:senders=3`."""

    senders: int = 4
    """How many links send in a slot."""


class StrongestLinks:
    """Schedules the links with the highest product of direct gain and queue length."""

    def __init__(self, options, context):
        self.sender_count = options.senders
        self.max_level = context.params.power_levels

    def act(self, observation, deadline):
        """Return [links, 3]: each link's power level, transmit step and receive step."""
        priority = observation.channel.gain.diagonal() * observation.queue
        action = np.zeros((len(priority), 3), int)
        action[np.argsort(-priority)[: self.sender_count], 0] = self.max_level
        return action


SOLVERS = [Solver("loudest", "mdrs", "central", StrongestLinks, Options)]
