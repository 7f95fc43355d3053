"""Classes that a peer lacks, put together from its own parts as its users would."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from cell import Shape


class LKJForm:
    """Full matrices and covariances, from a library's ``LKJCholesky`` and ``HalfCauchy``."""

    def __init__(self, library: Any, full: bool, dim: int, eta: Any, prior: Any = None) -> None:
        self.library, self.full, self.dim, self.eta, self.prior = library, full, dim, eta, prior
        self.correlation = library.distribution("LKJCholesky")(dim, eta)

    def factors(self, shape: Shape) -> Any:
        factors = self.library.sample(self.correlation, shape)
        if self.prior is None:
            return factors
        return factors * self.library.sample(self.prior, tuple(factors.shape[:-2]))[..., None]

    def draw(self, shape: Shape) -> Any:
        factors = self.factors(shape)
        return factors @ factors.swapaxes(-1, -2) if self.full else factors

    @cached_property
    def _log_density_at_identity(self) -> Any:
        return self.correlation.log_prob(self._constant(np.eye(self.dim)))

    def _constant(self, x: np.ndarray) -> Any:
        return self.library.array(x.astype(self.library.cell.dtype))

    def log_prob(self, value: Any) -> Any:
        xp, dim = self.library.xp, self.dim
        factor = xp.linalg.cholesky(value) if self.full else value
        log_diagonal = xp.log(factor.diagonal(0, -2, -1))
        result = self._log_density_at_identity
        rows = self._constant(np.arange(dim))
        if self.prior is not None:
            variances = value.diagonal(0, -2, -1) if self.full else self.library.dot(value, value)
            log_sigma = xp.log(variances) / 2
            log_diagonal = log_diagonal - log_sigma
            jacobian = dim * (log_sigma.sum(-1) + math.log(2)) if self.full else log_sigma @ rows
            result = result + self.prior.log_prob(xp.sqrt(variances)).sum(-1) - jacobian
        if not self.full:
            result = result + log_diagonal @ (dim - rows)
        return result + 2 * (self.eta - 1) * log_diagonal.sum(-1)

    def prob(self, value: Any) -> Any:
        return self.library.xp.exp(self.log_prob(value))


class OneHot:
    """One-hot rows from NumPyro's ``Categorical``."""

    def __init__(self, library: Any, **weights: Any) -> None:
        self.library = library
        self.labels = library.distribution("Categorical")(**weights)
        [self.weights] = weights.values()
        self.entropy = self.labels.entropy

    def draw(self, shape: Shape) -> Any:
        labels = self.library.sample(self.labels, shape)
        categories = self.weights.shape[-1]
        return self.library.jax.nn.one_hot(labels, categories, dtype=self.weights.dtype)

    def log_prob(self, rows: Any) -> Any:
        return self.labels.log_prob(rows.argmax(-1))
