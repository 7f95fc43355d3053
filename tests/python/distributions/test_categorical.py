"""Categorical and OneHotCategorical against exact arithmetic, and their draws."""

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES, assert_relative, assert_sums, exact
from lkj_checks import assert_binomial
from mpmath import mp

INF = np.inf


@pytest.fixture(autouse=True)
def _precise():
    with mp.workprec(120):
        yield


def hard_rows(given, dtype):
    """Rows of three: dominated, tied, masked, and at both ends of the dtype's range."""
    info, rng = np.finfo(dtype), np.random.default_rng(1)
    huge, tiny, least = map(float, (info.max, info.tiny, info.smallest_subnormal))
    deep = np.log(tiny)
    if given == "probs":
        rows = [
            *([1, 1, 1], [0.2, 0.3, 0.5], [0, 1, 0], [1, 0, 1], [1, 1e-20, 1e-30], [1, 1, tiny]),
            *([huge, huge, huge], [huge, 1, least], [least, least, 3 * least], [least, 0, 1]),
            *([1, 1 - info.eps, 1e-9], [1e20, 1e-30, 1e-25], [3, tiny, 0]),
        ]
        return np.array([*rows, *rng.random((8, 3)) ** 9], dtype)
    rows = [
        *([0, 0, 0], [1e8, 1e8, 1e8], [0, -INF, 0], [-INF, 5, -INF], [0, -40, -45], [1, 0, 1e-9]),
        *([0.3, deep + 1, deep + 3], [0, 1.5 * deep, -INF], [-1e30, 0, -1e4], [least, 0, -tiny]),
        *([huge, huge, 0], [-huge, -huge, -huge], [huge, -huge, 0], [0, -huge, -huge]),
    ]
    return np.array([*rows, *rng.normal(0, 1, (4, 3)), *rng.normal(0, 30, (4, 3))], dtype)


def summable_rows(given, dtype):
    """The hard rows, within the documented limit on sums of log-probabilities."""
    rows, bound = hard_rows(given, dtype), np.finfo(dtype).max / 8
    return rows if given == "probs" else np.where(rows > -INF, rows.clip(-bound, bound), rows)


def log_probs(given, row, repeats=1):
    """The exact ln p of each category in a row that is repeated so many times."""
    logits = [mp.log(exact(x)) if given == "probs" else exact(x) for x in row]
    *others, peak = sorted(logits)
    ln_total = mp.log1p(mp.fsum(mp.exp(x - peak) for x in others)) + mp.log(repeats)
    return [x - peak - ln_total for x in logits]


def entropy_terms(ln_p):
    return [-mp.exp(ln) * ln for ln in ln_p if ln > -INF]


def kl_terms(ln_p, ln_q):
    possible = [(p, q) for p, q in zip(ln_p, ln_q, strict=True) if p > -INF]
    return [mp.exp(p) * term for p, q in possible for term in (p, -q)]


def both_forms(test):
    test = pytest.mark.parametrize("given", ["probs", "logits"])(test)
    return pytest.mark.parametrize("dtype", DTYPES)(test)


MOMENTS = {
    "probs": mp.exp,
    "mean": mp.exp,
    "variance": lambda ln: -mp.exp(ln) * mp.expm1(ln),
    "stddev": lambda ln: mp.sqrt(-mp.exp(ln) * mp.expm1(ln)),
}


@both_forms
@pytest.mark.parametrize("moment", MOMENTS)
def test_moments(library, moment, given, dtype):
    rows = hard_rows(given, dtype)
    truth = [[MOMENTS[moment](ln) for ln in log_probs(given, row)] for row in rows]
    assert_relative(moment, getattr(library.OneHotCategorical(**{given: rows}), moment), truth)


@both_forms
def test_log_prob(library, given, dtype):
    rows = hard_rows(given, dtype)
    terms = [[ln] for row in rows for ln in log_probs(given, row)]
    for family in (library.Categorical, library.OneHotCategorical):
        dist = family(**{given: rows})
        assert_sums("log_prob", dist.log_prob(dist.enumerate_support()).T, terms)
        assert_sums("normalized_logits", dist.normalized_logits, terms)


@both_forms
def test_log_prob_inside_the_simplex(given, dtype):
    rows, point = summable_rows(given, dtype), np.array([0.75, 0.25, 0], dtype)
    terms = [[0.75 * ln[0], 0.25 * ln[1]] for ln in (log_probs(given, row) for row in rows)]
    assert_sums("log_prob", el.OneHotCategorical(**{given: rows}).log_prob(point), terms)


@both_forms
def test_entropy(library, given, dtype):
    rows = hard_rows(given, dtype)
    terms = [entropy_terms(log_probs(given, row)) for row in rows]
    assert_sums("entropy", library.Categorical(**{given: rows}).entropy(), terms)


@both_forms
@pytest.mark.parametrize("other", ["probs", "logits"])
def test_kl(library, given, other, dtype):
    p, q = summable_rows(given, dtype), summable_rows(other, dtype)
    kl = library.kl_divergence(
        library.Categorical(**{given: p[:, None]}), library.Categorical(**{other: q})
    )
    ln_qs = [log_probs(other, row) for row in q]
    assert_sums("KL", kl, [kl_terms(log_probs(given, row), ln_q) for row in p for ln_q in ln_qs])
    assert (kl >= 0).all()
    assert given != other or not np.diag(kl).any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_sums_beyond_the_limit_may_overflow_but_are_never_nan(dtype):
    rows = hard_rows("logits", dtype)
    p, q = el.OneHotCategorical(logits=rows[:, None]), el.OneHotCategorical(logits=rows)
    assert (el.kl_divergence(p, q) >= 0).all()
    assert not el.kl_divergence(q, q).any()
    assert (p.log_prob(q.probs) <= 0).all()


@both_forms
def test_long_rows_lose_no_digits(library, given, dtype):
    repeats, rng = 10_000, np.random.default_rng(2)
    p, q = rng.random((2, 101)).astype(dtype)
    dist, other = (library.OneHotCategorical(**{given: np.tile(row, repeats)}) for row in (p, q))
    ln_p, ln_q = log_probs(given, p, repeats), log_probs(given, q, repeats)
    assert_relative("probs", dist.probs[-101:], [mp.exp(ln) for ln in ln_p])
    assert_sums("entropy", dist.entropy(), [[repeats * t for t in entropy_terms(ln_p)]])
    kl = library.kl_divergence(dist, other)
    assert_sums("KL", kl, [[repeats * term for term in kl_terms(ln_p, ln_q)]])
    assert el.constraints.simplex.check(dist.probs)


@both_forms
def test_log_prob_does_not_depend_on_how_many_are_asked_for(given, dtype):
    rows, labels = hard_rows(given, dtype), np.arange(300)[:, None] % 3
    many = el.Categorical(**{given: rows}).log_prob(labels)
    np.testing.assert_array_equal(el.Categorical(**{given: rows}).log_prob(1), many[1])


@both_forms
def test_prob_is_the_entry_of_probs_before_and_after_there_is_a_table(given, dtype):
    dist = el.Categorical(**{given: hard_rows(given, dtype)}, validate_args=False)
    for label in [0, 1, 2] * 2:
        np.testing.assert_array_equal(dist.prob(label), dist.probs[:, label], strict=True)
        assert not dist.prob(3).any()


@both_forms
def test_every_length_agrees_with_the_formulas_and_with_a_row_alone(given, dtype):
    """Lengths around each way of packing, in batches that end in the middle of a pack."""
    rng, close = np.random.default_rng(5), {"rtol": 200 * np.finfo(dtype).eps}
    for k in [*range(1, 83), 127, 128, 129, 1023, 1024, 1025]:
        rows = rng.uniform(0.1, 3, (2, 37, k)).astype(dtype)
        weights = rows.astype(float) if given == "probs" else np.exp(rows.astype(float))
        p, q = weights / weights.sum(-1, keepdims=True)
        labels = rng.integers(k, size=37)

        def results(rows, labels, k=k):
            dist, other = (el.OneHotCategorical(**{given: own}) for own in rows)
            log_prob = dist.log_prob(np.eye(k, dtype=dtype)[labels])
            return dist.probs, dist.entropy(), el.kl_divergence(dist, other), log_prob

        picked = p[np.arange(37), labels]
        truths = p, -(p * np.log(p)).sum(-1), (p * np.log(p / q)).sum(-1), np.log(picked)
        batch, alone = results(rows, labels), results(rows[:, -1], labels[-1])
        for found, truth, last in zip(batch, truths, alone, strict=True):
            np.testing.assert_allclose(found, truth, **close, atol=close["rtol"] / k)
            np.testing.assert_array_equal(found[-1], last)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("categories", [100, 300_000])
def test_long_rows_of_probabilities_whose_sum_overflows(library, categories, dtype):
    dist = library.Categorical(np.full(categories, np.finfo(dtype).max / 2, dtype))
    assert_relative("probs", dist.probs[-1:], [mp.mpf(1) / categories])
    assert_sums("entropy", dist.entropy(), [[mp.log(categories)]])


@both_forms
@pytest.mark.parametrize("label", [0, 1, 2])
def test_gradients_keep_their_digits_at_hard_rows(label, given, dtype):
    """By one label, by several, and by a one-hot vector. Where p is near 1, 1 − p would cancel."""
    rows, limits = hard_rows(given, dtype), np.finfo(dtype)
    dist, vectors = el.Categorical(**{given: rows}), el.OneHotCategorical(**{given: rows})
    found = [
        dist.log_prob_grad(label)[given],
        dist.log_prob_grad([[label]] * 2)[given] / 2,
        vectors.log_prob_grad(np.eye(3, dtype=dtype)[label])[given],
    ]
    assert not np.isnan(found).any()
    for i, row in enumerate(rows):
        ln_p = log_probs(given, row)[label]
        truth = 0 if ln_p == -INF else -mp.expm1(ln_p)
        if truth and truth < limits.tiny:
            continue
        if truth and given == "probs":
            truth /= exact(row[label])
        if truth < limits.max / 2:
            assert_relative("gradient", np.array([own[i, label] for own in found]), [truth] * 3)


def test_attributes():
    from_logits, from_probs = el.Categorical(logits=[5, 5, -INF]), el.Categorical([2, 2, 0])
    assert from_logits.logits.tolist() == [5, 5, -INF]
    for logits in (from_logits.normalized_logits, from_probs.normalized_logits, from_probs.logits):
        np.testing.assert_allclose(logits, [-np.log(2), -np.log(2), -INF])
    assert from_logits.probs.tolist() == from_probs.probs.tolist() == [0.5, 0.5, 0]
    assert np.isnan([from_probs.mean, from_probs.variance, from_probs.stddev]).all()


def test_the_mode_is_the_first_likeliest_category():
    probs = [[1, 3, 3], [2, 2, 2], [0, 0, 1]]
    assert el.Categorical(probs).mode.tolist() == [1, 0, 2]
    assert el.Categorical(probs).mode.dtype == np.int64
    np.testing.assert_array_equal(el.OneHotCategorical(probs).mode, np.eye(3)[[1, 0, 2]])


def test_enumerate_support_puts_the_categories_first():
    probs = np.ones((4, 2, 3), np.float32)
    labels = el.Categorical(probs).enumerate_support()
    np.testing.assert_array_equal(labels, np.indices((3, 4, 2), np.int64)[0], strict=True)
    vectors = el.OneHotCategorical(probs).enumerate_support()
    np.testing.assert_array_equal(vectors, np.eye(3, dtype=np.float32)[labels], strict=True)


def test_unvalidated_labels_that_are_no_category_are_impossible():
    dist = el.Categorical([0.5, 0.5], validate_args=False)
    for labels in ([-1, 2, 2**32, -(2**63)], [0.5, -1e-300, np.nan, INF, 1e300], [2**64 - 1]):
        assert (dist.log_prob(labels) == -INF).all()


def test_labels_beyond_the_whole_numbers_of_float32_are_kept():
    probs = np.zeros(2**24 + 2, np.float32)
    probs[-1] = 1
    dist = el.Categorical(probs)
    assert dist.mode == 2**24 + 1
    assert dist.log_prob(2**24 + 1) == dist.log_prob([2**24 + 1]) == 0


@both_forms
@pytest.mark.parametrize("categories", [1, 2, 5, 17, 3000])
def test_draws_follow_the_law(sampler, categories, given, dtype):
    rng, n = np.random.default_rng(categories), 300_000
    probs = rng.random((3, categories)) ** 4
    probs[1, : categories // 2] = probs[2, 1:][::-2] = 0
    with np.errstate(divide="ignore"):
        dist = sampler.Categorical(
            **{given: probs if given == "probs" else np.log(probs)}, dtype=dtype
        )
    counts = np.array([np.bincount(row, minlength=categories) for row in dist.sample(n, rng=1).T])
    totals = probs.cumsum(axis=1)
    assert_binomial("a category", counts, n, probs / totals[:, -1:])
    assert_binomial("the distribution function", counts.cumsum(axis=1), n, totals / totals[:, -1:])


@both_forms
def test_draws_from_hard_rows_follow_the_law(sampler, given, dtype):
    rows, n = hard_rows(given, dtype), 20_000
    counts = sampler.OneHotCategorical(**{given: rows}).sample(n, rng=2).sum(axis=0)
    probs = [[float(mp.exp(ln)) for ln in log_probs(given, row)] for row in rows]
    assert_binomial("a category", counts, n, probs)


@both_forms
@pytest.mark.parametrize("categories", [3, 16, 37, 700, 1025, 2048])
def test_tables_never_change_the_labels(categories, given, dtype):
    """One draw of a fresh distribution uses no table, a few use sums, and many use a guide too."""
    rng = np.random.default_rng(3)
    rows = rng.random((20, categories)) ** 8
    rows[:10] = rng.integers(1, 3, (10, categories))
    rows[:, 1:][rng.random((20, categories - 1)) < 0.3] = 0 if given == "probs" else -INF

    def fresh():
        return el.Categorical(**{given: rows}, dtype=dtype)

    guided = fresh().sample(max(5000, 20 * categories), rng=4)
    for start in range(0, 5000, 250):
        np.testing.assert_array_equal(fresh().sample(250, rng=4, start=start), guided[start:][:250])
    for start in range(100):
        np.testing.assert_array_equal(fresh().sample(rng=4, start=start), guided[start])


SIZES = [1, 2, 7, 31, 62, 63, 64, 65, 200, 2500]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", SIZES)
def test_one_hot_vectors_score_as_their_labels_do(k, dtype):
    rng = np.random.default_rng(k)
    probs = rng.uniform(0.1, 1, k).astype(dtype)
    # Alternating ends put as many ones close together as there can be.
    labels = np.concatenate([np.tile([k - 1, 0], 70), rng.integers(k, size=1200)])
    vectors, dist = np.eye(k, dtype=dtype)[labels], el.OneHotCategorical(probs)
    expected = el.Categorical(probs).log_prob(labels)
    np.testing.assert_array_equal(dist.log_prob(vectors), expected)
    np.testing.assert_array_equal(dist.log_prob(vectors[::3]), expected[::3])


@pytest.mark.parametrize("k", SIZES[1:])
@pytest.mark.parametrize("row", [0, 9, 1198])
def test_a_one_that_strays_into_the_next_vector_is_refused(k, row):
    vectors, dist = np.zeros((1200, k)), el.OneHotCategorical(np.ones(k))
    vectors[:, -1] = 1
    vectors[row, -1], vectors[row + 1, 0] = 0, 1
    with pytest.raises(ValueError, match=rf"value\[{row}\] sums to 0"):
        dist.log_prob(vectors)
    vectors[row] = 1
    with pytest.raises(ValueError, match=rf"value\[{row}\] sums to {k}"):
        dist.log_prob(vectors)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [4, 300])
@pytest.mark.parametrize("copies", [1, 50], ids=["one pair", "all pairs"])
@pytest.mark.parametrize("peak", [0.0, 0.5], ids=["mask in range", "gap out of range"])
def test_masks_of_the_most_negative_number_do_not_overflow(dtype, count, copies, peak):
    huge = float(np.finfo(dtype).max)
    logits = np.tile(np.repeat([peak * huge, -huge], count // 2), (copies, 1))
    q = el.OneHotCategorical(logits=logits, dtype=dtype)
    uniform = np.full((copies, 1, count), 1 / count, dtype)
    expected = np.full((copies, copies), (1 + peak) / 2 * huge)
    tolerance = 50 * np.finfo(dtype).eps
    for p in [{"probs": uniform}, {"logits": uniform}]:
        divergence = el.kl_divergence(el.OneHotCategorical(**p, dtype=dtype), q)
        np.testing.assert_allclose(divergence, expected, rtol=tolerance)
    np.testing.assert_allclose(q.log_prob(uniform), -expected, rtol=tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [3, 7, 100])
def test_a_divergence_of_just_the_largest_number_is_finite(dtype, count):
    huge = float(np.finfo(dtype).max)
    p = el.Categorical([0] + [1] * count, dtype=dtype)
    q = el.Categorical(logits=[0] + [-huge] * count, dtype=dtype)
    assert el.kl_divergence(p, q) == pytest.approx(huge, rel=100 * float(np.finfo(dtype).eps))
