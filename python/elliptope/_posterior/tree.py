"""Draws, in the groups and under the names that ArviZ reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._data.axes import text

if TYPE_CHECKING:
    from collections.abc import Hashable, Sequence

    from xarray import Dataset, DataTree

    from .._types import Array

#: `Dataset.to_dataarray` keeps the name "variable" for itself.
_DIMENSIONS = ("chain", "draw", "variate", "other_variate")
_QUANTITIES = ("sigma", "corr", "cov")


def data_tree(
    posterior: Sequence[Array],
    prior: Sequence[Array],
    records: dict[str, Array],
    labels: tuple[Hashable, ...] | None,
) -> DataTree:
    """Of σ, R and Σ from the posterior and the prior. Each array starts with chain and draw."""
    import pandas
    import xarray

    dim = posterior[0].shape[-1]
    names = pandas.RangeIndex(dim) if labels is None else pandas.Index(labels, tupleize_cols=False)
    # A netCDF file holds numbers, times and text, but no tuples or other objects.
    if labels and (not isinstance(names.dtype, np.dtype) or names.dtype == object):
        names = pandas.Index(list(map(text, labels)))

    def group(arrays: dict[str, Array]) -> Dataset:
        chains, draws, *variables = max((array.shape for array in arrays.values()), key=len)
        indexes = (np.arange(chains), np.arange(draws), *(names for _ in variables))
        coords = {name: (name, index) for name, index in zip(_DIMENSIONS, indexes, strict=False)}
        fields = {name: (_DIMENSIONS[: array.ndim], array) for name, array in arrays.items()}
        return xarray.Dataset(fields, coords)

    groups = {
        "posterior": dict(zip(_QUANTITIES, posterior, strict=True)),
        "prior": dict(zip(_QUANTITIES, prior, strict=True)),
        "sample_stats": records,
    }
    return xarray.DataTree.from_dict({name: group(arrays) for name, arrays in groups.items()})
