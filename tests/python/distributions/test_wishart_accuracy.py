"""The densities and statistics of the Wishart pair, against SciPy and mpmath."""

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES, TOLERANCE, assert_relative, exact
from differences import derivative
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import stats
from wishart_checks import PAIR, covariance, just_above

pair = pytest.mark.parametrize("family", PAIR, ids=lambda family: family.__name__)
SCIPY = {el.Wishart: stats.wishart, el.InverseWishart: stats.invwishart}


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workprec(200):
        yield


def dfs(dim, dtype):
    # The density is worked out in another way above 256 d.
    chosen = [just_above(dim - 1, dtype), dim - 0.7, dim + 4, 256 * dim, 257 * dim, 1e6, 1e9]
    return np.array(chosen, dtype)


def matrix(array):
    return mp.matrix(array.astype(float).tolist())


def trace(square):
    return mp.fsum(square[k, k] for k in range(square.rows))


def ln_multigamma(a, dim):
    rows = (mp.loggamma(a - k / 2) for k in range(dim))
    return dim * (dim - 1) * mp.log(mp.pi) / 4 + mp.fsum(rows)


def expected_log_prob(family, df, scale, mean_ln_det, mean):
    """The textbook density, averaged given E ln det X and E X, or E X⁻¹ for the inverse law."""
    dim, a = scale.rows, exact(df) / 2
    constant = -a * dim * mp.log(2) - ln_multigamma(a, dim) - (dim + 1) * mean_ln_det / 2
    if family is el.Wishart:
        return constant + a * (mean_ln_det - mp.log(mp.det(scale))) - trace(scale**-1 * mean) / 2
    return constant + a * (mp.log(mp.det(scale)) - mean_ln_det) - trace(scale * mean) / 2


def log_prob(family, df, scale, x):
    mean = x if family is el.Wishart else x**-1
    return expected_log_prob(family, df, scale, mp.log(mp.det(x)), mean)


def cross_entropy(family, p, q):
    (df, scale), sign = p, 1 if family is el.Wishart else -1
    rows = mp.fsum(mp.digamma((exact(df) - k) / 2) + mp.log(2) for k in range(scale.rows))
    mean_ln_det = mp.log(mp.det(scale)) + sign * rows
    return -expected_log_prob(family, *q, mean_ln_det, exact(df) * scale**sign)


def assert_close(result, truth, dim, df):
    """Within t of itself and of d², and of what rounding a matrix to float64 changes."""
    allowed = TOLERANCE[result.dtype.name] * max(abs(truth), dim**2) + 1e-15 * dim**2 * df**0.5
    assert abs(exact(result) - truth) <= allowed, f"df = {df}: {result}, not {mp.nstr(truth, 17)}"


@pair
@pytest.mark.parametrize("dim", [2, 3, 8, 16, 17, 32, 33, 70, 131])
def test_densities_and_statistics_are_scipys(family, dim):
    scale = covariance(dim)
    for df in (dim + 3.5, 300 * dim):
        dist, twin = family(df, scale), SCIPY[family](df, scale)
        values = dist.sample(11, rng=1)
        expected = twin.logpdf(values.transpose(1, 2, 0))
        assert_allclose(dist.log_prob(values), expected, rtol=1e-10, atol=1e-13 * df * dim)
        assert_allclose(dist.mean, twin.mean(), rtol=1e-13)
        assert_allclose(dist.mode, twin.mode(), rtol=1e-13)
        assert_allclose(dist.variance, twin.var(), rtol=1e-13)
    if family is el.Wishart:
        assert_allclose(dist.entropy(), twin.entropy(), rtol=1e-9)


@pair
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [2, 5, 18])
def test_densities_entropies_and_divergences_keep_their_digits(family, dim, dtype):
    scale = covariance(dim).astype(dtype)
    precise = matrix(scale)
    for df in dfs(dim, dtype)[:: 1 if dim < 10 else 3]:
        dist, p = family(df, scale), (df, precise)
        # Draws of the least df are singular but for rounding, which the density then carries.
        value = family(max(df, dim + 4), scale, dtype=dtype).sample(rng=1)
        assert_close(dist.log_prob(value), log_prob(family, df, precise, matrix(value)), dim, df)
        entropy = cross_entropy(family, p, p)
        assert_close(dist.entropy(), entropy, dim, df)

        nearby = (scale * (1 + np.eye(dim) / np.sqrt(df))).astype(dtype)
        for other_df, other_scale in [(df, nearby), ((df + np.sqrt(df)).astype(dtype), scale)]:
            truth = cross_entropy(family, p, (other_df, matrix(other_scale))) - entropy
            assert_close(el.kl_divergence(dist, family(other_df, other_scale)), truth, dim, df)


@pair
@pytest.mark.parametrize("dtype", DTYPES)
def test_scales_at_the_ends_of_the_range(family, dtype):
    info = np.finfo(dtype)
    for sizes in (
        [info.tiny * 1e3] * 3,
        [info.max / 1e3] * 3,
        [info.tiny * 1e3, 1, info.max / 1e3],
    ):
        sigmas = np.sqrt(np.array(sizes, float))
        correlation = el.split_covariance(covariance(3))[1]
        scale = (np.outer(sigmas, sigmas) * correlation).astype(dtype)
        dist = family(np.dtype(dtype).type(9), scale)
        value = dist.sample(rng=1)
        with mp.workprec(5000):
            truth = log_prob(family, 9, matrix(scale), matrix(value))
        assert_close(dist.log_prob(value), truth, 3, 9)
        assert np.isfinite(dist.stddev).all()
    far = np.array([np.eye(2) * info.tiny, np.eye(2) * info.max], dtype)
    densities = family(np.dtype(dtype).type(4), far[:, None]).log_prob(far)
    assert not np.isnan(densities).any()
    assert np.isneginf(densities[(0, 1) if family is el.Wishart else (1, 0)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_spreads_are_accurate_where_they_barely_exist(dtype):
    scale = covariance(3).astype(dtype)
    s = matrix(scale)
    for df in np.array([just_above(6, dtype), 7.5, 1e9], dtype):
        m, entries = exact(df) - 4, list(np.ndindex(3, 3))
        sums = ((m + 2) * s[i, j] ** 2 + m * s[i, i] * s[j, j] for i, j in entries)
        truths = np.reshape([total / ((m + 1) * m**2 * (m - 2)) for total in sums], (3, 3))
        assert_relative("variance", el.InverseWishart(df, scale).variance, truths)
        assert_relative("stddev", el.InverseWishart(df, scale).stddev, truths**0.5)


def test_statistics_that_do_not_exist():
    scale = covariance(3)
    assert np.isnan(el.Wishart(3.9, scale).mode).all()
    mean = el.InverseWishart(4, scale).mean
    np.testing.assert_array_equal(mean, np.where(np.eye(3), np.inf, np.nan))
    assert np.isposinf(el.InverseWishart(6, scale).variance).all()


@pair
@pytest.mark.parametrize("dim", [2, 5, 35, 67])
def test_gradients_are_the_derivatives(family, dim):
    arguments = {"df": np.array(dim + 5.0), "scale": covariance(dim)}
    arguments["value"] = family(4 * dim, arguments["scale"]).sample(3, rng=1)

    def total(df, scale, value):
        return family(df, scale).log_prob(value).sum()

    dist = family(arguments["df"], arguments["scale"])
    gradients = dist.log_prob_grad(arguments["value"])
    assert gradients.keys() == arguments.keys()
    for name, at in arguments.items():
        step = np.ones(())
        if at.ndim:
            assert (gradients[name] == gradients[name].swapaxes(-1, -2)).all()
            step = at * covariance(dim, seed=1) / dim
        slope = derivative(lambda x, name=name: total(**arguments | {name: x}), at, step / 10)
        assert_allclose((gradients[name] * step / 10).sum(), slope, rtol=1e-7)


@pair
@pytest.mark.parametrize("dtype", DTYPES)
def test_gradients_keep_their_digits(family, dtype):
    scale, unit = covariance(2).astype(dtype), mp.matrix([[0, 0.5], [0.5, 0]])
    for df in dfs(2, dtype):
        value = family(max(df, 6), scale, dtype=dtype).sample(rng=1)
        s, x, h = matrix(scale), matrix(value), mp.mpf(2) ** -80
        gradients = family(df, scale).log_prob_grad(value)
        at = log_prob(family, df, s, x)
        by_scale = (log_prob(family, df, s + h * unit, x) - at) / h
        by_value = (log_prob(family, df, s, x + h * x[0, 0] * unit) - at) / (h * x[0, 0])
        tolerance = TOLERANCE[dtype] + 1e-14 * float(df) ** 0.5
        assert_allclose(gradients["scale"][0, 1], float(by_scale), rtol=tolerance)
        assert_allclose(gradients["value"][0, 1], float(by_value), rtol=tolerance)
        ln_dets = mp.log(mp.det(x) / mp.det(s)) * (1 if family is el.Wishart else -1)
        by_df = (ln_dets - mp.fsum(mp.digamma((exact(df) - k) / 2) + mp.log(2) for k in (0, 1))) / 2
        assert_allclose(gradients["df"], float(by_df), rtol=TOLERANCE[dtype], atol=1e-14)


def test_an_entry_of_a_gradient_that_overflows_is_infinite():
    narrow, expected = np.diag([1e-200, 1.0]), np.diag([np.inf, -2.0])
    assert_allclose(el.Wishart(5, narrow).log_prob_grad(np.eye(2))["scale"], expected)


@pair
@pytest.mark.parametrize("dim", [3, 20, 40])
@pytest.mark.parametrize("df", [50, 1e6])
def test_a_value_outside_the_support_has_no_density_and_no_gradient(family, dim, df):
    dist = family(df, covariance(dim))
    values = dist.sample(4, rng=1)
    values[1], values[2] = 1, -values[2]
    densities, gradients = dist.log_prob(values), dist.log_prob_grad(values)
    assert np.isneginf(densities[1:3]).all()
    np.testing.assert_array_equal(densities[::3], dist.log_prob(values[::3]))
    assert not gradients["value"][1:3].any()
    for name in ("df", "scale"):
        assert_allclose(gradients[name], dist.log_prob_grad(values[::3])[name], rtol=1e-12)
