"""LKJCholesky's closed forms against exact arithmetic, and against numerical integration."""

import functools

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES, assert_relative, assert_sums, exact, positive_numbers
from mpmath import mp
from scipy import special

DIMS = [2, 3, 4, 9, 40]


@pytest.fixture(autouse=True)
def _precise():
    with mp.workprec(120):
        yield


def concentrations(dtype):
    ordinary = [1e-8, 0.01, 0.3, 0.5, 0.999, 1.001, 1.5, 2, 7.7, 16, 100, 1e4, 1e6, 1e9, 1e15]
    return np.concatenate([np.array(ordinary, dtype), positive_numbers(dtype, 8)])


@functools.cache
def gamma_functions(eta, halves):
    """η + halves/2, its lnΓ and its digamma, with digits enough to subtract neighbours."""
    with mp.workprec(120 + 3 * max(mp.mag(eta), 0)):
        x = mp.fadd(eta, halves / 2, exact=True)
        return x, mp.loggamma(x), mp.digamma(x)


def rows(dim, eta):
    """For k = 1…d−1: k, bₖ, lnΓ(a) − lnΓ(bₖ), and E ln Lₖₖ."""
    _, ln_gamma_a, digamma_a = gamma_functions(exact(eta), dim - 1)
    for k in range(1, dim):
        b, ln_gamma_b, digamma_b = gamma_functions(exact(eta), dim - 1 - k)
        yield k, b, ln_gamma_a - ln_gamma_b, (digamma_b - digamma_a) / 2


def density_terms(dim, eta, ln_diagonal):
    return [
        term
        for (k, b, ln_ratio, _), ln in zip(rows(dim, eta), ln_diagonal, strict=True)
        for term in ((2 * b - 2) * ln, -k * mp.log(mp.pi) / 2, ln_ratio)
    ]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", DIMS)
def test_log_prob(library, dim, dtype):
    etas = concentrations(dtype)
    factors = el.LKJCholesky(dim, [1e-4, 1, 1e3, 1e30], dtype=dtype).sample(rng=1)
    factors[0, -1, -1] = np.finfo(dtype).smallest_subnormal
    logs = [[mp.log(exact(x)) for x in np.diag(factor)[1:]] for factor in factors]
    terms = [density_terms(dim, eta, ln) for eta in etas for ln in logs]
    dist = library.LKJCholesky(dim, etas[:, None], validate_args=False)
    assert_sums("log_prob", dist.log_prob(factors), terms)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", DIMS)
@pytest.mark.parametrize("eta", [2.0**10, 2.0**27, 2.0**60])
def test_a_large_concentration_does_not_magnify_rounding(library, dim, dtype, eta):
    factors = el.LKJCholesky(dim, eta, dtype=dtype).sample(3, rng=1)

    def ln_diagonal(row, k):
        return -mp.log1p(sum(exact(x) ** 2 for x in row[:k]) / exact(row[k]) ** 2) / 2

    logs = [[ln_diagonal(factor[k], k) for k in range(1, dim)] for factor in factors]
    terms = [density_terms(dim, eta, ln) for ln in logs]
    dist = library.LKJCholesky(dim, eta, validate_args=True, dtype=dtype)
    assert_sums("log_prob", dist.log_prob(factors), terms)


@pytest.mark.parametrize("dtype", DTYPES)
def test_at_a_large_concentration_the_density_averages_to_the_entropy(dtype):
    dist = el.LKJCholesky(3, 1e17, dtype=dtype)
    factors = dist.sample(20_000, rng=1)
    # The log-density is a constant less a Gamma(3/2) variate.
    assert (
        abs(dist.log_prob(factors).mean(dtype=float) + dist.entropy()) < 5 * (1.5 / 20_000) ** 0.5
    )
    by_eta = dist.log_prob_grad(factors)["concentration"] / 20_000
    assert abs(by_eta * 1e17) < 5 * (1.5 / 20_000) ** 0.5


@pytest.mark.parametrize("dtype", DTYPES)
def test_log_prob_of_a_large_factor(library, dtype):
    dist = library.LKJCholesky(1000, 0.75, dtype=dtype)
    factor = dist.sample(rng=2)
    logs = [mp.log(exact(x)) for x in np.diag(factor)[1:]]
    assert_sums("log_prob", dist.log_prob(factor), [density_terms(1000, 0.75, logs)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", DIMS)
def test_entropy(library, dim, dtype):
    etas = concentrations(dtype)
    terms = [density_terms(dim, eta, [row[3] for row in rows(dim, eta)]) for eta in etas]
    assert_sums("entropy", -library.LKJCholesky(dim, etas).entropy(), terms)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", DIMS[:4])
def test_kl(library, dim, dtype):
    def terms(p, q):
        for (*_, own, mean_ln), (*_, other, _) in zip(rows(dim, p), rows(dim, q), strict=True):
            yield from (2 * (exact(p) - exact(q)) * mean_ln, own, -other)

    etas = concentrations(dtype)
    kl = library.kl_divergence(
        library.LKJCholesky(dim, etas[:, None]), library.LKJCholesky(dim, etas)
    )
    assert_sums("KL", kl, [list(terms(p, q)) for p in etas for q in etas])
    assert (kl >= 0).all()
    assert not np.diag(kl).any()


def exact_moments(dim, eta):
    """The means, then variances, of the entries of L: Lₖₖ² ~ Beta(bₖ, k/2), and E Lₖⱼ² = 1/2a."""
    mean, variance = np.full((2, dim, dim), mp.zero)
    mean[0, 0] = mp.one
    with mp.workprec(120 + 3 * max(mp.mag(eta), 0)):
        (a, ln_a, _), (_, ln_above_a, _) = (gamma_functions(eta, dim + i) for i in (-1, 0))
        for k in range(1, dim):
            (b, ln_b, _), (_, ln_above_b, _) = (gamma_functions(eta, dim - k + i) for i in (-1, 0))
            mean[k, k] = mp.exp(ln_above_b - ln_b + ln_a - ln_above_a)
            variance[k, :k], variance[k, k] = 1 / (2 * a), b / a - mean[k, k] ** 2
    return mean, variance


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("moment", ["mean", "variance", "stddev"])
@pytest.mark.parametrize("dim", [2, 3, 7])
def test_moments(library, dim, moment, dtype):
    etas = concentrations(dtype)
    mean, variance = np.stack([exact_moments(dim, exact(eta)) for eta in etas], axis=1)
    truth = {"mean": mean, "variance": variance, "stddev": variance**0.5}[moment]
    assert_relative(moment, getattr(library.LKJCholesky(dim, etas), moment), truth)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_mode_is_the_identity_only_above_one(library, dtype):
    mode = library.LKJCholesky(3, [0.5, 1.0, 1.001], dtype=dtype).mode
    assert np.isnan(mode[:2]).all()
    np.testing.assert_array_equal(mode[2], np.eye(3))


def quadrature(dim):
    """Factors, and weights that integrate over the entries below the diagonal.

    Row 1 is (sin α, cos α), and row 2 is (sin β, cos β sin γ, cos β cos γ).
    """
    nodes, weights = (part * np.pi / 2 for part in special.roots_legendre(40))
    axes = dim * (dim - 1) // 2
    angles = np.reshape(np.meshgrid(*[nodes] * axes), (axes, -1))
    volume = np.reshape(np.meshgrid(*[weights] * axes), (axes, -1)).prod(axis=0)
    sin, cos = np.sin(angles), np.cos(angles)
    factors = np.zeros((len(volume), dim, dim))
    factors[:, 0, 0], factors[:, 1, 0], factors[:, 1, 1] = 1, sin[0], cos[0]
    if dim == 2:
        return factors, volume * cos[0]
    factors[:, 2] = np.stack([sin[1], cos[1] * sin[2], cos[1] * cos[2]], axis=1)
    return factors, volume * cos[0] * cos[1] ** 2 * cos[2]


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("eta", [0.5, 1.0, 2.0, 3.7])
def test_the_density_integrates_to_one_and_to_the_moments(dim, eta):
    (factors, volume), dist = quadrature(dim), el.LKJCholesky(dim, eta)
    mass = volume * dist.prob(factors)
    assert mass.sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(np.tensordot(mass, factors, 1), dist.mean, atol=1e-12)
    squares = (factors - dist.mean) ** 2
    np.testing.assert_allclose(np.tensordot(mass, squares, 1), dist.variance, atol=1e-12)


@pytest.mark.parametrize("dim", [2, 3])
def test_the_density_integrates_to_the_entropy_and_to_kl(dim):
    (factors, volume), p, q = quadrature(dim), el.LKJCholesky(dim, 3.7), el.LKJCholesky(dim, 0.4)
    mass, ln_p, ln_q = volume * p.prob(factors), p.log_prob(factors), q.log_prob(factors)
    assert -mass @ ln_p == pytest.approx(p.entropy(), abs=1e-12)
    assert mass @ (ln_p - ln_q) == pytest.approx(el.kl_divergence(p, q), abs=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shared", [False, True], ids=["own values", "shared values"])
def test_a_large_concentration_changes_no_digit_of_the_others(dtype, shared):
    etas = [0.7, 30.0, 1e7]
    batch = el.LKJCholesky(5, etas, dtype=dtype)
    values = batch.sample(40, rng=1)
    if shared:
        values = values[:, 2:]
    densities = batch.log_prob(values)
    for i, eta in enumerate(etas):
        alone, own = el.LKJCholesky(5, eta, dtype=dtype), values[:, 0 if shared else i]
        np.testing.assert_array_equal(densities[:, i], alone.log_prob(own))
    slopes = batch.log_prob_grad(values)["concentration"]
    without = el.LKJCholesky(5, [0.7, 30.0, 2.0], dtype=dtype).log_prob_grad(values)
    np.testing.assert_array_equal(slopes[:2], without["concentration"][:2])
