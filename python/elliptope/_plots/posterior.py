"""A picture of a posterior's draws, beside what the data alone say, and a proper prior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .matrices import LARGEST_GRID, SAMPLE_STYLE, add_legend, new_figure, plot_draws
from .text import literal, tick_positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._types import Array

#: The central 90%, the central half, and the median.
_LEVELS = (0.05, 0.95, 0.25, 0.75, 0.5)


def plot_posterior(tree: Any, ax: Axes | None) -> Axes:
    """Shows the correlations on ``ax``. A new figure also has a panel for the scales."""
    groups = {name: tree[name] for name in ("posterior", "prior") if name in tree.children}
    if "posterior" not in groups or not all({"sigma", "corr"} <= set(g) for g in groups.values()):
        raise ValueError(
            "dist is a DataTree without sigma and corr in a posterior group: "
            "it must come from fit_covariance"
        )
    labels = groups["posterior"]["variate"].to_index().tolist()
    if labels != groups["posterior"]["other_variate"].to_index().tolist():
        raise ValueError("dist differs in variate and other_variate: select the same of both")
    dim, is_grid = len(labels), len(labels) <= LARGEST_GRID
    sigma = corr = None  # A fit that 0.2.0 saved has no sample.
    if "constant_data" in tree.children:
        sigma, corr = (tree["constant_data"][f"sample_{it}"].to_numpy() for it in ("sigma", "corr"))
    scales = {name: _pooled(group["sigma"]) for name, group in groups.items()}
    if dim == 1:
        return _scales(ax or new_figure(5, 2).subplots(), scales, sigma, labels)
    if ax is None:
        side = max(dim - 1, 3)
        width, height = (1.2 + 1.05 * side, 1.4 + 0.8 * side) if is_grid else (13, 5.6)
        ax, right = new_figure(width + 4.6, height).subplots(1, 2, width_ratios=(width, 4))
        _scales(right, scales, sigma, labels)

    layers = {name: _pooled(group["corr"]) for name, group in groups.items()}
    if not is_grid and "prior" in layers:
        # Under LKJ a map of the prior would be one colour, so a prior gets one line instead.
        reach = np.quantile(abs(layers.pop("prior")[:, *np.tril_indices(dim, -1)]), 0.9)
        ax.set_xlabel(f"the prior has 9 in 10 correlations within ±{reach:.2g}")
    return plot_draws(layers, None if labels == list(range(dim)) else labels, ax, corr)


def _pooled(draws: Any) -> Array:
    """The draws of all chains, along one axis."""
    variables = [name for name in ("variate", "other_variate") if name in draws.dims]
    array: Array = draws.transpose(..., *variables).to_numpy()
    return array.reshape(-1, *array.shape[-len(variables) :])


def _scales(ax: Axes, layers: dict[str, Array], sample: Array | None, labels: list[Any]) -> Axes:
    """Intervals on a logarithmic axis, since variables may have very different units."""
    for i, (name, sigma) in enumerate(layers.items()):
        low, high, lower, upper, median = np.quantile(sigma, _LEVELS, axis=0)
        rows = np.arange(len(labels)) + 0.3 * (i - (len(layers) - 1) / 2)
        ax.hlines(rows, low, high, f"C{i}", linewidth=1)
        ax.hlines(rows, lower, upper, f"C{i}", linewidth=3, label=name)
        ax.plot(median, rows, "o", color=f"C{i}", markerfacecolor="white", markersize=3.5)
    if sample is not None:
        ax.plot(sample, np.arange(len(labels)) - 0.15 * len(layers), **SAMPLE_STYLE)
    # A wide prior would leave the posterior a sliver, so it may run off the axes.
    shown = np.append(
        np.quantile(layers["posterior"], _LEVELS, axis=0), [] if sample is None else sample
    )
    ticks = tick_positions(len(labels))
    ax.set_yticks(ticks, [literal(labels[i]) for i in ticks])
    ax.set(
        xscale="log", xlim=(shown.min() / 1.6, shown.max() * 1.6), ylim=(len(labels) - 0.5, -0.5)
    )
    ax.set_xlabel("standard deviations\nmedian, central 50% and 90%", size="small")
    add_legend(ax)
    return ax
