"""Sizes past 32 bits work, and sizes past the limits or the memory are refused."""

import ctypes
import mmap
import tempfile
from functools import partial

import elliptope as el
import numpy as np
import pytest
from cases import cases
from children import in_child, memory, needs_linux
from numpy.testing import assert_allclose, assert_array_equal
from workloads import repeated

pytestmark = pytest.mark.binary

SINGLE = np.float32
MIB = 1 << 20
PRIOR = el.HalfCauchy(1.0)


def folded(length, dtype):
    """A huge array in little memory: all but its ends is one small file, mapped again and again."""
    period, map_fixed = 16 * MIB, 0x10
    periods = length * np.dtype(dtype).itemsize // period + 1
    array = np.frombuffer(mmap.mmap(-1, periods * period), dtype, length)
    remap = ctypes.CDLL(None).mmap
    remap.restype = ctypes.c_void_p
    remap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | map_fixed
    with tempfile.TemporaryFile() as file:
        file.truncate(period)
        for number in range(1, periods - 2):
            address = array.ctypes.data + number * period
            assert remap(address, period, access, flags, file.fileno(), 0) == address
    return array


def ends_of_a_huge_output_agree(name):
    dist = {"HalfCauchy": el.HalfCauchy(SINGLE(1)), "LKJCholesky": el.LKJCholesky(64, SINGLE(2))}[
        name
    ]
    size = dist.sample().size
    n = (2**31 + 2**20) // size
    out = folded(n * size, SINGLE).reshape(n, *dist.event_shape)
    dist.sample(n, rng=7, out=out)
    # The tail starts before element 2³¹.
    some = 2**21 // size
    return [
        np.array_equal(out[start : start + some], dist.sample(some, rng=7, start=start))
        for start in (0, n - some)
    ]


@needs_linux
@pytest.mark.parametrize("name", ["HalfCauchy", "LKJCholesky"])
def test_an_output_of_more_than_2_to_the_31_numbers(name):
    assert in_child(ends_of_a_huge_output_agree, name) == [True, True]


@needs_linux
def test_a_value_that_spans_more_than_2_to_the_31_numbers(tmp_path):
    sparse = np.memmap(tmp_path / "sparse", SINGLE, "w+", shape=2**32 + 1)
    value = sparse[:: 2**30]
    value[:] = [1, 2, 3, 4, 5]
    dist = el.HalfCauchy(SINGLE(1))
    assert_array_equal(dist.log_prob(value), dist.log_prob(SINGLE([1, 2, 3, 4, 5])))


@cases()
def test_draw_numbers_do_not_wrap(case):
    dist = case.make()
    starts = [0, 2**31, 2**32, 2**47, 2**48 - 64]
    assert len({dist.sample(64, rng=7, start=start).tobytes() for start in starts}) == len(starts)
    across = dist.sample(128, rng=7, start=2**32 - 64)
    assert_array_equal(across[64:], dist.sample(64, rng=7, start=2**32))


def test_more_categories_than_float32_can_count():
    odd = 2**24 + 1
    probs = np.zeros(odd + 3, SINGLE)
    probs[[odd, odd + 2]] = 1, 3
    dist = el.Categorical(probs)
    labels, counts = np.unique(dist.sample(4000, rng=7), return_counts=True)
    assert labels.tolist() == [odd, odd + 2]
    assert abs(counts[0] - 1000) < 5 * np.sqrt(4000 * 3 / 16)
    assert dist.mode == odd + 2
    assert_allclose(dist.prob([odd - 1, odd, odd + 1, odd + 2]), [0, 0.25, 0, 0.75], rtol=1e-5)
    assert dist.log_prob(odd) == dist.log_prob(float(odd)) > -np.inf
    assert el.OneHotCategorical(probs).sample(rng=7).argmax() == dist.sample(rng=7)


def test_sums_over_more_categories_than_float32_can_count():
    count = 2**25
    dist = el.Categorical(np.ones(count, SINGLE))
    assert_allclose([dist.entropy(), -dist.log_prob(count - 1)], np.log(count), rtol=1e-5)
    labels = dist.sample(4000, rng=7)
    for half in labels >= count // 2, labels[labels >= count // 2] % 2:
        assert abs(half.mean() - 0.5) < 5 * 0.5 / np.sqrt(half.size)


def outcomes(calls, spare):
    """How each call ends when the process may map only `spare` more bytes."""
    import resource

    ends, (_, hard) = {}, resource.getrlimit(resource.RLIMIT_AS)
    for name, call in calls:
        resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + spare, hard))
        try:
            call()
            ends[name] = None
        except (MemoryError, ValueError) as error:
            ends[name] = "MemoryError" if isinstance(error, MemoryError) else "ValueError"
        finally:
            resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
    return ends


def huge(*shape):
    return repeated(1.0, *shape)


BEYOND_LIMITS = {
    "dim": lambda: el.LKJCholesky(32_769),
    "dim past 64 bits": lambda: el.LKJ(2**64 + 3),
    "dim of a covariance": lambda: el.LKJCov(2**40, 1.0, PRIOR),
    "probs": lambda: el.Categorical(huge(2**31)),
    "logits": lambda: el.OneHotCategorical(logits=huge(2, 2**31)),
    "relaxed": lambda: el.ExpRelaxedCategorical(1.0, huge(2**31)),
    "draws": lambda: PRIOR.sample(2**48 + 1),
    "draws past 64 bits": lambda: PRIOR.sample(2**64 + 1),
    "draws whose product wraps to 0": lambda: PRIOR.sample((2**32, 2**32)),
    "start": lambda: PRIOR.sample(rng=7, start=2**48),
    "start and draws": lambda: PRIOR.sample(2, rng=7, start=2**48 - 1),
    "start that wraps": lambda: PRIOR.sample(2, rng=7, start=2**64 - 1),
    "quadratic forms": lambda: el.LKJ(2).sample_quadratic_form([1, 1], 2, rng=7, start=2**48 - 1),
}

BEYOND_MEMORY = {
    "draws": lambda: PRIOR.sample(2**48),
    "labels": lambda: el.Categorical([1, 2]).sample(2**40),
    "one matrix": lambda: el.LKJ(32_768).sample(),
    "mean": lambda: el.LKJCholesky(32_768).mean,
    "categories": lambda: el.Categorical(huge(2**31 - 1)),
    "one-hot support": lambda: el.OneHotCategorical(huge(10**6)).enumerate_support(),
    "draws by event wraps to 0": lambda: el.LKJCholesky(2**15).sample(2**34),
    "draws by batch wraps to 0": lambda: el.HalfCauchy(huge(2**32)).sample(2**32),
    "bytes wrap to 0": lambda: el.HalfCauchy(huge(2**31)).sample(2**30),
    "batch by value": lambda: el.HalfCauchy(huge(2**32, 1)).log_prob(huge(2**32)),
    "batch by labels": lambda: el.Categorical(huge(2**32, 1, 2)).log_prob(repeated(1, 2**32)),
    "batch by batch": lambda: el.kl_divergence(el.LKJ(2, huge(2**32, 1)), el.LKJ(2, huge(2**32))),
    "batch of two parameters": lambda: el.LKJCov(
        2, huge(2**32, 1), el.HalfCauchy(huge(2**32, 2))
    ).sample(),
    "entropy": lambda: el.LKJCholesky(3, huge(2**40)).entropy(),
    "probs": lambda: el.Categorical(huge(2**40, 3)).probs,
    "gradient": lambda: el.HalfCauchy(1.0, False).log_prob_grad(huge(2**40)),
    "bijector": lambda: el.LKJCholesky(3).bijector.forward(huge(2**40, 3)),
    "quadratic forms": lambda: el.LKJ(2).sample_quadratic_form(np.ones((2**16, 2)), 2**48),
    "stream": lambda: next(PRIOR.iter_samples(2**48, chunk_size=2**40)),
}


def refusals():
    return outcomes(BEYOND_LIMITS.items(), 64 * MIB), outcomes(BEYOND_MEMORY.items(), 64 * MIB)


@needs_linux
def test_too_much_is_refused_under_a_memory_cap():
    limits, memories = in_child(refusals)
    assert limits == dict.fromkeys(BEYOND_LIMITS, "ValueError")
    assert memories == dict.fromkeys(BEYOND_MEMORY, "MemoryError")


def calls_that_need_room(family):
    """Calls whose values, results, tables and workspaces are each 16 MiB or so."""
    dim, categories = 1448, 2**21
    row = np.linspace(0, 1, categories)
    make = {
        "LKJCholeskyCov": partial(el.LKJCholeskyCov, dim, 2.0, PRIOR),
        "LKJCov": partial(el.LKJCov, dim, 2.0, PRIOR),
        "batch of LKJ": partial(el.LKJCholesky, 2, 1 + row[: categories // 2]),
        "Categorical": partial(el.Categorical, logits=row),
        "OneHotCategorical": partial(el.OneHotCategorical, logits=row),
        "RelaxedOneHotCategorical": partial(el.RelaxedOneHotCategorical, 1.0, logits=row),
    }[family]
    value = np.eye(dim) if family.endswith("Cov") else make().sample(rng=7)
    yield "build", make
    yield "sample", make().sample
    yield "log_prob", partial(make().log_prob, value)
    yield "log_prob_grad", partial(make().log_prob_grad, value)
    if not family.startswith(("LKJC", "Relaxed")):
        yield "entropy", make().entropy
        yield "KL", partial(el.kl_divergence, make(), make())
    if hasattr(dist := make(), "bijector"):
        x = dist.bijector.inverse(value)
        yield "forward", partial(dist.bijector.forward, x)
        yield "inverse", partial(dist.bijector.inverse, value)
        yield "unconstrained", partial(dist.unconstrained_log_prob_and_grad, x)


def ends_under_rising_caps(family):
    el.set_num_threads(1)
    caps = [size * MIB for size in (4, 20, 36, 52)]
    return [end for cap in caps for end in outcomes(calls_that_need_room(family), cap).values()]


@needs_linux
@pytest.mark.parametrize(
    "family",
    [
        "LKJCholeskyCov",
        "LKJCov",
        "batch of LKJ",
        "Categorical",
        "OneHotCategorical",
        "RelaxedOneHotCategorical",
    ],
)
def test_memory_that_runs_out_inside_a_call_is_a_memory_error(family):
    assert set(in_child(ends_under_rising_caps, family)) == {None, "MemoryError"}
