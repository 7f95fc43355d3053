"""SpectralCorrelation has its eigenvalues, and the distribution of SciPy's draws once shuffled."""

import pickle

import elliptope as el
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from scipy import stats

SPECTRA = {
    "even": lambda d: np.arange(1.0, d + 1),
    "identity": np.ones,
    "nearly the identity": lambda d: 1 + 1e-15 * np.arange(d),
    "one factor": lambda d: np.append(np.ones(d - 1), 1e6),
    "two ties": lambda d: np.arange(d) % 2 + 1.0,
    "graded": lambda d: np.geomspace(1e-30, 1, d),
    "huge": lambda d: np.linspace(1e38, 3e38, d),
}


def scaled(eigenvalues):
    return np.sort(eigenvalues) / np.mean(eigenvalues)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dim", [2, 3, 8, 9, 33, 130])
@pytest.mark.parametrize("kind", SPECTRA)
def test_draws_are_valid_and_have_the_eigenvalues(kind, dim, dtype):
    dist = el.SpectralCorrelation(SPECTRA[kind](dim), dtype=dtype)
    count, rounding = 600 // dim, 20 * dim * np.finfo(dtype).eps
    draws, factors = dist.sample(count, rng=1), dist.sample_cholesky(count, rng=1)
    assert dist.support.check(draws).all()
    assert el.constraints.corr_cholesky.check(factors).all()
    expected = np.tile(scaled(dist.eigenvalues.astype(float)), (count, 1))
    singular_values = np.linalg.svd(factors.astype(float), compute_uv=False)[:, ::-1]
    assert_allclose(singular_values, expected**0.5, 0, rounding)
    # A matrix that is singular once rounded is moved by about d² roundings.
    moved = rounding + 4 * dim**2 * np.finfo(float).eps
    assert_allclose(
        np.linalg.eigvalsh(draws.astype(float)), expected, moved + rounding, rounding + moved
    )


def test_a_factor_keeps_eigenvalues_that_its_matrix_cannot():
    eigenvalues = np.geomspace(1e-20, 1, 6)
    with mpmath.workdps(60):
        for factor in el.SpectralCorrelation(eigenvalues).sample_cholesky(5, rng=2):
            found = mpmath.svd_r(mpmath.matrix(factor.tolist()), compute_uv=False)
            assert_allclose([float(x**2) for x in found][::-1], scaled(eigenvalues), 1e-5)


def test_the_widest_spectrum_gives_valid_draws():
    dist = el.SpectralCorrelation([5e-324, 1e-300, 1e-10, 1.0, 1.7e308, 1.7e308])
    assert dist.support.check(dist.sample(200, rng=3)).all()
    assert el.constraints.corr_cholesky.check(dist.sample_cholesky(200, rng=3)).all()


def least_p_value(ours, theirs):
    def summaries(r):
        rows = (r**2).sum(2)
        entries = r[:, 1, 0], r[:, -1, -2], r[:, 1, 0] * r[:, 2, 0] * r[:, 2, 1]
        return *entries, rows[:, 0], rows[:, -1], rows.max(1), (r**4).sum((1, 2))

    pairs = zip(summaries(ours), summaries(theirs), strict=True)
    return min(stats.ks_2samp(a.round(9), b.round(9), method="asymp").pvalue for a, b in pairs)


@pytest.mark.parametrize("eigenvalues", [[1, 2, 7], [30, 30, 1, 1, 1], np.geomspace(1, 100, 10)])
def test_it_is_scipys_distribution_with_the_variables_shuffled(eigenvalues):
    rng, dim = np.random.default_rng(4), len(eigenvalues)
    law = stats.random_correlation(scaled(eigenvalues), seed=rng, tol=1e-12)
    theirs = np.array([law.rvs() for _ in range(4000)])
    orders = [rng.permutation(dim) for _ in theirs]
    shuffled = np.array([r[np.ix_(order, order)] for r, order in zip(theirs, orders, strict=True)])
    ours = el.SpectralCorrelation(eigenvalues).sample(30_000, rng=5)
    assert least_p_value(ours, shuffled) > 1e-4
    assert least_p_value(ours, theirs) < 1e-6


def test_every_correlation_has_the_same_moments():
    eigenvalues = scaled(np.geomspace(1, 50, 11))
    r = el.SpectralCorrelation(eigenvalues).sample(40_000, rng=6)[:, *np.tril_indices(11, -1)]
    for x, expected in (r, 0), (r**2, eigenvalues.var() / 10):
        assert (abs(x.mean(0) - expected) < 4.5 * stats.sem(x)).all()


def test_the_order_and_the_scale_of_the_eigenvalues_change_nothing():
    draws = el.SpectralCorrelation([1, 2, 7]).sample(9, rng=7)
    assert_array_equal(el.SpectralCorrelation([28, 4, 8]).sample(9, rng=7), draws)


def test_large_draws_of_a_batch_have_their_own_spectrum_and_address():
    spectra = np.random.default_rng(8).exponential(size=(3, 150))
    dist = el.SpectralCorrelation(spectra)
    draws = dist.sample(3, rng=8)
    assert_allclose(np.linalg.eigvalsh(draws), [list(map(scaled, spectra))] * 3, atol=1e-12)
    assert_array_equal(dist.sample(1, rng=8, start=2), draws[2:])
    assert_allclose(dist.sample_quadratic_form(np.ones(150), 3, rng=8), draws.sum((2, 3)))


def test_the_names_of_components_do_not_name_the_variables():
    pd = require("pandas")
    dist = el.SpectralCorrelation(pd.Series({"PC1": 3.0, "PC2": 1.0}))
    assert dist.labels is None
    assert pickle.loads(pickle.dumps(dist)).labels is None
    assert dist.sample_quadratic_form(pd.Series({"bond": 1.0, "stock": 0.0})) == pytest.approx(1)


@pytest.mark.parametrize(
    ("eigenvalues", "words"),
    [
        ([2, 0, 1], r"eigenvalues\[1\] is 0.*positive"),
        ([2, np.nan], r"eigenvalues\[1\]"),
        ([1.0], "eigenvalues.*two variables"),
        (3.0, "eigenvalues"),
        (np.ones(40_000), "32768|32,768"),
    ],
)
def test_bad_eigenvalues_are_refused(eigenvalues, words):
    with pytest.raises(ValueError, match=words):
        el.SpectralCorrelation(eigenvalues)
