"""The half-Cauchy distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .base import ScaleDistribution

if TYPE_CHECKING:
    from ..._types import Array, ArrayLike, DTypeLike


class HalfCauchy(ScaleDistribution):
    """The size of a Cauchy variate centred on 0: the usual weak prior for a scale.

    Its density is 2 / (π s (1 + (x/s)²)) on x ≥ 0. Below 0, ``log_prob`` is −inf, with no error.

    Args:
        scale: s, which is also the median. Positive and finite. Its last axis runs over the
            variables, whose names are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if ``scale`` is.

    >>> float(HalfCauchy(2.5).cdf(2.5))
    0.5
    """

    _family = "HalfCauchy"
    _names = ("scale",)

    def __init__(
        self, scale: ArrayLike, validate_args: bool | None = None, *, dtype: DTypeLike | None = None
    ) -> None:
        self._build({"scale": scale}, validate_args, dtype)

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
        return cls._with_quantile(upper, mass, validate_args, dtype)

    @property
    def scale(self) -> Array:
        """s, read-only."""
        return self._core.parameter("scale")
