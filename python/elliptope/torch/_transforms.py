"""Bijections onto the matrix supports. Unconstrained coordinates fill a triangle in row order."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.distributions import constraints, transforms

from ._constraints import corr_cholesky, corr_matrix, positive_definite
from ._definite import cholesky
from ._elementary import log_cosh
from ._matrices import diagonal, gram, identity
from ._tensors import cast, wide, working

if TYPE_CHECKING:
    from collections.abc import Sequence


def _to_triangle(entries: Tensor, dim: int, offset: int) -> Tensor:
    """Matrices with these entries on and below a diagonal. A boolean mask would synchronise."""
    rows, columns = torch.tril_indices(dim, dim, offset, device=entries.device)
    zeros = entries.new_zeros((*entries.shape[:-1], dim * dim))
    return zeros.index_copy(-1, rows * dim + columns, entries).view(*entries.shape[:-1], dim, dim)


def _from_triangle(matrix: Tensor, offset: int) -> Tensor:
    dim = matrix.shape[-1]
    rows, columns = torch.tril_indices(dim, dim, offset, device=matrix.device)
    return matrix.flatten(-2).index_select(-1, rows * dim + columns)


class _Bijection(transforms.Transform):
    bijective = True

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def _dim(self, x: Tensor) -> int:
        # Under `torch.jit.trace` a size is a tensor.
        return self.forward_shape(torch.Size([int(x.shape[-1])]))[-1]  # type: ignore[no-any-return]


class CorrCholeskyTransform(_Bijection, transforms.CorrCholeskyTransform):
    """PyTorch's map from the inverse tanh of partial correlations, with nothing that cancels.

    Entry j of a row takes a share tanh xⱼ of the length that is left, and leaves sech xⱼ of it.
    """

    codomain = corr_cholesky

    def _call(self, x: Tensor) -> Tensor:
        angles = _to_triangle(working(x), self._dim(x), -1)
        shrinkage = torch.nn.functional.pad(log_cosh(angles[..., :-1]).tril(-1), (1, 0))
        return cast((angles.tanh() + identity(angles)) * shrinkage.cumsum(-1).neg().exp(), x.dtype)

    def _inverse(self, y: Tensor) -> Tensor:
        factor = wide(y)
        # sinh xⱼ is entry j over the length of the entries to its right.
        squares_beyond = factor.square().flip(-1).cumsum(-1).flip(-1).roll(-1, -1)
        sinh = _from_triangle(factor, -1) * _from_triangle(squares_beyond, -1).rsqrt()
        return cast(sinh.asinh(), y.dtype)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor, intermediates: None = None) -> Tensor:
        # sech xⱼ is twice in the derivative of its own entry, and once in that of each later one.
        dim = self._dim(x)
        rows, columns = torch.tril_indices(dim, dim, -1, device=x.device)
        return cast(((columns - rows - 1) * log_cosh(working(x))).sum(-1), x.dtype)


class LogCholeskyTransform(_Bijection):
    """Fills a lower triangle, and exponentiates its diagonal."""

    domain = constraints.real_vector
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        matrix = _to_triangle(x, self._dim(x), 0)
        return matrix.tril(-1) + diagonal(matrix).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return _from_triangle(y.tril(-1) + diagonal(y).log().diag_embed(), 0)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return diagonal(_to_triangle(x, self._dim(x), 0)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> torch.Size:
        dim = int(math.sqrt(2 * shape[-1]))
        if dim * (dim + 1) // 2 != shape[-1]:
            raise ValueError(f"{shape[-1]} numbers do not fill a lower triangle")
        return torch.Size((*shape[:-1], dim, dim))

    def inverse_shape(self, shape: Sequence[int]) -> torch.Size:
        return torch.Size((*shape[:-2], shape[-1] * (shape[-1] + 1) // 2))


class CovarianceTransform(_Bijection):
    """L ↦ L Lᵀ, between the lower triangles of the two."""

    domain: constraints.Constraint = constraints.lower_cholesky
    codomain: constraints.Constraint = positive_definite

    def _call(self, x: Tensor) -> Tensor:
        return cast(gram(x), x.dtype)

    def _inverse(self, y: Tensor) -> Tensor:
        factor, inside = cholesky(y)
        return cast(factor.masked_fill(~inside[..., None, None], math.nan), y.dtype)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        # The Jacobian is triangular: ∂Σᵢⱼ/∂Lᵢⱼ is Lⱼⱼ below the diagonal, and 2Lⱼⱼ on it.
        return _below_diagonal(x) + (2 * diagonal(x)).log().sum(-1)


class CorrelationTransform(CovarianceTransform):
    """L ↦ L Lᵀ, between the entries below the diagonals of the two."""

    domain = corr_cholesky
    codomain = corr_matrix

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _below_diagonal(x)


def _below_diagonal(factor: Tensor) -> Tensor:
    """Σ ln Lⱼⱼ over the entries (i, j) below the diagonal."""
    return diagonal(factor)[..., :-1].log().cumsum(-1).sum(-1)
