"""The labels of arguments, aligned with others or refused.

An array argument that may have labels passes through `align`. Its last ``rank`` axes run over
the variables or categories: none for a concentration, one for weights, two for a matrix. Those are
put in the order of the labels that they meet. The axes before them are batch axes, which meet from
the right, as in broadcasting, and must agree. What the core can read as it is has no labels, so a
call that takes a microsecond asks `can_read` first. A call with several arguments uses `align_all`.
"""

from __future__ import annotations

from collections import Counter
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._extras import imported
from . import inputs, tables
from .axes import BLANK, Axis, axes_of, dimensions_of, library_of
from .containers import Container

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

    from .._types import Array, Shape

#: Types that have no labels.
_PLAIN = inputs.NUMBERS | {np.ndarray}

_KEEPER = "the distribution"
_MOST_LISTED = 5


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

    def as_builtins(self) -> list[tuple[Any, Hashable, bool]]:
        """All but the source of each axis, for a pickle that names no private class."""
        axes = (*self.batch, self.variables)
        return [(axis.names(), axis.dimension, axis.is_numbered) for axis in axes]

    @staticmethod
    def from_builtins(axes: Iterable[tuple[Any, ...]]) -> Labelling:
        *batch, variables = (Axis(*axis)._replace(source=_KEEPER) for axis in axes)
        return Labelling(tuple(batch), variables)


UNLABELLED = Labelling()


def _kept(axis: Axis, length: int) -> Axis:
    # One label that was broadcast names none of the elements.
    if axis.labels is None or len(axis.labels) != length:
        return axis._replace(labels=None, source=_KEEPER)
    labels = axis.labels if isinstance(axis.labels, tuple) else axis.labels.copy(deep=True)
    return axis._replace(labels=labels, source=_KEEPER)


class Aligned(NamedTuple):
    """An argument, in the order of the labels that it met."""

    array: Array
    #: Its own labels and those that it met, together.
    labelling: Labelling
    #: Puts an array of its shape back in the argument's own order. ``None`` if nothing was moved.
    restore: Callable[[Array], Array] | None = None


class Arguments(NamedTuple):
    """The arguments of one call, in one order."""

    arrays: dict[str, Array]
    labelling: Labelling
    #: How each argument that had to be moved was held, with its labels in their new order.
    moved: dict[str, Container]


def align_all(
    values: Mapping[str, Any], ranks: Mapping[str, int], known: Labelling = UNLABELLED
) -> Arguments:
    """Aligns the values that ``ranks`` names, in its order. The first labels set the order."""
    arrays, moved, by_position, disagreement = {}, {}, None, None
    for name, rank in ranks.items():
        if name not in values:
            continue
        value, before = inputs.computed(values[name]), known
        arrays[name], known, restore = align(name, value, rank, known)
        holder = None if known is UNLABELLED else first_array([value])
        axes = axes_of(name, holder)
        own = [axis for axis in axes[-rank:] if axis.labels is not None]
        if not rank:
            _refuse_one_for_each_variable(axes, before)
        elif not own and arrays[name].ndim >= rank and arrays[name].shape[-1] > 1:
            by_position = name
        if restore:
            moved[name] = container_of(holder, axes, rank, known.variables)
            if before.variables.labels is not None:
                disagreement = f"{before.variables.source} and {name}"
            elif rank == 2 and holder is value:
                disagreement = f"the rows and the columns of {name}"
    if by_position and disagreement:
        raise ValueError(
            f"{by_position} has no labels, and {disagreement} have theirs in different orders, so "
            f"it could follow either. Give {by_position} labels, or put those two in one order"
        )
    return Arguments(arrays, known, moved)


def container_of(value: Any, axes: tuple[Axis, ...], rank: int, variables: Axis) -> Container:
    """How a value with these axes is held, with the last ``rank`` in the order of ``variables``."""
    labels = [axis.labels for axis in axes[:-rank]]
    for axis in axes[-rank:]:
        own = variables if axis.labels is None else axis
        labels.append(own.taken(order_of(own._replace(dimension=None), variables)))
    library = str(library_of(value))
    return Container(library, tuple(labels), dimensions_of(value) if library == "xarray" else ())


def labelled_like(value: Any, result: Array, known: Labelling) -> Any:
    """A result for each number of a pandas or xarray value, labelled if both of them have labels.

    Its last axis is in the order of the ``known`` variables. It stays an array if pandas cannot
    hold it.
    """
    library, axes = library_of(value), axes_of("value", value)
    is_held = library == "xarray" or (library == "pandas" and result.ndim <= 2)
    if not (is_held and axes) or axes[-1].labels is None or known.variables.labels is None:
        return result
    own = container_of(value, axes, 1, known.variables)
    # An axis that the value lacks is the distribution's, and one label cannot name several rows.
    labels, dimensions = list(own.labels), list(own.dimensions or [(None, None)] * len(axes))
    for place, axis in enumerate(known.batch[::-1], 2):
        if place > len(labels):
            labels.insert(0, axis.labels)
            dimensions.insert(0, (axis.dimension, None))
    for place, length in enumerate(value.shape[::-1], 1):
        if length != result.shape[-place]:
            labels[-place] = None
    return Container(own.library, tuple(labels), tuple(dimensions)).holding(result)


def align(name: str, value: Any, rank: int, known: Labelling = UNLABELLED) -> Aligned:
    """The numbers of an argument whose last ``rank`` axes run over the variables."""
    if type(value) in _PLAIN:
        return Aligned(inputs.real(name, value), known)
    value = inputs.computed(value)
    if rank < 2 or not tables.is_table(value):
        return _align(name, value, rank, known)
    with tables.read_as_matrix(name, value):
        aligned = _align(name, value, rank, known)
        inputs.require_square(name, aligned.array.shape)
    return aligned


def square(name: str, value: Any, known: Labelling = UNLABELLED) -> tuple[Array, Labelling]:
    """The numbers of a square matrix or a stack, with rows and columns in one order."""
    array, labelling, _ = align(name, value, 2, known)
    inputs.require_square(name, array.shape)
    return array, labelling


def _align(name: str, value: Any, rank: int, known: Labelling) -> Aligned:
    if not isinstance(value, (list, tuple)):
        array, axes = inputs.real(name, value), axes_of(name, value)
    elif first_array(value) is None:
        return Aligned(inputs.real(name, value), known)
    elif rank < 2 or len(np.shape(value[0])) > 1:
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
    if rank == 2:
        inputs.require_square(name, array.shape)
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

    array = inputs.real(name, [part.array for part in parts])
    return Aligned(array, known, restore if any(part.restore for part in parts) else None)


def reordered(array: Array, orders: dict[int, Array]) -> Array:
    """The array with some of its last axes permuted. Repeating batch axes still take no memory."""
    moved = inputs.distinct(array, -min(orders))
    for position, order in orders.items():
        moved = moved.take(order, position)
    return moved if moved.shape == array.shape else np.broadcast_to(moved, array.shape)


def first_array(items: Sequence[Any], depth: int = 0) -> Any:
    """The first array in nested lists that may be labelled or is lazy, or else ``None``."""
    # Only numbers can stand beside a number.
    if not items or type(items[0]) in inputs.NUMBERS or depth > inputs.MAX_AXES:
        return None
    for item in items:
        if isinstance(item, (list, tuple)):
            if (found := first_array(item, depth + 1)) is not None:
                return found
        elif type(item) in _PLAIN:
            continue
        elif library_of(item) or isinstance(item, imported("dask.array", "Array")):
            return item
    return None


def _sides(name: str, rows: Axis, columns: Axis) -> tuple[Axis, Axis]:
    """The axes of a square matrix, where the labels of one side serve a side that has none."""
    rows = rows._replace(dimension=None, source=f"the rows of {name}")
    columns = columns._replace(dimension=None, source=f"the columns of {name}")
    _refuse_default_among_integers(rows, columns, only_shuffled=True)
    if (rows.labels is None) == (columns.labels is None):
        return rows, columns
    labelled = columns if rows.labels is None else rows
    return labelled, labelled


def order_of(axis: Axis, known: Axis) -> Array | None:
    """The positions in an axis of the ``known`` labels, or ``None`` if nothing has to move."""
    if axis.labels is None or known.labels is None:
        _refuse_other_dimension(axis, known)
        _refuse_default_among_integers(axis, known)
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
        # The rows that a filter leaves often meet a fresh table of results for them.
        _refuse_default_among_integers(axis, other, only_shuffled=True)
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


def _refuse_default_among_integers(axis: Axis, known: Axis, only_shuffled: bool = False) -> None:
    """pandas would align the default index with other integers, and NumPy would not."""
    for default, other in ((axis, known), (known, axis)):
        if not default.is_numbered or (numbers := other.integers()) is None:
            continue
        positions = np.arange(len(numbers))
        is_shuffled = (np.sort(numbers) == positions).all()
        if len(numbers) > 1 and (numbers != positions).any() and (is_shuffled or not only_shuffled):
            has, mend = "them in the order", "Sort those"
            if not is_shuffled:
                has, mend = "the labels", "Give both the same labels"
            raise ValueError(
                f"{default.source} has the default labels 0, 1, 2, …, and {other.source} has "
                f"{has} {_listed(other.texts())}, which is ambiguous. {mend} to go by label, or "
                "pass .to_numpy() to go by position"
            )


def _refuse_one_for_each_variable(axes: tuple[Axis, ...], known: Labelling) -> None:
    """Refuses the variables' names on a batch axis, unless the batch is known to have them too."""
    for axis, batch in zip_longest(axes[::-1], known.batch[::-1], fillvalue=BLANK):
        if batch.labels is None and _same_set(axis, known.variables):
            raise ValueError(
                f"{axis.source} has the labels of {known.variables.source}, but one {axis.source} "
                "serves all the variables: pass one number, or .to_numpy() for a batch"
            )


def _same_set(axis: Axis, other: Axis) -> bool:
    if axis.labels is None or other.labels is None or len(axis.labels) != len(other.labels):
        return False
    return set(axis.texts()) == set(other.texts())


def _refuse_transposed(axes: tuple[Axis, ...], known: Labelling) -> None:
    """Refuses a table that has the variables in its rows, and nothing in its columns to say so."""
    if len(axes) < 2 or axes[-1].labels is not None:
        return
    if any(axis.labels is not None or axis.dimension is not None for axis in known.batch[-1:]):
        return
    rows, variables = axes[-2], known.variables
    if _same_set(rows, variables):
        raise ValueError(
            f"{rows.source} has the labels of {variables.source} in its rows, "
            "but they belong on its last axis: transpose it"
        )


def _listed(labels: list[str]) -> str:
    shown = ", ".join(map(repr, labels[:_MOST_LISTED]))
    rest = len(labels) - _MOST_LISTED
    return f"{shown} and {rest:,} more" if rest > 0 else shown
