"""Arguments as users hold them, turned into what the core reads, or refused by name."""

from __future__ import annotations

import contextlib
import math
import numbers
import operator
import os
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import can_read, in_default_float_mode
from .._core import integer as integer
from .._core import require_square as require_square
from . import columns

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._types import Array, Rng, Shape

_KINDS = {"c": "complex", "U": "text", "T": "text", "S": "text", "M": "a date", "m": "a duration"}
NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64})
MAX_AXES = 64
_SLAB = 1 << 20


def place(name: str, index: Any) -> str:
    """Name an element of an argument, as in ``scale[2, 0]``."""
    return f"{name}{[int(i) for i in index]}" if len(index) else name


def first(where: Any) -> Shape:
    """The index of the first true element."""
    return tuple(map(int, np.unravel_index(np.argmax(where), np.shape(where))))


def _first_masked(value: Any, masked_array: type[np.ma.MaskedArray[Any, Any]]) -> Shape | None:
    # np.asarray drops the masks of arrays inside lists.
    if isinstance(value, (list, tuple)):
        if not NUMBERS.issuperset(map(type, value)):
            for i, item in enumerate(value):
                if (index := _first_masked(item, masked_array)) is not None:
                    return (i, *index)
    elif isinstance(value, masked_array) and np.ma.is_masked(value):
        return first(np.ma.getmaskarray(value))
    return None


def _too_large(name: str, index: Shape) -> ValueError:
    return ValueError(f"{place(name, index)} is too large for float64")


def computed(value: Any) -> Any:
    """The array or table that a Dask collection or a column of structs stands for.

    It has the mask or labels that `np.asarray` would drop.
    """
    is_lazy = "dask" in sys.modules and hasattr(value, "__dask_graph__")
    return value.compute() if is_lazy else columns.unnested(value)


def _unmasked(name: str, value: Any) -> Array:
    """`np.asarray`, but for the masks that it would drop."""
    masks = sys.modules.get("numpy.ma")
    try:
        if not isinstance(value, (list, tuple)):
            value = np.asanyarray(value)
        index = _first_masked(value, masks.MaskedArray) if masks else None
        if index is None:
            return np.asarray(value)
    except RecursionError:
        raise ValueError(f"{name} is not an array of numbers: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from None
    raise ValueError(f"{place(name, index)} is masked: fill or drop masked elements first")


def real(name: str, value: Any) -> Array:
    """A plain array of bools, integers or floats, which the core can read."""
    if type(value) is np.ndarray or type(value) is float:
        array = np.asarray(value)
    elif isinstance(value, (list, tuple)):
        array = _unmasked(name, value)
    elif named := columns.to_read_singly(value := computed(value)):
        array = np.moveaxis(
            np.stack([real(f"{name}[{key!r}]", column) for key, column in named]), 0, 1
        )
    else:
        array = _unmasked(name, columns.with_nan(value))
    if array.dtype.kind in "biuf":
        if array.itemsize > 8:
            sizes = abs(distinct(array, 0))
            if (beyond := (sizes > sys.float_info.max) & (sizes < np.inf)).any():
                raise _too_large(name, first(beyond))
            return _cast(array, np.dtype(np.float64))
        return array if can_read(array) else _cast(array, array.dtype.newbyteorder("="))
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # Such as bfloat16.
        return _cast(array, np.dtype(np.float32))
    if not array.size and array.dtype.kind in _KINDS:
        raise TypeError(f"{name} is {_KINDS[array.dtype.kind]}: it must be real numbers")
    return _unboxed(name, np.asarray(value, object) if isinstance(value, list | tuple) else array)


def number(name: str, value: Any) -> float:
    """One real number."""
    if (array := real(name, value)).ndim:
        raise ValueError(f"{name} has shape {array.shape}, but must be one number")
    return float(array)


def _unboxed(name: str, elements: Array) -> Array:
    """An array of any objects as float64, if they all are real numbers."""
    if NUMBERS.issuperset(map(type, elements.flat)):
        with contextlib.suppress(OverflowError):
            return elements.astype(np.float64)
    result = np.empty(elements.shape)
    for index, element in np.ndenumerate(elements):
        kind = _KINDS.get(np.asarray(element).dtype.kind) if np.isscalar(element) else None
        if kind or not isinstance(element, numbers.Number | np.bool_):
            what = kind or f"of type {type(element).__name__}"
            raise TypeError(
                f"{place(name, index)} is {element!r}, which is {what}: it must be a real number"
            )
        try:
            result[index] = element  # type: ignore[assignment]
        except OverflowError:
            result[index] = np.inf
        if math.isinf(result[index]) and element != float(result[index]):
            raise _too_large(name, index)
    return result


def broadcastable(first: Shape, second: Shape) -> bool:
    """Whether two shapes broadcast."""
    return all(m in (1, n) or n == 1 for m, n in zip(first[::-1], second[::-1], strict=False))


def distinct(array: Array, event_rank: int) -> Array:
    """The array with each repeating batch axis cut to length 1."""
    batch_strides = array.strides[: max(array.ndim - event_rank, 0)]
    return array[(*(slice(None if stride else 1) for stride in batch_strides), ...)]


def slabs(shape: Shape) -> Iterator[tuple[Any, ...]]:
    """Indices that cover an array in pieces. NumPy is deaf to Ctrl-C until it has done one."""
    if math.prod(shape) <= _SLAB:
        yield (...,)
    elif step := _SLAB // math.prod(shape[1:]):
        yield from ((slice(i, i + step),) for i in range(0, shape[0], step))
    else:
        yield from ((i, *rest) for i in range(shape[0]) for rest in slabs(shape[1:]))


def _cast(array: Array, dtype: np.dtype[Any]) -> Array:
    """A native, aligned copy in C order, in which repeating axes still take no memory."""
    stored = distinct(array, 0)
    copy = np.empty(stored.shape, dtype)
    with np.errstate(all="ignore"):
        for slab in slabs(stored.shape):
            in_default_float_mode(partial(np.copyto, copy[slab], stored[slab], "unsafe"))
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)


class Key(bytes):
    """The 32 bytes that a call's draws are made from. As an ``rng`` it stands for itself."""


def key(rng: Rng, start: int = 0) -> Key:
    """The key of one call, which advances a generator."""
    if isinstance(rng, Key):
        return rng
    random = np.random
    if rng is None or isinstance(rng, random.Generator | random.BitGenerator | random.RandomState):
        if start:
            raise ValueError(
                f"start is {start}, so rng must be an int or a SeedSequence, not {rng!r}"
            )
        if rng is None:
            return Key(os.urandom(32))
        if isinstance(rng, random.RandomState):
            return Key(rng.bytes(32))
        bits = rng.bit_generator if isinstance(rng, random.Generator) else rng
        # Some bit generators fill only the low half of a raw word.
        return Key(bits.random_raw(8).astype("<u4").tobytes())
    with contextlib.suppress(TypeError):
        rng = operator.index(rng)  # type: ignore[arg-type]
    if isinstance(rng, int):
        if rng < 0:
            raise ValueError(f"rng is {rng}, but a seed must not be negative")
        if rng < 2**64:
            return Key(rng.to_bytes(32, "little"))
    try:
        sequence = rng if isinstance(rng, random.SeedSequence) else random.SeedSequence(rng)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise TypeError(
            f"rng is {rng!r}, but must be None, an int, a SeedSequence, a BitGenerator, "
            "a Generator or a RandomState"
        ) from None
    return Key(sequence.generate_state(8).astype("<u4").tobytes())


def seed(rng: Rng, start: int) -> int | Key | None:
    """What the core takes for one call: an int of 64 bits, a key, or ``None`` for a fresh one."""
    if (rng is None and not start) or (type(rng) is int and 0 <= rng < 2**64):
        return rng
    return key(rng, start)
