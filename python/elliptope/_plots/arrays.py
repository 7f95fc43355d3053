"""Pictures of a matrix that the user holds, of what moved in it, and of a stack of draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data import alignment, inputs
from .matrices import LARGEST_DIM, Panel, has_unit_diagonal, new_figure, paint, plot_draws
from .text import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._types import Array


def plot_array(given: Any, before: Any, ax: Axes | None) -> Axes:
    """Shows one matrix, with its change from ``before`` if there is one, or a stack of draws."""
    array, labelling = _read("dist", given, alignment.UNLABELLED)
    if before is not None:
        before, labelling = _read("before", before, labelling)
        if array.ndim > 2 or before.shape != array.shape:
            raise ValueError(
                f"dist has shape {array.shape} and before has shape {before.shape}, "
                "but they must be two matrices of one size"
            )
    labels, dim = labelling.variables.names(), array.shape[-1]
    if array.ndim > 2:
        _require_draws(array)
        return plot_draws({f"{len(array):,} draws": array}, labels, ax)

    names = [literal(label) for label in (range(dim) if labels is None else labels)]
    matrix, is_correlation = _mirrored(array), has_unit_diagonal(array)
    reach = _largest(matrix)
    covariances = Panel(matrix, "covariance", -reach, reach, figures=".3g")
    panels = [Panel(matrix, "correlation", -1, 1) if is_correlation else covariances]
    notes = []
    if before is not None:
        before = _mirrored(before)
        change = matrix - before
        reach = _largest(change)
        figures = "+.2f" if is_correlation and reach >= 0.1 else "+.1g"
        panels.append(Panel(change, "change from before", -reach, reach, "PuOr_r", figures))
        notes.append(_largest_move(matrix, before, names))
    if np.isnan(panels[-1].values).any():
        notes.append("grey cells are blank" + ("" if before is None else " in either matrix"))
    if ax is None:
        side, margin = min(2.2 + 0.3 * dim, 7), 0.6 + 0.07 * max(map(len, names))
        ax = new_figure(margin + side * len(panels), margin + side + 0.7).subplots()
    paint(ax, panels, names)
    ax.set_xlabel("\n".join(notes), fontsize="small")
    return ax


def _read(name: str, given: Any, known: alignment.Labelling) -> tuple[Array, alignment.Labelling]:
    array, labelling = alignment.square(name, given, known)
    if (dim := array.shape[-1]) > LARGEST_DIM:
        raise ValueError(f"{name} has {dim} variables, but a plot shows at most {LARGEST_DIM}")
    if array.ndim > 3 or not array.size:
        raise ValueError(
            f"{name} has shape {array.shape}, but a plot shows one matrix, or a stack of shape "
            f"(n, {dim}, {dim}) with n above 0: select one, or pool the draws by reshaping"
        )
    if (is_infinite := np.isinf(array)).any():
        raise ValueError(f"{inputs.place(name, inputs.first(is_infinite))} is infinite")
    return array.astype(float, copy=False), labelling


def _require_draws(stack: Array) -> None:
    """Only the lower triangles show, so a factor would pass for a covariance."""
    if (is_blank := np.isnan(stack)).any():
        place = inputs.place("dist", inputs.first(is_blank))
        raise ValueError(f"{place} is NaN, but only a single matrix may have blanks")
    if abs(stack - stack.swapaxes(1, 2)).max() > 1e-4 * abs(stack).max():
        raise ValueError(
            "dist is a stack of matrices that are not symmetric. "
            "For Cholesky factors L, plot L @ L.swapaxes(1, 2)"
        )


def _mirrored(array: Array) -> Array:
    """A blank takes the entry across the diagonal, or is 1 on a correlation's diagonal."""
    matrix = np.where(np.isnan(array), array.T, array)
    if has_unit_diagonal(matrix):
        np.fill_diagonal(matrix, 1)
    return matrix


def _largest(values: Array) -> float:
    return float(np.nan_to_num(abs(values)).max()) or 1.0


def _largest_move(after: Array, before: Array, names: list[str]) -> str:
    moves = np.nan_to_num(abs(after - before))
    if not moves.any():
        return "no entry moved"
    i, j = inputs.first(moves == moves.max())
    numbers = f"from {before[i, j]:.4g} to {after[i, j]:.4g}".replace("-", "−")
    return f"the largest move is {numbers}, for\n{names[i]} with {names[j]}"
