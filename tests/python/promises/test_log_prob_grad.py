"""log_prob_grad of every class, against finite differences of log_prob."""

from functools import partial

import elliptope as el
import numpy as np
import pytest
from differences import derivative
from lkj_forms import (
    CORRELATIONS,
    COVARIANCES,
    FACTORS,
    MATRICES,
    build,
    diagonal,
    each_dtype,
    each_form,
    moderate_values,
)
from numpy.testing import assert_allclose, assert_array_equal

RELAXED = [el.RelaxedOneHotCategorical, el.ExpRelaxedCategorical]


def positive(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.3, 3.0, shape)


def lkj_cases():
    """The shapes are those of the concentration, the scale and the values' batch."""
    shapes = [
        (2, (), (), ()),
        (3, (), (3,), (4,)),
        (4, (3,), (2, 1, 4), ()),
        (5, (2, 1), (3, 1), (4, 1, 3)),
        (3, (700,), (1,), (3, 700)),
        (9, (1,), (2, 9), (1,)),
        (17, (), (17,), (2,)),
        (70, (2,), (70,), ()),
    ]
    for form in CORRELATIONS + COVARIANCES:
        for dim, eta, scale, batch in shapes:
            arguments = {"concentration": positive(*eta)}
            if form in COVARIANCES:
                arguments["scale_prior"] = positive(*scale, seed=1)
            yield form, {"value": moderate_values(form, dim, batch), **arguments}


def half_cauchy_cases():
    for scale, value in [((), ()), ((), (5000,)), ((37,), ()), ((3, 1), (2, 1, 5))]:
        yield el.HalfCauchy, {"value": positive(*value, seed=1), "scale": positive(*scale)}


def category_cases():
    """The shapes are those of the weights' batch, the temperature and the values' batch."""
    shapes = [
        (2, (), (), ()),
        (4, (), (3,), (2000, 1)),
        (5, (3,), (2, 1), ()),
        (17, (2, 1), (), (4, 1, 3)),
        (300, (2,), (2,), (2,)),
    ]
    for count, rows, temperature, batch in shapes:
        for possible in (np.ones(count, bool), np.arange(count) % 3 != 0):
            probs, point = positive(*rows, count), positive(*batch, count, seed=1) * possible
            point /= point.sum(axis=-1, keepdims=True)
            with np.errstate(divide="ignore"):
                logits, log_point = np.log(probs * possible), np.log(point)
            for weights in ({"probs": probs * possible}, {"logits": logits}):
                yield el.Categorical, {"value": point.argmax(axis=-1), **weights}
                yield el.OneHotCategorical, {"value": point, **weights}
                for form, value in zip(RELAXED, (point, log_point), strict=True):
                    yield form, {"value": value, "temperature": positive(*temperature), **weights}


def describe(form, arguments):
    masked = any(
        np.isin(arguments.get(name, 1), [0, -np.inf]).any() for name in ("probs", "logits")
    )
    shapes = [f"{name}{np.shape(array)}".replace(" ", "") for name, array in arguments.items()]
    return "-".join([form.__name__, *shapes] + ["masked"] * int(masked))


each_case = pytest.mark.parametrize(
    ("form", "arguments"),
    [
        pytest.param(*case, id=describe(*case))
        for case in (*half_cauchy_cases(), *lkj_cases(), *category_cases())
    ],
)


def call(method, form, value, **parameters):
    if "scale_prior" in parameters:
        parameters["scale_prior"] = el.HalfCauchy(parameters["scale_prior"])
    if "concentration" in parameters:
        parameters["dim"] = value.shape[-1]
    return getattr(form(**parameters, validate_args=False), method)(value)


def random_direction(form, name, array, rng):
    """A direction that leaves masks, symmetry and a correlation's diagonal as they are."""
    direction = rng.uniform(-1, 1, array.shape)
    if name == "value" and form in MATRICES:
        direction = (direction + direction.swapaxes(-1, -2)) / array.shape[-1]
        return direction * (1 - np.eye(array.shape[-1])) if form is el.LKJ else direction
    if name == "value" and form in FACTORS:
        return direction
    return direction * np.where(np.isfinite(array), array, 0)


@each_case
def test_gradients_against_finite_differences(form, arguments):
    gradients = call("log_prob_grad", form, **arguments)
    labels = {"value"} if form is el.Categorical else set()
    assert gradients.keys() == arguments.keys() - labels

    def log_prob(name, array):
        return call("log_prob", form, **{**arguments, name: array})

    rng = np.random.default_rng(0)
    for name, gradient in gradients.items():
        array = arguments[name]
        assert gradient.shape == array.shape
        for _ in range(3):
            direction = random_direction(form, name, array, rng)
            expected = derivative(partial(log_prob, name), array, direction).sum()
            terms = gradient * direction
            assert abs(terms.sum() - expected) < 1e-7 * max(1, np.abs(terms).sum()), name


@each_case
def test_float32_gradients_follow_float64(form, arguments):
    single = {name: np.asarray(array, np.float32) for name, array in arguments.items()}
    double = {name: array.astype(np.float64) for name, array in single.items()}
    expected = call("log_prob_grad", form, **double)
    # A gradient may be a sum that cancels, with a term for each value.
    terms = call("log_prob", form, **double).size
    for name, gradient in call("log_prob_grad", form, **single).items():
        assert gradient.dtype == np.float32
        size = max(np.abs(expected[name]).max(), terms / gradient.size, 1)
        assert_allclose(gradient, expected[name], rtol=0, atol=2e-5 * size, err_msg=name)


@pytest.mark.parametrize(
    ("form", "shapes"),
    [
        (el.HalfStudentT, {"value": (2, 1_100_000), "df": (), "scale": (1_100_000,)}),
        (el.LogNormal, {"value": (1_100_000, 1), "loc": (1_100_000, 1), "scale": (2,)}),
        (RELAXED[0], {"value": (11_000, 100), "temperature": (3, 1), "probs": (1, 11_000, 100)}),
        (RELAXED[0], {"value": (2, 1, 1_100_000), "temperature": (), "logits": (2, 1_100_000)}),
    ],
)
def test_gradients_with_too_many_sums_to_keep_at_once(form, shapes):
    arguments = {name: positive(*shape, seed=len(name)) for name, shape in shapes.items()}
    event = shapes["value"][-1:] if form in RELAXED else ()
    events = {name: event if name != "temperature" else () for name in shapes}
    batch = call("log_prob", form, **arguments).shape
    written_out = {
        name: np.broadcast_to(array, batch + events[name]).copy()
        for name, array in arguments.items()
    }
    terms = call("log_prob_grad", form, **written_out)
    for name, found in call("log_prob_grad", form, **arguments).items():
        aligned = (1,) * (terms[name].ndim - found.ndim) + found.shape
        summed = tuple(axis for axis, length in enumerate(aligned) if length == 1)
        error = np.abs(found - terms[name].sum(summed).reshape(found.shape))
        assert np.all(error <= 1e-12 * np.abs(terms[name]).sum(summed).reshape(found.shape)), name


@each_form
@pytest.mark.parametrize("dim", [3, 20])
def test_gradients_by_matrices_have_their_structure(form, dim):
    gradient = build(form, dim).log_prob_grad(moderate_values(form, dim, (2,)))["value"]
    if form in MATRICES:
        assert_array_equal(gradient, gradient.swapaxes(-1, -2))
    elif form is el.LKJCholesky:
        assert_array_equal(gradient, gradient * np.diag(np.arange(dim) > 0))
    else:
        assert_array_equal(gradient, np.tril(gradient))


@pytest.mark.parametrize(
    ("make", "value"),
    [
        (el.Categorical, 1),
        (el.OneHotCategorical, [0.0, 0.25, 0.75]),
        (partial(el.RelaxedOneHotCategorical, 0.5), [0.0, 0.25, 0.75]),
        (partial(el.ExpRelaxedCategorical, 0.5), [-np.inf, np.log(0.25), np.log(0.75)]),
    ],
)
def test_a_masked_logit_has_no_gradient_and_spreads_no_nan(make, value):
    gradients = make(logits=[-np.inf, 0.3, 1.0]).log_prob_grad(value)
    assert gradients["logits"][0] == 0
    assert np.all(gradients["logits"][1:] != 0)
    assert not any(np.isnan(gradient).any() for gradient in gradients.values())


@each_dtype
@pytest.mark.parametrize(
    ("scale_power", "value_power", "by_value", "by_scale"),
    [(-0.9, 0.9, -2, 1), (0.9, -0.9, 0, -1), (0.9, 0.9, -1, 0), (-0.9, -0.9, -1, 0)],
)
def test_half_cauchy_gradients_in_the_tails(dtype, scale_power, value_power, by_value, by_scale):
    """The table has the limits of the derivatives by ln x and by ln s."""
    scale, value = (np.finfo(dtype).max ** np.array([scale_power, value_power])).astype(dtype)
    gradients = el.HalfCauchy(scale).log_prob_grad(value)
    assert_allclose(gradients["value"] * value, by_value, atol=1e-6)
    assert_allclose(gradients["scale"] * scale, by_scale, atol=1e-6)


@pytest.mark.parametrize("form", COVARIANCES)
@each_dtype
@pytest.mark.parametrize("power", [-0.4, 0.4])
def test_covariance_gradients_scale_with_the_units(form, dtype, power):
    unit = float(np.finfo(dtype).max) ** power
    value, value_unit = moderate_values(form, 5), unit if form in FACTORS else unit**2
    expected = build(form, 5, 3.0, 1.5).log_prob_grad(value)
    dist = build(form, 5, 3.0, 1.5 * unit, dtype=dtype)
    found = dist.log_prob_grad((value * value_unit).astype(dtype))
    for name, factor in [("value", value_unit), ("scale_prior", unit), ("concentration", 1)]:
        assert_allclose(found[name] * factor, expected[name], rtol=1e-4, atol=1e-4)


@each_form
def test_the_score_has_mean_zero(form):
    n, dist = 20_000, build(form, 4, np.full(50, 1.5), np.full((50, 4), 2.0))
    gradients = dist.log_prob_grad(dist.sample(n // 50, rng=3))
    for name in gradients.keys() - {"value"}:
        sums = gradients[name]
        assert np.all(np.abs(sums.mean(axis=0)) < 5 * sums.std(axis=0) / np.sqrt(50))


@each_form
def test_no_values_give_zero_gradients(form):
    gradients = build(form, 3, [1.0, 2.0]).log_prob_grad(np.empty((0, 1, 3, 3)))
    assert diagonal(gradients.pop("value")).shape == (0, 1, 3)
    assert not any(gradient.any() for gradient in gradients.values())
