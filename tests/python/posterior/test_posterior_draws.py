"""The draws of a covariance's posterior: their distribution, and how their chains are run."""

import _thread
import contextlib
import os
import signal
import subprocess
import sys
import threading
import warnings

import elliptope as el
import numpy as np
import pytest
from children import in_child, memory, needs_linux, peak_growth, wait_for
from elliptope import _core, _posterior
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from posterior_checks import (
    as_dataset,
    convergence,
    equicorrelated,
    log_likelihood,
    quantities,
)

with warnings.catch_warnings():
    # ArviZ announces its next version once a day.
    warnings.simplefilter("ignore", FutureWarning)
    arviz = require("arviz")
pandas = require("pandas")

NAMES = ["height", "$ per $", "age"]
PRIOR = el.LKJCov(3, 2.0, el.HalfNormal(2.0))
POSTERIOR = el.CovariancePosterior(PRIOR, pandas.DataFrame(equicorrelated(40, 3), columns=NAMES))
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@pytest.fixture(scope="module")
def draws():
    return POSTERIOR.sample(rng=1)


@pytest.fixture
def progress(monkeypatch):
    """What the chains of the next calls count their transitions in."""
    progress = _core.Progress()
    monkeypatch.setattr(_posterior, "followed", lambda _: contextlib.nullcontext(progress))
    return progress


def quietly(posterior, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return posterior.sample(*arguments, **options)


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
@pytest.mark.binary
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


def test_the_records_agree_with_each_other(draws):
    stats = {name: array.values for name, array in draws.sample_stats.items()}
    assert np.all(2 ** stats["tree_depth"] - 1 <= stats["n_steps"])
    assert np.all(stats["n_steps"] < 2 ** (stats["tree_depth"] + 1))
    assert not stats["reached_max_treedepth"].any()
    assert 0.75 < stats["acceptance_rate"].mean() < 0.95
    assert np.all((stats["step_size"] > 0.2) & (stats["step_size"] < 2))
    # The kinetic energy is half a χ² over the sampler's 9 coordinates.
    assert_allclose((stats["energy"] + stats["lp"]).mean(), 4.5, atol=0.25)


def test_r_hat_is_that_of_arviz():
    with pytest.warns(RuntimeWarning, match="R-hat") as caught:
        posterior = POSTERIOR.sample(12, rng=0).posterior
    expected = arviz.rhat(as_dataset(quantities(posterior["sigma"], posterior["corr"]))).x.max()
    assert f"R-hat is {float(expected):.4f} for" in str(caught[0].message)


def test_tied_draws_share_their_rank():
    x, noise = equicorrelated(200, 2, 0.0).T
    prior, data = el.LKJCov(2, 1.0, el.HalfCauchy(1.0)), np.column_stack([x, x + 1e-8 * noise])
    # A warning about R-hat would fail the test.
    corr = el.CovariancePosterior(prior, data).sample(rng=0).posterior["corr"]
    assert len(np.unique(corr[..., 1, 0])) < 20


def test_chains_that_disagree_give_a_warning():
    with pytest.warns(RuntimeWarning, match=r"R-hat is 1\.\d+ for (sigma|corr)\['") as caught:
        POSTERIOR.sample(10, rng=0)
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="R-hat needs 4 draws"):
        POSTERIOR.sample(1, rng=0)


def test_chains_that_disagree_run_again_for_longer(progress):
    """A column that is nearly all gaps mixes slowly. Fewer than 500 draws are never run again."""
    data = equicorrelated(600, 2, 0.9)
    data[30:, 1] = np.nan
    posterior = el.CovariancePosterior("vague", data)
    with pytest.warns(RuntimeWarning, match="the chains disagree"):
        once = posterior.sample(499, rng=0).posterior["sigma"].values[..., 1]
    assert progress.counts() == (4 * (200 + 499),) * 2

    again = posterior.sample(500, rng=0).posterior["sigma"].values[..., 1]
    assert again.shape == (4, 500)
    assert progress.counts()[0] >= 4 * (200 + 499) + (1 + 4) * 4 * (200 + 500)
    assert np.diff(again).var() > 2 * np.diff(once).var()


def test_divergences_give_a_warning():
    posterior = el.CovariancePosterior(PRIOR, 1e20 * equicorrelated(4, 3))
    with pytest.warns(RuntimeWarning) as caught:
        diverged = int(posterior.sample(200, rng=0).sample_stats["diverging"].sum())
    assert f"{diverged} of 800 draws diverged" in str(caught[0].message)


@pytest.mark.parametrize(
    ("progress", "is_terminal", "is_shown"),
    [(None, False, False), (None, True, True), (True, False, True), (False, True, False)],
)
def test_progress_shows_on_a_terminal(capsys, monkeypatch, progress, is_terminal, is_shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    POSTERIOR.sample(rng=1, progress=progress)
    printed = capsys.readouterr().err
    assert "5600/5600" in printed if is_shown else printed == ""


def test_only_a_bar_that_is_asked_for_needs_tqdm(monkeypatch, draws):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for name in ("tqdm", "tqdm.auto"):
        monkeypatch.setitem(sys.modules, name, None)
    assert POSTERIOR.sample(rng=1).identical(draws)
    with pytest.raises(ImportError, match="progress=True needs tqdm: pip install 'tqdm'"):
        POSTERIOR.sample(progress=True)


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_the_chains(draws, progress, threads):
    def interrupt():
        wait_for(lambda: progress.counts()[0] > 0)
        _thread.interrupt_main()

    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    el.set_num_threads(threads)
    thread = threading.Thread(target=interrupt)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        POSTERIOR.sample(10**6)
    thread.join()
    done, _ = progress.counts()
    assert POSTERIOR.sample(rng=1).identical(draws)
    assert progress.counts()[0] - 5600 == done < 10**6


@pytest.mark.parametrize("name", ["draws", "chains"])
def test_bad_counts_are_refused(name):
    with pytest.raises(ValueError, match=f"{name} is 0"):
        POSTERIOR.sample(**{name: 0})


def test_too_many_draws_are_refused_at_once():
    with pytest.raises(MemoryError):
        POSTERIOR.sample(10**8, chains=4096)


def pair():
    posterior = el.CovariancePosterior(el.LKJCov(2, 1.0, PRIOR.scale_prior), equicorrelated(40, 2))
    quietly(posterior, 10)
    return posterior


def sample_in_little_address_space():
    import resource

    posterior = pair()
    resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + (4 << 30),) * 2)
    with pytest.raises(MemoryError):
        posterior.sample(10**7)
    return quietly(posterior, 10).posterior["cov"].shape


@needs_linux
@pytest.mark.binary
def test_running_out_of_memory_is_an_error():
    assert in_child(sample_in_little_address_space) == (4, 10, 2, 2)


def memory_of_fit(draws, chains):
    posterior = pair()
    tree, growth = peak_growth(lambda: quietly(posterior, draws, chains=chains, rng=0))
    return growth, tree.nbytes


@needs_linux
@pytest.mark.parametrize(("draws", "chains"), [(10, 512), (25_000, 4)])
@pytest.mark.binary
def test_a_fit_needs_little_more_than_its_result(draws, chains):
    growth, result = in_child(memory_of_fit, draws, chains)
    assert growth < 1.5 * result + (4 << 20)


def test_a_fit_needs_no_cache_directory_and_no_other_library(tmp_path):
    (home := tmp_path / "a file").touch()
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['arviz', 'scipy', 'tqdm']))\n"
        "import elliptope as el\n"
        "prior = el.LKJCov(2, 2.0, el.HalfNormal(1.0))\n"
        "posterior = el.CovariancePosterior(prior, [[0, 1], [1, 3], [2, 2]])\n"
        "posterior.sample(rng=0), posterior.mode()"
    )
    environment = {**os.environ, "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_a_missing_xarray_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ImportError, match="sample needs xarray: pip install 'xarray'"):
        POSTERIOR.sample()


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        (pandas.MultiIndex.from_tuples([("a", "x"), ("a", "y")]), ["('a', 'x')", "('a', 'y')"]),
        (pandas.period_range("2020", periods=2, freq="Y"), ["2020", "2021"]),
        (["a", 7], ["a", "7"]),
        ([30, 7], [30, 7]),
    ],
    ids=["tuples", "periods", "mixed", "integers"],
)
def test_a_fit_goes_into_a_netcdf_file(tmp_path, columns, names):
    require("netCDF4")
    data = pandas.DataFrame(equicorrelated(40, 2), columns=columns)
    tree = el.CovariancePosterior(el.LKJCov(2, 1.0, PRIOR.scale_prior), data).sample(rng=0)
    tree.to_netcdf(tmp_path / "fit.nc")
    with require("xarray").open_datatree(tmp_path / "fit.nc") as read:
        assert read.equals(tree)
        assert list(read.posterior["variate"].values) == names


def test_the_plot_has_both_groups_and_the_names(draws, pyplot):
    correlations, scales = el.plot(draws).figure.axes
    correlations.figure.canvas.draw()
    for ax in (correlations, scales):
        names = {text.get_text() for text in ax.get_legend().get_texts()}
        assert names == {"posterior", "prior", "data alone"}
    assert [tick.get_text() for tick in scales.get_yticklabels()] == ["height", r"\$ per \$", "age"]
    for line, group in zip(scales.lines, (draws.posterior, draws.prior), strict=False):
        assert_array_equal(line.get_xdata(), np.quantile(group["sigma"], 0.5, axis=(0, 1)))
    assert_allclose(scales.lines[-1].get_xdata(), equicorrelated(40, 3).std(axis=0, ddof=1))
    low, high = np.quantile(draws.posterior["corr"][..., 1, 0], [0.05, 0.95])
    assert f"{low:.2f} to {high:.2f}" in [text.get_text() for text in correlations.texts]


def test_many_variables_are_plotted_as_maps(pyplot):
    posterior = el.CovariancePosterior(
        el.LKJCov(13, 1.0, PRIOR.scale_prior), equicorrelated(80, 13, 0.1)
    )
    draws = posterior.sample(rng=0)
    ax = el.plot(draws)
    assert_allclose(ax.images[0].get_array(), np.median(draws.posterior["corr"], axis=(0, 1)))
    assert_allclose(ax.images[2].get_array(), np.corrcoef(equicorrelated(80, 13, 0.1).T))
    assert f"±{posterior.prior.marginal().ppf(0.95):.2f}"[:-1] in ax.get_xlabel()


def test_another_tree_is_not_plotted(draws, pyplot):
    with pytest.raises(ValueError, match=r"must come from fit_covariance"):
        el.plot(draws.drop_nodes("posterior"))
    with pytest.raises(TypeError, match=r"plot posterior\.sample\(\)"):
        el.plot(POSTERIOR)
