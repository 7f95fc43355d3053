"""Time elliptope beside PyTorch, NumPyro, SciPy and hand-written NumPy, and judge each cell.

Every side runs warm, in this process, with the allocation of its result included, and must give
the same answer. A ratio is the fastest peer's time over ours. The floor is one NumPy pass that
reads the inputs and fills a fresh output, and a cell within 1.25× of it is done. The exit status
is 1 if a side raised or our answer was wrong. A missed target, or a peer's wrong answer, is only
reported.
"""

import argparse
import re
import sys
from pathlib import Path

import harness
import report
import suite
import survey
import timing
from libraries import LIBRARIES

_PEERS = [name for name in LIBRARIES if not name.startswith("elliptope")]


def _peers(text: str) -> list[str]:
    names = text.split(",")
    if unknown := set(names) - set(_PEERS):
        raise argparse.ArgumentTypeError(f"no peer is called {', '.join(sorted(unknown))}")
    return names


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", type=re.compile, help="a regex for 'row: cell' names")
    add("--survey", action="store_true", help="every method, at awkward sizes, worst first")
    add("--peers", type=_peers, default=_PEERS, help=f"some of {','.join(_PEERS)}")
    add("--ours-only", action="store_true", help="time no peers, but still check the answers")
    add("--budget", type=float, help="seconds of repeats for each side of a cell")
    add("--smoke", action="store_true", help="tiny sizes and one repeat: the times mean nothing")
    add("--list", action="store_true", help="name the cells, and run nothing")
    add("--json", type=Path, metavar="FILE", help="also write every time to this file")
    return parser.parse_args()


def main() -> int:
    options = _options()
    peers = [] if options.ours_only else options.peers
    default_budget = survey.BUDGET if options.survey else timing.BUDGET
    budget = 0 if options.smoke else options.budget or default_budget
    cells = [
        cell
        for cell in (survey if options.survey else suite).cells()
        if options.pattern.search(f"{cell.row.name}: {cell.label}")
    ]
    with_import = not options.survey and options.pattern.search(suite.IMPORT.name)
    if not cells and not with_import:
        sys.exit(f"no cell matches {options.pattern.pattern!r}: see --list")
    if options.list:
        print(*(f"{cell.row.name}: {cell.label}" for cell in cells), sep="\n")
        return 0

    results: list[harness.Result] = []

    def record(result: harness.Result) -> None:
        # The survey's table comes ranked, at the end, so until then it is only progress.
        stream = sys.stderr if options.survey else sys.stdout
        if not results or results[-1].row != result.row:
            print(report.heading(f"{result.row.name} ({report.target(result.row)})"), file=stream)
        print(report.line(result), file=stream, flush=True)
        for problem in result.problems + result.wrong_peers:
            print(problem, file=sys.stderr)
        results.append(result)

    for result in harness.measure_all(cells, peers, budget, options.smoke):
        record(result)
    if with_import:
        record(harness.measure_import(suite.IMPORT, "on top of NumPy", options.smoke))
    if options.survey:
        ranked = sorted(results, key=lambda result: result.ratio or 0)
        print(report.heading("Every cell, worst first"), *map(report.line, ranked), sep="\n")
    print(report.summary(results))
    if options.json:
        report.write_json(results, options.json)
    return any(result.problems for result in results)


if __name__ == "__main__":
    sys.exit(main())
