"""Results that carry labels, in the kind of container that an argument came in."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Hashable

    from .._types import Array


class Container(NamedTuple):
    """What it takes to label an array as an argument is labelled."""

    library: str
    #: For each of the last axes, a pandas Index, a tuple of labels, or ``None``.
    labels: tuple[Any, ...]
    #: For each of those axes in xarray, its dimension and the coordinate that indexes it, if named.
    dimensions: tuple[tuple[Hashable, Hashable], ...] = ()

    def as_builtins(self) -> tuple[Any, ...]:
        """The fields, for a pickle that names no other library's class."""
        labels = tuple(None if axis is None else tuple(axis) for axis in self.labels)
        return self.library, labels, self.dimensions

    def holding(self, array: Array) -> Any:
        """The array under these labels. Where a table has too few axes, it is a list of tables."""
        library = import_module(self.library)
        if self.library == "xarray":
            return self._in_xarray(library, array)
        if array.ndim > 2:
            return [self.holding(item) for item in array]
        if self.library == "pandas":
            indexes = [None, *map(_index, self.labels)][-array.ndim :]
            return (library.Series, library.DataFrame)[array.ndim - 1](array, *indexes, copy=False)
        columns = dict(zip(map(str, self.labels[-1]), array.T, strict=True))
        return library.DataFrame(columns) if self.library == "polars" else library.table(columns)

    def _in_xarray(self, xarray: Any, array: Array) -> Any:
        own = [None] * (array.ndim - len(self.labels)) + [name for name, _ in self.dimensions]
        spare = (name for i in range(array.ndim) if (name := f"dim_{i}") not in own)
        dims = [next(spare) if name is None else name for name in own]
        axes = zip(dims[-len(self.labels) :], self.dimensions, self.labels, strict=True)
        indexed = {
            coordinate or dimension: (dimension, _index(labels))
            for dimension, (_, coordinate), labels in axes
            if labels is not None
        }
        result = xarray.DataArray(array, indexed, dims)
        for coordinate in indexed.keys() - set(dims):
            result = result.set_xindex(coordinate)
        return result


def _index(labels: Any) -> Any:
    return import_module("pandas").Index(list(labels)) if isinstance(labels, tuple) else labels
