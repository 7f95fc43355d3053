"""The draws of the Wishart laws, against exact marginals.

A correct sampler fails a check with a chance below 1e-9, as in `lkj_checks`.
"""

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES
from cases import WISHARTS, assert_same
from lkj_checks import LEVELS, assert_binomial, assert_lkj_law
from numpy.testing import assert_allclose
from scipy import special, stats
from wishart_checks import PAIR, covariance, just_above, parameter

every_family = pytest.mark.parametrize("family", WISHARTS, ids=lambda family: family.__name__)
#: Factors lie side by side up to 12 rows in float64 and 24 in float32, and are cut above 90.
DIMS = [2, 3, 12, 13, 25, 101]


def draws_for(dim):
    return min(max(400_000 // dim**2, 100), 30_000)


def assert_follows(what, draws, law, floor=0.0):
    """Each column of `draws` has its `law`. Nothing is resolved below `floor`."""
    edges = np.maximum(law.ppf(LEVELS[:, None]), floor)
    counts = np.stack([(draws <= edge).sum(axis=0) for edge in edges])
    assert_binomial(what, counts, len(draws), law.cdf(edges))


def assert_bartlett(factors, scale, df, family):
    """Undoing the scale leaves independent normals, and roots of χ² variates on the diagonal."""
    dim, root = len(scale), np.linalg.cholesky(scale.astype(float))
    if family is el.Wishart:
        z, degrees = np.linalg.solve(root, factors), df - np.arange(dim)
    else:
        z, degrees = np.linalg.solve(factors, root[None]), df - np.arange(dim)[::-1]
    rows, columns = np.tril_indices(dim, -1)
    assert_follows("a normal", z[:, rows, columns], stats.norm(np.zeros(len(rows))), -np.inf)
    assert_follows("the normals", z[:, rows, columns].reshape(-1, 1), stats.norm([0]), -np.inf)
    assert_follows("a diagonal entry", np.einsum("nkk->nk", z) ** 2, stats.chi2(degrees))


@pytest.mark.parametrize("family", PAIR, ids=lambda family: family.__name__)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", DIMS)
def test_the_pair_has_its_exact_marginals(family, dim, dtype):
    scale, n = covariance(dim).astype(dtype), draws_for(dim)
    weights = np.vstack([np.eye(dim), np.ones(dim), np.cos(np.arange(dim))])
    spreads = np.einsum("pi,ij,pj->p", weights, scale, weights)
    for df in np.array([dim - 0.75, dim + 2.5, 1e9], dtype):
        dist, df = family(df, scale), float(df)
        forms = np.einsum("pi,nij,pj->np", weights, dist.sample(n, rng=1), weights, optimize=True)
        if family is el.Wishart:
            assert_follows("wᵀXw", forms / spreads, stats.chi2(np.full(dim + 2, df)))
        else:
            law = stats.chi2(np.full(dim + 2, df - dim + 1))
            assert_follows("1/wᵀXw", spreads / forms, law, floor=1e-30)
        if df > dim:
            assert_bartlett(dist.sample_cholesky(n, rng=2).astype(float), scale, df, family)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_last_pivot_is_exact_with_almost_no_freedom_left(dtype):
    df, scale = np.dtype(dtype).type(2.02), covariance(3).astype(dtype)
    pivot = np.linalg.cholesky(scale.astype(float))[2, 2]
    last = el.Wishart(df, scale).sample_cholesky(30_000, rng=1)[:, 2, 2:].astype(float)
    assert_follows("the last pivot", (last / pivot) ** 2, stats.chi2([float(df) - 2]), floor=1e-70)
    first = el.InverseWishart(df, scale).sample_cholesky(30_000, rng=1)[:, 0, :1].astype(float)
    assert_follows("the first", scale[0, 0] * first**-2, stats.chi2([float(df) - 2]), floor=1e-70)


def sample_correlation_cdf(r, rho, df):
    """Fisher's exact density of a sample correlation, integrated over his z = atanh r."""

    nodes, weights = special.roots_legendre(200)
    lowest = np.arctanh(rho) - 30 / np.sqrt(df) - 25 / (df - 1)
    half = (np.arctanh(r) - lowest)[..., None] / 2
    z, rho = lowest[..., None] + half * (nodes + 1), rho[..., None]
    product = rho * np.tanh(z)
    ln_density = (
        np.log((df - 1) / np.sqrt(2 * np.pi) / special.poch(df, 0.5))
        - (df - 1) * np.log(np.cosh(z - np.arctanh(rho)))
        + 0.5 * np.log((1 - rho**2) / (1 - product))
    )
    density = np.exp(ln_density) * special.hyp2f1(0.5, 0.5, df + 0.5, (1 + product) / 2)
    return (density * weights * half).sum(axis=-1)


def assert_sample_correlations(draws, center, df):
    rows, columns = np.tril_indices(len(center), -1)
    rho, spreads = center[rows, columns].astype(float), np.array([-3, -1.5, -0.5, 0, 0.5, 1.5, 3])
    edges = np.tanh(np.arctanh(rho) + spreads[:, None] / np.sqrt(df))
    counts = np.stack([(draws[:, rows, columns] <= edge).sum(axis=0) for edge in edges])
    assert_binomial("r", counts, len(draws), sample_correlation_cdf(edges, rho, df))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("dim", "df"), [(2, 1.9), (3, 2.25), (3, 40), (13, 12.5), (26, 80)])
def test_every_position_has_the_law_of_a_sample_correlation(dim, df, dtype):
    center = parameter(el.WishartCorrelation, dim).astype(dtype)
    draws = el.WishartCorrelation(df, center).sample(draws_for(dim), rng=1)
    assert_sample_correlations(draws, center, df)


def test_that_check_passes_real_observations_and_sees_one_too_many():
    center = np.array([[1, 0.8], [0.8, 1]])
    data = np.random.default_rng(1).multivariate_normal([1, 2], center, (30_000, 6))
    data -= data.mean(axis=1, keepdims=True)
    correlations = el.split_covariance(data.swapaxes(1, 2) @ data)[1]
    assert_sample_correlations(correlations, center, 5)
    with pytest.raises(AssertionError, match="implausible"):
        assert_sample_correlations(correlations, center, 4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_billion_observations_have_fishers_normal_law(dtype):
    center = parameter(el.WishartCorrelation, 3).astype(dtype)
    r = el.WishartCorrelation(1e9, center).sample(30_000, rng=1)[:, [1, 2, 2], [0, 0, 1]]
    z = np.arctanh(r.astype(float)) - np.arctanh(center[[1, 2, 2], [0, 0, 1]].astype(float))
    assert_follows("Fisher's z", z * 1e9**0.5, stats.norm(np.zeros(3)), -np.inf)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("dim", "eta"), [(2, 0.25), (4, 1.0), (14, 2.5), (30, 0.5)])
def test_around_the_identity_it_is_lkj(dim, eta, dtype):
    dist = el.WishartCorrelation(2 * eta + dim - 1, np.eye(dim), dtype=dtype)

    def factors(n, start):
        return dist.sample_cholesky(n, rng=1, start=start)

    assert_lkj_law(factors, dim, eta, dtype, draws_for(dim))


@every_family
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [*DIMS, 24, 203])
def test_matrices_factors_and_forms_are_of_the_same_draws(family, dim, dtype):
    matrices = np.array([parameter(family, dim, seed) for seed in range(3)])
    dist, n = family([[dim + 9], [1e4]], matrices, dtype=dtype), max(300 // dim, 2)
    draws, factors = dist.sample(n, rng=7), dist.sample_cholesky(n, rng=7)
    assert not np.triu(factors, 1).any()
    assert_same(dist.sample_cholesky(n - 1, rng=7, start=1), factors[1:])
    assert_same(dist.sample(n - 1, rng=7, start=1), draws[1:])

    tolerance, wide = 20 * np.finfo(dtype).eps, factors.astype(float)
    sigmas = np.linalg.norm(wide, axis=-1)
    errors = (draws - wide @ wide.swapaxes(-1, -2)) / sigmas[..., None] / sigmas[..., None, :]
    assert np.abs(errors).max() < tolerance
    weights = np.random.default_rng(1).normal(size=(5, dim)).astype(dtype)
    forms = dist.sample_quadratic_form(weights, n, rng=7)
    assert_allclose(forms, ((weights @ wide) ** 2).sum(-1), rtol=10 * tolerance)
    # At 10,000 degrees of freedom, each element of the batch is close to its own matrix.
    found, given = (el.split_covariance(each)[1] for each in (draws[:, 1], matrices))
    assert np.abs(found - given).max() < 0.08


@every_family
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [2, 5, 30])
def test_draws_are_positive_definite_at_any_parameters(family, dim, dtype):
    info, ordinary = np.finfo(dtype), parameter(family, dim)
    nearly_singular = np.where(np.eye(dim), 1, 1 - 4 * dim**2 * info.eps)
    matrices = [ordinary, nearly_singular]
    if family in PAIR:
        matrices += [ordinary * info.tiny, ordinary * (info.max / 100)]
    dfs = np.array([just_above(dim - 1, dtype), dim - 0.99, dim - 0.9, 1e9, info.max], dtype)
    dist = family(dfs[:, None], np.array(matrices, dtype))
    draws, factors = dist.sample(600 // dim, rng=1), dist.sample_cholesky(600 // dim, rng=1)
    assert dist.support.check(draws).all()
    np.linalg.cholesky(draws)
    assert el.constraints.lower_cholesky.check(factors).all()
    if family in PAIR:
        assert np.isfinite(dist.log_prob(draws)[:, :-1]).all()


def test_the_three_laws_and_lkj_share_no_random_numbers():
    dists = [family(5, np.eye(2)) for family in WISHARTS] + [el.LKJ(2, 2.0)]
    signs = [dist.sample(10_000, rng=7)[:, 1, 0] > 0 for dist in dists]
    agreements = [np.sum(a == b) for i, a in enumerate(signs) for b in signs[:i]]
    assert_binomial("agreeing signs", np.array(agreements), 10_000, 0.5)
