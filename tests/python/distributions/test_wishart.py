"""The Wishart laws as users meet them: parameters, labels, broadcasting and streaming."""

import io
import pickle
import re

import elliptope as el
import numpy as np
import pytest
from cases import WISHARTS, assert_same
from lkj_checks import assert_binomial
from numpy.testing import assert_allclose
from optional import require
from scipy import stats
from wishart_checks import PAIR, covariance, parameter
from workloads import repeated

pair = pytest.mark.parametrize("family", PAIR, ids=lambda family: family.__name__)
every_family = pytest.mark.parametrize("family", WISHARTS, ids=lambda family: family.__name__)

INVALID = np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])
NEARLY_SINGULAR = np.array([[1, 1 - 1e-9], [1 - 1e-9, 1]])
NAMES = ["oil", "gas", "gold"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: el.Wishart(2, np.eye(3)), "df is 2.0: it must be above d - 1"),
        (lambda: el.Wishart(5e-324, [[3.0]]), "df is 5e-324: it must be at least 1e-30"),
        (lambda: el.InverseWishart([3, 1], np.eye(2)), "df[1] is 1.0"),
        (lambda: el.Wishart(1 + 1e-9, np.eye(2), dtype="float32"), "df is 1.0"),
        (lambda: el.WishartCorrelation(3, [[1.0]]), "center has shape (1, 1)…two variables"),
        (lambda: el.Wishart(3, np.ones((2, 3))), "scale has shape (2, 3)"),
        (lambda: el.Wishart([3, 4], [np.eye(2)] * 3), "scale has shape (3,)…(2,)"),
        (lambda: el.Wishart(3, [[1, 0], [0.5, 1]]), "Cholesky factor"),
        (lambda: el.Wishart(3, [[1, 0], [0, -2]]), "scale[1, 1] is -2.0…variance"),
        (
            lambda: el.Wishart(3, np.eye(2) * 1e-50, dtype="float32"),
            "scale[0, 0] is 0.0 in float32",
        ),
        (
            lambda: el.InverseWishart(3, [np.eye(3), 4 * INVALID]),
            "scale[1] is not positive definite…eigenvalue is -0.8…nearest_covariance(scale)",
        ),
        (lambda: el.Wishart(3, np.ones((2, 2))), "scale is not positive definite"),
        (lambda: el.WishartCorrelation(3, INVALID), "is -0.8…el.nearest_correlation(center)"),
        (lambda: el.WishartCorrelation(3, covariance(3)), "el.split_covariance(center)[1]"),
        (lambda: el.WishartCorrelation(3, 100 * np.eye(3)), "percentages"),
        (
            lambda: el.WishartCorrelation(3, NEARLY_SINGULAR, dtype="float32"),
            "center is not positive definite once rounded to float32…min_eigenvalue=1e-06",
        ),
    ],
)
def test_a_refusal_names_its_cause(call, message):
    with pytest.raises(ValueError, match=".*".join(map(re.escape, message.split("…")))):
        call()


@pytest.mark.parametrize("dim", [3, 40])
def test_the_floor_that_a_float32_law_names_is_enough(dim):
    singular = np.corrcoef(np.random.default_rng(1).normal(size=(dim, dim // 2 + 1)))
    values, vectors = np.linalg.eigh(singular)
    indefinite = singular - 0.1 * np.outer(vectors[:, 0], vectors[:, 0])
    np.fill_diagonal(indefinite, 1)
    with pytest.raises(ValueError, match="min_eigenvalue") as caught:
        el.WishartCorrelation(dim, indefinite, dtype="float32")
    floor = float(re.search(r"min_eigenvalue=([\d.e-]+)\)", str(caught.value))[1])
    # The smallest eigenvalue of this blend is that floor.
    assert abs(values[0]) < 1e-12
    el.WishartCorrelation(dim, (1 - floor) * singular + floor * np.eye(dim), dtype="float32")


def test_the_correlation_law_says_what_it_lacks():
    dist = el.WishartCorrelation(3, np.eye(2))
    for method in (dist.log_prob, dist.prob, dist.log_prob_grad):
        with pytest.raises(NotImplementedError, match="WishartCorrelation has no closed form"):
            method(np.eye(2))


@every_family
def test_a_table_gives_the_law_of_its_clean_matrix(family):
    pd = require("pandas")
    matrix = parameter(family, 3).round(3)
    table = pd.DataFrame(matrix, NAMES, NAMES)
    half = pd.read_csv(io.StringIO(table.where(np.tri(3, dtype=bool)).to_csv()), index_col=0)
    for held in (table, half, table[NAMES[::-1]]):
        dist = pickle.loads(pickle.dumps(family(5, held)))
        assert dist.labels == tuple(NAMES)
        assert_same(dist.sample(3, rng=1), family(5, matrix).sample(3, rng=1))
    weights = pd.Series([1.0, 2.0, 3.0], NAMES)
    forms = [dist.sample_quadratic_form(w, 3, rng=1) for w in (weights[::-1], weights.to_numpy())]
    assert_same(*forms)


@pair
def test_values_and_other_distributions_are_aligned(family):
    pd = require("pandas")
    p, q = (pd.DataFrame(covariance(3, seed), NAMES, NAMES) for seed in (0, 1))
    dist, turned = family(5, p), q.loc[NAMES[::-1], NAMES[::-1]]
    assert dist.log_prob(turned) == dist.log_prob(q.to_numpy())
    by_value = dist.log_prob_grad(q.to_numpy())["value"]
    assert_same(dist.log_prob_grad(turned)["value"], by_value[::-1, ::-1])
    divergence = el.kl_divergence(dist, family(7, q.to_numpy()))
    assert el.kl_divergence(dist, family(7, turned)) == divergence


def test_labelled_batch_axes_must_agree():
    xr = require("xarray")
    scale = xr.DataArray([np.eye(2)] * 2, {"year": [1, 2]}, ("year", "row", "column"))
    assert el.Wishart(xr.DataArray([3, 4], {"year": [1, 2]}), scale).batch_shape == (2,)
    with pytest.raises(ValueError, match="one order"):
        el.Wishart(xr.DataArray([3, 4], {"year": [2, 1]}), scale)


@every_family
def test_streams_and_lazy_arrays_hold_the_same_draws(family):
    require("dask.array")
    dist, weights = family([4, 9], parameter(family, 3)), np.ones(3)
    draws = dist.sample(50, rng=7)
    assert_same(np.concatenate(list(dist.iter_samples(50, chunk_size=7, rng=7))), draws)
    assert_same(el.dask.sample(dist, 50, rng=7, chunks=7).compute(), draws)
    forms = el.dask.sample_quadratic_form(dist, weights, 50, rng=7, chunks=7)
    assert_same(forms.compute(), dist.sample_quadratic_form(weights, 50, rng=7))


def own_index(index, shape):
    """Where an array of this shape has the element that it broadcasts to an index."""
    return tuple(i % length for i, length in zip(index[::-1], shape[::-1], strict=False))[::-1]


@pair
@pytest.mark.parametrize("least_df", [3, 1e5])
@pytest.mark.parametrize("scale_shape", [(), (5,), (4, 1)], ids=str)
@pytest.mark.parametrize("value_shape", [(), (5,), (6, 1, 1), (6, 4, 5)], ids=str)
def test_broadcasting_gives_what_single_distributions_do(
    family, least_df, scale_shape, value_shape
):
    source, shape = el.Wishart(9, np.eye(3)), np.broadcast_shapes(value_shape, (4, 5))
    arguments = {
        "df": least_df + np.arange(20.0).reshape(4, 5),
        "scale": source.sample(scale_shape, rng=1),
        "value": source.sample(value_shape, rng=2),
    }
    dist = family(arguments["df"], arguments["scale"])
    densities, gradients = dist.log_prob(arguments["value"]), dist.log_prob_grad(arguments["value"])
    shapes = {"df": (4, 5), "scale": scale_shape, "value": value_shape}
    expected = {name: np.zeros_like(argument) for name, argument in arguments.items()}
    for index in np.ndindex(shape):
        at = {name: own_index(index, own) for name, own in shapes.items()}
        df, scale, value = (arguments[name][at[name]] for name in arguments)
        assert densities[index] == family(df, scale).log_prob(value)
        for name, gradient in family(df, scale).log_prob_grad(value).items():
            expected[name][at[name]] += gradient
    for name, gradient in gradients.items():
        assert (gradient.shape, gradient.dtype) == (expected[name].shape, expected[name].dtype)
        assert_allclose(gradient, expected[name], rtol=1e-10)


@pair
@pytest.mark.parametrize("leading", [True, False])
def test_more_values_than_fit_in_a_table(family, leading):
    dfs, scale = np.array([9.0, 12.0]), covariance(8)
    values, singles = family(20, scale).sample(9000, rng=1), [family(df, scale) for df in dfs]
    dist = family(dfs[:, None] if leading else dfs, scale)
    given = values if leading else values[:, None]
    expected = np.stack([single.log_prob(values) for single in singles], axis=int(not leading))
    assert_same(dist.log_prob(given), expected)
    gradients, parts = dist.log_prob_grad(given), [each.log_prob_grad(values) for each in singles]
    for name in ("value", "scale"):
        assert_allclose(gradients[name].squeeze(), parts[0][name] + parts[1][name], 1e-9, 1e-9)


@pair
@pytest.mark.parametrize(("distinct", "repeats"), [(3, 1500), (4500, 2)])
def test_gradients_by_more_repeated_values_than_fit_in_a_table(family, distinct, repeats):
    dist = family(20, covariance(8))
    values = dist.sample(distinct, rng=1)
    found, once = dist.log_prob_grad(repeated(values, repeats)), dist.log_prob_grad(values)
    assert_same(found["value"], repeated(once["value"], repeats).copy())
    for name in ("df", "scale"):
        assert_allclose(found[name], repeats * once[name], rtol=1e-9)


@pair
def test_what_is_broadcast_is_factored_once(family):
    scale = covariance(300)
    few, many = family(400, scale), family(400, repeated(scale, 10**6))
    value = few.sample(rng=1)
    assert_same(many.log_prob(value)[-1], few.log_prob(value))
    assert_same(few.log_prob(repeated(value, 10**6))[-1], few.log_prob(value))
    assert_same(many.entropy()[-1], few.entropy())


@pair
def test_a_malformed_value_is_refused_by_its_index(family):
    values = family(5, np.eye(3)).sample(4, rng=1)
    values[2, 0, 1] += 5
    for df in (5, [[5], [6]], 1e6):
        for method in ("log_prob", "log_prob_grad"):
            with pytest.raises(ValueError, match=r"^value\[2, 1, 0\].*symmetric"):
                getattr(family(df, np.eye(3)), method)(values)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("df", [0.01, 9.0])
@pair
def test_one_variable_has_a_gamma_distribution_or_its_inverse(family, df, dtype):
    dist, is_direct = family(df, [[3.0]], dtype=dtype), family is el.Wishart
    exact = stats.gamma(df / 2, scale=6) if is_direct else stats.invgamma(df / 2, scale=1.5)
    x = np.array([0.01, 0.5, 4.0, 30.0])
    assert_allclose(dist.log_prob(x[:, None, None]), exact.logpdf(x), rtol=1e-6)
    slope = (df / 2 - 1) / x - 1 / 6 if is_direct else 1.5 / x**2 - (df / 2 + 1) / x
    assert_allclose(dist.log_prob_grad(x[:, None, None])["value"].ravel(), slope, rtol=1e-5)
    assert_allclose(dist.entropy(), exact.entropy(), rtol=1e-6)
    assert_allclose([dist.mean.item(), dist.variance.item()], exact.stats(), rtol=1e-6)

    draws = dist.sample(20_000, rng=1)
    assert dist.support.check(draws).all()
    assert_binomial("cdf", (draws[:, 0] < x).sum(0), len(draws), exact.cdf(x))
    ordinary = (draws > 1e-30) & (draws < 1e30)
    factors, data = dist.sample_data(2, len(draws), rng=1)
    assert data.shape == (len(draws), 2, 1)
    assert_allclose(factors[ordinary] ** 2, draws[ordinary], rtol=1e-6)
    forms = dist.sample_quadratic_form([2.0], len(draws), rng=1)
    assert_allclose(forms[ordinary.ravel()], 4 * draws[ordinary], rtol=1e-6)


@pair
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_variable_with_the_fewest_degrees_of_freedom(family, dtype):
    dist, x = family(1e-30, [[3.0]], dtype=dtype), np.array([1e-20, 1, 1e20], dtype)
    a = float(dist.df) / 2
    exact = stats.gamma(a, scale=6) if family is el.Wishart else stats.invgamma(a, scale=1.5)
    tolerance = 100 * np.finfo(dtype).eps
    assert_allclose(dist.log_prob(x[:, None, None]), exact.logpdf(x.astype(float)), rtol=tolerance)
    assert_allclose(dist.entropy(), exact.entropy(), rtol=tolerance)
