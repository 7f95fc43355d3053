"""The LKJ distribution, given some entries of the matrix."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .. import constraints
from .._core import MAX_DIM, choose_dtype
from .._data import inputs
from .base import parameter
from .matrix import MatrixDistribution

if TYPE_CHECKING:
    from .._types import ArrayLike, DTypeLike

_MAX_SWEEPS = 1 << 24


class ConditionalLKJ(MatrixDistribution):
    """Correlation matrices R from `LKJ`, given the entries of ``known`` that are not NaN.

    The density is proportional to det(R)^(η − 1) over the unknown entries below the diagonal,
    within their bounds. Every full draw has the known entries, and keeps to the bounds, exactly.
    If η > 1, `mode` is the matrix of largest determinant that does so.

    Draws are exact if there are no bounds and the known entries form a chordal graph, as blocks,
    bands, stars and trees do. That matrix is then the `mean` too.

    Otherwise each draw is the end of a Markov chain of its own, so draws are still independent.
    The constructor finds the chains' length by a pilot run, and refuses entries so tight that they
    would not mix. Chains need one η of at least 1 and at most 100 variables, and have no `log_prob`
    or `mean`.

    Args:
        known: One square matrix, or the number of variables if nothing is known. An entry may stand
            in either triangle, and the diagonal may be NaN. Its labels name the variables.
        concentration: η, positive and finite. 1 is uniform over the unknown entries, and more keeps
            them closer to `mode`.
        lower: One number, or a matrix with NaN for no bound. An entry may stand in either triangle,
            and the diagonal is ignored.
        upper: Likewise. An entry whose two bounds are equal is known.
        sweeps: The fewest sweeps that a chain may take. It can only raise the pilot's number.
        validate_args: ``False`` skips the check that values are symmetric, with a diagonal of 1.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> nan = float("nan")
    >>> dist = ConditionalLKJ([[1, 0.8, nan], [0.8, 1, 0.5], [nan, 0.5, 1]])
    >>> round(float(dist.mean[0, 2]), 6)
    0.4
    >>> bool((ConditionalLKJ(8, lower=0).sample(100) >= 0).all())
    True
    """

    _family = "ConditionalLKJ"
    _names: tuple[str, ...] = ("known", "concentration")
    _ranks: ClassVar = {"known": 2, "lower": 2, "upper": 2, "concentration": 0}
    _support = constraints.corr_matrix

    known = parameter(
        "known",
        "The known entries in both triangles, a diagonal of 1 and NaN elsewhere, read-only.",
    )
    concentration = parameter("concentration", "η, read-only.")
    lower = parameter("lower", "The lower bounds, or NaN for none, read-only.")
    upper = parameter("upper", "The upper bounds, or NaN for none, read-only.")

    def __init__(
        self,
        known: ArrayLike,
        concentration: ArrayLike = 1.0,
        validate_args: bool | None = None,
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        sweeps: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._make(known, concentration, validate_args, dtype, lower, upper, sweeps)

    def _make(
        self,
        known: ArrayLike,
        concentration: ArrayLike,
        validate_args: bool | None,
        dtype: DTypeLike | None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        sweeps: int | None = None,
        start: ArrayLike = math.nan,
    ) -> None:
        """Only a pickle has a ``start`` for the chains. Its ``sweeps`` then need no pilot."""
        parameters: dict[str, Any] = {
            "concentration": concentration,
            "lower": math.nan if lower is None else lower,
            "upper": math.nan if upper is None else upper,
            "sweeps": 0 if sweeps is None else inputs.integer("sweeps", sweeps, 0, _MAX_SWEEPS),
            "start": start,
        }
        if isinstance(known, numbers.Integral):
            dim = inputs.integer("known", known, 2, MAX_DIM)
            self._read(parameters)
            dtype = choose_dtype(dtype, *parameters.values())
            known = np.broadcast_to(math.nan, (dim, dim))
        parameters = {"known": known} | parameters
        try:
            self._build(parameters, validate_args, dtype)
        except ValueError as error:
            if hasattr(error, "variables") and not getattr(error, "has_advice", False):
                dtype = choose_dtype(dtype, *parameters.values())
                where = " in float32" if dtype == np.float32 else ""
                error.args = (f"{error}{where}. {_remedy(len(parameters['known']), dtype)}",)
            raise
        if self._argument("sweeps"):
            self._names += ("lower", "upper", "sweeps")

    @property
    def sweeps(self) -> int:
        """The sweeps of each draw's Markov chain, or 0 if draws are exact."""
        return int(self._core.parameter("sweeps"))

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        version, arguments = super().__getstate__()
        if self._argument("sweeps"):
            return 3, arguments | {"start": self._core.parameter("completion")}
        return version, arguments

    def _rebuild(self, **arguments: Any) -> None:
        self._make(**arguments)


def _remedy(dim: int, dtype: np.dtype[Any]) -> str:
    if dtype == np.float64:
        return "Repair their block with el.nearest_correlation, or make some of them NaN"
    # Much less than 1e-4 may pass, but leaves many draws to be moved toward the mean.
    floor = max(10.0 ** math.ceil(math.log10(dim * np.finfo(dtype).eps)), 1e-4)
    return (
        f"Repair their block with el.nearest_correlation(..., min_eigenvalue={floor:g}), "
        "make some of them NaN, or use float64"
    )
