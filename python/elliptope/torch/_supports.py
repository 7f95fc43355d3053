"""The matrix support, and the bijections onto matrix supports, that PyTorch lacks.

These are PyTorch transforms like any other: they run on the tensor's device, under its autograd.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.distributions import biject_to, constraints, transform_to, transforms
from torch.distributions.utils import tril_matrix_to_vec, vec_to_tril_matrix

from .. import _core
from ._autograd import run

if TYPE_CHECKING:
    from collections.abc import Sequence


class CorrMatrix(constraints.Constraint):
    """Symmetric positive definite matrices with a unit diagonal."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        operation: Any = lambda array: (_core.check("corr_matrix", 0, array), None)  # noqa: E731
        return run(operation, (value.detach(),), torch.bool)

    def __repr__(self) -> str:
        return "CorrMatrix()"


corr_matrix = CorrMatrix()


class _Bijection(transforms.Transform):
    bijective = True

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)


class LogCholeskyTransform(_Bijection):
    """Fills a lower triangle in row order, and exponentiates its diagonal."""

    domain = constraints.real_vector
    codomain = constraints.lower_cholesky
    _matrix: Any = transforms.LowerCholeskyTransform()

    def _call(self, x: Tensor) -> Any:
        return self._matrix(vec_to_tril_matrix(x))

    def _inverse(self, y: Tensor) -> Tensor:
        return tril_matrix_to_vec(self._matrix.inv(y))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return vec_to_tril_matrix(x).diagonal(dim1=-2, dim2=-1).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> torch.Size:
        dim = math.isqrt(2 * shape[-1])
        return torch.Size((*shape[:-1], dim, dim))

    def inverse_shape(self, shape: Sequence[int]) -> torch.Size:
        return torch.Size((*shape[:-2], math.comb(shape[-1] + 1, 2)))


class CovarianceTransform(_Bijection):
    """L ↦ L Lᵀ, between the lower triangles of the two."""

    domain: constraints.Constraint = constraints.lower_cholesky
    codomain: constraints.Constraint = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        return x @ x.mT

    def _inverse(self, y: Tensor) -> Any:
        return torch.linalg.cholesky(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        # The Jacobian is triangular: ∂Σᵢⱼ/∂Lᵢⱼ is Lⱼⱼ below the diagonal, and 2Lⱼⱼ on it.
        diagonal = x.diagonal(dim1=-2, dim2=-1)
        return _below_diagonal(diagonal) + (2 * diagonal).log().sum(-1)


class CorrelationTransform(CovarianceTransform):
    """L ↦ L Lᵀ, between the entries below the diagonals of the two."""

    domain = constraints.corr_cholesky
    codomain = corr_matrix

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _below_diagonal(x.diagonal(dim1=-2, dim2=-1))


def _below_diagonal(diagonal: Tensor) -> Tensor:
    """Σ ln Lⱼⱼ over the entries (i, j) below the diagonal."""
    return diagonal[..., :-1].log().cumsum(-1).sum(-1)


def _register(registry: Any, support: constraints.Constraint, *parts: type) -> None:
    """Fill a gap in a registry. What PyTorch or another library has put there stays."""
    try:
        registry(support)
    except NotImplementedError:
        registry.register(support, lambda _: transforms.ComposeTransform([p() for p in parts]))


_register(biject_to, constraints.lower_cholesky, LogCholeskyTransform)
_register(biject_to, constraints.positive_definite, LogCholeskyTransform, CovarianceTransform)
for _registry in (biject_to, transform_to):
    _register(_registry, corr_matrix, transforms.CorrCholeskyTransform, CorrelationTransform)
