"""Compares repairs with CVXPY's, on random problems of every kind.

    python tools/repair_study.py [DIM ...]

It needs cvxpy, with its solver SCS, which runs to a tolerance of 1e-8 for at most a minute. A line
has both times, the largest difference in a known entry, and how far our weighted distance is above
theirs, which may be below the optimum by breaking a constraint.
"""

import sys
import time
import warnings
from pathlib import Path

import cvxpy
import elliptope as el
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "python" / "helpers"))
from repairs import KINDS, problem, spelled_out


def by_cvxpy(matrix, options):
    weights, lower, upper = spelled_out(matrix, options)
    result, roots = cvxpy.Variable(matrix.shape, PSD=True), np.sqrt(weights / weights.mean())
    distance = cvxpy.sum_squares(cvxpy.multiply(roots, result - np.nan_to_num(matrix)))
    kept, ranged = lower == upper, (lower < upper) & ((lower > -1) | (upper < 1))
    limits = [result[kept] == lower[kept]]
    if ranged.any():
        limits += [result[ranged] >= lower[ranged], result[ranged] <= upper[ranged]]
    with warnings.catch_warnings(action="ignore"):
        cvxpy.Problem(cvxpy.Minimize(distance), limits).solve("SCS", eps=1e-8, time_limit_secs=60)
    return result.value


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def main(dims):
    for dim in dims:
        for kind in KINDS:
            matrix, options = problem(kind, dim, 0)
            ours, seconds = timed(el.nearest_correlation, matrix, min_eigenvalue=0, **options)
            theirs, others = timed(by_cvxpy, matrix, options)
            weights = spelled_out(matrix, options)[0]
            own, other = (np.nansum(weights * (it - matrix) ** 2) for it in (ours, theirs))
            gap = abs(ours - theirs)[weights > 0].max()
            print(
                f"d = {dim:3}, {kind:17} {seconds:8.4f} s against {others:7.3f} s: "
                f"{others / seconds:6.1f}×; differs by {gap:.0e}, "
                f"excess {(own - other) / max(other, 1e-9):+.0e}",
                flush=True,
            )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [4, 10, 30, 100, 200])
