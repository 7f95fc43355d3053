"""What the laws of one positive number share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ... import constraints
from ..._core import can_read, scales_or_rates
from ..._data import alignment
from .. import beliefs
from ..base import own_class
from ..bijector import Unconstrainable

if TYPE_CHECKING:
    from ..._data.alignment import Labelling
    from ..._data.axes import Axis
    from ..._types import Array, ArrayLike, DTypeLike


class ScaleDistribution(Unconstrainable):
    """A law of one positive number, which can also be the prior of a covariance's σ.

    The last axis of its batch runs over the variables.
    """

    has_rsample = True
    _support = constraints.nonnegative
    _value_rank = 1
    _ranks: ClassVar = dict.fromkeys(("df", "loc", "scale", "rate", "scale_prior"), 1)

    @classmethod
    def _with_quantile(
        cls,
        upper: ArrayLike,
        mass: ArrayLike,
        validate_args: bool | None,
        dtype: DTypeLike | None,
        **shapes: ArrayLike,
    ) -> Self:
        """The law with P(x < upper) = mass. It has these `shapes`, and then a scale or a rate."""
        (upper, mass, *others), labelling = beliefs.aligned(1, upper=upper, mass=mass, **shapes)
        make: Any = cls
        last = scales_or_rates(make(*others, 1.0, dtype=np.float64)._core, upper, mass)
        dist: Self = make(*others, last, validate_args, dtype=dtype)
        dist._keep_labels(labelling)
        return dist

    def _stray_argument(self) -> str:
        """What to tell someone who passes a location, as SciPy's laws take."""
        return f": {self._law} takes only {' and '.join(self._names)}, and no location"

    def _parameters(self) -> dict[str, Array]:
        return {name: self._core.parameter(name) for name in self._names}

    def _batch_axes(self, labelling: Labelling) -> tuple[Axis, ...]:
        return *labelling.batch, labelling.variables

    def _like(self, *parameters: ArrayLike, dtype: DTypeLike | None = None) -> ScaleDistribution:
        """This law with other parameters, and no labels."""
        dist: ScaleDistribution = own_class(self)(*parameters, dtype=dtype)
        return dist

    def _in_dtype(self, dtype: DTypeLike) -> ScaleDistribution:
        converted = self._like(*self._parameters().values(), dtype=dtype)
        converted._labelling, converted._moved = self._labelling, self._moved
        return converted

    def _reordered(self, order: Array) -> ScaleDistribution:
        def reordered(parameter: Array) -> Array:
            is_shared = parameter.shape[-1:] in ((), (1,))
            return parameter if is_shared else alignment.reordered(parameter, {-1: order})

        return self._like(*map(reordered, self._parameters().values()))

    def _curve(self, name: str, value: ArrayLike) -> Array:
        return self._core.curve(name, value if can_read(value) else self._aligned(value).array)

    def cdf(self, value: ArrayLike) -> Array:
        """P(X ≤ value)."""
        return self._curve("cdf", value)

    def sf(self, value: ArrayLike) -> Array:
        """P(X > value), accurate far into the tail."""
        return self._curve("sf", value)

    def icdf(self, value: ArrayLike) -> Array:
        """The inverse of `cdf`. A probability outside [0, 1] gives NaN."""
        return self._curve("icdf", value)

    def isf(self, value: ArrayLike) -> Array:
        """The inverse of `sf`. A probability outside [0, 1] gives NaN."""
        return self._curve("isf", value)
