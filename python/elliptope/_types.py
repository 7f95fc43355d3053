"""Names for the types in signatures. Only type checkers import this module."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .gpu import Adapter

__all__ = ["Array", "ArrayLike", "DTypeLike", "Device", "Rng", "SampleShape", "Shape"]

#: An array or, where its shape would be ``()``, a NumPy scalar.
Array: TypeAlias = NDArray[Any]
Device: TypeAlias = Literal["cpu", "gpu"] | Adapter
Shape: TypeAlias = tuple[int, ...]
SampleShape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Rng: TypeAlias = (
    SupportsIndex
    | Sequence[int]
    | np.random.SeedSequence
    | np.random.BitGenerator
    | np.random.Generator
    | np.random.RandomState
    | None
)
