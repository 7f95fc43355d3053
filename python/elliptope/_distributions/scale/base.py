"""What the laws of one positive number share."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ... import constraints
from ..._core import can_read, in_default_float_mode
from ..._data import alignment
from ..._extras import needs
from .. import beliefs
from ..base import own_class
from ..bijector import Unconstrainable

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..._data.alignment import Labelling
    from ..._data.axes import Axis
    from ..._types import Array, ArrayLike, DTypeLike, Shape

#: The numbers that a special function gets at once. SciPy is deaf to Ctrl-C until it returns.
_BLOCK = 4096


class ScaleDistribution(Unconstrainable):
    """A law of one positive number, which can also be the prior of a covariance's σ.

    The last axis of its batch runs over the variables.
    """

    has_rsample = True
    _support = constraints.nonnegative
    _value_rank = 1
    _ranks: ClassVar = dict.fromkeys(("df", "loc", "scale", "rate", "scale_prior"), 1)
    #: P(X > x) if `upper`, else P(X ≤ x), of `(upper, x, *parameters)`. The arrays are float64
    #: vectors of one length, and x is not negative.
    _probability: ClassVar[Callable[..., Array]]
    #: Its inverse, of `(upper, p, *parameters)`, where p is from 0 to 1 or NaN.
    _quantile: ClassVar[Callable[..., Array]]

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
        upper, mass, labelling = beliefs.belief("upper", upper, np.inf, mass, rank=1)
        for name, value in shapes.items():
            if not can_read(value):
                shapes[name], labelling, _ = alignment.align(name, value, 1, labelling)
            _broadcast(name, np.shape(shapes[name]), upper.shape)
        make: Any = cls
        quantile = make(*shapes.values(), 1.0, dtype=np.float64).icdf(mass)
        ratio = (quantile, upper) if cls._names[-1] == "rate" else (upper, quantile)
        with np.errstate(all="ignore"):  # The constructor refuses 0 and inf by name.
            solution = in_default_float_mode(partial(np.divide, *ratio))
        # An array is float64 even if it has no axes, whatever the shapes are.
        dist: Self = make(*shapes.values(), np.asarray(solution), validate_args, dtype=dtype)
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
        array = np.asarray(value) if can_read(value) else self._aligned(value).array
        is_double = array.dtype == np.float64 and type(value) not in (float, int)
        shape = _broadcast("value", array.shape, self.batch_shape)
        out = np.empty(shape, np.float64 if is_double else self.dtype)
        with np.errstate(all="ignore"):
            in_default_float_mode(partial(self._write_curve, name, array, out))
        return out if out.ndim else out[()]

    def _write_curve(self, name: str, value: Array, out: Array) -> None:
        law, upper = type(self), name.endswith("sf")
        inputs = [value, *self._parameters().values()]
        modes: Any = [["writeonly"]] + [["readonly"]] * len(inputs)
        with np.nditer(
            [out, *inputs],
            ["buffered", "external_loop", "zerosize_ok", "refs_ok"],
            modes,
            [np.float64] * len(modes),
            casting="unsafe",
            buffersize=_BLOCK,
        ) as blocks:
            for result, x, *parameters in blocks:
                if name in ("cdf", "sf"):
                    result[...] = law._probability(upper, np.where(x <= 0, 0.0, x), *parameters)
                else:
                    p = np.where((x >= 0) & (x <= 1), abs(x), np.nan)
                    result[...] = law._quantile(upper, p, *parameters)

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


def _broadcast(name: str, shape: Shape, batch: Shape) -> Shape:
    try:
        return np.broadcast_shapes(shape, batch)
    except ValueError:
        message = f"{name} has shape {shape}, but its batch axes must broadcast with {batch}"
        raise ValueError(message) from None


def special() -> Any:
    """SciPy's special functions."""
    with needs("this law's distribution function", "scipy"):
        from scipy import special
    return special
