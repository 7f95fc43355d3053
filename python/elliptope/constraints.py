"""The sets that values live in, as found in ``dist.support``.

A sum, a squared length, a unit diagonal or (relative) symmetry among n numbers may be off by
1e-5 + 1e-6·√n, here and in ``log_prob``. So values pass that went through float32 or were printed
with six digits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _core, _inputs

if TYPE_CHECKING:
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
    "simplex",
]


@dataclass(frozen=True)
class Constraint:
    """A set of numbers, vectors or matrices."""

    name: str
    categories: int = 0

    def check(self, value: ArrayLike) -> Array:
        """Whether each number, vector or matrix in ``value`` is in the set."""
        return _core.check(self.name, self.categories, value)

    def __repr__(self) -> str:
        return f"labels({self.categories})" if self.name == "labels" else self.name


def labels(categories: int) -> Constraint:
    """The whole numbers from 0 to ``categories - 1``."""
    return Constraint("labels", _inputs.categories(categories))


positive = Constraint("positive")
"""Numbers above 0."""
nonnegative = Constraint("nonnegative")
"""Numbers that are 0 or above."""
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
