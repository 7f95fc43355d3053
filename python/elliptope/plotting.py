"""Pictures of distributions. Matplotlib is imported only when one is drawn."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from . import _beliefs
from ._categorical import OverCategories
from ._extras import needs
from ._half_cauchy import HalfCauchy
from ._lkj import LKJ, _LKJFamily

if TYPE_CHECKING:
    from collections.abc import Callable

    from matplotlib.axes import Axes

    from ._distribution import Distribution
    from ._types import Array

__all__ = ["plot"]

_MOST_CURVES = 10  # Matplotlib's colours repeat after that.
_MOST_BAR_SERIES = 4
_MOST_BARS = 60
_POINTS = 400


def plot(dist: Distribution, ax: Axes | None = None) -> Axes:
    """Draw a distribution on ``ax``, or on a new figure, and return the axes.

    The LKJ classes show the density of any one correlation, `HalfCauchy` its density up to the
    90% quantile, and the categorical and relaxed classes the probability of each category.

    A batch gets a curve for each distinct parameter, or for ten that span them if there are more.
    Up to four rows of probabilities get bars side by side, and more get a heat map.
    """
    draw: Callable[[Axes], None]
    if isinstance(dist, _LKJFamily):
        draw = partial(_correlations, dist)
    elif isinstance(dist, HalfCauchy):
        draw = partial(_scales, dist)
    elif isinstance(dist, OverCategories):
        draw = partial(_probabilities, dist.probs)
    else:
        raise TypeError(f"dist is of type {type(dist).__name__}, but must be from elliptope")
    if 0 in dist.batch_shape:
        raise ValueError(f"dist has batch shape {dist.batch_shape}, so there is nothing to plot")
    if ax is None:
        with needs("plot", "matplotlib"):
            from matplotlib import pyplot
        _, ax = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
    draw(ax)
    return ax


def _correlations(dist: _LKJFamily, ax: Axes) -> None:
    etas, title = _representatives(dist.concentration)
    # One correlation of a large matrix has the law of a whole 2 × 2 one.
    pairs = [LKJ(2, _beliefs.beta_shape(dist.dim, eta)) for eta in etas]
    reaches = [min(1.0, 6 * pair.stddev[0, 1]) for pair in pairs]
    # The ends are left out, since the density may be infinite there.
    r = _grid(reaches, np.linspace(-1, 1, _POINTS + 3)[1:-1])
    matrices = np.where(np.eye(2), 1.0, r[:, None, None])
    for eta, pair in zip(etas, pairs, strict=True):
        _curve(ax, r, pair.prob(matrices), f"η = {eta:.4g}, d = {dist.dim}")
    ax.update_datalim([(-max(reaches), 0), (max(reaches), 0)])
    _label_curves(ax, "correlation", title)


def _scales(dist: HalfCauchy, ax: Axes) -> None:
    scales, title = _representatives(dist.scale)
    x = _grid(list(HalfCauchy(scales).icdf(0.9)), np.linspace(0, 1, _POINTS))
    for scale in scales:
        _curve(ax, x, HalfCauchy(scale).prob(x), f"scale = {scale:.4g}")
    _label_curves(ax, "value", title)


def _representatives(parameter: Array) -> tuple[Array, str | None]:
    """The values to draw, in order, and a title for the legend if some are left out."""
    values = np.unique(parameter).astype(np.float64)
    if len(values) <= _MOST_CURVES:
        return values, None
    ranks = np.linspace(0, len(values) - 1, _MOST_CURVES).round().astype(int)
    return values[ranks], f"{_MOST_CURVES} of {len(values):,}"


def _grid(reaches: list[float], unit: Array) -> Array:
    """Points that resolve each curve, however much their widths differ."""
    return np.unique(np.outer(reaches, unit))


def _curve(ax: Axes, x: Array, y: Array, label: str | None, drawstyle: str = "default") -> None:
    [line] = ax.plot(x, y, label=label, drawstyle=drawstyle)
    # Unlike set_ylim, this starts the axis at 0 and still lets it grow for later curves.
    ax.update_datalim([(x[0], 0)])
    if (edges := line.sticky_edges.y) is not None:
        edges.append(0)


def _label_curves(ax: Axes, xlabel: str, title: str | None) -> None:
    ax.set(xlabel=xlabel, ylabel="density", xmargin=0)
    ax.locator_params(axis="x", nbins=5)
    ax.legend(title=title, fontsize="small", framealpha=0.9)


def _probabilities(probs: Array, ax: Axes) -> None:
    *batch, count = probs.shape
    series = math.prod(batch)
    if series > _MOST_BAR_SERIES:
        image = ax.imshow(probs.reshape(series, count), aspect="auto", cmap="Blues", vmin=0)
        ax.figure.colorbar(image, ax=ax, label="probability")
        ax.set_ylabel("batch element" if len(batch) == 1 else "batch element, in C order")
        ax.locator_params(axis="y", integer=True)
    else:
        width = 0.8 / series
        for i, index in enumerate(np.ndindex(*batch)):
            label = f"probs{list(index)}" if series > 1 else None
            if series * count > _MOST_BARS:
                _curve(ax, np.arange(count), probs[index], label, drawstyle="steps-mid")
            else:
                centres = np.arange(count) + (i - (series - 1) / 2) * width
                ax.bar(centres, probs[index], width, label=label)
        ax.set_ylabel("probability")
        if series > 1:
            ax.set_ymargin(0.2)
            ax.legend(loc="upper center", ncols=series, frameon=False, fontsize="small")
    ax.set_xlabel("category")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
