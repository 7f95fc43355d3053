"""From a table of data to a root of its scatter matrix, or to a refusal that names the column."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._core import extend_root, in_default_float_mode
from .._data import alignment, inputs
from .._data.alignment import Labelling
from .._data.axes import text

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .._distributions.lkj import LKJCholeskyCov, LKJCov
    from .._types import Array, ArrayLike

#: The numbers that are converted at once.
_SLAB = 1 << 16
#: A column may vary by this much, or by its inverse. Sums of squares then have room in float64.
_WIDEST = 1e100
_EPSILON = float(np.finfo(np.float64).eps)


class Scatter(NamedTuple):
    """All that the likelihood needs of the data."""

    #: A lower-triangular C, where C Cᵀ is the sum of the outer products of the centred rows.
    root: Array
    rows: int
    #: One fewer than the rows, if their mean is unknown.
    freedom: int
    rank: int


def summarize(
    prior: LKJCov | LKJCholeskyCov, data: ArrayLike, loc: ArrayLike | None
) -> tuple[Scatter, Labelling]:
    """The scatter of the data, and the labels of its variables."""
    table, labelling = _read(prior, data)
    if loc is not None:
        loc, labelling = _read_mean(loc, prior.dim, labelling)
    columns = _Columns(table, labelling.variables.names())
    eta = float(prior.concentration)
    with np.errstate(all="ignore"):
        return in_default_float_mode(lambda: columns.scatter(loc, eta)), labelling


def _read(prior: LKJCov | LKJCholeskyCov, data: ArrayLike) -> tuple[Array, Labelling]:
    try:
        table, labelling, _ = alignment.align("data", data, 1, prior._labelling.owned_by("prior"))
    except TypeError:
        # Refuse it again, by the name of the column.
        for name, column in getattr(data, "items", tuple)():
            inputs.real(f"data[{name!r}]", column)
        raise
    if table.ndim != 2 or table.shape[1] != prior.dim:
        raise ValueError(
            f"data has shape {table.shape}, but must be (rows, {prior.dim}), with a column for "
            "each of the prior's variables"
        )
    return table, Labelling((), labelling.variables)


def _read_mean(loc: ArrayLike, dim: int, known: Labelling) -> tuple[Array, Labelling]:
    mean, labelling, _ = alignment.align("loc", loc, 1, known)
    if mean.shape not in ((), (dim,)):
        raise ValueError(f"loc has shape {mean.shape}, but must be one number or ({dim},)")
    if not np.isfinite(mean).all():
        index = inputs.first(~np.isfinite(mean))
        raise ValueError(f"{inputs.place('loc', index)} is {mean[index]}: it must be finite")
    return np.broadcast_to(mean.astype(np.float64), dim), labelling


class _Columns:
    def __init__(self, table: Array, labels: tuple[Any, ...] | None) -> None:
        self.table = table
        self.rows, self.dim = table.shape
        self.labels = labels

    def scatter(self, loc: Array | None, concentration: float) -> Scatter:
        freedom = self.rows - (loc is None)
        if freedom < 1:
            raise ValueError(
                f"data has shape {self.table.shape}, but needs two rows, or one row and loc"
            )
        low, high = self._bounds()
        center = low / 2 + high / 2 if loc is None else loc
        reach = np.maximum(high - center, center - low)
        if (is_constant := low == high if self.rows > 1 else reach == 0).any():
            k = int(is_constant.argmax())
            raise ValueError(f"{self._name([k])} is constant, at {low[k]}: drop it")
        if (is_extreme := (reach < 1 / _WIDEST) | (reach > _WIDEST)).any():
            k = int(is_extreme.argmax())
            raise ValueError(
                f"{self._name([k])} varies by {reach[k]:.3g}, but must vary by {1 / _WIDEST:g} to "
                f"{_WIDEST:g}: change its unit"
            )
        root = self._root(center, is_mean=loc is not None)
        rank = self._rank(root, np.maximum(high, -low), freedom)
        # Near a singular Σ the likelihood grows faster than the prior falls.
        if rank < self.dim and 2 * concentration <= freedom - rank:
            raise ValueError(
                f"data has {freedom} degrees of freedom but rank {rank}, which leaves no "
                "posterior: drop repeated rows and linearly dependent columns"
            )
        return Scatter(root, self.rows, freedom, rank)

    def _slabs(self) -> Iterator[tuple[int, Array]]:
        step = _SLAB // self.dim
        for start in range(0, self.rows, step):
            yield start, self.table[start : start + step].astype(np.float64, order="F")

    def _bounds(self) -> tuple[Array, Array]:
        low, high = np.full(self.dim, np.inf), np.full(self.dim, -np.inf)
        for start, slab in self._slabs():
            if not (is_finite := np.isfinite(slab)).all():
                row, k = inputs.first(~is_finite)
                what = "a missing value (NaN)" if np.isnan(slab[row, k]) else slab[row, k]
                raise ValueError(
                    f"{self._name([k])} has {what} in row {start + row}: drop or fill such rows"
                )
            low, high = np.minimum(low, slab.min(axis=0)), np.maximum(high, slab.max(axis=0))
        return low, high

    def _root(self, center: Array, is_mean: bool) -> Array:
        """By orthogonal steps. A leading column of ones takes out what is left of the mean."""
        root = np.zeros((1 + self.dim, 1 + self.dim))
        for _, slab in self._slabs():
            ones = np.full(len(slab), 0.0 if is_mean else 1.0)
            root = extend_root(root, np.column_stack([ones, slab - center]))
        return root[1:, 1:].copy()

    def _rank(self, root: Array, largest: Array, freedom: int) -> int:
        """How many directions vary by more than the rounding of the data and of their root."""
        dtype = self.table.dtype
        epsilon = float(np.finfo(dtype).eps) if dtype.kind == "f" else _EPSILON
        lengths = np.linalg.norm(root, axis=1)
        noise = epsilon * largest * math.sqrt(self.rows) / 2
        noise += _EPSILON * lengths * (self.dim + math.sqrt(self.rows))
        if (is_flat := lengths <= noise).any():
            raise ValueError(
                f"{self._name([int(is_flat.argmax())])} is constant but for the rounding of "
                f"{dtype}: drop it"
            )
        directions, spreads, _ = np.linalg.svd(root / noise[:, None])
        rank = min(int(np.count_nonzero(spreads > 1)), freedom)
        if rank < self.dim <= freedom:
            shares = np.linalg.norm(directions[:, rank:], axis=1) * lengths / noise
            raise ValueError(
                f"{self._name(np.flatnonzero(shares > 1e-3 * shares.max()))} are linearly "
                f"dependent, so Σ would be singular: drop {self.dim - rank} of them"
            )
        return rank

    def _name(self, columns: Iterable[int]) -> str:
        names = [str(k) if self.labels is None else repr(text(self.labels[k])) for k in columns]
        if len(names) == 1:
            return f"column {names[0]} of data"
        return f"columns {', '.join(names[:-1])} and {names[-1]} of data"
