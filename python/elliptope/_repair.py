"""The nearest valid matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._data import alignment, inputs, tables
from ._data.axes import axes_of
from ._data.columns import split
from ._extras import imported

if TYPE_CHECKING:
    from ._data.axes import Axis
    from ._types import Array, ArrayLike, Shape

_RANKS = dict.fromkeys(["matrix", "fixed", "weights", "lower", "upper"], 2)
_MOST_DECIMALS = 15


def nearest_correlation(
    matrix: ArrayLike,
    *,
    fixed: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    min_eigenvalue: float = 1e-8,
    decimals: int | None = None,
) -> Any:
    """The valid correlation matrix that is nearest to ``matrix``, with its blanks filled in.

    It minimises Σ wᵢⱼ (rᵢⱼ − aᵢⱼ)² over the entries that are not blank. The blanks then maximise
    the product of the nonzero eigenvalues of R − ``min_eigenvalue`` · I.

    The result is a new float64 array, or a DataFrame for a DataFrame. It is exactly symmetric, and
    keeps its diagonal, fixed entries and bounds exactly. Known entries that need no repair keep
    every bit. It passes ``constraints.corr_matrix.check``, unless an entry is fixed at ±1.

    >>> views = [[1.0, 0.9, 0.9], [0.9, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> el.nearest_correlation(views, decimals=3)[0].tolist()
    [1.0, 0.743, 0.743]

    ``weights``, ``lower`` and ``upper`` are each a number or one matrix, with an entry in either
    triangle. NaN means a weight of 1, or no bound. Labelled matrices are aligned.

    Args:
        matrix: Shape ``(..., d, d)``, with 1 or NaN on the diagonal. An entry may stand in either
            triangle, and is blank if it is NaN in both.
        fixed: True where an entry must be kept, in either triangle. It has shape ``(d, d)``, or
            broadcasts with a stack.
        weights: What the squared change of each entry counts. They may differ by a factor of 10⁶.
        lower: The least that each entry may be.
        upper: The most that each entry may be.
        min_eigenvalue: No eigenvalue of the result is below this, which is from 0 to 1. Only with
            0 may an entry be fixed at ±1, and the result is then singular.
        decimals: Rounds the result so that it stays valid as written, and moves it a little
            further for that.

    Raises:
        ValueError: If the fixed entries and bounds cannot all hold, in which case it names their
            variables, or if the solver does not converge.
    """
    if decimals is not None:
        decimals = inputs.integer("decimals", decimals, 0, _MOST_DECIMALS)
    options = {"fixed": fixed, "weights": weights, "lower": lower, "upper": upper}
    return _repaired(matrix, options, min_eigenvalue, decimals, is_covariance=False)


def nearest_covariance(
    matrix: ArrayLike,
    *,
    fixed: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    min_eigenvalue: float = 1e-8,
) -> Any:
    """The covariance matrix with the variances of ``matrix``, and the nearest valid correlations.

    The options are those of `nearest_correlation`, and apply to the correlations, so the result
    does not depend on the variables' units. A variance may be 0, and its row then is. A covariance
    whose correlation needs no repair keeps every bit.

    >>> el.nearest_covariance([[0.5, 2.0], [2.0, 2.0]]).round(6).tolist()
    [[0.5, 1.0], [1.0, 2.0]]
    """
    options = {"fixed": fixed, "weights": weights, "lower": lower, "upper": upper}
    return _repaired(matrix, options, min_eigenvalue, None, is_covariance=True)


def _repaired(
    matrix: Any,
    options: dict[str, Any],
    min_eigenvalue: float,
    decimals: int | None,
    is_covariance: bool,
) -> Any:
    floor = inputs.number("min_eigenvalue", min_eigenvalue)
    matrix = inputs.computed(matrix)
    given = {name: value for name, value in options.items() if value is not None}
    arrays, labelling, _ = alignment.align_all({"matrix": matrix, **given}, _RANKS)
    shape, masks = arrays["matrix"].shape, arrays.get("fixed")
    inputs.require_square("matrix", shape)
    # A matrix that is only repeated by broadcasting is repaired once.
    stored = inputs.distinct(arrays["matrix"], 2)
    if masks is not None:
        shape, masks = _broadcast(shape, masks.shape), _booleans(masks, labelling.variables)
        stored = np.broadcast_to(stored, np.broadcast_shapes(stored.shape, masks.shape))

    result = np.array(stored, np.float64, order="C")
    entrywise = [arrays.get(name) for name in ("weights", "lower", "upper")]
    try:
        _core.repair(result, masks, entrywise, floor, decimals, is_covariance)
    except ValueError as error:
        raise labelling.variables.labelled(error) from None
    if result.shape != shape:
        result = np.broadcast_to(result, shape).copy()
    return _like(matrix, result) if len(shape) == 2 else result


def _broadcast(stack: Shape, masks: Shape) -> Shape:
    inputs.require_square("fixed", masks)
    if masks[-1] != stack[-1] or not inputs.broadcastable(masks, stack):
        raise ValueError(f"fixed has shape {masks}, but matrix has shape {stack}")
    return np.broadcast_shapes(stack, masks)


def _booleans(masks: Array, variables: Axis) -> Array:
    """The distinct masks, in which a blank is False."""
    masks = inputs.distinct(masks, 2)
    if masks.dtype != bool and (other := (masks != 0) & (masks != 1) & ~np.isnan(masks)).any():
        *batch, i, j = at = inputs.first(other)
        raise ValueError(
            f"{inputs.place('fixed', batch)}[{variables.name(i)}, {variables.name(j)}] is "
            f"{masks[at]}, but must be True or False. The values to keep belong in matrix"
        )
    return np.ascontiguousarray(masks == 1)


def _like(matrix: Any, result: Array) -> Any:
    """A DataFrame for a DataFrame. Its columns, like its rows, are in the order of those rows."""
    if not isinstance(matrix, imported("pandas", "DataFrame") + imported("polars", "DataFrame")):
        return result
    rows, columns = axes_of("matrix", matrix)
    are_labelled = rows.labels is not None and columns.labels is not None
    order = alignment.order_of(columns, rows) if are_labelled else None
    if tables.is_table(matrix):
        names = matrix.columns if order is None else matrix.columns[order]
        return imported("pandas", "DataFrame")[0](result, matrix.index, names, copy=False)
    names = [name for name, _ in split(matrix)[0]]
    names = names if order is None else [names[j] for j in order]
    return type(matrix)(result, schema=names, orient="row")
