"""The multivariate normal and Student-t distributions, by Cholesky factor."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .. import constraints
from .._core import can_read, choose_dtype
from .base import Distribution

if TYPE_CHECKING:
    from .._types import Array, ArrayLike, DTypeLike


class _Multivariate(Distribution):
    _support = constraints.real_vector
    _value_rank = 1
    # The factor comes first, since it cannot be put in another order.
    _ranks: ClassVar = {"scale_tril": 2, "loc": 1, "df": 0}
    #: Whether `loc` is one number for all the variables.
    _shares_loc: bool

    def _build_with_loc(
        self, parameters: dict[str, ArrayLike], validate_args: bool | None, dtype: DTypeLike | None
    ) -> None:
        if not all(map(can_read, parameters.values())):
            self._read(parameters)
        self._shares_loc = np.ndim(parameters["loc"]) == 0
        if self._shares_loc:
            dtype = choose_dtype(dtype, *parameters.values())
            variables = np.shape(parameters["scale_tril"])[-1:]
            parameters["loc"] = np.broadcast_to(np.asarray(parameters["loc"], float), variables)
        self._build(parameters, validate_args, dtype)

    def _gradients(self, value: ArrayLike) -> dict[str, Array]:
        gradients = super()._gradients(value)
        if self._shares_loc:
            gradients["loc"] = gradients["loc"].sum()
        return gradients

    @property
    def loc(self) -> Array:
        """The centre, read-only."""
        loc = self._core.parameter("loc")
        return loc[..., 0] if self._shares_loc else loc

    @property
    def scale_tril(self) -> Array:
        """The lower Cholesky factor L, read-only."""
        return self._core.parameter("scale_tril")


class MultivariateNormal(_Multivariate):
    """The normal distribution with mean ``loc`` and covariance L Lᵀ.

    Args:
        loc: Shape ``(..., d)``, or one number for all the variables.
        scale_tril: L, of shape ``(..., d, d)``: 0 above its diagonal, and positive on it. For a
            covariance matrix, pass ``np.linalg.cholesky(cov)``.
        validate_args: ``False`` gives a value that holds NaN the density NaN, in place of an error.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> factors = el.LKJCholesky(3, 2.0).sample(10, rng=1)
    >>> MultivariateNormal(0.0, scale_tril=factors).sample(500, rng=2).shape
    (500, 10, 3)
    """

    _law = "MultivariateNormal"
    _names = ("loc", "scale_tril")

    def __init__(
        self,
        loc: ArrayLike,
        *,
        scale_tril: ArrayLike,
        validate_args: bool | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build_with_loc({"loc": loc, "scale_tril": scale_tril}, validate_args, dtype)

    def _reordered(self, order: Array) -> Distribution:
        # The reordered rows are a root of the reordered covariance, which QR makes triangular.
        upper = np.asarray(np.linalg.qr(self.scale_tril[..., order, :].swapaxes(-1, -2), mode="r"))
        signs = np.sign(upper.diagonal(0, -2, -1))[..., None, :]
        loc = self._core.parameter("loc")[..., order]
        return MultivariateNormal(loc, scale_tril=upper.swapaxes(-1, -2) * signs)


class MultivariateStudentT(_Multivariate):
    """The Student-t distribution with centre ``loc`` and scale matrix L Lᵀ.

    All the variables of a draw share one χ² variate, so their extremes come together. With
    ν > 2 degrees of freedom, the covariance is L Lᵀ · ν/(ν − 2).

    Args:
        df: ν, positive and finite. It broadcasts with the batch shape.
        loc: As for `MultivariateNormal`, as are the other arguments.

    >>> dist = MultivariateStudentT(4.0, 0.0, scale_tril=[[1.0, 0.0], [0.6, 0.8]])
    >>> dist.variance.round(12).tolist()
    [2.0, 2.0]
    """

    _law = "MultivariateStudentT"
    _names = ("df", "loc", "scale_tril")

    def __init__(
        self,
        df: ArrayLike,
        loc: ArrayLike,
        *,
        scale_tril: ArrayLike,
        validate_args: bool | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build_with_loc({"df": df, "loc": loc, "scale_tril": scale_tril}, validate_args, dtype)

    @property
    def df(self) -> Array:
        """ν, read-only."""
        return self._core.parameter("df")
