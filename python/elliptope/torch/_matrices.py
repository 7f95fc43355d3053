"""Cholesky factors and their products, and the one decision on positive definiteness."""

import torch
from torch import Tensor

from ._tensors import cast, wide


def diagonal(matrix: Tensor) -> Tensor:
    """The diagonal of each matrix."""
    return matrix.diagonal(dim1=-2, dim2=-1)


def identity(like: Tensor) -> Tensor:
    """One identity matrix, with the size, dtype and device of each of those given."""
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def gram(factor: Tensor) -> Tensor:
    """L Lᵀ in float64, and exactly symmetric."""
    factor = wide(factor)
    product = factor @ factor.mT
    return product.tril() + product.tril(-1).mT


def is_cholesky_factor(matrix: Tensor) -> Tensor:
    """Whether it is lower triangular with a positive diagonal, and has no NaN."""
    above = (matrix - matrix.tril()).abs().sum((-2, -1))
    return (above == 0) & (diagonal(matrix).amin(-1) > 0)


def _symmetric_part(matrix: Tensor) -> Tensor:
    matrix = wide(matrix)
    return matrix + (matrix.mT - matrix) / 2


def is_positive_definite(matrix: Tensor, margin: float | None = None) -> Tensor:
    """Whether the symmetric part, scaled to a unit diagonal, has no eigenvalue below a margin.

    By default that is d²·2⁻⁵³, what rounding in a factorisation can add to an eigenvalue. The
    factorisation does not depend on the scaling, so shrinking the diagonal is enough.
    """
    matrix = _symmetric_part(matrix.detach())
    if margin is None:
        margin = matrix.shape[-1] ** 2 * torch.finfo(matrix.dtype).eps / 2
    factor, failures = torch.linalg.cholesky_ex(matrix * (1 - margin * identity(matrix)))
    return diagonal(factor).sum(-1).isfinite() & failures.logical_not()  # type: ignore[no-any-return]


def cholesky(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The float64 factor of the symmetric part, or else the identity, and whether there was one."""
    inside, matrix = is_positive_definite(matrix), _symmetric_part(matrix)
    matrix = torch.where(inside[..., None, None], matrix, identity(matrix))
    return torch.linalg.cholesky_ex(matrix).L, inside


def rounded_matrices(draws: Tensor, dtype: torch.dtype) -> Tensor:
    """Full-matrix draws in a dtype, with those that rounding leaves singular shrunk until not."""
    draws, limits = wide(draws), torch.finfo(dtype)
    variances = diagonal(draws)
    scales = (variances.clamp(limits.tiny, limits.max) / variances).sqrt()
    draws = draws * (scales.unsqueeze(-1) * scales.unsqueeze(-2))
    # Twice the margin of the NumPy classes, so that they accept these draws too.
    dim = int(draws.shape[-1])
    margin = dim * (dim + 8) * torch.finfo(draws.dtype).eps
    # Each of two roundings moves an eigenvalue of the correlation matrix by less than d ε.
    amount = min(2 * (dim * limits.eps + margin), 1.0)
    plain, shrunk = cast(draws, dtype), cast(draws * (1 - amount * (1 - identity(draws))), dtype)
    return torch.where(is_positive_definite(plain, margin)[..., None, None], plain, shrunk)


def split_rows(factor: Tensor) -> tuple[Tensor, Tensor]:
    """ln σ and the logarithm of L's diagonal, for diag(σ) L where L has rows of unit length."""
    factor = wide(factor).tril()
    peak = factor.detach().abs().amax(-1)
    scaled = factor / peak.unsqueeze(-1)
    # At large η the diagonal is the peak, and the density needs the digits of what the rest adds.
    log_length = (scaled.tril(-1).square().sum(-1) + (diagonal(scaled).square() - 1)).log1p() / 2
    return peak.log() + log_length, (diagonal(factor).log() - peak.log()) - log_length
