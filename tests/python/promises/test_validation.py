"""What is refused, and that the message says where and why."""

import itertools
import re

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES
from cases import WISHARTS, cases
from elliptope import constraints

INF, NAN = np.inf, np.nan
UNIT = el.HalfCauchy(1.0)


def refused(message, error=ValueError):
    """The message has these parts, where … stands for anything."""
    return pytest.raises(error, match="(?i)" + ".*".join(map(re.escape, message.split("…"))))


@cases()
def test_an_illegal_parameter_is_named_with_its_first_index_and_value(case):
    for name, array in case.arrays().items():
        special = {"logits": [NAN, INF], "loc": [NAN, INF], "probs": [NAN, INF, -2]}
        if case.family is el.MultivariateStudentT:
            special["df"] = [NAN, -INF, -2, 0]
        illegal = special.get(name, [NAN, INF, -2, 0])
        if name.endswith(("_tril", "_matrix", "latent")) or (
            case.family in WISHARTS and name != "df"
        ):
            continue  # What is wrong with a matrix is not told by one entry.
        index = [n - 1 for n in array.shape[:-1]] + [0] * (array.ndim > 0)
        for number in illegal:
            spoilt = array.copy()
            spoilt[tuple(index)] = spoilt.flat[-1] = number
            with refused(f"{name}{index or ''} is {number}"):
                case.make(**{name: spoilt}, validate_args=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: el.HalfCauchy([1, 1e-50], dtype="float32"), "scale[1] is 1e-50…0.0 in float32"),
        (lambda: el.LKJ(2, 1e39, dtype="float32"), "concentration is 1e39…inf in float32"),
        (lambda: el.Categorical(logits=[0, -1e39], dtype="float32"), "logits[1] is -1e39"),
        (lambda: el.Categorical([1e-50, 0], dtype="float32"), "probs…no category"),
        (lambda: el.Categorical([[1, 1], [0, 0]]), "probs[1]…no category"),
        (lambda: el.Categorical(logits=[[0, 0], [-INF, -INF]]), "logits[1]…no category"),
        (lambda: el.Categorical(1.0), "probs has shape ()"),
        (lambda: el.Categorical([]), "categories is 0"),
        (lambda: el.Categorical(), "exactly one of probs and logits"),
        (lambda: el.Categorical([1], [0]), "exactly one of probs and logits"),
        (lambda: el.Categorical(np.broadcast_to(1.0, 2**31)), "categories is 2147483648"),
        (lambda: el.LKJCholesky(1), "dim is 1"),
        (lambda: el.LKJCholesky(-3), "dim is -3"),
        (lambda: el.LKJCholesky(32_769), "dim is 32769…32768"),
        (lambda: el.LKJCholesky(2**64 + 2), f"dim is {2**64 + 2}"),
        (lambda: el.HalfCauchy(1.0, dtype="float16"), "dtype is float16"),
        (lambda: el.HalfCauchy(1.0, dtype=int), "dtype is int"),
        (lambda: UNIT.sample((2, -1)), "sample_shape is -1"),
        (lambda: UNIT.sample(itertools.count()), "sample_shape has more than 64 axes"),
        (lambda: UNIT.sample(rng=1, start=-1), "start is -1"),
        (lambda: UNIT.sample(2, rng=1, start=2**48 - 1), f"start + draws is {2**48 + 1}"),
        (lambda: UNIT.sample((2**32, 2**32, 2**32)), "start + draws"),
        (lambda: UNIT.sample(rng=-1), "rng is -1"),
        (lambda: UNIT.sample(start=1), "start is 1…SeedSequence"),
        (lambda: UNIT.sample(rng=np.random.default_rng(), start=1), "start is 1…SeedSequence"),
        (lambda: UNIT.sample(rng=np.random.PCG64(), start=1), "start is 1…SeedSequence"),
        (lambda: el.kl_divergence(el.LKJ(2), el.LKJ(3)), "q's event has shape (3, 3)"),
        (lambda: el.kl_divergence(el.Categorical([1]), el.Categorical([1, 1])), "q's event"),
        (lambda: el.kl_divergence(el.HalfCauchy([1, 1]), el.HalfCauchy([1] * 3)), "q has shape"),
        (lambda: el.set_num_threads(0), "n is 0"),
        (lambda: constraints.corr_cholesky.check(np.ones((2, 3))), "value has shape (2, 3)"),
        (lambda: constraints.simplex.check(1.0), "value has shape ()"),
        (lambda: constraints.labels(-1), "categories is -1"),
    ],
)
def test_value_errors(call, message):
    with refused(message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: el.LKJCholesky(3.0), "dim is 3.0"),
        (lambda: el.HalfCauchy(1.0, dtype="real"), "dtype is 'real'"),
        (lambda: el.HalfCauchy(1.0, "float32"), "validate_args is 'float32'"),
        (lambda: el.LKJCov(2, 1.0, 2.5), "scale_prior is 2.5"),
        (lambda: UNIT.sample(1e3), "sample_shape is 1000.0"),
        (lambda: UNIT.sample("3"), "sample_shape is '3'"),
        (lambda: UNIT.sample(None), "sample_shape is None"),
        (lambda: UNIT.sample(rng=1, start=1.0), "start is 1.0"),
        (lambda: UNIT.sample(rng=1.5), "rng is 1.5"),
        (lambda: UNIT.sample(rng=np.random), "rng is <module"),
        (lambda: el.kl_divergence(UNIT, 1.0), "q is of type float"),
        (lambda: el.set_num_threads(2.0), "n is 2.0"),
    ],
)
def test_type_errors(call, message):
    with refused(message, TypeError):
        call()


def test_the_base_class_cannot_be_made():
    with pytest.raises(TypeError, match="base class"):
        el.Distribution()


def test_kl_needs_two_of_one_class():
    with refused("Categorical and OneHotCategorical", NotImplementedError):
        el.kl_divergence(el.Categorical([1]), el.OneHotCategorical([1]))


def test_the_limits_themselves_are_allowed():
    assert np.isfinite(el.LKJCholesky(32_768).entropy())
    assert UNIT.sample(rng=1, start=2**48 - 1) > 0
    assert UNIT.sample(0, rng=1, start=2**48).size == 0


@cases()
def test_a_result_too_large_to_allocate_is_a_memory_error(case):
    with pytest.raises(MemoryError):
        case.make().sample(2**48)


@cases(lambda case: case.has_density)
def test_a_value_of_the_wrong_shape_is_refused(case):
    shapes = [(7, *case.event_shape)] if case.batch_shape else []
    if case.event_shape:
        shapes += [(), *((*case.event_shape[:-1], n) for n in {1, 9} - {case.event_shape[-1]})]
    for shape in shapes:
        with refused("value has shape"):
            case.make(validate_args=False).log_prob(np.ones(shape))


LKJ, VECTORS, LABELS = (el.LKJCholesky, 2), (el.OneHotCategorical, [1, 1]), (el.Categorical, [1, 1])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("family", "value", "message"),
    [
        (LKJ, [[1, 0.5], [0, 0.5]], ", 0, 1] is 0.5…upper factor"),
        (LKJ, [[1, 0.5], [0.5, 1]], ", 0, 1] is 0.5…full matrix"),
        (LKJ, [[1, 1e-44], [0, 1]], ", 0, 1] is…above the diagonal"),
        (LKJ, [[1, 0], [0.5, 0.5]], ", 1] has squared length 0.5…unit length"),
        (LKJ, [[1, 0], [NAN, 1]], ", 1, 0] is NaN"),
        (LKJ, [[1, NAN], [0, 1]], ", 0, 1] is NaN"),
        (LKJ, [[1, 0], [0, INF]], ", 1, 1] is inf"),
        (LKJ, [[1, 0], [0, -1]], ", 1, 1] is -1…positive diagonal"),
        (VECTORS, [1, 1], "] sums to 2"),
        (VECTORS, [1.5, -0.5], ", 1] is -0.5"),
        (VECTORS, [1, NAN], ", 1] is NaN"),
        (LABELS, 2, "] is 2…whole number"),
        (LABELS, 0.5, "] is 0.5"),
        (LABELS, NAN, "] is NaN"),
    ],
)
def test_the_first_value_outside_the_support_is_named(family, value, message, dtype):
    """Among enough values that several threads each find one."""
    el.set_num_threads(7)
    make, argument = family
    dist = make(argument, dtype=dtype)
    values = dist.sample((2, 60_000), rng=1).astype(dtype)
    values[0, 54_321] = values[1] = value
    with refused(f"value[0, 54321{message}"):
        dist.log_prob(values)
    assert dist.support.check(values).sum() == 59_999
    assert make(argument, validate_args=False).log_prob(values).shape == (2, 60_000)


def test_an_index_is_that_of_the_value_and_not_of_the_broadcast_result():
    with refused("value[1, 0] is 5"):
        el.Categorical(np.ones((4, 1, 3, 2))).log_prob([[0], [5]])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [2, 100])
@pytest.mark.parametrize("share", [-1.05, -0.95, 0.95, 1.05])
def test_check_and_log_prob_share_one_tolerance(share, n, dtype):
    total = 1 + share * (1e-5 + 1e-6 * np.sqrt(n))
    factor = np.eye(n)
    factor[-1] = np.sqrt(total / n)
    for dist, value in [
        (el.LKJCholesky(n, dtype=dtype), factor),
        (el.OneHotCategorical(np.ones(n, dtype)), np.full(n, total / n)),
    ]:
        assert dist.support.check(value.astype(dtype)) == (abs(share) < 1)
        if abs(share) < 1:
            assert np.isfinite(dist.log_prob(value.astype(dtype)))
        else:
            with refused("value"):
                dist.log_prob(value.astype(dtype))


@pytest.mark.parametrize("dist", [el.LKJCholesky(60), el.RelaxedOneHotCategorical(9, [1] * 60)])
def test_values_printed_with_six_digits_pass(dist):
    draws = dist.sample(20, rng=1)
    assert np.isfinite(dist.log_prob(draws.round(6))).all()
    assert np.isfinite(dist.log_prob(draws.astype(np.float32))).all()


@pytest.mark.parametrize("eta", [0.1, 0.5, 1, 3])
def test_a_zero_on_the_diagonal_has_no_density(eta):
    for factor in ([[1, 0, 0], [1, 0, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 0], [0, 1, 0]]):
        assert el.LKJCholesky(3, eta).log_prob(factor) == -INF


def test_an_unvalidated_factor_is_read_only_on_its_diagonal():
    dist = el.LKJCholesky(6, 2.0, validate_args=False)
    factors = dist.sample(9, rng=1)
    spoilt = np.where(np.eye(6, dtype=bool), factors, NAN)
    np.testing.assert_array_equal(dist.log_prob(spoilt), dist.log_prob(factors))


def test_scalar_constraints():
    values = [-1, -0.0, 5e-324, 1, 1.5, 2, NAN]
    assert constraints.positive.check(values).tolist() == [0, 0, 1, 1, 1, 1, 0]
    assert constraints.nonnegative.check(values).tolist() == [0, 1, 1, 1, 1, 1, 0]
    assert constraints.labels(2).check(values).tolist() == [0, 1, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("support", "inside", "outside", "reason"),
    [
        (constraints.positive, 1, 0, "value[1] is 0.0: it must be above 0"),
        (constraints.nonnegative, 0, NAN, "value[1] is nan: it must be 0 or above"),
        (constraints.labels(3), 2, 3, "value[1] is 3.0: a label is a whole number"),
        (constraints.real_vector, [1, 2], [1, INF], "value[1, 1] is inf: it must be finite"),
        (constraints.simplex, [1, 0], [2, -1], "value[1, 1] is -1.0"),
        (constraints.log_simplex, [0, -INF], [0, 0], "value[1] has exponentials that sum to 2"),
        (constraints.lower_cholesky, np.eye(2), [[1, 0], [1, 0]], "value[1, 1, 1] is 0.0"),
        (constraints.corr_cholesky, np.eye(2), [[1, 3], [0, 1]], "value[1, 0, 1] is 3.0"),
        (constraints.corr_matrix, np.eye(2), [[1, 0], [0.5, 1]], "value[1, 1, 0] differs from"),
        (constraints.positive_definite, np.eye(2), np.ones((2, 2)), "value[1] is not positive def"),
    ],
)
def test_a_support_says_why_its_first_stranger_is_outside(support, inside, outside, reason):
    assert support.explain([inside, inside]) is None
    assert support.explain([inside, outside, outside]).lower().startswith(reason)
