"""LKJ correlations scaled by independent standard deviations σ."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, distributions
from torch.distributions import constraints

from . import _pathwise, _scale_priors
from ._constraints import positive_definite
from ._definite import cholesky, rounded_matrices
from ._elementary import infinitesimal
from ._kl_dispatch import kl_divergence
from ._lkj import LKJFamily
from ._matrices import diagonal, gram, identity, is_cholesky_factor, split_rows
from ._tensors import (
    cast,
    joint_batch_shape,
    least,
    moved,
    off_host,
    parameter,
    result_dtype,
    rounded,
    wide,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import ArrayLike
    from ._core_draws import Seed


class _Covariance(LKJFamily):
    """The density is `LKJFamily`'s times Π prior(σₖ) / Jacobian(σₖ)."""

    #: The name of the NumPy class.
    _family: ClassVar[str]

    def __init__(
        self,
        dim: int,
        concentration: Tensor | ArrayLike,
        scale_prior: distributions.Distribution,
        validate_args: bool | None = None,
    ) -> None:
        _scale_priors.check_type(scale_prior)
        self.scale_prior, beside = scale_prior, _scale_priors.some_parameter(scale_prior)
        self.concentration = parameter("concentration", concentration, beside)
        *prior_batch, variables = scale_prior.batch_shape or (1,)
        if variables not in (1, dim):
            raise ValueError(f"scale_prior has {variables} variables, but dim is {dim}")
        shape = joint_batch_shape(self.concentration.shape, "scale_prior", torch.Size(prior_batch))
        self._init_matrices(dim, shape, validate_args)
        if not scale_prior.has_rsample:
            self.has_rsample = False
        if self._validate_args:
            _scale_priors.check_positive(scale_prior)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        new = super().expand(batch_shape, self._get_checked_instance(_Covariance, _instance))
        new.scale_prior, new.has_rsample = self.scale_prior, self.has_rsample
        return new

    @property
    def _device(self) -> torch.device:
        own, other = self.concentration.device, _scale_priors.some_parameter(self.scale_prior)
        return own if other is None else off_host(own, other.device)

    @property
    def _dtype(self) -> torch.dtype:
        eta, other = self.concentration, _scale_priors.some_parameter(self.scale_prior)
        if other is None or (eta.ndim and not other.ndim):
            return eta.dtype
        return other.dtype if other.ndim and not eta.ndim else result_dtype(eta.dtype, other)

    def _assemble(self, sigma: Tensor, factors: Tensor) -> Tensor:
        """A value, in float64."""
        raise NotImplementedError

    def _rounded(self, draws: Tensor) -> Tensor:
        """Draws in the distribution's dtype, and in the support."""
        raise NotImplementedError

    def _sigma(self, draws: Tensor) -> Tensor:
        """The standard deviations of draws, in float64."""
        raise NotImplementedError

    def _factor(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """diag(σ) L, or the identity for a value outside the support, and which are inside."""
        raise NotImplementedError

    def _log_jacobian(self, log_sigma: Tensor) -> Tensor:
        """Each σₖ's part. It is linear, so it also gives the mean from E ln σ."""
        raise NotImplementedError

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        if seed is not None and (prior := self._core_parameters(seed)):
            draws = self._from_core(self._family, sample_shape, seed, **prior)
            return draws if draws.dtype == self._dtype else self._rounded(draws)
        sigma = moved(self._row_priors().sample(sample_shape), self._device)
        return self._rounded(self._assemble(sigma, self._factors(sample_shape, seed)))

    def _rsample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        factors = _pathwise.following(self._eta, self._factors(sample_shape, seed))
        if seed is not None and self._core_parameters(seed):
            # With one seed, every form of the core is made from the same factors.
            draws = self._sample(sample_shape, seed)
            sigma = self._formula(_scale_priors.PATHWISE, "gradient", self._sigma(draws))
            return draws + cast(infinitesimal(self._assemble(sigma, factors)), draws.dtype)
        sigma = moved(self._row_priors().rsample(sample_shape), self._device)
        return self._rounded(self._assemble(sigma, factors))

    def _core_parameters(self, seed: Seed) -> dict[str, Tensor] | None:
        parameters = _scale_priors.core_parameters(self.scale_prior)
        if parameters is None and seed.explicit:
            raise NotImplementedError(
                f"rng cannot seed a scale_prior of class {type(self.scale_prior).__name__}, which "
                "the core lacks: leave rng out, and use torch.manual_seed"
            )
        return parameters

    def _row_priors(self) -> distributions.Distribution:
        prior = _scale_priors.accurate(self.scale_prior)
        return prior.expand(torch.Size((*self.batch_shape, self.dim)))  # type: ignore[no-any-return]

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-density of each value, which is −inf if it is not positive definite."""
        factor, inside = self._factor(self._value(value))
        log_sigma, log_diagonal = split_rows(factor)
        prior, sigma = _scale_priors.accurate(self.scale_prior), _finite(log_sigma.exp())
        of_scales = (prior.log_prob(sigma) - self._log_jacobian(log_sigma)).sum(-1)
        inside = inside & prior.support.check(sigma).all(-1)  # type: ignore[union-attr]
        log_prob = self._log_density(log_diagonal[..., 1:]) + of_scales
        return cast(log_prob.masked_fill(~inside, -math.inf), result_dtype(self._dtype, value))

    def _entropy(self) -> Tensor:
        jacobian = self._log_jacobian(self._formula(_scale_priors.MEAN_LOG, "entropy"))
        return super()._entropy() + (self._per_row(self.scale_prior.entropy()) + jacobian).sum(-1)

    def _divergence(self, other: Any) -> Tensor:
        priors = (_scale_priors.accurate(dist.scale_prior) for dist in (self, other))
        of_factors, of_scales = super()._divergence(other), self._per_row(kl_divergence(*priors))
        return of_factors + moved(of_scales, of_factors.device).sum(-1)

    def _per_row(self, statistic: Tensor) -> Tensor:
        """A statistic of the prior, in float64, with a last axis of length d."""
        statistic = moved(statistic, off_host(statistic.device, self._device))
        return wide(statistic).expand(*statistic.shape[:-1], self.dim)

    def _formula(self, formulas: _scale_priors.Formulas, result: str, *arguments: Tensor) -> Any:
        """The prior's entry of a table for each row, without which there is no such result."""
        prior = self.scale_prior
        for cls, formula in formulas.items():
            if _scale_priors.counts_as(prior, cls):
                named = {name: self._per_row(getattr(prior, name)) for name in cls.arg_constraints}
                return formula(*arguments, **named)
        name = type(prior).__name__
        raise NotImplementedError(f"the {result} has no closed form here under {name}")

    def _scale_moments(self) -> tuple[Tensor, Tensor]:
        """The mean and variance of each σₖ, as columns."""
        mean, variance = self.scale_prior.mean, self.scale_prior.variance
        return self._per_row(mean).unsqueeze(-1), self._per_row(variance).unsqueeze(-1)

    @property
    def mode(self) -> Tensor:
        """Diagonal under a log-normal prior, or NaN where the density has no maximum."""
        # The Jacobian divides the prior of each σₖ by a power of it.
        ones = wide(torch.ones(self.dim, device=self._device))
        powers = self._log_jacobian(ones) - self._log_jacobian(0 * ones)
        mode = self._assemble(self._formula(_scale_priors.MODE, "mode", powers), identity(ones))
        has_mode = self._eta[..., None, None] > 1 - self._jacobian_powers[0]
        return self._entrywise(torch.where(has_mode, mode, math.nan))

    def _shown(self) -> list[str]:
        return [*super()._shown(), f"scale_prior: {self.scale_prior}"]


def _finite(sigma: Tensor) -> Tensor:
    """Rounding may carry the largest σ past the largest number."""
    return sigma.clamp(max=torch.finfo(sigma.dtype).max)


class LKJCholeskyCov(_Covariance):
    """`elliptope.LKJCholeskyCov` on tensors: Cholesky factors of covariance matrices.

    ``scale_prior`` is any PyTorch distribution of one positive number, with a batch shape that
    broadcasts to ``(..., dim)``. Gradients reach its parameters.
    """

    support = constraints.lower_cholesky
    _family = "LKJCholeskyCov"
    _jacobian_powers = (0.5, 0.5)

    def _in_support(self, value: Tensor) -> Tensor:
        # PyTorch's check cannot take an empty batch.
        return is_cholesky_factor(value)

    def _assemble(self, sigma: Tensor, factors: Tensor) -> Tensor:
        return _finite(wide(sigma)).unsqueeze(-1) * wide(factors)

    def _rounded(self, draws: Tensor) -> Tensor:
        draws = rounded(draws, self._dtype)
        return draws.diagonal_scatter(diagonal(draws).clamp(min=least(self._dtype)), 0, -2, -1)

    def _sigma(self, draws: Tensor) -> Tensor:
        return _finite(split_rows(draws)[0].exp())

    def _factor(self, value: Tensor) -> tuple[Tensor, Tensor]:
        outside = (diagonal(value) <= 0).any(-1)
        return torch.where(outside[..., None, None], identity(value), value), ~outside

    def _log_jacobian(self, log_sigma: Tensor) -> Tensor:
        return torch.arange(self.dim, device=log_sigma.device) * log_sigma

    @property
    def mean(self) -> Tensor:
        """The mean of each entry: NaN below the diagonal if σ has no finite mean."""
        return self._entrywise((self._scale_moments()[0] * self._factor_moments()[0]).tril())

    def _stddev(self) -> Tensor:
        # Var σL = Var σ · E L² + (E σ)² · Var L, where L₀₀ and the entries above are constants.
        (mean, variance), (centre, spread) = self._scale_moments(), self._factor_moments()
        of_sigma = variance * (spread.square() + centre.square())
        total = of_sigma + torch.where(spread == 0, 0.0, mean * spread).square()
        above = torch.ones_like(total, dtype=torch.bool).triu(1)
        return total.masked_fill(above, 1.0).sqrt().tril()


class LKJCov(_Covariance):
    """`elliptope.LKJCov` on tensors: covariance matrices, with the arguments of the factor form."""

    support = positive_definite
    _family = "LKJCov"
    _jacobian_powers = (0.0, 0.0)

    def _assemble(self, sigma: Tensor, factors: Tensor) -> Tensor:
        sigma = wide(sigma)
        limits = torch.finfo(sigma.dtype)
        sigma = sigma.clamp(math.sqrt(limits.tiny), math.sqrt(limits.max / 2))
        return gram(sigma.unsqueeze(-1) * wide(factors))

    def _rounded(self, draws: Tensor) -> Tensor:
        return rounded_matrices(draws, self._dtype)

    def _sigma(self, draws: Tensor) -> Tensor:
        return wide(diagonal(draws)).sqrt()

    def _factor(self, value: Tensor) -> tuple[Tensor, Tensor]:
        return cholesky(value)

    def _log_jacobian(self, log_sigma: Tensor) -> Tensor:
        return self.dim * log_sigma + math.log(2)

    @property
    def mean(self) -> Tensor:
        """The mean of each entry: NaN off the diagonal if σ has no finite mean."""
        mean, variance = self._scale_moments()
        is_diagonal = torch.eye(self.dim, dtype=torch.bool, device=mean.device)
        return self._entrywise(torch.where(is_diagonal, variance + mean * mean, 0 * mean * mean.mT))

    def _stddev(self) -> Tensor:
        # Var σᵢσⱼRᵢⱼ = E σᵢ² · E σⱼ² · Var Rᵢⱼ off the diagonal, since E Rᵢⱼ is 0.
        rms, of_square = self._formula(_scale_priors.SQUARE_MOMENTS, "variance")
        off_diagonal = rms.unsqueeze(-1) * rms.unsqueeze(-2) * self._correlation_stddev()
        return torch.where(identity(rms).bool(), of_square.unsqueeze(-1), off_diagonal)
