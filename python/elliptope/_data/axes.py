"""The labels along each axis of an argument, as pandas, xarray, Polars and Arrow hold them."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._extras import imported
from . import columns

if TYPE_CHECKING:
    from collections.abc import Hashable

    from .._types import Array

_PANDAS = ("pandas", "Series", "DataFrame")
_XARRAY = ("xarray", "DataArray")
_POLARS = ("polars", "DataFrame")
_ARROW = ("pyarrow", "Table", "RecordBatch")


class Axis(NamedTuple):
    """What is known about one axis."""

    #: A tuple, or a pandas Index, which is spelled out only if it has to be.
    labels: Any = None
    #: The name that xarray has for the axis.
    dimension: Hashable = None
    #: Whether it has the default index 0, 1, 2, …, which is no labels.
    is_numbered: bool = False
    #: Whose axis it is, for messages.
    source: str = ""

    def __bool__(self) -> bool:
        return self.labels is not None or self.dimension is not None or self.is_numbered

    def names(self) -> tuple[Hashable, ...] | None:
        return None if self.labels is None else tuple(self.labels)

    def texts(self) -> list[str]:
        return list(map(text, self.labels))

    def name(self, position: int) -> str:
        """What a message calls the variable at a position."""
        return str(position) if self.labels is None else repr(text(self.labels[position]))

    def labelled(self, error: ValueError) -> ValueError:
        """An error of the core, whose message now calls these variables by their labels."""
        if template := vars(error).pop("template", None):
            error.args = (re.sub(r"\{(\d+)\}", lambda it: self.name(int(it[1])), template),)
        return error

    def taken(self, order: Array | None) -> Any:
        """Its labels in another order, as the objects that they are."""
        if order is None:
            return self.labels
        is_tuple = isinstance(self.labels, tuple)
        return tuple(self.labels[i] for i in order) if is_tuple else self.labels.take(order)

    def integers(self) -> Array | None:
        """Its labels as numbers, if all are integers or spell them."""
        if self.labels is None:
            return None
        if getattr(self.labels, "inferred_type", None) == "integer":
            return np.asarray(self.labels, float)
        if all(text(label).isdecimal() for label in self.labels):
            return np.array([float(label) for label in self.labels])
        return None


BLANK = Axis()


def text(label: Hashable) -> str:
    """What a label is compared by: `read_csv` may make 7203 of a row and " 7203" of a column."""
    return str(tuple(map(text, label))) if isinstance(label, tuple) else str(label).strip()


def library_of(value: Any) -> str | None:
    """The library of a value whose class `axes_of` reads."""
    kinds = (_PANDAS, _XARRAY, _POLARS, _ARROW)
    return next((kind[0] for kind in kinds if isinstance(value, imported(*kind))), None)


def axes_of(name: str, value: Any) -> tuple[Axis, ...]:
    """Every axis of a value, or none if its class has no labels."""
    match library_of(value):
        case "pandas":
            # A column of 0, 1, 2, … that was made the index has a name.
            return tuple(_indexed(name, index, index.name is None) for index in value.axes)
        case "xarray":
            return tuple(_xarray_axis(name, value, *names) for names in dimensions_of(value))
        case "polars" | "pyarrow":
            data, index = columns.split(value)
            # Only the rows of a matrix need their names, and a long table's are slow to read.
            rows = _rows(name, index) if index and len(value) == len(data) else BLANK
            return rows, _columns(name, [label for label, _ in data])
    return ()


def dimensions_of(array: Any) -> tuple[tuple[Hashable, Hashable], ...]:
    """Each dimension of a DataArray, and the coordinate that labels it, if any does."""
    coordinates = {array[name].dims: name for name in array.xindexes}
    coordinates |= {(name,): name for name in array.dims if name in array.coords}
    return tuple((dimension, coordinates.get((dimension,))) for dimension in array.dims)


def _indexed(name: str, index: Any, may_be_default: bool) -> Axis:
    # Whether 0, 1, 2, … is a RangeIndex depends on how it was made, and on pandas' version.
    is_integer = index.dtype.kind in "iu"
    if may_be_default and is_integer and index.equals(sys.modules["pandas"].RangeIndex(len(index))):
        return Axis(is_numbered=len(index) > 1, source=name)
    return Axis(index, source=name)


def _xarray_axis(name: str, array: Any, dimension: Hashable, coordinate: Hashable) -> Axis:
    is_made_up = bool(re.fullmatch(r"dim_\d+", str(dimension)))
    axis = Axis(source=name)
    if coordinate is not None:
        index = array[coordinate].to_index()
        axis = _indexed(
            name, index, is_made_up or isinstance(index, imported("pandas", "RangeIndex"))
        )
    return axis if is_made_up else axis._replace(dimension=dimension)


def _rows(name: str, index: list[Any]) -> Axis:
    """The labels in the columns that were pandas' index."""
    levels = [np.asarray(columns.with_nan(level)).tolist() for level in index]
    labels = tuple(levels[0] if len(levels) == 1 else zip(*levels, strict=True))
    return BLANK if labels == tuple(range(len(labels))) else Axis(labels, source=name)


def _columns(name: str, names: list[str]) -> Axis:
    """Polars numbers columns that have no names, from column_0 or from column_1."""
    if not all(re.fullmatch(r"column_\d+", column) for column in names):
        return Axis(tuple(names), source=name)
    numbers = [int(column.removeprefix("column_")) for column in names]
    first = int(sorted(numbers) == list(range(1, len(numbers) + 1)))
    positions = tuple(number - first for number in numbers)
    if positions == tuple(range(len(numbers))):
        return Axis(is_numbered=len(numbers) > 1, source=name)
    return Axis(positions, source=name)
