"""The names that stand on a picture."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._data.axes import BLANK

if TYPE_CHECKING:
    from .._distributions.base import Distribution
    from .._types import Shape

_MOST_TICKS = 30


def literal(label: object) -> str:
    """A label that Matplotlib shows as it is. Two dollar signs would start mathematics."""
    return str(label).replace("$", r"\$")


def element_name(dist: Distribution, index: Shape) -> str:
    """The labels of an element of the batch, with its position along axes that have none."""
    axes = (BLANK,) * len(index) + dist._batch_axes(dist._labelling)
    pairs = zip(index, axes[len(axes) - len(index) :], strict=True)
    return ", ".join(literal(i if axis.labels is None else axis.labels[i]) for i, axis in pairs)


def tick_positions(count: int, most: int = _MOST_TICKS) -> range:
    """Those of so many positions along an axis that have room for a name."""
    return range(0, count, math.ceil(count / most))
