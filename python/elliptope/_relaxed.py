"""Differentiable stand-ins for one-hot choices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import constraints
from ._categorical import OverCategories, given
from ._core import Family
from ._distribution import validates
from ._parameters import choose_dtype, read_only

if TYPE_CHECKING:
    from ._types import Array, ArrayLike, DTypeLike


class _Relaxed(OverCategories):
    has_rsample = True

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
        dtype = choose_dtype(dtype, temperature=temperature, **{name: weights})
        self._categorical = Family.categorical(False, name, weights, dtype)
        log_space = self._support is constraints.log_simplex
        self._core = Family.relaxed(self._categorical, log_space, temperature, dtype)
        self._names, self._tables = ("temperature", name), {}
        self._validate = validate_args is None or validates(validate_args)

    @property
    def temperature(self) -> Array:
        """τ, read-only."""
        return read_only(self._core.parameter)


class RelaxedOneHotCategorical(_Relaxed):
    """The Concrete, or Gumbel-softmax, distribution: softmax((logits + Gumbel noise) / τ).

    A masked category is exactly 0, and the density is over all but one of the others. Cold draws
    underflow and lose their density: ``log_prob`` refuses an unmasked entry at or below the
    smallest normal number. `ExpRelaxedCategorical` has no such limit.

    Args:
        temperature: τ, positive and finite. It broadcasts with the batch shape.
        probs: Shape ``(..., K)``. Non-negative, and normalised for you.
        logits: In place of ``probs``, their logarithms plus any constant. −inf masks a category.
        validate_args: ``False`` skips the check that values are on the simplex.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> float(RelaxedOneHotCategorical(0.5, [0.0, 0.4, 0.6]).sample()[0])
    0.0
    """

    _support = constraints.simplex


class ExpRelaxedCategorical(_Relaxed):
    """The logarithm of a `RelaxedOneHotCategorical`, exact at any temperature.

    It takes the same arguments. A masked category is −inf.
    """

    _support = constraints.log_simplex
