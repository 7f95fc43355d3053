"""Choosing a distribution's dtype, and taking private copies of its parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _inputs

if TYPE_CHECKING:
    from ._types import Array, ArrayLike, DTypeLike

_POSITIVE = ("scale", "concentration", "temperature")
_PER_CATEGORY = ("probs", "logits")
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def parameters(dtype: DTypeLike | None, **given: ArrayLike) -> list[Array]:
    """Read-only copies of the parameters, in one dtype."""
    if dtype is None and len(given) == 1:
        # The usual case, for which the general path would cost more than a small call does.
        [value] = given.values()
        if type(value) is float:
            return [read_only(np.array(value))]
        if type(value) is np.ndarray and _is_clean(value):
            return [read_only(_core.copy(value))]
    arrays = {name: _inputs.real(name, value) for name, value in given.items()}
    if dtype is None:
        # Python numbers have no dtype of their own.
        types = {
            arrays[name].dtype.type for name in given if type(given[name]) not in (int, float, bool)
        }
        dtype = _SINGLE if types == {np.float32} else _DOUBLE
    chosen = _float_dtype(dtype)
    return [_frozen(name, array, chosen) for name, array in arrays.items()]


def _is_clean(array: Array) -> bool:
    native = array.dtype is _DOUBLE or array.dtype is _SINGLE
    return native and array.flags.c_contiguous and 1 < array.size <= _core.MAX_CATEGORIES


def _float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        chosen = np.dtype(np.dtype(dtype).type)
    except (TypeError, SyntaxError):
        raise TypeError(f"dtype is {dtype!r}, but must be float32 or float64") from None
    if chosen not in (_SINGLE, _DOUBLE):
        raise ValueError(f"dtype is {chosen}, but must be float32 or float64")
    return chosen


def _frozen(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    event_rank = int(name in _PER_CATEGORY)
    if event_rank and array.ndim:
        _inputs.categories(array.shape[-1])
    stored = _inputs.distinct(array, event_rank) if 0 in array.strides else array
    if stored.dtype != dtype:
        copy = rounded(name, stored, dtype)
    else:
        copy = _core.copy(stored) if stored.ndim else stored.copy()
    if copy.shape == array.shape:
        return read_only(copy)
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
    """A read-only view of an array that nothing else holds."""
    array.setflags(write=False)
    return array.view()
