"""Choices among categories."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .. import constraints
from .base import Distribution

if TYPE_CHECKING:
    from collections.abc import Hashable

    from .._data.alignment import Labelling
    from .._types import Array, ArrayLike, DTypeLike


def given(probs: ArrayLike | None, logits: ArrayLike | None) -> tuple[str, ArrayLike]:
    """The one of the two that there is, and its name."""
    if logits is None and probs is not None:
        return "probs", probs
    if probs is None and logits is not None:
        return "logits", logits
    raise ValueError(
        f"give exactly one of probs and logits, not {'neither' if probs is None else 'both'}"
    )


class OverCategories(Distribution):
    """A distribution made from probabilities or logits."""

    _ranks: ClassVar = {"probs": 1, "logits": 1, "temperature": 0}
    _tables: dict[str, Array]

    def _table(self, name: str) -> Array:
        # Not cached_property, whose lock in Python 3.11 a forked child could inherit held.
        if name not in self._tables:
            table = self._core.statistic(name)
            table.setflags(write=False)
            self._tables[name] = table
        return self._tables[name].view()

    def _argument(self, name: str) -> Any:
        return self._core.parameter(name)

    @property
    def probs(self) -> Array:
        """The probabilities, normalised. Read-only."""
        return self._table("probs")

    @property
    def logits(self) -> Array:
        """The logits as they were given, or else ln `probs`. Read-only."""
        if "logits" in self._names:
            return self._core.parameter("logits")
        return self.normalized_logits

    @property
    def normalized_logits(self) -> Array:
        """ln `probs`, with all its digits even where a probability underflows. Read-only."""
        return self._table("normalized_logits")


class _Choice(OverCategories):
    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        name, weights = given(probs, logits)
        self._names, self._tables = (name,), {}
        self._build({name: weights}, validate_args, dtype)

    def _count(self) -> int:
        return int(self._core.parameter(self._names[0]).shape[-1])

    def enumerate_support(self) -> Array:
        """Every value, as a read-only array of shape ``(K,) + batch_shape + event_shape``."""
        count, batch, event = self._count(), self.batch_shape, self.event_shape
        values = np.eye(count, dtype=self.dtype) if event else np.arange(count, dtype=np.int64)
        return np.broadcast_to(
            values.reshape((count,) + (1,) * len(batch) + event), (count, *batch, *event)
        )


class Categorical(_Choice):
    """A choice among K categories, as an int64 label from 0 to K − 1.

    An impossible category is never drawn, and a rare one is drawn at its true rate, to about 2⁻⁵²
    in either dtype. ``mean`` and ``variance`` are NaN, and ``mode`` is the first likeliest label.

    Args:
        probs: Shape ``(..., K)``. Non-negative, and normalised for you. If it has an index of
            integers, they must be 0 to K − 1 in order.
        logits: In place of ``probs``, their logarithms plus any constant. −inf masks a category.
        validate_args: ``False`` gives what is not a label −inf, in place of an error.
        dtype: float32 or float64. By default, float32 only if the parameter is.

    >>> Categorical([0.0, 1.0, 0.0]).sample(3).tolist()
    [1, 1, 1]
    """

    _family = "Categorical"
    _value_rank = 0

    def _keep_labels(self, labelling: Labelling) -> None:
        self._labelling = labelling.kept((*self.batch_shape, self._count()))
        _refuse_numbered_categories(self._names[0], self.labels or ())

    @property
    def support(self) -> constraints.Constraint:
        """The whole numbers from 0 to K − 1."""
        return constraints.Constraint("labels", self._count())


class OneHotCategorical(_Choice):
    """A choice among K categories, as a float vector with a single 1.

    It takes the arguments of `Categorical`, and with one seed draws the same choices. Any point e
    of the simplex has the log-probability Σ eⱼ ln pⱼ, with 0 · −inf = 0.

    >>> OneHotCategorical([0.0, 1.0, 0.0]).sample().tolist()
    [0.0, 1.0, 0.0]
    """

    _family = "OneHotCategorical"
    _value_rank = 1
    _support = constraints.simplex


def _refuse_numbered_categories(name: str, labels: tuple[Hashable, ...]) -> None:
    """Refuses labels among which a draw, which is a position, could be taken for a name."""
    numbered = {i: n for i, label in enumerate(labels) if (n := _whole_number(label)) is not None}
    misplaced = [(i, n) for i, n in numbered.items() if i != n]
    are_integers = len(numbered) == len(labels) and not any(isinstance(x, str) for x in labels)
    for position, number in misplaced:
        if are_integers or 0 <= number < len(labels):
            raise ValueError(
                f"{name} has the label {labels[position]!r} at position {position}, so "
                f"prob({number}) would be ambiguous. For draws that are those numbers, pass "
                f"{name}.reindex(range(K), fill_value={'0' if name == 'probs' else '-np.inf'}) "
                f"with integer labels. For draws that are positions, pass {name}.to_numpy()"
            )


def _whole_number(label: Hashable) -> int | None:
    """The whole number that a label is, or spells as a column of a CSV file does."""
    if isinstance(label, str):
        return int(digits) if (digits := label.removesuffix(".0")).isdecimal() else None
    if isinstance(label, numbers.Real | np.bool_) and float(label).is_integer():
        return int(label)
    return None
