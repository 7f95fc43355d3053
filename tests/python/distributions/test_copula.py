"""Copula has the marginals and the correlations that it says, and iman_conover keeps its values."""

import pickle

import elliptope as el
import numpy as np
import pytest
import scipy
from cases import assert_same
from marginals import LISTED, disagreements, listed
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from scipy import stats

#: SciPy finds their quantiles by a search, which takes from seconds to minutes for a table.
#: tools/scipy_marginals.py tries them too.
SLOW = {"dpareto_lognorm", "gausshyper", "geninvgauss", "levy_stable", "norminvgauss"}
SLOW |= {"studentized_range"}
REFUSED = {"genexpon": "too much noise"}
if scipy.__version__.startswith("1.12."):
    REFUSED["rice"] = "too much noise"
COIN, SKEWED = stats.bernoulli(0.5), stats.lognorm(1.0)
SMOOTH = [stats.lognorm(0.6), stats.beta(2, 5), stats.t(9), el.Exponential(2.0)]
TIED = [stats.poisson(1.5), el.Categorical([1, 5, 2, 2]), stats.gamma(2.5), [3, 3, 3, 7, 8, 20]]
TARGET = np.array([[1, 0.5, -0.3, 0.2], [0.5, 1, 0, 0.4], [-0.3, 0, 1, 0.1], [0.2, 0.4, 0.1, 1]])


def pair(correlation):
    return np.array([[1, correlation], [correlation, 1]])


@pytest.mark.parametrize("key", [key for key, (name, _) in LISTED.items() if name not in SLOW])
def test_each_distribution_of_scipy_is_drawn_or_refused(key):
    if cause := REFUSED.get(LISTED[key][0]):
        with pytest.raises(ValueError, match=cause):
            el.Copula([listed(key)], latent=[[1]])
    else:
        assert disagreements(listed(key), 100, draws=100_000) == []


@pytest.mark.parametrize("df", [None, 3.0])
@pytest.mark.parametrize(
    "marginal",
    [
        stats.pareto(0.1),
        stats.cauchy(5, 1e-3),
        stats.beta(0.05, 0.1),
        stats.gamma(0.02),
        stats.uniform(1e9, 1),
        stats.poisson(1e6),
        stats.binom(3, 1e-4, loc=0.25),
        stats.rv_histogram(([1, 0, 3], [0, 1, 2, 4]), density=False),
        stats.rv_discrete(values=([-2, 5, 90], [0.2, 0.5, 0.3]))(),
        el.HalfStudentT(1.5, 2.0),
    ],
)
def test_heavy_tails_poles_gaps_and_atoms(marginal, df):
    assert disagreements(marginal, df=df) == []


def test_the_check_of_quantiles_can_fail(monkeypatch):
    sample = el.Copula.sample
    monkeypatch.setattr(el.Copula, "sample", lambda *it, **its: sample(*it, **its) * [1 + 1e-8, 1])
    assert disagreements(SKEWED)


def test_scipys_newer_classes():
    if not hasattr(stats, "Binomial"):
        pytest.skip("needs SciPy 1.16")
    mixture = stats.Mixture([stats.Normal(mu=-3, sigma=1), stats.Normal(mu=4, sigma=0.5)])
    for marginal in stats.Normal(mu=2, sigma=3), stats.Binomial(n=9, p=0.3), mixture:
        assert disagreements(marginal, 100, draws=100_000) == []


def test_draws_rise_with_the_latent_value_and_stay_in_the_support():
    marginals = [stats.norm(), stats.beta(0.3, 0.3), stats.triang(0.3), stats.geom(0.2)]
    draws = el.Copula(marginals, latent=np.ones((4, 4))).sample(10**6, rng=1)
    draws = draws[np.argsort(draws[:, 0])]
    assert (np.diff(draws, axis=0) >= -1e-15).all()
    assert 0 <= draws[:, 1:].min() <= draws[:, 1:3].max() <= 1


def test_observations_and_categories_come_with_their_shares():
    draws = el.Copula(TIED, spearman=TARGET).sample(10**6, rng=1)
    for j, values, shares in (1, range(4), [1, 5, 2, 2]), (3, [3, 7, 8, 20], [3, 1, 1, 1]):
        found, counts = np.unique(draws[:, j], return_counts=True)
        assert_array_equal(found, values)
        assert_allclose(counts / 10**6, np.divide(shares, sum(shares)), atol=0.0025)


@pytest.mark.parametrize(
    ("marginal", "kind", "target", "latent"),
    [
        (SKEWED, "spearman", 0.3, 0.312869),
        (SKEWED, "kendall", 0.3, 0.453990),
        (SKEWED, "pearson", 0.3, 0.415735),
        (SKEWED, "pearson", -0.36, np.log1p(-0.36 * (np.e - 1))),
        (COIN, "pearson", 0.5, 0.707107),
        (COIN, "spearman", 0.5, 0.707107),
        (COIN, "pearson", -0.97, np.sin(-0.97 * np.pi / 2)),
        (stats.uniform(), "pearson", 0.9, 2 * np.sin(0.9 * np.pi / 6)),
    ],
)
def test_known_latent_correlations(marginal, kind, target, latent):
    dist = el.Copula([marginal] * 2, **{kind: pair(target)})
    assert_allclose(dist.latent, pair(latent), atol=2e-6)
    assert_allclose(dist.achieved, pair(target), atol=2e-6)


def kendall(draws):
    """Over disjoint pairs of rows."""
    signs = np.sign(draws[::2] - draws[1::2])
    return signs.T @ signs / len(signs)


MEASURES = {
    "pearson": lambda draws: np.corrcoef(draws.T),
    "spearman": lambda draws: np.corrcoef(stats.rankdata(draws, axis=0).T),
    "kendall": kendall,
}


@pytest.mark.parametrize(
    ("marginals", "kind", "df"),
    [
        *((SMOOTH, kind, None) for kind in MEASURES),
        (SMOOTH, "spearman", 1.0),
        (SMOOTH, "spearman", 6.0),
        (SMOOTH, "kendall", 3.0),
        (TIED, "spearman", None),
        (TIED, "pearson", None),
    ],
)
def test_large_samples_have_the_target(marginals, kind, df):
    dist = el.Copula(marginals, df=df, **{kind: TARGET * 0.9 + 0.1 * np.eye(4)})
    assert_allclose(dist.achieved, TARGET * 0.9 + 0.1 * np.eye(4), atol=1e-4)
    assert abs(dist.latent - dist.achieved).max() > 0.015
    assert_allclose(MEASURES[kind](dist.sample(10**6, rng=1)), dist.achieved, atol=0.006)


def test_a_student_t_vector_makes_extremes_come_together():
    def share(df):
        draws = el.Copula([stats.uniform()] * 2, latent=pair(0), df=df).sample(10**6, rng=1)
        return (draws > 0.99).all(axis=1).mean()

    corner = np.full(2, -stats.t(3).isf(0.01))
    assert_allclose(share(3.0), stats.multivariate_t([0, 0], df=3).cdf(corner), rtol=0.15)
    assert_allclose(share(None), 1e-4, rtol=0.5)


def test_an_invalid_latent_matrix_is_repaired_within_the_tolerance():
    def target(correlation):
        return np.where(np.eye(3), 1, correlation)

    dist = el.Copula([SKEWED] * 3, spearman=target(-0.495))
    assert_allclose(dist.achieved, target(6 / np.pi * np.arcsin(-0.25)), atol=1e-7)
    assert_allclose(MEASURES["spearman"](dist.sample(10**6, rng=1)), dist.achieved, atol=0.004)
    stack = [target(0), target(-0.6)]
    with pytest.raises(ValueError, match=r"spearman\[1\]\[., .\] is -0.6, .* tolerance=0.118"):
        el.Copula([SKEWED] * 3, spearman=stack)
    el.Copula([SKEWED] * 3, spearman=stack, tolerance=0.118)


def test_a_stack_is_its_matrices_one_by_one():
    stack = el.LKJ(4, 30.0).sample((2, 3), rng=1)
    dist = el.Copula(TIED, pearson=stack)
    assert dist.sample(5, rng=1).shape == (5, 2, 3, 4)
    assert_same(dist.latent[1, 2], el.Copula(TIED, pearson=stack[1, 2]).latent)
    assert_allclose(np.corrcoef(dist.sample(200_000, rng=1)[:, 1, 2].T), stack[1, 2], atol=0.012)


def test_names_align_and_survive_a_pickle_that_needs_no_scipy():
    pd, names = require("pandas"), list("abcd")
    target = pd.DataFrame(TARGET, names, names).iloc[::-1, [2, 0, 3, 1]]
    dist = el.Copula(dict(zip(names, TIED, strict=True)), spearman=target)
    pickled = pickle.dumps(dist)
    assert b"scipy" not in pickled
    for each in dist, pickle.loads(pickled):
        assert each.labels == tuple(names)
        assert_same(each.sample(9, rng=1), el.Copula(TIED, spearman=TARGET).sample(9, rng=1))
        assert_allclose(each.achieved, TARGET, atol=1e-4)
    with pytest.raises(ValueError, match=r"pearson\['a', 'b'\] is -0.5, .* from -0.36787. to 1"):
        el.Copula({"a": SKEWED, "b": SKEWED}, pearson=pair(-0.5))


def test_dask_gives_the_same_draws():
    require("dask")
    dist = el.Copula(SMOOTH, kendall=TARGET / 2 + np.eye(4) / 2, df=4)
    assert_same(el.dask.sample(dist, 50, rng=1, chunks=7).compute(), dist.sample(50, rng=1))


@pytest.mark.parametrize(
    ("marginal", "options", "error", "message"),
    [
        (SKEWED, {}, TypeError, "exactly one of"),
        (SKEWED, {"latent": pair(0), "kendall": pair(0)}, TypeError, "exactly one of"),
        (SKEWED, {"latent": pair(1.2)}, ValueError, r"el\.nearest_correlation\(latent"),
        (SKEWED, {"latent": np.eye(3)}, ValueError, "there are 2 variables"),
        (SKEWED, {"pearson": pair(0), "df": 4}, ValueError, "pearson is not solved for under df"),
        (SKEWED, {"latent": pair(0), "df": 0}, ValueError, "df is 0"),
        (COIN, {"kendall": pair(0)}, ValueError, r"marginals\[1\] has ties, .* pass spearman"),
        (COIN, {"spearman": pair(0), "df": 4}, ValueError, "has ties, .* pass latent"),
        (stats.t(2), {"pearson": pair(0)}, ValueError, "variance that is infinite"),
        ([4, 4], {"spearman": pair(0)}, ValueError, "is constant"),
        ([4, np.nan], {"latent": pair(0)}, ValueError, r"marginals\[1\]\[1\] is nan"),
        (stats.gamma, {"latent": pair(0)}, TypeError, "needs its parameters"),
        (stats.gamma(-1), {"latent": pair(0)}, ValueError, "check its parameters"),
        (stats.gamma([1, 2]), {"latent": pair(0)}, ValueError, "is a batch"),
        (stats.zipf(1.5), {"latent": pair(0)}, ValueError, "too many values for a table"),
        (el.LKJ(2), {"latent": pair(0)}, TypeError, "one distribution of one number"),
    ],
)
def test_refusals_name_their_cause(marginal, options, error, message):
    with pytest.raises(error, match=message):
        el.Copula([SKEWED, marginal], **options)


def test_the_plot_has_each_marginal_and_each_pair():
    require("matplotlib").use("agg")
    ax = el.plot(el.Copula(dict(zip("abc$", TIED, strict=True)), spearman=TARGET))
    ax.figure.canvas.draw()
    require("matplotlib.pyplot").close("all")
    assert len(ax.child_axes) == 10
    figures = [text.get_text() for cell in ax.child_axes for text in cell.texts]
    assert figures == ["0.50", "−0.30", "0.00", "0.20", "0.40", "0.10"]


def test_iman_conover_reorders_columns_toward_the_target():
    samples = np.random.default_rng(0).lognormal(size=(20_000, 4)).astype(np.float32)
    result = el.iman_conover(samples, TARGET, rng=1)
    assert_same(np.sort(result, axis=0), np.sort(samples, axis=0))
    assert_allclose(MEASURES["spearman"](result), TARGET, atol=0.008)
    assert_same(el.iman_conover(samples[::-1], TARGET, rng=1), result)
    assert not np.array_equal(el.iman_conover(samples, TARGET, rng=2), result)
    for rows in range(6):
        assert_same(np.sort(el.iman_conover(samples[:rows], TARGET), 0), np.sort(samples[:rows], 0))


def test_iman_conover_gives_a_table_for_a_table():
    pd, rng = require("pandas"), np.random.default_rng(0)
    table = pd.DataFrame({"n": 2**60 + rng.permutation(500), "x": rng.random(500), "y": 0.5})
    table = table.assign(y=rng.random(500)).set_axis(range(500, 1000))
    target = pd.DataFrame(TARGET[:3, :3], list("yxn"), list("yxn"))
    result = el.iman_conover(table, target, rng=1)
    assert result.index.equals(table.index)
    assert sorted(result["n"]) == sorted(table["n"])
    ranks = result.apply(lambda column: column.argsort().argsort())
    assert_allclose(ranks.corr().loc[list("yxn"), list("yxn")], target, atol=0.05)
    with pytest.raises(ValueError, match=r"samples\[0, 'x'\] is nan"):
        el.iman_conover(table.assign(x=np.nan), target)
    with pytest.raises(ValueError, match=r"nearest_correlation\(spearman"):
        el.iman_conover(table, np.where(np.eye(3), 1, -0.9))


@pytest.mark.parametrize("mean", [10, 50, 300])
@pytest.mark.parametrize("target", [0.985, 0.998])
def test_counts_meet_a_target_near_1(mean, target):
    copula = el.Copula([stats.poisson(mean)] * 2, pearson=[[1, target], [target, 1]])
    assert np.corrcoef(copula.sample(10**6, rng=0).T)[0, 1] == pytest.approx(target, abs=1e-4)


def test_the_columns_of_a_data_array_are_observations():
    observed = require("xarray").DataArray([[10, 1], [20, 2]], {"v": ["b", "a"]}, ("n", "v"))
    copula = el.Copula(observed, latent=require("pandas").DataFrame(np.eye(2), *[["a", "b"]] * 2))
    assert copula.labels == ("b", "a")
    assert_array_equal(copula.sample(100, rng=0).max(axis=0), [20, 2])


def test_iman_conover_gives_an_arrow_table_for_one():
    table = require("pyarrow").table({"a": [1, 2, 3], "b": [0.1, 0.3, 0.2]})
    joined = el.iman_conover(table, np.ones((2, 2)), rng=0)
    assert joined.schema == table.schema
    assert joined.sort_by("a")["b"].to_pylist() == [0.1, 0.2, 0.3]
