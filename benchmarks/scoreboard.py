"""The race's results as plain data, and as a Markdown table."""

import math
from dataclasses import asdict
from statistics import geometric_mean
from typing import Any

from benchmarks.stopwatch import Entry

Row = dict[str, Any]


def score(name: str, description: str, ours: Entry | None, peers: list[Entry], backends: list[Entry]) -> Row:
    """One workload's result. A key is absent where there is nothing to report."""
    row: Row = {"name": name, "description": description}
    if fastest := _fastest(peers):
        row |= {"peer": fastest.contender, "peer_seconds": fastest.seconds, "peer_recall": fastest.recall}
    if ours and ours.runs:
        row["seconds"] = ours.seconds
        if fastest and ours.exact:
            row["ratio"] = fastest.seconds / ours.seconds
    if backends and backends[0].runs and (best := _fastest(backends[1:])):
        row |= {
            "planned": backends[0].backend,
            "best_backend": best.setting["backend"],
            "planned_over_best": backends[0].seconds / best.seconds,
        }
    own = [ours, *backends] if ours else backends
    if own:  # a forced back end may refuse a workload; the planner's choice may not
        row["exact"] = all(entry.exact for entry in own if entry.runs or entry not in backends[1:])
    row["entries"] = [
        {key: value for key, value in asdict(entry).items() if value not in (None, math.inf)}
        for entry in own + peers
    ]
    return row


def _fastest(entries: list[Entry]) -> Entry | None:
    return min((entry for entry in entries if entry.runs), key=lambda entry: entry.seconds, default=None)


def mean_ratio(rows: list[Row]) -> float | None:
    """The geometric mean of the ratios."""
    ratios = [row["ratio"] for row in rows if "ratio" in row]
    return geometric_mean(ratios) if ratios else None


def duration(seconds: float) -> str:
    """Three significant digits in a fitting unit."""
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"


_COLUMNS = {
    "name": ("Workload", str),
    "description": ("Data", str),
    "peer": ("Fastest peer", str),
    "peer_seconds": ("Its time", duration),
    "peer_recall": ("Its recall", "{:.1%}".format),
    "seconds": ("nearkin", duration),
    "ratio": ("Speed-up", "{:.2f}×".format),
    "exact": ("Answers", lambda exact: "exact" if exact else "FAILED"),
    "planned": ("Planned", str),
    "best_backend": ("Best back end", str),
    "planned_over_best": ("Planned / best", "{:.2f}".format),
}


def markdown(rows: list[Row]) -> str:
    """The table, and the mean and least ratio beneath it."""
    shown = {key: column for key, column in _COLUMNS.items() if any(key in row for row in rows)}
    cells = [[title for title, _ in shown.values()]]
    cells += [[show(row[key]) if key in row else "" for key, (_, show) in shown.items()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells]
    if mean := mean_ratio(rows):
        least = min(rows, key=lambda row: row.get("ratio", math.inf))
        lines += ["", f"Geometric mean {mean:.2f}×; least {least['ratio']:.2f}× ({least['name']})."]
    return "\n".join(lines)
