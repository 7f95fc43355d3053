"""What the distributions of one positive number share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ... import constraints
from ..._core import can_read, scales_or_rates
from ..._data import alignment, inputs
from ..._data.axes import library_of
from .. import beliefs
from ..base import own_class
from ..bijector import Unconstrainable

if TYPE_CHECKING:
    from ..._data.alignment import Labelling
    from ..._data.axes import Axis
    from ..._types import Array, ArrayLike, DTypeLike


class ScaleDistribution(Unconstrainable):
    """A distribution of one positive number, which can also be the prior of a covariance's σ.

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
        """The one with P(x < upper) = mass. It has these `shapes`, and then a scale or a rate."""
        (upper, mass, *others), labelling = beliefs.aligned(1, upper=upper, mass=mass, **shapes)
        make: Any = cls
        last = scales_or_rates(make(*others, 1.0, dtype=np.float64)._core, upper, mass)
        dist: Self = make(*others, last, validate_args, dtype=dtype)
        dist._keep_labels(labelling)
        return dist

    def _stray_argument(self) -> str:
        """What to tell someone who passes a location, as SciPy takes."""
        return f": {self._family} takes only {' and '.join(self._names)}, and no location"

    def _parameters(self) -> dict[str, Array]:
        return {name: self._core.parameter(name) for name in self._names}

    def _batch_axes(self, labelling: Labelling) -> tuple[Axis, ...]:
        return *labelling.batch, labelling.variables

    def _like(self, *parameters: ArrayLike, dtype: DTypeLike | None = None) -> ScaleDistribution:
        """This distribution with other parameters, and no labels."""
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

    def _aligned_density(self, value: ArrayLike, log: bool) -> Any:
        value = inputs.computed(value)
        result = super()._aligned_density(value, log)
        # The sum of a table would not be one number.
        return (
            alignment.labelled_like(value, result, self._labelling) if result.ndim == 1 else result
        )

    def _curve(self, name: str, value: ArrayLike) -> Any:
        if can_read(value):
            return self._core.curve(name, value)
        value = inputs.computed(value)
        array, _, restore = self._aligned(value)
        if restore and library_of(alignment.first_array([value])) in ("polars", "pyarrow"):
            raise ValueError(
                "value has its columns in another order than dist.labels, and the result would "
                "have no names to show that: pass value.select(list(dist.labels))"
            )
        return alignment.labelled_like(value, self._core.curve(name, array), self._labelling)

    def cdf(self, value: ArrayLike) -> Array:
        """P(X ≤ value), in the order of `labels`.

        If there are any, a labelled pandas or xarray value gives a labelled result, as it does for
        the other three curves.
        """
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
