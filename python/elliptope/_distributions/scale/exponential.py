"""The exponential distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .base import ScaleDistribution

if TYPE_CHECKING:
    from ..._types import Array, ArrayLike, DTypeLike


class Exponential(ScaleDistribution):
    """The exponential distribution: a prior for a scale of which only the mean is known.

    Its density is λ exp(−λx) on x ≥ 0.

    Args:
        rate: λ, which is one over the mean. Positive and finite. Its last axis runs over the
            variables, whose names are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if ``rate`` is.

    >>> float(Exponential(4.0).mean)
    0.25
    """

    _family = "Exponential"
    _names = ("rate",)

    def __init__(
        self, rate: ArrayLike, validate_args: bool | None = None, *, dtype: DTypeLike | None = None
    ) -> None:
        self._build({"rate": rate}, validate_args, dtype)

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

        >>> round(float(Exponential.from_quantile(10.0, 0.9).cdf(10.0)), 12)
        0.9
        """
        return cls._with_quantile(upper, mass, validate_args, dtype)

    @property
    def rate(self) -> Array:
        """λ, read-only."""
        return self._core.parameter("rate")
