"""What a benchmark is: a method of a distribution, at one size and dtype, under a target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

Array = np.ndarray
Shape = tuple[int, ...]

DTYPES = ("float64", "float32")


@dataclass(frozen=True)
class Row:
    """A kind of work, and its target."""

    name: str
    ratio: float | None = None  # The least speed-up over the fastest peer, in every cell.
    mean_ratio: float | None = None  # The least geometric mean of the speed-ups.
    seconds: float | None = None  # The most that a call may take.
    floor: bool = True  # Whether a cell that is close to the floor is done.


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A batch of distributions, and how many draws or values each gets."""

    kind: str  # The class, as elliptope names it.
    batch: Shape = ()
    draws: Shape = ()

    def label(self) -> str:
        raise NotImplementedError

    def parameters(self, rng: np.random.Generator) -> list[Array]:
        raise NotImplementedError

    def build(self, library: Any, *parameters: Any) -> Any:
        return library.distribution(self.kind)(*parameters)

    def values(self, rng: np.random.Generator) -> Array:
        """Points of the support, in the shape of a sample."""
        raise NotImplementedError

    def statistics(self, draws: Array, parameters: list[Array], side: str) -> list[Array]:
        """Arrays that would show a wrong law, each of independent numbers."""
        raise NotImplementedError

    def shrunk(self) -> Self:
        """The same thing, small enough for a smoke test."""
        return replace(
            self,
            batch=tuple(min(n, 30) for n in self.batch),
            draws=tuple(min(n, 30) for n in self.draws),
        )


@dataclass(frozen=True)
class Method:
    """What is timed: ``call(library, subject, distribution, *arguments)``."""

    name: str
    call: Callable[..., Any]
    arguments: Callable[[Any, np.random.Generator], list[Array]] = lambda subject, rng: []
    # For a random answer, what stands in for it: f(subject, answer, inputs, side).
    statistics: Callable[..., list[Array]] | None = None


@dataclass(frozen=True)
class Cell:
    row: Row
    subject: Subject
    method: Method
    dtype: str
    ours: str = "elliptope"
    peers: tuple[str, ...] = ("numpy", "torch", "numpyro", "scipy")  # Likeliest winner first.
    reference: str = "numpy"  # The side whose answer all the others must give.
    building: bool = False  # Whether building the distribution is timed.
    validate: bool | None = None  # None is our default against the peers' False.
    backward: Literal["parameters", "all"] | None = None  # The inputs to differentiate by.
    strided: bool = False  # Whether arguments are views of every other number.
    diagonal_only: bool = False  # Whether the rest of each matrix need not be read.

    @property
    def label(self) -> str:
        notes = {
            "checked": self.validate,
            "unchecked": self.validate is False,
            "strided": self.strided,
            "with build": self.building,
            "backward": self.backward,
            f"via {self.ours}": self.ours != "elliptope",
        }
        parts = [f"{self.subject.kind}.{self.method.name} {self.subject.label()}"]
        return ", ".join([*parts, *(note for note, holds in notes.items() if holds), self.dtype])

    def inputs(self) -> tuple[list[Array], list[Array]]:
        """The distribution's parameters and the method's arguments."""
        rng = np.random.default_rng(0)

        def rounded(arrays: list[Array]) -> list[Array]:
            return [x.astype(self.dtype, copy=False) if x.dtype.kind == "f" else x for x in arrays]

        parameters = rounded(self.subject.parameters(rng))
        arguments = rounded(self.method.arguments(self.subject, rng))
        if self.strided:
            arguments = [np.repeat(x, 2, axis=-1)[..., ::2] for x in arguments]
        return parameters, arguments


def in_both_dtypes(row: Row, subject: Subject, method: Method, **options: Any) -> Iterator[Cell]:
    return (Cell(row, subject, method, dtype, **options) for dtype in DTYPES)


def times(shape: Shape) -> str:
    return "×".join(f"{n:,}" for n in shape) or "1"
