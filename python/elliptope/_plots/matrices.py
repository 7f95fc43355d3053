"""Pictures of random correlation and covariance matrices, made from draws."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._data import alignment
from .._data.axes import Axis
from .._extras import needs
from .text import element_name, literal, tick_positions

if TYPE_CHECKING:
    from collections.abc import Hashable, Sequence

    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._distributions.matrix import MatrixDistribution
    from .._types import Array

LARGEST_GRID = 12
LARGEST_DIM = 1000
_MOST_LAYERS = 3
#: Draws are made until there are this many numbers, within these bounds on their count.
_NUMBERS, _FEWEST_DRAWS, _MOST_DRAWS = 1 << 22, 32, 10_000
_BINS = 30
_MOST_NAMES = 60
#: The central 90% and the median.
_LEVELS = (0.05, 0.5, 0.95)
#: The parts of a cell's side that are left blank around it, and that its histograms may fill.
_GAP, _HEIGHT = 0.04, 0.5
SAMPLE_STYLE: dict[str, Any] = {"ls": "", "marker": "x", "c": "k", "ms": 5, "label": "data alone"}


@dataclass
class _Grid:
    """What a later plot on the same axes must follow."""

    variables: Axis
    #: The values at the left and the right edge of each entry's cell, in shape (2, d, d).
    limits: Array
    is_correlation: bool
    layers: int = 0

    def cells(self) -> list[tuple[int, int]]:
        rows, columns = np.tril_indices(self.limits.shape[-1], -self.is_correlation)
        return list(zip(rows.tolist(), columns.tolist(), strict=True))


class Panel(NamedTuple):
    """One heat map."""

    values: Array
    title: str
    least: float
    most: float
    colours: str = "RdBu_r"
    #: The format of the number in a cell. One with a sign is for changes, and leaves out 0.
    figures: str = "z.2f"


_grids: WeakKeyDictionary[Axes, _Grid] = WeakKeyDictionary()


def new_figure(width: float, height: float) -> Figure:
    with needs("plot", "matplotlib"):
        from matplotlib import pyplot
    return pyplot.figure(figsize=(width, height), layout="constrained")


def has_unit_diagonal(matrices: Array) -> bool:
    """Whether they are correlations, whose diagonal may be rounded or blank."""
    return not (abs(matrices.diagonal(0, -2, -1) - 1.0) > 1e-6).any()


def plot_distribution(dist: MatrixDistribution, ax: Axes | None) -> Axes:
    """Shows each element of the batch. The seed is fixed, so that the picture is too."""
    dim, elements = dist.dim, int(np.prod(dist.batch_shape))
    if dim > LARGEST_DIM:
        raise ValueError(f"dist has dim {dim}, but a plot shows at most {LARGEST_DIM} variables")
    most = _MOST_LAYERS if dim <= LARGEST_GRID else 1
    if not 1 <= elements <= most:
        raise ValueError(
            f"dist has batch shape {dist.batch_shape}, but a plot of {dim} variables shows "
            f"{'one distribution' if most == 1 else f'from 1 to {most} distributions'}"
        )
    draws = dist.sample(min(max(_NUMBERS // dim**2, _FEWEST_DRAWS), _MOST_DRAWS), rng=0)
    names = {i: element_name(dist, i) for i in np.ndindex(dist.batch_shape)}
    layers = {
        type(dist).__name__ + (f"[{name}]" if name else ""): draws[(slice(None), *index)]
        for index, name in names.items()
    }
    return plot_draws(layers, dist.labels, ax)


def plot_draws(
    layers: dict[str, Array],
    labels: Sequence[Hashable] | None,
    ax: Axes | None = None,
    sample: Array | None = None,
) -> Axes:
    """Shows the distribution of each entry, on ``ax`` or on a new figure.

    Up to 12 variables get a grid of histograms, to which a later call on the same axes adds. More
    get heat maps of the median and of the width of the central 90%, which show one layer only.

    Args:
        layers: Draws of shape ``(n, d, d)``, under the name that the legend gives them.
        labels: The names of the d variables.
        sample: The correlations that the data alone show. Each cell then marks its own, and spans
            only that and the first layer.
    """
    first = next(iter(layers.values()))
    dim = first.shape[-1]
    is_correlation = dim > 1 and has_unit_diagonal(first)
    if ax is None:
        side = max(dim - is_correlation, 3)
        size = (1.2 + 1.05 * side, 1.2 + 0.8 * side) if dim <= LARGEST_GRID else (11, 6.2)
        ax = new_figure(*size).subplots()
    names = [literal(label) for label in (range(dim) if labels is None else labels)]
    if dim > LARGEST_GRID:
        [draws] = layers.values()
        _heat_maps(ax, draws, names, is_correlation, sample)
        return ax

    variables = Axis(None if labels is None else tuple(labels), source="dist")
    if not (ax.has_data() and ax in _grids):
        each = np.stack([_limits(draws, is_correlation) for draws in layers.values()])
        limits = np.stack([each[:, 0].min(0), each[:, 1].max(0)])
        if sample is not None:
            ends = np.stack([*np.quantile(first, [0.001, 0.999], axis=0), sample])
            margin = 0.1 * np.ptp(ends, axis=0)
            limits = np.stack([ends.min(0) - margin, ends.max(0) + margin]).clip(-1, 1)
        _grids[ax] = _Grid(variables._replace(source="the plot"), limits, is_correlation)
        _frame(ax, _grids[ax], names if labels is not None else [f"variable {i}" for i in names])
    grid = _grids[ax]
    if (dim, is_correlation) != (grid.limits.shape[-1], grid.is_correlation):
        raise ValueError("ax shows matrices of another size or kind: use new axes")
    order = alignment.order_of(variables, grid.variables)
    entries = (...,) if order is None else (..., order[:, None], order)
    for name, draws in layers.items():
        _add_layer(ax, grid, draws[entries], name)
    if sample is not None:
        across = [_across(grid, i, j, sample[entries][i, j]) for i, j in grid.cells()]
        ax.plot(across, [i + 0.44 - _GAP for i, _ in grid.cells()], **SAMPLE_STYLE)
    if grid.layers > 1 or sample is not None:
        add_legend(ax)
    return ax


def _limits(draws: Array, is_correlation: bool) -> Array:
    if is_correlation:
        return np.multiply.outer([-1.0, 1.0], np.ones(draws.shape[1:]))
    low, lower, upper, high = np.quantile(draws.astype(float), [0.002, 0.25, 0.75, 0.998], axis=0)
    # A heavy tail would squeeze the rest into one bin.
    reach = 4 * (upper - lower)
    return np.stack([np.maximum(low, lower - reach), np.minimum(high, upper + reach)])


def _across(grid: _Grid, i: int, j: int, values: Array | float) -> Array:
    """Where values of entry (i, j) stand along the x axis."""
    left, right = grid.limits[:, i, j]
    shares = (values - left) / (right - left) if right > left else np.full_like(values, 0.5)
    positions: Array = j + (shares - 0.5) * (1 - 2 * _GAP)
    return positions


def _frame(ax: Axes, grid: _Grid, names: list[str]) -> None:
    from matplotlib.patches import Rectangle

    side = 1 - 2 * _GAP
    for i, j in grid.cells():
        ax.add_patch(Rectangle((j - side / 2, i - side / 2), side, side, color="0.95", zorder=0))
        if grid.limits[0, i, j] < 0 < grid.limits[1, i, j]:
            zero = _across(grid, i, j, 0.0)
            ax.vlines(zero, i + side / 2 - _HEIGHT, i + side / 2, "0.7", linewidth=0.6, zorder=0.5)
    skipped, dim = int(grid.is_correlation), len(names)
    is_long = max(map(len, names)) > 11
    ax.set_xticks(range(dim - skipped), names[: dim - skipped], rotation=90 if is_long else 0)
    ax.set_yticks(range(skipped, dim), names[skipped:])
    ax.set(xlim=(-0.5, dim - skipped - 0.5), ylim=(dim - 0.5, skipped - 0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    scales = "from −1 to 1" if (abs(grid.limits) == 1).all() else "on their own scales"
    what = f"{'correlations' if grid.is_correlation else 'covariances'}, {scales}"
    ax.set_xlabel(f"{what}\nwith the central 90% in figures and a line at 0", fontsize="small")


def _add_layer(ax: Axes, grid: _Grid, draws: Array, name: str) -> None:
    colour = f"C{grid.layers}"
    for i, j in grid.cells():
        entries, base = draws[:, i, j].astype(float), i + 0.5 - _GAP
        low, median, high = np.quantile(entries, _LEVELS)
        left, right = grid.limits[:, i, j]
        span = max(entries.min(), left), min(entries.max(), right)
        # What is known, or too narrow to see, is a line.
        if span[1] - span[0] > 1e-3 * (right - left):
            counts, edges = np.histogram(entries, _BINS, span)
            # A layer that lies mostly outside the cell stays low.
            tops = base - _HEIGHT * counts / max(counts.max(), 1) * counts.sum() / len(entries)
            edges = _across(grid, i, j, edges)
            ax.stairs(tops, edges, baseline=base, fill=True, color=colour, alpha=0.55)
        elif left <= median <= right:
            ax.vlines(_across(grid, i, j, median), base - _HEIGHT, base, colour, linewidth=2)
        if grid.layers < _MOST_LAYERS:
            top = i - 0.5 + 2 * _GAP + 0.13 * grid.layers
            figures = _interval(low, high, grid.is_correlation)
            ax.text(j, top, figures, color=colour, fontsize=7, ha="center", va="top")
    ax.fill([], [], color=colour, alpha=0.55, label=name)
    grid.layers += 1


def add_legend(ax: Axes) -> None:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize="small")


def _interval(low: float, high: float, is_correlation: bool) -> str:
    ends = [f"{end:z.2f}" if is_correlation else f"{end:.2g}" for end in (low, high)]
    return (ends[0] if ends[0] == ends[1] else " to ".join(ends)).replace("-", "−")


def _heat_maps(
    ax: Axes, draws: Array, names: list[str], is_correlation: bool, sample: Array | None
) -> None:
    dim = len(names)
    # Row by row, so that no copy of the draws is made and Ctrl-C is heard.
    rows = [np.quantile(draws[:, i], _LEVELS, axis=0) for i in range(dim)]
    low, median, high = np.stack(rows, axis=1)
    reach = 1 if is_correlation else abs(median).max()
    what = "correlation" if is_correlation else "covariance"
    widths = Panel(high - low, "width of the central 90%", 0, (high - low).max() or 1, "viridis")
    of_data = [] if sample is None else [Panel(sample, "data alone", -1, 1)]
    paint(ax, [Panel(median, f"median {what}", -reach, reach), widths, *of_data], names)


def paint(ax: Axes, panels: list[Panel], names: list[str]) -> None:
    """Heat maps side by side, each under its colour bar. A small one has its numbers too."""
    dim = len(names)
    starts, ticks = 1.06 * dim * np.arange(len(panels)), tick_positions(dim, _MOST_NAMES)
    for start, (values, title, least, most, colours, figures) in zip(starts, panels, strict=True):
        extent = (start - 0.5, start + dim - 0.5, dim - 0.5, -0.5)
        image = ax.imshow(values, colours, vmin=least, vmax=most, extent=extent, aspect="auto")
        image.set(cmap=image.get_cmap().with_extremes(bad="0.7"), interpolation="nearest")
        strip = (start - 0.5 + 0.1 * dim, -0.5 - 0.06 * dim, 0.8 * dim, 0.03 * dim)
        bar = ax.inset_axes(strip, transform=ax.transData)
        ax.figure.colorbar(image, bar, location="top", label=title).ax.locator_params(nbins=4)
        is_written = ~np.isnan(values) & ((values != 0) | ("+" not in figures))
        for i, j in np.argwhere(is_written & (dim <= LARGEST_GRID)):
            text = format(values[i, j], figures)
            ink = "white" if abs(values[i, j]) > 0.6 * most else "black"
            ax.text(start + j, i, text.replace("-", "−"), c=ink, size=7, ha="center", va="center")
    shown = [names[i] for i in ticks]
    ax.set_xticks([start + i for start in starts for i in ticks], shown * len(panels), rotation=90)
    ax.set_yticks(ticks, shown)
    ax.set_xlim(-0.5, starts[-1] + dim - 0.5)
    ax.tick_params(length=0, labelsize=min(8.5, 300 / len(ticks) + 1))
    ax.spines[:].set_visible(False)
