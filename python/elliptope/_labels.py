"""The labels of pandas and xarray arguments: read, then aligned with others or refused.

Every array argument that may have labels passes through `align`. Its last ``rank`` axes run over
the variables or categories: none for a concentration, one for weights, two for a matrix. Those are
put in the order of the labels that they meet. The axes before them are batch axes, which meet from
the right, as in broadcasting, and must agree. What the core can read as it is has no labels, so a
call that takes a microsecond asks `can_read` first.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _inputs

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable, Sequence

    from ._types import Array, Shape

#: Types that have no labels.
_PLAIN = _inputs.NUMBERS | {np.ndarray}

_PANDAS = (("pandas", "Series"), ("pandas", "DataFrame"))
_XARRAY = (("xarray", "DataArray"),)
_LABELLED_OR_LAZY = (*_PANDAS, *_XARRAY, ("dask.array", "Array"))
_KEEPER = "the distribution"
_MOST_LISTED = 5


class Axis(NamedTuple):
    """What is known about one axis."""

    #: A tuple, or a pandas Index, which is spelled out only if it has to be.
    labels: Any = None
    #: The name that xarray has for the axis.
    dimension: Hashable = None
    #: Whose axis it is, for messages.
    source: str = ""

    def __bool__(self) -> bool:
        return self.labels is not None or self.dimension is not None

    def names(self) -> tuple[Hashable, ...] | None:
        return None if self.labels is None else tuple(self.labels)

    def texts(self) -> list[str]:
        return list(map(text, self.labels))


BLANK = Axis()


class Labelling(NamedTuple):
    """The axes of an argument or a distribution. Leading batch axes may be left out."""

    batch: tuple[Axis, ...] = ()
    variables: Axis = BLANK

    def owned_by(self, source: str) -> Labelling:
        batch = tuple(axis._replace(source=source) for axis in self.batch)
        return Labelling(batch, self.variables._replace(source=source))

    def kept(self, shape: Shape) -> Labelling:
        """A distribution's own copy. ``shape`` is its batch shape, then its number of variables."""
        axes = (*self.batch, self.variables)
        if not any(axes):
            return UNLABELLED
        *batch, variables = map(_kept, axes, shape[-len(axes) :])
        return Labelling(tuple(batch), variables)

    def as_builtins(self) -> list[tuple[Any, Hashable]]:
        """The labels and the dimension of each axis, for a pickle that names no private class."""
        return [(axis.names(), axis.dimension) for axis in (*self.batch, self.variables)]

    @staticmethod
    def from_builtins(axes: list[tuple[Any, Hashable]]) -> Labelling:
        *batch, variables = (Axis(*axis, _KEEPER) for axis in axes)
        return Labelling(tuple(batch), variables)


UNLABELLED = Labelling()


def _kept(axis: Axis, length: int) -> Axis:
    # One label that was broadcast names none of the elements.
    if axis.labels is None or len(axis.labels) != length:
        return Axis(None, axis.dimension, _KEEPER)
    labels = axis.labels if isinstance(axis.labels, tuple) else axis.labels.copy(deep=True)
    return Axis(labels, axis.dimension, _KEEPER)


class Aligned(NamedTuple):
    """An argument, in the order of the labels that it met."""

    array: Array
    #: Its own labels and those that it met, together.
    labelling: Labelling
    #: Puts an array of its shape back in the argument's own order. ``None`` if nothing was moved.
    restore: Callable[[Array], Array] | None = None


def align(name: str, value: Any, rank: int, known: Labelling = UNLABELLED) -> Aligned:
    """The numbers of an argument whose last ``rank`` axes run over the variables."""
    if type(value) in _PLAIN:
        return Aligned(_inputs.real(name, value), known)
    if not isinstance(value, (list, tuple)):
        value = _inputs.computed(value)
        array, axes = _inputs.real(name, value), _axes(name, value)
    elif not _holds_arrays(value):
        return Aligned(_inputs.real(name, value), known)
    elif rank < 2 or np.ndim(value[0]) > 1:
        return _align_each(name, value, rank, known)
    else:
        # The rows of one matrix, which cannot be moved one by one.
        array, rows, _ = _align_each(name, value, 0, UNLABELLED)
        axes = (BLANK, *rows.batch)
    # The core refuses a value that lacks axes.
    if not any(axes) or len(axes) < rank:
        return Aligned(array, known)

    batch, own = axes[: len(axes) - rank], axes[len(axes) - rank :]
    if rank == 1:
        _refuse_transposed(axes, known)
    elif rank == 2:
        own = _sides(name, *own)
    variables, orders = known.variables, {}
    for position, axis in enumerate(own, -rank):
        if (order := order_of(axis, variables)) is not None:
            orders[position] = order
        variables = _merged(variables, axis)
    labelling = Labelling(agreed(batch, known.batch), variables)
    if not orders:
        return Aligned(array, labelling)
    if rank == 2 and array.shape[-1] != array.shape[-2]:
        raise ValueError(f"{name} has shape {array.shape}, but must be square")
    inverses = {position: np.argsort(order) for position, order in orders.items()}
    return Aligned(reordered(array, orders), labelling, lambda like: reordered(like, inverses))


def _align_each(name: str, items: Iterable[Any], rank: int, known: Labelling) -> Aligned:
    """A list in which each item has labels of its own."""
    parts = []
    for i, item in enumerate(items):
        parts.append(align(f"{name}[{i}]", item, rank, known))
        known = parts[-1].labelling

    def restore(like: Array) -> Array:
        pairs = zip(parts, like, strict=True)
        return np.stack([part.restore(piece) if part.restore else piece for part, piece in pairs])

    array = _inputs.real(name, [part.array for part in parts])
    return Aligned(array, known, restore if any(part.restore for part in parts) else None)


def reordered(array: Array, orders: dict[int, Array]) -> Array:
    """The array with some of its last axes permuted. Repeating batch axes still take no memory."""
    moved = _inputs.distinct(array, -min(orders))
    for position, order in orders.items():
        moved = moved.take(order, position)
    return moved if moved.shape == array.shape else np.broadcast_to(moved, array.shape)


def _imported(classes: Iterable[tuple[str, str]]) -> tuple[type, ...]:
    """No argument is of a library that has not been imported, or not yet in full."""
    found = (getattr(sys.modules[m], name, None) for m, name in classes if m in sys.modules)
    return tuple(filter(None, found))


def _holds_arrays(items: Sequence[Any], depth: int = 0) -> bool:
    """Whether nested lists have a labelled or a lazy array somewhere in them."""
    # Only numbers can stand beside a number.
    if not items or type(items[0]) in _inputs.NUMBERS or depth > _inputs.MAX_AXES:
        return False
    for item in items:
        if isinstance(item, (list, tuple)):
            if _holds_arrays(item, depth + 1):
                return True
        elif type(item) not in _PLAIN and isinstance(item, _imported(_LABELLED_OR_LAZY)):
            return True
    return False


def _axes(name: str, value: Any) -> tuple[Axis, ...]:
    if isinstance(value, _imported(_PANDAS)):
        return _pandas_axes(name, value)
    return _xarray_axes(name, value) if isinstance(value, _imported(_XARRAY)) else ()


def _pandas_axes(name: str, table: Any) -> tuple[Axis, ...]:
    # A column of 0, 1, 2, … that was made the index is a RangeIndex too, but it has a name.
    return tuple(
        Axis(None if _is_default(index) and index.name is None else index, None, name)
        for index in table.axes
    )


def _xarray_axes(name: str, array: Any) -> tuple[Axis, ...]:
    def axis(dimension: Hashable) -> Axis:
        index = array.coords[dimension].to_index() if dimension in array.coords else None
        is_made_up = re.fullmatch(r"dim_\d+", str(dimension))
        return Axis(None if _is_default(index) else index, None if is_made_up else dimension, name)

    return tuple(map(axis, array.dims))


def _is_default(index: Any) -> bool:
    ranges = sys.modules["pandas"].RangeIndex
    return isinstance(index, ranges) and (index.start, index.step) == (0, 1)


def _sides(name: str, rows: Axis, columns: Axis) -> tuple[Axis, Axis]:
    """The axes of a square matrix, where the labels of one side serve a side that has none."""
    rows = Axis(rows.labels, None, f"the rows of {name}")
    columns = Axis(columns.labels, None, f"the columns of {name}")
    return rows or columns, columns or rows


def text(label: Hashable) -> str:
    """What a label is compared by, since `read_csv` makes 7203 of a row and "7203" of a column."""
    return str(tuple(map(text, label))) if isinstance(label, tuple) else str(label)


def order_of(axis: Axis, known: Axis) -> Array | None:
    """The positions in an axis of the ``known`` labels, or ``None`` if nothing has to move."""
    if axis.labels is None or known.labels is None:
        _refuse_other_dimension(axis, known)
        return None
    if _same(axis, known):
        return None
    texts, wanted = axis.texts(), known.texts()
    _refuse_other_labels(axis, known)
    for side, labels in ((axis, texts), (known, wanted)):
        if repeated := [label for label, count in Counter(labels).items() if count > 1]:
            raise ValueError(
                f"{axis.source} and {known.source} cannot be aligned, "
                f"since {_listed(repeated)} is repeated in {side.source}"
            )
    positions = {label: i for i, label in enumerate(texts)}
    return np.array([positions[label] for label in wanted])


def agreed(batch: tuple[Axis, ...], known: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """The batch axes that two arguments broadcast to, if they have the same labels."""
    pairs = list(zip_longest(reversed(batch), reversed(known), fillvalue=BLANK))
    for axis, other in pairs:
        _refuse_other_dimension(axis, other)
        if axis.labels is not None and other.labels is not None and not _same(axis, other):
            _refuse_other_labels(axis, other)
            raise ValueError(
                f"a batch axis has the labels {_listed(axis.texts())} in {axis.source}, but "
                f"{_listed(other.texts())} in {other.source}: put them in one order"
            )
    return tuple(_merged(other, axis) for axis, other in reversed(pairs))


def _same(axis: Axis, other: Axis) -> bool:
    mine, theirs = axis.labels, other.labels
    # pandas compares a million dates at once, and writing them out takes seconds.
    alike = hasattr(mine, "dtype") and hasattr(theirs, "dtype") and mine.dtype == theirs.dtype
    return (alike and mine.equals(theirs)) or axis.texts() == other.texts()


def _merged(known: Axis, axis: Axis) -> Axis:
    leading = known if known.labels is not None or not axis else axis
    return leading._replace(dimension=known.dimension or axis.dimension)


def _refuse_other_labels(axis: Axis, known: Axis) -> None:
    causes = []
    for one, other in ((axis, known), (known, axis)):
        present = set(other.texts())
        if extra := [label for label in one.texts() if label not in present]:
            causes.append(f"{_listed(extra)} only in {one.source}")
    if causes:
        raise ValueError(
            f"{axis.source} and {known.source} have different labels, with {' and '.join(causes)}. "
            "Reindex one like the other, or pass .to_numpy() to go by position"
        )


def _refuse_other_dimension(axis: Axis, known: Axis) -> None:
    if None not in (axis.dimension, known.dimension) and axis.dimension != known.dimension:
        raise ValueError(
            f"dimension {axis.dimension!r} of {axis.source} meets dimension {known.dimension!r} of "
            f"{known.source}, since axes are paired from the last: transpose or rename one"
        )


def _refuse_transposed(axes: tuple[Axis, ...], known: Labelling) -> None:
    """Refuses a table that has the variables in its rows, and nothing in its columns to say so."""
    if len(axes) < 2 or axes[-1].labels is not None or any(known.batch[-1:]):
        return
    rows, variables = axes[-2], known.variables
    if rows.labels is None or variables.labels is None or len(rows.labels) != len(variables.labels):
        return
    if set(rows.texts()) == set(variables.texts()):
        raise ValueError(
            f"{rows.source} has the labels of {variables.source} in its rows, "
            "but they belong on its last axis: transpose it"
        )


def _listed(labels: list[str]) -> str:
    shown = ", ".join(map(repr, labels[:_MOST_LISTED]))
    rest = len(labels) - _MOST_LISTED
    return f"{shown} and {rest:,} more" if rest > 0 else shown
