"""Each prior with each option gives the posterior that it should."""

import elliptope as el
import numpy as np
import pytest
from numpy.testing import assert_allclose
from optional import require
from posterior_checks import calibration, equicorrelated, quantities, quiet_fit, simulate
from scipy import special, stats

require("xarray")

pytestmark = pytest.mark.binary

ROWS = 24
GROUPS = np.arange(ROWS) % 2
OPTIONS = {
    "plain": {},
    "gaps and loc": {"gaps": 0.2, "loc": 0.0},
    "df and groups": {"df": 3.5, "groups": GROUPS},
    "everything": {"gaps": 0.15, "df": "learn"},
}
PRIORS = {
    "shrink, d = 3": ("shrink", 3),
    "shrink, d = 6": ("shrink", 6),
    "LKJ": (el.LKJCov(3, 1.5, el.HalfStudentT(4.0, 1.0)), 3),
    "inverse Wishart": (el.InverseWishart(5, [[2, 1], [1, 3]]), 2),
}
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("prior", PRIORS)
def test_the_truth_has_a_uniform_rank_among_the_draws(prior, options):
    p_values = calibration(*PRIORS[prior], ROWS, 120, **OPTIONS[options])
    assert p_values.min() > 1e-4 / len(p_values)


def test_the_ranks_show_a_wrong_model():
    p_values = calibration("shrink", 3, ROWS, 120, df=3.5, fitted={"df": None})
    assert p_values.min() < 1e-4 / len(p_values)


def test_the_vague_prior_gives_the_classical_intervals():
    data, weights = equicorrelated(14, 4, units=1e6), [1e3, -20, 0.3, 1e-3]
    posterior = el.fit_covariance(data, "vague", draws=10_000, rng=1).posterior
    combined = data @ weights
    variances = posterior["cov"].values @ weights @ weights
    means = (posterior["loc"].values @ weights - combined.mean()) / stats.sem(combined)
    for pivots, exact in (14 * combined.var() / variances, stats.chi2(13)), (means, stats.t(13)):
        assert stats.kstest(pivots.ravel(), exact.cdf).pvalue > 1e-4


def log_likelihoods(data, cov, means, df):
    """Of each row's seen cells, for each draw."""
    result = np.empty((len(cov), len(data)))
    for i, row in enumerate(data):
        (seen,) = np.nonzero(~np.isnan(row))
        block, residual, half = (
            cov[:, seen[:, None], seen],
            (row - means[:, i])[:, seen],
            len(seen) / 2,
        )
        squares = (residual * np.linalg.solve(block, residual[..., None])[..., 0]).sum(axis=1)
        kernel = -squares / 2 - half * np.log(2 * np.pi)
        if df is not None:
            kernel = special.gammaln(df / 2 + half) - special.gammaln(df / 2)
            kernel -= half * np.log((df - 2) * np.pi) + (df / 2 + half) * np.log1p(
                squares / (df - 2)
            )
        result[:, i] = kernel - np.linalg.slogdet(block)[1] / 2
    return result


@pytest.mark.parametrize("name", OPTIONS)
def test_the_vague_prior_agrees_with_importance_sampling(name):
    """The coordinates are ln σ, atanh r, the means that are unknown, and ln(df − 2) if learnt."""
    options, rng = dict(OPTIONS[name]), np.random.default_rng(0)
    is_learnt, groups = options.get("df") == "learn", options.get("groups", 0 * GROUPS)
    data = simulate(np.array([[4, 1], [1, 1.0]]), ROWS, rng, 5, options.pop("gaps", 0))
    posterior = quiet_fit(data, "vague", draws=5000, rng=rng, **options)[0].posterior
    sigma, r = np.split(quantities(posterior["sigma"], posterior["corr"]).reshape(-1, 3), [2], 1)
    parts = [np.log(sigma), np.arctanh(r)]
    parts += [] if "loc" in options else [posterior["loc"].values.reshape(len(r), -1)]
    parts += [np.log(posterior["df"].values.reshape(-1, 1) - 2)] if is_learnt else []
    drawn = np.hstack(parts)

    proposal = stats.multivariate_t(drawn.mean(0), 1.2 * np.cov(drawn.T), 8, seed=rng)
    x = proposal.rvs(60_000)
    sigma, r = np.exp(x[:, :2]), np.tanh(x[:, 2])
    cov = sigma[:, None] * np.where(np.eye(2), 1, r[:, None, None]) * sigma[..., None]
    means = 0 * sigma if "loc" in options else x[:, 3 : x.shape[1] - is_learnt]
    df = 2 + np.exp(x[:, -1]) if is_learnt else options.get("df")
    density = log_likelihoods(data, cov, means.reshape(len(x), -1, 2)[:, groups], df).sum(axis=1)
    # det(Σ)⁻², times the Jacobian σ₀³ σ₁³ (1 − r²).
    density -= np.log(sigma.prod(axis=1) * (1 - r**2))
    density += 2 * x[:, -1] - 0.1 * df if is_learnt else 0
    weights = special.softmax(density - proposal.logpdf(x))
    for mine, theirs in zip(drawn.T, x.T, strict=True):
        cuts = np.quantile(mine, LEVELS)
        batches = (mine.reshape(40, -1, 1) < cuts).mean(axis=1)
        deviations = (theirs[:, None] < cuts) - LEVELS
        error = np.sqrt(batches.var(axis=0, ddof=1) / 40 + weights**2 @ deviations**2)
        assert error.max() < 0.01
        assert np.all(abs(weights @ deviations) < 4.5 * error)


@pytest.mark.parametrize("df", [None, 4.0, "learn"])
def test_the_log_likelihood_is_that_of_the_seen_cells(df):
    data = simulate(np.eye(11) + 0.5, 130, np.random.default_rng(0), gaps=0.15)
    data[5], groups = np.nan, np.arange(130) % 3
    fit, _ = quiet_fit(data, df=df, groups=groups, log_likelihood=True, draws=5, chains=1, rng=1)
    posterior, rows = fit.posterior.sel(chain=0), fit.log_likelihood["row"].values
    assert rows.tolist() == [row for row in range(130) if row != 5]
    means = posterior["loc"].values[:, groups[rows]]
    df = posterior["df"].values if df == "learn" else df
    expected = log_likelihoods(data[rows], posterior["cov"].values, means, df)
    assert_allclose(fit.log_likelihood["data"][0], expected, rtol=1e-11)


@pytest.mark.parametrize("df", [None, 5.0])
def test_an_imputed_cell_is_drawn_given_the_rest_of_its_row(df):
    data = equicorrelated(30, 2, 0.8)
    data[7] = 2.5, np.nan
    posterior = el.fit_covariance(data, df=df, imputed=True, draws=5000, rng=1).posterior
    assert (posterior["row"].item(), posterior["column"].item()) == (7, 1)
    (first, both), (_, second) = posterior["cov"].values.T
    (mean, other), imputed = posterior["loc"].values.T, posterior["imputed"].values.T[0]
    variance, standard = second - both**2 / first, stats.norm()
    if df:
        variance *= (df - 2 + (2.5 - mean) ** 2 / first) / (df + 1)
        standard = stats.t(df + 1)
    pivots = (imputed - other - both / first * (2.5 - mean)) / np.sqrt(variance)
    assert stats.kstest(pivots.ravel(), standard.cdf).pvalue > 1e-4
