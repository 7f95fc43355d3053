"""Draw i depends only on the seed and i, and lies in the support."""

from itertools import pairwise

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES
from cases import LKJ_FORMS, RELAXED, WISHARTS, Case, assert_same, cases, lost_noise
from lkj_checks import assert_binomial
from numpy.random import MT19937, PCG64, SFC64, Generator, Philox, SeedSequence, default_rng
from wishart_checks import covariance


def assert_threads_and_chunks_do_not_matter(case, numbers=200_000):
    """`numbers` is enough work for seven threads."""
    make = case.make
    n = max(numbers // make().sample().size, 3)
    el.set_num_threads(1)
    whole = make().sample(n, rng=7)
    densities = make(validate_args=False).log_prob(whole) if case.has_density else None
    for threads in (2, 7):
        el.set_num_threads(threads)
        assert_same(make().sample(n, rng=7), whole)
        if case.has_density:
            assert_same(make(validate_args=False).log_prob(whole), densities)
    cuts = np.unique([0, 1, 2, *default_rng(n).integers(n, size=6), n])
    chunks = [make().sample(b - a, rng=7, start=a) for a, b in pairwise(cuts)]
    assert_same(np.concatenate(chunks), whole)


@cases()
def test_draws_do_not_depend_on_threads_or_chunks(case):
    assert_threads_and_chunks_do_not_matter(case)


# Kernels are unrolled up to 4 rows, work in vectors of 8 or 16, and split a matrix above 64.
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [2, 4, 5, 16, 17, 64, 65, 301])
@pytest.mark.parametrize("eta", [0.7, [0.3, 4.0, 1.0]], ids=["single", "batch"])
def test_nor_do_matrices_of_any_size(eta, dim, dtype):
    for family in LKJ_FORMS:
        prior = {"scale": np.arange(1, dim + 1)} if "Cov" in family.__name__ else {}
        case = Case(family, {"concentration": eta, **prior}, np.shape(eta), (dim, dim), dtype)
        assert_threads_and_chunks_do_not_matter(case, numbers=100_000)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [2, 12, 17, 33, 150])
def test_nor_do_wishart_matrices(dim, dtype):
    scales = [covariance(dim, seed) for seed in range(3)]
    for family in WISHARTS[:2]:
        parameters = {"df": dim + np.array([-0.5, 4, 1]), "scale": scales}
        case = Case(family, parameters, (3,), (dim, dim), dtype)
        assert_threads_and_chunks_do_not_matter(case, numbers=100_000)


@cases()
def test_draws_are_numbered_in_c_order_up_to_the_limit(case):
    dist = case.make()
    for start in (0, 2**32 - 5, 2**48 - 12):
        flat = dist.sample(12, rng=7, start=start)
        assert_same(dist.sample((3, 4), rng=7, start=start), flat.reshape(3, 4, *flat.shape[1:]))
        assert_same(dist.sample(rng=7, start=start + 11), flat[11])


@cases()
def test_no_bit_of_start_is_dropped(case):
    dist = case.make()
    draws = {dist.sample(40, rng=7, start=2**bit // 2).tobytes() for bit in range(49)}
    assert len(draws) == 49


def draw(rng, start=0):
    return tuple(el.HalfCauchy(1.0).sample(3, rng=rng, start=start))


def test_every_seed_gives_its_own_draws_again():
    seeds = [0, 1, 7, 2**32 + 7, 2**63, 2**64 - 1, 2**64, 2**64 + 7, 2**256 + 7, 2**999]
    seeds += [SeedSequence(7), *SeedSequence(7).spawn(2)]
    assert len({draw(seed) for seed in seeds}) == len(seeds)
    for seed in seeds:
        assert draw(seed, start=1)[:2] == draw(seed)[1:]
    assert draw(np.uint8(7)) == draw(np.int64(7)) == draw(np.array(7)) == draw(7)
    assert draw(np.uint64(2**64 - 1)) == draw(2**64 - 1)


@pytest.mark.parametrize("bits", [PCG64, MT19937, Philox, SFC64])
def test_a_generator_supplies_one_key_a_call(bits):
    first, second, third = bits(7), Generator(bits(7)), bits(7)
    assert draw(first) == draw(second) != draw(7)
    el.LKJCholesky(9).sample(100, rng=third)
    assert draw(first) == draw(second) == draw(third) != draw(bits(7))


def test_there_is_no_global_seed():
    state = np.random.get_state()  # noqa: NPY002
    first = draw(None)
    np.random.set_state(state)  # noqa: NPY002
    assert draw(None) != first


@pytest.mark.parametrize("dtype", DTYPES)
def test_families_with_one_seed_are_independent(dtype):
    n, fair = 40_000, [0.5, 0.5]
    r = el.LKJCholesky(2, dtype=dtype).sample(n, rng=7)[:, 1, 0]
    covariances = el.LKJCholeskyCov(2, 1.0, el.HalfCauchy(1.0), dtype=dtype).sample(n, rng=7)
    relaxed = el.ExpRelaxedCategorical(1.0, fair, dtype=dtype).sample(n, rng=7)
    coins = [
        el.HalfCauchy(1.0, dtype=dtype).sample(n, rng=7) > 1,
        el.Categorical(fair, dtype=dtype).sample(n, rng=7) == 1,
        r > 0,
        np.abs(r) > 0.5,
        np.linalg.norm(covariances, axis=2).ravel()[:n] > 1,
        relaxed[:, 0] > relaxed[:, 1],
    ]
    patterns = np.bincount(2 ** np.arange(len(coins)) @ coins, minlength=2 ** len(coins))
    assert_binomial("patterns of coins", patterns, n, 0.5 ** len(coins))


@cases(lambda case: case.family is el.OneHotCategorical)
def test_one_hot_draws_are_those_of_the_labels(case):
    labels = el.Categorical(**case.arrays()).sample(999, rng=7)
    assert_same(case.make().sample(999, rng=7), np.eye(*case.event_shape, dtype=case.dtype)[labels])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [3, 6, 70])
def test_the_four_lkj_classes_share_their_correlations(dim, dtype):
    prior = el.HalfCauchy(2.0)
    factor, corr, cov_factor, cov = (
        family(dim, [0.5, 3.0], *[prior] * ("Cov" in family.__name__), dtype=dtype).sample(5, rng=7)
        for family in LKJ_FORMS
    )
    products = [lower @ lower.swapaxes(-1, -2) for lower in (factor, cov_factor)]
    for matrix in (*products, cov):
        np.testing.assert_allclose(
            el.split_covariance(matrix)[1], corr, rtol=0, atol=16 * np.finfo(dtype).eps
        )


def extremes(dtype):
    info = np.finfo(dtype)
    ordinary = [1e-30, 1e-8, 1e-3, 0.05, 1, 1e8, 1e30]
    return np.array([info.smallest_subnormal, info.tiny, *ordinary, info.max / 2, info.max], dtype)


# Cold relaxed draws underflow, a LogNormal can be narrower than the rounding of its draws, and the
# Wishart classes have a test of their own.
@cases(
    lambda case: (
        case.has_density
        and not case.batch_shape
        and case.family not in (*WISHARTS, RELAXED[0], el.LogNormal)
    )
)
def test_draws_have_a_finite_density_at_extreme_parameters(case):
    for name in case.parameters:
        for number in extremes(case.dtype):
            array = np.array([number, 0, 1, number], case.dtype) if name == "probs" else number
            if name == "scale_tril":
                array = number * case.arrays()[name]
            dist = case.make(**{name: array})
            draws = dist.sample(2000, rng=1)
            assert dist.support.check(draws).all(), dist
            if refusal := lost_noise(dist, draws):
                with pytest.raises(ValueError, match=refusal):
                    dist.log_prob(draws)
            else:
                assert np.isfinite(dist.log_prob(draws)).all(), dist


@pytest.mark.parametrize("dtype", DTYPES)
def test_what_underflows_or_overflows_becomes_the_nearest_normal_number(dtype):
    info = np.finfo(dtype)
    draws = el.HalfCauchy(np.array([info.tiny, info.max])).sample(100, rng=1)
    assert (draws.min(), draws.max()) == (info.tiny, info.max)
    assert el.LKJCholesky(3, 1e-20, dtype=dtype).sample(rng=1)[2, 2] == info.tiny
