"""Time elliptope beside its peers, and print a Markdown report. See docs/performance.md.

The exit status is 1 if a side raised or gave a wrong answer.
"""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

# OpenMP's idle threads spin for 200 ms by default, which the next side would have to wait out.
os.environ.setdefault("KMP_BLOCKTIME", "5")

import harness
import report
from fits import fits
from jobs import jobs
from sides import PEERS
from table import Sizes, table

#: The sizes, the turns that each side gets, and the seconds of a turn.
EFFORTS = {
    "full": (Sizes(5_000_000, (100_000, 10_000_000), largest_dim=1000), 4, 0.1),
    "quick": (Sizes(1_000_000, (100_000, 1_000_000), largest_dim=512), 3, 0.015),
    "smoke": (Sizes(6400, (2000,), largest_dim=8), 0, 0),
}
OUR_OTHER_SIDES = ("one-thread", "own-lkj")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    effort = {"action": "store_const", "dest": "effort", "default": "full"}
    add("pattern", nargs="?", default="", type=re.compile, help="a regex to find in 'row: case'")
    add("--peers", nargs="+", choices=[*PEERS, "cvxpy"], default=["numpy", "scipy", "torch"])
    add("--quick", const="quick", help="smaller sizes and fewer repeats", **effort)
    add("--smoke", const="smoke", help="tiny sizes, whose times mean nothing", **effort)
    add("--alone", action="store_true", help="time elliptope only")
    add("--against", type=Path, metavar="FILE", help="compare with an earlier run, not with peers")
    add("--json", type=Path, metavar="FILE", help="also write every time to this file")
    return parser.parse_args()


def _work(sizes: Sizes) -> Iterator[tuple[harness.Result, Iterable[str], Callable[..., None]]]:
    """Each result to fill in, the sides that it can be compared with, and what measures it."""
    for row, cases in table(sizes).items():
        for case, dtype in [(each, dtype) for each in cases for dtype in each.dtypes]:
            result = harness.Result(row, f"{case}, {dtype}", dtype)
            yield result, case.peers, partial(harness.measure, result, case)
    for row, job in sorted([*jobs(sizes), *fits(sizes)], key=lambda pair: pair[0]):
        result = harness.Result(row, job.label, "float64")
        yield result, job.sides, partial(harness.measure_job, result, job)


def main() -> int:
    options = _options()
    sizes, turns, seconds = EFFORTS[options.effort]
    earlier = report.read(options.against)[0] if options.against else []
    before = {(result.row, result.label): result.ours for result in earlier if result.ours}
    results = []
    for result, named, measure in _work(sizes):
        peers = [peer for peer in named if peer in (*options.peers, *OUR_OTHER_SIDES)]
        row, label = result.row, result.label
        wanted = peers and options.pattern.search(f"{row}: {label}")
        if not wanted or (options.against and (row, label) not in before):
            continue
        if not results or results[-1].row != row:
            print(report.heading(row))
        try:
            measure([] if options.alone or options.against else peers, turns, seconds)
        except Exception as error:  # One broken case must not cost the rest of a long run.
            result.problems.append(f"{type(error).__name__}: {error}")
        if options.against:
            result.peers = {options.against.stem: before[row, label]}
        print(report.line(result), *result.problems, flush=True)
        results.append(result)
    if not results:
        sys.exit("no case fits this pattern, these peers and these sizes")
    print(report.summary(results))
    if options.json:
        report.write(results, options.json)
    return any(result.problems for result in results)


if __name__ == "__main__":
    sys.exit(main())
