"""Bijectors, and densities in their unconstrained coordinates."""

import pickle

import elliptope as el
import numpy as np
import pytest
from differences import jacobian, log_det_jacobian
from lkj_forms import FACTORS, TOLERANCE, build, diagonal, each_dtype
from numpy.testing import assert_allclose, assert_array_equal
from optional import require

each_distribution = pytest.mark.parametrize(
    "dist",
    [el.HalfCauchy(1.7)]
    + [build(form, dim, eta) for form in FACTORS for dim, eta in [(2, 0.4), (3, 1.0), (7, 2.5)]],
    ids=lambda dist: f"{type(dist).__name__}{dist.event_shape[:1]}",
)
each_factor = pytest.mark.parametrize("form", FACTORS)


def points(dist, *shape, reach=1.0):
    return np.random.default_rng(0).uniform(-reach, reach, (*shape, dist.bijector.size))


def free_entries(dist, value):
    if isinstance(dist, el.HalfCauchy):
        return value[..., None]
    return value[np.tril_indices(dist.dim, -1 if isinstance(dist, el.LKJCholesky) else 0)]


@each_distribution
def test_round_trips(dist):
    bijector, x, draws = dist.bijector, points(dist, 40, 30, reach=3), dist.sample(1200, rng=1)
    values = bijector.forward(x)
    assert values.shape == (40, 30, *dist.event_shape)
    assert dist.support.check(values).all()
    assert_allclose(bijector.inverse(values), x, rtol=1e-12, atol=1e-14)
    assert_allclose(bijector.forward(bijector.inverse(draws)), draws, rtol=1e-12)


@each_factor
@pytest.mark.parametrize(("dtype", "dim"), [("float32", 50), ("float64", 200)])
def test_round_trips_keep_their_digits_where_rows_run_out_of_length(form, dtype, dim):
    dist = build(form, dim, dtype=dtype)
    x = points(dist, 2, reach=2).astype(dtype)
    found = dist.bijector.inverse(dist.bijector.forward(x))
    assert found.dtype == dtype
    assert_allclose(found, x, rtol=0, atol=TOLERANCE[dtype])


@each_distribution
def test_derivatives_against_finite_differences(dist):
    bijector, x = dist.bijector, points(dist, 3)
    cotangents = np.random.default_rng(1).normal(size=(2, 1, *dist.event_shape))
    pulled, ln_determinants = bijector.vjp(x, cotangents), bijector.log_det_jacobian(x)
    assert pulled.shape == (2, *x.shape)
    for i, point in enumerate(x):
        matrix = jacobian(bijector.forward, point)
        expected = np.tensordot(cotangents[:, 0], matrix, axes=len(dist.event_shape))
        assert_allclose(pulled[:, i], expected, atol=1e-9)
        expected = log_det_jacobian(lambda x: free_entries(dist, bijector.forward(x)), point)
        assert_allclose(ln_determinants[i], expected, atol=1e-8)


@pytest.mark.parametrize("dim", [2, 3, 6, 12])
def test_the_correlation_map_is_that_of_pytorch(dim):
    torch = require("torch")
    theirs, ours = torch.distributions.CorrCholeskyTransform(), el.LKJCholesky(dim).bijector
    x = points(el.LKJCholesky(dim), 20)
    leaf = torch.tensor(x, requires_grad=True)
    factors, cotangent = theirs(leaf), np.random.default_rng(1).normal(size=(20, dim, dim))
    factors.backward(torch.tensor(cotangent))
    ln_determinants = theirs.log_abs_det_jacobian(leaf, factors)
    assert_allclose(ours.forward(x), factors.detach().numpy(), atol=1e-12)
    assert_allclose(ours.log_det_jacobian(x), ln_determinants.detach().numpy(), atol=1e-10)
    assert_allclose(ours.vjp(x, cotangent), leaf.grad.numpy(), atol=1e-12)


def test_a_covariance_has_its_log_scales_first():
    dist = build(el.LKJCholeskyCov, 4)
    x = points(dist)
    expected = np.exp(x[:4, None]) * el.LKJCholesky(4).bijector.forward(x[4:])
    assert_allclose(dist.bijector.forward(x), expected, rtol=1e-14)


@each_distribution
@pytest.mark.parametrize("with_jacobian", [True, False])
def test_unconstrained_density_is_the_composition(dist, with_jacobian):
    bijector, x = dist.bijector, points(dist, 1500)

    def composed(x):
        return dist.log_prob(bijector.forward(x)) + with_jacobian * bijector.log_det_jacobian(x)

    logp, grad = dist.unconstrained_log_prob_and_grad(x, jacobian=with_jacobian)
    assert_allclose(logp, composed(x), rtol=1e-12, atol=1e-12)
    for i in (0, -1):
        assert_allclose(grad[i], jacobian(composed, x[i]), atol=1e-8)
    if not with_jacobian:
        chained = bijector.vjp(x, dist.log_prob_grad(bijector.forward(x))["value"])
        assert_allclose(grad, chained, atol=1e-12)


@pytest.mark.parametrize(
    "make",
    [
        el.HalfCauchy,
        lambda a: el.LKJCholesky(3, a),
        lambda a: build(el.LKJCholeskyCov, 3, a, np.multiply.outer(a, [1, 2, 3])),
    ],
)
def test_unconstrained_points_broadcast_with_the_batch(make):
    parameters = np.array([0.5, 1.0, 4.0])
    x = points(make(parameters), 2, 1)
    logp, grad = make(parameters).unconstrained_log_prob_and_grad(x)
    assert (logp.shape, grad.shape) == ((2, 3), (2, 3, x.shape[-1]))
    for i, j in np.ndindex(2, 3):
        alone = make(parameters[j]).unconstrained_log_prob_and_grad(x[i, 0])
        assert_allclose(logp[i, j], alone[0], rtol=1e-14)
        assert_allclose(grad[i, j], alone[1], rtol=1e-14)


@each_factor
@each_dtype
@pytest.mark.parametrize(("dim", "reach"), [(50, 2), (200, 2), (5, 1e3), (5, 1e30)])
def test_all_is_finite_where_the_factor_underflows(form, dtype, dim, reach):
    dist = build(form, dim, dtype=dtype)
    bijector, x = dist.bijector, points(dist, 3, reach=reach).astype(dtype)
    values = bijector.forward(x)
    assert dist.support.check(values).all()
    assert np.all(diagonal(values) > 0)
    for result in (
        values,
        bijector.inverse(values),
        bijector.log_det_jacobian(x),
        bijector.vjp(x, np.full_like(values, 0.1)),
        *dist.unconstrained_log_prob_and_grad(x),
        *dist.unconstrained_log_prob_and_grad(x, jacobian=False),
    ):
        assert result.dtype == dtype
        assert np.isfinite(result).all()


@each_dtype
@pytest.mark.parametrize(
    ("dim", "eta", "reach"), [(50, 2.0, 2), (200, 0.5, 2), (4, 1e-6, 500), (4, 1e12, 1e-6)]
)
def test_partial_correlations_are_independent_betas(dtype, dim, eta, reach):
    """In column j the density of x is proportional to sech(x)^(2η + d − 2 − j)."""
    dist = el.LKJCholesky(dim, eta, dtype=dtype)
    x = points(dist, reach=reach).astype(dtype)
    wide = x.astype(np.float64)
    power = 2 * float(dist.concentration) + (dim - 2 - np.tril_indices(dim, -1)[1])
    at_zero = float(dist.log_prob(np.eye(dim)))
    drop = (power * np.log1p(2 * np.sinh(wide / 2) ** 2)).sum()
    logp, grad = dist.unconstrained_log_prob_and_grad(x)
    assert abs(logp - (at_zero - drop)) < TOLERANCE[dtype] * (abs(at_zero) + drop)
    assert_allclose(grad, -power * np.tanh(wide), rtol=TOLERANCE[dtype])


@each_dtype
def test_a_log_jacobian_overflows_only_if_its_value_does(dtype):
    """At d = 3 the powers of the σ add up to 6, and those of the sech x to 4."""
    bijector, huge = build(el.LKJCholeskyCov, 3, dtype=dtype).bijector, np.finfo(dtype).max
    found = bijector.log_det_jacobian(np.outer([0.4, 0.9, -0.9], [huge] * 6).astype(dtype))
    assert_allclose(found, [0.8 * huge, np.inf, -np.inf], rtol=TOLERANCE[dtype])


@each_dtype
def test_a_half_cauchy_has_a_density_beyond_the_range_of_exp(dtype):
    x = np.array([[-1e4], [1e4]], dtype)
    logp, grad = el.HalfCauchy(1.0, dtype=dtype).unconstrained_log_prob_and_grad(x)
    assert_allclose(logp, np.log(2 / np.pi) - 1e4, rtol=TOLERANCE[dtype])
    assert_array_equal(grad, [[1], [-1]])


@each_distribution
def test_nan_spreads_only_within_its_own_point(dist):
    bijector, x = dist.bijector, points(dist, 3)
    x[1, -1] = np.nan
    for result in (
        bijector.forward(x),
        bijector.log_det_jacobian(x),
        *dist.unconstrained_log_prob_and_grad(x),
    ):
        assert np.isnan(result).reshape(3, -1).any(axis=1).tolist() == [False, True, False]


@each_distribution
def test_an_x_of_the_wrong_size_is_refused(dist):
    bijector = dist.bijector
    for method in (
        bijector.forward,
        bijector.log_det_jacobian,
        lambda x: bijector.vjp(x, np.ones(dist.event_shape)),
        dist.unconstrained_log_prob_and_grad,
    ):
        for x in (0.0, np.zeros(bijector.size + 1)):
            with pytest.raises(ValueError, match=rf"x has shape.*{bijector.size}"):
                method(x)


@pytest.mark.parametrize(
    ("dist", "value", "cause"),
    [
        (el.HalfCauchy(1.0), [1.0, -1.0], r"value\[1\].*positive"),
        (el.HalfCauchy(1.0), 0.0, "positive"),
        (el.LKJCholesky(2), [[1.0, 0.0], [0.6, 0.9]], "unit length"),
        (el.LKJCholesky(2), [[1.0, 0.0], [1.0, 0.0]], r"value\[1, 1\].*positive"),
        (build(el.LKJCholeskyCov, 2), [[1.0, 0.5], [0.5, 1.0]], "full matrix"),
        (build(el.LKJCholeskyCov, 2), np.eye(3), "shape"),
    ],
)
def test_inverse_refuses_with_the_cause(dist, value, cause):
    with pytest.raises(ValueError, match=cause):
        dist.bijector.inverse(value)


@each_distribution
def test_a_bijector_pickles(dist):
    copy, x = pickle.loads(pickle.dumps(dist.bijector)), points(dist)
    assert_array_equal(copy.forward(x), dist.bijector.forward(x))
    assert repr(copy) == f"{dist!r}.bijector"
