"""What is broadcast is worked on once, and gives what it would if it were spelled out."""

import elliptope as el
import numpy as np
import pytest
from cases import assert_same, cases, statistics
from numpy.testing import assert_allclose
from workloads import repeated

PRIOR_SHAPES = [(), (3,), (4, 1, 3), (5, 1)]


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = 100 * np.finfo(expected.dtype).eps
    size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * size)


@cases(lambda case: case.has_density and case.batch_shape)
def test_parameters_and_values_that_repeat(case):
    def spread(array):
        return np.broadcast_to(array[:1], array.shape) if array.ndim else array

    arrays = {name: spread(array) for name, array in case.arrays().items()}
    lazy, full = case.make(**arrays), case.make(**{n: a.copy() for n, a in arrays.items()})
    for pair in zip(statistics(case, lazy), statistics(case, full), strict=True):
        assert_same(*pair)
    assert_same(lazy.sample(3, rng=1), full.sample(3, rng=1))
    draws = full.sample(3, rng=1)[:, None, :1]
    values = np.broadcast_to(draws, (3, 4, *case.batch_shape, *case.event_shape))
    assert_close(lazy.log_prob(values), full.log_prob(values.copy()))
    assert_same(lazy.support.check(values), full.support.check(values.copy()))
    if case.family is el.ConditionalLKJ:
        return
    expected = full.log_prob_grad(values.copy())
    for name, gradient in lazy.log_prob_grad(values).items():
        assert_close(gradient, expected[name])


@pytest.mark.parametrize("family", [el.LKJCov, el.LKJCholeskyCov])
@pytest.mark.parametrize("prior_shape", PRIOR_SHAPES, ids=str)
@pytest.mark.parametrize("value_shape", [(), (5,), (4, 1), (6, 1, 1), (6, 4, 5)], ids=str)
def test_a_value_that_many_distributions_score(family, prior_shape, value_shape):
    rng = np.random.default_rng(1)
    eta, scale = rng.uniform(0.5, 3, (4, 5)), rng.uniform(0.5, 3, prior_shape)
    dist = family(3, eta, el.HalfCauchy(scale))
    value = family(3, 2.0, el.HalfCauchy(1.0)).sample(value_shape, rng=2)
    shape = np.broadcast_shapes(value_shape, (4, 5))
    spelled_out = np.broadcast_to(value, (*shape, 3, 3)).copy()
    assert_close(dist.log_prob(value), dist.log_prob(spelled_out))

    actual, expected = dist.log_prob_grad(value), dist.log_prob_grad(spelled_out)
    padded = (1,) * (len(shape) - len(value_shape)) + value_shape
    summed = tuple(axis for axis, length in enumerate(padded) if length == 1)
    expected["value"] = expected["value"].sum(summed).reshape(value.shape)
    for name, gradient in actual.items():
        assert_close(gradient, expected[name])


@pytest.mark.parametrize("family", [el.LKJCov, el.LKJCholeskyCov])
@pytest.mark.parametrize("leading", [True, False])
def test_more_values_than_fit_in_a_table(family, leading):
    etas, scales = np.array([0.7, 3.0]), np.array([[1.0, 2.0], [3.0, 0.5]])
    values = family(2, 2.0, el.HalfCauchy(1.0)).sample(200_000, rng=1)
    singles = [family(2, eta, el.HalfCauchy(s)) for eta, s in zip(etas, scales, strict=True)]
    if leading:
        dist, given = family(2, etas[:, None], el.HalfCauchy(scales[:, None])), values
    else:
        dist, given = family(2, etas, el.HalfCauchy(scales)), values[:, None]
    expected = np.stack([single.log_prob(values) for single in singles], axis=int(not leading))
    assert_close(dist.log_prob(given), expected)

    parts, actual = [single.log_prob_grad(values) for single in singles], dist.log_prob_grad(given)
    both = parts[0]["value"] + parts[1]["value"]
    sizes = np.abs(parts[0]["value"]) + np.abs(parts[1]["value"])
    errors = np.abs(actual["value"].reshape(both.shape) - both)
    assert (errors <= 1e-12 * sizes.max(axis=(1, 2), keepdims=True)).all()
    for name in ("concentration", "scale_prior"):
        assert_allclose(actual[name].squeeze(), [part[name] for part in parts], rtol=1e-10)


def test_a_repeated_value_is_refused_by_its_own_index():
    values = el.LKJ(3).sample(4, rng=1)
    values[2, 0, 1] = 5
    for method in ("log_prob", "log_prob_grad"):
        with pytest.raises(ValueError, match=r"^value\[2, 1, 0\]"):
            getattr(el.LKJ(3, [[1.0], [2.0]]), method)(values)


def test_work_that_would_take_days_if_it_were_repeated():
    etas, matrix = np.linspace(1, 3, 10), el.LKJ(400, 5.0).sample(rng=1)
    dist, few = el.LKJ(400, repeated(etas, 10**6)), el.LKJ(400, etas)
    assert_same(dist.log_prob(matrix)[-1], few.log_prob(matrix))
    assert_same(dist.entropy()[-1], few.entropy())
    assert_close(dist.log_prob_grad(matrix)["value"], 10**6 * few.log_prob_grad(matrix)["value"])
    assert dist.support.check(repeated(matrix, 10**7)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("dim", "portfolios"), [(5, 70_001), (9, 40_003), (150, 2001), (600, 517)])
def test_many_portfolios_give_what_each_does_alone(dim, portfolios, dtype):
    dist = el.LKJCov(dim, 2.0, el.HalfCauchy(1.0), dtype=dtype)
    weights = np.random.default_rng(1).normal(size=(portfolios, dim)).astype(dtype)
    forms = dist.sample_quadratic_form(weights, 3, rng=7)
    for p in [0, 1, 255, 256, portfolios // 2, portfolios - 2, portfolios - 1]:
        assert_same(forms[:, p], dist.sample_quadratic_form(weights[p], 3, rng=7))
    exact = ((weights.astype(float) @ dist.sample_cholesky(3, rng=7).astype(float)) ** 2).sum(-1)
    assert_allclose(forms, exact, rtol=2e4 * np.finfo(dtype).eps)
