"""ConditionalLKJ: its law, its density, and what rounding may not do to its draws."""

import math

import elliptope as el
import mpmath
import numpy as np
import pytest
from cases import assert_same
from lkj_checks import FALSE_ALARM, LEVELS, assert_binomial, assert_lkj_law
from numpy.testing import assert_allclose
from patterns import band, cliques, log_normalizer, random_chordal, random_correlation, shuffled
from scipy import special

DTYPES = ("float32", "float64")
nan = np.nan


def knowing(mask, seed=0):
    return np.where(mask, random_correlation(len(mask), np.random.default_rng(seed)), nan)


def uncorrelated(*blocks):
    """The block-diagonal matrix of these."""
    ends = np.cumsum([len(block) for block in blocks])
    known = np.zeros((ends[-1], ends[-1]))
    for block, end in zip(blocks, ends, strict=True):
        known[end - len(block) : end, end - len(block) : end] = block
    return known


SMALL = {
    "one entry": knowing(cliques(3, [0, 2])),
    "a star around the last": knowing(cliques(4, [0, 3], [1, 3], [2, 3])),
    "two blocks": knowing(cliques(4, [0, 2], [1, 3])),
    "a band": knowing(band(5, 2)),
    "a chain of blocks": knowing(cliques(5, [4, 0, 2], [2, 1], [1, 3])),
    # The zeros make cycles without chords.
    "uncorrelated groups": shuffled(
        uncorrelated(knowing(cliques(3, [0, 1])), knowing(cliques(2))), [3, 0, 2, 4, 1]
    ),
}
LARGE = {
    "a narrow band": knowing(band(24, 3)),
    "a wide band": knowing(band(70, 60)),
    "two blocks": knowing(cliques(50, range(0, 50, 2), range(1, 50, 2))),
    "random": knowing(random_chordal(20, np.random.default_rng(1))),
    "larger random": knowing(random_chordal(100, np.random.default_rng(2))),
    "uncorrelated groups": shuffled(
        uncorrelated(knowing(band(43, 2)), knowing(band(22, 0)), np.eye(1)),
        np.random.default_rng(3).permutation(66),
    ),
}


def patterns(table):
    return pytest.mark.parametrize("known", table.values(), ids=list(table))


def assert_sound(law, draws):
    """Draws that repeat the known entries, and that everything takes for positive definite."""
    is_known = ~np.isnan(law.known)
    assert (draws[:, is_known] == law.known[is_known]).all()
    assert_same(draws, draws.swapaxes(1, 2))
    assert law.support.check(draws).all()
    assert np.isfinite(law.log_prob(draws)).all()
    np.linalg.cholesky(draws)


@patterns(SMALL)
@pytest.mark.parametrize("eta", [1.0, 2.5])
def test_the_law_is_that_of_weighted_uniform_draws(known, eta):
    """Uniform entries with the weights det(R)^(η − 1) need no theory of the sampler."""
    n, unknown = 100_000, np.nonzero(np.isnan(np.tril(known)))
    entries = np.random.default_rng(0).uniform(-1, 1, (n, len(unknown[0])))
    matrices = np.tile(known, (n, 1, 1))
    matrices[:, *unknown] = matrices[:, *unknown[::-1]] = entries
    minors = np.array([np.linalg.det(matrices[:, :k, :k]) for k in range(2, len(known) + 1)])
    inside = (minors > 0).all(axis=0)
    weights = np.where(inside, abs(minors[-1]) ** (eta - 1), 0)

    law = el.ConditionalLKJ(known, eta)
    densities = law.prob(matrices)
    assert_allclose(densities[inside] / weights[inside], densities.max() / weights.max(), rtol=1e-6)
    assert not densities[~inside].any()
    sigmas = -special.ndtri(FALSE_ALARM / 100)
    masses = densities * 2.0 ** entries.shape[1]
    assert abs(masses.mean() - 1) < sigmas * masses.std() / math.sqrt(n)

    def features(r, dets):
        i, j = np.triu_indices(r.shape[1])
        return np.column_stack([r, r[:, i] * r[:, j], r > 0.3, dets])

    uniform = features(entries, minors[-1])[inside]
    shares = weights[inside] / weights.sum()
    expected = shares @ uniform
    for dtype in DTYPES:
        draws = el.ConditionalLKJ(known, eta, dtype=dtype).sample(n, rng=1).astype(float)
        drawn = features(draws[:, *unknown], np.linalg.det(draws))
        variance = shares**2 @ (uniform - expected) ** 2 + drawn.var(axis=0) / n
        assert (abs(drawn.mean(axis=0) - expected) <= sigmas * np.sqrt(variance)).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("dim", "eta"), [(2, 0.3), (5, 2.5), (17, 1.0), (70, 0.75)])
def test_with_nothing_known_it_is_lkj(dim, eta, dtype):
    law, lkj = el.ConditionalLKJ(np.full((dim, dim), nan), eta, dtype=dtype), el.LKJ(dim, eta)
    assert_lkj_law(lambda n, start: law.sample_cholesky(n, rng=1, start=start), dim, eta, dtype)
    draws = lkj.sample(5, rng=1)
    assert_allclose(law.log_prob(draws), lkj.log_prob(draws), rtol=1e-6 if eta == 0.3 else 1e-12)
    assert_same(law.mean, np.eye(dim, dtype=dtype))


@patterns(SMALL | {f"{name}, large": known for name, known in LARGE.items()})
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_law_does_not_depend_on_the_order_of_the_variables(known, dtype):
    """Given all the rest, an unknown entry's partial correlation has its square in Beta(½, η)."""
    dim, eta = len(known), 1.5
    n, unknown = min(1_000_000 // dim**2, 20_000), np.nonzero(np.isnan(np.tril(known)))
    reference = el.ConditionalLKJ(known, eta, dtype=dtype)
    for order in (np.arange(dim), np.random.default_rng(0).permutation(dim)):
        law, back = el.ConditionalLKJ(shuffled(known, order), eta, dtype=dtype), np.argsort(order)
        draws = law.sample(n, rng=1)
        assert_sound(law, draws)
        few = draws[:20].astype(float)
        assert_allclose(law.log_prob(few), reference.log_prob(shuffled(few, back)), rtol=1e-8)
        assert_allclose(shuffled(law.mean, back), reference.mean, atol=1e-7)

        draws = shuffled(draws, back).astype(float)
        inverses = np.linalg.inv(draws)
        scales = np.sqrt(np.einsum("nkk->nk", inverses))
        partial = inverses[:, *unknown] / (scales[:, unknown[0]] * scales[:, unknown[1]])
        edges = 2 * special.betaincinv(eta, eta, LEVELS) - 1
        assert_binomial("a partial correlation", (partial[..., None] < edges).sum(0), n, LEVELS)
        # Hoeffding's bound.
        allowed = math.sqrt(2 * math.log(2 * dim**2 / FALSE_ALARM) / n)
        assert abs(draws.mean(axis=0) - reference.mean).max() < allowed


@patterns(LARGE)
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_log_determinant_has_the_mean_that_the_normaliser_implies(known, dtype):
    """E ln det R = ∂ ln Z/∂η, and its variance is the second derivative."""
    n, step = 1_000_000 // len(known) ** 2, 1e-3
    law = el.ConditionalLKJ(known, [2 - step, 2, 2 + step])
    mean = law.mean[0]
    low, middle, high = (law.concentration - 1) * np.linalg.slogdet(mean)[1] - law.log_prob(mean)
    expected, variance = (high - low) / (2 * step), (high - 2 * middle + low) / step**2
    factors = el.ConditionalLKJ(known, 2.0, dtype=dtype).sample_cholesky(n, rng=1)
    ln_dets = 2 * np.log(np.einsum("nkk->nk", factors).astype(float)).sum(axis=1)
    assert abs(ln_dets.mean() - expected) < -special.ndtri(FALSE_ALARM) * math.sqrt(variance / n)


@pytest.mark.parametrize("eta", [1e-300, 1e-3, 0.5, 1.0, 7.0, 1e6, 1e15, 1e308])
def test_the_normaliser_at_any_concentration(eta):
    # With known zeros det(mean) is 1, and no large term hides the ratios of gamma functions.
    for known in (np.where(band(9, 2), np.eye(9), nan), LARGE["random"]):
        law = el.ConditionalLKJ(known, eta)
        ln_det = np.linalg.slogdet(law.mean)[1]
        with mpmath.workdps(340):
            exact = mpmath.mpf(eta)
            expected = float((exact - 1) * ln_det - log_normalizer(known, exact, mpmath.loggamma))
        assert_allclose(law.log_prob(law.mean), expected, 1e-12, 1e-13 * eta * abs(ln_det))


def test_uncorrelated_groups_are_laws_of_their_own():
    blocks = [SMALL["a band"], knowing(cliques(3)), np.eye(1), SMALL["two blocks"]]
    law = el.ConditionalLKJ(uncorrelated(*blocks), 0.7)
    draws = law.sample(10, rng=1)
    parts = [(blocks[0], slice(0, 5)), (blocks[1], slice(5, 8)), (blocks[3], slice(9, 13))]
    each = [el.ConditionalLKJ(block, 0.7).log_prob(draws[:, at, at]) for block, at in parts]
    assert_allclose(law.log_prob(draws), sum(each), rtol=1e-11)


@patterns(SMALL | LARGE)
def test_the_mean_is_the_completion_of_largest_determinant(known):
    law, unknown = el.ConditionalLKJ(known, [0.5, 1.0, 1.5]), np.isnan(known)
    assert_sound(law, law.mean[:1])
    inverse = np.linalg.inv(law.mean[0])
    assert abs(inverse[unknown]).max() < 1e-12 * abs(inverse).max()
    assert np.isnan(law.mode[:2]).all()
    assert_same(law.mode[2], law.mean[0])


def test_with_everything_known_it_is_a_point():
    known = knowing(band(6, 6))
    law = el.ConditionalLKJ(known, 0.5)
    assert (law.sample(3) == known).all()
    assert_same(law.mode, known)
    assert abs(law.log_prob(known)) < 1e-12
    assert_allclose(law.sample_cholesky(), np.linalg.cholesky(known), atol=1e-14)


@pytest.mark.parametrize("validate", [True, False])
def test_a_matrix_without_the_known_entries_has_no_density(validate):
    law = el.ConditionalLKJ(SMALL["one entry"], [[1.0], [2.0]], validate)
    values = np.tile(law.mean[0], (3, 1, 1))
    values[:, 0, 2] = values[:, 2, 0] = law.known[0, 2] + np.array([0, 1e-6, 1e-4])
    assert np.isfinite(law.log_prob(values)).tolist() == [[True, True, False]] * 2
    assert (law.log_prob(values[2]) == -np.inf).all()


@patterns(SMALL | {f"{name}, large": known for name, known in LARGE.items()})
@pytest.mark.parametrize("dtype", DTYPES)
def test_factors_and_quadratic_forms_are_of_the_very_draws(known, dtype):
    dim, eps = len(known), np.finfo(dtype).eps
    law = el.ConditionalLKJ(known, [0.8, 3.0, 50.0], dtype=dtype)
    draws, factors = law.sample(21, rng=7), law.sample_cholesky(21, rng=7)
    assert el.constraints.corr_cholesky.check(factors).all()
    factors = factors.astype(float)
    assert_allclose(factors @ factors.swapaxes(-1, -2), draws, atol=32 * eps)
    weights = np.random.default_rng(0).normal(size=(5, dim)).astype(dtype)
    forms = np.einsum("pi,nbij,pj->nbp", weights, draws.astype(float), weights, optimize=True)
    assert_allclose(law.sample_quadratic_form(weights, 21, rng=7), forms, atol=32 * eps * dim)

    for threads in (1, 3):
        el.set_num_threads(threads)
        for start, stop in [(0, 1), (1, 6), (6, 21)]:
            assert_same(law.sample(stop - start, rng=7, start=start), draws[start:stop])
        assert (law.sample_cholesky(2, rng=7, start=19) == factors[19:]).all()
    # A draw has its own concentration, whatever the others in the batch are.
    alone = el.ConditionalLKJ(known, 3.0, dtype=dtype).sample(63, rng=7)
    assert_same(alone[1::3], draws[:, 1])


def nearly_singular(dim, smallest, rng):
    """A correlation matrix, a third of whose eigenvalues are about `smallest`."""
    factor = rng.normal(size=(dim, dim - max(dim // 3, 1)))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    matrix = (1 - smallest) * (factor @ factor.T)
    np.fill_diagonal(matrix, 1)
    return (matrix + matrix.T) / 2


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("eta", [1e-30, 0.02, 1.0, 1e30])
@pytest.mark.parametrize(("dim", "width"), [(3, 1), (6, 4), (12, 9), (40, 35), (70, 3), (70, 65)])
def test_draws_survive_rounding(dim, width, eta, dtype):
    rng, eps = np.random.default_rng(dim), np.finfo(dtype).eps
    smallest = 1e-4 if dtype == "float32" else 1e-10
    chain = (1 - 1e-3) ** abs(np.subtract.outer(np.arange(dim), np.arange(dim)))
    for matrix in (nearly_singular(dim, smallest, rng), chain):
        known = np.where(band(dim, width), matrix, nan)
        for order in (np.arange(dim), rng.permutation(dim)):
            law, n = el.ConditionalLKJ(shuffled(known, order), eta, dtype=dtype), 50_000 // dim**2
            assert_sound(law, law.sample(n, rng=1))
            # However ill-conditioned the known blocks are, the factors reproduce them.
            factors = law.sample_cholesky(n, rng=1)
            assert el.constraints.corr_cholesky.check(factors).all()
            products = factors.astype(float) @ factors.astype(float).swapaxes(1, 2)
            assert np.nanmax(abs(products - law.known)) < 32 * eps


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_singular_draw_moves_toward_the_mean_by_about_the_rounding(dtype):
    law = el.ConditionalLKJ(SMALL["a chain of blocks"], 0.01, dtype=dtype)
    draws, factors = law.sample(2000, rng=1), law.sample_cholesky(2000, rng=1).astype(float)
    assert (np.einsum("nkk->nk", factors).prod(axis=1) ** 2 < np.finfo(dtype).eps).mean() > 0.2
    assert_sound(law, draws)
    assert abs(draws - factors @ factors.swapaxes(1, 2)).max() < 1000 * np.finfo(dtype).eps
