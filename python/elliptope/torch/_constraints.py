"""Supports whose check or bijection differs from PyTorch's, or that it lacks.

Each is a class of its own, because PyTorch looks a bijection up by the exact class of a constraint.
"""

import math

import torch
from torch import Tensor
from torch.distributions import constraints

from ._definite import is_positive_definite
from ._matrices import diagonal, is_cholesky_factor
from ._tensors import working


def _tolerance(count: int, dtype: torch.dtype) -> float:
    """That of the NumPy classes for a sum of so many numbers, and their rounding to ``dtype``."""
    rounding = 2 * torch.finfo(dtype).eps if dtype.is_floating_point else 0.0
    return 1e-5 + 1e-6 * math.sqrt(count) + rounding


def is_one(total: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    """Whether a sum of ``count`` numbers that were stored in ``dtype`` is as good as 1."""
    return (total - 1).abs() <= _tolerance(count, dtype)


class CorrCholesky(constraints._CorrCholesky):
    """Lower triangular matrices with a positive diagonal and rows of unit length."""

    def check(self, value: Tensor) -> Tensor:
        factor, dim = working(value.detach()), value.shape[-1]
        # No less than PyTorch's own check allows.
        slack = 20 * dim * torch.finfo(factor.dtype).eps if factor.is_floating_point() else 0.0
        errors = ((factor * factor).sum(-1) - 1).abs().amax(-1)
        return is_cholesky_factor(factor) & (errors <= max(_tolerance(dim, value.dtype), slack))

    def __repr__(self) -> str:
        return "CorrCholesky()"


class PositiveDefinite(constraints._PositiveDefinite):
    """Symmetric positive definite matrices, decided in float64 whatever their dtype and scale."""

    def check(self, value: Tensor) -> Tensor:
        matrix = working(value.detach())
        sigma = diagonal(matrix).sqrt()
        allowed = (
            _tolerance(value.shape[-1], value.dtype) * sigma.unsqueeze(-1) * sigma.unsqueeze(-2)
        )
        symmetric = ((matrix - matrix.mT).abs() <= allowed).flatten(-2).all(-1)
        return symmetric & is_positive_definite(value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class CorrMatrix(PositiveDefinite):
    """Symmetric positive definite matrices with a unit diagonal."""

    def check(self, value: Tensor) -> Tensor:
        unit = is_one(working(diagonal(value)), value.shape[-1], value.dtype).all(-1)
        return unit & super().check(value)


corr_cholesky, positive_definite, corr_matrix = CorrCholesky(), PositiveDefinite(), CorrMatrix()
