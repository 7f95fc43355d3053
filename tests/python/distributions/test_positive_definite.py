"""One decision says what is positive definite, and every full-matrix draw passes it."""

from fractions import Fraction

import elliptope as el
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from scipy import linalg

DTYPES = ["float32", "float64"]
# Both sides of each size at which the method changes.
DIMS = [2, 3, 7, 8, 16, 17, 32, 33, 50]
CLEARANCE = {"float32": 8 * 2.0**-24, "float64": 0}


def margin(dim):
    return dim * (dim + 8) * 2.0**-53


def assert_outside(dist, matrices):
    assert not dist.support.check(matrices).any()
    assert (dist.log_prob(matrices) == -np.inf).all()
    assert not any(gradient.any() for gradient in dist.log_prob_grad(matrices).values())


@pytest.mark.parametrize("dtype", DTYPES)
def test_two_variables_that_are_the_same_are_outside(dtype):
    matrices = np.ones((99, 3, 3), dtype)
    matrices[:, 0, 1:] = matrices[:, 1:, 0] = np.linspace(0.01, 0.99, 99)[:, None]
    assert_outside(el.LKJ(3, 0.5, dtype=dtype), matrices)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [*DIMS, 150])
def test_an_exactly_singular_covariance_is_outside(dim, dtype):
    # Products of small integers are exact, and so is scaling by powers of 2.
    rng = np.random.default_rng(dim)
    roots = rng.integers(1, 9, (40, dim, dim - 1)) * rng.choice([-1, 1], (40, dim, dim - 1))
    roots = roots * 2.0 ** rng.integers(-20, 20, (40, dim, 1))
    matrices = (roots @ roots.swapaxes(-1, -2)).astype(dtype)
    assert_outside(el.LKJCov(dim, 0.5, el.HalfCauchy(1.0), dtype=dtype), matrices)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", DIMS)
@pytest.mark.parametrize("name", ["LKJ", "Wishart", "InverseWishart"])
def test_a_matrix_that_is_outside_leaves_no_trace_in_the_others(name, dim, dtype):
    # Small matrices share packs, and large ones are factored one after another in the same room.
    el.set_num_threads(1)
    good = el.LKJ(dim, dim, dtype=dtype).sample(19, rng=1)
    arguments = (dim, 2.0) if name == "LKJ" else (dim + 2.0, good[0])
    dist = getattr(el, name)(*arguments, validate_args=False, dtype=dtype)
    mixed, outside = good.copy(), [0, 3, 8, 15, 16]
    mixed[outside, 0, -1] = mixed[outside, -1, 0] = [np.nan, np.inf, 1.0, -1.5, 1e30]
    assert not np.isfinite(dist.log_prob(mixed)[outside]).any()
    for score in dist.log_prob, lambda value: dist.log_prob_grad(value)["value"]:
        assert_array_equal(np.delete(score(mixed), outside, 0), np.delete(score(good), outside, 0))


@pytest.mark.parametrize("dim", DIMS)
def test_a_near_singular_inverse_is_as_good_as_its_condition_allows(dim):
    # The powers of ρ = 1 − 2⁻³⁰ make a matrix whose inverse is known, and tridiagonal.
    rho, lags = 1 - 2.0**-30, np.abs(np.subtract.outer(np.arange(dim), np.arange(dim)))
    expected = np.select([lags == 0, lags == 1], [1 + rho**2, -rho])
    expected[0, 0] = expected[-1, -1] = 1
    expected /= (1 - rho) * (1 + rho)
    matrix = rho**lags
    bound = np.linalg.cond(matrix) * np.finfo(float).eps * np.abs(expected).max()
    # The density is det R to the power η − 1, so at η = 2 the gradient is R⁻¹.
    assert_allclose(el.LKJ(dim, 2.0).log_prob_grad(matrix)["value"], expected, rtol=0, atol=bound)


@pytest.mark.parametrize("dim", [*DIMS, 150])
def test_the_margin_is_as_documented(dim):
    def with_smallest_eigenvalue(smallest):
        # The null vector is spread over all the variables, so that no pivot shows it well.
        return np.where(np.eye(dim), 1.0, (smallest - 1) / (dim - 1))

    dist = el.LKJ(dim, 2.0)
    assert_outside(dist, with_smallest_eigenvalue(margin(dim) / 2)[None])
    inside = with_smallest_eigenvalue(2 * margin(dim))
    assert dist.support.check(inside)
    assert np.isfinite(dist.log_prob(inside))


def is_exactly_positive_definite(matrix):
    rows = [list(map(Fraction, row)) for row in matrix.tolist()]
    for k, pivots in enumerate(rows):
        if pivots[k] <= 0:
            return False
        for row in rows[k + 1 :]:
            row[:] = [x - row[k] / pivots[k] * pivot for x, pivot in zip(row, pivots, strict=True)]
    return True


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [2, 3, 5])
def test_what_is_inside_is_positive_definite_in_exact_arithmetic(dim, dtype):
    factors = el.LKJCholesky(dim, 0.02).sample(600, rng=1)
    matrices = (factors @ factors.swapaxes(-1, -2)).astype(dtype)
    inside = el.constraints.positive_definite.check(matrices)
    assert 0.1 < inside.mean() < 0.9
    assert all(map(is_exactly_positive_definite, matrices[inside]))


def full_matrices(dim, eta, dtype):
    extreme = np.resize([np.finfo(dtype).tiny, 1.0, np.finfo(dtype).max], dim).astype(dtype)
    yield el.LKJ(dim, eta, dtype=dtype)
    yield el.LKJCov(dim, eta, el.HalfCauchy(1.0), dtype=dtype)
    yield el.LKJCov(dim, eta, el.HalfCauchy(extreme), dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("eta", [1e-30, 0.02, 0.1, 0.5])
@pytest.mark.parametrize("dim", [*DIMS, 150])
def test_every_draw_is_positive_definite(dim, eta, dtype):
    for dist in full_matrices(dim, eta, dtype):
        draws = dist.sample(180_000 // dim**2, rng=dim)
        assert_array_equal(draws, draws.swapaxes(-1, -2))
        assert dist.support.check(draws).all()
        assert np.isfinite(dist.log_prob(draws)).all()
        assert np.isfinite(np.linalg.cholesky(draws)).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_draw_has_a_gradient(dtype):
    dist = el.LKJ(3, 0.1, dtype=dtype)
    gradients = dist.log_prob_grad(dist.sample(20_000, rng=7))["value"]
    assert np.isfinite(gradients).all()
    assert gradients.any(axis=(1, 2)).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", DIMS)
def test_a_draw_moves_by_no_more_than_rounding(dim, dtype):
    dist = el.LKJ(dim, 0.02, dtype=dtype)
    factors = dist.sample_cholesky(300, rng=1)
    assert_array_equal(factors, el.LKJCholesky(dim, 0.02, dtype=dtype).sample(300, rng=1))
    exact = factors.astype(float) @ factors.astype(float).swapaxes(-1, -2)
    allowed = 16 * np.finfo(dtype).eps + 8 * margin(dim)
    assert_allclose(dist.sample(300, rng=1), exact, rtol=0, atol=allowed)


@pytest.mark.parametrize("dtype", DTYPES)
def test_only_a_draw_that_is_all_but_singular_is_moved(dtype):
    # At d = 2 the product is exact: it is the factor's entry.
    dist = el.LKJ(2, 0.05, dtype=dtype)
    r = dist.sample_cholesky(5000, rng=1)[:, 1, 0]
    unmoved = np.where(np.eye(2), 1, r[:, None, None]).astype(dtype)
    moved = (dist.sample(5000, rng=1) != unmoved).any(axis=(1, 2))
    assert moved.any()
    least = 1 - abs(r.astype(float))
    assert_array_equal(moved, ~dist.support.check(unmoved) | (least <= CLEARANCE[dtype]))


def float32_draws():
    known = np.full((12, 12), np.nan)
    known[-1, :4] = 0.3
    yield el.LKJ(10, 0.5, dtype="float32").sample(10_000, rng=1)
    yield el.LKJ(50, 0.1, dtype="float32").sample(500, rng=2)
    yield el.LKJCov(5, 0.1, el.HalfCauchy(1.0), dtype="float32").sample(2000, rng=3)
    yield el.Wishart(50, np.eye(50), dtype="float32").sample(2000, rng=4)
    yield el.InverseWishart(19.2, np.eye(20), dtype="float32").sample(1000, rng=5)
    yield el.InverseWishart(99.3, np.eye(100), dtype="float32").sample(50, rng=8)
    yield el.WishartCorrelation(19.2, np.eye(20), dtype="float32").sample(1000, rng=6)
    yield el.ConditionalLKJ(known, 0.1, dtype="float32").sample(2000, rng=7)


def test_float32_draws_pass_scipys_float32_cholesky():
    for draws in float32_draws():
        sigma = np.sqrt(draws.diagonal(0, 1, 2).astype(float))
        least = np.linalg.eigvalsh(draws / sigma[:, None] / sigma[..., None])[:, 0]
        assert least.min() > CLEARANCE["float32"]
        assert not any(linalg.lapack.spotrf(draw)[1] for draw in draws)


def test_float32_draws_pass_pytorchs_float32_cholesky():
    torch = require("torch")
    for draws in float32_draws():
        assert not torch.linalg.cholesky_ex(torch.from_numpy(draws)).info.any()


@pytest.mark.parametrize("dim", [3, 12, 20, 50])
def test_a_moved_draw_does_not_depend_on_its_neighbours(dim):
    for dist in (
        el.LKJCov(dim, 0.05, el.HalfCauchy(1.0), dtype="float32"),
        el.InverseWishart(dim - 0.7, np.eye(dim), dtype="float32"),
    ):
        one_by_one = [dist.sample(rng=7, start=i) for i in range(60)]
        assert_array_equal(dist.sample(60, rng=7), one_by_one)
