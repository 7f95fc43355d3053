"""The half-Student-t distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .base import ScaleDistribution

if TYPE_CHECKING:
    from ..._types import Array, ArrayLike, DTypeLike


class HalfStudentT(ScaleDistribution):
    """The size of a Student-t variate centred on 0: between a half-Cauchy and a half-normal.

    Its density is proportional to (1 + (x/s)²/ν)^(−(ν + 1)/2) on x ≥ 0, and its moments of order ν
    and above are infinite.

    Args:
        df: ν, the degrees of freedom. Positive and finite.
        scale: s, positive and finite. The last axis of both runs over the variables, whose names
            are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> round(float(HalfStudentT(1.0, 2.5).cdf(2.5)), 12)
    0.5
    """

    _family = "HalfStudentT"
    _names = ("df", "scale")

    def __init__(
        self,
        df: ArrayLike,
        scale: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build({"df": df, "scale": scale}, validate_args, dtype)

    @classmethod
    def from_quantile(
        cls,
        upper: ArrayLike,
        mass: ArrayLike,
        validate_args: bool | None = None,
        *,
        df: ArrayLike,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The distribution with ``df`` degrees of freedom and P(x < ``upper``) = ``mass``.

        >>> round(float(HalfStudentT.from_quantile(10.0, 0.9, df=3).cdf(10.0)), 12)
        0.9
        """
        return cls._with_quantile(upper, mass, validate_args, dtype, df=df)

    @property
    def df(self) -> Array:
        """ν, read-only."""
        return self._core.parameter("df")

    @property
    def scale(self) -> Array:
        """s, read-only."""
        return self._core.parameter("scale")
