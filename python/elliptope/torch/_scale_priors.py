"""What a covariance needs to know about the PyTorch distribution of its standard deviations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, distributions

from ._distribution import require
from ._elementary import growth, infinitesimal
from ._tensors import held
from .half_cauchy import HalfCauchy

if TYPE_CHECKING:
    from collections.abc import Callable

    #: For each class, a function that takes its parameters by name.
    Formulas = dict[Any, Callable[..., Any]]

_EULER, _LN_2 = np.euler_gamma, math.log(2)


def _follow_log_normal(sigma: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    """ln σ = loc + scale · z, with z held still."""
    return sigma * torch.exp(infinitesimal(loc) + (sigma.log() - held(loc)) * (growth(scale) - 1))


#: Draws of σ with their pathwise gradients, for each prior that the core can draw from.
PATHWISE: Formulas = {
    distributions.HalfCauchy: lambda sigma, scale: sigma * growth(scale),
    distributions.HalfNormal: lambda sigma, scale: sigma * growth(scale),
    distributions.Exponential: lambda sigma, rate: sigma / growth(rate),
    distributions.LogNormal: _follow_log_normal,
}

#: Where the density over a power of σ peaks, or NaN if it is largest as σ nears 0.
MODE: Formulas = {
    distributions.HalfCauchy: lambda power, scale: torch.full_like(scale, math.nan),
    distributions.HalfNormal: lambda power, scale: torch.full_like(scale, math.nan),
    distributions.Exponential: lambda power, rate: torch.full_like(rate, math.nan),
    distributions.LogNormal: lambda power, loc, scale: torch.exp(loc - (power + 1) * scale**2),
}

#: E ln σ.
MEAN_LOG: Formulas = {
    distributions.HalfCauchy: lambda scale: scale.log(),
    distributions.HalfNormal: lambda scale: scale.log() - (_EULER + _LN_2) / 2,
    distributions.Exponential: lambda rate: -rate.log() - _EULER,
    distributions.Gamma: lambda concentration, rate: concentration.digamma() - rate.log(),
    distributions.LogNormal: lambda loc, scale: loc,
}

#: √(E σ²), and the standard deviation of σ².
SQUARE_MOMENTS: Formulas = {
    distributions.HalfCauchy: lambda scale: (torch.full_like(scale, math.inf),) * 2,
    distributions.HalfNormal: lambda scale: (scale, math.sqrt(2) * scale**2),
    distributions.Exponential: lambda rate: (math.sqrt(2) / rate, math.sqrt(20) / rate**2),
    distributions.LogNormal: lambda loc, scale: (
        torch.exp(loc + scale**2),
        torch.exp(2 * loc + 4 * scale**2) * torch.expm1(-4 * scale**2).neg().sqrt(),
    ),
}


def counts_as(prior: distributions.Distribution, cls: Any) -> bool:
    """Whether the prior is of this class, and not of a subclass that has another density."""
    return isinstance(prior, cls) and type(prior).log_prob in (cls.log_prob, HalfCauchy.log_prob)


def core_parameters(prior: distributions.Distribution) -> dict[str, Tensor] | None:
    """The prior's parameters as the core's operator names them, if the core can draw from it."""
    for cls in PATHWISE:
        if counts_as(prior, cls):
            return {f"{cls.__name__}.{name}": getattr(prior, name) for name in cls.arg_constraints}
    return None


def accurate(prior: distributions.Distribution) -> distributions.Distribution:
    """The prior, or for PyTorch's half-Cauchy the class that keeps its tails."""
    if counts_as(prior, distributions.HalfCauchy):
        return HalfCauchy(prior.scale, validate_args=False)  # type: ignore[attr-defined]
    return prior


def some_parameter(prior: Any) -> Tensor | None:
    """A tensor with the prior's dtype and device, which a distribution has no attribute for."""
    for name in ("base_dist", "component_distribution"):
        if hasattr(prior, name):
            return some_parameter(getattr(prior, name))
    try:
        members = [getattr(prior, name) for name in prior.arg_constraints]
    except NotImplementedError:
        return None
    tensors = [x for x in members if isinstance(x, Tensor) and x.is_floating_point()]
    return tensors[0] if tensors else None


def check_type(prior: Any) -> None:
    """Refuse what is not a distribution of one continuous number."""
    if not isinstance(prior, distributions.Distribution) or prior.event_shape:
        raise TypeError(
            f"scale_prior is {prior!r}, but must be a PyTorch distribution of one number"
        )
    try:
        is_discrete = _innermost(prior.support).is_discrete
    except (AttributeError, NotImplementedError):
        raise TypeError(
            f"scale_prior, a {type(prior).__name__}, must declare its support"
        ) from None
    if is_discrete:
        raise TypeError(f"scale_prior is {prior!r}, but must be continuous")


def check_positive(prior: distributions.Distribution) -> None:
    """Refuse a prior that can be negative."""
    lowest = getattr(_innermost(prior.support), "lower_bound", None)
    if lowest is None:
        # A support of all the reals may only mean that the last transform is affine.
        try:
            lowest = prior.icdf(torch.zeros(()))
        except NotImplementedError:
            lowest = -torch.inf
    lowest = torch.as_tensor(lowest)
    require(lowest >= 0, "scale_prior's lower bound", lowest, "be at least 0")


def _innermost(support: Any) -> Any:
    """The support of a mixture's components, or else the support itself."""
    return getattr(support, "base_constraint", support)
