"""Signs that chains have not explored their posterior."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Hashable

    from .._types import Array

_MOST_R_HAT = 1.01
#: The most that R-hat reaches by chance, when each chain has ample draws.
_MOST_BY_CHANCE = 1.02
_AMPLE_DRAWS = 1000
#: Each half of a chain needs two for a variance.
_FEWEST_DRAWS = 4
#: The draws that are ranked at once.
_SLAB = 1 << 18
#: From `Diagnosis.warn` to the caller of `CovariancePosterior.sample`.
_DEPTH = 3


class Diagnosis(NamedTuple):
    divergences: int
    chains: int
    draws: int
    #: The largest R-hat of any σ or correlation, and which that is. NaN for too few draws.
    r_hat: float
    quantity: str

    def may_be_chance(self) -> bool:
        """Whether R-hat is just over its bound, as one of a thousand can be in sound chains."""
        return self.draws >= _AMPLE_DRAWS and _MOST_R_HAT < self.r_hat < _MOST_BY_CHANCE

    def warn(self) -> None:
        messages = []
        if self.divergences:
            messages.append(
                f"{self.divergences:,} of {self.chains * self.draws:,} draws diverged, so the "
                "chains may miss part of the posterior: check that the prior suits the data's "
                "units, or raise its concentration"
            )
        if self.draws < _FEWEST_DRAWS:
            messages.append(f"R-hat needs {_FEWEST_DRAWS} draws in each chain")
        elif not self.r_hat <= _MOST_R_HAT:
            messages.append(
                f"R-hat is {self.r_hat:.4f} for {self.quantity}, above {_MOST_R_HAT}, so the "
                "chains disagree: take more draws"
            )
        for message in messages:
            warnings.warn(message, RuntimeWarning, _DEPTH)


def diagnose(
    diverging: Array, sigma: Array, corr: Array, labels: tuple[Hashable, ...] | None
) -> Diagnosis:
    chains, draws = diverging.shape
    names = labels or range(sigma.shape[-1])
    rows, columns = np.tril_indices(len(names))
    r_hats = np.full(len(rows), np.nan)
    if draws >= _FEWEST_DRAWS:
        step = max(_SLAB // diverging.size, 1)
        for start in range(0, len(rows), step):
            i, j = rows[start : start + step], columns[start : start + step]
            r_hats[start : start + step] = r_hat(np.where(i == j, sigma[..., i], corr[..., i, j]))
    worst = r_hats.argmax()
    first, second = names[columns[worst]], names[rows[worst]]
    is_sigma = rows[worst] == columns[worst]
    quantity = f"sigma[{first!r}]" if is_sigma else f"corr[{first!r}, {second!r}]"
    return Diagnosis(int(diverging.sum()), chains, draws, float(r_hats[worst]), quantity)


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
