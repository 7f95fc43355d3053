"""Hand-written NumPy for matrices, batched over the draws, with BLAS where that is quicker."""

import math

import numpy as np
from by_hand import dot, in_place, rng, total
from scipy.linalg import get_blas_funcs
from scipy.special import gammaln, multigammaln


def gram(factors):
    # For small matrices a contiguous copy is quicker than BLAS's symmetric product.
    transposed = factors.swapaxes(-1, -2)
    return factors @ (transposed.copy() if factors.shape[-1] < 48 else transposed)


def log_det(factors):
    return 2 * total(np.log(factors.diagonal(0, -2, -1)))


def divide(c, factors):
    """c L⁻¹ for each lower-triangular L."""
    if len(c) > 16:
        trsm = get_blas_funcs("trsm", (c,))
        return np.stack([trsm(1.0, factor.T, c.T).T for factor in factors])
    result = np.zeros_like(factors)
    for j in reversed(range(len(c))):
        later = np.einsum("nik,nk->ni", result[:, j:, j + 1 :], factors[:, j + 1 :, j])
        result[:, j:, j] = (c[j:, j] - later) / factors[:, j, j, None]
    return result


class LKJCholesky:
    """Row k is (z, √g) normalised, for k standard normals z and g = 2·Gamma(b_k)."""

    def __init__(self, dim, eta):
        self.dim, self.batch, self.dtype = dim, eta.shape, eta.dtype
        # Differences of ln Γ cancel, so they are taken in float64.
        a = eta.astype(float)[..., None] + (dim - 1) / 2
        b = a - np.arange(1, dim) / 2
        log_normalizer = total(gammaln(b) - gammaln(a)) + dim * (dim - 1) / 4 * math.log(math.pi)
        self.b, self.log_normalizer = b.astype(self.dtype), log_normalizer.astype(self.dtype)

    def _rows(self, shape):
        """k, z, √g and the reciprocal of their length, for each row but the first."""
        for k in range(1, self.dim):
            z = rng.standard_normal((*shape, k), self.dtype)
            g = 2 * rng.standard_gamma(self.b[..., k - 1], shape, self.dtype)
            yield k, z, np.sqrt(g), 1 / np.sqrt(dot(z, z) + g)

    def sample(self, shape):
        factor = np.zeros((*shape, *self.batch, self.dim, self.dim), self.dtype)
        factor[..., 0, 0] = 1
        for k, z, root, shrink in self._rows(shape + self.batch):
            np.multiply(z, shrink[..., None], out=factor[..., k, :k])
            np.multiply(root, shrink, out=factor[..., k, k])
        return factor

    def sample_quadratic_form(self, weights, shape):
        """|Lᵀw|², which for one portfolio is summed a row at a time."""
        if weights.ndim == 2:
            product = self.sample(shape).swapaxes(1, 2) @ weights.T
            return np.einsum("nkp,nkp->np", product, product)
        product = np.zeros((*shape, self.dim), self.dtype)
        product[..., 0] = weights[0]
        for k, z, root, shrink in self._rows(shape):
            shrink *= weights[k]
            product[..., :k] += in_place(np.multiply, z, shrink[..., None])
            product[..., k] = root * shrink
        return dot(product, product)

    def sample_data(self, rows, shape):
        factors = self.sample(shape)
        normals = rng.standard_normal((*shape, rows, self.dim), self.dtype)
        return factors, normals @ factors.swapaxes(-1, -2)

    def log_prob(self, factor):
        # NumPy's inner loop should be a long one, which for small matrices is across them.
        logs = np.log(factor.diagonal(0, -2, -1)[..., 1:], order="F" if self.dim <= 8 else "C")
        exponents = 2 * self.b - 2
        return (dot(logs, exponents) if self.batch else logs @ exponents) - self.log_normalizer


class ConditionalLKJ:
    """For known entries whose variables are in a perfect order."""

    def __init__(self, known, eta):
        self.dim, self.eta, self.dtype, self.steps = len(known), float(eta), known.dtype, []
        for k in range(1, self.dim):
            near = np.flatnonzero(~np.isnan(known[k, :k]))
            clique = slice(near[0], k) if len(near) else slice(0, 0)
            inverse = np.linalg.inv(known[clique, clique])
            beta = inverse @ known[k, clique]
            self.steps.append((k, clique, inverse, beta, math.sqrt(1 - known[k, clique] @ beta)))

    def sample(self, shape):
        factor = np.zeros((*shape, self.dim, self.dim), self.dtype)
        factor[:, 0, 0] = 1
        for k, clique, inverse, beta, spread in self.steps:
            rows = factor[:, clique, :k]
            if len(beta) == k:
                factor[:, k, :k], factor[:, k, k] = beta @ rows[0], spread
                continue
            z = rng.standard_normal((*shape, k), self.dtype)
            g = 2 * rng.standard_gamma(self.eta + (self.dim - 1 - k) / 2, shape, self.dtype)
            if len(beta):
                z -= np.einsum("nc,nck->nk", np.einsum("nck,nk->nc", rows, z) @ inverse, rows)
            shrink = spread / np.sqrt(dot(z, z) + g)
            z *= shrink[:, None]
            if len(beta):
                z += np.einsum("c,nck->nk", beta, rows)
            factor[:, k, :k], factor[:, k, k] = z, np.sqrt(g) * shrink
        return gram(factor)


class Wishart:
    def __init__(self, df, scale):
        self.df, self.dim, self.root = float(df), len(scale), np.linalg.cholesky(scale)
        self.precision = np.linalg.inv(scale)
        self.degrees = self.df - np.arange(self.dim, dtype=scale.dtype)
        log_gamma = float(multigammaln(self.df / 2, self.dim))
        self.constant = -self.df * self.dim / 2 * math.log(2) - log_gamma

    def _bartlett(self, shape, degrees):
        dim, dtype = self.dim, self.root.dtype
        rows, columns = np.tril_indices(dim, -1)
        z = np.zeros((*shape, dim * dim), dtype)
        z[:, rows * dim + columns] = rng.standard_normal((*shape, len(rows)), dtype)
        z[:, :: dim + 1] = np.sqrt(2 * rng.standard_gamma(degrees / 2, (*shape, dim), dtype))
        return z.reshape(-1, dim, dim)

    def sample_cholesky(self, shape):
        return self.root @ self._bartlett(shape, self.degrees)

    def sample(self, shape):
        return gram(self.sample_cholesky(shape))

    def log_prob(self, x):
        trace = x.reshape(len(x), -1) @ self.precision.ravel()
        power = (self.df - self.dim - 1) * log_det(np.linalg.cholesky(x))
        return (power - trace - self.df * log_det(self.root)) / 2 + self.constant


class InverseWishart(Wishart):
    def sample_cholesky(self, shape):
        return divide(self.root, self._bartlett(shape, self.degrees[::-1]))

    def log_prob(self, x):
        factors = np.linalg.cholesky(x)
        # Reversing both axes of a transpose keeps it lower-triangular, and turns L⁻¹c into c L⁻¹.
        solved = divide(self.root[::-1, ::-1].T, factors[:, ::-1, ::-1].swapaxes(1, 2))
        trace = np.einsum("nij,nij->n", solved, solved)
        power = (self.df + self.dim + 1) * log_det(factors)
        return (self.df * log_det(self.root) - power - trace) / 2 + self.constant


class WishartCorrelation(Wishart):
    def sample_cholesky(self, shape):
        factors = super().sample_cholesky(shape)
        return in_place(np.divide, factors, np.sqrt(dot(factors, factors))[..., None])


class MultivariateNormal:
    def __init__(self, loc, scale_tril):
        self.loc, self.root, self.inverse = loc, scale_tril, np.linalg.inv(scale_tril)
        self.constant = -(log_det(scale_tril) + len(loc) * math.log(2 * math.pi)) / 2

    def _centred(self, shape):
        return rng.standard_normal((*shape, len(self.loc)), self.loc.dtype) @ self.root.T

    def _squared_distance(self, x):
        z = (x - self.loc) @ self.inverse.T
        return dot(z, z)

    def sample(self, shape):
        return in_place(np.add, self._centred(shape), self.loc)

    def log_prob(self, x):
        return self._squared_distance(x) * -0.5 + self.constant


class MultivariateStudentT(MultivariateNormal):
    def __init__(self, df, loc, scale_tril):
        super().__init__(loc, scale_tril)
        self.half, self.power = float(df) / 2, (float(df) + len(loc)) / 2
        log_gammas = math.lgamma(self.power) - math.lgamma(self.half)
        self.constant += log_gammas - len(loc) / 2 * math.log(self.half)

    def _centred(self, shape):
        stretch = np.sqrt(self.half / rng.standard_gamma(self.half, (*shape, 1), self.loc.dtype))
        return in_place(np.multiply, super()._centred(shape), stretch)

    def log_prob(self, x):
        return np.log1p(self._squared_distance(x) / (2 * self.half)) * -self.power + self.constant


def nearest_correlation(matrix):
    """Alternating projections with Dykstra's correction. Converged matrices leave the stack."""
    diagonal = np.arange(matrix.shape[-1])
    shifted = matrix.reshape(-1, *matrix.shape[-2:]).copy()
    result, left = np.empty_like(shifted), np.arange(len(shifted))
    while len(left):
        values, vectors = np.linalg.eigh(shifted)
        definite = (vectors * np.maximum(values, 1e-8)[:, None]) @ vectors.swapaxes(1, 2)
        error = 1 - definite.diagonal(0, 1, 2)
        shifted[:, diagonal, diagonal] += error
        if (done := dot(error, error) < 1e-18).any():
            result[left[done]] = definite[done]
            shifted, left = shifted[~done], left[~done]
    return result.reshape(matrix.shape)
