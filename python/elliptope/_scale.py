"""What the laws of one positive number share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from . import _beliefs, _labels, constraints
from ._bijector import Unconstrainable
from ._core import Family, can_read, in_default_float_mode
from ._distribution import _own_class, validates
from ._labels import UNLABELLED

if TYPE_CHECKING:
    from ._labels import Axis, Labelling
    from ._types import Array, ArrayLike, DTypeLike


class ScaleDistribution(Unconstrainable):
    """A law of one positive number, which can also be the prior of a covariance's σ.

    The last axis of its batch runs over the variables.
    """

    has_rsample = True
    _support = constraints.nonnegative
    _value_rank = 1

    def _build(
        self, validate_args: bool | None, dtype: DTypeLike | None, parameters: dict[str, ArrayLike]
    ) -> None:
        self._validate = validate_args is None or validates(validate_args, self._stray_argument())
        labelling = UNLABELLED
        for name, value in parameters.items():
            if not can_read(value):
                parameters[name], labelling, _ = _labels.align(name, value, 1, labelling)
        self._core = Family(self._law, parameters, dtype)
        if labelling is not UNLABELLED:
            self._keep_labels(labelling)

    def _stray_argument(self) -> str:
        """What to tell someone who passes a location, as SciPy's laws take."""
        return f": {self._law} takes only {' and '.join(self._names)}, and no location"

    def _parameters(self) -> dict[str, Array]:
        return {name: self._core.parameter(name) for name in self._names}

    def _keep_labels(self, labelling: Labelling, count: int = 0) -> None:
        if labelling is not UNLABELLED:
            self._labelling = labelling.kept(self.batch_shape)

    def _batch_axes(self, labelling: Labelling) -> tuple[Axis, ...]:
        return *labelling.batch, labelling.variables

    def _in_dtype(self, dtype: DTypeLike) -> ScaleDistribution:
        converted: ScaleDistribution = _own_class(self)(**self._parameters(), dtype=dtype)
        converted._labelling = self._labelling
        return converted

    def _reordered(self, order: Array) -> ScaleDistribution:
        def reordered(parameter: Array) -> Array:
            is_shared = parameter.shape[-1:] in ((), (1,))
            return parameter if is_shared else _labels.reordered(parameter, {-1: order})

        parameters = {name: reordered(array) for name, array in self._parameters().items()}
        dist: ScaleDistribution = _own_class(self)(**parameters)
        return dist

    def _curve(self, name: str, value: ArrayLike) -> Array:
        if not can_read(value):
            value = self._aligned(value).array
        return self._core.curve(name, value)

    def cdf(self, value: ArrayLike) -> Array:
        """P(X ≤ value)."""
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


class HalfCauchy(ScaleDistribution):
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

    _law = "HalfCauchy"
    _names = ("scale",)

    def __init__(
        self, scale: ArrayLike, validate_args: bool | None = None, *, dtype: DTypeLike | None = None
    ) -> None:
        self._build(validate_args, dtype, {"scale": scale})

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
        upper, mass, labelling = _beliefs.belief("upper", upper, np.inf, mass, rank=1)
        with np.errstate(over="ignore", under="ignore"):  # The constructor refuses those by name.
            scale = in_default_float_mode(lambda: upper / HalfCauchy(1.0).icdf(mass))
        dist = cls(scale, validate_args, dtype=dtype)
        dist._keep_labels(labelling)
        return dist

    @property
    def scale(self) -> Array:
        """s, read-only."""
        return self._core.parameter("scale")
