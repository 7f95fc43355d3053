"""Draws, in the groups and under the names that ArviZ reads."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.axes import text
from .._distributions.matrix import split_covariance

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from xarray import Dataset, DataTree

    from .._types import Array

_DRAWS = ("chain", "draw")
#: `Dataset.to_dataarray` keeps the name "variable" for itself.
_MATRIX = ("variate", "other_variate")


def data_tree(
    fit: dict[str, Any], of_prior: Array | None, labels: dict[str, Sequence[Any] | None]
) -> DataTree:
    """Of the fields of the core's ``fit``, and of one chain of covariances from a proper prior.

    ``labels`` has those of ``variate``, ``row`` and ``group``, or ``None`` where there are none.
    """
    import xarray

    chains, draws, dim = fit["sigma"].shape
    variates = _index(labels["variate"], np.arange(dim))

    def dataset(fields: Mapping[str, tuple[tuple[str, ...], Array]], **coords: Any) -> Dataset:
        made = xarray.Dataset(fields, coords)
        named = {name: (name, variates) for name in _MATRIX if name in made.dims}
        counted = {name: np.arange(made.sizes[name]) for name in _DRAWS if name in made.dims}
        return made.assign_coords(counted | named)

    def matrices(sigma: Array, corr: Array, cov: Array) -> dict[str, Any]:
        shape, dims = (*sigma.shape, dim), _DRAWS + _MATRIX
        squares = {"corr": (dims, corr.reshape(shape)), "cov": (dims, cov.reshape(shape))}
        return {"sigma": (dims[:3], sigma), **squares}

    posterior, coords = matrices(fit["sigma"], fit["corr"], fit["cov"]), dict[str, Any]()
    if (groups := labels["group"]) is not None:
        means = fit["loc"].reshape(chains, draws, len(groups), dim)
        posterior["loc"] = ((*_DRAWS, "group", "variate"), means)
        coords["group"] = ("group", _index(groups, np.arange(len(groups))))
    elif fit["loc"].size:  # A pickle of 0.2.0 has no means.
        posterior["loc"] = ((*_DRAWS, "variate"), fit["loc"])
    if fit["df"].size:
        posterior["df"] = (_DRAWS, fit["df"][..., 0])
    if fit["imputed"] is not None:
        rows, columns = fit["gaps"].reshape(-1, 2).astype(np.intp).T
        posterior["imputed"] = ((*_DRAWS, "gap"), fit["imputed"])
        coords["row"] = ("gap", _index(labels["row"], rows).to_numpy())
        coords["column"] = ("gap", variates[columns].to_numpy())

    tree = {"posterior": dataset(posterior, **coords)}
    if of_prior is not None:
        tree["prior"] = dataset(matrices(*split_covariance(of_prior), of_prior))
    if fit["records"]:
        tree["sample_stats"] = dataset({name: (_DRAWS, it) for name, it in fit["records"].items()})
    if fit["log_likelihood"].size:
        fields = {"data": ((*_DRAWS, "row"), fit["log_likelihood"])}
        rows = _index(labels["row"], fit["rows"].astype(np.intp))
        tree["log_likelihood"] = dataset(fields, row=("row", rows))
    sigma = np.sqrt(fit["sample_cov"].diagonal())
    corr = fit["sample_cov"] / sigma / sigma[:, None]
    sample = {"sample_sigma": (_MATRIX[:1], sigma), "sample_corr": (_MATRIX, corr)}
    tree["constant_data"] = dataset(sample)
    return xarray.DataTree.from_dict({"/": xarray.Dataset(attrs={"prior": fit["prior"]})} | tree)


def _index(labels: Sequence[Any] | None, positions: Array) -> Any:
    """The labels at some positions, or else those positions, as a netCDF file can hold them."""
    import pandas

    if labels is None:
        return pandas.Index(positions)
    index = pandas.Index(labels, tupleize_cols=False)[positions]
    # It holds numbers, times and text, but no tuples or other objects.
    is_held = isinstance(index.dtype, np.dtype) and index.dtype != object
    return index.rename(None) if is_held else pandas.Index(list(map(text, index)), object)
