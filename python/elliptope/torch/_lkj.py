"""What the four LKJ classes share, and the one over correlation matrices.

With rows k = 1, …, d − 1, a = η + (d − 1)/2 and bₖ = a − k/2, every form's density is
exp(c) Π (Lₖₖ²)^(η − 1 + pₖ), where pₖ comes from its Jacobian. In terms of `_gamma_ratio`'s h,

    c = Σ (d − k) (h(bₖ) − ½ ln π)        E ln Lₖₖ² = −h′(b₁) − … − h′(bₖ)
"""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor
from torch.distributions import constraints

from . import _core_draws, _device_draws, _pathwise
from ._constraints import corr_matrix
from ._definite import cholesky, rounded_matrices
from ._distribution import Distribution, require, shown
from ._elementary import infinitesimal, never_negative, positive_or_nan
from ._gamma_ratio import excess_difference, half_step, half_step_slope
from ._matrices import gram, identity, split_rows
from ._tensors import as_value, cast, moved, off_host, parameter, result_dtype, wide

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import ArrayLike
    from ._core_draws import Seed


class LKJFamily(Distribution):
    """The part of each form that depends on η."""

    arg_constraints = _checked_constraints = {"concentration": constraints.positive}  # noqa: RUF012
    has_rsample = True
    #: pₖ is the first of these, plus the second for each row below row k.
    _jacobian_powers: ClassVar[tuple[float, float]]

    def __init__(
        self, dim: int, concentration: Tensor | ArrayLike = 1.0, validate_args: bool | None = None
    ) -> None:
        self.concentration = parameter("concentration", concentration)
        self._init_matrices(dim, self.concentration.shape, validate_args)

    def _init_matrices(self, dim: int, batch_shape: torch.Size, validate_args: bool | None) -> None:
        self.dim = operator.index(dim)
        if self.dim < 2:
            raise ValueError(f"dim is {dim}, but must be at least 2")
        self._init_shapes(batch_shape, torch.Size((self.dim, self.dim)), validate_args)
        if self._validate_args:
            require(self.concentration > 0, "concentration", self.concentration, "be positive")

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        new = self._get_checked_instance(LKJFamily, _instance)
        new.dim, new._validate_args = self.dim, self._validate_args
        new._batch_shape, new._event_shape = torch.Size(batch_shape), self.event_shape
        new.concentration = self.concentration.expand(self.batch_shape).expand(new.batch_shape)
        return new

    @property
    def _device(self) -> torch.device:
        return self.concentration.device

    @property
    def _dtype(self) -> torch.dtype:
        return self.concentration.dtype

    @property
    def _eta(self) -> Tensor:
        return moved(self.concentration, self._device)

    def _factors(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        """Factors of correlation matrices, in the working dtype."""
        if seed is None:
            shape = self._extended_shape(sample_shape)
            return _device_draws.correlation_factors(self._eta, self._dtype, shape)
        return self._from_core("LKJCholesky", sample_shape, seed)

    def _from_core(
        self, family: str, sample_shape: torch.Size, seed: Seed, **prior: Tensor
    ) -> Tensor:
        parameters = {"concentration": self._eta, **prior}
        return _core_draws.draw(family, parameters, self._dtype, self, sample_shape, seed)

    def _value(self, value: Tensor | ArrayLike) -> Tensor:
        matrices = as_value(value, self._device)
        if self._validate_args:
            self._validate_sample(matrices)
        elif matrices.shape[-2:] != self.event_shape:
            raise RuntimeError(f"value has shape {tuple(matrices.shape)}, but dim is {self.dim}")
        return matrices

    def _rows(self, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
        """η in float64 with a last axis for the rows, and the number of rows below each."""
        eta = positive_or_nan(wide(moved(self.concentration, device or self._device))).unsqueeze(-1)
        return eta, torch.arange(self.dim - 2, -1, -1, dtype=eta.dtype, device=eta.device)

    def _log_normalizer(self, eta: Tensor, below: Tensor) -> Tensor:
        steps = (below + 1) * half_step(eta.add(below, alpha=0.5))
        return steps.sum(-1) - self.dim * (self.dim - 1) / 4 * math.log(math.pi)

    def _log_density(self, log_diagonal: Tensor) -> Tensor:
        """The part that does not involve σ, in float64, from ln Lₖₖ for k = 1, …, d − 1."""
        (eta, below), (last, slope) = self._rows(log_diagonal.device), self._jacobian_powers
        powers = cast(eta.add(below, alpha=slope) + (last - 1), log_diagonal.dtype)
        half = wide((powers * log_diagonal).sum(-1))
        return self._log_normalizer(eta, below).add(half, alpha=2)

    def _entropy(self) -> Tensor:
        """−E `_log_density`. h′(bₖ) is in row k and those below, with the mean of their powers."""
        (eta, below), (last, slope) = self._rows(), self._jacobian_powers
        terms = half_step_slope(eta + below / 2, eta + (below * slope / 2 + (last - 1)))
        return ((below + 1) * terms).sum(-1) - self._log_normalizer(eta, below)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return cast(self._entropy(), self._dtype)

    def _divergence(self, other: Any) -> Tensor:
        """KL in float64, which is the same for every form."""
        if self.dim != other.dim:
            raise ValueError(f"p has dim {self.dim}, but q has dim {other.dim}")
        device = off_host(self._device, other._device)
        (eta, below), (other_eta, _) = self._rows(device), other._rows(device)
        b = eta + below / 2
        rise = half_step(other_eta + below / 2) - half_step(b)
        return never_negative(((below + 1) * (half_step_slope(b, other_eta - eta) - rise)).sum(-1))

    def _correlation_stddev(self) -> Tensor:
        """√(1/2a), for any correlation and any entry below L's diagonal, with two axes of 1."""
        a = self._rows()[0].unsqueeze(-1) + (self.dim - 1) / 2
        return math.sqrt(0.5) * a.rsqrt()

    def _factor_moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of each entry of L.

        E Lₖₖ² = bₖ/a, and E Lₖₖ is the root of that times exp(e(bₖ) − e(a)).
        """
        eta, below = self._rows()
        limits, half_k = torch.finfo(eta.dtype), (self.dim - 1 - below) / 2
        # Above this η the spread falls as 1/η, and below this b, exp e(b) falls as √b.
        moderate = eta.clamp(max=limits.max ** (1 / 3))
        b = moderate + below / 2
        floored = b.clamp(min=limits.tiny**0.5)
        root, excess = b.sqrt() * (b + half_k).rsqrt(), excess_difference(floored, half_k)
        mean = root * (excess.exp() * (b.sqrt() / floored.sqrt()))
        spread = root * torch.expm1(2 * excess).neg().sqrt() * (moderate / eta)
        pad = torch.nn.functional.pad
        mean, spread = pad(mean, (1, 0), value=1.0).diag_embed(), pad(spread, (1, 0)).diag_embed()
        return mean, spread + self._correlation_stddev().expand_as(spread).tril(-1)

    def _stddev(self) -> Tensor:
        raise NotImplementedError

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each entry."""
        return self._entrywise(self._stddev())

    @property
    def variance(self) -> Tensor:
        """The variance of each entry."""
        return self._entrywise(self._stddev().square())

    @property
    def mode(self) -> Tensor:
        """The identity if η > 1, and otherwise NaN."""
        unit = torch.eye(self.dim, dtype=self._dtype, device=self._device)
        return self._entrywise(torch.where(self.concentration[..., None, None] > 1, unit, math.nan))

    def _entrywise(self, statistic: Tensor) -> Tensor:
        return cast(statistic, self._dtype).expand(self._extended_shape()).contiguous()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._shown())})"

    def _shown(self) -> list[str]:
        return [f"dim: {self.dim}", f"concentration: {shown(self.concentration)}"]


class LKJ(LKJFamily):
    """`elliptope.LKJ` on tensors: correlation matrices."""

    support = corr_matrix
    _jacobian_powers = (0.0, 0.0)

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        if seed is None:
            return self._product(self._factors(sample_shape, None))
        draws = self._from_core("LKJ", sample_shape, seed)
        return draws if draws.dtype == self._dtype else rounded_matrices(draws, self._dtype)

    def _rsample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        factors = _pathwise.following(self.concentration, self._factors(sample_shape, seed))
        if seed is None:
            return self._product(factors)
        return self._sample(sample_shape, seed) + cast(infinitesimal(gram(factors)), self._dtype)

    def _product(self, factors: Tensor) -> Tensor:
        product = gram(factors)
        unit = identity(product)
        return rounded_matrices(product * (1 - unit) + unit, self._dtype)

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-density of each matrix, which is −inf if it is not positive definite."""
        factor, inside = cholesky(self._value(value))
        log_prob = self._log_density(split_rows(factor)[1][..., 1:])
        return cast(log_prob.masked_fill(~inside, -math.inf), result_dtype(self._dtype, value))

    @property
    def mean(self) -> Tensor:
        """The identity."""
        return self._entrywise(torch.eye(self.dim, device=self._device))

    def _stddev(self) -> Tensor:
        stddev = self._correlation_stddev()
        return stddev * (1 - torch.eye(self.dim, dtype=stddev.dtype, device=stddev.device))


def divergence(p: LKJFamily, q: LKJFamily) -> Tensor:
    """KL between two distributions of one form."""
    return cast(p._divergence(q), torch.promote_types(p._dtype, q._dtype))
