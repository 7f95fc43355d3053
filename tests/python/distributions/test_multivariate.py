"""The multivariate normal and Student-t distributions, and data under a matrix law."""

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES, assert_relative, assert_sums, exact, positive_numbers
from cases import assert_same
from differences import derivative
from lkj_checks import assert_binomial
from mpmath import mp
from numpy.testing import assert_allclose
from optional import require
from scipy import stats

# Both sides of a pack, and of the largest factors that lie side by side.
DIMS = [1, 2, 5, 8, 16, 17, 35]
DFS = [None, 0.7, 5.0]
LEVELS = np.array([1e-4, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1 - 1e-4])


def make(df, loc, factor, **options):
    if df is None:
        return el.MultivariateNormal(loc, scale_tril=factor, **options)
    return el.MultivariateStudentT(df, loc, scale_tril=factor, **options)


def factors(dim, *batch, seed=1):
    rng = np.random.default_rng(seed)
    below = np.tril(rng.normal(size=(*batch, dim, dim)), -1) / dim
    return below + np.eye(dim) * rng.uniform(0.5, 2, (*batch, dim, 1))


def frozen(df, loc, factor):
    if df is None:
        return stats.multivariate_normal(loc, factor @ factor.T)
    return stats.multivariate_t(loc, factor @ factor.T, df)


@pytest.mark.parametrize("df", DFS)
@pytest.mark.parametrize("dim", DIMS)
@pytest.mark.parametrize("value_shape", [(3,), (21, 1), (21, 3)], ids=str)
def test_densities_are_scipys(dim, df, value_shape):
    rng = np.random.default_rng(2)
    loc, factor = rng.normal(size=(3, dim)), factors(dim, 3)
    value = rng.normal(size=(*value_shape, dim))
    dist, spread = make(df, loc, factor), np.broadcast_to(value, (21, 3, dim))
    expected = [frozen(df, loc[i], factor[i]).logpdf(spread[:, i]) for i in range(3)]
    actual = np.broadcast_to(dist.log_prob(value), (21, 3))
    assert_allclose(actual, np.transpose(expected), rtol=1e-12)
    # Vectors are grouped in other ways here, which must not change a bit.
    assert_same(make(df, loc[1], factor[1]).log_prob(spread[:, 1]), actual[:, 1])
    assert_allclose(dist.entropy()[0], frozen(df, loc[0], factor[0]).entropy(), rtol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("df", DFS)
def test_a_difference_may_overflow_where_the_density_does_not(df, dtype):
    size = np.finfo(dtype).max / 2
    actual = make(df, -size * np.ones(2, dtype), size * np.tri(2, dtype=dtype)).log_prob(
        np.array([2, -2], dtype) * size
    )
    expected = frozen(df, -np.ones(2), np.tri(2)).logpdf([2, -2]) - 2 * np.log(float(size))
    assert_allclose(actual, expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("df", [None, 5.0])
@pytest.mark.parametrize("dim", DIMS)
@pytest.mark.parametrize("batch", [(), (3,)], ids=str)
def test_a_wild_vector_leaves_no_trace_in_the_others(batch, dim, df, dtype):
    dist = make(df, 0.0, factors(dim, *batch), validate_args=False, dtype=dtype)
    good = np.random.default_rng(3).normal(size=(700, 3, dim)).astype(dtype)
    mixed, wild = good.copy(), [0, 17, 350, 699]
    mixed[wild, 1, 0] = [np.nan, np.inf, np.finfo(dtype).max, -np.inf]
    is_tame = (mixed == good).all(axis=-1)
    for score in dist.log_prob, lambda value: dist.log_prob_grad(value)["value"]:
        assert_same(score(mixed)[is_tame], score(good)[is_tame])


def test_the_first_nan_is_named_however_vectors_are_grouped():
    values = np.zeros((40, 3, 20))
    values[30, 0, 1] = values[2, 1, 7] = np.nan
    with pytest.raises(ValueError, match=r"value\[2, 1, 7\] is NaN"):
        el.MultivariateNormal(0.0, scale_tril=factors(20, 3)).log_prob(values)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.binary
def test_student_densities_over_the_whole_range(dim, dtype):
    dfs, sizes = positive_numbers(dtype, 12), positive_numbers(dtype, 12, seed=1) / 4
    values = sizes[:, None, None] * np.ones(dim, dtype)
    results = el.MultivariateStudentT(dfs, 0.0, scale_tril=np.eye(dim, dtype=dtype)).log_prob(
        values
    )
    with mp.workprec(2400):
        formulas = [
            [
                mp.loggamma((df + dim) / 2) - mp.loggamma(df / 2) - dim * mp.log(df * mp.pi) / 2,
                -(df + dim) / 2 * mp.log1p(dim * size**2 / df),
            ]
            for size in map(exact, sizes)
            for df in map(exact, dfs)
        ]
        assert_sums("log_prob", results, formulas)


@pytest.mark.parametrize("dtype", DTYPES)
def test_normal_densities_and_spreads_over_the_whole_range(dtype):
    scales = positive_numbers(dtype, 30).clip(np.finfo(dtype).tiny * 8) / 4
    factor = scales[:, None, None] * np.array([[1, 0], [0.5, 0.5]], dtype)
    dist = el.MultivariateNormal(0.0, scale_tril=factor)
    results = dist.log_prob(scales[:, None] * np.array([2, -1], dtype))
    constant = -mp.log(2 * mp.pi)
    formulas = [[constant, -2 * mp.log(s), mp.log(2), -(4 + 16) / 2] for s in map(exact, scales)]
    assert_sums("log_prob", results, formulas)
    assert_relative("stddev", dist.stddev[:, 1], [exact(s) * mp.sqrt(0.5) for s in scales])


def test_the_moments_of_a_student_t_exist_by_its_degrees_of_freedom():
    dist = el.MultivariateStudentT(
        [1.0, 2.0, 6.0], [3.0, -1.0], scale_tril=[[2.0, 0.0], [3.0, 4.0]]
    )
    assert_allclose(dist.mean, [[np.nan] * 2, [3, -1], [3, -1]])
    assert_allclose(dist.mode, [[3, -1]] * 3)
    assert_allclose(dist.variance, [[np.nan] * 2, [np.inf] * 2, [6, 37.5]])


@pytest.mark.parametrize("dim", DIMS)
def test_the_divergence_of_normals(dim):
    rng = np.random.default_rng(3)
    (p_loc, q_loc), (p, q) = rng.normal(size=(2, dim)), factors(dim, 2)
    ratio, shift = np.linalg.solve(q, p), np.linalg.solve(q, p_loc - q_loc)
    expected = ((ratio**2).sum() + shift @ shift - dim) / 2 - np.log(ratio.diagonal()).sum()
    first, second = (
        el.MultivariateNormal(p_loc, scale_tril=p),
        el.MultivariateNormal(q_loc, scale_tril=q),
    )
    assert_allclose(el.kl_divergence(first, second), expected, rtol=1e-12)
    assert el.kl_divergence(first, first) == 0


@pytest.mark.parametrize("is_normal", [True, False])
@pytest.mark.parametrize("dim", [1, 3, 17])
@pytest.mark.parametrize(
    ("batch", "value_shape"), [((), (300,)), ((4,), (5, 4)), ((3, 1), (150,)), ((2, 3), ())]
)
def test_gradients_are_those_of_finite_differences(dim, is_normal, batch, value_shape):
    rng = np.random.default_rng(4)
    arguments = {
        "value": rng.normal(size=(*value_shape, dim)),
        "loc": rng.normal(size=(*batch[-1:], dim)),
        "scale_tril": factors(dim, *batch),
    } | ({} if is_normal else {"df": rng.uniform(1, 6, batch)})

    def total(value, loc, scale_tril, df=None):
        return make(df, loc, scale_tril).log_prob(value).sum()

    dist = make(arguments.get("df"), arguments["loc"], arguments["scale_tril"])
    gradients = dist.log_prob_grad(arguments["value"])
    assert gradients.keys() == arguments.keys()
    assert not np.triu(gradients["scale_tril"], 1).any()
    for name, at in arguments.items():
        direction = rng.normal(size=np.shape(at)) * (np.asarray(at) != 0) / 10
        slope = derivative(lambda x, name=name: total(**arguments | {name: x}), at, direction)
        assert np.shape(gradients[name]) == np.shape(at)
        assert_allclose((gradients[name] * direction).sum(), slope, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_far_outlier_keeps_its_gradients(dtype):
    far = np.finfo(dtype).max / 8
    dist = el.MultivariateStudentT(3.0, 0.0, scale_tril=np.eye(2, dtype=dtype))
    gradients = dist.log_prob_grad(np.array([far, 0], dtype))
    assert_allclose(gradients["value"], [-5 / far, 0], rtol=1e-5)
    assert_allclose(gradients["scale_tril"], [[4, 0], [0, -1]], rtol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [2, 5, 19])
def test_infinite_degrees_of_freedom_give_the_normal(dim, dtype):
    factor = factors(dim).astype(dtype)
    mixed, normal = make([3.0, np.inf], 1.0, factor, dtype=dtype), make(None, 1.0, factor)
    values, close = normal.sample(50, rng=1), {"rtol": 0, "atol": 2000 * np.finfo(dtype).eps}
    assert_allclose(mixed.log_prob(values[:, None])[:, 1], normal.log_prob(values), **close)
    assert_allclose(mixed.entropy()[1], normal.entropy(), **close)
    assert_same(mixed.variance[1], normal.variance)
    draws = mixed.sample(20_000, rng=2) - 1
    assert_radial_law(3.0, factor, draws[:, 0])
    assert_radial_law(None, factor, draws[:, 1])

    limit = make(np.inf, 1.0, factor)
    assert el.kl_divergence(limit, limit) == 0
    expected = normal.log_prob_grad(values) | {"df": 0}
    for name, gradient in limit.log_prob_grad(values).items():
        assert_allclose(gradient, expected[name], **close)
    prior = el.LKJ(dim + 1, dtype=dtype)
    assert_same(prior.sample_data(9, df=np.inf, rng=3)[1], prior.sample_data(9, rng=3)[1])


def test_the_standard_normal_as_a_student_t():
    dist = el.MultivariateStudentT(np.inf, [1], scale_tril=[[1]])
    assert_allclose(dist.log_prob([[1], [1e150]]), [-0.9189385332, -5e299])


def test_what_does_not_depend_on_loc_is_repeated_into_place():
    rng = np.random.default_rng(5)
    loc, p, q = rng.normal(size=(4, 1, 5, 3)), factors(3, 2, 1), factors(3, 5, seed=2)

    def results(loc, p, q):
        first, student = make(None, loc, p), make([[3.0], [9.0]], loc, q)
        divergence = el.kl_divergence(first, make(None, 0.5, q))
        return first.stddev, first.entropy(), divergence, student.variance, student.mean

    in_full = (np.broadcast_to(it, (4, 2, 5, 3, 3)).copy() for it in (p, q))
    for actual, expected in zip(results(loc, p, q), results(loc, *in_full), strict=True):
        assert_allclose(actual, expected, rtol=1e-14)


def test_one_number_as_loc_has_one_gradient():
    value, factor = np.array([[1.0, 2.0], [0.5, -1.0]]), factors(2)
    shared, spelled_out = (
        el.MultivariateNormal(loc, scale_tril=factor) for loc in (0.5, [0.5, 0.5])
    )
    assert shared.loc.shape == ()
    assert shared.log_prob_grad(value)["loc"] == spelled_out.log_prob_grad(value)["loc"].sum()


def assert_radial_law(df, factor, rows):
    """‖L⁻¹x‖² is χ² or a multiple of F, each entry is Student's t, and the signs are free."""
    dim = rows.shape[-1]
    y = np.linalg.solve(factor.astype(float), rows.astype(float).swapaxes(-1, -2))
    y = np.moveaxis(y, -2, 0).reshape(dim, -1)
    radial = stats.chi2(dim) if df is None else stats.f(dim, df, scale=dim)
    below = ((y**2).sum(0)[:, None] < radial.ppf(LEVELS)).sum(0)
    assert_binomial("radius", below, y.shape[1], LEVELS)
    entry = stats.norm if df is None else stats.t(df)
    assert_binomial("entry", (y[..., None] < entry.ppf(LEVELS)).sum(1), y.shape[1], LEVELS)
    assert_binomial("signs", (y[0] * y[1:] > 0).sum(1), y.shape[1], 0.5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("df", DFS)
@pytest.mark.parametrize("dim", [2, 7, 19])
def test_draws_follow_the_law(dim, df, dtype):
    factor, loc = factors(dim, 3).astype(dtype), np.arange(dim, dtype=dtype)
    draws = make(df, loc, factor).sample(100_000 // dim, rng=dim)
    assert_radial_law(df, factor, (draws - loc).swapaxes(0, 1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_draws_with_hardly_any_degrees_of_freedom_have_densities(dtype):
    dist = el.MultivariateStudentT(1e-3, 0.0, scale_tril=factors(3), dtype=dtype)
    assert np.isfinite(dist.log_prob(dist.sample(2000, rng=1))).all()


def last_row_known(dim):
    """A pattern whose variables are not in a perfect order."""
    known = np.full((dim, dim), np.nan)
    known[-1, :-1] = 0.05
    return known


LAWS = {
    "LKJ": lambda dim, dtype: el.LKJ(dim, [4.0, 9.0], dtype=dtype),
    "LKJCholeskyCov": lambda dim, dtype: el.LKJCholeskyCov(dim, 4.0, el.HalfCauchy(2), dtype=dtype),
    "Wishart": lambda dim, dtype: el.Wishart(dim + 8, np.eye(dim) + 1, dtype=dtype),
    "InverseWishart": lambda dim, dtype: el.InverseWishart(dim + 8, np.eye(dim) + 1, dtype=dtype),
    "ConditionalLKJ": lambda dim, dtype: el.ConditionalLKJ(last_row_known(dim), 4.0, dtype=dtype),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("df", [None, 3.0])
@pytest.mark.parametrize(("dim", "rows"), [(2, 1), (3, 50), (20, 7), (100, 130)])
@pytest.mark.parametrize("name", LAWS)
def test_simulated_rows_follow_their_factors(name, dim, rows, df, dtype):
    law, count = LAWS[name](dim, dtype), 100_000 // (dim * rows)
    drawn, data = law.sample_data(rows, count, df=df, rng=5)
    assert_same(drawn, law.sample_cholesky(count, rng=5))
    assert (data.shape, data.dtype) == ((count, *law.batch_shape, rows, dim), dtype)
    assert_radial_law(df, drawn, data)
    # The rows share no random numbers with their factor.
    agree = (data[..., 0, 0] * drawn[..., 1, 0] > 0).ravel()
    assert_binomial("signs", agree.sum(keepdims=True), agree.size, 0.5)


@pytest.mark.parametrize("df", [None, 1.5])
@pytest.mark.parametrize(("dim", "rows", "count"), [(2, 3, 9000), (9, 20_000, 3), (150, 2, 5)])
def test_a_pair_depends_only_on_the_seed_and_its_number(dim, rows, count, df):
    law = el.LKJCov(dim, [1.0, 2.0], el.HalfCauchy(1.0))
    el.set_num_threads(1)
    whole = law.sample_data(rows, count, df=df, rng=7)
    el.set_num_threads(5)
    for part, expected in zip(
        law.sample_data(rows, count - 2, df=df, rng=7, start=2), whole, strict=True
    ):
        assert_same(part, expected[2:])


def test_no_rows_still_give_the_factors():
    drawn, data = el.LKJ(3).sample_data(0, 4, rng=1)
    assert_same(drawn, el.LKJCholesky(3).sample(4, rng=1))
    assert data.shape == (4, 0, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make(None, [0, 0], [[1, 0.5], [0.5, 1]]), r"scale_tril\[0, 1\].*full matrix"),
        (lambda: make(None, [0, 0], [[1, 0], [1, 0]]), r"scale_tril\[1, 1\] is 0.0"),
        (lambda: make(None, [0, 0, 0], np.eye(2)), r"loc has shape \(3,\).*\(2,\)"),
        (lambda: make(None, [0, np.nan], np.eye(2)), r"loc\[1\] is NaN"),
        (lambda: make(None, 0, np.ones((2, 3))), "scale_tril.*square"),
        (lambda: make(None, 0, np.eye(0)), "scale_tril.*at least one variable"),
        (lambda: make(None, [], np.eye(2)), r"loc has shape \(0,\)"),
        (lambda: make(0.0, 0, np.eye(2)), "df is 0.0"),
        (lambda: make(None, 0, np.eye(2)).log_prob([[0, 0], [0, np.nan]]), r"value\[1, 1\] is NaN"),
        (lambda: el.LKJ(2).sample_data(-1), "rows is -1"),
        (lambda: el.LKJ(2).sample_data(1, df=np.nan), "df is NaN"),
        (lambda: el.LKJ(2).sample_data(1, df=[1, 2]), "df has shape"),
    ],
)
def test_refusals_name_the_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("df", DFS)
def test_an_infinite_value_has_no_density(df):
    values = [[np.inf, 0, 0], [np.inf, -np.inf, 1], [0, 0, np.nan]]
    log_probs = make(df, 0.0, factors(3), validate_args=False).log_prob(values)
    assert_same(log_probs, np.array([-np.inf, -np.inf, np.nan]))


def test_labels_are_aligned():
    pd = require("pandas")
    factor = pd.DataFrame(factors(3), index=list("abc"), columns=list("abc"))
    loc, value = pd.Series({"c": 3.0, "a": 1.0, "b": 2.0}), pd.Series({"b": 0, "c": 1, "a": 5})
    dist, plain = (
        el.MultivariateNormal(loc, scale_tril=factor),
        make(None, [1, 2, 3], factor.to_numpy()),
    )
    assert dist.labels == ("a", "b", "c")
    assert dist.log_prob(value) == plain.log_prob([5, 0, 1])

    order = list("cab")
    cov = (factor @ factor.T).loc[order, order]
    other = el.MultivariateNormal(
        loc, scale_tril=pd.DataFrame(np.linalg.cholesky(cov), order, order)
    )
    assert el.kl_divergence(dist, other) < 1e-14


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_student_density_is_finite_where_whitening_overflows(dtype):
    huge = float(np.finfo(dtype).max)
    wide = float(np.dtype(dtype).type(huge**0.75))
    factor = [[0.25, 0, 0], [wide, wide, 0], [wide, wide, wide]]
    dist = el.MultivariateStudentT(0.0625, np.zeros(3), scale_tril=factor, dtype=dtype)
    # y = (4, −4, 0) · huge, and ν is nothing beside its squared length.
    ln_square = np.log(32) + 2 * np.log(huge)
    fall = (0.0625 + 3) / 2 * (ln_square - np.log(0.0625))
    assert_allclose(dist.log_prob([huge, 0, 0]), dist.log_prob(np.zeros(3)) - fall, rtol=1e-6)


@pytest.mark.parametrize("df", DFS)
@pytest.mark.parametrize("dim", [1, 3, 6, 20, 150])
@pytest.mark.parametrize("rows", [1, 3, 301])
def test_gradients_under_many_factors_are_those_under_each(df, dim, rows):
    rng = np.random.default_rng(1)
    loc, factor, values = rng.normal(size=dim), factors(dim, 5), rng.normal(size=(rows, 1, dim))
    together = make(df, loc, factor).log_prob_grad(values)
    apart = [make(df, loc, one).log_prob_grad(values) for one in factor]
    for name, gradient in together.items():
        parts = np.array([each[name] for each in apart])
        assert_allclose(gradient, parts if name == "scale_tril" else parts.sum(0), 1e-11, 1e-11)
