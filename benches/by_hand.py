"""Hand-written NumPy, which is usually the peer to beat: bare formulas, in place where it pays.

Nothing here validates, or guards against zeros and tails.
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import erf, erfinv, gammaln, ndtr, ndtri, stdtr, stdtrit

rng = np.random.default_rng()


def dot(x, y):
    """Along the last axis. Unlike ``(x * y).sum(-1)`` it is quick when that axis is short."""
    if x.ndim == 3 and x.shape[1] == 1 and y.ndim == 2:
        return x[:, 0] @ y.T  # All pairs.
    return np.einsum("...k,...k->...", x, y)


def total(x):
    return np.einsum("...k->...", x)


def in_place(function, x, *others):
    return function(x, *others, out=x) if x.ndim else function(x, *others)


class Scale:
    def __init__(self, scale):
        self.scale, self.dtype = scale, scale.dtype

    def sample(self, shape):
        return in_place(np.multiply, self._standard(shape + self.scale.shape), self.scale)


class HalfCauchy(Scale):
    def _standard(self, shape):
        return in_place(np.tan, in_place(np.multiply, rng.random(shape, self.dtype), math.pi / 2))

    def log_prob(self, x):
        y = x * x
        y /= self.scale
        y += self.scale
        y *= math.pi / 2
        return in_place(np.negative, in_place(np.log, y))

    def cdf(self, x):
        return in_place(np.multiply, in_place(np.arctan, x / self.scale), 2 / math.pi)

    def icdf(self, p):
        return in_place(np.multiply, in_place(np.tan, p * (math.pi / 2)), self.scale)


class HalfNormal(Scale):
    def _standard(self, shape):
        return in_place(np.abs, rng.standard_normal(shape, self.dtype))

    def log_prob(self, x):
        y = in_place(np.square, x / self.scale)
        y *= -0.5
        y -= np.log(self.scale * math.sqrt(math.pi / 2))
        return y

    def cdf(self, x):
        return in_place(erf, x / (self.scale * math.sqrt(2)))

    def icdf(self, p):
        return in_place(np.multiply, erfinv(p), self.scale * math.sqrt(2))

    variance = property(lambda self: self.scale**2 * (1 - 2 / math.pi))


class Exponential:
    def __init__(self, rate):
        self.rate = rate

    def sample(self, shape):
        x = rng.standard_exponential(shape + self.rate.shape, self.rate.dtype)
        return in_place(np.divide, x, self.rate)

    def log_prob(self, x):
        y = x * self.rate
        return np.subtract(np.log(self.rate), y, out=y)


class LogNormal:
    def __init__(self, loc, scale):
        self.loc, self.scale = loc, scale

    def sample(self, shape):
        x = rng.standard_normal(shape + self.loc.shape, self.loc.dtype)
        x *= self.scale
        x += self.loc
        return np.exp(x, out=x)

    def log_prob(self, x):
        logs = np.log(x)
        y = in_place(np.square, (logs - self.loc) / self.scale)
        y *= -0.5
        y -= logs
        y -= np.log(self.scale * math.sqrt(2 * math.pi))
        return y

    def cdf(self, x):
        return in_place(ndtr, (np.log(x) - self.loc) / self.scale)

    def icdf(self, p):
        return in_place(np.exp, ndtri(p) * self.scale + self.loc)

    variance = property(lambda self: np.expm1(self.scale**2) * np.exp(2 * self.loc + self.scale**2))


class HalfStudentT(HalfNormal):
    def __init__(self, df, scale):
        super().__init__(scale)
        self.df = df

    def _standard(self, shape):
        gamma = rng.standard_gamma(self.df / 2, shape, self.dtype)
        stretch = in_place(np.sqrt, np.divide(self.df / 2, gamma, out=gamma))
        return in_place(np.multiply, stretch, super()._standard(shape))

    def log_prob(self, x):
        df, width = self.df, self.scale * np.sqrt(self.df)
        y = in_place(np.log1p, in_place(np.square, x / width))
        y *= -(df + 1) / 2
        y += gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(width * math.sqrt(math.pi / 4))
        return y

    def cdf(self, x):
        return 2 * stdtr(self.df, x / self.scale) - 1

    def icdf(self, p):
        return stdtrit(self.df, (1 + p) / 2) * self.scale


class Categorical:
    """Unnormalised weights and their logarithms are each worked out only if they are needed."""

    def __init__(self, probs=None, logits=None):
        self.from_probs = logits is None
        if self.from_probs:
            self.weights = probs
        else:
            self.logs = logits - logits.max(-1, keepdims=True)

    weights = cached_property(lambda self: np.exp(self.logs))
    logs = cached_property(lambda self: np.log(self.weights))
    total = cached_property(lambda self: total(self.weights))
    cumulative = cached_property(lambda self: self.weights.cumsum(-1))
    normalized_logs = cached_property(lambda self: self.logs - np.log(self.total)[..., None])

    def sample(self, shape):
        cumulative = self.cumulative
        u = rng.random(shape + cumulative.shape[:-1], cumulative.dtype) * cumulative[..., -1]
        if cumulative.ndim == 1:
            return cumulative[:-1].searchsorted(u, "right")
        return (cumulative >= u[..., None]).argmax(-1)

    def log_prob(self, labels):
        if self.weights.ndim == 1:
            return self.normalized_logs.take(labels)
        rows = np.arange(len(self.weights))
        if self.from_probs:
            return np.log(self.weights[rows, labels] / self.total)
        return self.logs[rows, labels] - np.log(self.total)

    def entropy(self):
        return np.log(self.total) - dot(self.weights, self.logs) / self.total

    def kl(self, other):
        if self.weights.ndim > other.weights.ndim:
            return -dot(self.weights, other.normalized_logs) / self.total - self.entropy()
        if self.from_probs:
            log_ratio = in_place(np.log, self.weights / other.weights)
        else:
            log_ratio = self.logs - other.logs
        return dot(self.weights, log_ratio) / self.total + np.log(other.total / self.total)


class OneHotCategorical(Categorical):
    def sample(self, shape):
        labels, categories = super().sample(shape), self.weights.shape[-1]
        rows = np.zeros((*labels.shape, categories), self.weights.dtype)
        rows.reshape(-1)[np.arange(0, rows.size, categories) + labels.ravel()] = 1
        return rows

    def log_prob(self, rows):
        picked = rows @ self.logs if self.logs.ndim == 1 else dot(rows, self.logs)
        return picked - np.log(self.total)


class ExpRelaxedCategorical:
    def __init__(self, temperature, logits):
        self.temperature, self.logits = temperature, logits

    def _scores(self, shape):
        scores = rng.random(shape + self.logits.shape, self.logits.dtype)
        np.maximum(scores, 1e-30, out=scores)
        np.log(np.negative(np.log(scores, out=scores), out=scores), out=scores)
        np.subtract(self.logits, scores, out=scores)
        scores /= self.temperature
        return in_place(np.subtract, scores, scores.max(-1, keepdims=True))

    def sample(self, shape):
        scores = self._scores(shape)
        return in_place(np.subtract, scores, np.log(total(np.exp(scores)))[..., None])

    def log_prob(self, value):
        categories = value.shape[-1]
        scores = value * -self.temperature
        scores += self.logits
        scores -= scores.max(-1, keepdims=True)
        constant = math.lgamma(categories) + (categories - 1) * math.log(self.temperature)
        return constant + total(scores) - categories * np.log(total(np.exp(scores, out=scores)))


class RelaxedOneHotCategorical(ExpRelaxedCategorical):
    def sample(self, shape):
        weights = in_place(np.exp, self._scores(shape))
        return in_place(np.divide, weights, total(weights)[..., None])

    def log_prob(self, value):
        logs = np.log(value)
        return super().log_prob(logs) - total(logs)
