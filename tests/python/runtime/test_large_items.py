"""One large matrix or one very long row, which threads share, gives what one thread does."""

import elliptope as el
import numpy as np
import pytest
from lkj_forms import build, each_dtype, each_form
from numpy.testing import assert_allclose, assert_array_equal

DIM, CATEGORIES = 531, 600_011


def on_any_threads(results):
    found = []
    for threads in (1, 2, 7):
        el.set_num_threads(threads)
        found.append(results())
    for other in found[1:]:
        for own, expected in zip(other, found[0], strict=True):
            assert_array_equal(own, expected)
    return found[0]


@each_form
@each_dtype
@pytest.mark.parametrize("draws", [1, 3])
def test_matrices(form, dtype, draws):
    dist = build(form, DIM, 2.0 * DIM, dtype=dtype)

    def results():
        value = dist.sample(draws, rng=1)
        return value, dist.log_prob(value), *dist.log_prob_grad(value).values()

    assert all(np.isfinite(result).all() for result in on_any_threads(results))


@each_dtype
@pytest.mark.parametrize("law", [el.Wishart, el.InverseWishart, el.WishartCorrelation])
def test_wishart_matrices(law, dtype):
    dist = law(3.0 * DIM, el.LKJ(DIM, DIM, dtype=dtype).sample(rng=1))

    def results():
        value = dist.sample(rng=1)
        forms = dist.sample_quadratic_form(np.ones(DIM, dtype), rng=1)
        scores = [] if law is el.WishartCorrelation else [dist.log_prob(value)]
        return value, dist.sample_cholesky(2, rng=1), forms, *scores

    assert all(np.isfinite(result).all() for result in on_any_threads(results))


@pytest.mark.parametrize("dim", [2, 7, 8, 9, 16, 17, 31, 32, 33, 65, 129, 290, DIM])
def test_products_determinants_and_inverses_agree_with_numpy(dim):
    el.set_num_threads(3)
    eta, factor = dim + 1.0, el.LKJCholesky(dim, dim + 1.0).sample(rng=2)
    dist = el.LKJ(dim, eta)
    matrix = dist.sample(rng=2)
    assert_allclose(matrix, factor @ factor.T, atol=1e-14)
    drop = dist.log_prob(matrix) - dist.log_prob(np.eye(dim))
    assert_allclose(drop, dim * np.linalg.slogdet(matrix)[1], rtol=1e-11)
    assert_allclose(dist.log_prob_grad(matrix)["value"] / dim, np.linalg.inv(matrix), atol=1e-12)


@each_dtype
def test_split_covariance(dtype):
    cov = build(el.LKJCov, DIM, dtype=dtype).sample(rng=3)
    sigma, corr = on_any_threads(lambda: el.split_covariance(cov))
    assert_allclose(corr * np.outer(sigma, sigma), cov, rtol=8 * np.finfo(dtype).eps)


@each_dtype
@pytest.mark.parametrize("dim", [8, 9, 16, 17, 35, DIM])
@pytest.mark.parametrize("form", [el.LKJ, el.LKJCholesky])
def test_one_stray_entry_is_found_wherever_it_is(form, dim, dtype):
    el.set_num_threads(3)
    dist, value = form(dim, dtype=dtype), np.eye(dim, dtype=dtype)
    places = range(dim) if dim < DIM else [0, 15, 16, 300, DIM - 4, DIM - 1]
    assert dist.support.check(value)
    for i in places:
        for j in places:
            value[i, j] += 0.25
            assert not dist.support.check(value), (i, j)
            value[i, j] -= 0.25


@each_dtype
@pytest.mark.parametrize("given", ["probs", "logits"])
def test_rows(given, dtype):
    rows = np.random.default_rng(4).uniform(0.1, 3, (2, CATEGORIES)).astype(dtype)
    rows[0, -1] = 9

    def results():
        p, q = (el.Categorical(**{given: row}) for row in rows)
        return p.sample(rng=5), p.mode, p.log_prob(7), p.entropy(), el.kl_divergence(p, q)

    label, mode, *numbers = on_any_threads(results)
    weights = rows.astype(float) if given == "probs" else np.exp(rows.astype(float))
    p, q = weights / weights.sum(-1, keepdims=True)
    assert label == el.Categorical(**{given: rows[0]}).sample(2, rng=5)[0]
    assert mode == CATEGORIES - 1
    truths = np.log(p[7]), -p @ np.log(p), p @ np.log(p / q)
    assert_allclose(numbers, truths, rtol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("place", [0, CATEGORIES // 2, CATEGORIES - 1])
def test_a_bad_parameter_of_a_long_row_is_named(place):
    el.set_num_threads(3)
    probs = np.ones(CATEGORIES)
    probs[place] = -1
    with pytest.raises(ValueError, match=rf"probs\[{place}\] is -1"):
        el.Categorical(probs)


@each_dtype
@pytest.mark.parametrize("dim", [5, 13, 31, 63])
@pytest.mark.parametrize("change", [0.25, -2.0, np.nan, np.inf])
def test_one_stray_entry_is_found_among_many_factors(dim, change, dtype):
    dist = el.LKJCholesky(dim, dtype=dtype)
    for i, j in [(0, 0), (0, dim - 1), (dim - 2, dim - 1), (dim - 1, 0), (dim - 1, dim - 1)]:
        factors = np.tile(np.eye(dim, dtype=dtype), (40, 1, 1))
        factors[21, i, j] += change
        with pytest.raises(ValueError, match=rf"value\[21, {i}\b"):
            dist.log_prob(factors)
