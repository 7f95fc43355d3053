"""What a covariance needs to know about the PyTorch distribution of its standard deviations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributions

from ._distribution import require
from ._elementary import growth
from ._tensors import wide
from .half_cauchy import HalfCauchy

if TYPE_CHECKING:
    from collections.abc import Callable

_EULER, _LN_2 = np.euler_gamma, math.log(2)


class CoreLaw(NamedTuple):
    """A law that the core can draw σ from. Its class and parameters have PyTorch's names."""

    parameters: tuple[str, ...]
    #: From the prior and its draws to the same draws, with their pathwise gradients.
    follow: Callable[[Any, Tensor], Tensor]


def _follow_log_normal(prior: Any, sigma: Tensor) -> Tensor:
    """ln σ = loc + scale · z, with z held still."""
    loc = prior.loc.detach()
    return sigma * torch.exp((prior.loc - loc) + (sigma.log() - loc) * (growth(prior.scale) - 1))


_CORE_LAWS = {
    distributions.HalfCauchy: CoreLaw(("scale",), lambda prior, sigma: sigma * growth(prior.scale)),
    distributions.HalfNormal: CoreLaw(("scale",), lambda prior, sigma: sigma * growth(prior.scale)),
    distributions.Exponential: CoreLaw(("rate",), lambda prior, sigma: sigma / growth(prior.rate)),
    distributions.LogNormal: CoreLaw(("loc", "scale"), _follow_log_normal),
}

#: E ln σ, which the entropy of a covariance needs.
_MEAN_LOGS: dict[type, Callable[[Any], Tensor]] = {
    distributions.HalfCauchy: lambda prior: wide(prior.scale).log(),
    distributions.HalfNormal: lambda prior: wide(prior.scale).log() - (_EULER + _LN_2) / 2,
    distributions.Exponential: lambda prior: -wide(prior.rate).log() - _EULER,
    distributions.Gamma: lambda prior: wide(prior.concentration).digamma() - wide(prior.rate).log(),
    distributions.LogNormal: lambda prior: wide(prior.loc),
}


def has_law(prior: distributions.Distribution, cls: Any) -> bool:
    """Whether the prior is of this class, and not of a subclass that has another density."""
    return isinstance(prior, cls) and type(prior).log_prob in (cls.log_prob, HalfCauchy.log_prob)


def core_law(prior: distributions.Distribution) -> tuple[dict[str, Tensor], CoreLaw] | None:
    """The prior's parameters as the core's operator names them, if the core has its law."""
    for cls, law in _CORE_LAWS.items():
        if has_law(prior, cls):
            return {f"{cls.__name__}.{name}": getattr(prior, name) for name in law.parameters}, law
    return None


def mean_log(prior: distributions.Distribution) -> Tensor:
    """E ln σ."""
    for cls, formula in _MEAN_LOGS.items():
        if has_law(prior, cls):
            return formula(prior)
    raise NotImplementedError(f"the entropy has no closed form here under {type(prior).__name__}")


def accurate(prior: distributions.Distribution) -> distributions.Distribution:
    """The prior, or for PyTorch's half-Cauchy the class that keeps its tails."""
    if has_law(prior, distributions.HalfCauchy):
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
