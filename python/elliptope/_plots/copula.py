"""The picture of a copula, made from draws."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .matrices import LARGEST_GRID, new_figure
from .text import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._distributions.copula import Copula
    from .._types import Array

_DRAWS, _POINTS, _BINS = 20_000, 1500, 40


def plot_copula(dist: Copula, ax: Axes | None) -> Axes:
    """A grid with each marginal on its diagonal, and each pair below. A batch is pooled."""
    dim, elements = min(dist.event_shape[0], LARGEST_GRID), math.prod(dist.batch_shape)
    if not elements:
        raise ValueError(f"dist has batch shape {dist.batch_shape}, so there is nothing to plot")
    rng = np.random.default_rng(0)
    draws = dist.sample(math.ceil(_DRAWS / elements), rng=0)[..., :dim].reshape(-1, dim)
    columns = rng.permutation(draws)[:_DRAWS].T
    if ax is None:
        ax = new_figure(2 + 1.2 * dim, 1.6 + 1.1 * dim).subplots()
    ax.set_axis_off()
    if dim < dist.event_shape[0]:
        ax.set_title(f"the first {dim} of {dist.event_shape[0]:,} variables")
    names = [literal(it) for it in dist.labels or (f"variable {j}" for j in range(dim))]
    edges, points = zip(*(_spread(column, rng) for column in columns), strict=True)
    achieved = dist.achieved[..., :dim, :dim].mean(tuple(range(len(dist.batch_shape))))
    for i, j in np.transpose(np.tril_indices(dim)):
        cell = ax.inset_axes((j / dim, 1 - (i + 1) / dim, 0.94 / dim, 0.94 / dim))
        if i == j:
            cell.stairs(np.histogram(columns[j], edges[j])[0], edges[j], fill=True, alpha=0.7)
        else:
            cell.plot(points[j], points[i], ".", markersize=2, alpha=0.4, markeredgewidth=0)
            cell.set_ylim(edges[i][[0, -1]])
            figure = f"{achieved[i, j]:z.2f}".replace("-", "−")
            cell.text(0.97, 0.97, figure, transform=cell.transAxes, ha="right", va="top", size=8)
        cell.set(xlim=edges[j][[0, -1]], xlabel=names[j] * int(i == dim - 1))
        cell.set_ylabel(names[i] * int(j == 0))
        cell.locator_params(nbins=3)
        cell.tick_params(labelsize=7, labelbottom=i == dim - 1, left=i > j, labelleft=i > j == 0)
    return ax


def _spread(column: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The edges of a variable's bins, and its points. A few atoms get a bar each, and jitter."""
    atoms = np.unique(column)
    if len(atoms) <= _BINS:
        half = 0.4 * np.diff(atoms).min() if len(atoms) > 1 else 0.4
        edges = np.add.outer(atoms, [-half, half]).ravel()
        return edges, column[:_POINTS] + rng.uniform(-half, half, _POINTS)
    low, lower, upper, high = np.quantile(column, [0.002, 0.1, 0.9, 0.998])
    # A heavy tail would squeeze the rest into one bin.
    reach = 2 * (upper - lower) or np.inf
    low, high = max(low, lower - reach), min(high, upper + reach)
    if (atoms == atoms.round()).all() and high - low < 1e6:  # Each bin holds as many integers.
        width = math.ceil((high - low + 1) / _BINS)
        return np.arange(round(low) - 0.5, high + width, width), column[:_POINTS]
    return np.linspace(low, high, _BINS + 1), column[:_POINTS]
