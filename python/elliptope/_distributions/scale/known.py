"""Known standard deviations, in the place of a covariance's scale prior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .base import ScaleDistribution

if TYPE_CHECKING:
    from ..._types import ArrayLike, DTypeLike

_CHOICES = (
    "an elliptope distribution of one positive number, such as HalfNormal(1.0) or "
    "HalfCauchy(2.5), or an array of known standard deviations, such as [0.2, 0.3]"
)


class KnownScales(ScaleDistribution):
    """A point mass at its parameter. A covariance shows its users only that array."""

    _family = "known standard deviations"
    _names = ("scale_prior",)

    def __init__(self, sigma: ArrayLike, *, dtype: DTypeLike | None = None) -> None:
        self._build({"scale_prior": sigma}, None, dtype)

    def _like(self, *parameters: ArrayLike, dtype: DTypeLike | None = None) -> KnownScales:
        return KnownScales(parameters[0], dtype=dtype)

    @classmethod
    def of(cls, argument: Any) -> KnownScales:
        """A lone number is refused, since it could as well be meant as the scale of a prior."""
        if not isinstance(argument, list | tuple) and np.ndim(argument) == 0:
            raise TypeError(f"scale_prior is {argument!r}, but must be {_CHOICES}")
        return cls(argument)
