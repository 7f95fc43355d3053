"""Choosing a distribution's dtype, and taking private copies of its parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from . import _inputs

if TYPE_CHECKING:
    from ._types import Array, ArrayLike, DTypeLike

_POSITIVE = ("scale", "concentration", "temperature")
_PER_CATEGORY = ("probs", "logits")
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def choose_dtype(dtype: DTypeLike | None, **given: ArrayLike) -> np.dtype[Any]:
    """``dtype`` if there is one, or else float32 if all the array parameters are."""
    if dtype is not None:
        return _float_dtype(dtype)
    # Python numbers have no dtype of their own.
    types = {
        (value if _is_float_array(value) else _inputs.real(name, value)).dtype.type
        for name, value in given.items()
        if type(value) not in (int, float, bool)
    }
    return _SINGLE if types == {np.float32} else _DOUBLE


def _is_float_array(value: Any) -> TypeGuard[Array]:
    return type(value) is np.ndarray and value.dtype.kind == "f"


def _float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        chosen = np.dtype(np.dtype(dtype).type)
    except (TypeError, SyntaxError):
        raise TypeError(f"dtype is {dtype!r}, but must be float32 or float64") from None
    if chosen not in (_SINGLE, _DOUBLE):
        raise ValueError(f"dtype is {chosen}, but must be float32 or float64")
    return chosen


def private(name: str, value: ArrayLike, dtype: DTypeLike | None) -> Array:
    """A copy that the core can share. It asks for one unless it can copy ``value`` itself."""
    array, event_rank = _inputs.real(name, value), int(name in _PER_CATEGORY)
    chosen = choose_dtype(dtype, **{name: array})
    if event_rank and array.ndim:
        _inputs.categories(array.shape[-1])
    if 0 not in array.strides:
        return rounded(name, array, chosen)
    copy = rounded(name, _inputs.distinct(array, event_rank), chosen)
    return np.broadcast_to(read_only(copy), array.shape)


def rounded(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """A copy in ``dtype``, unless that turns a number into inf, or into a 0 that is not allowed."""

    def lost(before: Array, after: Array) -> Array:
        overflowed: Array = np.isinf(after) & np.isfinite(before)
        return overflowed | (after == 0) & (before > 0) if name in _POSITIVE else overflowed

    copy = _inputs.cast(array, dtype)
    narrowed = array.dtype.kind == "f" and array.itemsize > dtype.itemsize
    if narrowed and any(lost(array[at], copy[at]).any() for at in _inputs.slabs(array.shape)):
        index = _inputs.first(lost(array, copy))
        raise ValueError(
            f"{_inputs.place(name, index)} is {array[index]!s}, which is {copy[index]} in {dtype}"
        )
    return copy


def read_only(array: Array) -> Array:
    """A read-only view of an array that no user holds."""
    array.setflags(write=False)
    return array.view()
