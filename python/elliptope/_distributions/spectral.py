"""Correlation matrices with given eigenvalues."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from .. import constraints
from .._data.alignment import Labelling
from .base import parameter
from .matrix import MatrixDistribution

if TYPE_CHECKING:
    from .._types import ArrayLike, DTypeLike


class SpectralCorrelation(MatrixDistribution):
    """Correlation matrices with the given eigenvalues, once those are scaled to sum to d.

    It is the distribution of SciPy's ``random_correlation`` with the variables in random order, so
    that none is special. It draws matrices, their factors and their quadratic forms, but has no
    density.

    Args:
        eigenvalues: Positive numbers of shape ``(..., d)``, in any order, with d from 2 to 32,768.
            An eigenvalue belongs to no variable, so labels along the last axis are dropped.
        validate_args: Accepted as everywhere, though it has no values to check.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> import numpy as np
    >>> np.linalg.eigvalsh(SpectralCorrelation([7, 2, 1]).sample(rng=7)).round(9).tolist()
    [0.3, 0.6, 2.1]
    """

    _family = "SpectralCorrelation"
    _names = ("eigenvalues",)
    _ranks: ClassVar = {"eigenvalues": 1}
    _support = constraints.corr_matrix

    eigenvalues = parameter("eigenvalues", "As they were given, before they are scaled; read-only.")

    def __init__(
        self,
        eigenvalues: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build({"eigenvalues": eigenvalues}, validate_args, dtype)
        self._keep_labels(Labelling(self._labelling.batch))
