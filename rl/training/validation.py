"""Validation: the solver's policy runs as it would in a benchmark, and the checker scores it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from problems.checker import score
from problems.errors import InputError, InvalidSolution
from problems.scenarios import generate_instance, make_rng
from rl.training.checkpoint import write_checkpoint
from rl.training.config import TrainingConfig
from rl.training.isolation import isolate_global_state
from solvers.protocol import Skip
from solvers.runner import solve_in_process


def copy_weights(network: nn.Module) -> dict[str, Tensor]:
    """Return a CPU copy of the network's state, in row-major order, as a checkpoint stores it."""
    return {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
    }


class Validator:
    """Evaluates networks on the validation instances of a training configuration."""

    def __init__(self, config: TrainingConfig) -> None:
        self.config = config
        self.instances: Sequence[Any] = [
            generate_instance(config.problem, config.scenario, "validation", index)
            for index in range(config.settings.validation_instances)
        ]

    def __call__(self, network: nn.Module) -> float:
        """Return the mean objective of the solver's policy with the weights of `network`."""
        problem = self.config.problem
        solver = self.config.solver
        delay = self.config.settings.state_delay
        weights = {name: tensor.numpy() for name, tensor in copy_weights(network).items()}
        metadata = self.config.build_metadata(self.instances[0].params)
        objectives = []
        with (
            tempfile.TemporaryDirectory() as directory,
            isolate_global_state(make_rng("global", 0)),
        ):
            write_checkpoint(Path(directory), metadata, weights)
            options = solver.configure({"checkpoint": directory})
            for index, instance in enumerate(self.instances):
                try:
                    actions = solve_in_process(
                        problem, instance, solver, options, index, state_delay=delay
                    )
                except (Skip, InvalidSolution) as error:
                    raise InputError(
                        f"{solver.name} failed on validation instance {index}: {error}"
                    ) from None
                objectives.append(score(problem, instance, actions)["objective"])
        return float(np.mean(objectives))
