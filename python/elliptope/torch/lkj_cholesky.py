"""The LKJ distribution over Cholesky factors of correlation matrices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, distributions

from . import _pathwise
from ._constraints import corr_cholesky
from ._elementary import infinitesimal
from ._lkj import LKJFamily
from ._matrices import split_rows
from ._tensors import cast, result_dtype, rounded, working_dtype

if TYPE_CHECKING:
    from .._types import ArrayLike
    from ._core_draws import Seed

__all__ = ["LKJCholesky"]

#: Above this η, as in the core, the diagonal's distance from 1 is taken from the rest of its row.
_LARGE = 1000


class LKJCholesky(LKJFamily, distributions.LKJCholesky):
    """`elliptope.LKJCholesky` on tensors: Cholesky factors of correlation matrices.

    Its draws are exact, where PyTorch's are biased from ``dim`` 3 on.
    """

    support = corr_cholesky
    _jacobian_powers = (0.0, 0.5)

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        return rounded(self._factors(sample_shape, seed), self._dtype)

    def _rsample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        return _pathwise.following(self.concentration, self._sample(sample_shape, seed))

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-density of each factor. Without validation it reads only the diagonal."""
        factors, step = self._value(value), self.dim + 1
        dtype = working_dtype(result_dtype(self._dtype, factors))
        # One slice, where `diagonal` and a slice of that would be two copies in `backward`.
        log_diagonal = cast(factors.flatten(-2)[..., step::step], dtype).log()
        if self._validate_args and not torch._is_all_true(self.concentration <= _LARGE):
            exact = split_rows(factors.detach())[1][..., 1:]
            exact = exact + infinitesimal(log_diagonal)
            log_diagonal = torch.where(self.concentration[..., None] > _LARGE, exact, log_diagonal)
        log_prob = self._log_density(log_diagonal)
        if not self._validate_args:
            # A zero has no density, though for η < 1 the formula gives it an infinite one.
            log_prob = log_prob.masked_fill(log_diagonal.detach().sum(-1).isneginf(), -math.inf)
        return cast(log_prob, result_dtype(self._dtype, value))

    @property
    def mean(self) -> Tensor:
        """The mean of each entry, which is 0 off the diagonal."""
        return self._entrywise(self._factor_moments()[0])

    def _stddev(self) -> Tensor:
        return self._factor_moments()[1]
