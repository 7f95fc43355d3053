"""Each instruction set of this machine against a naive reference, and against the others.

The set is chosen once a process, so each runs this file as a script.
"""

import functools
import os
import pickle
import subprocess
import sys

import elliptope as el
import naive
import numpy as np
import pytest
from accuracy import DTYPES, TOLERANCE, positive_numbers
from cases import CASES
from scipy import special

SEED = 0x0123_4567_89AB_CDEF
#: Late enough that block numbers need more than one word of the counter.
START = 2**48 - 1000
ETAS, SCALES = [0.25, 1.0, 40.0], [0.5, 3.0]
WEIGHTS = np.arange(2 * 37).reshape(2, 37) * 5 % 7


def draws(n, batch, draw):
    """`draw(number, parameter)` for n draws of a batch."""
    numbers = range(START * len(batch), (START + n) * len(batch))
    flat = np.array([draw(number, batch[number % len(batch)]) for number in numbers])
    return flat.reshape(n, len(batch), *flat.shape[1:])


def lkj(dim, n, dtype):
    def factor(number, eta):
        return naive.lkj_factor(SEED, number, dim, eta, dtype)

    def log_prob(factors):
        k = np.arange(1, dim)
        b = np.array(ETAS)[:, None] + (dim - 1 - k) / 2
        logs = np.log(np.einsum("...kk->...k", factors)[..., 1:])
        ratio = special.gammaln(b + k / 2) - special.gammaln(b)
        return [(2 * b - 2) * logs, ratio, -k / 2 * np.log(np.pi)]

    return el.LKJCholesky(dim, ETAS, dtype=dtype), n, lambda: draws(n, ETAS, factor), log_prob


def covariance(dim, n, dtype):
    def factor(number, eta):
        sigma = [naive.half_cauchy(SEED, number * dim + k, naive.SCALE) for k in range(dim)]
        return np.diag(sigma) @ naive.lkj_factor(SEED, number, dim, eta, dtype)

    dist = el.LKJCholeskyCov(dim, ETAS, el.HalfCauchy(1.0), dtype=dtype)
    return dist, n, lambda: draws(n, ETAS, factor), None


def half_cauchy(n, dtype):
    def draw(number, scale):
        return scale * naive.half_cauchy(SEED, number)

    def log_prob(x):
        return [
            np.log(2 / np.pi / np.array(SCALES))[:, None],
            -np.log1p((x / SCALES)[..., None] ** 2),
        ]

    return el.HalfCauchy(SCALES, dtype=dtype), n, lambda: draws(n, SCALES, draw), log_prob


def categorical(n, dtype):
    def label(number, weights):
        return naive.label(SEED, number, weights.tolist())

    def log_prob(labels):
        return [np.log(WEIGHTS[[0, 1], labels.astype(int)] / WEIGHTS.sum(axis=1))[..., None]]

    return el.Categorical(WEIGHTS, dtype=dtype), n, lambda: draws(n, WEIGHTS, label), log_prob


def relaxed(n, dtype):
    def draw(number, logits):
        noise = [naive.gumbel(SEED, number * len(logits) + j) for j in range(len(logits))]
        return special.log_softmax((logits + noise) / 2)

    dist = el.ExpRelaxedCategorical(2.0, logits=WEIGHTS, dtype=dtype)
    return dist, n, lambda: draws(n, WEIGHTS, draw), None


#: A distribution, how many draws, the naive draws, and the terms of the naive log-density.
REFERENCES = {
    "-".join(map(str, (make.__name__, *sizes, dtype))): make(*sizes, dtype)
    for make, *sizes in [
        *(
            (lkj, dim, n)
            for dim, n in [(2, 300), (3, 50), (4, 9), (8, 5), (9, 5), (19, 3), (70, 1)]
        ),
        (covariance, 5, 9),
        (half_cauchy, 301),
        (categorical, 700),
        (relaxed, 9),
    ]
    for dtype in DTYPES
}


def other_distributions():
    """Every class, and the rare paths of the kernels."""
    yield from (case.make() for case in CASES)
    for dtype in DTYPES:
        numbers = positive_numbers(dtype, 12)
        yield el.HalfCauchy(numbers)
        yield el.Categorical(logits=np.linspace(0, -9, 1001, dtype=dtype))
        yield el.RelaxedOneHotCategorical(numbers, numbers)
        for dim in (3, 21, 130):
            yield el.LKJCholesky(dim, numbers)
            yield el.ConditionalLKJ(np.where(np.eye(dim, k=2), 0.5, np.nan), 0.5, dtype=dtype)
            yield el.LKJCov(dim, 0.5, el.HalfCauchy(numbers[:, None]))


def worst_ulp(dtype):
    """Of each HalfCauchy curve where it is hardest: in the bulk, just below a power of 2."""
    wide, rng = np.float64 if dtype == "float32" else np.longdouble, np.random.default_rng(1)
    right_angle = np.arctan(wide(1)) * 2
    p, s, x = rng.uniform([0.05, 1.9, 1.5], [0.95, 2, 2], (400_000, 3)).astype(dtype).T
    tangent, ratio = np.tan(p.astype(wide) * right_angle), x.astype(wide) / s
    below, above = (np.array(1.999 * tangent**power, dtype) for power in (-1, 1))
    curves = {
        "cdf": (el.HalfCauchy(s).cdf(x), np.arctan(ratio) / right_angle),
        "sf": (el.HalfCauchy(x).sf(s), np.arctan(ratio) / right_angle),
        "icdf": (el.HalfCauchy(below).icdf(p), below * tangent),
        "isf": (el.HalfCauchy(above).isf(p), above / tangent),
    }
    return {
        f"{name} in {dtype}": float(np.max(abs(result - truth) / np.spacing(truth.astype(dtype))))
        for name, (result, truth) in curves.items()
    }


def compute():
    results = {"name": el.instruction_set(), "others": {}, "ulp": worst_ulp("float32")}
    if np.finfo(np.longdouble).eps < np.finfo(np.float64).eps:
        results["ulp"] |= worst_ulp("float64")
    for name, (dist, n, *_) in REFERENCES.items():
        values = dist.sample(n, rng=SEED, start=START)
        results[name] = values, dist.log_prob(values)
    for dist in other_distributions():
        n = max(20_000 // dist.sample().size, 1)
        results["others"][f"{dist} of {dist.event_shape}"] = dist.sample(n, rng=SEED).tobytes()
    return results


@functools.cache
def results_under(limit):
    command = [sys.executable, __file__]
    environment = {**os.environ, "ELLIPTOPE_SIMD": limit, "PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, check=True, timeout=300
    )
    return pickle.loads(child.stdout)


@pytest.fixture(scope="module")
def by_instruction_set():
    results = [results_under(limit) for limit in ("portable", "avx2", "")]
    return {result["name"]: result for result in results}


def test_the_naive_generator_gives_the_published_keystream():
    keystream = np.array(naive.chacha8(0, 0), "<u4").tobytes()
    assert keystream.hex().startswith("3e00ef2f895f40d67f5bb8e81f09a5a1")


def test_the_environment_lowers_the_instruction_set():
    best = results_under("")["name"]
    # Every ARM64 processor has NEON, so there it is the baseline.
    assert results_under("portable")["name"] == ("neon" if best == "neon" else "portable")
    assert results_under("avx2")["name"] == ("avx2" if best == "avx512" else best)


@pytest.mark.parametrize("name", REFERENCES)
def test_draws_and_densities_are_those_of_the_naive_reference(name, by_instruction_set):
    dist, _, naive_draws, density_terms = REFERENCES[name]
    expected = naive_draws()
    for instruction_set, results in by_instruction_set.items():
        values, densities = results[name]
        tolerance = 32 * np.finfo(dist.dtype).eps
        np.testing.assert_allclose(values, expected, rtol=tolerance, err_msg=instruction_set)
        if density_terms:
            terms = np.concatenate(np.broadcast_arrays(*density_terms(values.astype(float))), -1)
            allowed = TOLERANCE[dist.dtype.name] * np.maximum(np.abs(terms).sum(axis=-1), 1)
            assert (np.abs(densities - terms.sum(axis=-1)) <= allowed).all(), instruction_set


def test_half_cauchy_curves_keep_four_ulp_with_or_without_fma(by_instruction_set):
    worst = {name: results["ulp"] for name, results in by_instruction_set.items()}
    print("worst error in ulp:", worst)
    assert all(ulp <= 4 for errors in worst.values() for ulp in errors.values()), worst


def test_draws_are_bit_identical_wherever_there_is_fma(by_instruction_set):
    """It takes AVX-512 for one machine to have two such sets. The pinned values cover the rest."""
    fused = [results for name, results in by_instruction_set.items() if name != "portable"]
    for results in fused[1:]:
        for name in REFERENCES:
            assert results[name][0].tobytes() == fused[0][name][0].tobytes(), name
        assert [
            name for name, data in results["others"].items() if data != fused[0]["others"][name]
        ] == []


if __name__ == "__main__":
    pickle.dump(compute(), sys.stdout.buffer)
