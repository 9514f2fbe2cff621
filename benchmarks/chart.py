"""Draw the race's speed-ups, from its --json file, as an SVG bar chart."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.scoreboard import duration

# Each has a contrast of about 4:1 with both a white and a near-black page, so there is no background.
INK, FASTER, SLOWER = "#737b85", "#2a7fd0", "#c96200"
STYLE = {"text.color": INK, "ytick.color": INK, "font.size": 10, "svg.hashsalt": "nearkin"}


def draw(results: dict[str, Any]) -> Figure:
    """One bar for each workload that has a ratio, in the race's order."""
    rows = [row for row in results["workloads"] if "ratio" in row]
    ratios = [row["ratio"] for row in rows]
    figure = Figure(figsize=(8, 1.1 + 0.28 * len(rows)), layout="constrained")
    bars, notes = figure.subplots(1, 2, sharey=True, width_ratios=[2.3, 1])

    colours = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
    bars.barh([row["name"] for row in rows], ratios, height=0.66, color=colours)
    bars.axvline(1, color=INK, linewidth=1, linestyle=(0, (3, 2)), zorder=0)
    bars.set(xlim=(0, max(*ratios, 1) * 1.13), ylim=(len(rows) - 0.4, -0.6))
    bars.set_xticks([1], ["fastest peer = 1×"], color=INK)
    notes.set_xticks([])
    for place, row in enumerate(rows):
        end = max(row["ratio"], 1), place
        bars.annotate(
            f"{row['ratio']:.1f}×", end, (4, 0), textcoords="offset points", va="center", weight="bold"
        )
        notes.text(0, place, f"{row['peer']}, {duration(row['peer_seconds'])}", va="center")
    notes.text(0, -0.7, "Fastest peer", weight="bold")
    for axes in (bars, notes):
        axes.set_frame_on(False)
        axes.tick_params(length=0)

    headline = f"nearkin's speed against the fastest peer: {results['geometric_mean']:.1f}× in geometric mean"
    figure.suptitle(headline, x=0.01, ha="left", size=12, weight="bold")
    figure.supxlabel(
        f"Fit plus exact search on {results['machine']}. Longer is better.", x=0.01, ha="left", size=9
    )
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="what `python -m benchmarks.race --json` wrote")
    parser.add_argument("svg", type=Path, help="the file to write")
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    if results["geometric_mean"] is None:
        parser.error(f"{options.results} holds no ratios: race nearkin and at least one peer")
    with mpl.rc_context(STYLE):
        draw(results).savefig(options.svg, format="svg", transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
