"""The sets that values live in, as found in ``dist.support``.

A sum, a squared length, a unit diagonal or (relative) symmetry among n numbers may be off by
1e-5 + 1e-6·√n, here and in ``log_prob``. So values pass that went through float32 or were printed
with six digits.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from . import _core
from ._core import can_read
from ._data import alignment, inputs

if TYPE_CHECKING:
    from collections.abc import Hashable

    from ._data.axes import Axis
    from ._types import Array, ArrayLike

__all__ = [
    "Constraint",
    "corr_cholesky",
    "corr_matrix",
    "labels",
    "log_simplex",
    "lower_cholesky",
    "nonnegative",
    "positive",
    "positive_definite",
    "real_vector",
    "simplex",
]

_VECTORS = ("real_vector", "simplex", "log_simplex")
_FACTORS = ("corr_cholesky", "lower_cholesky")
_MATRICES = (*_FACTORS, "corr_matrix", "positive_definite")
_RANKS = dict.fromkeys(_VECTORS, 1) | dict.fromkeys(_MATRICES, 2)


@dataclass(frozen=True)
class Constraint:
    """A set of numbers, vectors or matrices."""

    name: str
    categories: int = 0
    #: The labels of the distribution that this is the support of.
    _variables: tuple[Hashable, ...] | None = field(default=None, compare=False)

    def check(self, value: ArrayLike) -> Array:
        """Whether each number, vector or matrix in ``value`` is in the set."""
        return _core.check(self.name, self.categories, self._aligned(value))

    def explain(self, value: ArrayLike) -> str | None:
        """Why the first number, vector or matrix that fails `check` does so. None if none does.

        >>> simplex.explain([[0.5, 0.5], [0.5, 0.75]])
        'value[1] sums to 1.25: a point of the simplex sums to 1'
        """
        return _core.explain(self.name, self.categories, self._aligned(value))

    def _aligned(self, value: ArrayLike) -> ArrayLike:
        if can_read(value):
            return value
        known = alignment.Labelling.from_builtins([(self._variables,)])
        return alignment.align("value", value, _RANKS.get(self.name, 0), known).array

    def _over(self, variables: Axis) -> Constraint:
        """The same set, for vectors or matrices whose variables have these labels."""
        return Constraint(self.name, 0, variables.names()) if self.name in _RANKS else self

    def _refuse_reordered_factor(self, value: Array) -> None:
        """A matrix can be put in another order, but its Cholesky factor has to be made anew."""
        if self.name in _FACTORS and np.triu(inputs.distinct(value, 2), 1).any():
            raise ValueError(
                "value is not lower triangular once its labels are aligned. A Cholesky factor "
                "cannot be reordered: put the matrix in the order of dist.labels, then factor it"
            )

    def __repr__(self) -> str:
        return f"labels({self.categories})" if self.name == "labels" else self.name


def labels(categories: int) -> Constraint:
    """The whole numbers from 0 to ``categories - 1``."""
    count = inputs.integer("the number of categories", categories, 1, _core.MAX_CATEGORIES)
    return Constraint("labels", count)


positive = Constraint("positive")
"""Numbers above 0."""
nonnegative = Constraint("nonnegative")
"""Numbers that are 0 or above."""
real_vector = Constraint("real_vector")
"""Vectors of finite numbers."""
simplex = Constraint("simplex")
"""Non-negative vectors that sum to 1."""
log_simplex = Constraint("log_simplex")
"""The logarithms of such vectors."""
corr_cholesky = Constraint("corr_cholesky")
"""Lower triangular matrices with a positive diagonal and rows of length 1."""
lower_cholesky = Constraint("lower_cholesky")
"""Lower triangular matrices with a positive diagonal."""
corr_matrix = Constraint("corr_matrix")
"""Symmetric positive definite matrices with a unit diagonal."""
positive_definite = Constraint("positive_definite")
"""Symmetric positive definite matrices."""
