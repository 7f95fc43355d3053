"""Labels of pandas, xarray, Polars and Arrow are kept, aligned or refused."""

import copy
import io
import pickle
import subprocess
import sys
from functools import partial

import elliptope as el
import numpy as np
import pytest
from cases import COVARIANCES, LKJ_FORMS, RELAXED, assert_same
from numpy.testing import assert_allclose
from optional import require

pd, xr = require("pandas"), require("xarray")

NAMES = ("bond", "stock", "gold")
#: A cycle, which unlike a swap is not its own inverse.
ORDER = [1, 2, 0]
MOVED = [NAMES[i] for i in ORDER]
NUMBERS = np.array([0.2, 0.3, 0.5])
SERIES = pd.Series(NUMBERS, NAMES)

#: Each class, from a parameter that has one number for each variable or category.
MAKERS = {
    "HalfCauchy": el.HalfCauchy,
    "OneHotCategorical": el.OneHotCategorical,
    "OneHotCategorical-logits": lambda x: el.OneHotCategorical(logits=x),
    **{cls.__name__: partial(cls, 0.7) for cls in RELAXED},
    **{cls.__name__: lambda x, cls=cls: cls(3, 2.0, el.HalfCauchy(x)) for cls in COVARIANCES},
    "Categorical": el.Categorical,
}


def makers(*excluded):
    names = [name for name in MAKERS if name not in excluded]
    return pytest.mark.parametrize("make", [MAKERS[name] for name in names], ids=names)


def in_pandas(array, *labels):
    return (pd.Series if array.ndim == 1 else pd.DataFrame)(array, *labels)


def in_xarray(array, *labels):
    dims = ["row", "variable"][-array.ndim :]
    return xr.DataArray(array, dict(zip(dims, map(list, labels), strict=True)), dims)


each_library = pytest.mark.parametrize("label", [in_pandas, in_xarray])


def moved(array):
    return array[np.ix_(*[ORDER] * array.ndim)]


def labelled_and_moved(label, array):
    return label(moved(array), *[MOVED] * array.ndim)


def covariance(scales=SERIES, cls=el.LKJCov, concentration=2.0, **options):
    return cls(3, concentration, el.HalfCauchy(scales), **options)


@makers()
@each_library
def test_labels_are_kept_and_change_no_draw(make, label):
    dist, plain = make(label(NUMBERS, NAMES)), make(NUMBERS)
    assert plain.labels is None
    for twin in (dist, copy.deepcopy(dist), pickle.loads(pickle.dumps(dist))):
        assert twin.labels == NAMES
        draws = twin.sample(4, rng=1)
        assert type(draws) is np.ndarray
        assert_same(draws, plain.sample(4, rng=1))


@makers()
def test_a_default_index_is_no_labels(make):
    written_out = pd.Series(NUMBERS, pd.Index([0, 1, 2]))
    for held in (
        written_out,
        xr.DataArray(written_out),
        pd.Series(NUMBERS),
        xr.DataArray(NUMBERS),
        xr.DataArray(pd.Series(NUMBERS)),
    ):
        assert make(held).labels is None


def test_a_range_that_was_chosen_is_labels():
    assert el.HalfCauchy(pd.Series(NUMBERS)[::-1]).labels == (2, 1, 0)
    table = pd.DataFrame({"id": [0, 1, 2], "scale": NUMBERS}).set_index("id")
    assert el.HalfCauchy(table["scale"]).labels == (0, 1, 2)


@makers("Categorical")
@each_library
def test_a_value_is_aligned(make, label):
    dist, plain = make(label(NUMBERS, NAMES)), make(NUMBERS)
    value = plain.sample(rng=1)
    held = labelled_and_moved(label, value)
    assert_same(dist.log_prob(held), plain.log_prob(value))
    assert_same(dist.prob(held), plain.prob(value))
    assert dist.support.check(held).all()
    assert dist.support == plain.support
    # Each item of a list has its own order, and one without labels goes by position.
    items = [held, label(value, *[NAMES] * value.ndim), value]
    assert_same(dist.log_prob(items), plain.log_prob([value] * 3))


@makers("Categorical")
@each_library
def test_each_gradient_is_in_the_order_of_its_argument(make, label):
    dist, plain = make(label(NUMBERS, NAMES)), make(NUMBERS)
    value = plain.sample(rng=1)
    held, expected = labelled_and_moved(label, value), plain.log_prob_grad(value)
    found = dist.log_prob_grad(held)
    assert_same(found.pop("value"), moved(expected["value"]))
    for name, gradient in found.items():
        assert_same(gradient, expected[name])
    by_items = dist.log_prob_grad([value, held])["value"]
    assert_same(by_items, np.stack([expected["value"], moved(expected["value"])]))


@makers("Categorical")
@each_library
def test_other_labels_are_refused_by_name(make, label):
    dist = make(label(NUMBERS, NAMES))
    value = dist.sample(rng=1)
    held = label(value, *[["bond", "stock", "oil"]] * value.ndim)
    checks = [dist.support.check] if dist.event_shape else []
    for method in (dist.log_prob, dist.prob, dist.log_prob_grad, *checks):
        with pytest.raises(ValueError, match=r"'oil' only in .*value and 'gold' only in the dis"):
            method(held)


@makers("Categorical", "LKJCholeskyCov")
def test_what_has_no_labels_goes_by_position(make):
    dist, plain = make(SERIES), make(NUMBERS)
    value = moved(plain.sample(rng=1))
    expected = plain.log_prob(value)
    assert_same(dist.log_prob(in_pandas(value)), expected)
    assert_same(plain.log_prob(in_pandas(value, *[MOVED] * value.ndim)), expected)


@pytest.mark.parametrize("curve", ["cdf", "sf", "icdf", "isf"])
def test_curves_are_aligned(curve):
    table = pd.DataFrame([[0.1, 0.4, 0.9], [0.3, 0.6, 0.7]], ["may", "june"], NAMES)
    expected = getattr(el.HalfCauchy(NUMBERS), curve)(table.to_numpy())
    assert_same(getattr(el.HalfCauchy(SERIES), curve)(table[MOVED]), expected)


def test_a_portfolio_of_bonds_has_the_volatility_of_bonds():
    prior = el.LKJCov(2, 2.0, el.HalfCauchy(pd.Series({"bond": 0.01, "stock": 0.3})))
    variances = prior.sample_quadratic_form(pd.Series({"stock": 0, "bond": 1}), 40_000, rng=1)
    # The median of n draws has a relative error of π / (2√n).
    assert_allclose(np.median(variances) ** 0.5, 0.01, rtol=5 * np.pi / 400)


@pytest.mark.parametrize("cls", COVARIANCES)
def test_weights_are_aligned(cls):
    require("dask.array")
    dist, weights = covariance(cls=cls), pd.DataFrame([[1.0, 2, 3], [0, 5, -1]], ["a", "b"], NAMES)
    expected = dist.sample_quadratic_form(weights.to_numpy(), 9, rng=1)
    rows = [weights.iloc[0][MOVED], weights.iloc[1][::-1]]
    for held in (weights[MOVED], xr.DataArray(weights[MOVED]), rows, tuple(rows)):
        assert_same(dist.sample_quadratic_form(held, 9, rng=1), expected)
        lazy = el.dask.sample_quadratic_form(dist, held, 9, rng=1, chunks=4)
        assert_same(lazy.compute(), expected)
    with pytest.raises(ValueError, match="'gold' only in the distribution"):
        dist.sample_quadratic_form(weights.drop(columns="gold"))


def test_weights_are_aligned_for_a_gpu(device):
    draw = partial(covariance(dtype="float32").sample_quadratic_form, rng=1, device=device)
    assert_same(draw(SERIES[MOVED], 9), draw(NUMBERS, 9))


def test_portfolios_meet_no_batch_axis():
    dist = covariance(concentration=pd.Series({"calm": 5.0, "wild": 1.0}))
    weights = pd.DataFrame(np.ones((2, 3)), ["mine", "yours"], NAMES)
    assert dist.sample_quadratic_form(weights).shape == (2, 2)


def test_a_table_on_its_side_is_refused():
    with pytest.raises(ValueError, match=r"weights has the labels .* in its rows.*transpose"):
        covariance().sample_quadratic_form(pd.DataFrame(np.tri(3), MOVED))


def test_labels_survive_a_change_of_dtype():
    dist = covariance(dtype="float32")
    assert dist.labels == dist.scale_prior.labels == NAMES


def test_one_label_does_not_name_every_variable():
    assert covariance(pd.Series({"scale": 2.0})).labels is None


@pytest.mark.parametrize("cls", LKJ_FORMS)
@each_library
def test_columns_are_aligned_with_rows(cls, label):
    dist = covariance(NUMBERS, cls) if cls in COVARIANCES else cls(3, 2.0)
    value = dist.sample(rng=1)
    held = label(value[:, ORDER], NAMES, MOVED)
    assert_same(dist.log_prob(held), dist.log_prob(value))
    assert_same(dist.log_prob_grad(held)["value"], dist.log_prob_grad(value)["value"][:, ORDER])
    assert dist.support.check(held)
    with pytest.raises(ValueError, match="'oil' only in the columns of value"):
        dist.log_prob(label(value, NAMES, ["bond", "stock", "oil"]))


def test_the_labels_of_one_side_serve_both():
    dist = covariance()
    value = dist.sample(rng=1)
    table = in_pandas(moved(value), MOVED, MOVED)
    rows = [row for _, row in table.iterrows()]
    for held in (table.reset_index(drop=True), pd.DataFrame(moved(value), MOVED), rows):
        assert_same(dist.log_prob(held), dist.log_prob(value))
    with pytest.raises(ValueError, match="square"):
        dist.log_prob(table.reset_index(drop=True)[:2])


def test_a_covariance_is_split_in_the_order_of_its_rows():
    value = covariance().sample(rng=1)
    found = el.split_covariance(pd.DataFrame(value, NAMES, NAMES)[MOVED])
    for pair in zip(found, el.split_covariance(value), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("validate_args", [True, False])
def test_the_factor_of_a_matrix_in_another_order_is_refused(validate_args):
    dist = covariance(cls=el.LKJCholeskyCov, validate_args=validate_args)
    factor = in_pandas(np.linalg.cholesky(moved(covariance().sample(rng=1))), MOVED, MOVED)
    assert not dist.support.check(factor)
    for method in (dist.log_prob, dist.log_prob_grad, dist.bijector.inverse):
        with pytest.raises(ValueError, match="factor cannot be reordered"):
            method(factor)


def test_numbers_as_names_survive_a_csv_file():
    table = pd.read_csv(io.StringIO(",6758,7203\n7203,0.5,4\n6758,1,0.5\n"), index_col=0)
    dist = el.LKJCov(2, 2.0, el.HalfCauchy(pd.Series({6758: 1.0, 7203: 3.0})))
    assert dist.labels == (6758, 7203)
    assert_same(dist.log_prob(table), dist.log_prob([[1, 0.5], [0.5, 4]]))


def test_labels_of_several_levels_are_compared_as_text():
    dist = el.HalfCauchy(pd.Series({("jp", 1): 1.0, ("us", 2): 3.0}))
    assert dist.cdf(pd.Series({("us", "2"): 3.0, ("jp", "1"): 0.0})).tolist() == [0, 0.5]


def test_duplicates_are_refused_only_where_something_must_move():
    dist = el.HalfCauchy(pd.Series(NUMBERS, list("aab")))
    assert_same(dist.cdf(pd.Series(NUMBERS, list("aab"))), np.full(3, 0.5))
    for labels in ("aba", "ab"):
        with pytest.raises(ValueError, match="'a' is repeated"):
            dist.cdf(pd.Series(1.0, list(labels)))


@makers("RelaxedOneHotCategorical", "ExpRelaxedCategorical")
@each_library
def test_the_sides_of_a_divergence_are_aligned(make, label):
    other = np.array([3.0, 1.0, 2.0])
    p, q = make(label(NUMBERS, NAMES)), make(labelled_and_moved(label, other))
    assert_same(el.kl_divergence(p, q), el.kl_divergence(make(NUMBERS), make(other)))
    with pytest.raises(ValueError, match="'x', 'y', 'z' only in q"):
        el.kl_divergence(p, make(label(other, list("xyz"))))


def test_the_divergence_of_two_sets_of_counts():
    p, q = (el.Categorical(pd.Series(list(s)).value_counts()) for s in ("aaaab" * 2, "bbbba" * 2))
    assert_allclose(el.kl_divergence(p, q), 0.6 * np.log(4), rtol=1e-14)


def test_bijectors_align_values_and_cotangents():
    dist, plain = covariance(cls=el.LKJCholeskyCov), covariance(NUMBERS, el.LKJCholeskyCov)
    factor = dist.sample(rng=1)
    held, x = labelled_and_moved(in_pandas, factor), plain.bijector.inverse(factor)
    assert_same(dist.bijector.inverse(held), x)
    assert_same(dist.bijector.vjp(x, held), plain.bijector.vjp(x, factor))
    inverse = el.HalfCauchy(SERIES).bijector.inverse
    assert_same(inverse(SERIES[MOVED]), inverse(NUMBERS))


def test_beliefs_are_aligned_and_keep_their_labels():
    dist = el.HalfCauchy.from_quantile(SERIES * 10, SERIES[MOVED])
    assert dist.labels == el.HalfCauchy.from_quantile(1.0, SERIES).labels == NAMES
    assert_same(dist.scale, el.HalfCauchy.from_quantile(NUMBERS * 10, NUMBERS).scale)


def rows(labels, columns=3):
    return pd.DataFrame(np.full((len(labels), columns), 1 / columns), labels)


def column(labels):
    return pd.Series(0.6, labels)


#: Calls in which a batch axis with the labels `a` meets one with the labels `b`.
MEETINGS = {
    "value": lambda a, b: el.OneHotCategorical(rows(a)).log_prob(rows(b)),
    "integers": lambda a, b: el.Categorical(rows(a)).log_prob(pd.Series(1, b)),
    "list of values": lambda a, b: el.Categorical([1, 1]).prob([pd.Series(1, a), pd.Series(1, b)]),
    "scales": lambda a, b: el.HalfCauchy(rows(a)).cdf(rows(b)),
    "temperature": lambda a, b: el.ExpRelaxedCategorical(column(a), rows(b)),
    "concentration": lambda a, b: covariance(rows(a), concentration=column(b)),
    "divergence": lambda a, b: el.kl_divergence(el.LKJ(2, column(a)), el.LKJ(2, column(b))),
    "belief": lambda a, b: el.LKJ.from_interval(2, column(a), column(b)),
    "after a belief": lambda a, b: el.kl_divergence(
        el.LKJ.from_interval(2, column(a), 0.9), el.LKJ(2, column(b))
    ),
    "after a pickle": lambda a, b: copy.deepcopy(el.Categorical(rows(a))).prob(pd.Series(1, b)),
    "matrices": lambda a, b: el.LKJ(2, column(a)).log_prob(
        xr.DataArray([np.eye(2)] * 2, {"case": b}, ["case", "row", "column"])
    ),
    "x": lambda a, b: el.LKJCholesky(3, column(a)).unconstrained_log_prob_and_grad(rows(b)),
    "x of scales": lambda a, b: el.HalfCauchy(column(a)).bijector.forward(rows(b, 1)),
    "cotangent": lambda a, b: el.HalfCauchy(1.0).bijector.vjp(rows(a, 1), column(b)),
}


@pytest.mark.parametrize("meet", MEETINGS.values(), ids=MEETINGS)
def test_batch_axes_must_agree(meet):
    meet([1, 2], ["1", "2"])
    with pytest.raises(ValueError, match=r"batch axis has the labels .*one order"):
        meet(["a", "b"], ["b", "a"])
    with pytest.raises(ValueError, match="'c' only in"):
        meet(["a", "b"], ["a", "c"])


def frame_of(library, columns):
    """A table that has column names, but no index."""
    module = require(library)
    return (module.DataFrame if library == "polars" else module.table)(columns)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_the_columns_of_a_table_without_an_index_are_labels(library):
    def table(array, names):
        return frame_of(library, dict(zip(names, np.atleast_2d(array).T, strict=True)))

    dist, weights = covariance(), table(NUMBERS[ORDER], MOVED)
    value, data = dist.sample(rng=1), dist.sample_data(9, rng=1)[1]
    assert el.HalfCauchy(weights).labels == tuple(MOVED)
    assert_same(*(dist.sample_quadratic_form(w, rng=1) for w in (weights, [NUMBERS])))
    assert_same(dist.log_prob(table(moved(value), MOVED)), dist.log_prob(value))
    assert_same(dist.log_prob([table(moved(value), MOVED)]), dist.log_prob([value]))
    posteriors = (el.CovariancePosterior(dist, x) for x in (table(data[:, ORDER], MOVED), data))
    assert_same(*(posterior.initial_point() for posterior in posteriors))
    with pytest.raises(ValueError, match="'oil' only in weights"):
        dist.sample_quadratic_form(table(NUMBERS, ["bond", "stock", "oil"]))


def test_a_column_of_dates_in_polars_is_not_read_as_numbers():
    days = np.arange("2020-01-01", "2020-01-05", dtype="datetime64[D]")
    data = frame_of("polars", {"day": days, "gain": [0.1, -0.3, 0.2, 0.5]})
    with pytest.raises(TypeError, match=r"data\['day'\]\[0\] is .* a date"):
        el.CovariancePosterior(el.LKJCov(2, 2.0, el.HalfCauchy(1.0)), data)


def test_a_divergence_that_has_no_closed_form_says_so_in_any_order():
    p, q = (el.RelaxedOneHotCategorical(1.0, probs) for probs in (SERIES, SERIES[MOVED]))
    with pytest.raises(NotImplementedError, match="no closed form"):
        el.kl_divergence(p, q)


def test_a_repaired_polars_frame_keeps_its_columns():
    views = np.array([[1.0, 0.9, 0.9], [0.9, 1.0, 0.0], [0.9, 0.0, 1.0]])
    found = el.nearest_correlation(frame_of("polars", dict(zip(NAMES, views, strict=True))))
    assert found.columns == list(NAMES)
    assert_same(found.to_numpy(), el.nearest_correlation(views))


def test_the_default_columns_of_polars_are_like_the_default_index():
    table = require("polars").DataFrame(NUMBERS[None])
    assert el.HalfCauchy(table).labels is None
    assert_same(el.HalfCauchy(SERIES).cdf(table), np.full((1, 3), 0.5))
    with pytest.raises(ValueError, match="ambiguous"):
        el.HalfCauchy(table).cdf(table[:, ORDER])


def square(labels):
    return pd.DataFrame(np.eye(2), labels, labels)


#: Calls in which variables with the labels `a` meet some with the labels `b`.
VARIABLE_MEETINGS = {
    "scale": lambda a, b: copy.deepcopy(el.HalfCauchy(column(a))).cdf(column(b)),
    "in xarray": lambda a, b: el.HalfCauchy(xr.DataArray(column(a))).cdf(xr.DataArray(column(b))),
    "weights": lambda a, b: el.Wishart(5, square(a)).sample_quadratic_form(column(b)),
    "sides": lambda a, b: el.kl_divergence(el.Exponential(column(a)), el.Exponential(column(b))),
    "mask": lambda a, b: el.nearest_correlation(square(a), fixed=square(b)),
}


@pytest.mark.parametrize("name", MEETINGS | VARIABLE_MEETINGS)
def test_the_default_index_is_not_paired_with_a_shuffled_copy_of_itself(name):
    meet, default = (MEETINGS | VARIABLE_MEETINGS)[name], pd.RangeIndex(2)
    for other in (default, [0, 1], ["b", "a"]):
        meet(default, other)
    for pair in ((default, [1, 0]), (default[::-1], default), (default, ["1", "0"])):
        with pytest.raises(ValueError, match=r"default labels.*order '1', '0', which is ambiguous"):
            meet(*pair)


@pytest.mark.parametrize("name", MEETINGS | VARIABLE_MEETINGS)
def test_only_rows_pair_the_default_index_with_other_integers(name):
    default = pd.RangeIndex(2)
    for pair in ((default, [1, 2]), ([7, 3], default), (default, ["1", "2"])):
        if name in MEETINGS:
            MEETINGS[name](*pair)
        else:
            with pytest.raises(ValueError, match=r"default labels.* the labels '.*ambiguous"):
                VARIABLE_MEETINGS[name](*pair)


def test_a_matrix_with_only_one_side_sorted_is_refused():
    """Taken as labels for both sides, that side would fix another entry than the one meant."""
    matrix = pd.DataFrame(np.eye(3), NAMES, NAMES)
    fixed = pd.DataFrame(np.eye(3, k=2, dtype=bool)).iloc[ORDER]
    with pytest.raises(ValueError, match="the columns of fixed has the default labels"):
        el.nearest_correlation(matrix, fixed=fixed)


def test_dimensions_that_xarray_would_not_pair_are_refused():
    scales = xr.DataArray([[1.0, 2.0], [3.0, 4.0]], dims=["group", "variable"])
    assert (el.HalfCauchy(scales).cdf(scales) == 0.5).all()
    for dist in (el.HalfCauchy(scales), copy.deepcopy(el.HalfCauchy(scales))):
        with pytest.raises(ValueError, match="'group' of value meets dimension 'variable'"):
            dist.cdf(scales.T)
    with pytest.raises(ValueError, match="'variable' of value meets dimension 'group'"):
        el.Categorical(scales).prob(xr.DataArray([0, 1], dims="variable"))


@pytest.mark.parametrize(
    "index", [[1, 0], [1, 2], [7203, 6758], [1.0, 0.0], [True, False], ["1", "2"], ["other", 0]]
)
def test_numbered_categories_that_are_not_their_positions_are_refused(index):
    probs = pd.Series([0.9, 0.1], index)
    for name, held in [("probs", probs), ("logits", probs.to_frame().T), ("probs", [probs])]:
        with pytest.raises(ValueError, match=rf"ambiguous.*{name}\.reindex.*{name}\.to_numpy"):
            el.Categorical(**{name: held})
    assert el.OneHotCategorical(probs).labels == tuple(index)


@pytest.mark.parametrize("index", [[False, True], ["0", "1"], ["7203", "6758"]])
def test_categories_that_no_draw_is_mistaken_for_are_accepted(index):
    assert el.Categorical(pd.Series([0.9, 0.1], index)).labels == tuple(index)


def test_both_ways_out_of_an_ambiguous_index():
    counts = pd.Series([1] * 9 + [0]).value_counts()
    assert_allclose(el.Categorical(counts.reindex(range(2), fill_value=0)).prob(1), 0.9)
    assert_allclose(el.Categorical(counts.to_numpy()).prob(1), 0.1)


def test_a_lazy_array_keeps_its_labels():
    require("dask.array")
    lazy = in_xarray(NUMBERS[ORDER], MOVED).chunk(1)
    assert_same(el.HalfCauchy(SERIES).cdf(lazy), np.full(3, 0.5))


def test_labels_import_neither_library():
    pickled = pickle.dumps(covariance(concentration=column(["a", "b"])))
    assert b"elliptope._" not in pickled
    program = (
        f"import pickle, sys; dist = pickle.loads({pickled!r})\n"
        "dist.log_prob(dist.sample(2).tolist())\n"
        "print(dist.labels, {'pandas', 'xarray'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.strip() == f"{NAMES} set()"
