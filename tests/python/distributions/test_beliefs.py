"""From a belief to a prior, and back."""

import re
import sys

import elliptope as el
import mpmath as mp
import numpy as np
import pytest
from lkj_forms import CORRELATIONS, as_matrix, build, each_form
from numpy.testing import assert_allclose
from scipy import stats


@each_form
@pytest.mark.parametrize(("dim", "eta"), [(2, 0.5), (3, 1.0), (6, 4.0)])
def test_marginal_is_the_law_of_every_correlation(form, dim, eta):
    dist = build(form, dim, eta)
    _, corr = el.split_covariance(as_matrix(form, dist.sample(5000, rng=1)))
    for i, j in zip(*np.tril_indices(dim, -1), strict=True):
        assert stats.kstest(corr[:, i, j], dist.marginal().cdf).pvalue > 1e-6


def test_marginal_has_the_shape_of_the_concentration():
    dist = el.LKJ(5, [[0.1, 1.0, 30.0]])
    assert dist.marginal().support()[0].tolist() == [[-1, -1, -1]]
    assert_allclose(dist.marginal().var(), dist.variance[..., 4, 2], rtol=1e-13)


@pytest.mark.parametrize("form", CORRELATIONS)
@pytest.mark.parametrize(
    ("dim", "bound", "mass"),
    [
        (2, 0.5, 0.9),
        (2, 0.5, 1e-100),
        (2, 0.999, 0.01),
        (3, 0.5, 1 - 1e-15),
        (3, 1e-4, 0.3),
        (4, 0.5, 0.9),
        (11, 0.5, 0.9),
        (1000, 0.05, 0.95),
    ],
)
def test_from_interval_meets_the_belief(form, dim, bound, mass):
    dist = form.from_interval(dim, bound, mass)
    assert type(dist) is form
    with mp.workdps(150):
        shape = mp.mpf(float(dist.concentration)) + mp.mpf(dim - 2) / 2
        inside = mp.betainc(0.5, shape, 0, mp.mpf(bound) ** 2, regularized=True)
        assert abs(inside - mass) < 1e-10 * min(mass, 1 - mass)


def test_from_interval_broadcasts_and_passes_options_on():
    bounds, masses = np.array([0.2, 0.4, 0.6]), np.array([[0.8], [0.99]])
    dist = el.LKJ.from_interval(3, bounds, masses, validate_args=False, dtype="float32")
    assert (dist.batch_shape, dist.dtype) == ((2, 3), np.float32)
    assert "validate_args=False" in repr(dist)
    assert_allclose(dist.marginal().interval(masses)[1], [bounds, bounds], rtol=1e-6)


def test_from_interval_meets_many_beliefs_at_once():
    small = np.logspace(-15, -1, 6)
    bounds = np.array([1e-100, *small, 0.5, *(1 - small)])[:, None]
    masses = np.array([1e-100, *small, 0.49, 0.5, *(1 - small)])
    etas = el.LKJ.from_interval(2, bounds, masses).concentration
    for bound, mass, eta in np.broadcast(bounds, masses, etas):
        with mp.workdps(250):
            inside = mp.betainc(0.5, eta, 0, mp.mpf(bound) ** 2, regularized=True)
            assert abs(inside - mass) < 1e-10 * min(mass, 1 - mass), (bound, mass)


def test_from_interval_meets_a_belief_whose_bound_cannot_be_squared():
    # The marginal is uniform at η = 1.
    assert_allclose(el.LKJ.from_interval(2, 1e-200, 1e-200).concentration, 1, rtol=1e-12)


def test_a_belief_out_of_reach_says_what_is_reachable():
    with pytest.raises(ValueError, match=r"dim=12.*reachable") as refusal:
        el.LKJCholesky.from_interval(12, 0.5, 0.9)
    bound, mass = map(float, re.findall(r"(?:below|above) ([\d.]+)", str(refusal.value)))
    # The limits are sharp: just within them, the concentration is all but 0.
    assert el.LKJ.from_interval(12, bound - 1e-5, 0.9).concentration < 1e-3
    assert el.LKJ.from_interval(12, 0.5, mass + 1e-5).concentration < 1e-3
    with pytest.raises(ValueError, match=r": a bound below 0.05\d* is reachable"):
        el.LKJ.from_interval(1000, 0.5, 0.9)


@pytest.mark.parametrize("upper", [1e-200, 2.5, 1e200])
@pytest.mark.parametrize("mass", [1e-50, 0.5, 0.9, 1 - 1e-15])
def test_from_quantile_meets_the_belief(upper, mass):
    with mp.workdps(50):
        exact = upper / mp.tan(mp.pi / 2 * mass)
    assert_allclose(el.HalfCauchy.from_quantile(upper, mass).scale, float(exact), rtol=1e-14)


def test_from_quantile_broadcasts():
    dist = el.HalfCauchy.from_quantile([1.0, 5.0], [[0.5], [0.9]], dtype="float32")
    assert dist.dtype == np.float32
    assert_allclose(dist.cdf([1.0, 5.0]), [[0.5, 0.5], [0.9, 0.9]], rtol=1e-6)


@pytest.mark.parametrize(
    ("make", "arguments", "cause"),
    [
        (el.LKJ.from_interval, (1, 0.5, 0.9), "dim"),
        (el.LKJ.from_interval, (3, 1.0, 0.9), "bound is 1.0"),
        (el.LKJ.from_interval, (3, [0.5, np.nan], 0.9), r"bound\[1\] is NaN"),
        (el.LKJ.from_interval, (3, 0.5, 90), "mass is 90"),
        (el.LKJ.from_interval, (3, 1e-200, 0.9), "beyond float64"),
        (el.LKJ.from_interval, (3, [0.1, 0.2], [0.9] * 3), r"mass has shape \(3,\).*\(2,\)"),
        (el.HalfCauchy.from_quantile, (0.0, 0.9), "upper is 0.0"),
        (el.HalfCauchy.from_quantile, (np.inf, 0.9), "upper is inf"),
        (el.HalfCauchy.from_quantile, (1.0, 1.0), "mass is 1.0"),
        (el.HalfCauchy.from_quantile, ([1, 2], [0.9] * 3), r"mass has shape \(3,\).*\(2,\)"),
        (el.HalfCauchy.from_quantile, (1e300, 1e-300), "scale is inf"),
    ],
)
def test_a_senseless_belief_is_refused(make, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        make(*arguments)


@pytest.mark.parametrize(
    ("package", "feature", "call"),
    [
        ("scipy", "marginal", lambda: el.LKJ(3).marginal()),
        ("matplotlib", "plot", lambda: el.plot(el.LKJ(3))),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, package, feature, call):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"{feature} needs {package}: pip install '?{package}"):
        call()


def test_beliefs_and_quantiles_need_no_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert_allclose(el.LKJ.from_interval(2, 0.3, 0.3).concentration, 1)
    assert_allclose(el.HalfStudentT.from_quantile(2.0, 0.5, df=1).sf(2.0), 0.5)
    assert_allclose(el.LogNormal(0, 1).icdf(el.HalfNormal(1).sf(1.0) / 2), np.exp(-1))
