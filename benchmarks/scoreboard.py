"""The race's results as plain data, and as a Markdown table."""

import math
from dataclasses import asdict
from statistics import geometric_mean
from typing import Any

from benchmarks.stopwatch import Entry, fastest

Row = dict[str, Any]


def score(name: str, description: str, ours: Entry | None, peers: list[Entry], backends: list[Entry]) -> Row:
    """One workload's result. A key is absent where there is nothing to report."""
    row: Row = {"name": name, "description": description}
    if peer := fastest(peers):
        row |= {"peer": peer.contender, "peer_seconds": peer.seconds, "peer_recall": peer.recall}
    if ours and ours.times:
        row["seconds"] = ours.seconds
        if peer and ours.exact:
            row["ratio"] = peer.seconds / ours.seconds
    if backends and backends[0].times and (best := fastest(backends[1:])):
        row |= {
            "planned": backends[0].backend,
            "best_backend": best.setting["backend"],
            "planned_over_best": backends[0].seconds / best.seconds,
        }
    own = [ours, *backends] if ours else backends
    if own:  # a forced back end may refuse a workload; the planner's choice may not
        row["exact"] = all(entry.exact for entry in own if entry.times or entry not in backends[1:])
    return row | {"entries": [_plain(entry) for entry in own + peers]}


def _plain(entry: Entry) -> dict[str, Any]:
    fields = asdict(entry) | {"seconds": entry.seconds}
    return {key: value for key, value in fields.items() if value not in (None, math.inf, [])}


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
    text = table(cells)
    if mean := mean_ratio(rows):
        least = min(rows, key=lambda row: row.get("ratio", math.inf))
        text += f"\n\nGeometric mean {mean:.2f}×; least {least['ratio']:.2f}× ({least['name']})."
    return text


def table(cells: list[list[str]]) -> str:
    """A Markdown table whose first line is its header."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths, strict=True)) + " |" for line in lines)
