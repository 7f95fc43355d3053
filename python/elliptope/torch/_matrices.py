"""Cholesky factors and their products."""

import torch
from torch import Tensor

from ._tensors import held, wide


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


def split_rows(factor: Tensor) -> tuple[Tensor, Tensor]:
    """ln σ and the logarithm of L's diagonal, for diag(σ) L where L has rows of unit length."""
    below, on = wide(factor.tril(-1)), wide(diagonal(factor))
    peak = torch.maximum(held(below).abs().amax(-1), held(on))
    scaled = below / peak.unsqueeze(-1)
    # At large η the diagonal is the peak, and the density needs the digits of what the rest adds.
    log_length = ((scaled * scaled).sum(-1) + ((on / peak).square() - 1)).log1p() / 2
    log_peak = peak.log()
    return log_peak + log_length, (on.log() - log_peak) - log_length
