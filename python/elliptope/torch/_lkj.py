"""The LKJ distribution, as factors or full matrices, of correlations or covariances."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import Tensor
from torch.distributions import constraints

from .. import _inputs
from .._core import MAX_DIM, Family
from ._distribution import Distribution
from ._half_cauchy import HalfCauchy
from ._supports import corr_matrix
from ._tensors import broadcast, parameter, readable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import Array, ArrayLike


class _LKJFamily(Distribution):
    arg_constraints = {"concentration": constraints.positive}  # noqa: RUF012
    concentration: Tensor
    _full: ClassVar[bool]

    def __init__(self, dim: int, batch_shape: torch.Size, validate_args: bool | None) -> None:
        self.dim = _inputs.integer("dim", dim, 2, MAX_DIM)
        super().__init__(batch_shape, torch.Size((self.dim, self.dim)), validate_args)

    def _family(self, dtype: torch.dtype, *parameters: Array) -> Family:
        eta, *scale = parameters
        prior = Family.half_cauchy(readable(scale[0], dtype), shared=True) if scale else None
        return Family.lkj(self.dim, self._full, prior, readable(eta, dtype), shared=True)

    def _shown(self) -> dict[str, Any]:
        return {"dim": self.dim} | super()._shown()


class _Correlation(_LKJFamily):
    _names = ("concentration",)

    def __init__(
        self, dim: int, concentration: Tensor | ArrayLike = 1.0, validate_args: bool | None = None
    ) -> None:
        self.concentration = parameter("concentration", concentration)
        super().__init__(dim, self.concentration.shape, validate_args)

    def _tensors(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        new = self._expanded(_Correlation, batch_shape, _instance)
        new.concentration = self.concentration.expand(new.batch_shape)
        return new


class _Covariance(_LKJFamily):
    _names = ("concentration", "scale")

    def __init__(
        self,
        dim: int,
        concentration: Tensor | ArrayLike,
        scale_prior: HalfCauchy | torch.distributions.HalfCauchy,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(scale_prior, (HalfCauchy, torch.distributions.HalfCauchy)):
            raise TypeError(
                f"scale_prior is {scale_prior!r}, but must be a HalfCauchy of elliptope.torch "
                "or of torch.distributions"
            )
        self.scale_prior, scale = scale_prior, scale_prior.scale
        self.concentration = parameter("concentration", concentration, scale)
        batch_shape = broadcast(self.concentration.shape, "scale_prior", scale.shape[:-1])
        super().__init__(dim, batch_shape, validate_args)

    def _tensors(self) -> tuple[Tensor, ...]:
        return self.concentration, self.scale_prior.scale

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        new = self._expanded(_Covariance, batch_shape, _instance)
        new.concentration = self.concentration.expand(self.batch_shape).expand(new.batch_shape)
        return new


class LKJCholesky(_Correlation):
    """`elliptope.LKJCholesky` on tensors: Cholesky factors of correlation matrices."""

    support = constraints.corr_cholesky
    _full = False


class LKJ(_Correlation):
    """`elliptope.LKJ` on tensors: correlation matrices."""

    support = corr_matrix
    _full = True


class LKJCholeskyCov(_Covariance):
    """`elliptope.LKJCholeskyCov` on tensors: Cholesky factors of covariance matrices.

    ``scale_prior`` is this module's `HalfCauchy` or PyTorch's. Gradients reach its ``scale``.
    """

    support = constraints.lower_cholesky
    _full = False


class LKJCov(_Covariance):
    """`elliptope.LKJCov` on tensors: covariance matrices, with the arguments of the factor form."""

    support = constraints.positive_definite
    _full = True
