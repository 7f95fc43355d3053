"""Registers the divergences with ``torch.distributions.kl_divergence``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, distributions

from ._autograd import run
from ._categorical import Categorical, OneHotCategorical
from ._distribution import Distribution
from ._half_cauchy import HalfCauchy
from ._lkj import LKJ, LKJCholesky, LKJCholeskyCov, LKJCov
from ._tensors import float_dtype

if TYPE_CHECKING:
    from .._types import Array
    from ._autograd import Pullback


def _divergence(p: Distribution, q: Distribution) -> Tensor:
    p_tensors, q_tensors = p._tensors(), q._tensors()
    p_dtype, q_dtype, split = float_dtype(p_tensors), float_dtype(q_tensors), len(p_tensors)
    names = p._names + q._names

    def operation(*parameters: Array) -> tuple[Array, Pullback]:
        first = p._family(p_dtype, *parameters[:split])
        second = q._family(q_dtype, *parameters[split:])

        def pullback(position: int, cotangent: Array) -> Array:
            if position < split:
                return first.vjp("kl_to", second, names[position], cotangent)
            return second.vjp("kl_from", first, names[position], cotangent)

        return first.kl(second), pullback

    dtype = p_dtype if p_dtype is q_dtype else torch.promote_types(p_dtype, q_dtype)
    return run(operation, p_tensors + q_tensors, dtype)


def _ours(dist: Any) -> Distribution:
    """A distribution of PyTorch's as our class of the same name."""
    if isinstance(dist, Distribution):
        return dist
    if isinstance(dist, distributions.HalfCauchy):
        return HalfCauchy(dist.scale, validate_args=False)
    if isinstance(dist, distributions.LKJCholesky):
        return LKJCholesky(dist.dim, dist.concentration, validate_args=False)
    cls = Categorical if isinstance(dist, distributions.Categorical) else OneHotCategorical
    # PyTorch clamps the logits that it makes from probs, and probs made from logits underflow.
    name = "probs" if dist._param is dist.probs else "logits"
    return cls(**{name: dist._param}, validate_args=False)


def _mixed_divergence(p: Any, q: Any) -> Tensor:
    return _divergence(_ours(p), _ours(q))


def _register() -> None:
    register: Any = distributions.register_kl
    shared = (HalfCauchy, LKJCholesky, Categorical, OneHotCategorical)
    for cls in (*shared, LKJ, LKJCholeskyCov, LKJCov):
        register(cls, cls)(_divergence)
    for cls in shared:
        namesake = getattr(distributions, cls.__name__)
        register(cls, namesake)(_mixed_divergence)
        register(namesake, cls)(_mixed_divergence)


_register()
