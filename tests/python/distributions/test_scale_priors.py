"""Covariances under every scale law, and with known standard deviations."""

import itertools
import pickle

import elliptope as el
import numpy as np
import pytest
from accuracy import assert_relative, exact
from cases import assert_same
from lkj_checks import assert_binomial
from lkj_forms import COVARIANCES, TOLERANCE, diagonal, each_dtype, gram, moderate_values
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from scale_laws import LAWS, laws
from scipy import integrate

each_covariance = pytest.mark.parametrize("form", COVARIANCES)
CORRELATION_OF = {el.LKJCholeskyCov: el.LKJCholesky, el.LKJCov: el.LKJ}
INF, NAN = np.inf, np.nan


def three_rows(law):
    """Parameters that differ from row to row, so that a mix-up shows."""
    return np.linspace(*law.ordinary[:2], 3)


def sigmas(form, values):
    return np.sqrt(diagonal(gram(values) if form is el.LKJCholeskyCov else values))


@laws()
@each_dtype
def test_sigma_follows_the_prior_and_is_independent_of_all_else(law, dtype):
    n, prior = 10_000, law.batch(three_rows(law), dtype)
    factors = el.LKJCholeskyCov(3, 0.75, prior).sample(n, rng=7)
    sigma, unit = sigmas(el.LKJCholeskyCov, factors), el.LKJCholesky(3, 0.75, dtype=dtype)
    levels = np.array([0.001, 0.1, 0.5, 0.9, 0.999])
    below = (sigma[:, None] < prior.icdf(levels[:, None])).sum(axis=0)
    assert_binomial("σ", below, n, levels[:, None])
    assert_allclose(factors / sigma[..., None], unit.sample(n, rng=7), atol=TOLERANCE[dtype])

    # Streams that two laws shared would meet at one position, whatever row that is for each.
    unit = unit.sample(2 * n, rng=7)
    others = [unit[:, [1, 2], [1, 2]], unit[:, [1, 2, 2], [0, 0, 1]], prior.sample(n, rng=7)]
    others += [abs(others[1]), np.roll(sigma, 1)]
    others += [other.family(*other.ordinary[0], dtype=dtype).sample(3 * n, rng=7) for other in LAWS]
    for other in others:
        heads, other_heads = ((x > np.median(x, axis=0)).ravel()[: 3 * n] for x in (sigma, other))
        assert_binomial("agreements", np.sum(heads == other_heads), 3 * n, 0.5)


@each_dtype
def test_different_laws_with_one_seed_are_independent(dtype):
    draws = [law.family(*law.ordinary[0], dtype=dtype).sample(40_000, rng=7) for law in LAWS]
    for x, y in itertools.combinations(draws, 2):
        assert_binomial("agreements", np.sum((x > np.median(x)) == (y > np.median(y))), len(x), 0.5)


@laws()
@each_covariance
@each_dtype
def test_the_density_is_that_of_its_parts(law, form, dtype):
    prior, values = law.batch(three_rows(law)), moderate_values(form, 3, (5,))
    sigma, k = sigmas(form, values), np.arange(3)
    if form is el.LKJCov:
        unit, jacobian = values / sigma[..., None] / sigma[:, None], -3 * np.log(sigma) - np.log(2)
    else:
        unit = values / sigma[..., None]
        jacobian = np.log(diagonal(unit)) - k * np.log(sigma)
    parts = CORRELATION_OF[form](3, 2.0).log_prob(unit) + (prior.log_prob(sigma) + jacobian).sum(-1)
    found = form(3, 2.0, prior, dtype=dtype).log_prob(values.astype(dtype))
    assert_allclose(found, parts, atol=20 * TOLERANCE[dtype])


@laws()
@each_covariance
def test_gradients_reach_every_parameter_of_the_prior(law, form):
    prior, values = law.batch(three_rows(law)), moderate_values(form, 3, (5,))
    dist = form(3, 2.0, prior)
    found, alone = dist.log_prob_grad(values), prior.log_prob_grad(sigmas(form, values))
    keys = {name: "scale_prior" if name == "scale" else f"scale_prior.{name}" for name in law.names}
    assert set(found) == {"value", "concentration", *keys.values()}
    for name, key in keys.items():
        assert_allclose(found[key], alone[name], rtol=1e-10)
    step = 1e-6 * moderate_values(form, 3, (5,), seed=1)
    change = (dist.log_prob(values + step) - dist.log_prob(values - step)).sum() / 2
    assert_allclose((found["value"] * step).sum(), change, rtol=1e-6)


@laws()
def test_the_unconstrained_density(law):
    dist = el.LKJCholeskyCov(3, 2.0, law.batch(three_rows(law)))
    x, bijector = np.linspace(-1, 1, 6), dist.bijector
    found, gradient = dist.unconstrained_log_prob_and_grad(x, jacobian=False)
    assert_allclose(found, dist.log_prob(bijector.forward(x)), rtol=1e-12)
    by_value = dist.log_prob_grad(bijector.forward(x))["value"]
    assert_allclose(gradient, bijector.vjp(x, by_value), rtol=1e-10)


@laws()
@each_covariance
def test_entropy_and_kl_follow_from_the_prior(law, form):
    """Against the half-Cauchy of scale 1, whose mean logarithm is 0."""
    rows = three_rows(law)
    prior, cauchy = law.batch(rows), el.HalfCauchy(1.0)
    ln_x = np.linspace(-40, 40, 4001)
    density = np.exp(prior.unconstrained_log_prob_and_grad(ln_x[:, None, None])[0])
    mean_logs = integrate.trapezoid(density * ln_x[:, None], ln_x, axis=0)
    powers = 3 if form is el.LKJCov else np.arange(3)
    expected = (prior.entropy() - cauchy.entropy() + powers * mean_logs).sum()
    found = form(3, 2.0, prior).entropy() - form(3, 2.0, cauchy).entropy()
    assert_allclose(found, expected, atol=1e-11)

    other = law.batch(rows[::-1] if law.kl_terms else rows)
    of_eta = el.kl_divergence(el.LKJ(3, 2.0), el.LKJ(3, 0.5))
    found = el.kl_divergence(form(3, 2.0, prior), form(3, 0.5, other))
    assert_allclose(found, of_eta + el.kl_divergence(prior, other).sum(), rtol=1e-12)
    with pytest.raises(NotImplementedError, match="priors of one class"):
        el.kl_divergence(form(3, 2.0, prior), form(3, 2.0, [1.0]))


@laws()
@each_dtype
def test_moments_follow_from_the_prior(law, dtype):
    """Each pair of neighbouring hard priors, so that one σ can make up for the other's overflow."""
    rows = law.hard_rows(dtype)
    rows = rows[abs(rows).max(axis=1) < 1e4] if law.family is el.LogNormal else rows
    pairs = np.stack([rows, np.roll(rows, 1, axis=0)], axis=1)
    prior = law.family(*np.moveaxis(pairs, -1, 0))
    cov, factor = el.LKJCov(2, 1.5, prior), el.LKJCholeskyCov(2, 1.5, prior)
    with mp.workprec(2400 if law.family is el.LogNormal else 300):
        first, second, fourth = (
            np.array([law.moment(mp.mpf(n), *map(exact, row)) for row in rows]) for n in (1, 2, 4)
        )
        of_square = [b if mp.isinf(b) else b - a * a for a, b in zip(second, fourth, strict=True)]
    has_mean = np.array([mp.isfinite(mean) for mean in first])
    assert_array_equal(cov.mean[:, 1, 0], np.where(has_mean & np.roll(has_mean, 1), 0, NAN))
    assert_array_equal(factor.mean[:, 1, 0], np.where(np.roll(has_mean, 1), 0, NAN))
    assert_relative("a mean variance", cov.mean[:, 0, 0], second)
    assert_relative("a mean σ", factor.mean[:, 0, 0], first)
    assert_relative("its spread", cov.stddev[:, 0, 0], list(map(mp.sqrt, of_square)))
    # At this η a correlation has the variance ¼.
    assert_relative("off the diagonal", cov.variance[:, 1, 0], second * np.roll(second, 1) / 4)
    assert_relative("below the diagonal", factor.variance[:, 1, 0], np.roll(second, 1) / 4)
    assert_same(cov.variance, cov.variance.swapaxes(1, 2))


@each_covariance
@pytest.mark.parametrize("prior", [el.HalfNormal([1.0, 2.0, 0.5]), [1.0, 2.0, 0.5]], ids=repr)
def test_moments_are_those_of_the_draws(form, prior):
    dist, n = form(3, 1.5, prior), 200_000
    draws = dist.sample(n, rng=1)
    assert (abs(draws.mean(axis=0) - dist.mean) <= 7 * dist.stddev / n**0.5 + 1e-10).all()
    assert_allclose(draws.var(axis=0), dist.variance, rtol=0.1, atol=1e-15)


@each_covariance
def test_a_log_normal_prior_gives_a_mode(form):
    least = 1.0 if form is el.LKJCov else 0.5
    dist = form(3, least + 0.25, el.LogNormal([0.0, 1.0, -1.0], [0.5, 0.25, 0.125]))
    assert_allclose(dist.log_prob_grad(dist.mode)["value"], 0, atol=1e-11)
    assert (dist.log_prob(dist.sample(1000, rng=1)) < dist.log_prob(dist.mode)).all()
    assert np.isnan(form(3, least, dist.scale_prior).mode).all()


@laws(lambda law: law.family is not el.LogNormal)
@each_covariance
def test_other_priors_have_a_pole_and_no_mode(law, form):
    assert np.isnan(form(3, 2.0, law.family(*law.ordinary[0])).mode).all()


@each_covariance
@each_dtype
def test_known_standard_deviations_scale_the_correlations(form, dtype):
    sigma = np.array([[0.5, 2.0, 4.0], [1.0, 8.0, 0.25]], dtype)
    dist, unit = form(3, 2.0, sigma), CORRELATION_OF[form](3, [2.0, 2.0], dtype=dtype)
    scaling = sigma[..., None] * (sigma[:, None] if form is el.LKJCov else 1)
    assert_same(dist.scale_prior, sigma)
    assert_same(dist.sample(9, rng=1), scaling * unit.sample(9, rng=1))
    assert_same(dist.mode, scaling * unit.mode)
    assert_allclose(dist.mean, scaling * unit.mean, rtol=TOLERANCE[dtype])
    assert_allclose(dist.stddev, scaling * unit.stddev, rtol=TOLERANCE[dtype])
    w, factors = np.array([1, -2, 3], dtype), dist.sample_cholesky(9, rng=1)
    assert_allclose(dist.sample_quadratic_form(w, 9, rng=1), w @ gram(factors) @ w, rtol=1e-4)
    assert np.isnan(form(3, 1.0, sigma).mode).all()
    of_eta = el.kl_divergence(el.LKJ(3, 2.0), el.LKJ(3, 0.5))
    assert_allclose(el.kl_divergence(dist, form(3, 0.5, sigma[0])), [of_eta, INF], rtol=1e-5)


@each_covariance
def test_known_standard_deviations_leave_no_density(form):
    dist, value = form(2, 1.0, [1.0, 2.0]), np.diag([1.0, 2.0])
    calls = [dist.log_prob, dist.prob, dist.log_prob_grad, lambda _: dist.entropy()]
    if form is el.LKJCholeskyCov:
        calls += [lambda _: dist.bijector, lambda _: dist.unconstrained_log_prob_and_grad([0] * 3)]
    for call in calls:
        with pytest.raises(NotImplementedError, match=r"known standard deviations.*use LKJ"):
            call(value)


@pytest.mark.parametrize(
    ("prior", "error", "message"),
    [
        ([1.0, 0.0], ValueError, r"scale_prior\[1\] is 0.0"),
        ((1.0, NAN), ValueError, r"scale_prior\[1\] is NaN"),
        ([1.0, 2.0, 3.0], ValueError, r"scale_prior has shape \(3,\)"),
        (2.5, TypeError, "scale_prior is 2.5, but must be .*HalfNormal.*array"),
        (el.LKJ(2), TypeError, "scale_prior is LKJ"),
        (el.HalfNormal, TypeError, "scale_prior is <class"),
        ([el.HalfNormal(1.0)] * 2, TypeError, r"scale_prior\[0\] is HalfNormal"),
    ],
)
def test_what_is_no_scale_prior_is_refused(prior, error, message):
    with pytest.raises(error, match=message):
        el.LKJCov(2, 1.0, prior)


def labelled_priors():
    series = require("pandas").Series
    sigma = series({"a": 1.0, "b": 2.0, "c": 3.0})
    yield sigma, sigma[::-1]
    yield el.HalfStudentT(sigma + 4, sigma[::-1]), el.HalfStudentT(sigma[::-1] + 4, sigma)
    yield el.LogNormal(sigma, 1.0), el.LogNormal(sigma[::-1], 1.0)


@each_dtype
def test_labels_and_pickles(dtype):
    for prior, backwards in labelled_priors():
        dist = el.LKJCov(3, 2.0, prior, dtype=dtype)
        loaded = pickle.loads(pickle.dumps(dist))
        assert dist.labels == loaded.labels == ("a", "b", "c")
        assert repr(loaded) == repr(dist)
        assert b"_scale" not in pickle.dumps(dist)
        assert_same(loaded.sample(3, rng=1), dist.sample(3, rng=1))
        assert el.kl_divergence(loaded, el.LKJCov(3, 2.0, backwards, dtype=dtype)) == 0


@pytest.mark.parametrize(
    ("prior", "name"), [(el.HalfNormal(1.0), "HalfNormal"), ([1.0], "known standard deviations")]
)
def test_a_gpu_refuses_other_priors_by_name(prior, name, device):
    with pytest.raises(NotImplementedError, match=name):
        el.LKJCov(2, 1.0, prior, dtype="float32").sample_quadratic_form([1, 1], device=device)
