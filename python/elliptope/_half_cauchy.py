"""The half-Cauchy distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from . import _beliefs, constraints
from ._bijector import Unconstrainable
from ._core import Family
from ._distribution import validates
from ._parameters import read_only

if TYPE_CHECKING:
    from ._types import Array, ArrayLike, DTypeLike


class HalfCauchy(Unconstrainable):
    """The size of a Cauchy variate centred on 0: the usual weak prior for a scale.

    Its density is 2 / (π s (1 + (x/s)²)) on x ≥ 0. Below 0, ``log_prob`` is −inf, with no error.

    Args:
        scale: s, which is also the median. Positive and finite.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if ``scale`` is.

    >>> float(HalfCauchy(2.5).cdf(2.5))
    0.5
    """

    has_rsample = True
    _support = constraints.nonnegative
    _names = ("scale",)

    def __init__(
        self, scale: ArrayLike, validate_args: bool | None = None, *, dtype: DTypeLike | None = None
    ) -> None:
        self._core = Family.half_cauchy(scale, dtype)
        self._validate = validate_args is None or validates(validate_args)

    @classmethod
    def from_quantile(
        cls,
        upper: ArrayLike,
        mass: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The distribution with P(x < ``upper``) = ``mass``.

        >>> round(float(HalfCauchy.from_quantile(10.0, 0.9).cdf(10.0)), 12)
        0.9
        """
        upper, mass = _beliefs.belief("upper", upper, np.inf, mass)
        with np.errstate(over="ignore", under="ignore"):  # The constructor refuses those by name.
            scale = upper / HalfCauchy(1.0).icdf(mass)
        return cls(scale, validate_args, dtype=dtype)

    @property
    def scale(self) -> Array:
        """s, read-only."""
        return read_only(self._core.parameter)

    def cdf(self, value: ArrayLike) -> Array:
        """P(X ≤ value)."""
        return self._core.curve("cdf", value)

    def sf(self, value: ArrayLike) -> Array:
        """P(X > value), accurate far into the tail."""
        return self._core.curve("sf", value)

    def icdf(self, value: ArrayLike) -> Array:
        """The inverse of `cdf`. A probability outside [0, 1] gives NaN."""
        return self._core.curve("icdf", value)

    def isf(self, value: ArrayLike) -> Array:
        """The inverse of `sf`. A probability outside [0, 1] gives NaN."""
        return self._core.curve("isf", value)
