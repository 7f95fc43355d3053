"""Any shape, stride, dtype and number gives a right answer or a clear exception.

A panic is a BaseException that nothing here catches.
"""

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES, TOLERANCE
from cases import CASES, COVARIANCES, LKJ_FORMS, WISHARTS, assert_same, lost_noise
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import special

dtypes = st.sampled_from(DTYPES)
SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
PAIRS_OF_SHAPES = hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0)


@st.composite
def layouts(draw, array):
    """The same numbers, with the axes stored in any order, direction and spacing."""
    order = draw(st.permutations(range(array.ndim)))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in order]
    room = np.zeros(
        [array.shape[a] * abs(n) for a, n in zip(order, steps, strict=True)], array.dtype
    )
    view = room[(*(slice(None, None, n) for n in steps), ...)].transpose(np.argsort(order))
    view[...] = array
    return view


def positives(dtype):
    width = np.finfo(dtype).bits
    return st.floats(0, exclude_min=True, allow_infinity=False, width=width)


def assert_close(actual, expected, dtype, size=1):
    assert np.shape(actual) == np.shape(expected)
    tolerance = TOLERANCE[dtype]
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=size * tolerance)


@given(st.data(), dtypes, PAIRS_OF_SHAPES)
def test_half_cauchy_broadcasts_any_numbers(data, dtype, shapes):
    s, x = (data.draw(hnp.arrays(dtype, n, elements=positives(dtype))) for n in shapes.input_shapes)
    dist, value = el.HalfCauchy(data.draw(layouts(s))), data.draw(layouts(x))
    ln_s, ln_x = np.log(s, dtype=float), np.log(x, dtype=float)
    expected = np.log(2 / np.pi) - ln_s - np.logaddexp(0, 2 * (ln_x - ln_s))
    assert_close(dist.log_prob(value), expected, dtype, size=10)
    assert_close(dist.cdf(value), np.arctan2(x, s, dtype=float) * 2 / np.pi, dtype)


@given(st.data(), dtypes, PAIRS_OF_SHAPES, st.integers(1, 35))
def test_categoricals_broadcast_any_rows(data, dtype, shapes, count):
    (batch, outer), rng = shapes.input_shapes, np.random.default_rng(data.draw(st.integers(0)))
    logits = rng.normal(0, 20, (*batch, count)).astype(dtype)
    labels = np.asarray(rng.integers(count, size=outer))
    vectors, held = np.eye(count, dtype=dtype)[labels], data.draw(layouts(logits))
    expected = (special.log_softmax(logits.astype(float), axis=-1) * vectors).sum(axis=-1)
    assert_close(el.Categorical(logits=held).log_prob(data.draw(layouts(labels))), expected, dtype)
    one_hot = el.OneHotCategorical(logits=held)
    assert_close(one_hot.log_prob(data.draw(layouts(vectors))), expected, dtype)


@given(st.data(), dtypes, PAIRS_OF_SHAPES, st.integers(2, 20))
def test_lkj_broadcasts_any_factors(data, dtype, shapes, dim):
    batch, outer = shapes.input_shapes
    eta = data.draw(hnp.arrays(dtype, batch, elements=st.floats(0.125, 64, width=32)))
    factors = el.LKJCholesky(dim, dtype=dtype).sample(outer, rng=data.draw(st.integers(0)))
    k = np.arange(1, dim)
    b = eta[..., None] + (dim - 1 - k) / 2
    constants = special.gammaln(b + k / 2) - special.gammaln(b) - k / 2 * np.log(np.pi)
    logs = np.log(np.einsum("...kk->...k", factors)[..., 1:], dtype=float)
    actual = el.LKJCholesky(dim, data.draw(layouts(eta))).log_prob(data.draw(layouts(factors)))
    assert_close(actual, ((2 * b - 2) * logs + constants).sum(axis=-1), dtype, size=dim**2)


def made_legal(case, name, numbers, ordinary):
    """Positive numbers, fitted to a parameter that has further rules."""
    if name == "latent":
        return ordinary
    if name == "scale_tril":
        return ordinary * np.minimum(numbers[..., :1], np.finfo(case.dtype).max / 64)
    if name == "df" and "covariance_matrix" in case.parameters:
        return np.maximum(2 + numbers, np.nextafter(numbers.dtype.type(2), numbers.dtype.type(3)))
    if case.family not in WISHARTS and not name.endswith("_matrix"):
        return numbers
    if name == "df":
        lowest = numbers.dtype.type(case.event_shape[0] - 1)
        least = max(np.nextafter(lowest, lowest + lowest), numbers.dtype.type(1e-30))
        return np.maximum(lowest + numbers, least)
    if name == "center":
        return ordinary
    sigma = np.exp2(np.floor(np.log2(numbers[..., 0]) / 2.5))
    return ordinary * sigma[..., None] * sigma[..., None, :]


@st.composite
def legal_distributions(draw):
    """A case of the table, with any legal numbers for its parameters and any size of matrix."""
    case = draw(st.sampled_from(CASES))
    finite = st.floats(allow_nan=False, allow_infinity=False, width=np.finfo(case.dtype).bits)
    arguments = {}
    for name, array in case.arrays().items():
        elements = finite if name in ("logits", "loc") else positives(case.dtype)
        numbers = draw(hnp.arrays(case.dtype, array.shape, elements=elements))
        arguments[name] = made_legal(case, name, numbers, array)
        if name in ("probs", "logits") and draw(st.booleans()):
            arguments[name][..., draw(st.integers(-1, 1))] = 0 if name == "probs" else -np.inf
    if case.family in LKJ_FORMS and not np.ndim(arguments.get("scale")):
        arguments["dim"] = draw(st.integers(2, 70))
    return case, case.make(**arguments)


@settings(max_examples=400)
@given(legal_distributions(), st.integers(0, 2**64), st.integers(0, 2**48 - 20))
def test_any_legal_parameters_give_draws_in_the_support(made, seed, start):
    case, dist = made
    draws = dist.sample(20, rng=seed, start=start)
    assert_same(dist.sample(3, rng=seed, start=start + 17), draws[17:])
    assert dist.support.check(draws).all()
    if refusal := lost_noise(dist, draws):
        with pytest.raises(ValueError, match=refusal):
            dist.log_prob(draws)
    elif case.family is el.LogNormal:
        # Otherwise rounding a draw may move it by more deviations than the dtype can square.
        is_resolved = abs(dist.loc) / 1e15 + 1e-12 < dist.scale
        assert np.isfinite(dist.log_prob(draws)[:, is_resolved]).all()
    elif case.has_density and case.family in WISHARTS:
        # A draw that was clamped to the dtype's range has a log-density of up to −2000 df.
        is_in_range = dist.df < np.finfo(case.dtype).max / 2000
        assert np.isfinite(dist.log_prob(draws))[
            :, np.broadcast_to(is_in_range, dist.batch_shape)
        ].all()
    elif case.has_density and case.family is not el.RelaxedOneHotCategorical:
        assert np.isfinite(dist.log_prob(draws)).all()


@settings(max_examples=200)
@given(legal_distributions())
def test_any_legal_parameters_give_statistics_without_nan(made):
    case, dist = made
    if case.has_entropy:
        assert not np.isnan(dist.entropy()).any()
        may_lack_moments = (el.Categorical, el.InverseWishart, el.MultivariateStudentT)
        if case.family not in (*may_lack_moments, *COVARIANCES):
            assert not np.isnan([dist.mean, dist.variance, dist.stddev]).any()
    if case.has_kl:
        assert not el.kl_divergence(dist, dist).any()
    if hasattr(dist, "probs"):
        assert_close(dist.probs.sum(axis=-1), np.ones(dist.probs.shape[:-1]), case.dtype)
        assert not np.isnan(dist.normalized_logits).any()


ANY_ARRAY = hnp.arrays(hnp.scalar_dtypes() | hnp.floating_dtypes(), SHAPES)
ANYTHING = ANY_ARRAY | st.recursive(
    st.none() | st.integers() | st.floats() | st.complex_numbers() | st.text(max_size=2),
    lambda items: st.lists(items, max_size=3),
    max_leaves=6,
)


def answer_or_refusal(call, *names):
    try:
        return call()
    except (TypeError, ValueError) as error:
        if not any(name in str(error) for name in names):
            pytest.fail(f"{error!r} names none of {names}")
        return None


@settings(max_examples=200)
@given(st.data(), st.sampled_from(CASES), ANYTHING)
def test_any_object_as_a_parameter(data, case, anything):
    name = data.draw(st.sampled_from(list(case.parameters)))
    names = (*case.parameters, "categories", "exactly one")
    if dist := answer_or_refusal(lambda: case.make(**{name: anything}), *names):
        assert not np.isnan(dist.sample(2, rng=1)).any()


@settings(max_examples=400)
@given(st.data(), st.sampled_from([case for case in CASES if case.has_density]), st.booleans())
def test_any_object_as_a_value(data, case, validate):
    dist = case.make(validate_args=validate)
    spoilt = dist.sample(2, rng=1).astype(case.dtype)
    spoilt.flat[data.draw(st.integers(0, spoilt.size - 1))] = data.draw(st.floats(width=32))
    value = data.draw(st.just(spoilt) | ANYTHING)
    densities = answer_or_refusal(lambda: dist.log_prob(value), "value")
    inside = answer_or_refusal(lambda: dist.support.check(value), "value")
    if value is spoilt and validate and densities is not None:
        assert not np.isfinite(densities[~inside]).any()
        assert not np.isnan(densities[inside]).any()


@given(st.sampled_from(CASES), st.sampled_from(["rng", "start", "out"]), ANYTHING)
def test_any_object_as_an_option(case, name, anything):
    answer_or_refusal(lambda: case.make().sample(2, **{"rng": 1, name: anything}), name)
