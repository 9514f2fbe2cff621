"""Race the jobs of a search service against their peers: filters, inner product, bits, counts and pairs.

Each contender runs in a process of its own, on all cores. A time is a median, and nearkin's answer must agree
with the peer's. The exit status is 1 if one does not.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from benchmarks import machine
from benchmarks.scoreboard import duration, table
from benchmarks.stopwatch import timed
from benchmarks.workloads import WORKLOADS

K = 10
Call = Callable[[], Any]


class Job(NamedTuple):
    """`prepare(is_peer)` makes the data, and returns the calls to time: one for each of a peer's settings."""

    description: str
    peer: str
    prepare: Callable[[bool], list[Call]]
    tolerance: float = 0.0  # for a peer that works in float32
    comparable: Callable[[Any], Any] = np.asarray


def _index(*arguments: Any, **options: Any) -> Any:
    from nearkin import Index

    return Index(*arguments, **options)


def _bits(rows: int, queries: int, width: int, density: float) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [
        np.packbits(rng.random((count, width), np.float32) < density, axis=1) for count in (rows, queries)
    ]


def _hamming(is_peer: bool) -> list[Call]:
    X, Q = _bits(120_000, 1000, 768, 0.5)
    if not is_peer:
        return [lambda: _index(X, "hamming", packed=True).query(Q, K)[0]]
    import faiss

    return [lambda variant=variant: faiss.knn_hamming(Q, X, K, variant)[0] / 768 for variant in ("hc", "mc")]


def _tanimoto(is_peer: bool) -> list[Call]:
    X, Q = _bits(100_000, 100, 2048, 0.03)
    if not is_peer:
        return [lambda: _index(X, "tanimoto", packed=True).query(Q, K)[0]]
    from concurrent.futures import ThreadPoolExecutor

    def search() -> list[np.ndarray]:
        columns = X.view(np.uint64).T.copy()
        ones = np.bitwise_count(columns).sum(axis=0, dtype=np.int32)

        def nearest(query: np.ndarray) -> np.ndarray:
            both = np.zeros(len(X), np.uint16)
            for column, word in zip(columns, query, strict=True):
                both += np.bitwise_count(column & word)
            either = ones + int(np.bitwise_count(query).sum()) - both
            return np.sort(np.partition((either - both) / either, K)[:K])

        with ThreadPoolExecutor(machine.CORES) as pool:
            return list(pool.map(nearest, Q.view(np.uint64)))

    return [search]


def _filtered(is_peer: bool) -> list[Call]:
    job = WORKLOADS["embed384"]()
    X, query, where = job.X, job.Q[:1], np.random.default_rng(0).random(len(job.X)) < 0.01
    if not is_peer:
        index = _index(X)
        return [lambda: index.query(query, K, where=where)[0]]
    import faiss

    flat, bitmap = faiss.IndexFlatL2(X.shape[1]), np.packbits(where, bitorder="little")
    flat.add(X)
    return [
        lambda: np.sqrt(
            flat.search(query, K, params=faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap)))[0]
        )
    ]


def _inner_product(workload: str, spread: float) -> Callable[[bool], list[Call]]:
    def prepare(is_peer: bool) -> list[Call]:
        job = WORKLOADS[workload]()
        X = job.X * np.random.default_rng(1).lognormal(0, spread, (len(job.X), 1)).astype(np.float32)
        if not is_peer:
            return [lambda: _index(X, "inner_product").query(job.Q, K)[0]]
        import faiss

        def search(query_block: int) -> np.ndarray:
            faiss.cvar.distance_compute_blas_threshold = 0
            faiss.cvar.distance_compute_blas_query_bs = query_block
            return -faiss.knn(job.Q, X, K, faiss.METRIC_INNER_PRODUCT)[0]

        return [lambda: search(4096), lambda: search(512)]

    return prepare


def _points(is_peer: bool) -> tuple[np.ndarray, Call]:
    from scipy.spatial import cKDTree

    X = np.random.default_rng(0).random((200_000, 3))
    return X, lambda: cKDTree(X, balanced_tree=False) if is_peer else _index(X)


def _counts(is_peer: bool) -> list[Call]:
    X, build = _points(is_peer)
    Q = X[:10_000]
    if is_peer:
        return [lambda: build().query_ball_point(Q, 0.2, return_length=True, workers=machine.CORES)]
    return [lambda: build().count(Q, 0.2)]


def _pairs(is_peer: bool) -> list[Call]:
    _, build = _points(is_peer)
    return [lambda: build().query_pairs(0.03, output_type="ndarray") if is_peer else build().pairs(0.03)]


def _pair_keys(pairs: np.ndarray) -> np.ndarray:
    return np.sort(pairs[:, 0] << 32 | pairs[:, 1])


JOBS = {
    "filter": Job("One query; a mask keeps 1% of 100,000 × 384", "faiss, with a selector", _filtered, 1e-4),
    "dot128": Job(
        "Inner product, 100,000 × 128, 4,000 queries", "faiss", _inner_product("gauss128", 0), 1e-4
    ),
    "dot384": Job(
        "Inner product, 100,000 × 384 of unequal lengths, 3,000 queries",
        "faiss",
        _inner_product("embed384", 0.3),
        1e-4,
    ),
    "hamming": Job("Hamming, 120,000 × 768 bits, 1,000 queries", "faiss", _hamming),
    "tanimoto": Job("Tanimoto, 100,000 × 2,048 bits, 100 queries", "NumPy's popcount", _tanimoto),
    "counts": Job("Counts of about 5,000 in 200,000 × 3, 10,000 queries", "cKDTree", _counts),
    "pairs": Job("All 2.2 million pairs within a radius, 200,000 × 3", "cKDTree", _pairs, 0, _pair_keys),
}


def _run(name: str, is_peer: bool) -> tuple[float, Any]:
    """The median time of the fastest setting, and its answer."""
    job, results = JOBS[name], []
    for call in job.prepare(is_peer):
        answer, times = call(), []
        while len(times) < 3 or sum(times) < 0.5:
            times.append(timed(call)[0])
        results.append((statistics.median(times), job.comparable(answer)))
    return min(results, key=lambda result: result[0])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service", description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=JOBS, help="only these jobs (default: all)")
    names = parser.parse_args().jobs or list(JOBS)
    os.environ.update(machine.environment(False))
    lines, wrong = [["Job", "Peer", "Its time", "nearkin", "Speed-up"]], False
    for name in names:
        job, results = JOBS[name], []
        for is_peer in (False, True):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results.append(process.submit(_run, name, is_peer).result())
        (own, answer), (peer, expected) = results
        agrees = answer.shape == expected.shape and np.allclose(answer, expected, job.tolerance, 0)
        ratio, wrong = f"{peer / own:.2f}×" if agrees else "wrong", wrong or not agrees
        lines.append([job.description, job.peer, duration(peer), duration(own), ratio])
    print(f"{table(lines)}\n\nOn {machine.describe()}.")
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
