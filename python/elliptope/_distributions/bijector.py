"""Unconstrained coordinates, for optimisers and gradient-based samplers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._core import can_read
from .._data import alignment
from .._data.alignment import UNLABELLED, Labelling
from .._data.axes import BLANK
from .base import Distribution

if TYPE_CHECKING:
    from .._data.alignment import Aligned
    from .._types import Array, ArrayLike


class Bijector:
    """A smooth one-to-one map from vectors x of `size` real numbers onto a support.

    Get one from ``dist.bijector``. Its methods are batched over leading axes.

    For a scale distribution it is ``exp(x[..., 0])``. For a correlation's factor, x holds the
    inverse tanh of the partial correlations in row order, as in PyTorch's
    ``CorrCholeskyTransform``. For a covariance's factor, the d logarithms of σ come before those.
    Variables are in the order of ``dist.labels``.
    """

    def __init__(self, dist: Unconstrainable) -> None:
        if not isinstance(dist, Unconstrainable):
            raise TypeError(f"dist is of type {type(dist).__name__}, which has no bijector")
        self._dist = dist
        self._core = dist._core.bijector()

    @property
    def size(self) -> int:
        """The length of one x."""
        return self._core.size

    def forward(self, x: ArrayLike) -> Array:
        """The value at each x."""
        if not can_read(x):
            x = self._dist._coordinates(x).array
        return self._core.apply("forward", x)

    def inverse(self, value: ArrayLike) -> Array:
        """The x of each value, which must be in the support."""
        if not can_read(value):
            value = self._dist._aligned(value).array
        return self._core.apply("inverse", value)

    def log_det_jacobian(self, x: ArrayLike) -> Array:
        """ln |det ∂value/∂x| over the free entries of the value, finite even if they underflow."""
        if not can_read(x):
            x = self._dist._coordinates(x).array
        return self._core.apply("log_det_jacobian", x)

    def vjp(self, x: ArrayLike, cotangent: ArrayLike) -> Array:
        """The gradient by x of ``(cotangent * forward(x)).sum()``."""
        if not can_read(x) or not can_read(cotangent):
            dist = self._dist
            x, of_x, _ = dist._coordinates(x)
            cotangent, met, _ = alignment.align(
                "cotangent", cotangent, dist._value_rank, dist._labelling
            )
            alignment.agreed(dist._batch_axes(met), of_x.batch[:-1])
        return self._core.vjp(x, cotangent)

    def __repr__(self) -> str:
        return f"{self._dist!r}.bijector"

    def __reduce__(self) -> tuple[type[Bijector], tuple[Unconstrainable]]:
        return Bijector, (self._dist,)


class Unconstrainable(Distribution):
    """A distribution that has a bijector."""

    @property
    def bijector(self) -> Bijector:
        """The map from unconstrained vectors onto the support."""
        return Bijector(self)

    def unconstrained_log_prob_and_grad(
        self, x: ArrayLike, jacobian: bool = True
    ) -> tuple[Array, Array]:
        """The log-density of ``bijector.forward(x)``, and the gradient of each by its x.

        Both are worked out from x in log space, so they stay finite where the value underflows.

        Args:
            x: Shape ``(..., bijector.size)``.
            jacobian: Add the log-Jacobian, as a sampler needs. Leave it out to find a mode.
        """
        if not can_read(x):
            x = self._coordinates(x).array
        return self._core.unconstrained(x, bool(jacobian))

    def _coordinates(self, x: ArrayLike) -> Aligned:
        """Unconstrained vectors. Their batch axes must agree, and their entries go by position."""
        known = self._labelling
        if known is not UNLABELLED:
            known = Labelling((*self._batch_axes(known), BLANK))
        return alignment.align("x", x, 0, known)
