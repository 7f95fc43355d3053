"""The draws of a covariance's posterior: their law, their convergence, and how they are run."""

import _thread
import sys
import threading
import warnings

import elliptope as el
import numpy as np
import pytest
from children import wait_for
from elliptope._posterior import diagnostics, nuts
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from posterior_checks import (
    as_dataset,
    calibration,
    convergence,
    equicorrelated,
    log_likelihood,
    quantities,
)

with warnings.catch_warnings():
    # ArviZ, which nutpie imports, announces its next version once a day.
    warnings.simplefilter("ignore", FutureWarning)
    require("nutpie")
arviz, pandas = require("arviz"), require("pandas")

NAMES = ["height", "$ per $", "age"]
PRIOR = el.LKJCov(3, 2.0, el.HalfNormal(2.0))
POSTERIOR = el.CovariancePosterior(PRIOR, pandas.DataFrame(equicorrelated(40, 3), columns=NAMES))
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@pytest.fixture(scope="module")
def draws():
    return POSTERIOR.sample(rng=1)


@pytest.fixture
def pyplot():
    require("matplotlib").use("agg")
    yield require("matplotlib.pyplot")
    require("matplotlib.pyplot").close("all")


@pytest.mark.parametrize(
    ("prior", "rows", "loc"),
    [
        (el.LKJCov(2, 1.0, el.HalfCauchy([0.3, 3.0])), 1, 0.5),
        (el.LKJCov(2, 0.7, el.HalfNormal(1.0)), 4, None),
        (el.LKJCov(2, 4.0, el.LogNormal(0.5, 0.3)), 3, 0.0),
        (el.LKJCov(4, 2.0, el.Exponential(1.0)), 3, None),
    ],
    ids=repr,
)
def test_draws_agree_with_importance_sampling(prior, rows, loc):
    """With so few rows, the prior and each Jacobian move every quantile."""
    data, proposed = equicorrelated(rows, prior.dim), prior.sample(400_000, rng=0)
    weights = np.exp(log_likelihood(proposed, data, loc))
    weights /= weights.sum()
    posterior = el.CovariancePosterior(prior, data, loc=loc).sample(5000, rng=0).posterior

    def summaries(cov):
        determinants = np.linalg.det(cov)[:, None]
        return np.hstack([quantities(*el.split_covariance(cov)), determinants]).T

    drawn = summaries(posterior["cov"].values.reshape(-1, prior.dim, prior.dim))
    for mine, theirs in zip(drawn, summaries(proposed), strict=True):
        cuts = np.quantile(mine, LEVELS)
        batches = (mine.reshape(40, -1, 1) < cuts).mean(axis=1)
        deviations = (theirs[:, None] < cuts) - LEVELS
        error = np.sqrt(batches.var(axis=0, ddof=1) / 40 + weights**2 @ deviations**2)
        assert error.max() < 0.01
        assert np.all(abs(weights @ deviations) < 4.5 * error)


def test_the_truth_has_a_uniform_rank_among_the_draws():
    p_values = calibration(el.LKJCov(4, 1.0, el.HalfStudentT(4.0, 1.0)), 4, None, 150)
    assert p_values.min() > 1e-3 / len(p_values)


@pytest.mark.parametrize(
    ("dim", "rows", "rho", "units"),
    [(2, 2, 0.0, 1e8), (2, 4, 0.999, 1.0), (5, 10**6, 0.999, 1e8), (12, 6, 0.999, 1e8)],
)
def test_hard_cases_converge_untuned(dim, rows, rho, units):
    divergences, r_hat, effective = convergence(dim, rows, rho, units)
    assert divergences == 0
    assert r_hat < 1.01
    assert effective > 1000


def test_many_rows_give_the_spread_of_large_samples():
    data = equicorrelated(10**5, 3, 0.999, 1e8)
    prior = el.LKJCov(3, 1.0, el.HalfCauchy(1.0))
    posterior = el.CovariancePosterior(prior, data).sample(rng=0).posterior
    of_sigma = np.log(posterior["sigma"].values / data.std(axis=0)) * np.sqrt(2e5)
    fisher = np.arctanh(posterior["corr"].values[..., 2, 1]) - np.arctanh(np.corrcoef(data.T)[2, 1])
    for standard in (of_sigma, fisher * np.sqrt(1e5)):
        assert_allclose([standard.mean(), standard.std()], [0, 1], atol=0.08)


def test_the_tree_is_labelled_and_consistent(draws):
    assert isinstance(draws, require("xarray").DataTree)
    for group, chains in ((draws.posterior, 4), (draws.prior, 1)):
        assert group["cov"].dims == ("chain", "draw", "variate", "other_variate")
        assert group["sigma"].shape == (chains, 1000, 3)
        assert list(group["variate"].values) == list(group["other_variate"].values) == NAMES
        sigma, corr, cov = (group[name].values for name in ("sigma", "corr", "cov"))
        assert_allclose(cov, sigma[..., None] * corr * sigma[..., None, :], rtol=1e-14)
        assert el.constraints.corr_matrix.check(corr).all()
    assert_allclose(draws.prior["sigma"].mean(), PRIOR.scale_prior.mean, rtol=0.06)
    assert draws.sample_stats["diverging"].shape == (4, 1000)
    read = arviz.from_datatree(draws) if arviz.__version__.startswith("0.") else draws
    assert "sigma[age]" in arviz.summary(read, var_names="sigma").index
    assert arviz.rhat(read, var_names="cov")["cov"].max() < 1.01


def test_nearly_singular_draws_are_positive_definite():
    posterior = el.CovariancePosterior(el.LKJCov(4, 0.02, el.HalfNormal(1.0)), equicorrelated(2, 4))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        cov = posterior.sample(200, rng=0).posterior["cov"].values
    assert np.linalg.cond(cov).max() > 1e14
    assert el.constraints.positive_definite.check(cov).all()


def test_one_seed_gives_one_result(draws):
    el.set_num_threads(1 if el.get_num_threads() > 1 else 3)
    assert POSTERIOR.sample(rng=1).identical(draws)
    sigma = draws.posterior["sigma"].values
    assert not np.isin(POSTERIOR.sample(rng=2).posterior["sigma"], sigma).any()
    assert not np.isin(sigma[0], sigma[1:]).any()


def test_r_hat_is_that_of_arviz():
    chains = np.random.default_rng(0).standard_cauchy((4, 201, 3))
    chains[0, :, 1] += 1
    chains[2, :, 2] *= 3
    expected = arviz.rhat(as_dataset(chains[:, :200])).x
    assert_allclose(diagnostics.r_hat(chains[:, :200]), expected, rtol=1e-12)
    assert diagnostics.r_hat(chains)[1:].min() > 1.02


def test_chains_that_disagree_give_a_warning():
    with pytest.warns(RuntimeWarning, match=r"R-hat is 1\.\d+ for (sigma|corr)\['") as caught:
        POSTERIOR.sample(10, rng=0)
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="R-hat needs 4 draws"):
        POSTERIOR.sample(1, rng=0)


def test_a_marginal_r_hat_brings_a_longer_run(monkeypatch):
    r_hats, longer = iter([1.011, 1.002]), POSTERIOR.sample(2000, rng=1)
    monkeypatch.setattr(diagnostics, "r_hat", lambda _: next(r_hats))
    again = POSTERIOR.sample(rng=1)
    assert_array_equal(again.posterior["cov"], longer.posterior["cov"][:, 1::2])
    assert_array_equal(again.sample_stats["lp"], longer.sample_stats["lp"][:, 1::2])


def test_divergences_give_a_warning(monkeypatch):
    monkeypatch.setattr(nuts, "acceptance_rate", lambda *_: 0.5)
    posterior = el.CovariancePosterior(
        el.LKJCov(2, 1.0, PRIOR.scale_prior), equicorrelated(4, 2, 0.999)
    )
    with pytest.warns(RuntimeWarning) as caught:
        diverged = int(posterior.sample(rng=0).sample_stats["diverging"].sum())
    assert f"{diverged:,} of 4,000 draws diverged" in str(caught[0].message)


@pytest.mark.parametrize(
    ("progress", "is_terminal", "is_shown"),
    [(None, False, False), (None, True, True), (True, False, True), (False, True, False)],
)
def test_progress_shows_on_a_terminal(capsys, monkeypatch, progress, is_terminal, is_shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    POSTERIOR.sample(rng=1, progress=progress)
    printed = capsys.readouterr().err
    assert "5600/5600" in printed if is_shown else printed == ""


def test_ctrl_c_ends_the_chains(monkeypatch, draws):
    target = POSTERIOR._target()

    def interrupt():
        wait_for(lambda: target.recorded > 0)
        _thread.interrupt_main()

    thread = threading.Thread(target=interrupt)
    with monkeypatch.context() as patch:
        patch.setattr(POSTERIOR, "_target", lambda: target)
        thread.start()
        with pytest.raises(KeyboardInterrupt):
            POSTERIOR.sample(10**6)
    thread.join()
    recorded = target.recorded
    assert POSTERIOR.sample(rng=1).identical(draws)
    assert target.recorded == recorded < 10**6


@pytest.mark.parametrize("name", ["draws", "chains"])
def test_bad_counts_are_refused(name):
    with pytest.raises(ValueError, match=f"{name} is 0"):
        POSTERIOR.sample(**{name: 0})


def test_too_many_draws_are_refused_at_once():
    with pytest.raises(MemoryError):
        POSTERIOR.sample(10**8, chains=4096)


def test_a_missing_sampler_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie", None)
    with pytest.raises(ImportError, match=r"pip install 'elliptope\[posterior\]'"):
        POSTERIOR.sample()


def test_the_plot_has_both_groups_and_the_names(draws, pyplot):
    correlations, scales = el.plot(draws).figure.axes
    correlations.figure.canvas.draw()
    for ax in (correlations, scales):
        assert [text.get_text() for text in ax.get_legend().get_texts()] == ["prior", "posterior"]
    assert [tick.get_text() for tick in scales.get_yticklabels()] == ["height", r"\$ per \$", "age"]
    for line, group in zip(scales.lines, (draws.prior, draws.posterior), strict=True):
        assert_array_equal(line.get_xdata(), np.quantile(group["sigma"], 0.5, axis=(0, 1)))
    low, high = np.quantile(draws.posterior["corr"][..., 1, 0], [0.05, 0.95])
    assert f"{low:.2f} to {high:.2f}" in [text.get_text() for text in correlations.texts]


def test_many_variables_are_plotted_as_maps(pyplot):
    posterior = el.CovariancePosterior(
        el.LKJCov(13, 1.0, PRIOR.scale_prior), equicorrelated(80, 13)
    )
    draws = posterior.sample(rng=0)
    ax = el.plot(draws)
    assert_allclose(ax.images[0].get_array(), np.median(draws.posterior["corr"], axis=(0, 1)))
    assert f"±{posterior.prior.marginal().ppf(0.95):.2f}"[:-1] in ax.get_xlabel()


def test_another_tree_is_not_plotted(draws, pyplot):
    with pytest.raises(ValueError, match=r"must come from CovariancePosterior\.sample"):
        el.plot(draws.drop_nodes("posterior"))
    with pytest.raises(TypeError, match=r"plot posterior\.sample\(\)"):
        el.plot(POSTERIOR)
