"""SOAP (Vyas et al., ICLR 2025): Adam, in the eigenbasis of each matrix's gradient covariances."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

FIRST_MOMENT_DECAY = 0.9
SECOND_MOMENT_DECAY = 0.99
"""Also the decay of the covariances."""
STEPS_PER_BASIS = 20


class Soap(torch.optim.Optimizer):
    """The SOAP optimiser. Each parameter must be a matrix, or a stack of matrices."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every parameter that has a gradient. `closure` is ignored."""
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is not None:
                    weights -= group["lr"] * _compute_direction(weights.grad, self.state[weights])


def _compute_direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    """Update one parameter's `state` with `gradient`, and return the preconditioned gradient."""
    left_covariance = gradient @ gradient.mT
    right_covariance = gradient.mT @ gradient
    if not state:
        state.update(
            step_count=0,
            left_covariance=left_covariance,
            right_covariance=right_covariance,
            first_moment=torch.zeros_like(gradient),
            second_moment=torch.zeros_like(gradient),
        )
    state["left_covariance"].lerp_(left_covariance, 1 - SECOND_MOMENT_DECAY)
    state["right_covariance"].lerp_(right_covariance, 1 - SECOND_MOMENT_DECAY)
    if state["step_count"] % STEPS_PER_BASIS == 0:
        state["left_basis"] = torch.linalg.eigh(state["left_covariance"].double())[1].to(gradient)
        state["right_basis"] = torch.linalg.eigh(state["right_covariance"].double())[1].to(gradient)
    state["step_count"] += 1
    step_count = state["step_count"]
    left_basis = state["left_basis"]
    right_basis = state["right_basis"]
    state["first_moment"].lerp_(gradient, 1 - FIRST_MOMENT_DECAY)
    first_moment = left_basis.mT @ state["first_moment"] @ right_basis
    rotated_gradient = left_basis.mT @ gradient @ right_basis
    second_moment = state["second_moment"].lerp_(
        rotated_gradient.square_(), 1 - SECOND_MOMENT_DECAY
    )
    first_correction = 1 - FIRST_MOMENT_DECAY**step_count
    bias_correction = (1 - SECOND_MOMENT_DECAY**step_count) ** 0.5 / first_correction
    rotated_direction = first_moment * bias_correction / (second_moment.sqrt() + 1e-8)
    # After a change of basis an entry can have a first moment but no second yet, so it is clipped.
    return left_basis @ rotated_direction.clamp_(-1, 1) @ right_basis.mT
