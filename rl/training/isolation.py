"""Isolation of one part of a training run from the process's global state."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from solvers.global_generators import seed_global_generators


@contextmanager
def isolate_global_state(rng: np.random.Generator) -> Iterator[None]:
    """Seed the global generators from `rng` and enable gradients; restore everything on exit.

    Torch gets one thread, so that the result does not depend on the machine's core count.
    """
    thread_count = torch.get_num_threads()
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.set_num_threads(1)
            seed_global_generators(rng)
            yield
    finally:
        torch.set_num_threads(thread_count)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
