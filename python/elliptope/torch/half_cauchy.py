"""The half-Cauchy distribution."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, distributions

from . import _core_draws, _device_draws
from ._distribution import Distribution, require, shown
from ._elementary import growth, log_cosh, never_negative, positive_or_nan
from ._tensors import (
    as_value,
    cast,
    held,
    parameter,
    result_dtype,
    rounded,
    wide,
    working,
    working_dtype,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import ArrayLike
    from ._core_draws import Seed

__all__ = ["HalfCauchy"]

_RIGHT_ANGLE = math.pi / 2


class HalfCauchy(Distribution, distributions.HalfCauchy):
    """`elliptope.HalfCauchy` on tensors, accurate far into both tails.

    As in PyTorch, validation refuses a negative or NaN value in ``log_prob``, ``cdf`` and ``sf``.
    """

    _checked_constraints = distributions.HalfCauchy.arg_constraints

    def __init__(self, scale: Tensor | ArrayLike, validate_args: bool | None = None) -> None:
        scale = parameter("scale", scale)
        self.base_dist = distributions.Cauchy(0, scale, validate_args=False)
        self.transforms = [distributions.AbsTransform()]
        self._init_shapes(scale.shape, torch.Size(), validate_args)
        if self._validate_args:
            require(scale > 0, "scale", scale, "be positive")

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        return super().expand(batch_shape, self._get_checked_instance(HalfCauchy, _instance))

    @property
    def _device(self) -> torch.device:
        return self.scale.device

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        scale = self.scale
        if seed is None:
            return _device_draws.half_cauchy(scale, self._extended_shape(sample_shape))
        parameters = {"scale": scale}
        draws = _core_draws.draw("HalfCauchy", parameters, scale.dtype, self, sample_shape, seed)
        return rounded(draws, scale.dtype)

    def _rsample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        return self._sample(sample_shape, seed) * growth(self.scale)

    def _operands(self, value: Tensor | ArrayLike) -> tuple[Tensor, Tensor, Tensor]:
        """A validated value x, the scale s, and the larger, over which no square overflows."""
        x = as_value(value, self.scale.device)
        if self._validate_args:
            self._validate_sample(x)
        dtype = working_dtype(result_dtype(self.scale.dtype, x))
        x, s = cast(x, dtype), cast(self.scale, dtype)
        return x, s, torch.maximum(held(x), positive_or_nan(held(s)))

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-density of each value."""
        x, s, larger = self._operands(value)
        larger = larger.clamp(max=torch.finfo(x.dtype).max)
        # ln (2/π) s/(x² + s²)
        log_radius = torch.hypot(x / larger, s / larger).log() + larger.log()
        log_prob = torch.sub(s.log() - math.log(_RIGHT_ANGLE), log_radius, alpha=2)
        if not self._validate_args:
            log_prob = log_prob.masked_fill(x < 0, -math.inf)
        return cast(log_prob, result_dtype(self.scale.dtype, value))

    def cdf(self, value: Tensor | ArrayLike) -> Tensor:
        """P(X ≤ value)."""
        opposite, adjacent = self._legs(value)
        share = torch.atan2(opposite, adjacent) / _RIGHT_ANGLE
        return cast(share, result_dtype(self.scale.dtype, value))

    def sf(self, value: Tensor | ArrayLike) -> Tensor:
        """P(X > value), accurate far into the tail."""
        opposite, adjacent = self._legs(value)
        share = torch.atan2(adjacent, opposite) / _RIGHT_ANGLE
        return cast(share, result_dtype(self.scale.dtype, value))

    def _legs(self, value: Tensor | ArrayLike) -> tuple[Tensor, Tensor]:
        """x and s over the larger of them, since the gradient of ``atan2`` squares both."""
        x, s, larger = self._operands(value)
        largest = torch.finfo(x.dtype).max
        if not self._validate_args:
            x = x.masked_fill(x < 0, 0.0)  # `clamp` may pass no gradient at 0 itself.
        return x.clamp(max=largest) / larger.clamp(max=largest), s / larger

    def icdf(self, prob: Tensor | ArrayLike) -> Tensor:
        """The inverse of `cdf`. A probability outside [0, 1] gives NaN."""
        return self._quantile(prob, upper=False)

    def isf(self, value: Tensor | ArrayLike) -> Tensor:
        """The inverse of `sf`. A probability outside [0, 1] gives NaN."""
        return self._quantile(value, upper=True)

    def _quantile(self, prob: Tensor | ArrayLike, upper: bool) -> Tensor:
        """s tan(πp/2) or s cot(πp/2), with the angle measured from the nearer end."""
        p = wide(as_value(prob, self.scale.device))
        # With a weight of 0 or 1, `lerp` is an exact `where` that has no branch to mispredict.
        is_large = held(p).clamp(0, 1).round()
        tail = torch.lerp(p + 0.0, 1 - p, is_large)  # Adding 0 takes the sign off −0.
        tail = tail.masked_fill(tail < 0, math.nan)
        # A subnormal angle would lose digits. So near 0 it is magnified, as its tangent then is.
        gain = torch.ones_like(tail).masked_fill(tail < torch.finfo(p.dtype).tiny, 2.0**64)
        tangent = torch.tan(tail * gain * _RIGHT_ANGLE)
        rise, run = torch.lerp(tangent, gain, is_large), torch.lerp(gain, tangent, is_large)
        s = positive_or_nan(wide(self.scale))
        quantile = s * run / rise if upper else s * rise / run
        return cast(quantile, result_dtype(self.scale.dtype, prob))

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        entropy = positive_or_nan(working(self.scale)).log() + math.log(2 * math.pi)
        return cast(entropy, self.scale.dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(scale: {shown(self.scale)})"


def divergence(p: distributions.HalfCauchy, q: distributions.HalfCauchy) -> Tensor:
    """ln((s + t)² / 4st), which is 2 ln cosh(½ ln(s/t))."""
    log_ratio = positive_or_nan(wide(p.scale)).log() - positive_or_nan(wide(q.scale)).log()
    kl = never_negative(2 * log_cosh(log_ratio / 2))
    return cast(kl, torch.promote_types(p.scale.dtype, q.scale.dtype))
