"""Differentiable stand-ins for one-hot choices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import constraints
from .._data.inputs import broadcastable
from .base import parameter
from .categorical import OverCategories, given

if TYPE_CHECKING:
    from .._types import ArrayLike, DTypeLike, Shape


class _Relaxed(OverCategories):
    has_rsample = True
    _value_rank = 1

    temperature = parameter("temperature", "τ, read-only.")

    def __init__(
        self,
        temperature: ArrayLike,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        name, weights = given(probs, logits)
        parameters = {"temperature": temperature, name: weights}
        if type(temperature) is not float:
            self._read(parameters)
            if getattr(parameters["temperature"], "ndim", 0) > 1:
                _refuse_column_of_temperatures(name, *map(np.shape, parameters.values()))
        self._names, self._tables = ("temperature", name), {}
        self._build(parameters, validate_args, dtype)

    def _rebuild(self, validate_args: bool, dtype: str, **parameters: Any) -> None:  # type: ignore[override]
        # In a pickle, a column of temperatures is not ambiguous: it broadcasts with the batch.
        self._names, self._tables = tuple(parameters), {}
        self._build(parameters, validate_args, dtype)


class RelaxedOneHotCategorical(_Relaxed):
    """The Concrete, or Gumbel-softmax, distribution: softmax((logits + Gumbel noise) / τ).

    A masked category is exactly 0, and the density is over all but one of the others. Cold draws
    underflow and lose their density: ``log_prob`` refuses an unmasked entry at or below the
    smallest normal number of its dtype. `ExpRelaxedCategorical` can be far colder.

    Args:
        temperature: τ, positive and finite. It broadcasts with the batch shape, so logits of
            shape ``(B, K)`` take shape ``(B,)``. There, ``(B, 1)`` is refused as ambiguous.
            ``log_prob`` refuses one above 2¹⁴ in float32, or 2⁴³ in float64.
        probs: Shape ``(..., K)``. Non-negative, and normalised for you.
        logits: In place of ``probs``, their logarithms plus any constant. −inf masks a category.
            ``log_prob`` refuses a finite mask that is too large for the dtype, such as −1e9 in
            float32.
        validate_args: ``False`` skips the check that values are on the simplex.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> float(RelaxedOneHotCategorical(0.5, [0.0, 0.4, 0.6]).sample()[0])
    0.0
    """

    _family = "RelaxedOneHotCategorical"
    _support = constraints.simplex


class ExpRelaxedCategorical(_Relaxed):
    """The logarithm of a `RelaxedOneHotCategorical`, whose cold draws keep their density.

    It takes the same arguments. A masked category is −inf.
    """

    _family = "ExpRelaxedCategorical"
    _support = constraints.log_simplex


def _refuse_column_of_temperatures(name: str, temperatures: Shape, weights: Shape) -> None:
    """PyTorch reads (B, 1) beside (B, K) as one for each row, and broadcasting as B for each."""
    is_column = len(temperatures) == len(weights) > 1 and temperatures[-1] == 1
    several_of_each = math.prod(temperatures) > 1 and math.prod(weights[:-1]) > 1
    if is_column and several_of_each and broadcastable(temperatures, weights):
        raise ValueError(
            f"temperature has shape {temperatures} and {name} has shape {weights}, which is "
            "ambiguous. For one temperature in each row, pass temperature[..., 0]. For every "
            f"temperature with every row, pass {name}[None]"
        )
