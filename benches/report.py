"""Results as Markdown and as JSON."""

import json
import os
import platform
import statistics
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import elliptope as el
from cell import Row
from harness import Result
from libraries import THREADS

_PACKAGES = ("numpy", "scipy", "torch", "jax", "numpyro", "dask")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, name = next((u, n) for u, n in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= u)
    return f"{float(f'{seconds / (unit or 1e-6):.3g}'):g} {name}"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{2 if ratio < 10 else 1}f}×"


def target(row: Row) -> str:
    if row.seconds:
        return f"≤ {duration(row.seconds)}"
    mean = f", mean ≥ {row.mean_ratio:g}×" if row.mean_ratio else ""
    return f"≥ {row.ratio:.3g}×{mean}"


def _line(*columns: object) -> str:
    return f"| {' | '.join(map(str, columns))} |"


def _header(*names: str) -> str:
    return f"{_line(*names)}\n|---|{'--:|' * (len(names) - 1)}"


def heading(title: str) -> str:
    columns = _header("cell", "ours", "fastest peer", "its time", "ratio", "floor", "verdict")
    return f"\n## {title}\n\n{columns}"


def line(result: Result) -> str:
    peer = result.fastest_peer
    return _line(
        result.label,
        duration(result.ours),
        peer or "",
        duration(result.peers.get(peer)),
        _times(result.ratio),
        duration(result.floor),
        result.verdict,
    )


def summary(results: list[Result]) -> str:
    columns = _header("row", "cells", "min ratio", "geometric mean", "target", "cells met")
    lines = [f"\n## Summary\n\n{columns}"]
    for row in dict.fromkeys(result.row for result in results):
        own = [result for result in results if result.row == row]
        ratios = [result.ratio for result in own if result.ratio]
        mean = statistics.geometric_mean(ratios) if ratios else None
        short = " (MISSED)" if mean and row.mean_ratio and mean < row.mean_ratio else ""
        verdicts = [result.verdict for result in own]
        at_floor = verdicts.count("at floor")
        met = f"{verdicts.count('met')}{f' + {at_floor} at floor' if at_floor else ''}"
        least = _times(min(ratios, default=None))
        lines.append(_line(row.name, len(own), least, _times(mean) + short, target(row), met))
    lines.append("\n" + "; ".join(f"{name} {value}" for name, value in environment().items()))
    for title, notes in (("Wrong answers from peers", "wrong_peers"), ("Failures", "problems")):
        found = [f"- {r.label}: {note}" for r in results for note in getattr(r, notes)]
        lines += [f"\n## {title}\n", *found] if found else []
    return "\n".join(lines)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def environment() -> dict[str, str]:
    found = {
        "processor": _processor(),
        "threads": f"{THREADS} of {os.cpu_count()}",
        "instruction set": el.instruction_set(),
        "system": platform.system(),
        "Python": platform.python_version(),
        "elliptope": el.__version__,
    }
    for package in _PACKAGES:
        for installed in metadata.distributions(name=package):
            found.setdefault(package, installed.version)
    return found


def write_json(results: list[Result], path: Path) -> None:
    cells = [asdict(r) | {"ratio": r.ratio, "verdict": r.verdict} for r in results]
    path.write_text(json.dumps({"environment": environment(), "cells": cells}, indent=1) + "\n")
