"""A result that could land in the wrong row carries labels, and a guess at an order is refused."""

import pickle

import elliptope as el
import numpy as np
import pytest
from cases import RELAXED, assert_same
from optional import require

pd, xr = require("pandas"), require("xarray")

NAMES = ["bond", "stock", "gold"]
MOVED = ["stock", "gold", "bond"]
SERIES = pd.Series([0.2, 0.3, 0.5], NAMES)
FACTOR = pd.DataFrame(np.tri(3), NAMES, NAMES)
EYE = pd.DataFrame(np.eye(3), NAMES, NAMES)


def with_pickled(dist):
    pickled = pickle.dumps(dist)
    assert b"elliptope._" not in pickled
    assert b"pandas." not in pickled
    return dist, pickle.loads(pickled)


#: The key of a gradient, and a distribution whose parameter of that name is not its first.
FOLLOWERS = [
    ("loc", lambda x: el.MultivariateNormal(x, scale_tril=FACTOR)),
    ("loc", lambda x: el.MultivariateStudentT(4.0, x, scale_tril=FACTOR)),
    ("scale", lambda x: el.LogNormal(SERIES, x)),
    ("scale", lambda x: el.HalfStudentT(SERIES, x)),
    ("scale_prior", lambda x: el.LKJCov(3, 2.0, el.LogNormal(SERIES, x))),
    ("scale_prior", lambda x: el.LKJCov(3, 2.0, el.LogNormal(SERIES, x), dtype="float32")),
]


@pytest.mark.parametrize(("key", "make"), FOLLOWERS)
def test_the_gradient_by_a_parameter_in_another_order_is_labelled(key, make):
    value = make(SERIES).sample(rng=1)
    expected = make(SERIES).log_prob_grad(value)[key]
    assert type(expected) is np.ndarray
    for dist in with_pickled(make(SERIES[MOVED])):
        gradients = dist.log_prob_grad(value)
        found = gradients.pop(key)
        assert list(found.index) == NAMES
        assert_same(found.to_numpy(), expected)
        assert not any(isinstance(other, pd.Series) for other in gradients.values())


def test_a_gradient_is_held_as_its_parameter_was():
    polars, arrow = require("polars"), require("pyarrow")
    table = pd.DataFrame([SERIES, 2 * SERIES], ["may", "june"])
    expected = el.MultivariateNormal(table, scale_tril=FACTOR).log_prob_grad(np.ones(3))["loc"]
    moved = table[MOVED]
    for loc, kind, columns in [
        (moved, pd.DataFrame, lambda x: x.loc[["may", "june"]].columns),
        ([moved.iloc[0], moved.iloc[1]], pd.DataFrame, lambda x: x.columns),
        (xr.DataArray(moved, dims=["month", "asset"]), xr.DataArray, lambda x: x.asset.values),
        (polars.DataFrame(moved.to_dict("list")), polars.DataFrame, lambda x: x.columns),
        (arrow.table(moved.to_dict("list")), arrow.Table, lambda x: x.column_names),
    ]:
        for dist in with_pickled(el.MultivariateNormal(loc, scale_tril=FACTOR)):
            found = dist.log_prob_grad(np.ones(3))["loc"]
            assert type(found) is kind
            assert list(columns(found)) == NAMES
            assert_same(np.asarray(found), expected)


def test_the_gradient_by_a_matrix_whose_columns_were_moved_is_labelled():
    value = el.Wishart(5, EYE).sample(rng=1)
    found = el.Wishart(5, EYE[MOVED]).log_prob_grad(value)["scale"]
    assert list(found.index) == list(found.columns) == NAMES
    assert_same(found.to_numpy(), el.Wishart(5, EYE).log_prob_grad(value)["scale"])


ONE_FOR_ALL = [
    ("df", lambda x: el.Wishart(x, EYE)),
    ("df", lambda x: el.InverseWishart(x, EYE)),
    ("df", lambda x: el.WishartCorrelation(x, EYE)),
    ("df", lambda x: el.MultivariateStudentT(x, SERIES, scale_tril=np.eye(3))),
    ("concentration", lambda x: el.ConditionalLKJ(EYE, x)),
    ("concentration", lambda x: el.LKJCov(3, x, el.HalfNormal(SERIES))),
    ("concentration", lambda x: el.LKJCholeskyCov(3, x, SERIES)),
    *[("temperature", lambda x, cls=cls: cls(x, SERIES)) for cls in RELAXED],
]


@pytest.mark.parametrize(("name", "make"), ONE_FOR_ALL)
def test_a_number_for_the_whole_event_cannot_be_given_for_each_variable(name, make):
    counts = pd.Series([20.0, 30.0, 40.0], MOVED)
    for held in (counts, EYE + 20, xr.DataArray(counts), counts.to_frame("n")):
        with pytest.raises(ValueError, match=f"one {name} serves all the variables"):
            make(held)
    assert make(counts.to_numpy()).batch_shape == (3,)
    assert make(counts.set_axis(["low", "middle", "high"])).batch_shape == (3,)


def test_the_rows_of_a_transition_matrix_may_each_have_a_temperature():
    assert el.RelaxedOneHotCategorical(SERIES, EYE + 1).batch_shape == (3,)


SCALE_CLASSES = [
    el.HalfNormal,
    el.HalfCauchy,
    el.Exponential,
    lambda x: el.HalfStudentT(3.0, x),
    lambda x: el.LogNormal(0.0, x),
]
CURVES = ["cdf", "sf", "icdf", "isf"]
VALUES = pd.DataFrame([[0.1, 0.4, 0.9], [0.3, 0.6, 0.7]], ["may", "june"], NAMES)


@pytest.mark.parametrize("make", SCALE_CLASSES)
@pytest.mark.parametrize("name", [*CURVES, "log_prob", "prob"])
def test_a_result_for_each_variable_lands_in_its_row(make, name):
    method, x = getattr(make(SERIES), name), VALUES.loc["may"]
    expected = method(x.to_numpy())
    frame = x[MOVED].to_frame("x")
    frame["p"] = result = method(frame["x"])
    assert_same(frame["p"][NAMES].to_numpy(), expected)
    assert_same(pd.Series(result, make(SERIES).labels).to_numpy(), expected)
    assert_same(np.asarray(result), expected)
    assert list(method(x).index) == NAMES
    in_xarray = method(xr.DataArray(x[MOVED], dims="asset"))
    assert list(in_xarray.asset.values) == NAMES
    assert_same(in_xarray.values, expected)


@pytest.mark.parametrize("name", CURVES)
def test_the_curves_of_a_table_are_a_table_or_refused(name):
    method = getattr(el.HalfNormal(SERIES), name)
    expected = method(VALUES.to_numpy())
    pd.testing.assert_frame_equal(
        method(VALUES[MOVED]), pd.DataFrame(expected, VALUES.index, NAMES)
    )
    for make in (require("polars").DataFrame, require("pyarrow").table):
        table = make(VALUES[MOVED].to_dict("list"))
        for held in (table, [table]):
            with pytest.raises(ValueError, match=r"another order.*select"):
                method(held)
        assert_same(method(table.select(list(el.HalfNormal(SERIES).labels))), expected)


def test_the_density_of_a_table_sums_to_a_number():
    dist = el.HalfNormal(SERIES)
    assert_same(dist.log_prob(VALUES[MOVED]), dist.log_prob(VALUES.to_numpy()))
    assert type(dist.log_prob(VALUES[MOVED])) is np.ndarray


def test_a_result_is_plain_unless_both_sides_have_labels():
    assert type(el.HalfNormal(1.0).cdf(SERIES)) is np.ndarray
    assert type(el.HalfNormal(SERIES).cdf(SERIES.reset_index(drop=True))) is np.ndarray


def test_a_result_has_the_value_s_own_label_objects():
    dist = el.HalfCauchy(pd.Series({7203: 1.0, 6758: 3.0}))
    assert dist.cdf(pd.Series({"6758": 3.0, "7203": 0.0})).to_dict() == {"7203": 0, "6758": 0.5}
    pairs = pd.Series({("jp", 1): 1.0, ("us", 2): 3.0})
    for held in (pairs[::-1], xr.DataArray(pairs[::-1], dims="asset")):
        result = el.HalfCauchy(pairs).cdf(held)
        assert (result.index if isinstance(held, pd.Series) else result.indexes["asset"]).equals(
            pairs.index
        )


def test_a_batch_gives_its_labels_to_the_axes_that_a_value_lacks():
    expected = el.HalfNormal(VALUES.to_numpy()).cdf(SERIES.to_numpy())
    found = el.HalfNormal(VALUES).cdf(SERIES[MOVED])
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, VALUES.index, NAMES))
    scales = xr.DataArray(VALUES, dims=["month", "asset"])
    found = el.HalfNormal(scales).cdf(xr.DataArray(SERIES[MOVED], dims="asset"))
    xr.testing.assert_equal(found, scales.copy(data=expected))
    one_row = SERIES[MOVED].to_frame("all").T
    assert el.HalfNormal(VALUES.reset_index(drop=True)).cdf(one_row).shape == (2, 3)


def test_an_array_is_refused_between_two_orders():
    df, mass = [3.0, 5.0, 9.0], 1 - SERIES
    assert el.HalfStudentT.from_quantile(SERIES, mass, df=df).labels == tuple(NAMES)
    assert el.HalfStudentT.from_quantile(SERIES, mass[MOVED], df=3.0).labels == tuple(NAMES)
    with pytest.raises(
        ValueError, match="df has no labels, and upper and mass have theirs in diff"
    ):
        el.HalfStudentT.from_quantile(SERIES, mass[MOVED], df=df)


@pytest.mark.parametrize(
    "make",
    [
        lambda x, _: el.Categorical(logits=x),
        lambda x, _: el.LKJCov(3, 2.0, x),
        lambda x, _: el.LKJCov(3, 2.0, el.LogNormal(0.0, x)),
        lambda x, matrix: el.MultivariateNormal(x, covariance_matrix=matrix),
        lambda _, matrix: el.MultivariateNormal(1.0, precision_matrix=matrix),
        lambda _, matrix: el.InverseWishart(5.0, matrix),
    ],
)
def test_a_distribution_does_not_diverge_from_itself_in_another_order(make):
    matrix = FACTOR @ FACTOR.T
    p, q = make(SERIES, matrix), make(SERIES[MOVED], matrix.loc[MOVED, MOVED])
    assert q.labels == tuple(MOVED)
    assert el.kl_divergence(p, q) == 0
