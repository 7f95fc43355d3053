"""A covariance's posterior without its sampler: the density, the mode, labels and refusals."""

import ctypes
import pickle

import elliptope as el
import mpmath
import numpy as np
import pytest
from differences import jacobian
from lkj_forms import gram
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from posterior_checks import equicorrelated
from scipy import optimize, stats

PRIOR = el.LKJCholeskyCov(3, 1.5, el.HalfCauchy([0.5, 1.0, 2.0]))
DATA = equicorrelated(12, 3)
POINTS = np.random.default_rng(0).uniform(-1, 1, (4, 6))
SCALE_PRIORS = [
    el.HalfCauchy(0.7),
    el.HalfNormal([0.5, 1.0, 2.0]),
    el.HalfStudentT(3.0, 2.0),
    el.Exponential(1.5),
    el.LogNormal([0.0, 1.0, -1.0], 0.4),
]


def density(data, prior=PRIOR, **options):
    posterior = el.CovariancePosterior(prior, data, **options)
    return posterior.unconstrained_log_prob_and_grad(POINTS)[0]


@pytest.fixture
def frame():
    return require("pandas").DataFrame(DATA, columns=["a", "b", "c"])


@pytest.mark.parametrize("scale_prior", SCALE_PRIORS, ids=repr)
@pytest.mark.parametrize("rows", [1, 2, 700])
@pytest.mark.parametrize("with_jacobian", [False, True])
def test_the_density_is_the_prior_times_the_likelihood(scale_prior, rows, with_jacobian):
    prior, data, loc = el.LKJCholeskyCov(3, 0.8, scale_prior), equicorrelated(rows, 3), [1, 0, -2]
    posterior = el.CovariancePosterior(el.LKJCov(3, 0.8, scale_prior), data, loc=loc)
    factors = posterior.bijector.forward(POINTS)
    expected = prior.log_prob(factors) + with_jacobian * prior.bijector.log_det_jacobian(POINTS)
    expected += [stats.multivariate_normal(loc, cov).logpdf(data).sum() for cov in gram(factors)]

    def evaluate(x):
        return posterior.unconstrained_log_prob_and_grad(x, with_jacobian)

    values, gradients = evaluate(POINTS)
    assert_allclose(values, expected, rtol=1e-12)
    assert_allclose(gradients[2], jacobian(lambda x: evaluate(x)[0], POINTS[2]), atol=1e-7 * rows)


def test_an_unknown_mean_is_integrated_out():
    """The likelihood at any mean, over the normal posterior of that mean, is the integral."""
    covs = gram(PRIOR.bijector.forward(POINTS))
    of_mean = [stats.multivariate_normal(DATA.mean(0), cov / 12).logpdf([0, 0, 0]) for cov in covs]
    assert_allclose(density(DATA), density(DATA, loc=0) - of_mean, rtol=1e-12)


def test_the_scatter_keeps_its_digits():
    """Means of 1e6 standard deviations, and a column that another explains to within 1e-6."""
    data = equicorrelated(600, 3, 1 - 1e-12, 1e8)
    data += 1e6 * data.std(axis=0)
    posterior = el.CovariancePosterior(PRIOR, data)
    x = posterior.initial_point()
    with mpmath.workdps(60):
        rows, factor = mpmath.matrix(data), mpmath.matrix(posterior.bijector.forward(x))
        centred = rows - mpmath.ones(600, 1) * (mpmath.ones(1, 600) * rows) / 600
        squares = mpmath.mnorm(factor**-1 * centred.T, "f") ** 2
        volume = mpmath.log(mpmath.det(factor)) + 1.5 * mpmath.log(2 * mpmath.pi)
        expected = float(-599 * volume - squares / 2 - 1.5 * mpmath.log(600))
    expected += PRIOR.unconstrained_log_prob_and_grad(x)[0]
    assert_allclose(posterior.unconstrained_log_prob_and_grad(x)[0], expected, rtol=0, atol=1e-6)


def test_a_point_that_overflows_has_no_density():
    posterior = el.CovariancePosterior(PRIOR, DATA)
    value, gradient = posterior.unconstrained_log_prob_and_grad(np.full(6, -800.0))
    assert (value, gradient.any()) == (-np.inf, False)
    assert np.isnan(posterior.unconstrained_log_prob_and_grad(np.full(6, np.nan))[0])


def test_a_far_point_has_a_finite_gradient():
    points = np.random.default_rng(0).normal(size=(500, 6)) * np.geomspace(10, 1000, 500)[:, None]
    values, gradients = el.CovariancePosterior(PRIOR, DATA).unconstrained_log_prob_and_grad(points)
    assert np.isfinite(gradients).all()
    assert (values < np.inf).all()
    assert np.isfinite(values[:50]).all()


@pytest.mark.parametrize(("dim", "rows"), [(2, 2), (3, 40), (5, 3), (9, 7), (9, 10)])
def test_the_samplers_gradient_is_that_of_its_density(dim, rows):
    prior = el.LKJCov(dim, 1.3, el.HalfNormal(2.0))
    target = el.CovariancePosterior(prior, equicorrelated(rows, dim, 0.9))._target()
    address, _, user_data = target.addresses()
    callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_size_t, *[ctypes.c_void_p] * 4)(address)

    def evaluate(point):
        value, gradient = np.empty(()), np.empty_like(point)
        arrays = (array.ctypes.data for array in (point, gradient, value))
        return callback(len(point), *arrays, user_data), value, gradient

    point = np.random.default_rng(0).normal(size=target.size)
    # A step that diverges must leave nothing behind.
    assert evaluate(1e6 * point)[0] == 1
    assert evaluate(point)[0] == 0
    assert_allclose(evaluate(point)[2], jacobian(lambda x: evaluate(x)[1], point), atol=1e-7)


@pytest.mark.parametrize("scale_prior", SCALE_PRIORS, ids=repr)
def test_the_mode_is_the_greatest_density_of_the_factor(scale_prior):
    prior, data = el.LKJCholeskyCov(3, 2.0, scale_prior), DATA[:5]

    def loss(x):
        factor = prior.bijector.forward(x)
        return -prior.log_prob(factor) - stats.wishart.logpdf(4 * np.cov(data.T), 4, gram(factor))

    expected = gram(prior.bijector.forward(optimize.minimize(loss, np.zeros(6)).x))
    assert_allclose(el.CovariancePosterior(prior, data).mode(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("dim", "rows"), [(2, 10**6), (20, 21), (50, 2000)])
def test_the_mode_is_found_whatever_the_units_and_correlations(dim, rows):
    data = equicorrelated(rows, dim, 0.999, 1e8)
    posterior = el.CovariancePosterior(el.LKJCov(dim, 1.0, el.HalfCauchy(1.0)), data)
    x = posterior.bijector.inverse(np.linalg.cholesky(posterior.mode()))
    gradient = posterior.unconstrained_log_prob_and_grad(x, jacobian=False)[1]
    # In these coordinates the curvature is about rows / (1 − ρ²).
    assert abs(gradient).max() < 1e-3 * np.sqrt(rows / (1 - 0.999**2))


def test_the_mode_is_not_a_saddle():
    """Scales that the prior holds far above the data's leave a correlation near ±1 likeliest."""
    data = [[1, 1], [1, -1], [-1, 1], [-1, -1]] * 5
    mode = el.CovariancePosterior(el.LKJCov(2, 1.0, el.LogNormal(3.0, 0.01)), data).mode()
    assert abs(el.split_covariance(mode)[1][1, 0]) > 0.99


def test_a_singular_scatter_has_no_mode():
    with pytest.raises(ValueError, match="data has 3 rows, but mode needs 4"):
        el.CovariancePosterior(PRIOR, DATA[:3]).mode()
    assert np.isfinite(el.CovariancePosterior(PRIOR, DATA[:3], loc=0).mode()).all()


def test_the_initial_point_follows_the_data():
    data = equicorrelated(10**5, 3, 0.999, 1e8)
    posterior = el.CovariancePosterior(PRIOR, data)
    factor = posterior.bijector.forward(posterior.initial_point())
    assert_allclose(factor, np.linalg.cholesky(np.cov(data.T)), rtol=1e-3)


def test_data_as_users_hold_it_gives_one_result(frame):
    whole = np.round(100 * DATA)
    expected, frame = density(whole), (100 * frame).round()
    wide = np.repeat(whole, 2, axis=0)
    arrays = [whole.tolist(), whole.astype(int), whole.astype(">f4"), whole.T.copy().T, wide[::2]]
    for data in [*arrays, frame, frame.astype("Int64"), frame.set_axis(list("abcdefghijkl"))]:
        assert_array_equal(density(data), expected)


def test_a_float32_prior_is_widened():
    prior = el.LKJCov(3, 1.5, PRIOR.scale_prior, dtype="float32")
    assert_array_equal(density(DATA, prior), density(DATA))


def test_labels_are_kept_and_aligned(frame):
    series = require("pandas").Series
    prior = el.LKJCov(3, 1.5, el.HalfCauchy(series({"a": 0.5, "b": 1.0, "c": 2.0})))
    shuffled, loc = frame[["c", "a", "b"]], series({"b": 2, "c": 3, "a": 1})
    assert el.CovariancePosterior(PRIOR, DATA).labels is None
    assert el.CovariancePosterior(PRIOR, shuffled).labels == ("c", "a", "b")
    assert el.CovariancePosterior(prior, shuffled).labels == ("a", "b", "c")
    assert_array_equal(density(shuffled, prior, loc=loc), density(DATA, loc=[1, 2, 3]))
    assert_array_equal(density(frame, loc=loc), density(DATA, loc=[1, 2, 3]))
    with pytest.raises(ValueError, match="'z' only in data and 'a' only in prior"):
        el.CovariancePosterior(prior, frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize("loc", [None, 1.0])
def test_a_pickle_holds_no_rows(frame, loc):
    posterior = el.CovariancePosterior(
        PRIOR, frame.sample(5000, replace=True, random_state=0), loc=loc
    )
    pickled = pickle.dumps(posterior)
    assert len(pickled) < 1500
    assert b"elliptope._" not in pickled
    copy = pickle.loads(pickled)
    assert (copy.labels, repr(copy)) == (posterior.labels, repr(posterior))
    assert_array_equal(*(it.unconstrained_log_prob_and_grad(POINTS)[1] for it in (copy, posterior)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(b=f.b.where(f.index != 7)), r"column 'b' .* missing value .* row 7"),
        (lambda f: f.assign(b=f.b.astype("Float64").shift()), r"column 'b' .* missing .* row 0"),
        (lambda f: f.assign(c=f.c.where(f.index != 2, np.inf)), "column 'c' .* has inf in row 2"),
        (lambda f: f.assign(a=0.1), "column 'a' of data is constant, at 0.1"),
        (lambda f: f.assign(a=0.1).to_numpy(), "column 0 of data is constant"),
        (lambda f: f.assign(a=[0.3, 0.1 + 0.2] * 6), "column 'a' .* constant but for the rounding"),
        (lambda f: f.assign(a=1e120 * f.a), "column 'a' of data varies by .*: change its unit"),
        (lambda f: f.assign(c=1.8 * f.a + 32), "columns 'a' and 'c' of data are linearly dep"),
        (lambda f: f.assign(c=f.b), "columns 'b' and 'c' of data are linearly dep"),
        (lambda f: f.assign(c=1e6 - f.a - f.b), "columns 'a', 'b' and 'c' of data are linearly"),
        (lambda f: f.assign(c=f.a + f.b).astype("f4"), "columns 'a', 'b' and 'c' of data are"),
        (lambda f: f[:1], "needs two rows, or one row and loc"),
        (lambda f: f[:0], "needs two rows, or one row and loc"),
        (lambda f: f.T, r"shape \(3, 12\), but must be \(rows, 3\)"),
        (lambda f: f.a.to_numpy()[:3], r"shape \(3,\), but must be \(rows, 3\)"),
    ],
)
def test_bad_data_are_refused_by_name(frame, change, message):
    with pytest.raises(ValueError, match=message):
        el.CovariancePosterior(PRIOR, change(frame))


def test_dependent_columns_are_found_among_many_rows():
    data = equicorrelated(10**6, 3, units=1e8)
    data[:, 2] = 1e8 * data[:, 0] + 3
    with pytest.raises(ValueError, match="columns 0 and 2 of data are linearly dependent"):
        el.CovariancePosterior(PRIOR, data)


def test_repeated_rows_are_refused_only_if_they_leave_no_posterior():
    prior, data = el.LKJCov(8, 1.0, el.HalfCauchy(1.0)), equicorrelated(3, 8)
    assert np.isfinite(el.CovariancePosterior(prior, data[[0, 1, 2, 2]]).initial_point()).all()
    with pytest.raises(ValueError, match="4 degrees of freedom but rank 2"):
        el.CovariancePosterior(prior, data[[0, 1, 2, 2, 2]])


def test_a_column_of_text_is_named(frame):
    with pytest.raises(TypeError, match=r"data\['c'\]\[0\] is 'setosa'"):
        el.CovariancePosterior(PRIOR, frame.assign(c="setosa"))


@pytest.mark.parametrize(
    ("prior", "loc", "error", "message"),
    [
        (el.LKJ(3), None, TypeError, "prior is of type LKJ, but must be"),
        (el.LKJCov(3, 1.0, [1.0, 2.0, 3.0]), None, ValueError, "known standard deviations"),
        (el.LKJCov(3, [1.0, 2.0], el.HalfCauchy(1.0)), None, ValueError, r"batch shape \(2,\)"),
        (el.LKJCov(501, 1.0, el.HalfCauchy(1.0)), None, ValueError, "prior.dim is 501"),
        (el.LKJCov(3, 1e16, el.HalfCauchy(1.0)), None, ValueError, r"concentration is 1e\+16"),
        (PRIOR, [0, 1], ValueError, r"loc has shape \(2,\)"),
        (PRIOR, [0, np.nan, 1], ValueError, r"loc\[1\] is nan"),
    ],
)
def test_bad_arguments_are_refused(prior, loc, error, message):
    with pytest.raises(error, match=message):
        el.CovariancePosterior(prior, DATA, loc=loc)
