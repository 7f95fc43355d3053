"""Calls that could be read two ways, or whose answer rounding has lost, are refused by name."""

import copy
import inspect
import pickle
from functools import partial

import elliptope as el
import numpy as np
import pytest
from cases import RELAXED, assert_same, cases
from numpy.testing import assert_allclose

Relaxed, ExpRelaxed = RELAXED
each_relaxed = pytest.mark.parametrize("cls", RELAXED)


def densities(dist):
    return dist.log_prob, dist.prob, dist.log_prob_grad


def test_a_float32_draw_that_underflowed_is_refused_in_float64():
    logits = [0.0, 10.0]
    draws = Relaxed(0.1, logits=logits, dtype="float32").sample(50, rng=1)
    row = np.flatnonzero(draws[:, 0] == np.finfo(np.float32).tiny)[0]
    for validate_args in (True, False):
        for method in densities(Relaxed(0.1, logits=logits, validate_args=validate_args)):
            for held in (draws, list(draws), draws.astype(">f4")):
                with pytest.raises(ValueError, match=rf"value\[{row}, 0\].*underflowed in float32"):
                    method(held)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float16_underflows_where_float16_does(dtype):
    dist = Relaxed([0.5, 1.0], [0.0, 1.0, 1.0], dtype=dtype)
    good = np.array([0, 0.25, 0.75], np.float16)
    assert_same(dist.log_prob(good), dist.log_prob(good.astype(dtype)))
    with pytest.raises(ValueError, match=r"value\[2\] is .*underflowed in float16"):
        dist.log_prob(np.array([0, 1, 1e-7], np.float16))


@each_relaxed
@pytest.mark.parametrize(
    ("dtype", "mask"),
    [
        ("float32", -1e5),
        ("float32", -1e9),
        ("float32", np.finfo(np.float32).min),
        ("float64", -1e15),
        ("float64", np.finfo(np.float32).min),
        ("float64", np.finfo(np.float64).min),
    ],
)
def test_a_finite_mask_that_swamps_the_noise_draws_but_has_no_density(cls, dtype, mask):
    dist = cls(2 / 3, logits=[[0, 0, -np.inf], [1, 2, mask]], dtype=dtype)
    draws = dist.sample(100, rng=1)
    assert (draws.argmax(axis=-1) < 2).all()
    for method in densities(dist):
        for held in (draws, draws.astype(np.float64)):
            with pytest.raises(ValueError, match=r"logits\[1, 2\] is .*mask a category with -inf"):
                method(held)


def test_a_float32_draw_under_a_finite_mask_is_refused_in_float64():
    single, double = (ExpRelaxed(2 / 3, logits=[1, 2, -1e9], dtype=t) for t in ("f4", "f8"))
    assert np.isfinite(double.log_prob(double.sample(rng=1)))
    with pytest.raises(ValueError, match="draws in float32 lose their density"):
        double.log_prob(single.sample(rng=1))


@pytest.mark.parametrize(
    ("dtype", "mask"),
    [("float32", -1e4), ("float32", -16e3), ("float64", -1e9), ("float64", -8e12)],
)
def test_a_finite_mask_that_is_accepted_leaves_each_draw_its_density(dtype, mask):
    """A logit only shifts its entry of a draw, so one seed gives one density under any logits."""
    masked, level = (ExpRelaxed(2 / 3, logits=[1, 2, x], dtype=dtype) for x in (mask, 0))
    found, expected = (dist.log_prob(dist.sample(2000, rng=1)) for dist in (masked, level))
    assert_allclose(found, expected, atol=2**-7)


@each_relaxed
@pytest.mark.parametrize(("dtype", "limit"), [("float32", 2.0**14), ("float64", 2.0**43)])
def test_a_temperature_is_refused_before_it_rounds_the_noise_away(cls, dtype, limit):
    """In log space, one seed gives one density at any temperature, but for (n − 1) ln τ."""
    probs = [0.2, 0.3, 0.5]
    hot, mild = cls(limit, probs, dtype=dtype), ExpRelaxed(1.0, probs, dtype=dtype)
    found, expected = (dist.log_prob(dist.sample(2000, rng=1)) for dist in (hot, mild))
    jacobian = 3 * np.log(3) if cls is Relaxed else 0
    assert_allclose(found, expected + 2 * np.log(limit) + jacobian, rtol=0, atol=2**-6)
    hotter = cls([1.0, 1.001 * limit], probs, dtype=dtype)
    for method in densities(hotter):
        with pytest.raises(ValueError, match=rf"temperature\[1\] is .* draws in {dtype} lose"):
            method(hotter.sample(rng=1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [1, 30])
def test_a_draw_that_overflowed_in_log_space_is_refused(dtype, rows):
    info, logits = np.finfo(dtype), np.zeros((rows, 50))
    draws = ExpRelaxed(info.tiny, logits=logits[0], dtype=dtype).sample((20, 1), rng=1)
    i, _, j = np.argwhere(draws == info.min)[0]
    for scoring in (dtype, "float64"):
        for method in densities(ExpRelaxed(info.tiny, logits=logits, dtype=scoring)):
            with pytest.raises(ValueError, match=rf"value\[{i}, 0, {j}\].*overflowed in {dtype}"):
                method(draws)


def test_rows_may_be_far_from_each_other():
    far, near = (ExpRelaxed(1.0, logits=[[0, 0], [x, x]], dtype="float32") for x in (-1e9, 0))
    draws = near.sample(5, rng=1)
    assert_same(far.log_prob(draws), near.log_prob(draws))


@each_relaxed
@pytest.mark.parametrize(
    ("shape", "batch"), [((2, 1), (2,)), ((2, 1, 1), (2, 4)), ((2, 2, 1), (2, 2))]
)
def test_a_column_of_temperatures_is_refused_with_both_spellings(cls, shape, batch):
    temperature, logits = np.ones(shape), np.zeros((*batch, 3))
    for held in (temperature, temperature.tolist()):
        with pytest.raises(ValueError, match=r"temperature\[\.\.\., 0\].*logits\[None\]"):
            cls(held, logits=logits)
    assert cls(temperature[..., 0], logits=logits).batch_shape == batch
    assert cls(temperature, logits=logits[None]).batch_shape == np.broadcast_shapes(shape, batch)


@each_relaxed
def test_a_pickled_column_of_temperatures_keeps_its_meaning(cls):
    temperature, logits = np.array([[1.0], [2.0]]), np.arange(6.0).reshape(2, 3)
    state = {"temperature": temperature, "logits": logits, "validate_args": True, "dtype": "f8"}
    dist = cls.__new__(cls)
    dist.__setstate__((1, state))
    for twin in (dist, pickle.loads(pickle.dumps(dist))):
        assert_same(twin.logits, logits)
        assert_same(twin.sample(4, rng=1), cls(temperature, None, logits[None]).sample(4, rng=1))


@cases(lambda case: case.dtype == "float64" and case.family is not el.Copula)
@pytest.mark.parametrize("number", [5, 1, 0, 1.0, np.int64(1)])
def test_a_number_is_not_validate_args(case, number):
    with pytest.raises(TypeError, match="validate_args is"):
        case.make(validate_args=number)


@pytest.mark.parametrize("location", [0, 1])
def test_a_half_cauchy_has_no_location(location):
    with pytest.raises(TypeError, match="no location"):
        el.HalfCauchy(location, 5)


@pytest.mark.parametrize("make", [partial(el.LKJ.from_interval, 2), el.HalfCauchy.from_quantile])
def test_a_pair_in_a_tuple_is_not_a_batch(make):
    for belief in [((0.1, 0.7), 0.9), ((-0.5, 0.5), 0.9), (0.5, (0.05, 0.95)), ([(0.1, 0.7)], 0.9)]:
        with pytest.raises(ValueError, match=r"ambiguous.*pass a list"):
            make(*belief)
    assert make([0.1, 0.7], 0.9).batch_shape == (2,)
    assert make((0.1, 0.4, 0.7), 0.9).batch_shape == (3,)


@cases(lambda case: case.dtype == "float64" and not case.batch_shape)
def test_a_wrong_keyword_names_the_call_and_no_private_class(case):
    dist = case.make()
    methods = {
        name: getattr(dist, name)
        for name, member in inspect.getmembers(case.family, inspect.isroutine)
        if not name.startswith("_")
    }
    for name, method in {"__init__": case.family, **methods}.items():
        with pytest.raises(TypeError, match=rf"^([A-Z]\w*\.)?{name}\(.*'eta'"):
            method(eta=2)


@pytest.mark.parametrize("attribute", ["bijector", "unconstrained_log_prob_and_grad"])
def test_full_matrices_point_to_their_factors(attribute):
    covariance = el.LKJCov(3, 1.0, el.HalfCauchy(1.0))
    for dist, factors in [(el.LKJ(3), "LKJCholesky"), (covariance, "LKJCholeskyCov")]:
        with pytest.raises(AttributeError, match=f"no {attribute}: use {factors},"):
            getattr(dist, attribute)


def test_a_bijector_is_not_made_up():
    with pytest.raises(TypeError, match="Categorical, which has no bijector"):
        el.Bijector(el.Categorical([1, 1]))


class Shifted(el.HalfCauchy):
    shift = 0.0

    def __init__(self, scale, shift):
        super().__init__(scale)
        self.shift = shift


@cases(lambda case: case.dtype == "float64" and case.has_density)
def test_a_subclass_adds_nothing_to_a_pickle_by_itself(case):
    dist = case.make()
    dist.log_prob(dist.sample(rng=1))
    dist.__class__ = type("Subclass", (case.family,), {})
    assert dist.__getstate__()[0] == 1


def test_the_attributes_of_a_subclass_are_pickled():
    dist = Shifted(2.0, 5.0)
    for twin in (copy.copy(dist), pickle.loads(pickle.dumps(dist))):
        assert (twin.scale, twin.shift) == (2.0, 5.0)
