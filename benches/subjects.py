"""The families under test: their parameters, their values and the signs of a wrong draw."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import elliptope as el
import numpy as np
from cell import Array, Subject, times


def _log_uniform(rng: np.random.Generator, low: float, high: float, shape: Any) -> Array:
    return np.asarray(np.exp(rng.uniform(math.log(low), math.log(high), shape)))


@dataclass(frozen=True, kw_only=True)
class Lkj(Subject):
    kind: str = "LKJCholesky"
    dim: int
    eta: float = 1.5  # A batch spreads over 0.3…50 instead.

    @classmethod
    def of(cls, entries: float, dim: int, etas: float = 0, **fields: Any) -> Self:
        """About so many entries, over a batch of `etas`: inf gives each matrix its own."""
        count = max(round(entries / dim**2), 1)
        if etas >= count:
            return cls(dim=dim, batch=(count,), **fields)
        batch = (int(etas),) if etas else ()
        return cls(dim=dim, batch=batch, draws=(count // math.prod(batch),), **fields)

    @property
    def full(self) -> bool:
        return "Cholesky" not in self.kind

    @property
    def scaled(self) -> bool:
        return self.kind.endswith("Cov")

    @property
    def free(self) -> int:
        """The length of an unconstrained vector."""
        return self.dim * (self.dim - 1) // 2 + self.scaled * self.dim

    def label(self) -> str:
        eta = f"η[{times(self.batch)}]" if self.batch else f"η={self.eta:g}"
        return f"d={self.dim} {eta} n={times(self.draws)}"

    def parameters(self, rng: np.random.Generator) -> list[Array]:
        eta = _log_uniform(rng, 0.3, 50, self.batch) if self.batch else np.asarray(self.eta, float)
        return [eta, _log_uniform(rng, 0.5, 2, self.dim)] if self.scaled else [eta]

    def build(self, library: Any, *parameters: Any) -> Any:
        eta, *scale = parameters
        prior = map(library.distribution("HalfCauchy"), scale)
        return library.distribution(self.kind)(self.dim, eta, *prior)

    def values(self, rng: np.random.Generator) -> Array:
        # A large η keeps the matrices so well conditioned that every side agrees in float32.
        source = el.LKJ if self.full else el.LKJCholesky
        matrices = source(self.dim, 2.0 + self.dim).sample(self.draws + self.batch, rng=rng)
        if self.scaled:
            sigma = _log_uniform(rng, 0.5, 2, (*matrices.shape[:-1], 1))
            matrices *= sigma * sigma.swapaxes(-1, -2) if self.full else sigma
        return matrices

    def statistics(self, draws: Array, parameters: list[Array], side: str) -> list[Array]:
        draws = draws.reshape(-1, self.dim, self.dim)[:5000]
        diagonal = draws.diagonal(0, -2, -1)
        sigma = np.sqrt(diagonal if self.full else np.einsum("nij,nij->ni", draws, draws))
        first_column = draws[..., 0] / (sigma * sigma[:, :1] if self.full else sigma)
        # PyTorch's sampler has the wrong law from the third row on.
        rows = slice(1, 2 if side == "torch" else None)
        found = [first_column[:, rows], abs(first_column[:, rows])]
        if not self.full:
            found.append((diagonal / sigma)[:, rows])
        return [*found, sigma if self.scaled else sigma.round(3)]

    def shrunk(self) -> Self:
        return replace(super().shrunk(), dim=min(self.dim, 9))


@dataclass(frozen=True, kw_only=True)
class HalfCauchy(Subject):
    kind: str = "HalfCauchy"
    free = 1

    def label(self) -> str:
        scale = f"scale[{times(self.batch)}]" if self.batch else "scalar"
        return f"{scale} n={times(self.draws)}"

    def parameters(self, rng: np.random.Generator) -> list[Array]:
        return [_log_uniform(rng, 0.5, 5, self.batch)]

    def values(self, rng: np.random.Generator) -> Array:
        return np.asarray(el.HalfCauchy(10.0).sample(self.draws + self.batch, rng=rng))

    def statistics(self, draws: Array, parameters: list[Array], side: str) -> list[Array]:
        standard = np.ravel(draws / parameters[0])[:100_000]
        return [standard, abs(standard - 1)]


@dataclass(frozen=True, kw_only=True)
class Choice(Subject):
    """A categorical, or its relaxation."""

    kind: str = "Categorical"
    categories: int
    given: str = "logits"

    @property
    def relaxed(self) -> bool:
        return "Relaxed" in self.kind

    def label(self) -> str:
        return f"{self.given}[{times((*self.batch, self.categories))}] n={times(self.draws)}"

    def parameters(self, rng: np.random.Generator) -> list[Array]:
        # No probability is so small that PyTorch would clamp it, and give another answer.
        weights = rng.uniform(-1.5, 1.5, (*self.batch, self.categories))
        if self.given == "probs":
            weights = np.exp(weights)
        return [np.asarray(0.7), weights] if self.relaxed else [weights]

    def build(self, library: Any, *parameters: Any) -> Any:
        return library.distribution(self.kind)(*parameters[:-1], **{self.given: parameters[-1]})

    def values(self, rng: np.random.Generator) -> Array:
        temperature = [2.0] if self.relaxed else []
        source = getattr(el, self.kind)(*temperature, logits=np.zeros(self.categories))
        return np.asarray(source.sample(self.draws + self.batch, rng=rng))

    def statistics(self, draws: Array, parameters: list[Array], side: str) -> list[Array]:
        labels = draws if self.kind == "Categorical" else draws.argmax(-1)
        weights = np.broadcast_to(parameters[-1], (*labels.shape, self.categories))
        found = [labels, np.take_along_axis(weights, labels[..., None], -1)]
        return found if self.kind == "Categorical" else [*found, draws.max(-1)]

    def shrunk(self) -> Self:
        return replace(super().shrunk(), categories=min(self.categories, 33))
