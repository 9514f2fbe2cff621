"""Time what a user waits for on small jobs: one row at a time, and the command's start-up."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import datasets, machine
from benchmarks.oracle import truths
from benchmarks.scoreboard import duration, table
from benchmarks.stopwatch import timed
from benchmarks.workloads import WORKLOADS

IRIS = Path(__file__).parent.parent / "examples" / "iris.csv"


def one_row() -> list[list[str]]:
    """Median times of single queries on Shuttle, with k=10."""
    from scipy.spatial import cKDTree
    from sklearn import neighbors

    import nearkin

    job, labels = WORKLOADS["shuttle"](), datasets.shuttle().y_train
    index, tree = nearkin.Index(job.X), cKDTree(job.X, balanced_tree=False)
    for query, truth in enumerate(truths(job, np.arange(32))):
        distances, rows = index.query(job.Q[query : query + 1], job.k)
        if not truth.is_met_by(rows[0], distances[0]):
            sys.exit(f"nearkin's answer to query {query} is wrong.")
    ours, theirs = (home.KNeighborsClassifier(job.k).fit(job.X, labels) for home in (nearkin, neighbors))
    pairs = {
        ("`Index.query`", "cKDTree"): (
            lambda row: index.query(row, job.k),
            lambda row: tree.query(row, job.k),
        ),
        ("`predict`", "scikit-learn"): (ours.predict, theirs.predict),
    }
    lines = [["One row", "Peer", "Its time", "nearkin", "Speed-up"]]
    for names, calls in pairs.items():
        own, peer = (_per_row(call, job.Q[:2000]) for call in calls)
        lines.append([*names, duration(peer), duration(own), f"{peer / own:.2f}×"])
    return lines


def _per_row(call: Callable[[np.ndarray], Any], Q: np.ndarray) -> float:
    return statistics.median(timed(call, row)[0] for row in Q[:, None])


def start_up() -> list[list[str]]:
    """Median times of whole processes, in units of importing scikit-learn's neighbours."""
    unit, usage = ["-c", "import sklearn.neighbors"], ["-m", "nearkin", "--help"]
    fit = ["-m", "nearkin", "fit", str(IRIS), "--target", "species"]
    with tempfile.TemporaryDirectory() as folder:
        # Python's own bytecode is always cached, as it is after `pip install`.
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}

        def run(arguments: list[str], kernels: str = "warm") -> None:
            env = variables | {"NEARKIN_CACHE_DIR": f"{folder}/{kernels}"}
            subprocess.run([sys.executable, *arguments], env=env, stdout=subprocess.DEVNULL, check=True)

        def median(arguments: list[str]) -> float:
            run(arguments)
            return statistics.median(timed(run, arguments)[0] for _ in range(5))

        times = {
            '`python -c "import sklearn.neighbors"`': (unit_seconds := median(unit)),
            "`nearkin --help`": median(usage),
            "`nearkin fit` on Iris": median(fit),
            "The same with an empty cache (one run)": timed(run, fit, "cold")[0],
        }
    lines = [[name, duration(seconds), f"{seconds / unit_seconds:.2f}"] for name, seconds in times.items()]
    return [["Start-up", "Time", "Units"], *lines]


def main() -> None:
    parts = {"one-row": one_row, "start-up": start_up}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.latency", description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="only this part (default: both)")
    chosen = parser.parse_args().part
    for name in [chosen] if chosen else parts:
        print(table(parts[name]()), end="\n\n")
    print(f"On {machine.describe()}.")


if __name__ == "__main__":
    main()
