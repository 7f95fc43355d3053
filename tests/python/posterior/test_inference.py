"""Priors under a real optimiser and sampler, and the examples that show how."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import elliptope as el
import numpy as np
import pytest
from differences import jacobian
from lkj_forms import FACTORS, build, gram
from numpy.random import default_rng
from numpy.testing import assert_allclose
from optional import require
from scipy import stats

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def example(name):
    path = Path(__file__).parents[3] / "examples" / f"{name}.py"
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.fixture(scope="module")
def slopes():
    return example("varying_slopes")


def assert_uniform(levels):
    """A chain of shape (draws, quantities), within five of its own standard errors."""
    batches = levels.reshape(40, -1, levels.shape[-1], 1)
    shares = (batches < LEVELS).mean(axis=1)
    error = shares.std(axis=0, ddof=1) / np.sqrt(len(shares))
    assert error.max() < 0.02
    assert np.all(np.abs(shares.mean(axis=0) - LEVELS) < 5 * error)


@pytest.mark.parametrize("form", FACTORS)
@pytest.mark.parametrize(("dim", "eta"), [(3, 0.7), (5, 2.0)])
def test_a_sampler_recovers_the_marginals_of_an_lkj_prior(slopes, form, dim, eta):
    prior = build(form, dim, eta)
    start = np.zeros(prior.bijector.size)
    x, divergences = slopes.hmc(prior.unconstrained_log_prob_and_grad, start, 6000, default_rng(1))
    assert divergences == 0
    sigma, corr = el.split_covariance(gram(prior.bijector.forward(x)))
    assert_uniform(prior.marginal().cdf(corr[..., *np.tril_indices(dim, -1)]))
    if form is el.LKJCholeskyCov:
        assert_uniform(prior.scale_prior.cdf(sigma))


def test_a_sampler_recovers_a_half_cauchy(slopes):
    prior = el.HalfCauchy(2.5)
    x, _ = slopes.hmc(prior.unconstrained_log_prob_and_grad, np.zeros(1), 6000, default_rng(1))
    assert_uniform(prior.cdf(prior.bijector.forward(x))[..., None])


def test_the_varying_slopes_model_is_the_one_it_describes(slopes):
    times = slopes.simulate(5, np.random.default_rng(0))
    x = slopes.initial_point(times) + np.random.default_rng(1).normal(0, 0.3, 16)
    x_factor, x_noise, mean, lines = slopes.unpack(x)
    factor, noise = slopes.TO_FACTOR.forward(x_factor), np.exp(x_noise[0])
    expected = (
        slopes.FACTOR_PRIOR.log_prob(factor)
        + slopes.TO_FACTOR.log_det_jacobian(x_factor)
        + stats.halfnorm.logpdf(noise, scale=slopes.NOISE_PRIOR.scale)
        + np.log(noise)
        + stats.multivariate_normal.logpdf(lines, mean, gram(factor)).sum()
        + stats.norm.logpdf(times, lines @ slopes.DESIGN.T, noise).sum()
    )
    value, gradient = slopes.log_posterior(x, times)
    assert_allclose(value - times.size * np.log(2 * np.pi) / 2, expected, rtol=1e-12)
    assert_allclose(gradient, jacobian(lambda x: slopes.log_posterior(x, times)[0], x), atol=1e-7)


def test_the_varying_slopes_fit_finds_the_truth(slopes, capsys):
    for name, drawn in slopes.main(draws=600).items():
        assert abs(drawn.mean() - slopes.TRUTH[name]) < 3.5 * drawn.std(), name
        assert drawn.std() < 0.5 * slopes.TRUTH[name], name
    assert "600 draws, 0 divergent" in capsys.readouterr().out


def test_the_prior_predictive_check_tells_the_priors_apart(tmp_path):
    require("matplotlib")
    shares = example("prior_predictive").main(tmp_path / "check.png", people=10_000)
    assert shares == pytest.approx({"vague": 0.35, "from beliefs": 0.07}, abs=0.025)
    assert (tmp_path / "check.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_agrees_with_theory(capsys):
    rows, printed = example("demo").main(draws=20_000), capsys.readouterr().out
    assert rows
    for name, estimate, error, exact in rows:
        assert abs(estimate - exact) < 5 * error, name
        assert name in printed
