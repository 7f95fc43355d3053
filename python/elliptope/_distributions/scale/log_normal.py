"""The log-normal distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ... import constraints
from .base import ScaleDistribution

if TYPE_CHECKING:
    from ..._types import Array, ArrayLike, DTypeLike


class LogNormal(ScaleDistribution):
    """A positive x whose logarithm is normal: a prior for a scale known to within a factor.

    Its density is exp(−(ln x − μ)²/(2s²)) / (x s √(2π)) on x > 0.

    Args:
        loc: μ, the mean of ln x, so that the median is exp μ. Finite.
        scale: s, the standard deviation of ln x. Positive and finite. The last axis of both runs
            over the variables, whose names are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> float(LogNormal(0.0, 0.5).cdf(1.0))
    0.5
    """

    _family = "LogNormal"
    _names = ("loc", "scale")
    _support = constraints.positive

    def __init__(
        self,
        loc: ArrayLike,
        scale: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build({"loc": loc, "scale": scale}, validate_args, dtype)

    @property
    def loc(self) -> Array:
        """μ, read-only."""
        return self._core.parameter("loc")

    @property
    def scale(self) -> Array:
        """s, read-only."""
        return self._core.parameter("scale")

    def _stray_argument(self) -> str:
        return ": LogNormal takes only the mean and the standard deviation of ln x"
