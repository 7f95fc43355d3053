"""The labels along each axis of an argument, as pandas, xarray, Polars and Arrow hold them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._extras import imported

if TYPE_CHECKING:
    from collections.abc import Hashable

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
    #: Whether it has the default index 0, 1, 2, …, which is no labels until it is shuffled.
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

    def is_shuffled(self) -> bool:
        """Whether its n labels are the numbers from 0 to n − 1, out of order."""
        if self.labels is None:
            return False
        if getattr(self.labels, "inferred_type", None) == "integer":
            numbers = np.asarray(self.labels, float)
        elif all(text(label).isdecimal() for label in self.labels):
            numbers = np.array([float(label) for label in self.labels])
        else:
            return False
        positions = np.arange(len(numbers))
        return bool((numbers != positions).any() and (np.sort(numbers) == positions).all())


BLANK = Axis()


def text(label: Hashable) -> str:
    """What a label is compared by, since `read_csv` makes 7203 of a row and "7203" of a column."""
    return str(tuple(map(text, label))) if isinstance(label, tuple) else str(label)


def has_axes(value: Any) -> bool:
    """Whether a value is of a class that `axes_of` reads."""
    return any(isinstance(value, imported(*names)) for names in (_PANDAS, _XARRAY, _POLARS, _ARROW))


def axes_of(name: str, value: Any) -> tuple[Axis, ...]:
    """Every axis of a value, or none if its class has no labels."""
    if isinstance(value, imported(*_PANDAS)):
        return tuple(_pandas_axis(name, index) for index in value.axes)
    if isinstance(value, imported(*_XARRAY)):
        return tuple(_xarray_axis(name, value, dimension) for dimension in value.dims)
    if isinstance(value, imported(*_POLARS)):
        return BLANK, _columns(name, value.columns)
    if isinstance(value, imported(*_ARROW)):
        return BLANK, _columns(name, value.schema.names)
    return ()


def _is_default(index: Any) -> bool:
    is_range = isinstance(index, imported("pandas", "RangeIndex"))
    return is_range and (index.start, index.step) == (0, 1)


def _pandas_axis(name: str, index: Any) -> Axis:
    # A column of 0, 1, 2, … that was made the index is a RangeIndex too, but it has a name.
    is_numbered = _is_default(index) and index.name is None
    return Axis(None if is_numbered else index, None, is_numbered, name)


def _xarray_axis(name: str, array: Any, dimension: Hashable) -> Axis:
    index = array.coords[dimension].to_index() if dimension in array.coords else None
    is_numbered = _is_default(index)
    is_made_up = re.fullmatch(r"dim_\d+", str(dimension))
    return Axis(
        None if is_numbered else index, None if is_made_up else dimension, is_numbered, name
    )


def _columns(name: str, columns: list[str]) -> Axis:
    """Polars calls columns that have no names column_0, column_1, and so on."""
    if not all(re.fullmatch(r"column_\d+", column) for column in columns):
        return Axis(tuple(columns), source=name)
    numbers = tuple(int(column.removeprefix("column_")) for column in columns)
    if numbers == tuple(range(len(numbers))):
        return Axis(is_numbered=True, source=name)
    return Axis(numbers, source=name)
