"""What a benchmark is: one call, on inputs that are made only when it is run."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Input:
    """A random array, and its name in a label."""

    label: str
    make: Callable[[np.random.Generator], np.ndarray]

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True)
class Values:
    """Draws of the case's own law, for it to score."""

    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"values{list(self.shape)}"


@dataclass(frozen=True)
class Case:
    """``law(*parameters).method(*arguments)``, or with no method a call of a function."""

    law: str
    parameters: dict[str, Any]
    method: str = ""
    arguments: tuple[Any, ...] = ()
    _: KW_ONLY
    peers: tuple[str, ...] = ("numpy",)
    ours: str = "elliptope"
    dtypes: tuple[str, ...] = ("float64", "float32")
    building: bool = False  # Whether the law is built inside the timing.
    validate: bool | None = None  # By default we validate, and the peers do not.
    backward: bool = False  # Whether PyTorch also takes the gradient by the parameters.
    single: bool = False  # Whether a call makes only one draw.

    @property
    def random(self) -> bool:
        return "sample" in self.method

    def __str__(self) -> str:
        law = f"{self.law}({', '.join(f'{name}={x}' for name, x in self.parameters.items())})"
        return f"{law}.{self.method}({', '.join(map(str, self.arguments))})" if self.method else law


def uniform(low: float, high: float, *shape: int) -> Input:
    return Input(str(list(shape)), lambda rng: rng.uniform(low, high, shape))


def weights(given: str, *shape: int) -> Input:
    """Unnormalised "probs" or "logits", with a trend so that wrong draws show in their labels."""

    def make(rng: np.random.Generator) -> np.ndarray:
        logits = rng.uniform(-1, 1, shape) + np.linspace(-0.5, 0.5, shape[-1])
        return np.exp(logits) if given == "probs" else logits

    return Input(str(list(shape)), make)


def one_hot(*shape: int) -> Input:
    count = shape[-1]
    return Input(str(list(shape)), lambda rng: np.eye(count)[rng.integers(count, size=shape[:-1])])


def correlations(dim: int, *batch: int) -> Input:
    """Well conditioned, so that every side agrees in float32."""

    def make(rng: np.random.Generator) -> np.ndarray:
        rows = rng.normal(size=(*batch, dim, 3 * dim + 10))
        rows /= np.linalg.norm(rows, axis=-1, keepdims=True)
        return _mirrored(rows @ rows.swapaxes(-1, -2))

    return Input(str([*batch, dim, dim]), make)


def factors(dim: int, *batch: int) -> Input:
    matrices = correlations(dim, *batch)
    return Input(matrices.label, lambda rng: np.linalg.cholesky(matrices.make(rng)))


def known(dim: int, pattern: str) -> Input:
    i, j = np.indices((dim, dim))
    matrix = correlations(dim)
    block = min(10, dim // 2)
    masks = {"entry": i + j == 1, "blocks": i // block == j // block, "band": abs(i - j) <= 2}
    mask = masks[pattern] | (i == j)
    return Input(f"{pattern}{matrix}", lambda rng: np.where(mask, matrix.make(rng), np.nan))


def indefinite(dim: int, *batch: int) -> Input:
    entries = uniform(-1, 1, *batch, dim, dim)
    return Input(entries.label, lambda rng: _mirrored(entries.make(rng)))


def _mirrored(matrices: np.ndarray) -> np.ndarray:
    lower = np.tril(matrices, -1)
    return lower + lower.swapaxes(-1, -2) + np.eye(matrices.shape[-1])
