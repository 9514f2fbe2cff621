"""Time the edits of a `MutableIndex`, its queries afterwards against a fresh index's, and opening a file."""

import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import machine
from benchmarks.scoreboard import duration, table
from benchmarks.stopwatch import timed
from nearkin import Index, MutableIndex

TABLES = [(100_000, 384, "cosine"), (100_000, 64, "euclidean"), (1_000_000, 3, "euclidean")]
ADDED, REMOVED = 10_000, 5_000


def _mean(call: Callable[[int], Any], numbers: range) -> str:
    return duration(timed(lambda: [call(number) for number in numbers])[0] / len(numbers))


def _ratio(live: MutableIndex, fresh: Index, ids: np.ndarray, batches: np.ndarray) -> str:
    """The median time of the batches, over that of the fresh index, in alternating runs."""
    ours, theirs = [], []
    for Q in batches:
        (own, found), (plain, expected) = timed(live.query, Q), timed(fresh.query, Q)
        if not (np.array_equal(found[0], expected[0]) and np.array_equal(found[1], ids[expected[1]])):
            sys.exit("The edited index and the fresh one disagree.")
        ours.append(own)
        theirs.append(plain)
    return f"{statistics.median(ours) / statistics.median(theirs):.2f}×"


def _line(rows: int, columns: int, metric: Any, path: Path) -> list[str]:
    rng, live = np.random.default_rng(0), MutableIndex(metric)
    X, Q = (rng.standard_normal((count, columns), np.float32) for count in (rows + ADDED, 2000))
    live.add(range(rows), X[:rows])
    adding = _mean(lambda row: live.add(row, X[row : row + 1]), range(rows, rows + ADDED))
    removing = _mean(live.remove, range(0, rows, rows // REMOVED))
    ids = live.ids
    fresh = Index(X[ids], metric)
    singles, batches = Q[:, None], Q.reshape(5, -1, columns)
    ratios = [
        _ratio(live, fresh, ids, some) for some in (singles[:15], singles[: 30_000 // columns], batches)
    ]
    fresh.save(path)
    opening = statistics.median(timed(lambda: Index.load(path, mmap=True))[0] for _ in range(9))
    return [f"{rows:,} × {columns}", adding, removing, *ratios, duration(opening)]


def main() -> None:
    header = ["Rows", "Add a row", "Remove one", "First queries", "Later ones", "Batches", "Open, mapped"]
    with tempfile.TemporaryDirectory() as folder:
        lines = [_line(*each, Path(folder, f"{number}.index")) for number, each in enumerate(TABLES)]
    print(f"{table([header, *lines])}\n\nOn {machine.describe()}.")


if __name__ == "__main__":
    main()
