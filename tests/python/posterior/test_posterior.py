"""A covariance's posterior without its sampler: the density, the mode, labels and refusals."""

import pickle
from pathlib import Path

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


@pytest.mark.parametrize("scale_prior", SCALE_PRIORS, ids=repr)
@pytest.mark.parametrize("eta", [0.3, 2.0, 30.0])
def test_the_mode_is_the_greatest_density_of_ln_sigma_and_the_correlations(scale_prior, eta):
    prior, data = el.LKJCholeskyCov(3, eta, scale_prior), DATA[:5]

    def loss(x):
        cov = gram(prior.bijector.forward(x))
        sigma, corr = el.split_covariance(cov)
        log_prior = (scale_prior.log_prob(sigma) + np.log(sigma)).sum() + el.LKJ(3, eta).log_prob(
            corr
        )
        return -log_prior - stats.wishart.logpdf(4 * np.cov(data.T), 4, cov)

    expected = gram(prior.bijector.forward(optimize.minimize(loss, np.zeros(6)).x))
    assert_allclose(el.CovariancePosterior(prior, data).mode(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("dim", "rows", "eta", "rate"),
    [
        (2, 10**6, 1.0, 1.0),
        (20, 21, 1.0, 1.0),
        (50, 2000, 1.0, 1.0),
        (4, 9, 1e6, 1.0),
        (4, 30, 2.0, 1e6),
    ],
)
def test_the_mode_is_found_whatever_the_units_and_correlations(dim, rows, eta, rate):
    data = equicorrelated(rows, dim, 0.999, 1e8)
    mode = el.CovariancePosterior(el.LKJCov(dim, eta, el.Exponential(rate)), data).mode()
    # The gradient by X of the log-density of (L + L X)(L + L X)ᵀ, where the mode is L Lᵀ.
    factor, sigma = np.linalg.cholesky(mode), np.sqrt(np.diag(mode))
    unit, white = factor / sigma[:, None], np.linalg.solve(factor, (data - data.mean(0)).T)
    gradient = unit.T * (1 - rate * sigma - 2 * (eta - 1)) @ unit + white @ white.T
    gradient += (2 * (eta - 1) - (rows - 1)) * np.eye(dim)
    assert abs(gradient).max() < 1e-4 * np.sqrt(rows + eta)


@pytest.mark.parametrize("scale_prior", [el.HalfCauchy(1.0), el.LogNormal(2.0, 0.02)], ids=repr)
def test_the_mode_does_not_depend_on_the_order_of_the_columns(scale_prior):
    """Scales that are held far above the data's give the density many peaks."""
    prior, data, order = (
        el.LKJCov(6, 1.0, scale_prior),
        equicorrelated(9, 6, 0.0),
        [3, 5, 0, 4, 2, 1],
    )
    mode, moved = (el.CovariancePosterior(prior, it).mode() for it in (data, data[:, order]))
    assert_allclose(moved, mode[order][:, order], atol=1e-6 * mode.max())


def test_the_mode_is_not_a_saddle():
    """Scales that the prior holds far above the data's leave a correlation near ±1 likeliest."""
    data = [[1, 1], [1, -1], [-1, 1], [-1, -1]] * 5
    mode = el.CovariancePosterior(el.LKJCov(2, 1.0, el.LogNormal(3.0, 0.01)), data).mode()
    assert abs(el.split_covariance(mode)[1][1, 0]) > 0.99


@pytest.mark.parametrize("scale_prior", [el.LogNormal(0.0, 0.05), el.HalfNormal(1.0)], ids=repr)
def test_a_prior_that_is_absurd_for_the_units_gives_no_mode(scale_prior):
    data = equicorrelated(30, 3, 0.9, 1e40)
    with pytest.raises(ValueError, match="check that the prior suits the data's units"):
        el.CovariancePosterior(el.LKJCov(3, 1.0, scale_prior), data).mode()
    suited = el.LKJCov(3, 1.0, el.HalfNormal(data.std(axis=0)))
    assert_allclose(el.CovariancePosterior(suited, data).mode(), np.cov(data.T), rtol=0.4)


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


def test_a_mean_without_labels_is_refused_between_two_orders(frame):
    prior = el.LKJCov(3, 1.5, el.HalfCauchy(require("pandas").Series(1.0, ["c", "a", "b"])))
    with pytest.raises(ValueError, match="loc has no labels, and prior and data have theirs in"):
        el.CovariancePosterior(prior, frame, loc=[1, 2, 3])
    in_order = frame[["c", "a", "b"]]
    assert_array_equal(density(frame, prior, loc=2), density(in_order, prior, loc=[2, 2, 2]))


@pytest.mark.skipif(np.__version__.startswith("1."), reason="NumPy 2 wrote its arrays")
def test_a_pickle_of_0_2_0_opens(frame):
    old = pickle.loads((Path(__file__).parents[1] / "pickles/posteriors-0.2.0.pkl").read_bytes())
    for posterior, data, loc in zip(old, (frame, DATA[:2]), (None, 1.0), strict=True):
        values, _ = posterior.unconstrained_log_prob_and_grad(POINTS)
        assert_allclose(values, density(data, loc=loc), rtol=1e-13)
    assert [posterior.labels for posterior in old] == [("a", "b", "c"), None]
    require("xarray")
    assert set(old[0].sample(rng=1).posterior) == {"sigma", "corr", "cov"}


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


@pytest.mark.parametrize("rows", [50, 3000])
def test_a_slight_difference_of_two_columns_is_measured_or_refused(rows):
    x, noise = equicorrelated(rows, 2, 0.0).T
    prior, refused = el.LKJCov(2, 1.0, el.HalfCauchy(1.0)), []
    for size in np.geomspace(1e-15, 1e-9, 61):
        try:
            posterior = el.CovariancePosterior(prior, np.column_stack([x, x + size * noise]))
        except ValueError:
            refused.append(size)
        else:
            root = posterior.__getstate__()[1]["root"]
            residual = np.linalg.qr(np.column_stack([np.ones(rows), x, noise]), "r")[2, 2]
            assert_allclose(abs(root[-1]), size * abs(residual), rtol=0.01)
    assert 1e-14 < max(refused) < 1e-11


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
        (el.LKJCov(501, 1.0, el.HalfCauchy(1.0)), None, ValueError, r"must be \(rows, 501\)"),
        (el.LKJCov(3, 1e16, el.HalfCauchy(1.0)), None, ValueError, r"concentration is 1e16"),
        (PRIOR, [0, 1], ValueError, r"loc has shape \(2,\)"),
        (PRIOR, [0, np.nan, 1], ValueError, r"loc\[1\] is NaN"),
    ],
)
def test_bad_arguments_are_refused(prior, loc, error, message):
    with pytest.raises(error, match=message):
        el.CovariancePosterior(prior, DATA, loc=loc)
