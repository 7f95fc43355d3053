"""Choices among categories."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.distributions import constraints

from .._categorical import given
from .._core import Family
from ._distribution import Distribution
from ._tensors import float_dtype, parameter, readable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import Array, ArrayLike


class OverCategories(Distribution):
    """A distribution made from probabilities or logits, which are its first parameter."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}  # noqa: RUF012
    _labels: ClassVar[bool] = False

    def _hold(self, probs: Tensor | ArrayLike | None, logits: Tensor | ArrayLike | None) -> str:
        """Keep the one that is given, under PyTorch's private names, and say which it is."""
        name, weights = given(probs, logits)
        self._param = parameter(name, weights)
        if not self._param.ndim:
            raise ValueError(f"{name} has shape (), but needs a last axis of categories")
        self._num_events = self._param.shape[-1]
        return name

    def _family(self, dtype: torch.dtype, *parameters: Array) -> Family:
        weights = readable(parameters[0], dtype, 1)
        return Family.categorical(self._labels, self._names[0], weights, shared=True)

    def _expanded(self, cls: type, batch_shape: Sequence[int], instance: Self | None) -> Self:
        new = super()._expanded(cls, batch_shape, instance)
        new._param = self._param.expand(*self.batch_shape, -1).expand(*batch_shape, -1)
        return new

    @property
    def param_shape(self) -> torch.Size:
        """The shape of `probs` and of `logits`."""
        return self._param.shape

    @property
    def probs(self) -> Tensor:
        """The probabilities, normalised."""
        return self._statistic("probs")

    @property
    def logits(self) -> Tensor:
        """ln `probs`, with all its digits even where a probability underflows."""
        return self._statistic("normalized_logits")

    normalized_logits = logits


class _Choice(OverCategories):
    has_enumerate_support = True
    _discrete = True

    def __init__(
        self,
        probs: Tensor | ArrayLike | None = None,
        logits: Tensor | ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._names = (self._hold(probs, logits),)
        shape = self._param.shape
        super().__init__(shape[:-1], shape[:0] if self._labels else shape[-1:], validate_args)

    def _tensors(self) -> tuple[Tensor, ...]:
        return (self._param,)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        return self._expanded(_Choice, batch_shape, _instance)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every value, along a new first axis. ``expand=False`` leaves batch axes of length 1."""
        count, batch, event = self._num_events, self.batch_shape, self.event_shape
        if self._labels:
            values = torch.arange(count, device=self._param.device)
        else:
            values = torch.eye(count, dtype=float_dtype(self._tensors()), device=self._param.device)
        values = values.view(count, *(1,) * len(batch), *event)
        return values.expand(count, *batch, *event) if expand else values


class Categorical(_Choice):
    """`elliptope.Categorical` on tensors: int64 labels from 0 to K − 1."""

    _labels = True

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)  # type: ignore[no-untyped-call]

    def _compute(self, family: Family, quantity: str, value: Array, strict: bool) -> Array:
        return family.density(value, self._validate_args, True)

    def _statistic(self, name: str, constant: bool = False) -> Tensor:
        # Labels are not quantities, so their moments are NaN whatever the parameters.
        return super()._statistic(name, constant or name in ("mean", "variance", "stddev"))


class OneHotCategorical(_Choice):
    """`elliptope.OneHotCategorical` on tensors: float vectors with a single 1.

    ``log_prob`` is Σ eⱼ ln pⱼ, which has a gradient by e too. As in PyTorch, validation refuses an
    e that is not one-hot.
    """

    support = constraints.one_hot

    def _compute(self, family: Family, quantity: str, value: Array, strict: bool) -> Array:
        log_prob = family.density(value, self._validate_args, True)
        # The core has seen that each row is on the simplex.
        if self._validate_args and np.count_nonzero(value != 0) * self._num_events != value.size:
            self._check_support(value)
        return log_prob

    @property
    def mean(self) -> Tensor:
        """The probabilities."""
        return self.probs


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """One-hot draws whose ``rsample`` has the gradient of ``probs``, which is a biased one."""

    has_rsample = True
    _draws_follow = "probs"
