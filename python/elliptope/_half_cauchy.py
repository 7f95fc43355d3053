"""The half-Cauchy distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from . import _beliefs, _labels, constraints
from ._bijector import Unconstrainable
from ._core import Family
from ._distribution import validates
from ._labels import PLAIN, UNLABELLED
from ._parameters import read_only

if TYPE_CHECKING:
    from ._labels import Axis, Labelling
    from ._types import Array, ArrayLike, DTypeLike

_NO_LOCATION = ": a half-Cauchy has one parameter, its scale, and no location"


class HalfCauchy(Unconstrainable):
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

    has_rsample = True
    _support = constraints.nonnegative
    _names = ("scale",)
    _value_rank = 1

    def __init__(
        self, scale: ArrayLike, validate_args: bool | None = None, *, dtype: DTypeLike | None = None
    ) -> None:
        self._validate = validate_args is None or validates(validate_args, _NO_LOCATION)
        if type(scale) in PLAIN:
            self._core = Family.half_cauchy(scale, dtype)
        else:
            scale, labelling, _ = _labels.align("scale", scale, 1)
            self._core = Family.half_cauchy(scale, dtype)
            self._keep_labels(labelling)

    def _keep_labels(self, labelling: Labelling, count: int = 0) -> None:
        # The variables are the last axis of the batch.
        if labelling is not UNLABELLED:
            self._labelling = labelling.kept(self.batch_shape)

    def _batch_axes(self, labelling: Labelling) -> tuple[Axis, ...]:
        return *labelling.batch, labelling.variables

    def _reordered(self, order: Array) -> HalfCauchy:
        return HalfCauchy(_labels.reordered(self._core.parameter, {-1: order}))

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
        upper, mass, labelling = _beliefs.belief("upper", upper, np.inf, mass, rank=1)
        with np.errstate(over="ignore", under="ignore"):  # The constructor refuses those by name.
            scale = upper / HalfCauchy(1.0).icdf(mass)
        dist = cls(scale, validate_args, dtype=dtype)
        dist._keep_labels(labelling)
        return dist

    @property
    def scale(self) -> Array:
        """s, read-only."""
        return read_only(self._core.parameter)

    def cdf(self, value: ArrayLike) -> Array:
        """P(X ≤ value)."""
        if type(value) not in PLAIN:
            value = self._aligned(value).array
        return self._core.curve("cdf", value)

    def sf(self, value: ArrayLike) -> Array:
        """P(X > value), accurate far into the tail."""
        if type(value) not in PLAIN:
            value = self._aligned(value).array
        return self._core.curve("sf", value)

    def icdf(self, value: ArrayLike) -> Array:
        """The inverse of `cdf`. A probability outside [0, 1] gives NaN."""
        if type(value) not in PLAIN:
            value = self._aligned(value).array
        return self._core.curve("icdf", value)

    def isf(self, value: ArrayLike) -> Array:
        """The inverse of `sf`. A probability outside [0, 1] gives NaN."""
        if type(value) not in PLAIN:
            value = self._aligned(value).array
        return self._core.curve("isf", value)
