"""The half-Cauchy distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor
from torch.distributions import constraints

from .._core import Family
from ._distribution import Distribution, smallest
from ._tensors import parameter, readable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import Array, ArrayLike

_SCALAR = torch.Size()


class HalfCauchy(Distribution):
    """`elliptope.HalfCauchy` on tensors.

    As in PyTorch, validation refuses a negative or NaN value in ``log_prob``, ``cdf`` and ``sf``.
    """

    arg_constraints = {"scale": constraints.positive}  # noqa: RUF012
    support = constraints.nonnegative
    has_rsample = True
    _names = ("scale",)
    _draws_follow = "rsample"

    def __init__(self, scale: Tensor | ArrayLike, validate_args: bool | None = None) -> None:
        self.scale = parameter("scale", scale)
        super().__init__(self.scale.shape, _SCALAR, validate_args)

    def _tensors(self) -> tuple[Tensor, ...]:
        return (self.scale,)

    def _family(self, dtype: torch.dtype, *parameters: Array) -> Family:
        return Family.half_cauchy(readable(parameters[0], dtype), shared=True)

    def _compute(self, family: Family, quantity: str, value: Array, strict: bool) -> Array:
        if quantity == "log_prob":
            return super()._compute(family, quantity, value, strict)
        result = family.curve(quantity, value)
        if self._validate_args and quantity in ("cdf", "sf") and not smallest(value) >= 0:
            self._check_support(value)
        return result

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        new = self._expanded(HalfCauchy, batch_shape, _instance)
        new.scale = self.scale.expand(new.batch_shape)
        return new

    def cdf(self, value: Tensor | ArrayLike) -> Tensor:
        """P(X ≤ value)."""
        return self._at("cdf", value)

    def sf(self, value: Tensor | ArrayLike) -> Tensor:
        """P(X > value), accurate far into the tail."""
        return self._at("sf", value)

    def icdf(self, value: Tensor | ArrayLike) -> Tensor:
        """The inverse of `cdf`. A probability outside [0, 1] gives NaN."""
        return self._at("icdf", value)

    def isf(self, value: Tensor | ArrayLike) -> Tensor:
        """The inverse of `sf`. A probability outside [0, 1] gives NaN."""
        return self._at("isf", value)

    def _statistic(self, name: str, constant: bool = False) -> Tensor:
        # The moments are inf at every scale.
        return super()._statistic(name, constant=name != "entropy")
