"""Differentiable stand-ins for one-hot choices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, distributions
from torch.distributions import relaxed_categorical

from .._data.inputs import broadcastable
from . import _core_draws, _device_draws
from ._constraints import is_one
from ._distribution import Distribution, require
from ._elementary import (
    any_in_row,
    infinitesimal,
    log_softmax,
    positive_or_nan,
    softmax,
    zero_at_masks,
)
from ._tensors import (
    as_value,
    cast,
    held,
    joint_batch_shape,
    least,
    moved,
    parameter,
    result_dtype,
    rounded,
    working,
    working_dtype,
)
from .categorical import Categorical

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import ArrayLike
    from ._core_draws import Seed

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(Distribution, relaxed_categorical.ExpRelaxedCategorical):
    """`elliptope.ExpRelaxedCategorical` on tensors: logarithms of points of the simplex.

    ``temperature`` is one number, or one for each row: (B, 1) or (B,) for logits of shape (B, K).
    As in PyTorch, ``support`` is every real vector.
    """

    _categorical: Categorical
    _checked_constraints = relaxed_categorical.ExpRelaxedCategorical.arg_constraints

    def __init__(
        self,
        temperature: Tensor | ArrayLike,
        probs: Tensor | ArrayLike | None = None,
        logits: Tensor | ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = choice = Categorical(probs, logits, validate_args)
        self.temperature = parameter("temperature", temperature, choice._param)
        tau = self._row_temperature()
        batch_shape = joint_batch_shape(choice.batch_shape, "temperature", tau.shape)
        self._init_shapes(batch_shape, choice.param_shape[-1:], validate_args)
        if self._validate_args:
            require(self.temperature > 0, "temperature", self.temperature, "be positive")

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        new = self._get_checked_instance(ExpRelaxedCategorical, _instance)
        new = super().expand(batch_shape, new)
        tau = self._row_temperature()
        if tau.ndim:
            new.temperature = tau.expand(new.batch_shape).unsqueeze(-1)
        return new

    def _row_temperature(self) -> Tensor:
        """The temperature, in a shape that broadcasts with the batch shape."""
        weights = self._categorical._param
        # Programs anneal by assigning to the attribute, often a Python number.
        tau = moved(parameter("temperature", self.temperature, weights), weights.device)
        if not tau.ndim or tau.shape[-1] != 1 or tau.ndim > weights.ndim:
            return tau
        rows = tau.squeeze(-1)
        if tau.ndim == weights.ndim or tau.numel() == 1:
            return rows
        # With fewer axes than the logits, its last may stand for the categories or for the batch.
        if not broadcastable(rows.shape, weights.shape[:-1]):
            return tau
        if not broadcastable(tau.shape, weights.shape[:-1]):
            return rows
        raise ValueError(
            f"temperature has shape {tuple(tau.shape)}, which is ambiguous beside parameters of "
            f"shape {tuple(weights.shape)}: give it as many axes as they have, the last of length 1"
        )

    @property
    def normalized_logits(self) -> Tensor:
        """``logits``, with −inf for a probability of 0, as in the NumPy class."""
        return self._categorical.normalized_logits

    @property
    def _device(self) -> torch.device:
        return self._categorical._device

    @property
    def _dtype(self) -> torch.dtype:
        """What arithmetic makes of the two parameters: a 0-d temperature has no say."""
        dtype, tau = self._categorical._param.dtype, self.temperature
        return result_dtype(dtype, tau) if isinstance(tau, Tensor) and tau.ndim else dtype

    def _from_core(self, family: str, sample_shape: torch.Size, seed: Seed) -> Tensor:
        parameters = self._categorical._weights(seed, "logits")
        parameters["temperature"] = self._row_temperature()
        draws = _core_draws.draw(family, parameters, self._dtype, self, sample_shape, seed)
        return rounded(draws, self._dtype)

    def _on_device(self, sample_shape: torch.Size) -> Tensor:
        tau = self._row_temperature().unsqueeze(-1)
        shape = self._extended_shape(sample_shape)
        return _device_draws.log_relaxed(self.normalized_logits, tau, shape)

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        if seed is None:
            return rounded(self._on_device(sample_shape), self._dtype)
        return self._from_core("ExpRelaxedCategorical", sample_shape, seed)

    def _rsample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        draws = working(self._sample(sample_shape, seed))
        motion = infinitesimal(zero_at_masks(log_softmax(self._scores(draws))))
        return cast(draws + motion, self._dtype)

    def _scores(self, log_draws: Tensor) -> Tensor:
        """The logarithms of draws, with the derivatives of (logits + Gumbel noise) / τ.

        But for a constant in each row, the noise behind a draw y is τ ln y − logits.
        """
        tau, finite = self._column_temperature(log_draws.dtype), zero_at_masks(log_draws)
        change = infinitesimal(zero_at_masks(cast(self.normalized_logits, log_draws.dtype)))
        drawn_at, masks = held(tau), log_draws - finite
        return (finite + change / drawn_at) * (drawn_at / tau) + masks

    def _column_temperature(self, dtype: torch.dtype) -> Tensor:
        """The temperature, in a shape that broadcasts with the logits."""
        tau = cast(self._row_temperature(), dtype)
        return tau.unsqueeze(-1) if tau.ndim else tau

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-density of each value, over the categories that are not masked."""
        y = as_value(value, self._device)
        if self._validate_args:
            self._validate_sample(y)
            self._validate_logits()
            self._validate_temperature()
        y = cast(y, working_dtype(result_dtype(self._dtype, y)))
        log_prob = self._total(self._terms(zero_at_masks(y)), y.isneginf())
        return cast(log_prob, result_dtype(self._dtype, value))

    def _in_support(self, value: Tensor) -> Tensor:
        peaks = value.amax(-1)
        return peaks == peaks

    def _noise_limit(self) -> float:
        """The core's bound on τ and on a logit's depth. Beyond it, rounding a draw loses the Gumbel
        noise that its density depends on."""
        return 1 / (512 * torch.finfo(working_dtype(self._dtype)).eps)

    def _validate_logits(self) -> None:
        logits = zero_at_masks(self.normalized_logits.detach())
        valid = logits.amin(-1) >= -self._noise_limit()
        require(valid, "logits", logits, "mask a category with -inf, not with a huge number")

    def _validate_temperature(self) -> None:
        tau, limit = self._row_temperature(), self._noise_limit()
        require(
            tau <= limit, "temperature", tau, f"be at most {limit:g}, or draws lose their noise"
        )

    def _terms(self, y: Tensor) -> Tensor:
        """ln softmax(logits − τy), for a y that is not −inf."""
        logits = cast(self.normalized_logits, y.dtype)
        return log_softmax(logits - y * self._column_temperature(y.dtype))

    def _total(self, terms: Tensor, absent: Tensor) -> Tensor:
        """lnΓ(n) + (n − 1) ln τ + the sum of the terms of the n unmasked categories.

        It is −inf unless the masked categories are just those that are ``absent`` from the value.
        """
        masked = terms.isneginf()
        constant = self._log_constant(self._unmasked(masked, terms.dtype))
        impossible = any_in_row(masked ^ absent)
        return zero_at_masks(terms).sum(-1) + constant.masked_fill(impossible, -math.inf)

    def _log_constant(self, n: Tensor) -> Tensor:
        tau = positive_or_nan(cast(self._row_temperature(), n.dtype))
        return n.lgamma() + (n - 1) * tau.log()

    def _unmasked(self, masked: Tensor, dtype: torch.dtype) -> Tensor:
        return self.event_shape[0] - masked.sum(-1, dtype=torch.int32).to(dtype)

    def entropy(self) -> Tensor:
        """n Hₙ₋₁ − lnΓ(n) − (n − 1) ln τ, where H is the harmonic number and n are unmasked."""
        n = self._unmasked(self.normalized_logits.isneginf(), working_dtype(self._dtype))
        n = n.masked_fill(self.logits[..., 0].isnan(), math.nan)
        return cast(n * (n.digamma() + np.euler_gamma) - self._log_constant(n), self._dtype)


class RelaxedOneHotCategorical(Distribution, distributions.RelaxedOneHotCategorical):
    """`elliptope.RelaxedOneHotCategorical` on tensors: the Gumbel-softmax distribution.

    It takes the arguments of `ExpRelaxedCategorical`, which is its ``base_dist``. A cold draw that
    has underflowed has no density: validation refuses it, and without validation it gives NaN.
    """

    base_dist: ExpRelaxedCategorical
    _checked_constraints = distributions.RelaxedOneHotCategorical.arg_constraints

    def __init__(
        self,
        temperature: Tensor | ArrayLike,
        probs: Tensor | ArrayLike | None = None,
        logits: Tensor | ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.base_dist = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        self.transforms = [distributions.ExpTransform()]
        self._init_shapes(self.base_dist.batch_shape, self.base_dist.event_shape, validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        new = self._get_checked_instance(RelaxedOneHotCategorical, _instance)
        return super().expand(batch_shape, new)

    @property
    def temperature(self) -> Tensor:
        """τ. Assign to it to anneal."""
        return self.base_dist.temperature

    @temperature.setter
    def temperature(self, temperature: Tensor) -> None:
        self.base_dist.temperature = temperature

    @property
    def param_shape(self) -> torch.Size:
        """The shape of ``probs`` and of ``logits``."""
        return self.base_dist.param_shape

    @property
    def normalized_logits(self) -> Tensor:
        """``logits``, with −inf for a probability of 0, as in the NumPy class."""
        return self.base_dist.normalized_logits

    @property
    def _device(self) -> torch.device:
        return self.base_dist._device

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        base = self.base_dist
        if seed is not None:
            return base._from_core("RelaxedOneHotCategorical", sample_shape, seed)
        logs = base._on_device(sample_shape)
        draws = logs.exp().to(base._dtype).clamp(min=least(base._dtype))
        return draws.masked_fill(logs.isneginf(), 0.0)

    def _rsample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        draws = working(self._sample(sample_shape, seed))
        motion = infinitesimal(softmax(self.base_dist._scores(draws.log())))
        return cast(draws + motion, self.base_dist._dtype)

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-density of each value, over all but one of the categories that are not masked."""
        base, x = self.base_dist, as_value(value, self._device)
        floor = max(least(base._dtype), least(x.dtype if x.is_floating_point() else base._dtype))
        if self._validate_args:
            self._validate_sample(x)
            base._validate_temperature()
        x = cast(x, working_dtype(result_dtype(base._dtype, x)))
        # An entry at the floor has underflowed. A masked one is moved off 0, and then ignored.
        y = torch.threshold(x + self.normalized_logits.isneginf(), floor, math.nan).log()
        if self._validate_args:
            advice = "have no entry that has underflowed (use ExpRelaxedCategorical when so cold)"
            require(~y.detach().sum(-1).isnan(), "value", x.expand_as(y), advice)
        log_prob = base._total(base._terms(y) - y, x.logical_not())
        return cast(log_prob, result_dtype(base._dtype, value))

    def _in_support(self, value: Tensor) -> Tensor:
        # PyTorch's `simplex` allows 1e-6, which its own draws miss in long rows or half precision.
        return (value.amin(-1) >= 0) & is_one(working(value).sum(-1), value.shape[-1], value.dtype)
