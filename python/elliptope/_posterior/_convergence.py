"""Signs that chains have not explored their posterior."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Hashable

    from .._types import Array

_MOST_R_HAT = 1.01
#: Each half of a chain needs two for a variance.
_FEWEST_DRAWS = 4
#: The draws that are ranked at once.
_SLAB = 1 << 18
#: From `warn` to the caller of `CovariancePosterior.sample`.
_DEPTH = 3


def warn(diverging: Array, sigma: Array, corr: Array, labels: tuple[Hashable, ...] | None) -> None:
    """Warns of divergences, and of the largest R-hat of any σ or correlation."""
    if count := np.count_nonzero(diverging):
        message = (
            f"{count:,} of {diverging.size:,} draws diverged, so the chains may miss part of the "
            "posterior: check that the prior suits the data's units, or raise its concentration"
        )
        warnings.warn(message, RuntimeWarning, _DEPTH)
    if diverging.shape[1] < _FEWEST_DRAWS:
        warnings.warn(f"R-hat needs {_FEWEST_DRAWS} draws in each chain", RuntimeWarning, _DEPTH)
        return
    names = labels or range(sigma.shape[-1])
    rows, columns = np.tril_indices(len(names))
    step = max(_SLAB // diverging.size, 1)
    r_hats = np.empty(len(rows))
    for start in range(0, len(rows), step):
        i, j = rows[start : start + step], columns[start : start + step]
        r_hats[start : start + step] = r_hat(np.where(i == j, sigma[..., i], corr[..., i, j]))
    worst = r_hats.argmax()
    if not r_hats[worst] <= _MOST_R_HAT:
        first, second = names[columns[worst]], names[rows[worst]]
        is_sigma = rows[worst] == columns[worst]
        quantity = f"sigma[{first!r}]" if is_sigma else f"corr[{first!r}, {second!r}]"
        message = (
            f"R-hat is {r_hats[worst]:.3f} for {quantity}, above {_MOST_R_HAT}, so the chains "
            "disagree: take more draws"
        )
        warnings.warn(message, RuntimeWarning, _DEPTH)


def r_hat(draws: Array) -> Array:
    """The rank-normalised split R-hat of each quantity, for shape (chains, draws, quantities).

    As in Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), it is the larger of that of the
    draws, which compares the chains' locations, and that of their distances from the median.
    """
    from scipy.special import ndtri

    half = draws.shape[1] // 2
    halves = np.moveaxis(np.concatenate([draws[:, :half], draws[:, -half:]]), -1, 0)
    pooled = halves.reshape(len(halves), -1).copy()
    count = pooled.shape[1]
    normal_scores = ndtri((np.arange(1, count + 1) - 3 / 8) / (count + 1 / 4))

    def of_ranks(order: Array) -> Array:
        scores = np.empty_like(pooled)
        np.put_along_axis(scores, order, normal_scores, axis=1)
        scores = scores.reshape(halves.shape)
        between, within = scores.mean(axis=2).var(axis=1, ddof=1), scores.var(axis=2, ddof=1)
        ratio: Array = np.sqrt(1 - 1 / half + between / within.mean(axis=1))
        return ratio

    order = pooled.argsort(axis=1)
    middle = np.take_along_axis(pooled, order[:, count // 2 - 1 : count // 2 + 1], axis=1)
    distances = np.abs(pooled - middle.mean(axis=1, keepdims=True))
    larger: Array = np.maximum(of_ranks(order), of_ranks(distances.argsort(axis=1)))
    return larger
