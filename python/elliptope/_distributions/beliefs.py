"""Reading what someone believes, for the core to solve, and the marginal of a correlation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data import alignment

if TYPE_CHECKING:
    from .._data.alignment import Labelling
    from .._types import Array, ArrayLike


def _refuse_pair(name: str, value: Any) -> None:
    """A pair in a tuple reads as the two ends of an interval, but would make a batch of two."""
    while isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        value = value[0]
    if isinstance(value, tuple) and len(value) == 2 and np.ndim(value[0]) == 0:
        raise ValueError(
            f"{name} has the pair {value}, which is ambiguous: a belief has one {name}, not the "
            "two ends of an interval. For a batch of two priors, pass a list"
        )


def aligned(rank: int, **arguments: ArrayLike) -> tuple[list[Array], Labelling]:
    """The arrays of a limit, the mass within it and any other parameters, and their labels."""
    arrays, labelling, _ = alignment.align_all(arguments, dict.fromkeys(arguments, rank))
    for name in list(arguments)[:2]:
        _refuse_pair(name, arguments[name])
    return [arrays[name] for name in arguments], labelling


def beta_shape(dim: int, concentration: Any) -> Any:
    """Each correlation r has (r + 1)/2 ~ Beta(shape, shape), and so r² ~ Beta(½, shape)."""
    return concentration + (dim / 2 - 1)
