"""ConditionalLKJ: the known entries that it takes, and how it refuses the others."""

import io
import pickle
import re

import elliptope as el
import numpy as np
import pytest
from cases import assert_same
from children import in_child, needs_linux, peak_growth
from numpy.testing import assert_allclose
from optional import require
from patterns import (
    band,
    cliques,
    log_normalizer,
    perfect_order,
    random_chordal,
    random_correlation,
    shuffled,
)

nan = np.nan
CHAIN = np.array([[1, 0.75, nan], [0.75, 1, -0.5], [nan, -0.5, 1]])
IMPOSSIBLE = np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])


def refusal(*arguments, **options):
    with pytest.raises(ValueError, match="known") as caught:
        el.ConditionalLKJ(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("dim", [2, 3, 5, 8, 13, 31, 64, 65, 200])
def test_random_chordal_patterns_are_accepted(dim):
    rng = np.random.default_rng(dim)
    for _ in range(max(200 // dim, 3)):
        mask = random_chordal(dim, rng)
        known = np.where(mask, random_correlation(dim, rng), nan)
        law = el.ConditionalLKJ(known, 2.0)
        factors = law.sample_cholesky(2, rng=1)
        draws = factors @ factors.swapaxes(1, 2)
        assert np.nanmax(abs(draws - known)) < 1e-14
        expected = np.linalg.slogdet(draws)[1] - log_normalizer(known, 2.0)
        assert_allclose(law.log_prob(draws), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("dim", [4, 5, 7, 12])
def test_only_patterns_that_are_not_chordal_take_chains(dim):
    rng, kinds = np.random.default_rng(dim), set()
    for _ in range(200 // dim):
        mask = np.tril(rng.random((dim, dim)) < rng.choice([1.5 / dim, 0.5, 0.8]))
        mask |= mask.T | np.eye(dim, dtype=bool)
        known = np.where(mask, (random_correlation(dim, rng) + np.eye(dim)) / 2, nan)
        dist = el.ConditionalLKJ(known)
        assert (dist.sweeps == 0) == (perfect_order(mask) is not None)
        assert (dist.sample(3, rng=1)[:, mask] == known[mask]).all()
        kinds.add(dist.sweeps == 0)
    assert kinds == {False, True}


@pytest.mark.parametrize("dim", [3, 10, 300])
def test_impossible_entries_are_refused_with_just_the_variables_at_fault(dim):
    rng = np.random.default_rng(dim)
    culprits = sorted(rng.choice(dim, 3, replace=False).tolist())
    for known in (np.eye(dim) * (1 - 1e-3) + 1e-3, np.full((dim, dim), nan)):
        known[np.ix_(culprits, culprits)] = IMPOSSIBLE
        error = refusal(known)
        if np.isnan(known).any():
            assert error.variables == culprits
        # They cannot hold together, and can without any one of them.
        block = known[np.ix_(error.variables, error.variables)]
        assert not el.constraints.corr_matrix.check(block)
        for k in range(len(block)):
            assert el.constraints.corr_matrix.check(np.delete(np.delete(block, k, 0), k, 1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_exactly_singular_block_is_refused(dtype):
    known = np.where(cliques(5, [1, 2, 4]), -0.5, nan)
    np.fill_diagonal(known, 1)
    error = refusal(known, dtype=dtype)
    assert "among the variables 1, 2 and 4" in str(error)


@pytest.mark.parametrize("dim", [2, 6, 50])
def test_float32_names_a_floor_that_survives_its_rounding(dim):
    factor = np.random.default_rng(dim).normal(size=(dim, dim // 2))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)

    def known(floor):
        matrix = np.full((dim + 2, dim + 2), nan)
        matrix[:dim, :dim] = (1 - floor) * factor @ factor.T + floor * np.eye(dim)
        return matrix

    el.ConditionalLKJ(known(1e-10))
    message = str(refusal(known(1e-10), dtype="float32"))
    floor = float(re.search(r"min_eigenvalue=([\d.e-]+)\)", message)[1])
    el.ConditionalLKJ(known(floor), dtype="float32")


def test_draws_are_refused_where_rounding_would_bend_their_law():
    known = np.full((4, 4), nan, np.float32)
    known[1, 0] = known[3, 2] = 1 - 2e-7
    with pytest.raises(ValueError, match="known is so near singular that rounding would move"):
        el.ConditionalLKJ(known).sample(10_000, rng=1)
    assert np.isfinite(el.ConditionalLKJ(known).sample_cholesky(10_000, rng=1)).all()
    wide = el.ConditionalLKJ(known, dtype="float64")
    assert wide.support.check(wide.sample(10_000, rng=1)).all()


@pytest.mark.parametrize("dim", [6, 40, 120])
def test_part_of_a_repaired_matrix_is_accepted(dim):
    rng = np.random.default_rng(dim)
    invalid = rng.uniform(-1, 1, (dim, dim))
    invalid = np.tril(invalid, -1) + np.tril(invalid, -1).T + np.eye(dim)
    for dtype, floor in [("float64", 1e-8), ("float32", 1e-4)]:
        repaired = el.nearest_correlation(invalid, min_eigenvalue=floor)
        for mask in (band(dim, dim - 2), band(dim, dim * 2 // 3), random_chordal(dim, rng)):
            law = el.ConditionalLKJ(np.where(mask, repaired, nan), dtype=dtype)
            draws = law.sample(5, rng=1)
            assert (draws[:, mask] == repaired.astype(dtype)[mask]).all()
            assert np.isfinite(law.log_prob(draws)).all()


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ([[1, 1], [1, 1]], r"known\[0, 1\] is 1.0: a known correlation must be above -1 and"),
        ([[1, nan], [-1.5, 1]], r"known\[., .\] is -1.5"),
        ([[1, np.inf], [nan, 1]], r"known\[0, 1\] is inf"),
        ([[1, 0.5], [0.2, 1]], "halves disagree"),
        ([[1, 0], [0.2, 1]], "triangle is all zeros"),
        ([[4, 1], [1, 9]], "covariance"),
        ([[1.0]], "dim is 1"),
        ([CHAIN, CHAIN], r"known has shape \(2, 3, 3\), but must be one square matrix"),
        (np.broadcast_to(nan, (40_000, 40_000)), "dim is 40000"),
    ],
)
def test_malformed_entries_are_refused(known, message):
    with pytest.raises(ValueError, match=message):
        el.ConditionalLKJ(known)


def test_an_entry_may_stand_in_either_triangle():
    clean = el.ConditionalLKJ(CHAIN)
    scattered = [[nan, 0.75, nan], [nan, 1, nan], [nan, -0.5, nan]]
    for known in (scattered, np.where(np.tri(3), CHAIN, nan), np.asfortranarray(CHAIN)):
        law = el.ConditionalLKJ(known)
        assert_same(law.known, CHAIN)
        assert_same(law.sample(3, rng=1), clean.sample(3, rng=1))


def test_known_entries_are_rounded_to_the_dtype_and_then_repeated():
    single = np.float32
    assert el.ConditionalLKJ(CHAIN.astype(single)).dtype == single
    assert el.ConditionalLKJ(CHAIN, single(2)).dtype == np.float64
    law = el.ConditionalLKJ([[1, 0.1, nan], [nan] * 3, [nan] * 3], dtype=single)
    assert (law.sample(5)[:, 1, 0] == single(0.1)).all()


def test_labels_name_the_variables_everywhere():
    pd = require("pandas")
    sheet = ",oil,gas,{x}\noil,1,,\ngas,0.75,1,\n{x},,-0.5,1\n"
    table = pd.read_csv(io.StringIO(sheet), index_col=0)
    law = el.ConditionalLKJ(table[["{x}", "oil", "gas"]], pd.Series([1.0, 2.0], ["low", "high"]))
    assert law.labels == pickle.loads(pickle.dumps(law)).labels == ("oil", "gas", "{x}")
    assert_same(law.known, CHAIN)

    value = pd.DataFrame(law.mean[0], law.labels, law.labels)
    assert_same(law.log_prob(value.iloc[::-1, [1, 2, 0]]), law.log_prob(law.mean[0]))
    weights = pd.Series([1.0, 2.0, 4.0], law.labels)
    forms = law.sample_quadratic_form(weights.to_numpy(), 3, rng=1)
    assert_same(law.sample_quadratic_form(weights[::-1], 3, rng=1), forms)

    names = ["oil", "gas", "{x}", "tin"]
    message = str(refusal(pd.DataFrame(IMPOSSIBLE, names[1:], names[1:])))
    assert "among the variables 'gas', '{x}' and 'tin'" in message
    assert "known['oil', 'gas'] is 1.0" in str(refusal(pd.DataFrame(1.0, names, names)))


def test_dask_gives_the_same_draws():
    require("dask")
    law = el.ConditionalLKJ(shuffled(CHAIN, [0, 2, 1]), [1.0, 2.0])
    assert_same(el.dask.sample(law, 50, rng=1, chunks=7).compute(), law.sample(50, rng=1))
    forms = el.dask.sample_quadratic_form(law, [1, 2, 4], 50, rng=1, chunks=7)
    assert_same(forms.compute(), law.sample_quadratic_form([1, 2, 4], 50, rng=1))


def costly_pattern(kind, dim):
    """A known block, and as many variables again that each know a part of it."""
    half, quarter = dim // 2, dim // 4
    mask = cliques(dim, range(half)) if kind != "band" else np.pad(band(half, quarter), (0, half))
    for k in range(half):
        part = {
            "second half": slice(quarter, half),
            "thirds": slice(k % 3 * half // 3, (k % 3 + 1) * half // 3),
            "growing": slice(half - 1 - k, half),
            "shrinking": slice(k, half),
            "band": slice(k // 2, k // 2 + quarter),
        }[kind]
        mask[half + k, part] = mask[part, half + k] = True
    return mask | np.eye(dim, dtype=bool)


COSTLY = ["second half", "thirds", "growing", "shrinking", "band"]


def growth_of_costly_patterns(dim):
    def growth(kind):
        known = np.where(costly_pattern(kind, dim), np.eye(dim) * 0.7 + 0.3, nan)
        return peak_growth(lambda: el.ConditionalLKJ(known).sample(rng=1))[1]

    return {kind: growth(kind) // (8 * dim**2) for kind in COSTLY}


@needs_linux
def test_memory_is_a_few_matrices_in_any_order():
    # Each rotation is stored, so this bounds the time of a draw too.
    matrices = in_child(growth_of_costly_patterns, 800)
    assert max(matrices.values()) < 16, matrices


@pytest.mark.parametrize("kind", COSTLY)
def test_a_cheaper_order_keeps_the_distribution(kind):
    dim = 240
    mask = costly_pattern(kind, dim)
    known = np.where(mask, random_correlation(dim, np.random.default_rng(1)), nan)
    dist = el.ConditionalLKJ(known)
    factor = dist.sample_cholesky(rng=1)
    np.testing.assert_allclose((factor @ factor.T)[mask], known[mask], atol=1e-12)
    np.testing.assert_allclose(np.linalg.inv(dist.mean)[~mask], 0, atol=1e-9)
    assert np.isclose(dist.log_prob(dist.mean), -log_normalizer(known, 1.0), rtol=1e-10)
