"""Race nearkin's exact graph of neighbours against approximate ones, at their usual settings.

Each contender runs once, in a process of its own, on all cores, after a small run that compiles its code.
Recall is judged on a sample of rows. The exit status is 1 if one of nearkin's answers is wrong.
"""

import argparse
import multiprocessing
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks import datasets, machine
from benchmarks.oracle import truths
from benchmarks.scoreboard import duration, table
from benchmarks.stopwatch import timed
from benchmarks.workloads import Workload

K, SAMPLE = 15, 50


def rows_of(name: str) -> np.ndarray:
    """Clouds have 50 normal columns around one of 40 centres, which are spread as widely as their rows."""
    if name == "fashion":
        return datasets.fashion().X_train.astype(np.float32)
    (kind, count), rng = name.split("-"), np.random.default_rng(0)
    centres = rng.standard_normal((40, 50), np.float32) * (kind == "clouds")
    return centres[rng.integers(40, size=int(count))] + rng.standard_normal((int(count), 50), np.float32)


def _nearkin(X: np.ndarray) -> np.ndarray:
    from nearkin import knn

    return knn(X, k=K)[1]


def _hnsw(X: np.ndarray) -> np.ndarray:
    import faiss

    index = faiss.IndexHNSWFlat(X.shape[1], 16)
    index.hnsw.efSearch = 32
    index.add(X)
    return index.search(X, K + 1)[1]


def _pynndescent(X: np.ndarray) -> np.ndarray:
    from pynndescent import NNDescent

    return NNDescent(X, n_neighbors=K + 1, n_jobs=machine.CORES, random_state=0).neighbor_graph[0]


def _pipnn(X: np.ndarray) -> np.ndarray:
    from pipnn import PiPNNTransformer

    return PiPNNTransformer(n_neighbors=K).fit_transform(X).indices.reshape(len(X), -1)


CONTENDERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "nearkin": _nearkin,
    "hnsw": _hnsw,
    "pynndescent": _pynndescent,
    "pipnn": _pipnn,
}


def _run(name: str, contender: str) -> tuple[float, float]:
    """The seconds, and the recall."""
    X, search = rows_of(name), CONTENDERS[contender]
    search(X[: 20_000 if contender == "nearkin" else 3000])
    seconds, found = timed(search, X)
    sample = np.linspace(0, len(X) - 1, SAMPLE).astype(int)
    answers = zip(truths(Workload(X, None, k=K), sample), found[sample], strict=True)
    return seconds, float(np.mean([truth.recall(rows) for truth, rows in answers]))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.graphs", description=__doc__)
    parser.add_argument("tables", nargs="*", help="fashion, clouds-ROWS or normal-ROWS")
    parser.add_argument("--peers", nargs="*", choices=list(CONTENDERS)[1:], default=list(CONTENDERS)[1:])
    options = parser.parse_args()
    names = options.tables or ["fashion", "clouds-500000"]
    if unknown := [name for name in names if not re.fullmatch(r"fashion|(clouds|normal)-\d+", name)]:
        parser.error(f"no table is called {unknown[0]}")
    os.environ.update(machine.environment(False))
    lines, is_exact = [["Rows", "Contender", "Time", "Recall", "nearkin's speed-up"]], True
    for name in names:
        for contender in ["nearkin", *options.peers]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, recall = process.submit(_run, name, contender).result()
            if contender == "nearkin":
                own, is_exact = seconds, is_exact and recall == 1
            lines.append([name, contender, duration(seconds), f"{recall:.3f}", f"{seconds / own:.2f}×"])
            print(*lines[-1], file=sys.stderr)
    print(f"{table(lines)}\n\nOn {machine.describe()}.")
    return int(not is_exact)


if __name__ == "__main__":
    sys.exit(main())
