"""Draws, in the groups and under the names that ArviZ reads."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Hashable

    from xarray import Dataset, DataTree

    from .._types import Array

#: `Dataset.to_dataarray` keeps the name "variable" for itself.
_DIMENSIONS = ("chain", "draw", "variate", "other_variate")


class Draws(NamedTuple):
    """Each has the axes chain and draw first."""

    sigma: Array
    corr: Array
    cov: Array


def data_tree(
    posterior: Draws, prior: Draws, records: dict[str, Array], labels: tuple[Hashable, ...] | None
) -> DataTree:
    import pandas
    import xarray

    dim = posterior.sigma.shape[-1]
    names = pandas.RangeIndex(dim) if labels is None else pandas.Index(labels, tupleize_cols=False)

    def group(arrays: dict[str, Array]) -> Dataset:
        chains, draws, *variables = max((array.shape for array in arrays.values()), key=len)
        indexes = (np.arange(chains), np.arange(draws), *(names for _ in variables))
        coords = {name: (name, index) for name, index in zip(_DIMENSIONS, indexes, strict=False)}
        fields = {name: (_DIMENSIONS[: array.ndim], array) for name, array in arrays.items()}
        return xarray.Dataset(fields, coords)

    groups = {"posterior": posterior._asdict(), "prior": prior._asdict(), "sample_stats": records}
    return xarray.DataTree.from_dict({name: group(arrays) for name, arrays in groups.items()})
