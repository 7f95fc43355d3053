"""Correlated variables with any marginals."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core, constraints
from .._data import alignment, columns, inputs
from .._data.alignment import Labelling
from .._data.axes import BLANK, Axis, axes_of, library_of
from .base import Distribution
from .marginals import tabulate

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from .._types import Array, ArrayLike, Rng


class Copula(Distribution):
    """Vectors with the given ``marginals``, and correlations that one keyword gives.

    A draw is a *latent* normal vector, each entry of which goes through its marginal's quantile
    function. The latent correlations are solved for, so that draws have the target's to 1e-4. A
    stack of targets is a batch. Draws are float64, and there is no density.

    Args:
        marginals: A list, or a dict by name. Each is a SciPy distribution, a scale distribution, a
            `Categorical`, which gives its positions, or a vector of observations to draw from.
        spearman: The correlations of the ranks, where ties share their mean rank.
        kendall: Kendall's τ, for marginals without ties.
        pearson: The correlations of the values, for marginals with finite variances.
        latent: The latent correlations themselves, which suit any marginals.
        df: Makes the latent vector Student-t, so that extremes come together. It does not go with
            ``pearson``, and with ties it needs ``latent``.
        tolerance: If no valid latent matrix gives all the targets, the nearest one is taken, as
            long as no correlation misses by more than this.

    >>> coin = el.Categorical([0.5, 0.5])
    >>> Copula([coin, coin], pearson=[[1, 0.5], [0.5, 1]]).latent[0].round(4).tolist()
    [1.0, 0.7071]
    """

    _support = constraints.real_vector
    _value_rank = 1
    _names = ("latent", "df")
    _df: float
    #: The distinct tables, and the place among them of each variable's.
    _tables: list[tuple[Array, bool]]
    _places: list[int]
    _latent: Array
    _achieved: Array

    def __init__(
        self,
        marginals: Iterable[Any] | Mapping[Any, Any],
        *,
        spearman: ArrayLike | None = None,
        kendall: ArrayLike | None = None,
        pearson: ArrayLike | None = None,
        latent: ArrayLike | None = None,
        df: float | None = None,
        tolerance: float = 0.02,
    ) -> None:
        matrices = {"spearman": spearman, "kendall": kendall, "pearson": pearson, "latent": latent}
        given = [name for name, matrix in matrices.items() if matrix is not None]
        if len(given) != 1:
            raise TypeError("Copula takes exactly one of spearman=, kendall=, pearson= and latent=")
        marginals, variables = _listed(marginals)
        targets, labelling = _targets(given[0], matrices[given[0]], variables, len(marginals))
        self._df = math.inf if df is None else inputs.number("df", df)
        self._tables, self._places, places = [], [], {}
        try:
            for j, marginal in enumerate(marginals):
                if id(marginal) not in places:
                    places[id(marginal)] = len(self._tables)
                    name = f"marginals[{labelling.variables.name(j)}]"
                    self._tables.append(tabulate(name, marginal, self._df, j))
                self._places.append(places[id(marginal)])
            self._solve(given[0], targets, inputs.number("tolerance", tolerance))
        except ValueError as error:
            labelling.variables.labelled(error)
            raise
        self._keep_labels(labelling)

    def _solve(self, name: str, targets: Array, tolerance: float) -> None:
        core: Any = _core.Copula(self._tables, self._places, name, targets, self._df, tolerance)
        self._core, (self._latent, self._achieved) = core, core.matrices()

    def _shown(self, stored: Array) -> Array:
        # The core's own arrays are locked for good, and so is one over a read-only buffer.
        locked = np.asarray(stored.data.toreadonly())
        return np.broadcast_to(locked, self.batch_shape + 2 * self.event_shape)

    @property
    def latent(self) -> Array:
        """The correlations of the latent vector, read-only and in the order of `labels`."""
        return self._shown(self._latent)

    @property
    def achieved(self) -> Array:
        """The correlations that draws have, of the kind that was asked for, read-only."""
        return self._shown(self._achieved)

    @property
    def df(self) -> float | None:
        """The degrees of freedom of the latent vector, or ``None`` if it is normal."""
        return None if self._df == math.inf else self._df

    @property
    def dtype(self) -> np.dtype[Any]:
        """float64."""
        return np.dtype(np.float64)

    def _pickled_arguments(self) -> dict[str, Any]:
        arguments = {"latent": self.latent, "achieved": self._achieved, "df": self._df}
        return arguments | {"tables": self._tables, "places": self._places}

    def _rebuild(self, **arguments: Any) -> None:
        self._tables, self._places = arguments["tables"], arguments["places"]
        self._df = arguments["df"]
        self._solve("latent", arguments["latent"], 0.0)
        self._achieved = arguments["achieved"]


def _listed(marginals: Any) -> tuple[list[Any], Axis]:
    """The marginals, and their names. The columns of a table are observations."""
    if library_of(marginals) in ("polars", "pyarrow"):
        return [marginals[name] for name in _columns(marginals)], axes_of("marginals", marginals)[1]
    if library_of(marginals) == "xarray" and marginals.ndim == 2:
        return list(marginals.to_numpy().T), axes_of("marginals", marginals)[1]
    if hasattr(marginals, "items"):
        pairs = list(marginals.items())
        own = Axis(tuple(name for name, _ in pairs), source="marginals")
        return [marginal for _, marginal in pairs], (own, *axes_of("marginals", marginals))[-1]
    if not np.iterable(marginals):
        raise TypeError(f"marginals is of type {type(marginals).__name__}, but must be a list")
    return list(marginals), BLANK


def _columns(table: Any) -> list[str]:
    return [name for name, _ in columns.split(table)[0]]


def _targets(name: str, matrix: Any, variables: Axis, dim: int) -> tuple[Array, Labelling]:
    targets, labelling = alignment.square(name, matrix, Labelling((), variables))
    if targets.shape[-1] != dim:
        raise ValueError(f"{name} has shape {targets.shape}, but there are {dim} variables")
    return targets, labelling


def iman_conover(samples: ArrayLike, spearman: ArrayLike, *, rng: Rng = None) -> Any:
    """Reorder each column of ``samples``, so that their rank correlations come close to a target.

    Every column keeps its values and its dtype. The result is a new array, or a table for a table.
    The columns follow normal scores with correlations 2 sin(πρ/6), so ties weaken the result:
    `Copula` allows for them.

    Args:
        samples: Shape ``(n, d)``.
        spearman: The target ρ, of shape ``(d, d)``. It is aligned with ``samples`` if both have
            labels.
        rng: As in `Distribution.sample`.

    >>> twins = iman_conover([[1, 30], [2, 10], [3, 20]], [[1, 1], [1, 1]], rng=0)
    >>> sorted(twins.tolist())
    [[1, 10], [2, 20], [3, 30]]
    """
    table: Any = inputs.computed(samples)
    array = inputs.real("samples", table)
    if array.ndim != 2:
        raise ValueError(f"samples has shape {array.shape}, but must have rows and columns")
    variables = (BLANK, *axes_of("samples", table))[-1]
    target, labelling = _targets("spearman", spearman, variables, array.shape[1])
    if target.ndim != 2:
        raise ValueError(f"spearman has shape {target.shape}, but must be one matrix")
    if not (is_finite := np.isfinite(array)).all():
        i, j = inputs.first(~is_finite)
        place = f"samples[{i}, {labelling.variables.name(j)}]"
        raise ValueError(f"{place} is {array[i, j]}: drop or fill it first")
    try:
        sources = _core.iman_conover(array, target, inputs.key(rng))
    except ValueError as error:
        raise labelling.variables.labelled(error) from None
    match library_of(table):
        case "pandas":
            result = table.copy()
            for j, rows in enumerate(sources):
                result.isetitem(j, table.iloc[:, j].array.take(rows))
            return result
        case "polars":
            pairs = zip(_columns(table), sources, strict=True)
            return type(table)({name: table[name].gather(rows) for name, rows in pairs})
        case "pyarrow":
            pairs = zip(_columns(table), sources, strict=True)
            return table.from_pydict({name: table[name].take(rows) for name, rows in pairs})
        case library:
            result = np.take_along_axis(array, sources.T, 0)
            return table.copy(data=result) if library == "xarray" else result
