"""The four forms of the LKJ distribution behind one signature."""

import elliptope as el
import numpy as np
import pytest

CORRELATIONS = [el.LKJCholesky, el.LKJ]
COVARIANCES = [el.LKJCholeskyCov, el.LKJCov]
FACTORS = [el.LKJCholesky, el.LKJCholeskyCov]
MATRICES = [el.LKJ, el.LKJCov]

each_form = pytest.mark.parametrize("form", CORRELATIONS + COVARIANCES)
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])

TOLERANCE = {"float32": 1e-5, "float64": 1e-12}


def build(form, dim, eta=2.0, scale=None, library=el, **options):
    """By default each row of a covariance has a scale of its own, so that a mix-up shows."""
    cls = getattr(library, form.__name__)
    if form in CORRELATIONS:
        return cls(dim, eta, **options)
    prior = library.HalfCauchy(np.linspace(0.5, 3.0, dim) if scale is None else scale)
    return cls(dim, eta, prior, **options)


def gram(factor):
    factor = np.asarray(factor, dtype=np.float64)
    return factor @ factor.swapaxes(-1, -2)


def as_matrix(form, value):
    return gram(value) if form in FACTORS else value.astype(np.float64)


def diagonal(matrix):
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def moderate_values(form, dim, shape=(), seed=0):
    """Well-conditioned values, made without the library."""
    rng = np.random.default_rng(seed)
    factor = np.tril(rng.normal(size=(*shape, dim, dim)), -1) / np.sqrt(dim) + np.eye(dim)
    factor /= np.linalg.norm(factor, axis=-1, keepdims=True)
    if form in COVARIANCES:
        factor *= rng.uniform(0.5, 2.0, size=(*shape, dim, 1))
    return factor if form in FACTORS else gram(factor)
