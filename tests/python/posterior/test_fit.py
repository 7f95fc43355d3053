"""fit_covariance follows data as they come, and says so when it does not."""

import pickle
import re

import elliptope as el
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from posterior_checks import equicorrelated, quiet_fit, simulate, true_matrix

pd = require("pandas")
require("xarray")

nan = np.nan
SHORT = {"draws": 30, "chains": 1, "rng": 1}


def medians(fit):
    """Each σ, and the mean correlation."""
    sigma, corr = (np.median(fit.posterior[name], axis=(0, 1)) for name in ("sigma", "corr"))
    return sigma, corr[np.tril_indices(len(corr), -1)].mean()


@pytest.fixture
def frame():
    table = pd.DataFrame((100 * equicorrelated(24, 3)).round(), range(10, 34), list("abc"))
    table.iloc[[2, 9, 9], [1]] = table.iloc[4, 0] = nan
    return table.assign(kind=list("yx") * 12)


@pytest.mark.parametrize(
    ("data", "prior", "named"),
    [
        (equicorrelated(200, 30, 0.8), el.LKJCov(30, 1.0, el.HalfCauchy(1.0)), "sigma|corr"),
        (equicorrelated(60, 20, 0.37), el.LKJCov(20, 1.0, el.HalfCauchy(1.0)), "sigma|corr"),
        (100 * equicorrelated(100, 3), el.LKJCov(3, 2.0, el.HalfNormal(1.0)), "sigma"),
        (equicorrelated(30, 2, -0.8), el.InverseWishart(500, [[500, 450], [450, 500]]), "corr"),
        (equicorrelated(50, 2) / 100, el.InverseWishart(4, np.eye(2)), "sigma"),
    ],
    ids=["a strong factor", "stocks", "large units", "the wrong sign", "small units"],
)
def test_a_prior_that_overrules_the_data_warns_and_the_default_does_not(data, prior, named):
    _, [warning] = quiet_fit(data, prior, draws=500, chains=2, rng=1)
    assert re.match(
        rf"({named})\[.* in the posterior, but .* in the data alone.*prior=None", warning
    )
    sigma, correlation = medians(el.fit_covariance(data, rng=1))
    assert_allclose(sigma, data.std(axis=0, ddof=1), rtol=0.15)
    sample = np.corrcoef(data.T)[np.tril_indices(len(sigma), -1)].mean()
    assert abs(correlation - sample) < 0.04


@pytest.mark.parametrize(
    ("rows", "dim", "prior"),
    [(30, 3, "vague"), (29, 3, "shrink"), (5, 9, "shrink"), (4, 1, "shrink")],
)
def test_the_default_chooses_by_the_complete_rows(rows, dim, prior):
    fit = el.fit_covariance(equicorrelated(rows, dim), rng=1)
    assert fit.attrs["prior"] == prior
    assert "prior" not in fit.children
    assert el.constraints.positive_definite.check(fit.posterior["cov"].values).all()


def test_a_total_beside_its_parts_keeps_its_small_residual():
    rng = np.random.default_rng(0)
    data, weights = simulate(true_matrix("a total", 20, rng), 60, rng), [1] * 5 + [0] * 14 + [-1]
    fit = el.fit_covariance(data, rng=rng)
    spread = np.sqrt(np.median(fit.posterior["cov"].values @ weights @ weights))
    assert fit.attrs["prior"] == "vague"
    assert_allclose(spread, (data @ weights).std(ddof=1), rtol=0.03)
    with pytest.warns(RuntimeWarning, match="columns 0, 1, 2, 3, 4 and 19 are nearly") as caught:
        el.fit_covariance(data, "shrink", rng=rng)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("prior", ["vague", "shrink"])
def test_units_signs_and_order_change_nothing_else(prior):
    data = simulate(np.eye(6) + 1, 40, np.random.default_rng(0), gaps=0.05)
    units, order = np.array([1e-30, -1, 1e30, 5, -1e-3, 7]), [4, 2, 0, 5, 1, 3]
    plain, moved = (
        np.quantile(el.fit_covariance(it, prior, draws=4000, rng=1).posterior["cov"], 0.5, (0, 1))
        for it in (data, (data * units + 1e6 * units)[:, order])
    )
    assert_allclose(moved / np.outer(units[order], units[order]), plain[order][:, order], atol=0.04)


def test_gaps_that_depend_on_what_is_seen_do_not_bias_the_fit():
    data = equicorrelated(4000, 2, 0.7)
    data[data[:, 0] > 0, 1] = nan
    fit = el.fit_covariance(data, rng=1)
    assert pd.DataFrame(data).corr()[0][1] < 0.55
    assert_allclose(medians(fit)[1], 0.7, atol=0.04)
    assert_allclose(fit.posterior["loc"].mean(["chain", "draw"]), 0, atol=0.08)


def test_groups_undo_a_correlation_that_pooling_reverses():
    groups = np.arange(90) % 3
    data = equicorrelated(90, 2, 0.6) + np.outer(groups, [4, -4])
    fit = el.fit_covariance(data, groups=groups, rng=1)
    assert medians(el.fit_covariance(data, rng=1))[1] < 0 < medians(fit)[1]
    means = fit.posterior["loc"].mean(["chain", "draw"])
    assert_allclose(means, pd.DataFrame(data).groupby(groups).mean(), atol=0.02)


def test_heavy_tails_warn_and_the_advice_works():
    data = simulate(np.eye(4) + 1, 1500, np.random.default_rng(0), df=4.5)
    with pytest.warns(RuntimeWarning, match='heavy tails.*df="learn"'):
        el.fit_covariance(data, rng=1)
    fit = el.fit_covariance(data, df="learn", rng=1)
    assert_allclose(fit.posterior["df"].median(), 4.5, atol=1)
    assert_allclose(medians(fit)[0], np.sqrt(2), rtol=0.1)


@pytest.mark.parametrize("options", [{"draws": 500}, {"chains": 1}])
def test_a_true_model_seldom_warns(options):
    rng = np.random.default_rng(0)
    tables = [simulate(true_matrix("one factor", 8, rng), 40, rng) for _ in range(30)]
    assert sum(bool(quiet_fit(data, rng=rng, **options)[1]) for data in tables) <= 2


def test_the_result_is_labelled_and_goes_into_a_file(frame, tmp_path):
    options = {"groups": "kind", "df": "learn", "imputed": True, "log_likelihood": True}
    fit = el.fit_covariance(frame, rng=1, **options)
    assert fit.posterior["loc"].dims == ("chain", "draw", "group", "variate")
    assert fit.posterior["group"].values.tolist() == ["x", "y"]
    gaps = zip(fit.posterior["row"].values, fit.posterior["column"].values, strict=True)
    assert list(gaps) == [(12, "b"), (14, "a"), (19, "b")]
    assert_array_equal(fit.log_likelihood["row"], frame.index)
    require("netCDF4")
    fit.to_netcdf(tmp_path / "fit.nc")
    with require("xarray").open_datatree(tmp_path / "fit.nc") as read:
        assert read.identical(fit)


def test_tables_as_users_hold_them_give_one_fit(frame):
    polars, arrow = require("polars"), require("pyarrow")
    numbers, kind = frame.drop(columns="kind"), frame["kind"]
    nulls = numbers.astype(object).where(numbers.notna(), None)
    expected = quiet_fit(numbers.to_numpy(), groups=kind.tolist(), **SHORT)[0].posterior["loc"]
    for data, groups in [
        (frame, "kind"),
        (frame.convert_dtypes(), "kind"),
        (frame.convert_dtypes(dtype_backend="pyarrow"), "kind"),
        (frame.astype({"kind": "category"}).set_index("kind"), "kind"),
        (polars.from_pandas(frame), "kind"),
        (arrow.Table.from_pandas(frame), "kind"),
        (numbers, kind),
        (nulls, kind.to_numpy()),
        (nulls.to_numpy().tolist(), (kind == "y").to_numpy()),
        (np.ma.masked_equal(numbers.fillna(-999).to_numpy(int), -999), polars.Series(list(kind))),
    ]:
        assert_array_equal(quiet_fit(data, groups=groups, **SHORT)[0].posterior["loc"], expected)


def test_one_column_is_one_variable(frame):
    fit = el.fit_covariance(frame["a"], rng=1)
    assert fit.posterior["variate"].values.tolist() == ["a"]
    plain = el.fit_covariance(frame["a"].dropna().tolist(), rng=1)
    assert_array_equal(fit.posterior["sigma"], plain.posterior["sigma"])


@pytest.mark.parametrize("is_complete", [False, True])
@pytest.mark.parametrize("prior", [None, el.InverseWishart(5, np.eye(3) * 1e4, dtype="float32")])
def test_a_pickle_gives_the_same_fit_at_any_number_of_threads(frame, prior, is_complete):
    posterior = el.CovariancePosterior(
        prior, frame.dropna() if is_complete else frame, groups="kind"
    )
    fit = posterior.sample(imputed=True, rng=1)
    el.set_num_threads(3)
    assert pickle.loads(pickle.dumps(posterior)).sample(imputed=True, rng=1).identical(fit)
    for call in posterior.mode, posterior.initial_point, lambda: posterior.bijector:
        with pytest.raises(NotImplementedError, match="use sample"):
            call()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"b": [1, 2, 3, 4] + [nan] * 20}, {}, "column 'b' of data has 4 values, but needs 5"),
        ({"b": lambda f: f.b.where(f.kind == "x")}, {}, "column 'b' .* no value in group 'y'"),
        ({"b": [0, 1] * 12}, {}, "column 'b' of data is constant within every group"),
        ({"c": lambda f: f.a - f.b}, {}, "columns 'a', 'b' and 'c' of data are linearly dep"),
        ({"c": np.inf}, {}, "column 'c' of data has inf in row 0"),
        ({"c": [0] * 21 + [1, 2, 3]}, {"df": "learn"}, "column 'c' .* tied in 21 of its 24"),
        ({"kind": ["x"] * 23 + [None]}, {}, "groups has no label in row 23"),
        ({}, {"groups": "sort"}, "groups is 'sort', but data has no column"),
        ({"kind": range(24)}, {"groups": [0, 1]}, r"groups has shape \(2,\)"),
        ({"kind": range(24)}, {"groups": pd.Series(0, range(33, 9, -1))}, "put them in one order"),
        ({}, {"loc": 0}, "loc and groups do not go together"),
        ({}, {"df": 2}, "df is 2.0: it must be a number above 2"),
        ({}, {"df": "fit"}, "df is 'fit'"),
        ({}, {"prior": "flat"}, "prior is 'flat'"),
        ({"c": [1, 2, 4, 8, 9, 3] + [nan] * 18}, {"prior": "vague"}, "needs 8 complete rows"),
    ],
)
def test_refusals_name_their_cause(frame, change, options, message):
    with pytest.raises(ValueError, match=message):
        el.fit_covariance(frame.assign(**change), **{"groups": "kind"} | options)


def test_a_column_of_text_points_to_groups(frame):
    with pytest.raises(TypeError, match="pass groups='kind'"):
        el.fit_covariance(frame)


def test_holidays_leave_student_t_rows_no_posterior():
    data = equicorrelated(1000, 100)
    data[:35] = 0
    with pytest.raises(ValueError, match="35 of the 1000 rows of data are equal"):
        el.CovariancePosterior(None, data, df=3)
    el.CovariancePosterior(None, data[35:], df=3)


def test_a_group_of_one_row_is_no_tie():
    groups = np.r_[range(50), np.repeat(range(50, 60), 2)]
    data = equicorrelated(70, 2)
    whole, pairs = (
        el.fit_covariance(data[first:], "shrink", df=4, groups=groups[first:], rng=first)
        for first in (0, 50)
    )
    medians = [np.median(fit.posterior["sigma"], axis=(0, 1)) for fit in (whole, pairs)]
    np.testing.assert_allclose(*medians, rtol=0.06)


@pytest.mark.parametrize(
    ("shape", "df", "message"),
    [((9, 501), None, "variables is 501"), ((10**9, 2), 4, "the number of cells")],
)
def test_a_table_past_a_limit_is_refused_at_once(shape, df, message):
    with pytest.raises(ValueError, match=message):
        el.fit_covariance(np.broadcast_to(1.0, shape), df=df)


def test_the_default_shrinks_where_ties_leave_the_vague_prior_no_posterior():
    data = equicorrelated(400, 10)
    data[:133] = 0
    with pytest.raises(ValueError, match="use prior=None"):
        el.CovariancePosterior("vague", data, df=5)
    assert quiet_fit(data, df=5, **SHORT)[0].attrs["prior"] == "shrink"


def test_groups_of_one_row_do_not_dilute_equal_rows():
    data = equicorrelated(30, 3)
    data[:14] = 0
    with pytest.raises(ValueError, match="14 of the 30 rows of data are equal"):
        el.CovariancePosterior("shrink", data, df=4, groups=[0] * 20 + list(range(1, 11)))


def test_a_column_that_is_constant_on_the_complete_rows_hides_no_dependence():
    data = equicorrelated(128, 4)
    data[:, 1], data[:, 2], data[:16, 3] = data[:, 0], np.arange(128) < 16, nan
    with pytest.raises(ValueError, match="columns 0 and 1 of data are linearly dependent"):
        el.CovariancePosterior(None, data)


def test_a_wide_table_is_refused_only_for_a_dependence_that_leaves_no_posterior():
    data = equicorrelated(20, 30, 0.0)
    data[:, 1] = 2 * data[:, 0]
    assert quiet_fit(data, **SHORT)[1]
    data[:, 2:4] = data[:, :1] * [3, 4]
    with pytest.raises(ValueError, match="columns 0, 1, 2 and 3 of data are linearly dependent"):
        el.CovariancePosterior(None, data)


def test_a_float32_total_is_found_beside_wider_columns():
    table = pd.DataFrame(equicorrelated(200, 2).astype("float32"), columns=["a", "b"])
    table = table.assign(total=table.a + table.b, time=1e9 + np.arange(200))
    prior = el.LKJCov(4, 1.0, el.HalfCauchy(pd.Series(1.0, table.columns[::-1])))
    for given in None, prior:
        with pytest.raises(ValueError, match="are linearly dependent"):
            el.CovariancePosterior(given, table)
    el.CovariancePosterior(prior, table.assign(total=table.a * table.b))


def test_an_arrow_table_may_have_dates_for_an_index_but_not_for_a_column():
    arrow = require("pyarrow").Table.from_pandas
    table = pd.DataFrame(equicorrelated(99, 2), pd.date_range("2020", periods=99), ["a", "b"])
    ours, plain = (el.fit_covariance(it, **SHORT).posterior for it in (arrow(table), table))
    assert_array_equal(ours["cov"], plain["cov"])
    with pytest.raises(TypeError, match="day"):
        el.fit_covariance(arrow(table.reset_index(names="day")))


def test_the_groups_of_one_variable_in_xarray_must_be_in_its_order():
    data = require("xarray").DataArray([0, 1, 2, 10, 11, 12.0], {"t": list("uvwxyz")}, "t")
    groups = data.copy(data=list("aaabbb"))
    means = quiet_fit(data, groups=groups, rng=0)[0].posterior["loc"].median(["chain", "draw"])
    assert_allclose(means.values.ravel(), [1, 11], atol=0.1)
    with pytest.raises(ValueError, match="put them in one order"):
        el.fit_covariance(data, groups=groups[::-1])
