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
from ._distributions.base import Distribution
from ._distributions.matrix import MatrixDistribution
from ._extras import needs

with needs("elliptope.dask", "dask[array]"):
    import dask.array as da
    from dask import config
    from dask.base import tokenize
    from dask.utils import parse_bytes

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ._types import Array, ArrayLike, Rng

    Chunks = int | str | Sequence[Any] | dict[int, Any] | None

__all__ = ["sample", "sample_quadratic_form"]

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
    return _lazy("sample", dist.sample, n, rng, chunks)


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
    if not isinstance(dist, MatrixDistribution):
        raise TypeError(f"dist is of type {type(dist).__name__}, but must draw matrices")
    draw = partial(dist.sample_quadratic_form, np.array(dist._weights(weights)))
    matrices = math.prod(dist.batch_shape + dist.event_shape) * dist.dtype.itemsize
    return _lazy("quadratic-form", draw, n, rng, chunks, int(matrices * _UNSTORED_SHARE))


def _lazy(
    label: str, draw: Callable[..., Array], n: int, rng: Rng, chunks: Chunks, unstored: int = 0
) -> da.Array:
    n = inputs.integer("n", n, 0, MAX_DRAWS)
    # An empty call refuses bad arguments now, and shows what a draw is like.
    empty = draw(0, rng=0)
    cuts = _cut(chunks, n, empty, unstored)
    edges = np.fromiter(itertools.accumulate(cuts[0], initial=0), np.int64)
    job = partial(_draw_between, draw, inputs.key(rng), edges)
    token = tokenize(job)
    # As an array of its own, the distribution travels once to each worker and not with each task.
    shared = da.from_array(  # type: ignore[no-untyped-call]
        np.array(job, dtype=object), chunks=(), name=f"distribution-{token}"
    )
    array: da.Array = da.map_blocks(  # type: ignore[no-untyped-call]
        _chunk, shared, name=f"{label}-{token}", chunks=cuts, meta=empty
    )
    return array


def _cut(chunks: Chunks, n: int, empty: Array, unstored: int) -> tuple[tuple[int, ...], ...]:
    """The lengths of the chunks along every axis."""
    if isinstance(chunks, tuple | list):
        chunks = dict(enumerate(chunks)) if empty.ndim > 1 or len(chunks) == 1 else {0: chunks}
    by_axis = dict(chunks) if isinstance(chunks, dict) else {0: chunks}
    along_draws = by_axis.pop(0, None)
    for axis, size in by_axis.items():
        whole = empty.shape[axis] if 0 < abs(axis) < empty.ndim else None
        if whole is None or size not in (None, -1, "auto", whole, (whole,), [whole]):
            raise ValueError(f"chunks has {size!r} for axis {axis}, but only axis 0 can be cut")
    if isinstance(along_draws, str):
        stored = math.prod(empty.shape[1:]) * empty.itemsize
        if along_draws == "auto":
            along_draws, stored = config.get("array.chunk-size"), stored + unstored
        along_draws = max(parse_bytes(along_draws) // max(stored, 1), 1)
    if isinstance(along_draws, tuple | list):
        lengths = tuple(_length(size, 0, n) for size in along_draws)
        if sum(lengths) != n:
            raise ValueError(f"chunks add up to {sum(lengths)}, but n is {n}")
    elif along_draws in (None, -1):
        lengths = (n,)
    else:
        step = _length(along_draws, 1, MAX_DRAWS)
        if n > step * _MOST_CHUNKS:
            raise ValueError(
                f"n is {n:,}, which makes {-(-n // step):,} chunks of {step:,} draws, but an array "
                f"may have {_MOST_CHUNKS:,}: ask for larger chunks, or use iter_samples"
            )
        lengths = (step,) * (n // step) + (n % step,) * (n % step > 0)
    return lengths or (0,), *((length,) for length in empty.shape[1:])


def _length(size: Any, low: int, high: int) -> int:
    """The length of a chunk, which Dask lets be a whole float such as 1e6."""
    is_whole = isinstance(size, float | np.floating) and size.is_integer()
    return inputs.integer("chunks", int(size) if is_whole else size, low, high)


def _chunk(shared: Array, block_id: Any = None) -> Array:
    draws: Array = shared.item()(block_id[0])
    return draws


def _draw_between(draw: Callable[..., Array], key: inputs.Key, edges: Array, chunk: int) -> Array:
    start, stop = edges[chunk : chunk + 2].tolist()
    # Dask already runs a task on every core.
    previous = _core.set_thread_limit(1)
    try:
        return draw(stop - start, rng=key, start=start)
    finally:
        _core.set_thread_limit(previous)
