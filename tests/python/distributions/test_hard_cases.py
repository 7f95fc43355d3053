"""Inputs that other libraries get wrong. The expected numbers were computed with mpmath."""

import numpy as np
import pytest
from accuracy import DTYPES, TOLERANCE
from elliptope import Categorical, HalfCauchy
from elliptope import LKJCholesky as Factor
from elliptope import OneHotCategorical as OneHot
from lkj_checks import assert_binomial

F32, F64 = DTYPES
INF, NAN = np.inf, np.nan
I2, I3 = np.eye(2), np.eye(3)

ANSWERS = [
    (Factor, {"dim": 2, "concentration": 1}, F64, "log_prob", I2, -0.6931471805599453),
    (Factor, {"dim": 2, "concentration": 10}, F64, "log_prob", I2, 0.5664327963975939),
    (Factor, {"dim": 3, "concentration": 1}, F64, "log_prob", I3, -1.596312591138855),
    (Factor, {"dim": 3, "concentration": 1e6}, F32, "log_prob", I3, 19.006171133172312),
    (Factor, {"dim": 3, "concentration": 1e15}, F64, "log_prob", I3, 50.091069763591925),
    (Factor, {"dim": 3, "concentration": 1e-08}, F32, "log_prob", I3, -20.71014050786569),
    (Factor, {"dim": 3, "concentration": 1e-30}, F64, "log_prob", I3, -71.36701256152017),
    (Factor, {"dim": 2, "concentration": 1}, F64, "log_prob", [[1, 0], [1, 0]], -INF),
    (Factor, {"dim": 2, "concentration": 0.5}, F64, "mode", None, [[NAN, NAN], [NAN, NAN]]),
    (HalfCauchy, {"scale": 1}, F64, "log_prob", 1e200, -921.4856199029077),
    (HalfCauchy, {"scale": 1e-300}, F64, "log_prob", 1e10, -737.278812463384),
    (HalfCauchy, {"scale": 1}, F32, "log_prob", 1e20, -92.55498646513304),
    (HalfCauchy, {"scale": 5e-324}, F64, "log_prob", 0, 743.9884892160918),
    (HalfCauchy, {"scale": 1}, F64, "cdf", 1e-20, 6.366197723675813e-21),
    (HalfCauchy, {"scale": 1}, F32, "cdf", 1e-08, 6.366197684985431e-09),
    (HalfCauchy, {"scale": 1}, F64, "sf", 1e16, 6.366197723675814e-17),
    (HalfCauchy, {"scale": 1}, F64, "icdf", 1e-20, 1.5707963267948965e-20),
    (HalfCauchy, {"scale": 1}, F64, "icdf", 0.9999999999999999, 5734161139222659.0),
    (HalfCauchy, {"scale": 1}, F32, "icdf", 0.9999999403953552, 10680707.430881713),
    (HalfCauchy, {"scale": 1}, F32, "icdf", 1, INF),
    (HalfCauchy, {"scale": 1}, F64, "icdf", 1.5, NAN),
    (HalfCauchy, {"scale": 1}, F64, "cdf", -1, 0),
    (HalfCauchy, {"scale": 1}, F64, "log_prob", -1, -INF),
    (OneHot, {"logits": [1e8, 1e8]}, F32, "log_prob", [0, 1], -0.6931471805599453),
    (OneHot, {"probs": [0, 1]}, F32, "log_prob", [1, 0], -INF),
    (OneHot, {"probs": [1e-20, 1]}, F64, "log_prob", [1, 0], -46.051701859880914),
    (OneHot, {"probs": [1, 0, 1]}, F64, "log_prob", [0, 0, 1], -0.6931471805599453),
    (OneHot, {"logits": [0, 0, -INF]}, F64, "entropy", None, 0.6931471805599453),
    (OneHot, {"logits": [0, 0]}, F32, "kl_divergence", {"logits": [0, -200]}, 99.30685281944005),
]
#: Without a value, the parameters are at fault.
REFUSALS = [
    (Factor, {"dim": 2, "concentration": 1}, [[1, 0.6], [0, 0.8]]),
    (Factor, {"dim": 2, "concentration": 1}, [[0.2, 0], [0.2, 0.4]]),
    (Factor, {"dim": 1}, None),
    (Factor, {"dim": 3, "concentration": 0}, None),
    (Factor, {"dim": 3, "concentration": NAN}, None),
    (Factor, {"dim": 70000}, None),
    (HalfCauchy, {"scale": 0}, None),
    (OneHot, {"probs": [0.2, 0.3, 0.5]}, [0, 0, 0]),
    (Categorical, {"probs": [0.2, 0.3, 0.5]}, 1.7),
    (Categorical, {"probs": [0.2, 0.3, 0.5]}, -1),
    (OneHot, {"probs": [-1, -3]}, None),
    (OneHot, {"probs": [0, 0]}, None),
    (OneHot, {"logits": [-INF, -INF]}, None),
    (OneHot, {"logits": [NAN, 1]}, None),
    (OneHot, {}, None),
    (OneHot, {"probs": [1], "logits": [0]}, None),
]


@pytest.mark.parametrize(("family", "parameters", "dtype", "method", "value", "expected"), ANSWERS)
def test_answers(library, family, parameters, dtype, method, value, expected):
    family = getattr(library, family.__name__)
    dist = family(**parameters, dtype=dtype)
    if method == "kl_divergence":
        result = library.kl_divergence(dist, family(**value, dtype=dtype))
    elif value is None:
        result = dist.entropy() if method == "entropy" else getattr(dist, method)
    else:
        result = getattr(dist, method)(np.array(value, dtype))
    assert result.dtype == dtype
    tolerance = 4 * np.finfo(dtype).eps if method in ("cdf", "sf", "icdf") else TOLERANCE[dtype]
    np.testing.assert_allclose(result, expected, rtol=tolerance)


@pytest.mark.parametrize(("family", "parameters", "value"), REFUSALS)
def test_refusals(family, parameters, value):
    if value is None:
        with pytest.raises(ValueError, match=r"^(dim|concentration|scale|probs|logits|give)"):
            family(**parameters)
    else:
        with pytest.raises(ValueError, match=r"^value"):
            family(**parameters).log_prob(value)


def test_every_correlation_has_the_same_variance():
    factors = Factor(4, 2.0).sample(100_000, rng=1)
    variances = (factors @ factors.swapaxes(1, 2)).var(axis=0)[np.tril_indices(4, -1)]
    # The standard error is 0.0005.
    np.testing.assert_allclose(variances, 1 / 7, atol=0.003)


def test_a_small_diagonal_entry_is_not_stuck_at_a_clamp(sampler):
    logs = np.log(sampler.LKJCholesky(3, 0.01).sample(100_000, rng=1)[:, 2, 2])
    # −ln L₂₂ is exponential with mean 1/2η, so the standard error is 0.16.
    assert logs.mean() == pytest.approx(-50, abs=1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gamma_variates_that_underflow_give_no_nan(sampler, dtype):
    dist = sampler.LKJCholesky(3, 0.001, dtype=dtype)
    factors = dist.sample(100_000, rng=1)
    assert dist.support.check(factors).all()
    assert np.isfinite(dist.log_prob(factors)).all()


@pytest.mark.parametrize(
    ("given", "first", "other", "weight"),
    [("logits", 0, -18, np.exp(-18)), ("probs", 1, 2e-8, 2e-8)],
)
def test_a_long_rare_tail_is_drawn_at_its_rate_in_float32(sampler, given, first, other, weight):
    dist = sampler.Categorical(**{given: [first] + [other] * 50_000}, dtype=F32)
    labels, tail = dist.sample(1_000_000, rng=1), 50_000 * weight
    assert_binomial("the tail", np.count_nonzero(labels), len(labels), tail / (1 + tail))
    assert_binomial("its far half", np.sum(labels > 25_000), np.count_nonzero(labels), 0.5)
    assert np.isfinite(OneHot(dist.probs).log_prob(dist.probs))


def test_huge_equal_logits_are_drawn_equally_often():
    labels = Categorical(logits=[1e8, 1e8], dtype=F32).sample(100_000, rng=1)
    assert_binomial("the second category", labels.sum(), len(labels), 0.5)
