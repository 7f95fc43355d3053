"""From the arguments of `nearest_correlation` to its result."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data import alignment, inputs, matrices, tables
from .._data.axes import axes_of
from .._data.matrices import Argument, as_stack, diagonals, margin, pieces
from .._extras import imported
from . import conflicts
from .newton import Unsolved, nearest
from .pattern import Diagonal, Entries

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._data.alignment import Labelling
    from .._types import Array

_LARGEST_ENTRY = 100
#: From this size on, one call of LAPACK may take too long for Ctrl-C to wait.
_LONG_DIM = 400


def repaired(matrix: Any, fixed: Any, min_eigenvalue: Any) -> Any:
    floor = _floor(min_eigenvalue)
    matrix = inputs.computed(matrix)
    array, labelling = matrices.square("matrix", matrix)
    shape, stored, masks = array.shape, inputs.distinct(array, 2), None
    if fixed is not None:
        masks, labelling = _masks(fixed, array, labelling)
        shape = np.broadcast_shapes(shape, masks.shape)
        masks = inputs.distinct(masks, 2)
        stored = np.broadcast_to(stored, np.broadcast_shapes(stored.shape, masks.shape))

    argument = Argument("matrix", stored.shape[:-2], labelling.variables.labels)
    stack = matrices.cleaned(argument, as_stack(stored), np.float64, correlation=True)
    if shape[-1] < _LONG_DIM:
        _repair_all(argument, stack, masks, floor, lambda: None)
    else:
        _on_a_thread(lambda listen: _repair_all(argument, stack, masks, floor, listen))

    result = stack.reshape(stored.shape)
    if result.shape != shape:
        result = np.broadcast_to(result, shape).copy()
    return _like(matrix, result) if len(shape) == 2 else result


def _floor(min_eigenvalue: Any) -> float:
    number = inputs.real("min_eigenvalue", min_eigenvalue)
    if number.ndim or not 0 <= float(number) <= 1:
        raise ValueError(f"min_eigenvalue is {min_eigenvalue}, but must be one number from 0 to 1")
    return float(number)


def _masks(fixed: Any, stack: Array, known: Labelling) -> tuple[Array, Labelling]:
    masks, labelling = matrices.square("fixed", fixed, known)
    if masks.shape[-1] != stack.shape[-1] or not inputs.broadcastable(masks.shape, stack.shape):
        raise ValueError(f"fixed has shape {masks.shape}, but matrix has shape {stack.shape}")
    if masks.dtype != bool:
        stored = inputs.distinct(masks, 2)
        if (other := (stored != 0) & (stored != 1)).any():
            argument = Argument("fixed", stored.shape[:-2], labelling.variables.labels)
            at = inputs.first(as_stack(other))
            raise ValueError(
                f"{argument.entry(*at)} is {as_stack(stored)[at]}, but must be True or False. "
                "The values to keep belong in matrix"
            )
    return masks, labelling


def _like(matrix: Any, result: Array) -> Any:
    """A DataFrame for a DataFrame. Its columns, like its rows, are in the order of those rows."""
    if tables.is_table(matrix):
        rows, columns = axes_of("matrix", matrix)
        are_labelled = rows.labels is not None and columns.labels is not None
        order = alignment.order_of(columns, rows) if are_labelled else None
        names = matrix.columns if order is None else matrix.columns[order]
        return imported("pandas", "DataFrame")[0](result, matrix.index, names, copy=False)
    if isinstance(matrix, imported("polars", "DataFrame")):
        return type(matrix)(result, schema=matrix.columns, orient="row")
    return result


def _repair_all(
    argument: Argument, stack: Array, masks: Array | None, floor: float, listen: Callable[[], None]
) -> None:
    dim = stack.shape[-1]
    if masks is None or masks.size == dim * dim:
        pattern = Diagonal(dim) if masks is None else _pattern(masks.reshape(dim, dim))
        for at in pieces(stack):
            _repair(argument.starting(at.start), stack[at], pattern, floor, listen)
        return
    masks = np.broadcast_to(masks, (*argument.batch_shape, dim, dim))
    for n, index in enumerate(np.ndindex(argument.batch_shape)):
        _repair(argument.starting(n), stack[n : n + 1], _pattern(masks[index]), floor, listen)


def _pattern(mask: Array) -> Diagonal:
    pattern = Entries((mask != 0) | (mask.T != 0))
    return pattern if pattern.size > pattern.dim else Diagonal(pattern.dim)


def _repair(
    argument: Argument,
    stack: Array,
    pattern: Diagonal,
    min_eigenvalue: float,
    listen: Callable[[], None],
) -> None:
    """Overwrites each matrix that needs it."""
    if not (indices := _invalid(stack, min_eigenvalue)).size:
        return
    _refuse_huge_entries(argument, stack)
    dim, invalid = pattern.dim, stack.take(indices, 0)
    floor = max(min_eigenvalue, 2 * margin(dim))
    if floor == 1 and (pattern.coordinates(invalid)[:, dim:] == 0).all():
        stack[indices] = np.eye(dim)
        return
    if isinstance(pattern, Entries):
        conflicts.refuse_plain(argument, indices, invalid, pattern, floor)
    try:
        stack[indices] = nearest(pattern, invalid, floor, listen)
    except Unsolved as unsolved:
        n = indices[unsolved.index]
        if isinstance(pattern, Entries):
            witness = conflicts.witness_of(unsolved.multipliers[unsolved.index])
            raise conflicts.conflict(argument, n, stack[n], witness, floor) from None
        raise ValueError(
            f"the solver did not converge for {argument.matrix(n)} with min_eigenvalue {floor}"
        ) from None


def _invalid(stack: Array, min_eigenvalue: float) -> Array:
    """The indices of the matrices to repair. Factoring decides all but the closest cases."""
    doubt = 4 * margin(stack.shape[-1])
    indices = (~_exceeds(stack, min_eigenvalue + doubt)).nonzero()[0]
    if not indices.size:
        return indices
    may_be_valid = _exceeds(stack.take(indices, 0), min_eigenvalue - doubt)
    if not (close := indices[may_be_valid]).size:
        return indices
    is_above = np.linalg.eigvalsh(stack[close])[:, 0] >= min_eigenvalue
    return np.setdiff1d(indices, close[is_above & _core.check("corr_matrix", 0, stack[close])])


def _exceeds(stack: Array, floor: float) -> Array:
    """Whether each correlation matrix, less ``floor`` times the identity, is positive definite."""
    shifted = stack.copy()
    diagonals(shifted)[...] = 1 - floor
    return _core.check("positive_definite", 0, shifted)


def _refuse_huge_entries(argument: Argument, stack: Array) -> None:
    if np.count_nonzero(huge := abs(stack) > _LARGEST_ENTRY):
        at = inputs.first(huge)
        raise ValueError(
            f"{argument.entry(*at)} is {stack[at]}, which is no correlation: "
            f"an entry must be from {-_LARGEST_ENTRY} to {_LARGEST_ENTRY}"
        )


def _on_a_thread(work: Callable[[Callable[[], None]], None]) -> None:
    """Waits for ``work(listen)``, so as to hear Ctrl-C at once. Its next `listen` then ends it."""
    from concurrent.futures import CancelledError, ThreadPoolExecutor, wait

    abandoned = threading.Event()

    def listen() -> None:
        if abandoned.is_set():
            raise CancelledError

    executor = ThreadPoolExecutor(1, "elliptope")
    try:
        future = executor.submit(work, listen)
        # On Windows, only a wait that times out hears a signal.
        while not wait([future], 0.025).done:
            pass
        future.result()
    finally:
        abandoned.set()
        executor.shutdown(wait=False)
