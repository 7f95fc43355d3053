"""Registers the divergences with ``torch.distributions.kl_divergence``.

A class that PyTorch also has may be paired with PyTorch's, on either side.
"""

from typing import Any

from torch import Tensor, distributions

from . import _lkj, categorical, half_cauchy
from ._covariance import LKJCholeskyCov, LKJCov
from .categorical import Categorical
from .half_cauchy import HalfCauchy
from .lkj_cholesky import LKJCholesky
from .one_hot_categorical import OneHotCategorical


def _as_categorical(dist: Any) -> Categorical:
    dist = getattr(dist, "_categorical", dist)
    if isinstance(dist, Categorical):
        return dist
    # PyTorch clamps the logits that it makes from probs, and probs made from logits underflow.
    if "probs" in dist.__dict__ and dist._param is dist.probs:
        return Categorical(probs=dist.probs, validate_args=False)
    return Categorical(logits=dist.logits, validate_args=False)


def _between_choices(p: Any, q: Any) -> Tensor:
    return categorical.divergence(_as_categorical(p), _as_categorical(q))


def _between_factors(p: Any, q: Any) -> Tensor:
    p, q = (LKJCholesky(dist.dim, dist.concentration, validate_args=False) for dist in (p, q))
    return _lkj.divergence(p, q)


def _register() -> None:
    register: Any = distributions.register_kl
    for cls in (_lkj.LKJ, LKJCholeskyCov, LKJCov):
        register(cls, cls)(_lkj.divergence)
    for ours, divergence in (
        (HalfCauchy, half_cauchy.divergence),
        (LKJCholesky, _between_factors),
        (Categorical, _between_choices),
        (OneHotCategorical, _between_choices),
    ):
        theirs = getattr(distributions, ours.__name__)
        for pair in ((ours, ours), (ours, theirs), (theirs, ours)):
            register(*pair)(divergence)


_register()
