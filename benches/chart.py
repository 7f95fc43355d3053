"""Draw the README's chart from the JSON that ``compare.py --json`` wrote."""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

_DEFAULT = Path(__file__).parents[1] / "docs" / "img" / "speed.svg"
_INK, _MUTED, _GRID = "#1f2328", "#59636e", "#e4e7eb"
_DTYPES = {"float64": ("#1f6fb5", "o", -0.14), "float32": ("#d9730d", "D", 0.14)}
_TICKS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256)
# Text stays text, and the same run gives the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 10, "text.color": _INK}


def _speed_ups(cells: list[dict[str, Any]]) -> dict[str, list[tuple[str, float]]]:
    """The dtype and ratio of each cell, in the rows that are judged against other libraries."""
    rows = defaultdict(list)
    for cell in cells:
        yardstick = {"one-thread"} & cell["peers"].keys()
        if cell["ratio"] and cell["row"]["ratio"] and not yardstick:
            rows[cell["row"]["name"]].append((cell["facts"]["dtype"], cell["ratio"]))
    return rows


def draw(run: dict[str, Any]) -> Figure:
    rows = _speed_ups(run["cells"])
    if not rows:
        raise SystemExit("this run timed no peers, so there is nothing to draw")
    figure = Figure(figsize=(8, 1.4 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for dtype, (colour, marker, offset) in _DTYPES.items():
        points = [
            (ratio, y + offset)
            for y, cells in enumerate(rows.values())
            for own, ratio in cells
            if own == dtype
        ]
        if points:
            x, y = zip(*points, strict=True)
            axes.scatter(x, y, 18, colour, marker=marker, alpha=0.6, linewidths=0, label=dtype)
    means = [statistics.geometric_mean(ratio for _, ratio in cells) for cells in rows.values()]
    axes.scatter(means, range(len(rows)), 260, _INK, marker="|", label="geometric mean")
    axes.axvline(1, color=_MUTED, linewidth=1)

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    ticks = [tick for tick in _TICKS if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.minorticks_off()
    axes.grid(axis="x", color=_GRID)
    axes.set_axisbelow(True)
    axes.tick_params(length=0, labelcolor=_INK)
    axes.spines[:].set_visible(False)
    for y, mean in enumerate(means):
        axes.text(1.02, y, f"{mean:.1f}×", transform=axes.get_yaxis_transform(), va="center")

    machine = run["environment"]
    axes.set_xlabel(
        f"One dot a benchmark. {machine['processor']}, {machine['instruction set']}, "
        f"threads: {machine['threads']}",
        color=_MUTED,
        fontsize=9,
    )
    figure.suptitle("Speed-up over the fastest of NumPy, PyTorch, NumPyro and SciPy", weight="bold")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the JSON of a run")
    parser.add_argument("picture", type=Path, nargs="?", default=_DEFAULT, help="an SVG or a PNG")
    options = parser.parse_args()
    options.picture.parent.mkdir(parents=True, exist_ok=True)
    with mpl.rc_context(_STYLE):
        figure = draw(json.loads(options.run.read_text()))
        figure.savefig(options.picture, dpi=130, metadata={"Date": None})


if __name__ == "__main__":
    main()
