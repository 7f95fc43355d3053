"""Draw a run that ``compare.py --json`` wrote: ``python benches/chart.py RUN.json PICTURE.svg``."""

import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib as mpl
import report
from matplotlib.figure import Figure

run, picture = map(Path, sys.argv[1:])
results, environment = report.read(run)
rows = report.compared([result for result in results if "one-thread" not in result.peers])

# Text stays text, and the same run gives the same file.
mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
figure = Figure(figsize=(8, 1.4 + 0.32 * len(rows)), layout="constrained")
axes = figure.subplots()
for dtype, colour, marker, offset in (
    ("float64", "#1f6fb5", "o", -0.14),
    ("float32", "#d9730d", "D", 0.14),
):
    own = [result for row in rows.values() for result in row if result.dtype == dtype]
    x, y = [r.ratio for r in own], [list(rows).index(r.row) + offset for r in own]
    axes.scatter(x, y, 18, colour, marker=marker, alpha=0.6, linewidths=0, label=dtype)
means = [geometric_mean(result.ratio for result in row) for row in rows.values()]
axes.scatter(means, range(len(rows)), 220, "black", marker="|", label="geometric mean")
for y, mean in enumerate(means):
    axes.text(1.02, y, f"{mean:.1f}×", transform=axes.get_yaxis_transform(), va="center")

axes.axvline(1, color="grey", linewidth=1)
axes.set_xscale("log", base=2)
axes.xaxis.set_major_formatter("{x:g}×")
axes.set_yticks(range(len(rows)), list(rows))
axes.set_ylim(len(rows) - 0.5, -0.5)
axes.grid(axis="x", color="#e4e7eb")
axes.set_axisbelow(True)
axes.tick_params(which="both", length=0)
axes.spines[:].set_visible(False)
figure.suptitle("Speed-up over the fastest peer", weight="bold")
figure.supxlabel(f"One dot a case. {environment.partition(';')[0]}.", color="grey", fontsize=9)
axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
figure.savefig(picture, dpi=130, metadata={"Date": None})
