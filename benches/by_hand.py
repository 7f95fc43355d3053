"""Hand-written NumPy, which is usually the peer to beat: bare formulas, in place where it pays.

Nothing here validates, or guards against zeros and tails.
"""

import math
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from cell import Array, Shape

_TOLERANCE = 2e-5


def special() -> Any:
    import scipy.special

    return scipy.special


def dot(x: Array, y: Array) -> Array:
    """Along the last axis. Unlike ``(x * y).sum(-1)`` it is quick when that axis is short."""
    return np.einsum("...k,...k->...", x, y)


def total(x: Array) -> Array:
    return np.einsum("...k->...", x)


def in_place(function: np.ufunc, x: Array) -> Array:
    return function(x, out=x) if x.ndim else function(x)


def sum_to(gradient: Array, shape: Shape) -> Array:
    """Sum away the leading axes that an input of this shape was broadcast along."""
    extra = tuple(range(gradient.ndim - len(shape)))
    return gradient.sum(extra) if extra else gradient


class _Density:
    def prob(self, value: Array) -> Array:
        return in_place(np.exp, self.log_prob(value))


class HalfCauchy:
    support = SimpleNamespace(check=lambda x: x >= 0)
    bijector = SimpleNamespace(
        forward=lambda x: np.exp(x[..., 0]),
        inverse=lambda value: np.log(value)[..., None],
        log_det_jacobian=lambda x: x[..., 0].copy(),
        vjp=lambda x, cotangent: np.exp(x) * cotangent[..., None],
    )

    def __init__(self, scale: Array) -> None:
        self.scale = scale

    def sample(self, shape: Shape, rng: np.random.Generator) -> Array:
        u = rng.random(shape + self.scale.shape, self.scale.dtype)
        u *= math.pi / 2
        x = np.tan(u, out=u)
        x *= self.scale
        return x

    def _inverse_density(self, x: Array) -> Array:
        y = x * x
        y /= self.scale
        y += self.scale
        y *= math.pi / 2
        return y

    def prob(self, x: Array) -> Array:
        return in_place(np.reciprocal, self._inverse_density(x))

    def log_prob(self, x: Array) -> Array:
        return in_place(np.negative, in_place(np.log, self._inverse_density(x)))

    def log_prob_grad(self, x: Array) -> dict[str, Array]:
        s = self.scale
        slope = -2 / (x * x + s * s)
        return {"value": x * slope, "scale": sum_to(slope * s + 1 / s, s.shape)}

    def unconstrained_log_prob_and_grad(self, x: Array) -> tuple[Array, Array]:
        z = np.exp(x[..., 0]) / self.scale
        share = 2 / (1 + z * z)
        return np.log(z * share / math.pi), (share - 1)[..., None]

    def cdf(self, x: Array) -> Array:
        y = in_place(np.arctan, x / self.scale)
        y *= 2 / math.pi
        return y

    def sf(self, x: Array) -> Array:
        y = in_place(np.arctan, self.scale / x)
        y *= 2 / math.pi
        return y

    def icdf(self, p: Array) -> Array:
        x = in_place(np.tan, p * (math.pi / 2))
        x *= self.scale
        return x

    def isf(self, p: Array) -> Array:
        return self.scale / in_place(np.tan, p * (math.pi / 2))

    def entropy(self) -> Array:
        return in_place(np.log, self.scale * (2 * math.pi))

    def kl(self, other: "HalfCauchy") -> Array:
        p, q = self.scale, other.scale
        return in_place(np.log, (p + q) ** 2 / (4 * p * q))

    @property
    def mean(self) -> Array:
        return np.full_like(self.scale, np.inf)

    variance = mean


class LKJCholesky(_Density):
    """Row k is (z, √g) normalised, for k standard normals z and g = 2·Gamma(b_k)."""

    def __init__(self, dim: int, eta: Array) -> None:
        self.dim, self.eta, self.dtype = dim, eta, eta.dtype
        self.support = SimpleNamespace(check=_is_correlation_factor)

    def _rows(self, shape: Shape, rng: np.random.Generator) -> Any:
        """k, z, √g and the reciprocal of their length, for each row but the first."""
        for k in range(1, self.dim):
            z = rng.standard_normal((*shape, k), self.dtype)
            g = 2 * rng.standard_gamma(self.eta + (self.dim - 1 - k) / 2, shape, self.dtype)
            yield k, z, np.sqrt(g), 1 / np.sqrt(dot(z, z) + g)

    def sample(self, shape: Shape, rng: np.random.Generator) -> Array:
        shape += self.eta.shape
        factor = np.zeros((*shape, self.dim, self.dim), self.dtype)
        factor[..., 0, 0] = 1
        for k, z, root, shrink in self._rows(shape, rng):
            np.multiply(z, shrink[..., None], out=factor[..., k, :k])
            np.multiply(root, shrink, out=factor[..., k, k])
        return factor

    def quadratic_form(self, weights: Array, shape: Shape, rng: np.random.Generator) -> Array:
        """|Lᵀw|², a row at a time."""
        shape += self.eta.shape
        product = np.zeros((*shape, self.dim), self.dtype)
        product[..., 0] = weights[0]
        for k, z, root, shrink in self._rows(shape, rng):
            shrink *= weights[k]
            z *= shrink[..., None]
            product[..., :k] += z
            product[..., k] = root * shrink
        return dot(product, product)

    # Differences of ln Γ cancel, so they are taken in float64, which costs SciPy no more.
    @cached_property
    def _a(self) -> Array:
        return self.eta.astype(float)[..., None] + (self.dim - 1) / 2

    @cached_property
    def _b(self) -> Array:
        return self._a - np.arange(1, self.dim) / 2

    @cached_property
    def _exponents(self) -> Array:
        return (2 * self._b - 2).astype(self.dtype)

    @cached_property
    def _log_normalizer(self) -> Array:
        gammas = total(special().gammaln(self._b) - special().gammaln(self._a))
        return gammas + self.dim * (self.dim - 1) / 4 * math.log(math.pi)

    def _mean_log_diagonal(self) -> Array:
        return (special().digamma(self._b) - special().digamma(self._a)) / 2

    def _mean_diagonal(self) -> Array:
        return special().poch(self._b, 0.5) / special().poch(self._a, 0.5)

    def log_prob(self, factor: Array) -> Array:
        diagonal = factor.diagonal(0, -2, -1)[..., 1:]
        # NumPy's inner loop should be a long one, which for small matrices is across them.
        logs = np.log(diagonal, order="F" if self.dim <= 8 else "C")
        result = dot(logs, self._exponents) if self.eta.ndim else logs @ self._exponents
        result -= self._log_normalizer.astype(self.dtype)
        return result

    def log_prob_grad(self, factor: Array) -> dict[str, Array]:
        k = np.arange(1, self.dim)
        diagonal = factor.diagonal(0, -2, -1)[..., 1:]
        by_value = np.zeros(factor.shape, self.dtype)
        by_value[..., k, k] = self._exponents / diagonal
        by_eta = total(np.log(diagonal)) - total(self._mean_log_diagonal()).astype(self.dtype)
        return {"value": by_value, "concentration": 2 * sum_to(by_eta, self.eta.shape)}

    def unconstrained_log_prob_and_grad(self, x: Array) -> tuple[Array, Array]:
        powers, partial = self._partial_powers, np.tanh(x)
        logs = np.log1p(-partial * partial)
        log_prob = dot(logs, powers) - self._log_normalizer.astype(self.dtype)
        return log_prob, -2 * powers * partial

    @cached_property
    def _partial_powers(self) -> Array:
        columns = np.tril_indices(self.dim, -1)[1]
        return self._b[..., columns].astype(self.dtype)

    @cached_property
    def bijector(self) -> "_PartialCorrelations":
        return _PartialCorrelations(self.dim, self.dtype)

    def entropy(self) -> Array:
        mean_log_density = dot(2 * self._b - 2, self._mean_log_diagonal())
        return (self._log_normalizer - mean_log_density).astype(self.dtype)

    def kl(self, other: "LKJCholesky") -> Array:
        shift = 2 * (self._a - other._a)[..., 0] * total(self._mean_log_diagonal())
        return (shift - self._log_normalizer + other._log_normalizer).astype(self.dtype)

    @property
    def mean(self) -> Array:
        k = np.arange(1, self.dim)
        mean = np.zeros((*self.eta.shape, self.dim, self.dim), self.dtype)
        mean[..., 0, 0], mean[..., k, k] = 1, self._mean_diagonal()
        return mean

    @property
    def variance(self) -> Array:
        k = np.arange(1, self.dim)
        variance = np.tri(self.dim, k=-1, dtype=self.dtype) / (2 * self._a[..., None]).astype(
            self.dtype
        )
        variance[..., k, k] = self._b / self._a - self._mean_diagonal() ** 2
        return variance


def _is_correlation_factor(x: Array) -> Array:
    above = np.triu_indices(x.shape[-1], 1)
    rows = (abs(dot(x, x) - 1) < _TOLERANCE) & (x.diagonal(0, -2, -1) > 0)
    return rows.all(-1) & ~x[..., above[0], above[1]].any(-1)


class _PartialCorrelations:
    def __init__(self, dim: int, dtype: np.dtype) -> None:
        self.dim = dim
        self.rows, self.columns = np.tril_indices(dim, -1)
        self.powers = ((self.rows - self.columns + 1) / 2).astype(dtype)

    def _parts(self, x: Array) -> tuple[Array, Array]:
        """The partial correlations over a unit diagonal, and the length left before each."""
        partial = np.zeros((*x.shape[:-1], self.dim, self.dim), x.dtype)
        partial[..., self.rows, self.columns] = np.tanh(x)
        left = np.ones_like(partial)
        np.cumprod(np.sqrt(1 - partial[..., :-1] ** 2), -1, out=left[..., 1:])
        np.einsum("...ii->...i", partial)[...] = 1
        return partial, left

    def forward(self, x: Array) -> Array:
        partial, left = self._parts(x)
        return np.multiply(partial, left, out=left)

    def inverse(self, factor: Array) -> Array:
        below = factor[..., self.rows, self.columns]
        used = np.cumsum(factor * factor, -1)[..., self.rows, self.columns]
        return np.arcsinh(below / np.sqrt(1 - used))

    def log_det_jacobian(self, x: Array) -> Array:
        return -2 * (in_place(np.log, np.cosh(x)) @ self.powers)

    def vjp(self, x: Array, cotangent: Array) -> Array:
        partial, left = self._parts(x)
        left *= cotangent
        from_here_on = np.cumsum((partial * left)[..., ::-1], -1)[..., ::-1]
        return (left - partial * from_here_on)[..., self.rows, self.columns]


class _Weights:
    """Unnormalised weights and their logarithms, each worked out only if it is needed."""

    def __init__(self, probs: Array | None = None, logits: Array | None = None) -> None:
        self.given = "probs" if logits is None else "logits"
        if logits is None:
            self.weights = probs
        else:
            self.logs = logits - logits.max(-1, keepdims=True)

    @cached_property
    def weights(self) -> Array:
        return np.exp(self.logs)

    @cached_property
    def logs(self) -> Array:
        return np.log(self.weights)

    @cached_property
    def total(self) -> Array:
        return total(self.weights)

    @property
    def probs(self) -> Array:
        return self.weights / self.total[..., None]

    def entropy(self) -> Array:
        return np.log(self.total) - dot(self.weights, self.logs) / self.total

    def kl(self, other: "_Weights") -> Array:
        if self.given == "probs":
            log_ratio = in_place(np.log, self.weights / other.weights)
        else:
            log_ratio = self.logs - other.logs
        return dot(self.weights, log_ratio) / self.total + np.log(other.total / self.total)

    def _labels(self, shape: Shape, rng: np.random.Generator) -> Array:
        cumulative = self._cumulative
        u = rng.random(shape + cumulative.shape[:-1], cumulative.dtype) * cumulative[..., -1]
        if cumulative.ndim == 1:
            return cumulative[:-1].searchsorted(u, "right")
        return (cumulative >= u[..., None]).argmax(-1)

    @cached_property
    def _cumulative(self) -> Array:
        return self.weights.cumsum(-1)

    def _gradient(self, counts: Array, draws: int) -> Array:
        if self.given == "logits":
            return counts - draws * self.probs
        return counts / self.weights - (draws / self.total)[..., None]


class Categorical(_Weights, _Density):
    sample = _Weights._labels

    @property
    def mode(self) -> Array:
        return (self.weights if self.given == "probs" else self.logs).argmax(-1)

    def log_prob(self, labels: Array) -> Array:
        if self.weights.ndim == 1:
            return self._table.take(labels)
        rows = np.arange(len(self.weights))
        if self.given == "probs":
            return np.log(self.weights[rows, labels] / self.total)
        return self.logs[rows, labels] - np.log(self.total)

    @cached_property
    def _table(self) -> Array:
        return self.logs - np.log(self.total)

    def log_prob_grad(self, labels: Array) -> dict[str, Array]:
        weights = self.weights
        starts = np.arange(0, weights.size, weights.shape[-1])
        counts = np.bincount((labels + starts).ravel(), minlength=weights.size)
        counts = counts.reshape(weights.shape).astype(weights.dtype)
        return {self.given: self._gradient(counts, labels.size // len(starts))}


class OneHotCategorical(_Weights, _Density):
    support = SimpleNamespace(check=lambda x: (abs(total(x) - 1) < _TOLERANCE) & (x >= 0).all(-1))
    mean = _Weights.probs

    @property
    def variance(self) -> Array:
        probs = self.probs
        return probs * (1 - probs)

    def sample(self, shape: Shape, rng: np.random.Generator) -> Array:
        labels = self._labels(shape, rng)
        categories = self.weights.shape[-1]
        rows = np.zeros((*labels.shape, categories), self.weights.dtype)
        rows.reshape(-1)[np.arange(0, rows.size, categories) + labels.ravel()] = 1
        return rows

    def log_prob(self, rows: Array) -> Array:
        picked = rows @ self.logs if self.logs.ndim == 1 else dot(rows, self.logs)
        return picked - np.log(self.total)


class ExpRelaxedCategorical(_Weights, _Density):
    def __init__(self, temperature: Array, probs: Any = None, logits: Any = None) -> None:
        # Neither draws nor densities need normalised logits.
        self.logs = np.log(probs) if logits is None else logits
        self.temperature = temperature

    def _scores(self, shape: Shape, rng: np.random.Generator) -> Array:
        scores = rng.random(shape + self.logs.shape, self.logs.dtype)
        np.maximum(scores, 1e-30, out=scores)
        np.log(np.negative(np.log(scores, out=scores), out=scores), out=scores)
        np.subtract(self.logs, scores, out=scores)
        scores /= self.temperature
        scores -= scores.max(-1, keepdims=True)
        return scores

    def sample(self, shape: Shape, rng: np.random.Generator) -> Array:
        scores = self._scores(shape, rng)
        scores -= np.log(total(np.exp(scores)))[..., None]
        return scores

    def log_prob(self, value: Array) -> Array:
        categories = value.shape[-1]
        scores = value * -self.temperature
        scores += self.logs
        scores -= scores.max(-1, keepdims=True)
        constant = math.lgamma(categories) + (categories - 1) * math.log(self.temperature)
        return constant + total(scores) - categories * np.log(total(np.exp(scores, out=scores)))


class RelaxedOneHotCategorical(ExpRelaxedCategorical):
    def sample(self, shape: Shape, rng: np.random.Generator) -> Array:
        weights = in_place(np.exp, self._scores(shape, rng))
        weights /= total(weights)[..., None]
        return weights

    def log_prob(self, value: Array) -> Array:
        logs = np.log(value)
        return super().log_prob(logs) - total(logs)
