"""The promised tolerances, and comparison with exact numbers.

Each comparison prints its worst error, which `pytest -rP` shows.
"""

import numpy as np
from mpmath import mp, mpf

DTYPES = ["float32", "float64"]
TOLERANCE = {"float32": 1e-5, "float64": 1e-12}


def exact(x):
    return mpf(float(x))


def positive_numbers(dtype, count, seed=0):
    """The ends of the dtype's range, then `count` numbers spread over all its exponents."""
    info, rng = np.finfo(dtype), np.random.default_rng(seed)
    ends = [info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, 1, info.max]
    exponents = rng.uniform(info.minexp - info.nmant, info.maxexp - 1e-3, count)
    return np.array([*ends, *np.exp2(exponents)], dtype)


def _error(result, truth, info):
    """The distance between them, where a result of ±inf stands for all that is beyond the range."""
    if np.isnan(result):
        return mp.inf
    if np.isinf(result) and exact(result) == truth:
        return 0
    if np.isinf(result):
        return max(exact(info.max) - (truth if result > 0 else -truth), 0)
    return abs(exact(result) - truth)


def _compare(what, results, truths, units, limit):
    results, truths = np.asarray(results), np.asarray(truths, object)
    assert results.shape == truths.shape
    info = np.finfo(results.dtype)
    errors = np.zeros(results.shape)
    for at, unit in zip(np.ndindex(results.shape), units, strict=True):
        error = _error(results[at], truths[at], info)
        errors[at] = np.inf if mp.isinf(error) else error and error / unit
    at = np.unravel_index(errors.argmax(), errors.shape)
    print(f"worst error of {what} in {results.dtype}: {errors[at]:.2g}")
    assert errors[at] <= limit, f"{what}{list(map(int, at))} is {results[at]}, not {truths[at]}"


def assert_ulp(what, results, truths):
    """Within 4 units in the last place."""
    info = np.finfo(results.dtype)

    def ulp(truth):
        exponent = mp.frexp(truth)[1] - 1 if truth and mp.isfinite(truth) else info.minexp
        return mp.ldexp(1, max(exponent, info.minexp) - info.nmant)

    _compare(what, results, truths, map(ulp, np.ravel(truths)), 4)


def assert_relative(what, results, truths):
    """Within t of themselves, or of the smallest normal number where they are below it."""
    tiny = exact(np.finfo(results.dtype).tiny)
    units = (max(abs(truth), tiny) for truth in np.ravel(truths))
    _compare(what, results, truths, units, TOLERANCE[results.dtype.name])


def assert_sums(what, results, formulas):
    """Within t · max(1, the summed sizes of the terms). Each formula is a list of its terms."""
    truths = np.reshape([mp.fsum(terms) for terms in formulas], np.shape(results))
    units = (max(1, mp.fsum(terms, absolute=True)) for terms in formulas)
    _compare(what, results, truths, units, TOLERANCE[results.dtype.name])


def assert_within(what, results, truths, sizes):
    """Within t of these sizes, or of the smallest normal number where they are below it."""
    tiny = exact(np.finfo(results.dtype).tiny)
    units = (max(size, tiny) for size in sizes)
    _compare(what, results, truths, units, TOLERANCE[results.dtype.name])
