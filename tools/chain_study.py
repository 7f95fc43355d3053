"""Tries to fool the pilot of ConditionalLKJ's chains, on cases too slow for the tests.

    python tools/chain_study.py [part of a name ...]

Where a bound never binds, the reference is the exact sampler. Elsewhere it is chains that are four
times as long. For the pilot's sweeps, and for a sixteenth of them, it prints the largest z-score of
five statistics, which should be under about 3 for the first, and how many standard deviations
that is. All the cases take about half an hour on two cores.
"""

import sys
import time
from pathlib import Path

import elliptope as el
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "python" / "helpers"))
from chain_checks import NEVER, around, blocks, ring, start_of, summaries, with_sweeps

#: The sweeps times d³ that the draws of a case may take.
WORK = 1e10


def pinched(dim, room):
    """Bounds on three variables that only just meet."""
    lower, upper = np.full((2, dim, dim), np.nan)
    lower[0, 1:3], upper[1, 2] = 0.5, room - 0.5
    return {"known": dim, "lower": lower, "upper": upper}


def signed(dim):
    signs = (-1.0) ** np.add.outer(range(dim), range(dim))
    return {"known": dim, "lower": np.minimum(signs, 0), "upper": np.maximum(signs, 0)}


CASES = {
    "nothing known, d = 100": {"known": 100, "lower": NEVER},
    "a pair at 0.99, d = 20": {"known": blocks(20, [2]), "lower": NEVER},
    "a block of 5 at 0.99, d = 20": {"known": blocks(20, [5]), "lower": NEVER},
    "a block of 10 at 0.99, d = 20": {"known": blocks(20, [10]), "lower": NEVER},
    "a block of 19 at 0.99, d = 20": {"known": blocks(20, [19]), "lower": NEVER},
    "two blocks of 3 at 0.99, d = 6": {"known": blocks(6, [3, 3]), "lower": NEVER},
    "two blocks of 5 at 0.99, d = 10": {"known": blocks(10, [5, 5]), "lower": NEVER},
    "two blocks of 10 at 0.99, d = 20": {"known": blocks(20, [10, 10]), "lower": NEVER},
    "two blocks of 25 at 0.9, d = 50": {"known": blocks(50, [25, 25], 0.9), "lower": NEVER},
    "four blocks of 5 at 0.8, d = 20": {"known": blocks(20, [5] * 4, 0.8), "lower": NEVER},
    "a block of 10 at 0.3, d = 60": {"known": blocks(60, [10], 0.3), "lower": NEVER},
    "a block of 5 at 0.9, η = 1e6": {
        "known": blocks(12, [5], 0.9),
        "lower": NEVER,
        "concentration": 1e6,
    },
    "a ring at 0.95, d = 20": {"known": ring(20, 0.95)},
    "positive, d = 40": {"known": 40, "lower": 0},
    "positive, d = 100": {"known": 100, "lower": 0},
    "positive, η = 1000, d = 20": {"known": 20, "lower": 0.3, "concentration": 1e3},
    "alternating signs, d = 40": signed(40),
    "all above 0.99, d = 20": {"known": 20, "lower": 0.99},
    "all negative, d = 20": {"known": 20, "upper": 0},
    "±0.1 around an estimate, d = 40": around(40, 0.1),
    "±1e-9 around an estimate, d = 20": around(20, 1e-9),
    "bounds that meet by 1e-6, d = 3": pinched(3, 1e-6),
    "bounds that meet by 1e-3, d = 6": pinched(6, 1e-3),
}


def study(arguments):
    began = time.perf_counter()
    try:
        dist = el.ConditionalLKJ(**arguments)
    except ValueError as error:
        return f"refused in {time.perf_counter() - began:.1f} s, for variables {error.variables}"
    count = int(np.clip(WORK / (dist.sweeps * (dist.dim + 5) ** 3), 64, 20_000))
    report = f"{dist.sweeps} sweeps, found in {time.perf_counter() - began:.1f} s; {count} draws"
    if np.array_equal(dist.lower, NEVER):
        reference = el.ConditionalLKJ(dist.known, dist.concentration).sample(4 * count, rng=1)
    else:
        reference = with_sweeps(dist, 4 * dist.sweeps).sample(count, rng=1)
    expected = summaries(reference, start_of(dist))
    for chains in (dist, with_sweeps(dist, dist.sweeps // 16)):
        found = summaries(chains.sample(count, rng=2), start_of(dist))
        gaps = abs(found.mean(0) - expected.mean(0))
        scores = gaps / np.sqrt(found.var(0) / len(found) + expected.var(0) / len(expected))
        report += f"; z = {scores.max():.1f} ({(gaps / expected.std(0))[scores.argmax()]:.2f} sd)"
    return report


if __name__ == "__main__":
    for name, arguments in CASES.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            print(f"{name}: {study(arguments)}", flush=True)
