"""HalfCauchy against exact arithmetic over the whole range of each dtype, and its draws."""

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES, assert_sums, assert_ulp, exact, positive_numbers
from lkj_checks import LEVELS, assert_binomial
from mpmath import mp

pytestmark = pytest.mark.parametrize("dtype", DTYPES)


@pytest.fixture(autouse=True)
def _precise():
    with mp.workprec(120):
        yield


def pairs(dtype):
    """Scales and values: all pairs of far-flung numbers, then pairs of like size."""
    rng, spread = np.random.default_rng(1), positive_numbers(dtype, 25)
    far = [grid.ravel() for grid in np.meshgrid(spread, spread)]
    scales = np.concatenate([positive_numbers(dtype, 500, 2), rng.uniform(0.1, 4, 1000)])
    with np.errstate(over="ignore"):
        near = scales * np.exp2(rng.normal(size=len(scales)) * rng.choice([1e-3, 2], len(scales)))
    near = near.clip(np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max)
    return [np.concatenate(parts).astype(dtype) for parts in zip(far, (scales, near), strict=True)]


def each(formula, *arrays):
    return [formula(*map(exact, numbers)) for numbers in zip(*arrays, strict=True)]


def test_cdf_and_sf(library, dtype):
    s, x = pairs(dtype)
    dist = library.HalfCauchy(s)
    assert_ulp("cdf", dist.cdf(x), each(lambda s, x: mp.atan(x / s) * 2 / mp.pi, s, x))
    assert_ulp("sf", dist.sf(x), each(lambda s, x: mp.atan(s / x) * 2 / mp.pi, s, x))


def test_icdf_and_isf(library, dtype):
    rng, small = np.random.default_rng(3), positive_numbers(dtype, 600)
    near_one = 1 - np.exp2(-rng.uniform(1, np.finfo(dtype).nmant + 1, 300))
    p = np.concatenate([small[small < 1], near_one, rng.random(1500), [0.5]]).astype(dtype)
    s = positive_numbers(dtype, len(p) - 5, 4)
    dist = library.HalfCauchy(s)
    tangents = np.array(each(lambda p: mp.sinpi(p / 2) / mp.cospi(p / 2), p))
    scales = np.array(each(lambda s: s, s))
    assert_ulp("icdf", dist.icdf(p), scales * tangents)
    assert_ulp("isf", dist.isf(p), scales / tangents)


def test_log_prob(library, dtype):
    s, x = pairs(dtype)
    x[::50] = 0
    terms = each(lambda s, x: [mp.log(2 / mp.pi), -mp.log(s), -mp.log1p((x / s) ** 2)], s, x)
    assert_sums("log_prob", library.HalfCauchy(s).log_prob(x), terms)


def test_prob(dtype):
    """Far from 1 it may come from its logarithm, and then carries that one's error."""
    s, x = pairs(dtype)
    found, truths = (
        el.HalfCauchy(s).prob(x),
        each(lambda s, x: 2 * s / mp.pi / (s * s + x * x), s, x),
    )
    moderate = (np.maximum(s, x) < 1e9) & (s > 1e-9)
    assert_ulp("prob", found[moderate], np.array(truths)[moderate])
    with np.errstate(over="ignore", under="ignore"):
        from_logs = np.exp(el.HalfCauchy(s).log_prob(x))
    limits = np.finfo(dtype)
    np.testing.assert_allclose(found, from_logs, rtol=limits.maxexp * limits.eps, atol=limits.tiny)


def test_a_rare_value_changes_none_of_its_neighbours(dtype):
    dist, x = el.HalfCauchy(1.5, dtype=dtype), np.linspace(-1, 9, 50, dtype=dtype)
    beside = np.append(x, np.finfo(dtype).max)
    for method in (dist.log_prob, dist.prob):
        np.testing.assert_array_equal(method(beside)[:-1], method(x))


def test_entropy(library, dtype):
    s = positive_numbers(dtype, 300)
    assert_sums(
        "entropy", library.HalfCauchy(s).entropy(), each(lambda s: [mp.log(2 * mp.pi * s)], s)
    )


def test_kl(library, dtype):
    s, t = pairs(dtype)
    p, q = library.HalfCauchy(s), library.HalfCauchy(t)
    terms = each(lambda s, t: [mp.log((s + t) ** 2 / (4 * s * t))], s, t)
    assert_sums("KL", library.kl_divergence(p, q), terms)
    assert (library.kl_divergence(p, q) >= 0).all()
    assert not library.kl_divergence(p, p).any()


INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("method", "values", "expected"),
    [
        ("log_prob", [-INF, -1, -1e-40, INF, NAN], [-INF, -INF, -INF, -INF, NAN]),
        ("prob", [-INF, -1, INF, NAN], [0, 0, 0, NAN]),
        ("cdf", [-INF, -1, -0.0, 0, INF, NAN], [0, 0, 0, 0, 1, NAN]),
        ("sf", [-INF, -1, -0.0, 0, INF, NAN], [1, 1, 1, 1, 0, NAN]),
        ("icdf", [-INF, -1e-40, -0.0, 0, 1, 1.001, INF, NAN], [NAN, NAN, 0, 0, INF] + [NAN] * 3),
        ("isf", [-INF, -1e-40, -0.0, 0, 1, 1.001, INF, NAN], [NAN, NAN, INF, INF, 0] + [NAN] * 3),
    ],
)
def test_the_edges_of_the_domain_at_any_scale(library, method, values, expected, dtype):
    dist = library.HalfCauchy(positive_numbers(dtype, 3)[:, None])
    results = getattr(dist, method)(np.array(values, dtype))
    np.testing.assert_array_equal(results, np.broadcast_to(expected, results.shape))


def test_moments_are_infinite(library, dtype):
    dist = library.HalfCauchy([1e-30, 2.0], dtype=dtype)
    for moment in (dist.mean, dist.variance, dist.stddev):
        assert moment.tolist() == [INF, INF]
    assert dist.mode.tolist() == [0, 0]


def test_draws_follow_the_law_far_into_both_tails(sampler, dtype):
    scales, n = np.array([1e-20, 2.5], dtype), 2_000_000
    standard = np.sort(sampler.HalfCauchy(scales).sample(n, rng=1).T / scales[:, None])
    levels = np.sort([1e-6, 1e-5, *LEVELS, *np.arange(0.02, 1, 0.04), 1 - 1e-5, 1 - 1e-6])
    edges = np.tan(levels * np.pi / 2).astype(dtype)
    for draws in standard:
        below = np.searchsorted(draws, edges)
        assert_binomial("the distribution function", below, n, levels)
        assert_binomial("the histogram", np.diff(below), n, np.diff(levels))


def test_the_tails_are_not_on_a_coarse_grid(sampler, dtype):
    """A 24-bit uniform would put every tail probability on a multiple of 2⁻²⁵."""
    x = np.sort(sampler.HalfCauchy(1.0, dtype=dtype).sample(1_000_000, rng=2)).astype(float)
    for tail in (x[:100], 1 / x[-100:]):
        cells = np.arctan(tail) * 2 / np.pi * 2**25
        assert_binomial("off the grid", np.sum(np.abs(cells - cells.round()) > 0.25), 100, 0.5)
