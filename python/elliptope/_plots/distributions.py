"""Pictures of distributions. Matplotlib is imported only when one is drawn."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from .._data import alignment, inputs
from .._data.axes import BLANK, Axis
from .._distributions import beliefs
from .._distributions.categorical import OverCategories
from .._distributions.copula import Copula
from .._distributions.lkj import LKJ, _Covariance, _LKJFamily
from .._distributions.matrix import MatrixDistribution
from .._distributions.multivariate import _Multivariate
from .._distributions.relaxed import RelaxedOneHotCategorical, _Relaxed
from .._distributions.scale import HalfCauchy, KnownScales, ScaleDistribution
from .._extras import imported
from .._posterior import CovariancePosterior
from .arrays import plot_array
from .copula import plot_copula
from .matrices import new_figure, plot_distribution
from .posterior import plot_posterior
from .text import element_name, literal, tick_positions

if TYPE_CHECKING:
    from collections.abc import Callable

    from matplotlib.axes import Axes
    from xarray import DataTree

    from .._distributions.base import Distribution
    from .._types import Array, ArrayLike

__all__ = ["plot"]

_MOST_CURVES = 10  # Matplotlib's colours repeat after that.
_MOST_BAR_SERIES = 4
_MOST_BARS = 60
_MOST_NAMES = 3  # In one entry of a legend.
_LEVEL_CHARACTERS = 60  # Tick labels that are longer in all are turned upright.
_POINTS = 400
_FARTHEST = 1e300  # Matplotlib's ticks overflow near the largest number.
#: Marks the panel that shows a covariance's σ.
_SCALE_PANEL = "elliptope-scales"
#: Marks the panel that shows how sharp a relaxation's draws are.
_SHARPNESS_PANEL = "elliptope-sharpness"
_SHARPNESS_ENTRIES = 2_000_000  # Drawn for each of its curves.
_SHARPNESS_BINS = 40

#: The categories along each picture, which a later plot on it must follow.
_categories: WeakKeyDictionary[Axes, Axis] = WeakKeyDictionary()


def plot(
    dist: Distribution | DataTree | ArrayLike,
    ax: Axes | None = None,
    *,
    before: ArrayLike | None = None,
) -> Axes:
    """Draw a distribution or a matrix on ``ax``, or on a new figure, and return the axes.

    The LKJ classes show the density of any one correlation, a scale distribution its density up to
    the 90% quantile, and the categorical and relaxed classes the probability of each category.

    A covariance's new figure has a second panel for σ. A relaxation's has one for the largest entry
    of a draw, which nears 1 as the temperature falls. The axes returned are the first panel's, and
    another distribution of that kind that is drawn on them adds to both panels.

    A batch gets a curve for each distinct parameter, or for ten that span them if there are more.
    Up to four rows of probabilities get bars side by side, and more get a heat map.
    Labels name the categories, the rows and the curves.

    The Wishart classes and `ConditionalLKJ` show a grid with a histogram of each entry, for a batch
    of up to three. Beyond 12 variables they show heat maps of the entries' centre and spread.

    A `Copula` shows each marginal and each pair, with its correlation, for its first 12 variables.

    The result of `fit_covariance` shows each correlation beside what the data alone say and beside
    a proper prior, and on a new figure each σ too.

    A correlation or covariance matrix shows as a heat map, with its blanks in grey. Given the
    matrix as it was ``before``, a second map shows what moved. A stack of shape ``(n, d, d)`` shows
    as the draws of a distribution do.
    """
    is_fit = isinstance(dist, imported("xarray", "DataTree"))
    if not is_fit and (hasattr(dist, "__len__") or hasattr(dist, "__array__")):
        return plot_array(dist, before, ax)
    if before is not None:
        raise TypeError(f"dist is of type {type(dist).__name__}, but with before must be a matrix")
    if isinstance(dist, CovariancePosterior):
        raise TypeError(
            "dist is a CovariancePosterior, but only draws show: plot posterior.sample()"
        )
    if is_fit:
        return plot_posterior(dist, ax)
    draw: Callable[[Axes], None]
    if isinstance(dist, _LKJFamily):
        draw = partial(_correlations, dist)
    elif isinstance(dist, ScaleDistribution):
        draw = partial(_scales, dist)
    elif isinstance(dist, OverCategories):
        draw = partial(_probabilities, dist)
    elif isinstance(dist, MatrixDistribution):
        return plot_distribution(dist, ax)
    elif isinstance(dist, Copula):
        return plot_copula(dist, ax)
    else:
        raise TypeError(_not_drawn(dist))
    if 0 in dist.batch_shape:
        raise ValueError(f"dist has batch shape {dist.batch_shape}, so there is nothing to plot")
    if ax is None and isinstance(dist, _Covariance | _Relaxed):
        ax, second = new_figure(10, 3.6).subplots(1, 2)
        second.set_gid(_SCALE_PANEL if isinstance(dist, _Covariance) else _SHARPNESS_PANEL)
    elif ax is None:
        ax = new_figure(6, 3.6).subplots()
    draw(ax)
    for panel in (panel for panel in ax.figure.axes if panel is not ax):
        if isinstance(dist, _Covariance) and panel.get_gid() == _SCALE_PANEL:
            _scales(dist._scale_prior, panel, "standard deviation")
        elif isinstance(dist, _Relaxed) and panel.get_gid() == _SHARPNESS_PANEL:
            _sharpness(dist, panel)
    return ax


def _not_drawn(dist: object) -> str:
    name = type(dist).__name__
    if isinstance(dist, _Multivariate):
        return (
            f"a {name} has no picture here: plot its draws, or the distribution of its covariance"
        )
    if hasattr(dist, "arg_constraints"):
        return (
            "dist is a PyTorch distribution. Plot the NumPy class with its parameters, such as "
            "el.HalfCauchy(dist.scale.numpy(force=True)) for a HalfCauchy"
        )
    return f"dist is of type {name}, but must be from elliptope, or a matrix"


def _correlations(dist: _LKJFamily, ax: Axes) -> None:
    (etas,), title = _representatives(dist.concentration)
    # One correlation of a large matrix has the distribution of a whole 2 × 2 one.
    pairs = [LKJ(2, beliefs.beta_shape(dist.dim, eta)) for eta in etas]
    reaches = [min(1.0, 6 * pair.stddev[0, 1]) for pair in pairs]
    # Each curve has points of its own. The ends are left out, since it may be infinite there.
    r = np.unique(np.outer(reaches, np.linspace(-1, 1, _POINTS + 3)[1:-1]))
    matrices = np.where(np.eye(2), 1.0, r[:, None, None])
    for eta, pair in zip(etas, pairs, strict=True):
        names = _names_where(dist, dist.concentration == eta)
        _curve(ax, r, pair.prob(matrices), f"η = {eta:.4g}, d = {dist.dim}{names}")
    ax.update_datalim([(-max(reaches), 0), (max(reaches), 0)])
    _label_curves(ax, "correlation", title)


def _sharpness(dist: _Relaxed, ax: Axes) -> None:
    """For each temperature, a histogram of the largest entry of the draws of all its rows."""
    (temperatures,), title = _representatives(dist.temperature)
    logits = np.broadcast_to(dist.logits, dist.batch_shape + dist.event_shape)
    edges = np.linspace(0, 1, _SHARPNESS_BINS + 1)
    draws = max(_SHARPNESS_ENTRIES // logits.shape[-1], 1)
    for temperature in temperatures:
        rows = logits[np.broadcast_to(dist.temperature == temperature, dist.batch_shape)]
        rows = rows[:: math.ceil(len(rows) / draws)]
        relaxed = RelaxedOneHotCategorical(temperature, logits=rows)
        largest = relaxed.sample(draws // len(rows), rng=0).max(-1)
        heights, _ = np.histogram(largest, edges, density=True)
        _curve(ax, edges, np.append(heights, heights[-1]), f"τ = {temperature:.4g}", "steps-post")
    _label_curves(ax, "largest entry of a draw", title)


def _scales(dist: ScaleDistribution, ax: Axes, xlabel: str = "value") -> None:
    parameters = dist._parameters()
    columns, title = _representatives(*parameters.values())
    if isinstance(dist, KnownScales):
        for sigma in columns[0]:
            names = _names_where(dist, parameters["scale_prior"] == sigma)
            [line] = ax.plot([sigma, sigma], [0, 1], label=f"σ = {sigma:.4g}{names}")
            line.set_transform(ax.get_xaxis_transform())
        ax.update_datalim([(0, 0), (1.1 * columns[0][-1], 0)])
        return _label_curves(ax, xlabel, title)
    elements = [dist._like(*numbers) for numbers in columns.T]
    x = np.unique([_resolving(element) for element in elements])
    for element, numbers in zip(elements, columns.T, strict=True):
        is_it = [array == n for array, n in zip(parameters.values(), numbers, strict=True)]
        text = ", ".join(f"{name} = {n:.4g}" for name, n in zip(parameters, numbers, strict=True))
        names = _names_where(dist, reduce(np.logical_and, is_it))
        kind = "" if isinstance(dist, HalfCauchy) else f"{dist._family}: "
        _curve(ax, x, element.prob(x), kind + text + names)
    _label_curves(ax, xlabel, title)


def _resolving(dist: ScaleDistribution) -> Array:
    """Points up to the 90% quantile, evenly spaced in value and in probability."""
    quantiles = np.minimum(dist.icdf(np.linspace(0, 0.9, _POINTS)), _FARTHEST)
    return np.concatenate([quantiles, np.linspace(0, quantiles[-1], _POINTS)])


def _representatives(*parameters: Array) -> tuple[Array, str | None]:
    """The values to draw of each parameter, in order, and a title if some are left out."""
    arrays = np.broadcast_arrays(*(inputs.distinct(array, 0) for array in parameters))
    table = np.stack([array.ravel() for array in arrays]).astype(np.float64)
    table = table[:, np.lexsort(table[::-1])]
    table = table[:, np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0))]
    if (count := table.shape[1]) <= _MOST_CURVES:
        return table, None
    ranks = np.linspace(0, count - 1, _MOST_CURVES).round().astype(int)
    return table[:, ranks], f"{_MOST_CURVES} of {count:,}"


def _is_labelled_batch(dist: Distribution) -> bool:
    return any(axis.labels is not None for axis in dist._batch_axes(dist._labelling))


def _names_where(dist: Distribution, where: Array) -> str:
    """The end of a legend's entry. At its start, a name such as "_a" would hide the entry."""
    if not _is_labelled_batch(dist):
        return ""
    indices = np.argwhere(np.broadcast_to(where, dist.batch_shape))
    names = [element_name(dist, tuple(index)) for index in indices[:_MOST_NAMES]]
    return f" ({'; '.join(names)}{'; …' if len(indices) > _MOST_NAMES else ''})"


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


def _probabilities(dist: OverCategories, ax: Axes) -> None:
    probs, categories = dist.probs, dist._labelling.variables
    shown = _categories.get(ax, BLANK) if ax.has_data() else BLANK
    if (order := alignment.order_of(categories, shown)) is not None:
        probs, categories = probs[..., order], shown
    *batch, count = probs.shape
    series = math.prod(batch)
    if series > _MOST_BAR_SERIES:
        image = ax.imshow(probs.reshape(series, count), aspect="auto", cmap="Blues", vmin=0)
        ax.figure.colorbar(image, ax=ax, label="probability")
        ax.set_ylabel("batch element" if len(batch) == 1 else "batch element, in C order")
        if _is_labelled_batch(dist):
            rows = (np.unravel_index(row, batch) for row in tick_positions(series))
            ax.set_yticks(
                tick_positions(series), [element_name(dist, tuple(map(int, row))) for row in rows]
            )
        else:
            ax.locator_params(axis="y", integer=True)
    else:
        width = 0.8 / series
        for i, index in enumerate(np.ndindex(*batch)):
            label = f"probs[{element_name(dist, index)}]" if series > 1 else None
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
    if categories.labels is not None:
        names = [literal(categories.labels[i]) for i in tick_positions(count)]
        is_crowded = max(map(len, names)) * len(names) > _LEVEL_CHARACTERS
        ax.set_xticks(tick_positions(count), names, rotation=90 if is_crowded else 0)
        _categories[ax] = Axis(categories.labels, source="the plot")
    elif shown.labels is None:
        _categories.pop(ax, None)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
