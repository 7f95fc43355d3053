"""The half-normal distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .base import ScaleDistribution

if TYPE_CHECKING:
    from ..._types import Array, ArrayLike, DTypeLike


class HalfNormal(ScaleDistribution):
    """The size of a normal variate centred on 0: a prior for a scale that rules out huge ones.

    Its density is √(2/π) exp(−(x/s)²/2) / s on x ≥ 0.

    Args:
        scale: s, the standard deviation of that normal. Positive and finite. Its last axis runs
            over the variables, whose names are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if ``scale`` is.

    >>> round(float(HalfNormal(2.0).cdf(2.0)), 4)
    0.6827
    """

    _family = "HalfNormal"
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

        >>> round(float(HalfNormal.from_quantile(10.0, 0.9).cdf(10.0)), 12)
        0.9
        """
        return cls._with_quantile(upper, mass, validate_args, dtype)

    @property
    def scale(self) -> Array:
        """s, read-only."""
        return self._core.parameter("scale")
