"""The distributions of one positive number. Each can also be the prior of a covariance's σ."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np

from .. import constraints
from .._core import can_read, scales_or_rates
from .._data import alignment, inputs
from .._data.axes import library_of
from . import beliefs
from .base import own_class, parameter
from .bijector import Unconstrainable

if TYPE_CHECKING:
    from .._data.alignment import Labelling
    from .._data.axes import Axis
    from .._types import Array, ArrayLike, DTypeLike


class ScaleDistribution(Unconstrainable):
    """A distribution of one positive number, which can also be the prior of a covariance's σ.

    The last axis of its batch runs over the variables.
    """

    has_rsample = True
    _support = constraints.nonnegative
    _value_rank = 1
    _ranks: ClassVar = dict.fromkeys(("df", "loc", "scale", "rate", "scale_prior"), 1)

    @classmethod
    def _with_quantile(
        cls,
        upper: ArrayLike,
        mass: ArrayLike,
        validate_args: bool | None,
        dtype: DTypeLike | None,
        **shapes: ArrayLike,
    ) -> Self:
        """The one with P(x < upper) = mass. It has these `shapes`, and then a scale or a rate."""
        (upper, mass, *others), labelling = beliefs.aligned(1, upper=upper, mass=mass, **shapes)
        make: Any = cls
        last = scales_or_rates(make(*others, 1.0, dtype=np.float64)._core, upper, mass)
        dist: Self = make(*others, last, validate_args, dtype=dtype)
        dist._keep_labels(labelling)
        return dist

    def _stray_argument(self) -> str:
        """What to tell someone who passes a location, as SciPy takes."""
        return f": {self._family} takes only {' and '.join(self._names)}, and no location"

    def _parameters(self) -> dict[str, Array]:
        return {name: self._core.parameter(name) for name in self._names}

    def _batch_axes(self, labelling: Labelling) -> tuple[Axis, ...]:
        return *labelling.batch, labelling.variables

    def _like(self, *parameters: ArrayLike, dtype: DTypeLike | None = None) -> ScaleDistribution:
        """This distribution with other parameters, and no labels."""
        dist: ScaleDistribution = own_class(self)(*parameters, dtype=dtype)
        return dist

    def _in_dtype(self, dtype: DTypeLike) -> ScaleDistribution:
        converted = self._like(*self._parameters().values(), dtype=dtype)
        converted._labelling, converted._moved = self._labelling, self._moved
        return converted

    def _aligned_score(self, name: str, value: ArrayLike) -> Any:
        value = inputs.computed(value)
        result = super()._aligned_score(name, value)
        if result.ndim != 1:  # The sum of a table would not be one number.
            return result
        return alignment.labelled_like(value, result, self._labelling)

    def _curve(self, name: str, value: ArrayLike) -> Array:
        if can_read(value):
            return self._core.score(name, value, False)
        value = inputs.computed(value)
        array, _, restore = self._aligned(value)
        if restore and library_of(alignment.first_array([value])) in ("polars", "pyarrow"):
            raise ValueError(
                "value has its columns in another order than dist.labels, and the result would "
                "have no names to show that: pass value.select(list(dist.labels))"
            )
        result = self._core.score(name, array, False)
        return cast("Array", alignment.labelled_like(value, result, self._labelling))

    def cdf(self, value: ArrayLike) -> Array:
        """P(X ≤ value), in the order of `labels`.

        If there are any, a labelled pandas or xarray value gives a labelled result, as it does for
        the other three curves.
        """
        return self._curve("cdf", value)

    def sf(self, value: ArrayLike) -> Array:
        """P(X > value), accurate far into the tail."""
        return self._curve("sf", value)

    def icdf(self, value: ArrayLike) -> Array:
        """The inverse of `cdf`. A probability outside [0, 1] gives NaN."""
        return self._curve("icdf", value)

    def isf(self, value: ArrayLike) -> Array:
        """The inverse of `sf`. A probability outside [0, 1] gives NaN."""
        return self._curve("isf", value)


class _OneParameter(ScaleDistribution):
    @classmethod
    def from_quantile(
        cls,
        upper: ArrayLike,
        mass: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The distribution with P(x < ``upper``) = ``mass``.

        >>> round(float(HalfCauchy.from_quantile(10.0, 0.9).cdf(10.0)), 12)
        0.9
        """
        return cls._with_quantile(upper, mass, validate_args, dtype)


class _ScaleOnly(_OneParameter):
    _names = ("scale",)

    scale = parameter("scale", "s, read-only.")

    def __init__(
        self, scale: ArrayLike, validate_args: bool | None = None, *, dtype: DTypeLike | None = None
    ) -> None:
        self._build({"scale": scale}, validate_args, dtype)


class HalfCauchy(_ScaleOnly):
    """The size of a Cauchy variate centred on 0: the usual weak prior for a scale.

    Its density is 2 / (π s (1 + (x/s)²)) on x ≥ 0. Below 0, ``log_prob`` is −inf, with no error.

    Args:
        scale: s, which is also the median. Positive and finite. Its last axis runs over the
            variables, whose names are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if ``scale`` is.

    >>> float(HalfCauchy(2.5).cdf(2.5))
    0.5
    """

    _family = "HalfCauchy"


class HalfNormal(_ScaleOnly):
    """The size of a normal variate centred on 0: a prior for a scale that rules out huge ones.

    Its density is √(2/π) exp(−(x/s)²/2) / s on x ≥ 0.

    Args:
        scale: s, the standard deviation of that normal. Positive and finite. Its last axis runs
            over the variables, whose names are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if ``scale`` is.

    >>> round(float(HalfNormal(2.0).cdf(2.0)), 4)
    0.6827
    """

    _family = "HalfNormal"


class HalfStudentT(ScaleDistribution):
    """The size of a Student-t variate centred on 0: between a half-Cauchy and a half-normal.

    Its density is proportional to (1 + (x/s)²/ν)^(−(ν + 1)/2) on x ≥ 0, and its moments of order ν
    and above are infinite.

    Args:
        df: ν, the degrees of freedom. Positive and finite.
        scale: s, positive and finite. The last axis of both runs over the variables, whose names
            are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> round(float(HalfStudentT(1.0, 2.5).cdf(2.5)), 12)
    0.5
    """

    _family = "HalfStudentT"
    _names = ("df", "scale")

    df = parameter("df", "ν, read-only.")
    scale = parameter("scale", "s, read-only.")

    def __init__(
        self,
        df: ArrayLike,
        scale: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build({"df": df, "scale": scale}, validate_args, dtype)

    @classmethod
    def from_quantile(
        cls,
        upper: ArrayLike,
        mass: ArrayLike,
        validate_args: bool | None = None,
        *,
        df: ArrayLike,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The distribution with ``df`` degrees of freedom and P(x < ``upper``) = ``mass``.

        >>> round(float(HalfStudentT.from_quantile(10.0, 0.9, df=3).cdf(10.0)), 12)
        0.9
        """
        return cls._with_quantile(upper, mass, validate_args, dtype, df=df)


class Exponential(_OneParameter):
    """The exponential distribution: a prior for a scale of which only the mean is known.

    Its density is λ exp(−λx) on x ≥ 0.

    Args:
        rate: λ, which is one over the mean. Positive and finite. Its last axis runs over the
            variables, whose names are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if ``rate`` is.

    >>> float(Exponential(4.0).mean)
    0.25
    """

    _family = "Exponential"
    _names = ("rate",)

    rate = parameter("rate", "λ, read-only.")

    def __init__(
        self, rate: ArrayLike, validate_args: bool | None = None, *, dtype: DTypeLike | None = None
    ) -> None:
        self._build({"rate": rate}, validate_args, dtype)


class LogNormal(ScaleDistribution):
    """A positive x whose logarithm is normal: a prior for a scale known to within a factor.

    Its density is exp(−(ln x − μ)²/(2s²)) / (x s √(2π)) on x > 0.

    Args:
        loc: μ, the mean of ln x, so that the median is exp μ. Finite.
        scale: s, the standard deviation of ln x. Positive and finite. The last axis of both runs
            over the variables, whose names are `labels`.
        validate_args: Has no effect here, since every number has a density.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> float(LogNormal(0.0, 0.5).cdf(1.0))
    0.5
    """

    _family = "LogNormal"
    _names = ("loc", "scale")
    _support = constraints.positive

    loc = parameter("loc", "μ, read-only.")
    scale = parameter("scale", "s, read-only.")

    def __init__(
        self,
        loc: ArrayLike,
        scale: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build({"loc": loc, "scale": scale}, validate_args, dtype)

    def _stray_argument(self) -> str:
        return ": LogNormal takes only the mean and the standard deviation of ln x"


class KnownScales(ScaleDistribution):
    """A point mass at its parameter. A covariance shows its users only that array."""

    _family = "known standard deviations"
    _names = ("scale_prior",)

    def __init__(self, sigma: ArrayLike, *, dtype: DTypeLike | None = None) -> None:
        self._build({"scale_prior": sigma}, None, dtype)

    def _like(self, *parameters: ArrayLike, dtype: DTypeLike | None = None) -> KnownScales:
        return KnownScales(parameters[0], dtype=dtype)

    @classmethod
    def of(cls, argument: Any) -> KnownScales:
        """A lone number is refused, since it could as well be meant as the scale of a prior."""
        if not isinstance(argument, list | tuple) and not np.shape(argument):
            raise TypeError(
                f"scale_prior is {argument!r}, but must be an elliptope distribution of one "
                "positive number, such as HalfNormal(1.0) or HalfCauchy(2.5), or an array of known "
                "standard deviations, such as [0.2, 0.3]"
            )
        return cls(argument)
