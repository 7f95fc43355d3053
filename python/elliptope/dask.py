"""Draws as lazy Dask arrays.

A chunk is one call with ``start=``, so the array equals the single call however it is cut and
wherever it is computed, and a chunk that is lost comes back the same.
"""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._core import MAX_DRAWS
from ._data import inputs
from ._distributions.base import Distribution, bytes_of_one
from ._distributions.matrix import MatrixDistribution
from ._extras import needs

with needs("elliptope.dask", "dask[array]"):
    import dask.array as da
    from dask import config
    from dask.base import tokenize
    from dask.utils import parse_bytes

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ._types import Array, ArrayLike, Rng, Shape

    Chunks = int | str | Sequence[Any] | dict[int, Any] | None
    Cuts = tuple[tuple[int, ...], ...]
    DrawRows = Callable[..., tuple[Array, Array]]

__all__ = ["sample", "sample_data", "sample_quadratic_form"]

# A quadratic form takes far more time than memory. For "auto" chunks, this share of the matrices
# behind it counts as stored, which keeps a task to a fraction of a second.
_UNSTORED_SHARE = 1 / 8
# Dask keeps the length of every chunk, and schedules a few thousand tasks a second.
_MOST_CHUNKS = 1 << 22


def sample(dist: Distribution, n: int, *, rng: Rng = None, chunks: Chunks = "auto") -> da.Array:
    """``dist.sample(n, rng=rng)`` as a lazy array. The seed is taken now.

    Args:
        chunks: Draws in a chunk, a size such as ``"32MiB"``, or ``"auto"`` for Dask's
            ``array.chunk-size``. Dask's tuples and dicts may cut only the first axis.
    """
    if not isinstance(dist, Distribution):
        raise TypeError(f"dist is of type {type(dist).__name__}, but must be a Distribution")
    return _lazy_draws("sample", dist.sample, n, rng, chunks)


def sample_quadratic_form(
    dist: MatrixDistribution,
    weights: ArrayLike,
    n: int,
    *,
    rng: Rng = None,
    chunks: Chunks = "auto",
) -> da.Array:
    """``dist.sample_quadratic_form(weights, n, rng=rng)`` as a lazy array.

    The seed and the weights are taken now. ``chunks`` is as in `sample`, but ``"auto"`` also
    allows for the work of the matrices that are not stored.
    """
    _require_matrices(dist)
    draw = partial(dist.sample_quadratic_form, np.array(dist._weights(weights)))
    matrices = math.prod(dist.batch_shape + dist.event_shape) * dist.dtype.itemsize
    return _lazy_draws("quadratic-form", draw, n, rng, chunks, int(matrices * _UNSTORED_SHARE))


def sample_data(
    dist: MatrixDistribution,
    rows: int,
    n: int,
    *,
    df: float | None = None,
    rng: Rng = None,
    chunks: Chunks = "auto",
) -> tuple[da.Array, da.Array]:
    """``dist.sample_data(rows, n, df=df, rng=rng)`` as two lazy arrays: factors and data.

    ``chunks`` is as in `sample`, but may also cut the rows, which are axis −2 of the data. A size
    or ``"auto"`` does so where one draw is larger than that. The factors are cut as axis 0 is.
    """
    _require_matrices(dist)
    n, draw = inputs.integer("n", n, 0, MAX_DRAWS), partial(dist._sample_rows, rows, df)
    factors, data = draw((0, MAX_DRAWS), 0, 0, 0)
    cuts, key = _cut(chunks, n, data, bytes_of_one(factors), data.ndim - 2), inputs.key(rng)
    of_factors = (cuts[0], *((length,) for length in factors.shape[1:]))
    return (
        _lazy("factors", partial(_factors, draw, key), of_factors, factors),
        _lazy("data", partial(_data, draw, key, _edges(cuts[-2])), cuts, data),
    )


def _require_matrices(dist: object) -> None:
    if not isinstance(dist, MatrixDistribution):
        raise TypeError(f"dist is of type {type(dist).__name__}, but must draw matrices")


def _lazy_draws(
    label: str, draw: Callable[..., Array], n: int, rng: Rng, chunks: Chunks, unstored: int = 0
) -> da.Array:
    n = inputs.integer("n", n, 0, MAX_DRAWS)
    # An empty call refuses bad arguments now, and shows what a draw is like.
    empty = draw(0, rng=0)
    cuts = _cut(chunks, n, empty, unstored)
    return _lazy(label, partial(_draws, draw, inputs.key(rng)), cuts, empty)


def _lazy(label: str, make: Callable[..., Array], cuts: Cuts, empty: Array) -> da.Array:
    """The array whose chunks are ``make(number of draws, first draw, the chunk's index)``."""
    job = partial(_make_chunk, make, _edges(cuts[0]))
    token = tokenize(job)
    # As an array of its own, the distribution travels once to each worker and not with each task.
    shared = da.from_array(  # type: ignore[no-untyped-call]
        np.array(job, dtype=object), chunks=(), name=f"distribution-{token}"
    )
    array: da.Array = da.map_blocks(  # type: ignore[no-untyped-call]
        _chunk, shared, name=f"{label}-{token}", chunks=cuts, meta=empty
    )
    return array


def _edges(lengths: tuple[int, ...]) -> Array:
    return np.fromiter(itertools.accumulate(lengths, initial=0), np.int64)


def _cut(chunks: Chunks, n: int, empty: Array, unstored: int, rows: int | None = None) -> Cuts:
    """The lengths of the chunks along every axis. The draws may be cut, and an axis of ``rows``."""
    if isinstance(chunks, tuple | list):
        chunks = dict(enumerate(chunks)) if empty.ndim > 1 or len(chunks) == 1 else {0: chunks}
    by_axis = dict(chunks) if isinstance(chunks, dict) else {0: chunks}
    along_draws, stored = by_axis.pop(0, None), bytes_of_one(empty)
    cuts: list[tuple[int, ...]] = [(length,) for length in empty.shape]
    if rows is not None:
        length, is_size = empty.shape[rows], isinstance(along_draws, str)
        along_rows = by_axis.pop(rows, by_axis.pop(-2, along_draws if is_size else None))
        one_row = stored // max(length, 1)
        draws = along_draws if isinstance(along_draws, int) and along_draws > 0 else 1
        cuts[rows] = _lengths("rows", length, along_rows, draws * one_row, _MOST_CHUNKS)
        stored = one_row * max(cuts[rows])
    for axis, size in by_axis.items():
        whole = empty.shape[axis] if 0 < abs(axis) < empty.ndim else None
        if whole is None or size not in (None, -1, "auto", whole, (whole,), [whole]):
            free = "axis 0" if rows is None else f"axes 0 and {rows}"
            raise ValueError(f"chunks has {size!r} for axis {axis}, but only {free} can be cut")
    if along_draws == "auto" or rows is not None:
        stored += unstored
    cuts[0] = _lengths("n", n, along_draws, stored, _MOST_CHUNKS // math.prod(map(len, cuts)))
    return tuple(cuts)


def _lengths(name: str, total: int, chunks: Any, size: int, most: int) -> tuple[int, ...]:
    """Cuts an axis, each step along which takes ``size`` bytes, into at ``most`` so many chunks."""
    if isinstance(chunks, str):
        limit = config.get("array.chunk-size") if chunks == "auto" else chunks
        chunks = max(parse_bytes(limit) // max(size, 1), 1)
    if isinstance(chunks, tuple | list):
        lengths = tuple(_length(length, 0, total) for length in chunks)
        if sum(lengths) != total:
            raise ValueError(f"chunks add up to {sum(lengths)}, but {name} is {total}")
    elif chunks in (None, -1):
        lengths = (total,)
    else:
        step = _length(chunks, 1, MAX_DRAWS)
        if total > step * most:
            raise ValueError(
                f"{name} is {total:,}, which makes {-(-total // step):,} chunks of {step:,}, but "
                f"there may be {most:,}: ask for larger chunks, or use iter_samples or iter_data"
            )
        lengths = (step,) * (total // step) + (total % step,) * (total % step > 0)
    return lengths or (0,)


def _length(size: Any, low: int, high: int) -> int:
    """The length of a chunk, which Dask lets be a whole float such as 1e6."""
    is_whole = isinstance(size, float | np.floating) and size.is_integer()
    return inputs.integer("chunks", int(size) if is_whole else size, low, high)


def _chunk(shared: Array, block_id: Any = None) -> Array:
    draws: Array = shared.item()(block_id)
    return draws


def _make_chunk(make: Callable[..., Array], edges: Array, index: Shape) -> Array:
    start, stop = edges[index[0] : index[0] + 2].tolist()
    # Dask already runs a task on every core.
    previous = _core.set_thread_limit(1)
    try:
        return make(stop - start, start, index)
    finally:
        _core.set_thread_limit(previous)


def _draws(draw: Callable[..., Array], key: inputs.Key, count: int, start: int, _: Shape) -> Array:
    return draw(count, rng=key, start=start)


def _factors(draw: DrawRows, key: inputs.Key, count: int, start: int, _: Shape) -> Array:
    return draw((0, 0), count, key, start)[0]


def _data(draw: DrawRows, key: inputs.Key, rows: Array, count: int, start: int, at: Shape) -> Array:
    return draw(tuple(rows[at[-2] : at[-2] + 2].tolist()), count, key, start)[1]
