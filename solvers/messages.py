"""Message delivery for `distributed` policies."""

from typing import Any

import numpy as np

from problems.arrays import Bools, Floats
from problems.errors import InvalidSolution


class Exchange:
    """The callable behind `context.exchange`. Each call is one communication round.

    `rounds` counts the calls, and `values` the numbers that one agent broadcast in them.
    """

    def __init__(self) -> None:
        self.rounds = 0
        self.values = 0
        self._near: Bools

    def connect(self, near: Bools) -> None:
        """Set this step's neighbours: agent i receives from j if `near[i, j]`."""
        self._near = near.copy()

    def __call__(self, messages: Any) -> Floats:
        """Broadcast `messages` [agents, width] and return the inbox [agents, agents, width].

        Entry [i, j] is the message of j if j is near i, and zeros otherwise.
        """
        if not hasattr(self, "_near"):
            raise InvalidSolution("Messages can be exchanged only within `act`.")
        messages = np.asarray(messages, float)
        if messages.ndim != 2 or len(messages) != len(self._near):
            shape = list(messages.shape)
            agent_count = len(self._near)
            raise InvalidSolution(f"The messages have shape {shape}, not [{agent_count}, any].")
        self.rounds += 1
        self.values += messages.shape[1]
        return np.where(self._near[..., None], messages, 0.0)
