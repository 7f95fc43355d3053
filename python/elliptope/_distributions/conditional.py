"""The LKJ distribution, given some entries of the matrix."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .. import constraints
from .._core import choose_dtype
from .base import parameter
from .matrix import MatrixDistribution

if TYPE_CHECKING:
    from .._types import ArrayLike, DTypeLike


class ConditionalLKJ(MatrixDistribution):
    """Correlation matrices R from `LKJ`, given the entries of ``known`` that are not NaN.

    The density is proportional to det(R)^(η − 1) over the unknown entries below the diagonal. It is
    0 for a matrix that does not have the known entries. Draws are exact, and repeat those entries.
    `mean` is the matrix of largest determinant that has them, and so is `mode` if η > 1.

    The known entries must form a chordal graph, as blocks, bands, stars and trees do. Groups of
    variables that are known to be uncorrelated with each other only have to do so one by one.

    Args:
        known: One square matrix. An entry may stand in either triangle, and the diagonal may be
            NaN. Its labels name the variables.
        concentration: η, positive and finite. 1 is uniform over the unknown entries, and more keeps
            them closer to `mean`.
        validate_args: ``False`` skips the check that values are symmetric, with a diagonal of 1.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> nan = float("nan")
    >>> dist = ConditionalLKJ([[1, 0.8, nan], [0.8, 1, 0.5], [nan, 0.5, 1]])
    >>> round(float(dist.mean[0, 2]), 6)
    0.4
    """

    _family = "ConditionalLKJ"
    _names = ("known", "concentration")
    _ranks: ClassVar = {"known": 2, "concentration": 0}
    _support = constraints.corr_matrix

    known = parameter(
        "known",
        "The known entries in both triangles, a diagonal of 1 and NaN elsewhere, read-only.",
    )
    concentration = parameter("concentration", "η, read-only.")

    def __init__(
        self,
        known: ArrayLike,
        concentration: ArrayLike = 1.0,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        parameters: dict[str, Any] = {"known": known, "concentration": concentration}
        try:
            self._build(parameters, validate_args, dtype)
        except ValueError as error:
            if hasattr(error, "variables"):
                dtype = choose_dtype(dtype, *parameters.values())
                where = " in float32" if dtype == np.float32 else ""
                error.args = (f"{error}{where}. {_remedy(len(parameters['known']), dtype)}",)
            raise


def _remedy(dim: int, dtype: np.dtype[Any]) -> str:
    if dtype == np.float64:
        return "Repair their block with el.nearest_correlation, or make some of them NaN"
    # Much less than 1e-4 may pass, but leaves many draws to be moved toward the mean.
    floor = max(10.0 ** math.ceil(math.log10(dim * np.finfo(dtype).eps)), 1e-4)
    return (
        f"Repair their block with el.nearest_correlation(..., min_eigenvalue={floor:g}), "
        "make some of them NaN, or use float64"
    )
