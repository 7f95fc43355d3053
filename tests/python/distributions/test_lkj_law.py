"""The draws of LKJCholesky follow the LKJ law, and the checks would notice if they did not."""

import elliptope as el
import lkj_checks
import numpy as np
import pytest
from lkj_checks import CASES, assert_binomial, assert_lkj_law, draws_for
from scipy import special

DTYPES = ["float32", "float64"]


def sampler(dist, seed):
    return lambda n, start: dist.sample(n, rng=seed, start=start)


@pytest.mark.parametrize(("dim", "eta", "dtype"), CASES)
def test_draws_follow_the_law(dim, eta, dtype):
    assert_lkj_law(sampler(el.LKJCholesky(dim, eta, dtype=dtype), 1), dim, eta, dtype)


# At η = 1 the gamma sampler rejects most often, and below 1 it boosts the shape.
@pytest.mark.parametrize(
    ("dim", "eta", "dtype"), [(2, 1.0, "float32"), (2, 0.9, "float64"), (3, 0.6, "float32")]
)
def test_millions_of_draws_follow_the_law(dim, eta, dtype):
    dist = el.LKJCholesky(dim, eta, dtype=dtype)
    assert_lkj_law(sampler(dist, 2), dim, eta, dtype, draws=12_000_000 // dim**2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [3, 6])
def test_each_batch_element_follows_its_own_law(dim, dtype):
    etas = [0.2, 1.0, 300.0]
    factors = el.LKJCholesky(dim, etas, dtype=dtype).sample(draws_for(dim), rng=3)
    for eta, own in zip(etas, factors.swapaxes(0, 1), strict=True):
        assert_lkj_law(lambda n, start, own=own: own[start : start + n], dim, eta, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_last_draws_follow_the_law(dtype):
    dist, first = el.LKJCholesky(9, 1.5, dtype=dtype), 2**48 - draws_for(9)
    assert_lkj_law(lambda n, start: dist.sample(n, rng=4, start=first + start), 9, 1.5, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_draws_are_independent_at_every_short_lag(dtype):
    """Neighbours share words of the stream: a Box–Muller pair is 8 or 16 places apart."""
    r = el.LKJCholesky(2, 1.0, dtype=dtype).sample(400_000, rng=5)[:, 1, 0]
    # For a stream of fair, independent bits, the agreements at any one lag are fair and
    # independent too.
    for bits in (r > 0, np.abs(r) > 0.5):
        for lag in (*range(1, 34), 64, 128, 256):
            assert_binomial(f"lag {lag}", np.sum(bits[lag:] == bits[:-lag]), len(r) - lag, 0.5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_rows_of_a_factor_are_independent(dtype):
    dim, eta, n = 6, 0.5, 50_000
    diagonals = np.einsum("nkk->kn", el.LKJCholesky(dim, eta, dtype=dtype).sample(n, rng=6))[1:]
    k = np.arange(1, dim)[:, None]
    long = diagonals**2 > special.betaincinv(eta + (dim - 1 - k) / 2, k / 2, 0.5)
    patterns = np.bincount((long << (k - 1)).sum(axis=0), minlength=2 ** (dim - 1))
    assert_binomial("patterns of long rows", patterns, n, 0.5 ** (dim - 1))


def onion(dim, eta, first_shape):
    """Factors whose row k has the off-diagonal squared length Beta(first_shape(k), bₖ)."""
    rng, n = np.random.default_rng(7), draws_for(dim)
    factors = np.zeros((n, dim, dim))
    factors[:, 0, 0] = 1
    for k in range(1, dim):
        y, rest = rng.gamma(first_shape(k), size=n), rng.gamma(eta + (dim - 1 - k) / 2, size=n)
        z = rng.normal(size=(n, k))
        factors[:, k, :k] = z * np.sqrt(y / (y + rest) / (z * z).sum(axis=1))[:, None]
        factors[:, k, k] = np.sqrt(rest / (y + rest))
    return factors


@pytest.mark.parametrize(("dim", "eta"), [(3, 1.0), (4, 2.0), (3, 0.3), (17, 1e6), (70, 1.0)])
def test_each_check_catches_a_beta_shape_of_k_minus_a_half(dim, eta):
    right, wrong = onion(dim, eta, lambda k: k / 2), onion(dim, eta, lambda k: k - 0.5)
    lkj_checks.check_support(wrong, eta, "float64")
    for check in lkj_checks.CHECKS[1:]:
        check(right, eta, "float64")
        with pytest.raises(AssertionError):
            check(wrong, eta, "float64")


def test_the_checks_catch_a_concentration_that_is_three_percent_off():
    # With so many draws the mean score passes its limit by nine standard errors, whatever the seed.
    with pytest.raises(AssertionError):
        assert_lkj_law(sampler(el.LKJCholesky(2, 1.03), 8), 2, 1.0, "float64", draws=400_000)
