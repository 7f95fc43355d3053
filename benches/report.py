"""Results as Markdown and as JSON."""

import json
import platform
import re
import sys
from collections import Counter
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

import elliptope as el
from harness import Result
from sides import THREADS

_PACKAGES = ("elliptope", "numpy", "scipy", "torch", "jax", "numpyro", "statsmodels", "cvxpy")


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, name = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{float(f'{seconds / unit:.3g}'):g} {name}"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{2 if ratio < 10 else 1}f}×"


def _line(*columns: object) -> str:
    return f"| {' | '.join(map(str, columns))} |"


def heading(title: str, *columns: str) -> str:
    columns = columns or ("Case", "Ours", "Fastest peer", "Its time", "Ratio", "Floor")
    return f"\n## {title}\n\n{_line(*columns)}\n|---|{'--:|' * (len(columns) - 1)}"


def line(result: Result) -> str:
    peer = result.fastest_peer
    comparison = peer or "", _duration(result.peers.get(peer)), _times(result.ratio)
    return _line(result.label, _duration(result.ours), *comparison, _duration(result.floor))


def compared(results: list[Result]) -> dict[str, list[Result]]:
    """By row, the results that have a ratio."""
    rows = groupby((result for result in results if result.ratio), lambda result: result.row)
    return {row: list(own) for row, own in rows}


def summary(results: list[Result]) -> str:
    columns = "Work", "Cases", "Least ratio", "Geometric mean", "Fastest peer", "Our longest time"
    lines = [heading("Summary", *columns)]
    for row, own in compared(results).items():
        ratios = [result.ratio for result in own]
        wins = Counter(result.fastest_peer for result in own).most_common()
        peers = ", ".join(f"{peer} ({count})" for peer, count in wins)
        figures = _times(min(ratios)), _times(geometric_mean(ratios))
        lines.append(_line(row, len(own), *figures, peers, _duration(max(r.ours for r in own))))
    problems = [f"- {result.label}: {each}" for result in results for each in result.problems]
    lines += ["", environment()] + (["\n## Problems\n", *problems] if problems else [])
    return "\n".join(lines)


def environment() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    machine = f"{model[1] if model else platform.machine()}, {el.instruction_set()}"
    loaded = [name for name in _PACKAGES if name in sys.modules]
    versions = ", ".join(f"{name} {sys.modules[name].__version__}" for name in loaded)
    return f"{machine}, {THREADS} threads; Python {platform.python_version()}, {versions}."


def write(results: list[Result], path: Path) -> None:
    run = {"environment": environment(), "results": [asdict(result) for result in results]}
    path.write_text(json.dumps(run, indent=1) + "\n")


def read(path: Path) -> tuple[list[Result], str]:
    run = json.loads(path.read_text())
    return [Result(**result) for result in run["results"]], run["environment"]
