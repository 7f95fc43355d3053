"""Differentiable stand-ins for one-hot choices."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

from torch.distributions import constraints

from .._core import Family
from ._categorical import OneHotCategorical, OverCategories
from ._tensors import broadcast, parameter, readable

if TYPE_CHECKING:
    from collections.abc import Sequence

    import torch
    from torch import Tensor

    from .._types import Array, ArrayLike


class _Relaxed(OverCategories):
    has_rsample = True
    _draws_follow = "rsample"
    _log_space: ClassVar[bool]

    def __init__(
        self,
        temperature: Tensor | ArrayLike,
        probs: Tensor | ArrayLike | None = None,
        logits: Tensor | ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._names = (self._hold(probs, logits), "temperature")
        self.temperature = parameter("temperature", temperature, self._param)
        shape = self._param.shape
        batch_shape = broadcast(shape[:-1], "temperature", self._tensors()[1].shape)
        super().__init__(batch_shape, shape[-1:], validate_args)

    def _tensors(self) -> tuple[Tensor, ...]:
        # Programs anneal by assigning to the attribute, often a Python number.
        temperature = parameter("temperature", self.temperature, self._param)
        # PyTorch's own example has a temperature of shape (1,), and gets no batch axis from it.
        return self._param, temperature[0] if temperature.shape == (1,) else temperature

    def _family(self, dtype: torch.dtype, *parameters: Array) -> Family:
        one_hot = super()._family(dtype, *parameters)
        return Family.relaxed(one_hot, self._log_space, readable(parameters[1], dtype), shared=True)

    def _statistic(self, name: str, constant: bool = False) -> Tensor:
        if name in ("probs", "normalized_logits"):
            # These do not depend on the temperature.
            return OneHotCategorical(**self._weights(), validate_args=False)._statistic(name)
        return super()._statistic(name, constant)

    def _weights(self) -> dict[str, Tensor]:
        return {self._names[0]: self._param}

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distributions with a larger batch shape, sharing this one's memory."""
        return self._expanded(_Relaxed, batch_shape, _instance)


class ExpRelaxedCategorical(_Relaxed):
    """`elliptope.ExpRelaxedCategorical` on tensors: logarithms of points of the simplex.

    As in PyTorch, ``support`` is every real vector, and validation refuses only NaN.
    """

    support = constraints.real_vector
    _log_space = True

    def _compute(self, family: Family, quantity: str, value: Array, strict: bool) -> Array:
        return super()._compute(family, quantity, value, strict=False)


class RelaxedOneHotCategorical(_Relaxed):
    """`elliptope.RelaxedOneHotCategorical` on tensors: the Gumbel-softmax distribution."""

    support = constraints.simplex
    _log_space = False

    def _compute(self, family: Family, quantity: str, value: Array, strict: bool) -> Array:
        return family.density(value, self._validate_args and strict, True)

    @property
    def base_dist(self) -> ExpRelaxedCategorical:
        """The distribution of the logarithm of a draw."""
        return ExpRelaxedCategorical(
            self.temperature, **self._weights(), validate_args=self._validate_args
        )
