"""The Wishart distribution, its inverse, and the distribution of its correlation matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from .. import constraints
from .base import parameter
from .matrix import MatrixDistribution

if TYPE_CHECKING:
    from .._types import ArrayLike, DTypeLike


class _WishartFamily(MatrixDistribution):
    _ranks: ClassVar = {"scale": 2, "center": 2, "df": 0}

    df = parameter("df", "The degrees of freedom, read-only.")


class _Covariance(_WishartFamily):
    _names = ("df", "scale")
    _support = constraints.positive_definite

    scale = parameter("scale", "The scale matrices, read-only and in the order of `labels`.")

    def __init__(
        self,
        df: ArrayLike,
        scale: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build({"df": df, "scale": scale}, validate_args, dtype)


class Wishart(_Covariance):
    """Scatter matrices Σ xxᵀ of ``df`` normal vectors x with mean 0 and the covariance ``scale``.

    The mean is ``df * scale``, so ``Wishart(df, cov / df)`` draws covariances around ``cov``. The
    density is over the lower triangle, and the parameters are SciPy's.

    Args:
        df: The degrees of freedom: any real number above d − 1.
        scale: Positive definite matrices of shape ``(..., d, d)``, with d from 1 to 32,768. Their
            labels name the variables. One triangle may be NaN.
        validate_args: ``False`` skips the check of values.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> Wishart(5, [[2.0, 0.5], [0.5, 1.0]]).mean.tolist()
    [[10.0, 2.5], [2.5, 5.0]]
    """

    _family = "Wishart"


class InverseWishart(_Covariance):
    """The inverses of `Wishart` matrices whose scale is the inverse of ``scale``.

    It takes the arguments of `Wishart`. The mean is ``scale / (df - d - 1)``, and the density is
    over the lower triangle.

    >>> InverseWishart(5, [[2.0, 0.5], [0.5, 1.0]]).mean.tolist()
    [[1.0, 0.25], [0.25, 0.5]]
    """

    _family = "InverseWishart"


class WishartCorrelation(_WishartFamily):
    """Sample correlation matrices of ``df + 1`` normal observations around a true one.

    It draws matrices, their factors and their quadratic forms, but has no closed density or
    moments. The mean of a correlation is nearer 0 than its true value ρ, by about
    ρ(1 − ρ²)/(2 df). Around the identity it is `LKJ` with η = (df − d + 1)/2.

    Args:
        df: The degrees of freedom: any real number above d − 1. More keeps draws closer to
            ``center``.
        center: Positive definite correlation matrices of shape ``(..., d, d)``, with d from 2 to
            32,768. Their labels name the variables. One triangle may be NaN.
        validate_args: Accepted as everywhere, though it has no values to check.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> WishartCorrelation(250, [[1.0, 0.6], [0.6, 1.0]]).sample(1000, rng=7).shape
    (1000, 2, 2)
    """

    _family = "WishartCorrelation"
    _names = ("df", "center")
    _support = constraints.corr_matrix

    center = parameter("center", "The true correlations, read-only and in the order of `labels`.")

    def __init__(
        self,
        df: ArrayLike,
        center: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build({"df": df, "center": center}, validate_args, dtype)
