"""A replay memory of named tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


class Replay:
    """A ring buffer of items. An item may be a transition or a whole episode."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.capacity = capacity
        self.device = device
        self.added_count = 0
        self.buffers: dict[str, Tensor] = {}

    def __len__(self) -> int:
        return min(self.added_count, self.capacity)

    def add(self, **items: Tensor | np.ndarray) -> None:
        """Append items, overwriting the oldest. Every value has one row per item."""
        for name, value in items.items():
            rows = torch.as_tensor(value, device=self.device)[-self.capacity :]
            if name not in self.buffers:
                self.buffers[name] = rows.new_empty((self.capacity, *rows.shape[1:]))
            indices = (
                self.added_count + torch.arange(len(rows), device=self.device)
            ) % self.capacity
            self.buffers[name].index_copy_(0, indices, rows)
        self.added_count += len(rows)

    def sample(self, count: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """Return `count` items, sampled uniformly with replacement."""
        indices = torch.as_tensor(rng.integers(len(self), size=count), device=self.device)
        return {name: rows.index_select(0, indices) for name, rows in self.buffers.items()}

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the stored items, and the number of items added so far."""
        filled_buffers = {name: rows[: len(self)].clone() for name, rows in self.buffers.items()}
        return {"added": self.added_count, "store": filled_buffers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Load the result of `state_dict` into an empty buffer."""
        if state["store"]:
            self.add(**state["store"])
        self.added_count = state["added"]
