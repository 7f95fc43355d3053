"""Differentiable stand-ins for one-hot choices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _inputs, _labels, constraints
from ._categorical import OverCategories, given
from ._core import Family
from ._distribution import validates
from ._labels import PLAIN, UNLABELLED
from ._parameters import choose_dtype, read_only

if TYPE_CHECKING:
    from ._types import Array, ArrayLike, DTypeLike, Shape

_HALF, _SINGLE, _DOUBLE = map(np.dtype, (np.float16, np.float32, np.float64))

# A draw holds gap + Gumbel noise for a logit that is `gap` below the largest of its row, and the
# density depends on the noise alone. Up to these gaps, rounding leaves that right to about 2⁻¹⁰.
# In float16 no useful gap does, so its limit only catches masks.
_WIDEST_GAP = {_HALF: 2.0**6, _SINGLE: 2.0**14, _DOUBLE: 2.0**43}


class _Relaxed(OverCategories):
    has_rsample = True
    _value_rank = 1
    #: The dtypes of values that have been found to need no check beyond the core's.
    _safe_dtypes: tuple[np.dtype[Any], ...] = ()

    def __init__(
        self,
        temperature: ArrayLike,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        name, weights = given(probs, logits)
        labelling = UNLABELLED
        if type(weights) not in PLAIN:
            weights, labelling, _ = _labels.align(name, weights, 1)
        if type(temperature) not in PLAIN:
            temperature, labelling, _ = _labels.align("temperature", temperature, 0, labelling)
        if isinstance(temperature, np.ndarray) and temperature.ndim > 1:
            _refuse_column_of_temperatures(temperature.shape, name, np.shape(weights))
        self._build(temperature, name, weights, validate_args, dtype)
        if labelling is not UNLABELLED:
            self._keep_labels(labelling, *self.event_shape)

    def _build(
        self,
        temperature: ArrayLike,
        name: str,
        weights: ArrayLike,
        validate_args: bool | None,
        dtype: DTypeLike | None,
    ) -> None:
        dtype = choose_dtype(dtype, temperature=temperature, **{name: weights})
        self._categorical = Family.categorical(False, name, weights, dtype)
        log_space = self._support is constraints.log_simplex
        self._core = Family.relaxed(self._categorical, log_space, temperature, dtype)
        self._names, self._tables = ("temperature", name), {}
        self._validate = validate_args is None or validates(validate_args)

    def _rebuild(self, **arguments: Any) -> None:
        # In a pickle, a column of temperatures is not ambiguous: it broadcasts with the batch.
        name, weights = given(arguments.get("probs"), arguments.get("logits"))
        self._build(
            arguments["temperature"], name, weights, arguments["validate_args"], arguments["dtype"]
        )

    def log_prob(self, value: ArrayLike) -> Array:
        """The log-density of each value."""
        if type(value) is not np.ndarray or value.dtype not in self._safe_dtypes:
            value = self._with_density(value)
        return self._core.density(value, self._validate, True)

    def prob(self, value: ArrayLike) -> Array:
        """The density of each value."""
        if type(value) is not np.ndarray or value.dtype not in self._safe_dtypes:
            value = self._with_density(value)
        return self._core.density(value, self._validate, False)

    def _gradients(self, value: ArrayLike) -> dict[str, Array]:
        return super()._gradients(self._with_density(value))

    def _with_density(self, value: ArrayLike) -> ArrayLike:
        """The aligned value, unless rounding to its dtype, or to ours, has cost it its density."""
        value = self._aligned(value).array
        if value.dtype in self._safe_dtypes:
            return value
        rounded_to = self.dtype
        if value.dtype.kind == "f" and value.itemsize < rounded_to.itemsize:
            rounded_to = _SINGLE if value.itemsize == _SINGLE.itemsize else _HALF
        if "logits" in self._names:
            _refuse_finite_masks(self._categorical.parameter, rounded_to)
        if rounded_to != self.dtype and self._support is constraints.simplex:
            self._refuse_underflow(value, rounded_to)
        else:
            self._safe_dtypes = (*self._safe_dtypes, value.dtype)
        return value

    def _refuse_underflow(self, value: Array, dtype: np.dtype[Any]) -> None:
        """The core knows only where the distribution's own dtype underflows."""
        tiny, weights = np.finfo(dtype).tiny, self._categorical.parameter
        if value.shape[-1:] != self.event_shape or not _broadcast(value.shape, weights.shape):
            return  # The core refuses its shape.
        if value.min(initial=1) > tiny:
            return
        masked = -np.inf if "logits" in self._names else 0
        values, weights = np.broadcast_arrays(value, weights)

        def lost(at: Any) -> Array:
            underflowed: Array = (values[at] >= 0) & (values[at] <= tiny) & (weights[at] > masked)
            return underflowed

        if any(lost(slab).any() for slab in _inputs.slabs(values.shape)):
            # An axis that was broadcast has only the index 0.
            at = _inputs.first(lost(...))[values.ndim - value.ndim :]
            index = tuple(i % length for i, length in zip(at, value.shape, strict=True))
            raise ValueError(
                f"{_inputs.place('value', index)} is {value[index]!s}: it has underflowed in "
                f"{dtype} and lost its density; ExpRelaxedCategorical works in log space, where "
                "that does not happen"
            )

    @property
    def temperature(self) -> Array:
        """τ, read-only."""
        return read_only(self._core.parameter)


class RelaxedOneHotCategorical(_Relaxed):
    """The Concrete, or Gumbel-softmax, distribution: softmax((logits + Gumbel noise) / τ).

    A masked category is exactly 0, and the density is over all but one of the others. Cold draws
    underflow and lose their density: ``log_prob`` refuses an unmasked entry at or below the
    smallest normal number of its dtype. `ExpRelaxedCategorical` has no such limit.

    Args:
        temperature: τ, positive and finite. It broadcasts with the batch shape, so logits of
            shape ``(B, K)`` take shape ``(B,)``. There, ``(B, 1)`` is refused as ambiguous.
        probs: Shape ``(..., K)``. Non-negative, and normalised for you.
        logits: In place of ``probs``, their logarithms plus any constant. −inf masks a category.
            ``log_prob`` refuses a finite mask that is too large for the dtype, such as −1e9 in
            float32.
        validate_args: ``False`` skips the check that values are on the simplex.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> float(RelaxedOneHotCategorical(0.5, [0.0, 0.4, 0.6]).sample()[0])
    0.0
    """

    _support = constraints.simplex


class ExpRelaxedCategorical(_Relaxed):
    """The logarithm of a `RelaxedOneHotCategorical`, exact at any temperature.

    It takes the same arguments. A masked category is −inf.
    """

    _support = constraints.log_simplex


def _broadcast(first: Shape, second: Shape) -> bool:
    """Whether two shapes broadcast."""
    return all(m == n or 1 in (m, n) for m, n in zip(first[::-1], second[::-1], strict=False))


def _refuse_column_of_temperatures(temperatures: Shape, name: str, weights: Shape) -> None:
    """PyTorch reads (B, 1) beside (B, K) as one for each row, and broadcasting as B for each."""
    is_column = len(temperatures) == len(weights) and temperatures[-1] == 1
    several_of_each = math.prod(temperatures) > 1 and math.prod(weights[:-1]) > 1
    if is_column and several_of_each and _broadcast(temperatures, weights):
        raise ValueError(
            f"temperature has shape {temperatures} and {name} has shape {weights}, which is "
            "ambiguous. For one temperature in each row, pass temperature[..., 0]. For every "
            f"temperature with every row, pass {name}[None]"
        )


def _refuse_finite_masks(logits: Array, dtype: np.dtype[Any]) -> None:
    logits, widest = _inputs.distinct(logits, 1), _WIDEST_GAP[dtype]
    # Few batches have such a gap even between rows, and that is far quicker to rule out.
    slabs = [logits[slab] for slab in _inputs.slabs(logits.shape) if logits.size]
    floor = max((float(slab.max()) for slab in slabs), default=0) - widest
    if not any(slab.min() < floor and _finite_below(slab, floor).any() for slab in slabs):
        return
    lost = _finite_below(logits, logits.max(axis=-1, keepdims=True) - widest)
    if lost.any():
        index = _inputs.first(lost)
        raise ValueError(
            f"{_inputs.place('logits', index)} is {logits[index]!s}, which is more than "
            f"{widest:,.0f} below the largest of its row, so that draws in {dtype} lose their "
            "density: mask a category with -inf"
        )


def _finite_below(logits: Array, floor: Array | float) -> Array:
    below: Array = (logits < floor) & (logits > -np.inf)
    return below
