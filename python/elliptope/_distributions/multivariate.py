"""The multivariate normal and Student-t distributions."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec

import numpy as np

from .. import constraints
from .._core import can_read, choose_dtype
from .._data import inputs
from .base import Distribution, parameter

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._types import Array, ArrayLike, DTypeLike

_P = ParamSpec("_P")


def _matrix_by_keyword(constructor: Callable[_P, None]) -> Callable[_P, None]:
    """Answers a matrix that is given by position with the keywords, which Python would not name."""
    positional = constructor.__code__.co_argcount

    @functools.wraps(constructor)
    def checked(*arguments: _P.args, **keywords: _P.kwargs) -> None:
        if len(arguments) > positional:
            raise _not_one_matrix(arguments[0])
        constructor(*arguments, **keywords)

    return checked


def _not_one_matrix(dist: Any) -> TypeError:
    choices = "{}=, {}= or {}=".format(*dist._matrices)
    return TypeError(f"{dist._family} takes exactly one matrix, and only by keyword: {choices}")


class _Multivariate(Distribution):
    _support = constraints.real_vector
    _value_rank = 1
    # The matrix comes first, since a factor cannot be put in another order.
    _ranks: ClassVar = {
        **dict.fromkeys(("covariance_matrix", "precision_matrix", "scale_matrix", "scale_tril"), 2),
        **{"loc": 1, "df": 0},
    }
    #: The keywords that can give the matrix.
    _matrices: ClassVar[tuple[str, ...]]
    #: Whether `loc` is one number for all the variables.
    _shares_loc: bool

    scale_tril = parameter(
        "scale_tril",
        "The lower Cholesky factor L, read-only. A singular matrix's has 0s on its diagonal.",
    )

    def _build_with_matrix(
        self,
        parameters: dict[str, ArrayLike],
        matrices: tuple[ArrayLike | None, ...],
        validate_args: bool | None,
        dtype: DTypeLike | None,
    ) -> None:
        given = [
            (name, it) for name, it in zip(self._matrices, matrices, strict=True) if it is not None
        ]
        if len(given) != 1:
            raise _not_one_matrix(self)
        name, parameters[name] = given[0]
        self._names = tuple(parameters)
        if not all(map(can_read, parameters.values())):
            self._read(parameters)
        self._shares_loc = not np.shape(parameters["loc"])
        if self._shares_loc:
            dtype = choose_dtype(dtype, *parameters.values())
            variables = np.shape(parameters[name])[-1:]
            parameters["loc"] = np.broadcast_to(np.asarray(parameters["loc"], float), variables)
        self._build(parameters, validate_args, dtype)

    def _gradients(self, value: ArrayLike) -> dict[str, Array]:
        gradients = super()._gradients(value)
        if self._shares_loc:
            gradients["loc"] = gradients["loc"].sum()
        return gradients

    def _reordered_argument(self, name: str, order: Array) -> Any:
        if name != "scale_tril":
            return super()._reordered_argument(name, order)
        # The reordered rows are a root of the reordered covariance, which QR makes triangular.
        roots = self._core.parameter(name)[..., order, :]
        upper = np.asarray(np.linalg.qr(roots.swapaxes(-1, -2), mode="r"))
        return upper.swapaxes(-1, -2) * np.sign(upper.diagonal(0, -2, -1))[..., None, :]

    def _matrix(self, name: str, of_factors: Callable[[Array], Array]) -> Array:
        """The matrix of this name: as it was given, or else worked out from each distinct L."""
        if name in self._names:
            return self._core.parameter(name)
        factors = self._core.parameter("scale_tril")
        matrices = of_factors(inputs.distinct(factors, 2))
        return np.broadcast_to(matrices, np.broadcast_shapes(matrices.shape, factors.shape))

    @property
    def loc(self) -> Array:
        """The centre, read-only."""
        loc = self._core.parameter("loc")
        return loc[..., 0] if self._shares_loc else loc


def _gram(roots: Array) -> Array:
    return roots @ roots.swapaxes(-1, -2)


class MultivariateNormal(_Multivariate):
    """The normal distribution with mean ``loc``, and one matrix that is given by keyword.

    Args:
        loc: Shape ``(..., d)``, or one number for all the variables.
        covariance_matrix: Σ, of shape ``(..., d, d)``. Its labels name the variables, and one
            triangle may be NaN. If it is singular, up to rounding, there are draws and moments but
            no density.
        precision_matrix: Σ⁻¹, which is read in the same way, and must be positive definite.
        scale_tril: L, with L Lᵀ = Σ: 0 above its diagonal, and positive on it. `log_prob_grad`
            gives the gradient by L, whichever matrix was given.
        validate_args: ``False`` gives a value that holds NaN the density NaN, in place of an error.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> MultivariateNormal(0.0, covariance_matrix=[[4.0, 3.0], [3.0, 9.0]]).stddev.round(12)
    array([2., 3.])
    """

    _family = "MultivariateNormal"
    _matrices = ("covariance_matrix", "precision_matrix", "scale_tril")

    @_matrix_by_keyword
    def __init__(
        self,
        loc: ArrayLike,
        *,
        covariance_matrix: ArrayLike | None = None,
        precision_matrix: ArrayLike | None = None,
        scale_tril: ArrayLike | None = None,
        validate_args: bool | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        matrices = covariance_matrix, precision_matrix, scale_tril
        self._build_with_matrix({"loc": loc}, matrices, validate_args, dtype)

    @property
    def covariance_matrix(self) -> Array:
        """Σ = L Lᵀ, read-only and in the order of `labels`."""
        return self._matrix("covariance_matrix", _gram)

    @property
    def precision_matrix(self) -> Array:
        """Σ⁻¹, read-only and in the order of `labels`."""
        self.entropy()  # It refuses a singular Σ, with its rank.
        return self._matrix(
            "precision_matrix", lambda it: _gram(np.linalg.inv(it.swapaxes(-1, -2)))
        )


class MultivariateStudentT(_Multivariate):
    """The Student-t distribution with centre ``loc``, and one matrix that is given by keyword.

    All the variables of a draw share one χ² variate, so their extremes come together.

    Args:
        df: ν, positive. It broadcasts with the batch shape, and ``inf`` gives the normal.
        loc: As for `MultivariateNormal`, as are the arguments that are not listed.
        covariance_matrix: The true covariance, L Lᵀ · ν/(ν − 2), which needs ν > 2.
        scale_matrix: L Lᵀ, which SciPy calls ``shape``. It too may be singular.

    >>> MultivariateStudentT(4.0, 0.0, scale_matrix=[[1.0, 0.6], [0.6, 1.0]]).variance.round(12)
    array([2., 2.])
    """

    _family = "MultivariateStudentT"
    _matrices = ("covariance_matrix", "scale_matrix", "scale_tril")

    df = parameter("df", "ν, read-only.")

    @_matrix_by_keyword
    def __init__(
        self,
        df: ArrayLike,
        loc: ArrayLike,
        *,
        covariance_matrix: ArrayLike | None = None,
        scale_matrix: ArrayLike | None = None,
        scale_tril: ArrayLike | None = None,
        validate_args: bool | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        matrices = covariance_matrix, scale_matrix, scale_tril
        self._build_with_matrix({"df": df, "loc": loc}, matrices, validate_args, dtype)

    @property
    def scale_matrix(self) -> Array:
        """L Lᵀ, read-only and in the order of `labels`."""
        return self._matrix("scale_matrix", _gram)

    @property
    def covariance_matrix(self) -> Array:
        """L Lᵀ · ν/(ν − 2), read-only. Where ν ≤ 2, it is NaN around the `variance`."""
        df = self.df[..., None, None]
        with np.errstate(all="ignore"):
            lacking = np.where(np.identity(self.event_shape[0]) * (df > 1), np.inf, np.nan)
            return self._matrix(
                "covariance_matrix",
                lambda it: np.where(df > 2, _gram(it) / (1 - 2 / df), lacking.astype(self.dtype)),
            )
