"""Seeding of the global random generators, which plug-ins and learners may use."""

import random
import sys

import numpy as np


def seed_global_generators(rng: np.random.Generator) -> None:
    """Seed the global generators of `random`, NumPy and, if it is imported, torch from `rng`."""
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
