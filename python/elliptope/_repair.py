"""The nearest valid matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._data import alignment, inputs, tables
from ._data.axes import axes_of
from ._extras import imported

if TYPE_CHECKING:
    from ._data.alignment import Labelling
    from ._types import Array, ArrayLike


def nearest_correlation(
    matrix: ArrayLike, *, fixed: ArrayLike | None = None, min_eigenvalue: float = 1e-8
) -> Any:
    """The valid correlation matrix that is nearest to ``matrix`` in the Frobenius norm.

    The result is a new float64 array, or a DataFrame for a DataFrame. It is exactly symmetric, its
    diagonal and its fixed entries are exact, and it passes ``constraints.corr_matrix.check``.
    A matrix that needs no repair keeps every bit.

    >>> views = [[1.0, 0.9, 0.9], [0.9, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> el.nearest_correlation(views)[0].round(3).tolist()
    [1.0, 0.743, 0.743]

    Args:
        matrix: Shape ``(..., d, d)``, with 1 on the diagonal. One triangle may be NaN.
        fixed: True where an entry must be kept, in either triangle. It has shape ``(d, d)``, or
            broadcasts with a stack, and is aligned with ``matrix`` if both have labels.
        min_eigenvalue: No eigenvalue of the result is below this, which is from 0 to 1.

    Raises:
        ValueError: If the fixed entries cannot all hold, in which case it names their variables,
            or if the solver does not converge.
    """
    floor = inputs.real("min_eigenvalue", min_eigenvalue)
    if floor.ndim:
        raise ValueError(f"min_eigenvalue is {min_eigenvalue}, but must be one number from 0 to 1")
    matrix = inputs.computed(matrix)
    array, labelling = alignment.square("matrix", matrix)
    # A matrix that is only repeated by broadcasting is repaired once.
    shape, stored, masks = array.shape, inputs.distinct(array, 2), None
    if fixed is not None:
        masks, labelling = _masks(fixed, array, labelling)
        shape = np.broadcast_shapes(shape, masks.shape)
        masks = np.ascontiguousarray(inputs.distinct(masks, 2), bool)
        stored = np.broadcast_to(stored, np.broadcast_shapes(stored.shape, masks.shape))

    result = np.array(stored, np.float64, order="C")
    try:
        _core.repair(result, masks, float(floor))
    except ValueError as error:
        raise labelling.variables.labelled(error) from None
    if result.shape != shape:
        result = np.broadcast_to(result, shape).copy()
    return _like(matrix, result) if len(shape) == 2 else result


def _masks(fixed: Any, stack: Array, known: Labelling) -> tuple[Array, Labelling]:
    masks, labelling = alignment.square("fixed", fixed, known)
    if masks.shape[-1] != stack.shape[-1] or not inputs.broadcastable(masks.shape, stack.shape):
        raise ValueError(f"fixed has shape {masks.shape}, but matrix has shape {stack.shape}")
    if masks.dtype != bool:
        stored = inputs.distinct(masks, 2)
        if (other := (stored != 0) & (stored != 1)).any():
            *batch, i, j = at = inputs.first(other)
            entry = ", ".join(map(labelling.variables.name, (i, j)))
            raise ValueError(
                f"{inputs.place('fixed', batch)}[{entry}] is {stored[at]}, but must be True or "
                "False. The values to keep belong in matrix"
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
