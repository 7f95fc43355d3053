"""Results do not depend on a thread's floating-point mode, and the mode is left as it was."""

import contextlib
import ctypes
import ctypes.util
import hashlib
import platform
import sys

import elliptope as el
import numpy as np
import pytest
from children import in_child

# Where glibc's fenv_t has the control register, and the bits that flush and that round toward 0.
REGISTERS = {"x86_64": (7, 0x8040, 0x6000), "aarch64": (0, 0x1000000, 0xC00000)}

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in REGISTERS,
    reason="sets the mode through the C library's fenv_t, on Linux",
)


@contextlib.contextmanager
def hostile_mode(mode):
    libm, environment = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    word, flush, truncate = REGISTERS[platform.machine()]
    bits = {"default": 0, "flush to zero": flush, "round toward zero": truncate}[mode]
    libm.fegetenv(environment)
    original = environment[word]
    environment[word] |= bits
    libm.fesetenv(environment)
    yield
    libm.fegetenv(environment)
    assert environment[word] & (flush | truncate) == bits
    environment[word] = original
    libm.fesetenv(environment)


def digests_in(mode):
    """The pool starts within the mode, so its threads inherit it."""
    el.set_num_threads(3)
    subnormal, thirds = np.array([1e-42, 1.0]), np.arange(1, 100_001) / 3
    with hostile_mode(mode):
        relaxed = el.ExpRelaxedCategorical(0.05, np.ones(5), dtype="float32")
        scales = el.HalfCauchy(subnormal, dtype="float32")
        lkj = el.LKJCov(2, 0.01, scales, dtype="float32")
        results = [
            relaxed.sample(200_000, rng=7),
            relaxed.log_prob(relaxed.sample(50_000, rng=7)),
            scales.scale,
            scales.log_prob(1e-40),
            scales.cdf(subnormal),
            el.HalfCauchy(thirds[::-1], dtype="float32").entropy(),
            el.HalfCauchy.from_quantile(thirds, 0.7).scale,
            lkj.sample(100_000, rng=7),
            lkj.sample_quadratic_form([0.1, 0.3], 100_000, rng=7),
            el.Categorical(logits=np.float32([0, -100])).probs,
            el.nearest_correlation([[1, 0.9, 0.7], [0.9, 1, -0.4], [0.7, -0.4, 1]]),
        ]
    # Out of the mode again, the pool must not have kept it either.
    results.append(relaxed.sample(200_000, rng=7))
    return [hashlib.sha256(result.tobytes()).hexdigest() for result in results]


@pytest.mark.parametrize("mode", ["flush to zero", "round toward zero"])
def test_results_are_those_of_the_default_mode(mode):
    assert in_child(digests_in, mode) == in_child(digests_in, "default")


def test_the_modes_do_change_arithmetic():
    tiny, one, ten = sys.float_info.min, 1.0, 10.0
    with hostile_mode("flush to zero"):
        flushed = tiny / 2
    with hostile_mode("round toward zero"):
        truncated = one / ten
    assert flushed == 0
    assert truncated < 0.1
