"""Muon: momentum whose step is made nearly orthogonal, so that a matrix learns in all directions at once.

PyTorch's own always works in bfloat16, which makes a whole training step ten times slower on a CPU without AVX-512.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
ROUNDS = 5
QUINTIC = (3.4445, -4.7750, 2.0315)  # Keller Jordan's: five rounds bring most singular values to between 0.7 and 1.2.


def orthogonalise(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], rate: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": rate})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, _closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                velocity = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                velocity.lerp_(matrix.grad, 1 - MOMENTUM)
                direction = orthogonalise(matrix.grad.lerp(velocity, MOMENTUM).to(self.dtype))
                tallness = max(1, matrix.shape[0] / matrix.shape[1])
                matrix.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(direction, alpha=group["lr"] * tallness**0.5)
