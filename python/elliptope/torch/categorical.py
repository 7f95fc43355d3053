"""A choice among categories, as a label. The one-hot and relaxed classes are built on it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, distributions
from torch.distributions.utils import lazy_property

from . import _core_draws, _device_draws
from ._distribution import Distribution, require
from ._elementary import any_in_row, log_softmax, never_negative, softmax, suits_fused_softmax
from ._tensors import HALVES, as_value, cast, held, parameter, wide, working

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import ArrayLike
    from ._core_draws import Seed

__all__ = ["Categorical"]

#: Below the logarithm of any ratio of two floats. Its exponential is 0, and so is the root of that.
NEGLIGIBLE = -2000.0

_REQUIREMENTS = {
    "probs": "be finite and at least 0, with a positive entry in every row",
    "logits": "be finite or -inf, with a finite entry in every row",
}


class Categorical(Distribution, distributions.Categorical):
    """`elliptope.Categorical` on tensors: int64 labels from 0 to K − 1.

    As in PyTorch, it normalises its parameter when it is built, so later changes to that tensor do
    not show, while changes to its own `probs` or `logits` do. No probability is clamped.
    """

    _checked_constraints = distributions.Categorical.arg_constraints

    def __init__(
        self,
        probs: Tensor | ArrayLike | None = None,
        logits: Tensor | ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if (probs is None) == (logits is None):
            found = "neither" if probs is None else "both"
            raise ValueError(f"give exactly one of probs and logits, not {found}")
        name, given = ("probs", probs) if logits is None else ("logits", logits)
        weights = parameter(name, given)  # type: ignore[arg-type]
        if not weights.ndim or not weights.shape[-1]:
            shape = tuple(weights.shape)
            raise ValueError(f"{name} has shape {shape}, but needs a last axis of categories")
        # Normalising rounds. Seeded draws, and ln p where p underflows, need what was given.
        self._given_name, self._given = name, held(weights).clone()
        self._param, self._divisors = _normalized(name, weights)
        setattr(self, name, self._param)
        self._num_events = weights.shape[-1]
        self._init_shapes(weights.shape[:-1], torch.Size(), validate_args)
        if self._validate_args:
            first = self._param.detach()[..., 0]
            require(first == first, name, weights, _REQUIREMENTS[name])

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        new = super().expand(batch_shape, self._get_checked_instance(Categorical, _instance))
        new._given_name, new._given, new._divisors = self._given_name, self._given, self._divisors
        return new

    @lazy_property
    def probs(self) -> Tensor:
        """The probabilities, normalised."""
        return cast(softmax(working(self.logits)), self.logits.dtype)

    @lazy_property
    def logits(self) -> Tensor:
        """ln `probs`, with −2000 for a given probability of 0, so that ``probs * logits`` is 0."""
        return torch.threshold(self._logs(self.probs, self._given), NEGLIGIBLE, NEGLIGIBLE)

    def _logs(self, probs: Tensor, given: Tensor) -> Tensor:
        """ln of some `probs`, even those that underflow. ``given`` has them unnormalised."""
        dtype, limits, probs = probs.dtype, torch.finfo(probs.dtype), working(probs)
        values = held(probs).log()
        if self._divisors and self.probs is self._param:
            peak, total = self._divisors
            unrounded = working(given).log() - (peak.log() + total.log())
            values = torch.where(unrounded < math.log(limits.tiny), unrounded, values)
        logs = _finite_logs(probs, limits)
        return cast(logs + (values - held(logs)), dtype)

    @property
    def _lacks_logits(self) -> bool:
        """Whether `logits` is yet to be computed, which is slow and which a result may not need."""
        return self._given_name == "probs" and "logits" not in self.__dict__

    @property
    def normalized_logits(self) -> Tensor:
        """`logits`, with −inf for a probability of 0, as in the NumPy class."""
        if self._given_name == "logits":
            return self.logits
        return torch.threshold(self.logits, NEGLIGIBLE, -math.inf)

    @property
    def _device(self) -> torch.device:
        return self._param.device

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        weights = self._weights(seed)
        if seed is None:
            return _device_draws.labels(self._extended_shape(sample_shape), **weights)
        return _core_draws.draw("Categorical", weights, self._param.dtype, self, sample_shape, seed)

    def _weights(self, seed: Seed | None, name: str | None = None) -> dict[str, Tensor]:
        """The parameter to draw from, which a program may have changed.

        By default that is `probs`, as in PyTorch, unless nothing has asked for it yet.
        """
        name = name or ("probs" if "probs" in self.__dict__ else "logits")
        attribute = "probs" if name == "probs" else "normalized_logits"
        current = getattr(self, attribute).detach()
        if not (seed is not None and seed.explicit) and current.dtype not in HALVES:
            return {name: current}
        # The NumPy class draws from what was given, and in half precision normalising would bias
        # the draws. So the rows that are still as they were built are taken as they were given.
        as_built = Categorical(**{self._given_name: self._given}, validate_args=False)
        unchanged = (current == getattr(as_built, attribute)).all(-1, keepdim=True)
        if name != self._given_name:
            current = current.log() if name == "probs" else current.exp()
        return {self._given_name: torch.where(unchanged, self._given, current)}

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-probability of each label."""
        labels = as_value(value, self._device)
        if self._validate_args:
            self._validate_sample(labels)
        return self._log_prob(labels.long())

    def _log_prob(self, labels: Tensor) -> Tensor:
        if self._lacks_logits and labels.shape == self.probs.shape[:-1] == self._given.shape[:-1]:
            index = labels.unsqueeze(-1)
            chosen = self.probs.gather(-1, index), self._given.gather(-1, index)
            return self._logs(*chosen).squeeze(-1)
        return _pick(self.normalized_logits, labels)

    def _in_support(self, value: Tensor) -> Tensor:
        return value == value.long().clamp(0, self._num_events - 1)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        probs = working(self.probs)
        if self._lacks_logits:
            logs = _finite_logs(probs, torch.finfo(probs.dtype))
        else:
            logs = torch.threshold(working(self.logits), NEGLIGIBLE, 0.0)
        return cast(-(probs * logs).sum(-1), self.probs.dtype)


def _finite_logs(probs: Tensor, limits: torch.finfo) -> Tensor:
    """ln p, but the constant 0 where 1/p would overflow, so that the gradient by p is 0 there."""
    return torch.threshold(probs, 1 / limits.max, 1.0).log()


def _normalized(name: str, weights: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The parameter, with all of an illegal row NaN, and what ``probs`` were divided by."""
    dtype, weights = weights.dtype, working(weights)
    if name == "logits":
        logits = log_softmax(weights)
        # A program may mask these in place, while the fused kernel needs its own for `backward`.
        return cast(logits.clone() if suits_fused_softmax(weights) else logits, dtype), ()
    # In two steps, since the sum may overflow.
    lowest, peak = held(weights).amin(-1, keepdim=True), held(weights).amax(-1, keepdim=True)
    scaled = weights / peak.masked_fill(lowest < 0, math.nan)
    total = scaled.sum(-1, keepdim=True)
    return cast(scaled / total, dtype), (peak, held(total))


def _pick(table: Tensor, labels: Tensor) -> Tensor:
    """The entry of each row that each label names, where labels broadcast with the rows."""
    if labels.shape == table.shape[:-1]:
        return table.gather(-1, labels.unsqueeze(-1)).squeeze(-1)
    # Expanding the table to the labels would take a copy of it for each label in `backward`.
    labels = torch.broadcast_tensors(labels, table.detach()[..., 0])[0]
    leading = labels.ndim - (table.ndim - 1)
    count, rows = math.prod(labels.shape[:leading]), labels.shape[leading:]
    # Each gradient is then a long sum, made in sequence.
    columns = wide(table).expand(*rows, -1).movedim(-1, 0)
    return cast(columns.gather(0, labels.reshape(count, *rows)), table.dtype).reshape(labels.shape)


def divergence(p: Categorical, q: Categorical) -> Tensor:
    """Σ p ln(p/q), which is inf if q rules out what p allows, however unlikely."""
    if p._num_events != q._num_events:
        raise RuntimeError(f"p has {p._num_events} categories, but q has {q._num_events}")
    probs, log_ratio = working(p.probs), working(p.normalized_logits) - working(q.normalized_logits)
    ruled_out = log_ratio.isposinf()
    # Both infinities, and their difference, must be kept out of the product and its gradient.
    terms = probs * log_ratio.masked_fill(ruled_out | probs.logical_not(), 0.0)
    kl = never_negative(terms.sum(-1)).masked_fill(any_in_row(ruled_out), math.inf)
    return cast(kl, torch.promote_types(p.logits.dtype, q.logits.dtype))
