"""Shapes, broadcasting and dtypes, for every distribution."""

import elliptope as el
import numpy as np
import pytest
from cases import (
    CASES,
    RELAXED,
    SCALE_LAWS,
    WISHARTS,
    assert_same,
    assert_same_distribution,
    cases,
    statistics,
)


def assert_result(result, shape, dtype):
    assert isinstance(result, np.ndarray if shape else np.generic)
    assert (result.shape, result.dtype) == (shape, dtype)


def test_the_table_has_every_class_alone_and_in_a_batch():
    exported = [getattr(el, name) for name in el.__all__]
    classes = {c for c in exported if isinstance(c, type) and issubclass(c, el.Distribution)}
    expected = {(c, batch) for c in classes - {el.Distribution} for batch in (False, True)}
    assert {(case.family, bool(case.batch_shape)) for case in CASES} == expected


@cases()
def test_attributes(case):
    dist = case.make()
    assert isinstance(dist, el.Distribution)
    assert (dist.batch_shape, dist.event_shape) == (case.batch_shape, case.event_shape)
    assert dist.dtype == case.dtype
    assert dist.has_rsample == (case.family in (*SCALE_LAWS, *RELAXED))


@cases(lambda case: case.has_density)
def test_draws_and_densities_have_the_sample_shape_first(case):
    dist = case.make()
    for asked, shape in [
        ((), ()),
        (4, (4,)),
        (np.uint8(1), (1,)),
        ((2, 1, 3), (2, 1, 3)),
        ([2, np.int64(3)], (2, 3)),
        (0, (0,)),
        ((3, 0, 2), (3, 0, 2)),
    ]:
        draws, outer = dist.sample(asked, rng=1), shape + case.batch_shape
        assert_result(draws, outer + case.event_shape, case.draw_dtype)
        assert_result(dist.log_prob(draws), outer, case.dtype)
        assert_result(dist.prob(draws), outer, case.dtype)
        assert_result(dist.support.check(draws), outer, bool)
        assert dist.support.check(draws).all()
        np.testing.assert_allclose(dist.prob(draws), np.exp(dist.log_prob(draws)), rtol=1e-5)


@cases(lambda case: case.has_entropy)
def test_statistics_have_the_batch_shape(case):
    dist, shape = case.make(), case.batch_shape + case.event_shape
    for moment in (dist.mean, dist.variance, dist.stddev):
        assert_result(moment, shape, case.dtype)
    assert_result(dist.mode, shape, case.draw_dtype)
    assert_result(dist.entropy(), case.batch_shape, case.dtype)
    if case.has_kl:
        assert_result(el.kl_divergence(dist, dist), case.batch_shape, case.dtype)
        assert not el.kl_divergence(dist, dist).any()
    else:
        with pytest.raises(NotImplementedError, match="closed form"):
            el.kl_divergence(dist, dist)


@cases(lambda case: not case.has_entropy)
def test_what_has_no_closed_form_says_so(case):
    dist = case.make()
    asks = [lambda: dist.variance, lambda: el.kl_divergence(dist, dist)]
    if case.family is el.ExpRelaxedCategorical:
        assert_result(dist.entropy(), case.batch_shape, case.dtype)
    else:
        asks.append(dist.entropy)
    for ask in asks:
        with pytest.raises(NotImplementedError, match="closed form"):
            ask()


@cases()
def test_rsample_is_sample_or_says_that_there_is_none(case):
    dist = case.make()
    if dist.has_rsample:
        assert_same(dist.rsample(3, rng=1, start=2), dist.sample(3, rng=1, start=2))
    else:
        with pytest.raises(NotImplementedError, match="rsample"):
            dist.rsample()


def element(case, index):
    """One distribution of a batch."""
    own = {}
    for name, array in case.arrays().items():
        per_entry = name in ("probs", "logits") or (name in ("loc", "scale") and case.event_shape)
        is_matrix = name.endswith(("_tril", "_matrix")) or (
            name == "scale" and case.family in WISHARTS
        )
        rank = 2 if is_matrix else int(bool(per_entry))
        shape = case.batch_shape + array.shape[array.ndim - rank :]
        own[name] = np.broadcast_to(array, shape)[index]
    return case.make(**own)


@cases(lambda case: case.has_density and case.batch_shape)
def test_a_batch_is_its_elements(case):
    dist = case.make()
    values = element(case, (0, 0)).sample((4, 2, 1), rng=1)
    densities = dist.log_prob(values)
    for i, j in np.ndindex(case.batch_shape):
        single = element(case, (i, j))
        assert_same(densities[:, i, j], single.log_prob(values[:, i, 0]))
        if case.has_entropy:
            for whole, part in zip(statistics(case, dist), statistics(case, single), strict=True):
                assert_same(whole[i, j], part)
        if case.has_kl and case.family is not el.HalfStudentT:
            kl = el.kl_divergence(dist, single)[1, 2], el.kl_divergence(single, dist)[1, 2]
            last = element(case, (1, 2))
            assert kl == (el.kl_divergence(last, single), el.kl_divergence(single, last))


@cases()
def test_broadcast_parameters_act_as_their_copies(case):
    for name, array in case.arrays().items():
        repeated = np.broadcast_to(array, (4, *(1,) * (3 - array.ndim), *array.shape))
        dists = (case.make(**{name: held}) for held in (repeated, repeated.copy()))
        assert_same_distribution(case, *dists)


@cases(lambda case: case.has_density and case.batch_shape)
def test_an_empty_batch_gives_empty_arrays(case):
    name, array = next(iter(case.arrays().items()))
    dist = case.make(**{name: array[:0]})
    draws = dist.sample(4)
    assert_result(draws, (4, 0, 3, *case.event_shape), case.draw_dtype)
    assert_result(dist.log_prob(draws), (4, 0, 3), case.dtype)
    if case.has_entropy:
        assert not any(statistic.size for statistic in statistics(case, dist))


@cases(lambda case: case.has_density)
def test_the_dtype_keyword_rounds_the_parameters_once(case):
    wide = {name: np.array(value) * 1.1 for name, value in case.parameters.items()}
    rounded = {name: array.astype(case.dtype) for name, array in wide.items()}
    for dtype in (case.dtype, np.dtype(case.dtype), np.dtype(case.dtype).type):
        assert_same_distribution(case, case.make(**wide, dtype=dtype), case.make(**rounded))


SINGLE = np.ones(2, np.float32)


@pytest.mark.parametrize(
    ("dist", "dtype"),
    [
        (el.HalfCauchy(1.0), "float64"),
        (el.HalfCauchy([1, 2]), "float64"),
        (el.HalfCauchy(np.float32(1)), "float32"),
        (el.HalfCauchy(np.float16(1)), "float64"),
        (el.HalfCauchy(SINGLE.astype(">f4")), "float32"),
        (el.HalfCauchy(SINGLE, dtype=float), "float64"),
        (el.RelaxedOneHotCategorical(0.5, SINGLE), "float32"),
        (el.RelaxedOneHotCategorical(np.ones(1), SINGLE), "float64"),
        (el.LKJCov(2, 1.5, el.HalfCauchy(SINGLE)), "float32"),
        (el.LKJCov(2, SINGLE, el.HalfCauchy(np.ones(2))), "float64"),
    ],
    ids=repr,
)
def test_the_dtype_is_float32_only_if_the_array_parameters_are(dist, dtype):
    assert dist.dtype == dist.sample().dtype == dtype


@cases(lambda case: case.has_density and case.dtype == "float32")
def test_float64_values_give_float64_and_are_not_narrowed(case):
    narrow, wide = case.make(), case.make(dtype="float64")
    values = wide.sample(6, rng=1).astype(np.float64)
    assert_same(narrow.log_prob(values), wide.log_prob(values))
    values = narrow.sample(6, rng=1).astype(np.float32)
    assert_same(wide.log_prob(values), wide.log_prob(values.astype(np.float64)))
    if case.has_kl:
        assert_same(el.kl_divergence(narrow, wide), el.kl_divergence(wide, wide))


@pytest.mark.parametrize(
    ("method", "value"),
    [("log_prob", 1e200), ("icdf", 1 - 1e-12), ("sf", 2**70), ("sf", np.array([2**62 + 1]))],
)
def test_numbers_without_a_float_dtype_give_float32_but_are_not_narrowed(method, value):
    narrow, wide = (getattr(el.HalfCauchy(2.0, dtype=t), method) for t in ("float32", "float64"))
    assert_same(narrow(value), wide(value).astype(np.float32))
