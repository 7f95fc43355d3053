"""The decision on positive definiteness, and the factors and draws that depend on it.

It has no derivative, so on the CPU the core makes it, as it does for the NumPy classes.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _core
from . import _core_draws
from ._matrices import diagonal, identity
from ._operators import register
from ._tensors import cast, held, wide


def is_positive_definite(matrix: Tensor) -> Tensor:
    """Whether the symmetric part of each matrix is."""
    return _decide(_symmetric_part(matrix.detach()))


def _decide(matrix: Tensor) -> Tensor:
    if not _core_draws.is_accelerator(matrix.device):
        return _core_decision(matrix)
    # The core's own margin would refuse some of its draws, since this factorisation rounds
    # differently. This one is about what that rounding can add to an eigenvalue.
    return _exceeds(matrix, matrix.shape[-1] ** 2 * torch.finfo(matrix.dtype).eps / 2)


def _symmetric_part(matrix: Tensor) -> Tensor:
    matrix = wide(matrix)
    return matrix.add(matrix.mT - matrix, alpha=0.5)  # An exported `lerp` may have no gradient.


def _exceeds(matrix: Tensor, floor: Tensor | float) -> Tensor:
    """Whether a symmetric matrix, scaled to a unit diagonal, has no eigenvalue below the floor.

    The factorisation does not depend on the scaling, so shrinking the diagonal is enough.
    """
    factor, failures = torch.linalg.cholesky_ex(matrix * (1 - floor * identity(matrix)))
    return diagonal(factor).sum(-1).isfinite() & failures.logical_not()  # type: ignore[no-any-return]


def cholesky(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The float64 factor of the symmetric part, or else the identity, and whether there was one."""
    matrix = _symmetric_part(matrix)
    inside = _decide(matrix.detach())
    matrix = torch.where(inside[..., None, None], matrix, identity(matrix))
    return torch.linalg.cholesky_ex(matrix).L, inside


def rounded_matrices(draws: Tensor, dtype: torch.dtype) -> Tensor:
    """Full-matrix draws in a dtype, with those that rounding leaves singular shrunk until not."""
    draws, limits = wide(draws), torch.finfo(dtype)
    variances = diagonal(draws)
    scales = (variances.clamp(limits.tiny, limits.max) / variances).sqrt()
    draws = draws * (scales.unsqueeze(-1) * scales.unsqueeze(-2))
    # Twice the core's margin is sure to pass the decision on any device.
    dim = int(draws.shape[-1])
    floor = draws.new_full((), dim * (dim + 8) * torch.finfo(draws.dtype).eps)
    if dtype != torch.float64:
        floor = floor + _float32_clearance(held(draws))
    # Each of two roundings moves an eigenvalue of the correlation matrix by less than d ε.
    amount = (2 * (dim * limits.eps + floor)).clamp(max=1.0)
    plain, shrunk = cast(draws, dtype), cast(draws * (1 - amount * (1 - identity(draws))), dtype)
    return torch.where(_exceeds(wide(plain.detach()), floor)[..., None, None], plain, shrunk)


def _float32_clearance(matrix: Tensor) -> Tensor:
    """The least eigenvalue for a float32 Cholesky routine: the core's or more, as a 1 × 1."""
    scales = diagonal(matrix).rsqrt()
    correlations = matrix * scales.unsqueeze(-1) * scales.unsqueeze(-2)
    cluster = correlations.square().sum(-1, keepdim=True).amax(-2, keepdim=True)
    return 8 * 2.0**-24 * (0.4 * cluster).clamp(min=1.0)


def _kernel(matrix: Tensor) -> Tensor:
    inside = _core.check("positive_definite", 0, matrix.numpy(force=True))
    return torch.from_numpy(np.asarray(inside))


def _fake(matrix: Tensor) -> Tensor:
    return matrix.new_empty(matrix.shape[:-2], dtype=torch.bool)


def _mapped(info: Any, axes: tuple[int], matrix: Tensor) -> tuple[Tensor, int]:
    return _core_decision(matrix.movedim(axes[0], 0)), 0


_core_decision = register(
    "is_positive_definite", "(Tensor matrix) -> Tensor", _kernel, _fake, _mapped
)
