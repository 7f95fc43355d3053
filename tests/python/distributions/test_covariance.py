"""LKJ, LKJCholeskyCov and LKJCov, each held against LKJCholesky and HalfCauchy."""

import elliptope as el
import mpmath as mp
import numpy as np
import pytest
from differences import log_det_jacobian
from lkj_forms import (
    CORRELATIONS,
    COVARIANCES,
    FACTORS,
    MATRICES,
    TOLERANCE,
    build,
    diagonal,
    each_dtype,
    each_form,
    gram,
    moderate_values,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

DERIVED = [el.LKJ, *COVARIANCES]


def assert_mean(draws, expected):
    """Within five standard errors."""
    error = np.abs(draws.mean(axis=0) - expected)
    assert np.all(error <= 5 * draws.std(axis=0) / np.sqrt(len(draws)) + 1e-12)


@pytest.mark.parametrize("form", DERIVED)
@pytest.mark.parametrize("dim", [2, 3, 5, 9])
@pytest.mark.parametrize("eta", [0.3, 1.0, 7.5])
def test_density_is_that_of_the_parts_through_a_numerical_jacobian(form, dim, eta):
    dist, scaled = build(form, dim, eta), form in COVARIANCES
    below, free = np.tril_indices(dim, -1), np.tril_indices(dim, 0 if scaled else -1)

    def assemble(parts):
        factor = np.zeros((dim, dim))
        factor[below] = parts[: len(below[0])]
        factor += np.diag(np.sqrt(1 - (factor**2).sum(axis=1)))
        if scaled:
            factor *= parts[-dim:, None]
        return factor if form in FACTORS else gram(factor)

    factor, sigma = moderate_values(el.LKJCholesky, dim), np.linspace(2.2, 0.4, dim)
    parts, expected = factor[below], el.LKJCholesky(dim, eta).log_prob(factor)
    if scaled:
        parts = np.concatenate([parts, sigma])
        expected += dist.scale_prior.log_prob(sigma).sum()
    expected -= log_det_jacobian(lambda parts: assemble(parts)[free], parts)
    assert_allclose(dist.log_prob(assemble(parts)), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("dim", "volume"), [(2, 2), (3, np.pi**2 / 2), (4, 32 * np.pi**2 / 27)])
def test_the_uniform_density_is_one_over_the_volume_of_the_elliptope(dim, volume):
    assert_allclose(el.LKJ(dim).prob(moderate_values(el.LKJ, dim, (5,))), 1 / volume, rtol=1e-13)


def exact_terms(dist, value):
    """The terms of the log-density, by way of R's density and its normaliser as Beta functions."""
    form, d, eta = type(dist), dist.dim, mp.mpf(float(dist.concentration))
    factor = mp.matrix(value.tolist())
    if form in MATRICES:
        sigma = [mp.sqrt(factor[k, k]) for k in range(d)]
        unit = mp.diag([1 / s for s in sigma])
        factor = mp.diag(sigma) * mp.cholesky(unit * factor * unit)
    sigma = [mp.norm(factor[k, :]) for k in range(d)]
    terms = [(eta - 1) * 2 * mp.log(factor[k, k] / sigma[k]) for k in range(d)]
    for k in range(1, d):
        terms.append(-k * mp.log(mp.beta(0.5, eta + mp.mpf(k - 1) / 2)))
    if form in COVARIANCES:
        for x, s in zip(sigma, dist.scale_prior.scale.tolist(), strict=True):
            terms += [mp.log(2 / (mp.pi * s * (1 + (x / s) ** 2))), -mp.log(2 * x**d)]
    if form in FACTORS:
        terms += [mp.log(2 * factor[k, k] ** (d - k)) for k in range(d)]
    return terms


@pytest.mark.parametrize("form", DERIVED)
@each_dtype
@pytest.mark.parametrize("dim", [2, 4, 17])
@pytest.mark.parametrize(
    ("eta", "prior_power", "value_power"),
    [(2.5, 0, 0), (1e-30, 0, 0), (1e30, 0, 0), (0.5, 0.9, -0.45), (3.0, -0.9, 0.45)],
)
def test_density_against_exact_arithmetic(library, form, dtype, dim, eta, prior_power, value_power):
    largest = float(np.finfo(dtype).max)
    scale = (np.linspace(0.5, 3, dim) * largest**prior_power).astype(dtype)
    dist, scorer = (build(form, dim, eta, scale, own, dtype=dtype) for own in (el, library))
    value = moderate_values(form, dim)
    if form in COVARIANCES:
        value *= largest ** (2 * value_power)
    value = value.astype(dtype)
    with mp.workdps(80):
        terms = exact_terms(dist, value)
        error = abs(float(scorer.log_prob(value)) - mp.fsum(terms))
        assert error <= TOLERANCE[dtype] * max(1, mp.fsum(terms, absolute=True))


@pytest.mark.parametrize("form", MATRICES)
@pytest.mark.parametrize("dim", [7, 8, 31, 33, 64, 65, 130, 300])
def test_large_full_matrices_follow_their_determinant(form, dim):
    dist, values = build(form, dim, 3.5), moderate_values(form, dim, (3,))
    uncorrelated = values * np.eye(dim)
    ln_determinant = np.linalg.slogdet(values)[1] - np.linalg.slogdet(uncorrelated)[1]
    change = dist.log_prob(values) - dist.log_prob(uncorrelated)
    assert_allclose(change, 2.5 * ln_determinant, rtol=1e-10)


@pytest.mark.parametrize("form", COVARIANCES)
@pytest.mark.parametrize("scale_shape", [(), (1,), (3,), (4, 1), (4, 3), (2, 1, 3)])
def test_each_element_of_a_batch_has_its_own_parameters(form, scale_shape):
    eta, values = np.array([0.5, 1.0, 2.0, 9.0]), moderate_values(form, 3, (2, 1))
    scale = np.random.default_rng(1).uniform(0.1, 5.0, scale_shape)
    dist, other = build(form, 3, eta, scale), build(form, 3)
    assert dist.batch_shape == np.broadcast_shapes((4,), scale_shape[:-1])
    for measure in [
        lambda dist, value: dist.log_prob(value),
        lambda dist, _: dist.entropy(),
        lambda dist, _: el.kl_divergence(dist, other),
    ]:
        together = np.broadcast_to(measure(dist, values), (2, 4))
        for i, j in np.ndindex(2, 4):
            alone = build(form, 3, eta[j], np.broadcast_to(scale, (2, 4, 3))[i, j])
            assert_allclose(together[i, j], measure(alone, values[i, 0]), rtol=1e-13)


@each_dtype
@pytest.mark.parametrize("dim", [2, 3, 4, 5, 8, 9, 16, 17, 33, 65, 257])
def test_the_four_forms_share_their_draws(dtype, dim):
    factor, corr, scaled_factor, cov = (
        build(form, dim, [0.7, 3.0], dtype=dtype).sample(2000 // dim, rng=5, start=3)
        for form in CORRELATIONS + COVARIANCES
    )
    close = {"rtol": 0, "atol": 20 * np.finfo(dtype).eps}
    sigma = np.linalg.norm(scaled_factor.astype(np.float64), axis=-1)[..., None]
    assert_allclose(corr, gram(factor), **close)
    assert_allclose(scaled_factor / sigma, factor, **close)
    assert_allclose(cov / sigma / sigma.swapaxes(-1, -2), corr, **close)
    assert_array_equal(corr, corr.swapaxes(-1, -2))
    assert_array_equal(cov, cov.swapaxes(-1, -2))
    assert np.all(diagonal(corr) == 1)


@each_dtype
def test_scales_are_half_cauchy_and_independent_of_all_else(dtype):
    n, scale = 20_000, np.array([[0.1, 1.0, 30.0], [5.0, 2.0, 0.5]])
    dist = build(el.LKJCov, 3, 1.0, scale, dtype=dtype)
    sigma, corr = el.split_covariance(dist.sample(n, rng=2))
    for column in (sigma / scale).reshape(n, -1).T:
        assert stats.kstest(column, stats.halfcauchy.cdf).pvalue > 1e-5
    correlations = corr[..., [1, 2, 2], [0, 0, 1]]
    same_seed = dist.scale_prior.sample(n, rng=2)
    for others in (correlations, np.abs(correlations), same_seed):
        ranks = stats.spearmanr(sigma.reshape(n, -1), others.reshape(n, -1)).statistic
        assert np.abs(ranks - np.eye(12))[:6].max() < 5 / np.sqrt(n)


EXTREMES = [
    ("tiny", 1.0),
    (1e-3, "tiny"),
    (1e-3, "max"),
    (1.0, "smallest_subnormal"),
    (1.0, "tiny"),
    (1.0, "max"),
    (1e30, "tiny"),
    (1e30, "max"),
    ("max", 1.0),
]


def extreme(form, dtype, dim, parameters):
    """Names among the parameters are attributes of `np.finfo`."""
    limits = np.finfo(dtype)
    eta, scale = (getattr(limits, x) if isinstance(x, str) else x for x in parameters)
    return build(form, dim, eta, scale, dtype=dtype)


@each_form
@each_dtype
@pytest.mark.parametrize("parameters", EXTREMES, ids=str)
def test_extreme_parameters_give_no_nan_gradients(form, dtype, parameters):
    dist = extreme(form, dtype, 4, parameters)
    draws = dist.sample(200, rng=3)
    for value in (*draws[:20], np.eye(4, dtype=dtype)):
        assert not any(np.isnan(grad).any() for grad in dist.log_prob_grad(value).values())
    if form in FACTORS:
        x = dist.bijector.inverse(draws)
        assert np.isfinite(x).all()
        assert all(np.isfinite(part).all() for part in dist.unconstrained_log_prob_and_grad(x))


@pytest.mark.parametrize("form", COVARIANCES)
@each_dtype
def test_the_smallest_values_give_no_nan_gradients(form, dtype):
    value = np.eye(2, dtype=dtype) * np.finfo(dtype).smallest_subnormal
    assert not np.isnan(build(form, 2, dtype=dtype).log_prob_grad(value)["value"]).any()


@each_form
@each_dtype
@pytest.mark.parametrize("dim", [2, 5, 20])
@pytest.mark.parametrize("parameters", EXTREMES, ids=str)
def test_extreme_parameters_give_sound_draws(form, dtype, dim, parameters):
    dist = extreme(form, dtype, dim, parameters)
    draws = dist.sample(200, rng=3)
    assert np.isfinite(draws).all()
    assert np.all(diagonal(draws) > 0)
    log_prob = dist.log_prob(draws)
    if form in FACTORS:
        assert dist.support.check(draws).all()
        assert np.isfinite(log_prob).all()
    assert not np.isnan(log_prob).any()
    assert not np.isnan(dist.entropy())
    assert el.kl_divergence(dist, dist) == 0
    forms = dist.sample_quadratic_form(np.linspace(-1, 2, dim), 200, rng=3)
    assert np.all(np.isfinite(forms) & (forms >= 0))


@each_form
@pytest.mark.parametrize(("dim", "eta"), [(2, 1.5), (3, 1.0), (6, 4.0)])
def test_entropy_and_divergence_against_draws(form, dim, eta):
    p, q = build(form, dim, eta), build(form, dim, 2.5, 0.7)
    draws = p.sample(40_000, rng=4)
    assert_mean(-p.log_prob(draws), p.entropy())
    assert_mean(p.log_prob(draws) - q.log_prob(draws), el.kl_divergence(p, q))


@pytest.mark.parametrize("dim", [2, 3, 40])
@pytest.mark.parametrize("eta", [1e-8, 0.4, 1.0, 12.0, 1e9])
def test_entropy_of_correlations_against_exact_arithmetic(library, dim, eta):
    """−ln p(R) is ln c(η) − (η − 1) ln det R, and E ln det R is the slope of ln c."""

    def ln_normalizer(eta):
        return mp.fsum(k * mp.log(mp.beta(0.5, eta + mp.mpf(k - 1) / 2)) for k in range(1, dim))

    with mp.workdps(50):
        exact = ln_normalizer(mp.mpf(eta)) - (mp.mpf(eta) - 1) * mp.diff(ln_normalizer, eta)
    assert_allclose(library.LKJ(dim, eta).entropy(), float(exact), rtol=1e-12)


@pytest.mark.parametrize("form", DERIVED)
def test_divergence_is_the_sum_over_the_parts(form):
    p, q = build(form, 4, [0.2, 3.0]), build(form, 4, [[1.0], [50.0]], 0.01)
    expected = el.kl_divergence(*(el.LKJCholesky(4, dist.concentration) for dist in (p, q)))
    if form in COVARIANCES:
        expected += el.kl_divergence(p.scale_prior, q.scale_prior).sum()
    assert_allclose(el.kl_divergence(p, q), expected, rtol=1e-13)


def test_moments_of_correlations_against_draws():
    dist = el.LKJ(5, [0.4, 3.0])
    draws = dist.sample(40_000, rng=6)
    assert_mean(draws, dist.mean)
    assert_mean((draws - dist.mean) ** 2, dist.variance)
    assert_allclose(dist.stddev**2, dist.variance, rtol=1e-14)
    assert np.isnan(dist.mode[0]).all()
    assert_array_equal(dist.mode[1], np.eye(5))


def test_covariances_have_no_finite_moments(library):
    inf, nan = np.inf, np.nan
    factor, full = (build(form, 2, library=library) for form in COVARIANCES)
    assert_array_equal(factor.mean, [[inf, 0], [nan, inf]])
    assert_array_equal(factor.variance, [[inf, 0], [inf, inf]])
    assert_array_equal(full.mean, [[inf, nan], [nan, inf]])
    assert_array_equal(full.variance, np.full((2, 2), inf))


INDEFINITE = [[1.0, 0.9, -0.9], [0.9, 1.0, 0.9], [-0.9, 0.9, 1.0]]


@pytest.mark.parametrize("eta", [0.5, 1.0, 2.0])
@pytest.mark.parametrize(
    ("form", "value"),
    [
        (el.LKJ, INDEFINITE),
        (el.LKJ, np.ones((3, 3))),
        (el.LKJ, [[1.0, 1e300], [1e300, 1.0]]),
        (el.LKJCov, 4 * np.array(INDEFINITE)),
        (el.LKJCov, np.zeros((3, 3))),
        (el.LKJCov, np.diag([1.0, -1.0])),
        (el.LKJCov, [[1e-300, 1e300], [1e300, 1e-300]]),
        (el.LKJCholeskyCov, [[1.0, 0.0], [2.0, 0.0]]),
        (el.LKJCholeskyCov, np.zeros((2, 2))),
    ],
)
def test_what_is_not_positive_definite_has_no_density(library, form, value, eta):
    dist = build(form, len(value), eta, library=library)
    assert dist.log_prob(value) == -np.inf
    assert not dist.support.check(value)


@pytest.mark.parametrize(
    ("form", "value", "cause"),
    [
        (el.LKJ, [[1.0, 0.5], [0.4, 1.0]], "symmetric"),
        (el.LKJ, [[1.0, 0.0], [0.6, 0.8]], "symmetric|diagonal"),
        (el.LKJ, [[1.0, 0.5], [0.5, 2.0]], r"value\[1, 1, 1\] is 2.*1 on its diagonal"),
        (el.LKJ, [[1.0, np.nan], [np.nan, 1.0]], "NaN"),
        (el.LKJCov, [[1e-12, 5e-13], [4e-13, 1e-12]], "symmetric"),
        (el.LKJCov, [[np.inf, 0.0], [0.0, 1.0]], "finite"),
        (el.LKJCholeskyCov, [[2.0, 0.5], [0.0, 1.0]], r"value\[1, 0, 1\] is 0.5.*upper factor"),
        (el.LKJCholeskyCov, [[2.0, 0.0], [0.5, -1.0]], "positive diagonal"),
        (el.LKJCholeskyCov, [[2.0, 0.0], [np.nan, 1.0]], "NaN"),
        (el.LKJCholeskyCov, [[2.0, 0.0], [np.inf, 1.0]], "finite"),
    ],
)
def test_a_value_is_refused_with_its_cause(form, value, cause):
    dist, values = build(form, 2), [np.eye(2), value]
    for method in (dist.log_prob, dist.log_prob_grad):
        with pytest.raises(ValueError, match=cause):
            method(values)
    assert dist.support.check(values).tolist() == [True, False]
    assert build(form, 2, validate_args=False).log_prob(values).shape == (2,)


@each_form
@pytest.mark.parametrize("shape", [(), (3,), (2, 2), (3, 1), (1, 1), (3, 3, 2)])
def test_a_wrong_size_is_refused(form, shape):
    with pytest.raises(ValueError, match=r"value.*shape.*\(.*3, 3\)"):
        build(form, 3, validate_args=False).log_prob(np.ones(shape))


@pytest.mark.parametrize("form", COVARIANCES)
def test_a_wrong_scale_prior_is_refused(form):
    with pytest.raises(TypeError, match=r"scale_prior.*HalfCauchy"):
        form(3, 1.0, 2.5)
    with pytest.raises(ValueError, match=r"scale_prior.*\(4,\)"):
        form(3, 1.0, el.HalfCauchy(np.ones(4)))
    with pytest.raises(ValueError, match=r"scale_prior|concentration"):
        form(3, np.ones(2), el.HalfCauchy(np.ones((5, 3))))


@each_form
def test_values_that_went_through_float32_keep_their_density(form):
    dist, values = build(form, 12), moderate_values(form, 12, (20,))
    rounded = values.astype(np.float32).astype(np.float64)
    assert_allclose(dist.log_prob(rounded), dist.log_prob(values), atol=1e-4)


@each_dtype
@pytest.mark.parametrize("dim", [1, 2, 5, 33])
@pytest.mark.parametrize("power", [0, 0.49, -0.49])
def test_split_covariance_undoes_the_scaling(dtype, dim, power):
    corr = moderate_values(el.LKJ, dim, (2, 3))
    sigma = float(np.finfo(dtype).max) ** (power * np.linspace(1, -1, dim)) * np.ones((2, 3, 1))
    sigma[1] *= 0.7
    found_sigma, found_corr = el.split_covariance(
        (sigma[..., None] * corr * sigma[..., None, :]).astype(dtype)
    )
    assert found_sigma.dtype == found_corr.dtype == dtype
    assert_allclose(found_sigma, sigma, rtol=4 * np.finfo(dtype).eps)
    assert_allclose(found_corr, corr, atol=4 * np.finfo(dtype).eps)
    assert_array_equal(found_corr, found_corr.swapaxes(-1, -2))
    assert np.all(diagonal(found_corr) == 1)


@pytest.mark.parametrize(
    ("cov", "cause"),
    [
        ([1.0, 2.0], "square"),
        (np.ones((2, 3)), "square"),
        ([[1.0, 0.5], [0.1, 1.0]], "symmetric"),
        ([[1.0, 0.0], [0.0, 0.0]], r"cov\[1, 1\].*positive"),
        ([[-1.0, 0.0], [0.0, 1.0]], r"cov\[0, 0\].*positive"),
        ([[1.0, 3.0], [3.0, 4.0]], "correlation of 1.5"),
        ([[1.0, np.nan], [np.nan, 1.0]], "NaN"),
    ],
)
def test_split_covariance_refuses_with_the_cause(cov, cause):
    with pytest.raises(ValueError, match=cause):
        el.split_covariance(cov)
