"""Matrices as people hold them, made clean and exactly symmetric, or refused with the cause."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import alignment, inputs
from .alignment import UNLABELLED, Labelling
from .axes import text

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._types import Array, Shape

#: The entries of a stack that are worked on at once.
_PIECE = 1 << 16


def held_matrix(
    name: str,
    value: Any,
    *,
    correlation: bool,
    unknown: bool = False,
    known: Labelling = UNLABELLED,
) -> tuple[Array, Labelling]:
    """An exactly symmetric matrix or stack, and its labels. Definiteness is not judged.

    The array is float32 if the value was, else float64. It may share the value's memory.

    Args:
        correlation: Whether the diagonal must be 1, which it then is exactly.
        unknown: Whether an entry may be NaN in both triangles, as it then stays.
        known: The labels to align the value with.
    """
    array, labelling = square(name, value, known)
    stored = inputs.distinct(array, 2)
    dtype = np.float32 if array.dtype == np.float32 else np.float64
    stack = as_stack(stored)
    if array.dtype == dtype and all(_is_clean(stack[at], correlation) for at in pieces(stack)):
        return array, labelling
    argument = Argument(name, stored.shape[:-2], labelling.variables.labels)
    result = cleaned(argument, stack, dtype, correlation=correlation, unknown=unknown)
    result = result.reshape(stored.shape)
    if result.shape != array.shape:
        result = np.broadcast_to(result, array.shape)
    return result, labelling


def square(name: str, value: Any, known: Labelling = UNLABELLED) -> tuple[Array, Labelling]:
    """The numbers of a square matrix or a stack, with rows and columns in one order."""
    array, labelling, _ = alignment.align(name, value, 2, known)
    inputs.require_square(name, array.shape)
    return array, labelling


def as_stack(matrices: Array) -> Array:
    """The matrices along one batch axis."""
    return matrices.reshape(-1, *matrices.shape[-2:])


def pieces(stack: Array) -> Iterator[slice]:
    """Runs of a stack's matrices that keep temporaries small, and let Ctrl-C be heard."""
    step = max(_PIECE // stack.shape[-1] ** 2, 1)
    return (slice(first, first + step) for first in range(0, len(stack), step))


def diagonals(stack: Array) -> Array:
    """A view of each matrix's diagonal, which can be written to if the stack can."""
    view = stack.diagonal(0, -2, -1)
    view.flags.writeable = stack.flags.writeable
    return view


def tolerance(count: int) -> float:
    """That of `elliptope.constraints` among so many numbers. Six printed digits pass it."""
    return 1e-5 + 1e-6 * math.sqrt(count)


def margin(dim: int, epsilon: float = 2.0**-52) -> float:
    """That of the core's decision on positive definiteness. Twice as much is sure to pass it."""
    return dim * (dim + 8) * epsilon / 2


class Argument(NamedTuple):
    """Names the parts of a run of an argument's matrices, for messages."""

    name: str
    batch_shape: Shape
    labels: Any
    #: Where the run starts in the flattened batch.
    first: int = 0

    def starting(self, first: int) -> Argument:
        """The same names, for a run that starts at another matrix."""
        return Argument(self.name, self.batch_shape, self.labels, first)

    def matrix(self, n: int) -> str:
        return inputs.place(self.name, np.unravel_index(self.first + n, self.batch_shape))

    def variable(self, i: int) -> str:
        return str(i) if self.labels is None else repr(text(self.labels[i]))

    def entry(self, n: int, i: int, j: int) -> str:
        return f"{self.matrix(n)}[{self.variable(i)}, {self.variable(j)}]"


def cleaned(
    argument: Argument, stack: Array, dtype: type, *, correlation: bool, unknown: bool = False
) -> Array:
    """A new, clean stack."""
    result: Array = np.empty(stack.shape, dtype)
    for at in pieces(stack):
        piece = result[at]
        piece[...] = stack[at]
        if _is_clean(piece, correlation):
            continue
        run = argument.starting(at.start)
        with np.errstate(all="ignore"):
            if not np.isfinite(piece).all():
                _fill_blanks(run, piece, correlation, unknown)
            if correlation:
                _set_unit_diagonal(run, piece)
                _refuse_percentages(run, piece)
            _join_halves(run, piece)
    return result


def _is_clean(stack: Array, correlation: bool) -> bool:
    # For a small matrix, `count_nonzero` takes a third of the time of `any`.
    bound = 1 if correlation else np.finfo(stack.dtype).max
    if np.count_nonzero(abs(stack) <= bound) < stack.size:
        return False
    if correlation and np.count_nonzero(stack.diagonal(0, 1, 2) != 1):
        return False
    return not np.count_nonzero(stack != stack.swapaxes(1, 2))


def _fill_blanks(argument: Argument, stack: Array, correlation: bool, unknown: bool) -> None:
    if (infinite := np.isinf(stack)).any():
        at = inputs.first(infinite)
        raise ValueError(f"{argument.entry(*at)} is {stack[at]}, but must be finite")
    blank = np.isnan(stack)
    if not unknown:
        _refuse_stray_blanks(argument, blank, correlation)
    stack[...] = np.where(blank, stack.swapaxes(1, 2), stack)
    if correlation:
        diagonals(stack)[diagonals(blank)] = 1


def _refuse_stray_blanks(argument: Argument, blank: Array, correlation: bool) -> None:
    """Only a whole triangle may be blank, and with it a correlation matrix's whole diagonal."""
    dim = blank.shape[-1]
    on_diagonal = np.eye(dim, dtype=bool)
    # Putting the variables in another order scatters a triangle, but leaves one blank in each pair.
    mirrored = blank.swapaxes(1, 2)
    is_half: Any = ((blank != mirrored) | on_diagonal).all((1, 2))
    lacks_ones: Any = diagonals(blank).all(1) & (correlation and dim > 1)
    stray = blank & ~(is_half[:, None, None] & (~on_diagonal | lacks_ones[:, None, None]))
    if not stray.any():
        return
    missing = stray & mirrored
    if (pairs := missing & ~on_diagonal).any():
        n, i, j = inputs.first(pairs)
        cause = "only a whole triangle may be blank"
        if (empty := (blank & mirrored)[n].all(1)).any():
            variable = argument.variable(int(empty.argmax()))
            cause = f"so is every entry of variable {variable}, as for a constant column. Drop it"
        elif correlation:
            cause += ". For unknown entries there is el.ConditionalLKJ, whose mean fills them in"
        raise ValueError(f"{argument.entry(n, i, j)} is NaN: {cause}")
    if missing.any():
        entry = argument.entry(*inputs.first(missing))
        raise ValueError(f"{entry} is NaN: write {'1' if correlation else 'the variance'} there")
    entry = argument.entry(*inputs.first(stray))
    raise ValueError(f"{entry} is NaN: only a whole triangle may be blank")


def _set_unit_diagonal(argument: Argument, stack: Array) -> None:
    diagonal = diagonals(stack)
    if (wrong := abs(diagonal - 1) > tolerance(stack.shape[-1])).any():
        n, i = inputs.first(wrong)
        raise ValueError(
            f"{argument.entry(n, i, i)} is {diagonal[n, i]!s}, but a correlation matrix has 1 on "
            f"its diagonal. {_why_not_unit(argument.name, diagonal[n])}"
        )
    diagonal[...] = 1


def _why_not_unit(name: str, diagonal: Array) -> str:
    # A blank on the diagonal has become 1 by now.
    if np.allclose(diagonal[diagonal != 1], 100):
        return f"These look like percentages: pass {name} / 100"
    if (diagonal > 0).all():
        return f"If it is a covariance matrix, pass el.split_covariance({name})[1]"
    return "If the other entries are correlations, set the diagonal to 1"


def _refuse_percentages(argument: Argument, stack: Array) -> None:
    """Finds percentages around a diagonal of 1. A few entries beyond ±1 are only not definite."""
    sizes = abs(stack)
    if not (large := sizes > 2).any():
        return
    written = (sizes > 0).sum((1, 2)) - stack.shape[-1]
    suspects = (2 * large.sum((1, 2)) > written) & ~(sizes > 100).any((1, 2))
    if suspects.any():
        at = inputs.first(large & suspects[:, None, None])
        raise ValueError(
            f"{argument.entry(*at)} is {stack[at]!s}, but a correlation is from -1 to 1. These "
            "look like percentages: divide the entries off the diagonal by 100"
        )


def _join_halves(argument: Argument, stack: Array) -> None:
    """Gives both triangles their mean, if they differ by no more than rounding."""
    mirrored = stack.swapaxes(1, 2).copy()
    gaps = abs(stack - mirrored)
    if not (differ := gaps > 0).any():
        return
    scales = np.sqrt(abs(diagonals(stack)))
    if (apart := gaps > tolerance(stack.shape[-1]) * scales[:, :, None] * scales[:, None, :]).any():
        n, i, j = inputs.first(apart)
        raise ValueError(
            f"{argument.entry(n, i, j)} is {stack[n, i, j]!s}, but {argument.entry(n, j, i)} is "
            f"{stack[n, j, i]!s}. {_why_not_symmetric(argument.name, stack[n])}"
        )
    np.copyto(stack, 0.5 * stack + 0.5 * mirrored, where=differ)


def _why_not_symmetric(name: str, matrix: Array) -> str:
    written = abs(matrix) > 0
    if not np.triu(written & written.T, 1).any():
        return (
            "One triangle is all zeros. If they stand for blanks, make them NaN or mirror the "
            f"other triangle. If this is a Cholesky factor, pass {name} @ {name}.T"
        )
    return (
        f"The halves disagree, but {name} must be symmetric: correct one, make one triangle NaN, "
        f"or pass ({name} + {name}.T) / 2"
    )
