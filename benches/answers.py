"""Whether two sides computed the same thing. Accuracy itself is the business of the tests."""

import math

import numpy as np

# Loose enough for the peers' plain formulas, and tight enough to catch a wrong one.
_TOLERANCE = {"float64": 1e-6, "float32": 2e-3}
_MOST_COMPARED = 20_000
_SIGMAS = 5.5


def parts(answer):
    return [np.asarray(part) for part in (answer if isinstance(answer, tuple) else [answer])]


def mistake(answer, expected, dtype, random):
    """What is wrong with an answer, or None."""
    for x, y in zip(parts(answer), parts(expected), strict=True):
        if x.shape != y.shape:
            return f"shape {x.shape}, not {y.shape}"
        x, y = (np.atleast_1d(each)[:_MOST_COMPARED].astype(float) for each in (x, y))
        if found := _other_law(x, y) if random else _other_values(x, y, _TOLERANCE[dtype]):
            return found
    return None


def _other_values(x, y, tolerance):
    # Sums cancel, so a small entry is held to the size of a typical one.
    wrong = ~np.isclose(x, y, tolerance, tolerance * np.median(abs(y)))
    return f"{x[wrong][0]} where {y[wrong][0]} was expected" if wrong.any() else None


def _other_law(x, y):
    """The sign test, along the first axis: of two draws from one law, either may be the larger."""
    # A peer may meet 0/0 once in millions of draws, so a rare NaN is let through.
    if np.isfinite(x).mean() < 0.999:
        return "draws that are not finite"
    # Large matrices are too few for that test, but the mean size of their entries hardly varies.
    if x.ndim == 3 and x[0].size >= 10_000 and abs(abs(x).mean() / abs(y).mean() - 1) > 0.05:
        return f"entries of mean size {abs(x).mean():.3g}, not {abs(y).mean():.3g}"
    pair = np.stack([x, y]).reshape(2, len(x), -1)
    ramp = np.linspace(1, 2, pair.shape[-1])
    for sums in (pair @ ramp, abs(pair) @ ramp):
        rounding = 1e-5 * np.nanmedian(abs(sums))
        for found, wanted in (sums, abs(sums - np.nanmedian(sums))):
            above, below = np.sum(found > wanted + rounding), np.sum(found < wanted - rounding)
            if abs(above - below) > _SIGMAS * math.sqrt(above + below):
                return (
                    f"another law: a statistic was larger {above} times and smaller {below} times"
                )
    return None
