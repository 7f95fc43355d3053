"""sample_quadratic_form, against the draws that it does not store."""

import elliptope as el
import numpy as np
import pytest
from lkj_forms import as_matrix, build, diagonal, each_dtype, each_form
from numpy.testing import assert_array_equal


@each_form
@each_dtype
@pytest.mark.parametrize("dim", [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 63, 64, 65, 200, 333])
def test_forms_are_those_of_the_stored_draws(form, dtype, dim):
    scale = np.random.default_rng(1).uniform(0.5, 2.0, (2, dim))
    dist, n = build(form, dim, [0.4, 5.0], scale, dtype=dtype), max(3000 // dim**2, 2)
    weights = np.random.default_rng(dim).normal(size=(3, dim)).astype(dtype)
    matrices = as_matrix(form, dist.sample(n, rng=9, start=11))
    forms = dist.sample_quadratic_form(weights, n, rng=9, start=11)
    assert forms.dtype == dtype
    assert forms.shape == (n, 2, 3)
    expected = ((weights @ matrices) * weights).sum(axis=-1)
    largest_possible = (np.sqrt(diagonal(matrices)) @ np.abs(weights).T) ** 2
    assert np.all(np.abs(forms - expected) <= 8 * np.finfo(dtype).eps * largest_possible)
    for p, row in enumerate(weights):
        assert_array_equal(dist.sample_quadratic_form(row, n, rng=9, start=11), forms[..., p])


@each_form
@each_dtype
@pytest.mark.parametrize("dim", [2, 3, 6, 7])
def test_a_form_does_not_depend_on_the_other_portfolios(form, dtype, dim):
    dist = build(form, dim, dtype=dtype)
    weights = np.random.default_rng(dim).normal(size=(37, dim)).astype(dtype)
    alone = [dist.sample_quadratic_form(row, 50, rng=9) for row in weights]
    assert_array_equal(dist.sample_quadratic_form(weights, 50, rng=9), np.transpose(alone))


@each_form
@each_dtype
@pytest.mark.parametrize(("dim", "n"), [(3, 30_000), (17, 1500), (150, 30)])
def test_a_form_depends_only_on_the_seed_and_its_number(form, dtype, dim, n):
    dist, weights = build(form, dim, dtype=dtype), np.linspace(-1, 2, 2 * dim).reshape(2, dim)
    el.set_num_threads(1)
    whole = dist.sample_quadratic_form(weights, n, rng=1)
    el.set_num_threads(3)
    out = np.empty_like(whole[7:])
    assert dist.sample_quadratic_form(weights, n - 7, rng=1, start=7, out=out) is out
    assert_array_equal(out, whole[7:])


@each_form
@pytest.mark.parametrize(
    ("eta", "weights", "sample_shape", "shape"),
    [
        (1.0, (3,), (), ()),
        (1.0, (1, 3), (2, 4), (2, 4, 1)),
        (1.0, (0, 3), 5, (5, 0)),
        ([1.0, 2.0], (3,), 0, (0, 2)),
        ([], (4, 3), 5, (5, 0, 4)),
    ],
)
def test_shapes(form, eta, weights, sample_shape, shape):
    assert build(form, 3, eta).sample_quadratic_form(np.ones(weights), sample_shape).shape == shape


@each_form
@pytest.mark.parametrize("dim", [3, 20])
def test_transposed_and_broadcast_weights_give_what_copies_do(form, dim):
    dist, columns = build(form, dim), np.random.default_rng(0).normal(size=(dim, 4))
    for weights in (columns.T, columns[::-1, 0], np.broadcast_to(columns[:, 0], (2, dim))):
        assert_array_equal(
            dist.sample_quadratic_form(weights, 5, rng=1),
            dist.sample_quadratic_form(weights.tolist(), 5, rng=1),
        )


@each_form
@each_dtype
@pytest.mark.parametrize("dim", [4, 40])
def test_forms_that_overflow_become_the_largest_number(form, dtype, dim):
    largest = np.finfo(dtype).max
    weights = np.where(np.arange(dim) % 3, largest, -largest)
    forms = build(form, dim, dtype=dtype).sample_quadratic_form(weights, 300, rng=1)
    assert np.all(forms == largest)


@pytest.mark.parametrize(
    ("weights", "error", "cause"),
    [
        (1.0, ValueError, r"weights.*\(3,\) or \(P, 3\)"),
        (np.ones(4), ValueError, r"weights.*\(3,\) or \(P, 3\)"),
        (np.ones((2, 2, 3)), ValueError, r"weights.*\(3,\) or \(P, 3\)"),
        ([1.0, np.nan, 0.0], ValueError, r"weights\[1\].*finite"),
        ([1.0, 0.0, 1e60], ValueError, r"weights\[2\].*float32"),
        ([1j, 0, 0], TypeError, "weights.*complex"),
    ],
)
def test_bad_weights_are_refused(weights, error, cause):
    with pytest.raises(error, match=cause):
        el.LKJ(3, dtype="float32").sample_quadratic_form(weights, 5)
