"""A choice among categories, as a vector with a single 1."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, distributions

from . import _core_draws
from ._distribution import Distribution
from ._elementary import infinitesimal
from ._tensors import as_value, cast, wide, working
from .categorical import NEGLIGIBLE, Categorical

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import ArrayLike
    from ._core_draws import Seed

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(Distribution, distributions.OneHotCategorical):
    """`elliptope.OneHotCategorical` on tensors: float vectors with a single 1.

    As in PyTorch, ``log_prob`` is that of a value's argmax, so it has no gradient by the value, and
    validation refuses a value that is not one-hot.
    """

    _categorical: Categorical
    _checked_constraints = distributions.OneHotCategorical.arg_constraints

    def __init__(
        self,
        probs: Tensor | ArrayLike | None = None,
        logits: Tensor | ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        self._init_shapes(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        return super().expand(batch_shape, self._get_checked_instance(OneHotCategorical, _instance))

    @property
    def normalized_logits(self) -> Tensor:
        """``logits``, with −inf for a probability of 0, as in the NumPy class."""
        return self._categorical.normalized_logits

    @property
    def _device(self) -> torch.device:
        return self._param.device

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        dtype = self._param.dtype
        if seed is None:
            labels = self._categorical._sample(sample_shape, None).unsqueeze(-1)
            return (labels == torch.arange(self.event_shape[0], device=labels.device)).to(dtype)
        weights = self._categorical._weights(seed)
        draws = _core_draws.draw("OneHotCategorical", weights, dtype, self, sample_shape, seed)
        return cast(draws, dtype)

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-probability of each value."""
        vectors = as_value(value, self._device)
        if self._validate_args:
            self._validate_sample(vectors)
        return self._categorical._log_prob(vectors.detach().max(-1).indices)

    def _in_support(self, value: Tensor) -> Tensor:
        return (value.amax(-1) == 1) & (value.bool().sum(-1, dtype=torch.int32) == 1)

    @property
    def variance(self) -> Tensor:
        """p(1 − p), with its digits even where p is all but 1."""
        probs = working(self.probs)
        # 1 − p cancels only for the likeliest category, where it is the sum of the others.
        likeliest = probs.argmax(-1, keepdim=True)
        rest = probs.scatter(-1, likeliest, 0.0).sum(-1, keepdim=True)
        return cast(probs * (1 - probs).scatter(-1, likeliest, rest), self._param.dtype)

    @property
    def stddev(self) -> Tensor:
        """The root of `variance`, in logarithms so that it is right where that underflows."""
        logits = torch.threshold(wide(self.logits), NEGLIGIBLE, NEGLIGIBLE)
        likeliest = logits.argmax(-1, keepdim=True)
        others = logits.scatter(-1, likeliest, NEGLIGIBLE)
        rest = others.logsumexp(-1, keepdim=True)
        log_variance = logits + others.exp().neg().log1p().scatter(-1, likeliest, rest)
        return cast((log_variance / 2).exp(), self._param.dtype)


class OneHotCategoricalStraightThrough(
    OneHotCategorical, distributions.OneHotCategoricalStraightThrough
):
    """One-hot draws whose ``rsample`` has the gradient of ``probs``, which is a biased one."""

    def _rsample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        return self._sample(sample_shape, seed) + infinitesimal(self.probs)
