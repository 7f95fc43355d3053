"""Priors under a real optimiser and sampler, and the examples that show how."""

import runpy
import warnings
from pathlib import Path
from types import SimpleNamespace

import elliptope as el
import numpy as np
import pytest
from differences import jacobian
from lkj_forms import FACTORS, build, gram
from numpy.testing import assert_allclose
from optional import require
from scipy import stats

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def example(name):
    path = Path(__file__).parents[2] / "examples" / f"{name}.py"
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.fixture(scope="module")
def iris():
    require("sklearn")
    with warnings.catch_warnings():
        # ArviZ, which nutpie imports, announces its next version once a day.
        warnings.simplefilter("ignore", FutureWarning)
        require("nutpie")
    return example("iris_posterior")


def assert_uniform(levels):
    """Chains of shape (chains, draws, quantities), within five of their own standard errors."""
    batches = levels.reshape(40, -1, levels.shape[-1], 1)
    shares = (batches < LEVELS).mean(axis=1)
    error = shares.std(axis=0, ddof=1) / np.sqrt(len(shares))
    assert error.max() < 0.02
    assert np.all(np.abs(shares.mean(axis=0) - LEVELS) < 5 * error)


@pytest.mark.parametrize("form", FACTORS)
@pytest.mark.parametrize(("dim", "eta"), [(3, 0.7), (5, 2.0)])
def test_nuts_recovers_the_marginals_of_an_lkj_prior(iris, form, dim, eta):
    prior = build(form, dim, eta)
    x, divergences = iris.nuts(prior.unconstrained_log_prob_and_grad, prior.bijector.size, 3000, 1)
    assert divergences == 0
    sigma, corr = el.split_covariance(gram(prior.bijector.forward(x)))
    assert_uniform(prior.marginal().cdf(corr[..., *np.tril_indices(dim, -1)]))
    if form is el.LKJCholeskyCov:
        assert_uniform(prior.scale_prior.cdf(sigma))


def test_nuts_recovers_a_half_cauchy(iris):
    prior = el.HalfCauchy(2.5)
    x, _ = iris.nuts(prior.unconstrained_log_prob_and_grad, 1, 3000, 1)
    assert_uniform(prior.cdf(prior.bijector.forward(x))[..., None])


def test_the_iris_model_is_the_one_it_describes(iris):
    """With μ integrated out, the scatter matrix is Wishart with n − 1 degrees of freedom."""
    rng, prior = np.random.default_rng(0), build(el.LKJCholeskyCov, 3)
    data, points = rng.normal(size=(12, 3)), rng.uniform(-1, 1, (3, 6))
    log_posterior = iris.log_posterior(prior, data, jacobian=False)
    gaps = [
        log_posterior(x)[0]
        - prior.log_prob(factor)
        - stats.wishart.logpdf(11 * np.cov(data.T), 11, gram(factor))
        for x, factor in zip(points, prior.bijector.forward(points), strict=True)
    ]
    assert_allclose(gaps, gaps[0], rtol=1e-10)
    expected = jacobian(lambda x: log_posterior(x)[0], points[0])
    assert_allclose(log_posterior(points[0])[1], expected, atol=1e-7)


def test_the_iris_posterior_surrounds_the_data(iris, capsys):
    mode, posterior = iris.main(draws=300)
    observed = np.cov(require("sklearn.datasets").load_iris().data[:50].T)
    low, high = np.quantile(posterior, [0.02, 0.98], axis=0)
    for cov in (observed, mode):
        assert np.all((low < cov) & (cov < high))
    assert np.all(np.diag(high) < 3 * np.diag(low))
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
