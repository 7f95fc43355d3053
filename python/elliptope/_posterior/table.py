"""A table as users hold it, with its gaps and its groups, in the form that the core fits."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data import alignment, columns, inputs, tables
from .._data.alignment import Labelling
from .._data.axes import BLANK, Axis, axes_of, library_of

if TYPE_CHECKING:
    from collections.abc import Hashable

    from .._types import Array


class Table(NamedTuple):
    """The cells, where NaN is a gap, and what goes with them."""

    cells: Array
    #: The relative spacing of each column's own dtype, which tells rounding from variation.
    epsilons: list[float]
    loc: list[float] | None
    #: The group of each row, as a position among the ``group_labels``.
    groups: list[int] | None
    group_labels: tuple[Hashable, ...] | None
    rows: Axis
    variables: Axis


def read(data: Any, loc: Any, groups: Any, known: Labelling, dim: int | None) -> Table:
    """The variables are in the order of the ``known`` labels. A proper prior has a ``dim``."""
    if loc is not None and groups is not None:
        raise ValueError("loc and groups do not go together, since each group has its own mean")
    data = inputs.computed(data)
    if groups is not None and (isinstance(groups, str) or not np.iterable(groups)):
        data, groups = _without_column(data, groups)
    if dim in (None, 1) and not isinstance(data, list | tuple) and len(np.shape(data)) == 1:
        data = _as_column(data)
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(data.mask, np.nan, data.data)

    def aligned(data: Any) -> alignment.Arguments:
        given = {"data": data} if loc is None else {"data": data, "loc": loc}
        return alignment.align_all(given, {"data": 1, "loc": 1}, known)

    try:
        arrays, labelling, _ = aligned(data)
    except TypeError:
        arrays, labelling, _ = aligned(data := _numbers(data))
    cells, rows = arrays["data"], (BLANK, *labelling.batch)[-1]
    if dim in (None, 1) and cells.ndim == 1:
        cells = cells[:, None]
    mean = None if loc is None else _mean(arrays["loc"], cells.shape[-1:])
    numbers, labels = (None, None) if groups is None else _numbered(groups, rows)
    epsilons = _epsilons(data, cells, labelling.variables)
    return Table(cells, epsilons, mean, numbers, labels, rows, labelling.variables)


def _as_column(vector: Any) -> Any:
    if library_of(vector) == "xarray":
        return vector.expand_dims("dim_1", -1)
    return vector.to_frame() if hasattr(vector, "to_frame") else np.asanyarray(vector)[:, None]


def _epsilons(data: Any, cells: Array, variables: Axis) -> list[float]:
    """A float32 column keeps its own, although its neighbours may have widened it."""
    dtypes = [cells.dtype] * (cells.shape[1] if cells.ndim == 2 else 0)
    if named := list(data.items()) if tables.is_table(data) else columns.to_read_singly(data):
        order = alignment.order_of(axes_of("data", data)[1], variables)
        named = named if order is None else [named[j] for j in order]
        dtypes = [inputs.real("data", column).dtype for _, column in named]
    return [float(np.finfo(it if it.kind == "f" else float).eps) for it in dtypes]


def _without_column(data: Any, name: Hashable) -> tuple[Any, Any]:
    """The table less its column or coordinate of this name, and that."""
    match library_of(data):
        case "pandas" if name in getattr(data, "columns", ()):
            return data.drop(columns=[name]), data[name]
        case "pandas" if name in data.index.names:
            return data, data.index.get_level_values(name)
        case "xarray" if name in data.coords:
            return data, data[name]
        case "polars" | "pyarrow" if name in (named := dict(columns.split(data)[0])):
            return data.select([other for other in named if other != name]), named[name]
    raise ValueError(
        f"groups is {name!r}, but data has no column of that name: name one, or pass a label for "
        "each row"
    )


def _is_null(cell: Any) -> bool:
    return cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)


def _numbers(data: Any) -> Any:
    """Data that hold Python objects, with NaN for each null. Any other object is refused."""

    def with_nan(cells: Any) -> Array:
        boxed = np.array(cells, object)
        boxed[np.vectorize(_is_null, [bool])(boxed)] = np.nan
        return boxed

    if not (named := columns.to_read_singly(data)):
        return with_nan(data) if isinstance(data, list | tuple | np.ndarray) else data
    data = data.copy() if library_of(data) == "pandas" else data
    for j, (name, column) in enumerate(named):
        if isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype == object:
            data.isetitem(j, column := with_nan(column))
        try:
            inputs.real(f"data[{name!r}]", column)
        except TypeError as error:
            way_out = f"or pass groups={name!r} if it says which rows share a mean"
            raise TypeError(f"{error}. Mend or drop that column, {way_out}") from None
    return data


def _mean(loc: Array, shape: tuple[int, ...]) -> list[float]:
    if loc.shape not in ((), (1,), shape):
        raise ValueError(f"loc has shape {loc.shape}, but must be one number or have shape {shape}")
    return list(map(float, np.broadcast_to(loc, shape)))


def _numbered(groups: Any, rows: Axis) -> tuple[list[int], tuple[Hashable, ...]]:
    """The number of each row's group, and the groups' labels, which are sorted if they can be."""
    groups = inputs.computed(groups)
    alignment.agreed(axes_of("groups", groups)[:1], (rows,))
    if hasattr(groups, "to_pylist"):
        groups = groups.to_pylist()
    each = list(groups.to_numpy() if library_of(groups) == "xarray" else groups)
    try:
        labels = list(dict.fromkeys(each))
    except TypeError:
        raise TypeError("groups must be the name of a column, or one label for each row") from None
    for label in labels:
        if _is_null(label) or label != label:
            row = next(i for i, other in enumerate(each) if other is label)
            raise ValueError(f"groups has no label in row {row}: fill it in, or drop that row")
    with contextlib.suppress(TypeError):
        labels = sorted(labels)
    numbers = {label: number for number, label in enumerate(labels)}
    return [numbers[label] for label in each], tuple(labels)
