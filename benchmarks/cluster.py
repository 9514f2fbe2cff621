"""nearkin on local Dask workers: `python -m benchmarks.cluster [speed] [scale]`.

speed  two one-thread workers against one two-thread process, and against faiss on each block
scale  a training set larger than a worker's memory limit, against a tenth of it

Times cover indexing, searching and fetching the answer. Rows are normal float32, already on the workers for
`speed` and drawn there on the clock for `scale`.
"""

import argparse
import os
import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from statistics import median
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, get_task_stream, wait

from benchmarks import machine
from benchmarks.stopwatch import timed
from nearkin import Index
from nearkin.cluster.client import local_cluster

K, COLUMNS, ROUNDS = 10, 64, 3
MEMORY_LIMIT = 1_500_000_000


def normal(rows: int, chunk: int, seed: int) -> da.Array:
    return da.random.default_rng(seed).standard_normal((rows, COLUMNS), dtype=np.float32, chunks=(chunk, -1))


@contextmanager
def warm_cluster(workers: int, **options: Any) -> Iterator[Client]:
    """One-thread workers that have loaded the compiled code."""

    def warm_up() -> None:
        from nearkin.cluster.index.sharded import ShardedIndex  # noqa: F401

        rows = np.random.default_rng(0).standard_normal((20_000, COLUMNS), dtype=np.float32)
        Index(rows, n_jobs=1).query(rows[:100])

    warm_up()
    with local_cluster(workers, 1, **options) as cluster, Client(cluster) as client:
        client.run(warm_up)
        dask.compute(*Index(normal(40_000, 10_000, 0)).query(normal(400, 100, 1)))
        yield client


def faiss_block(Q: np.ndarray, X: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    faiss.omp_set_num_threads(1)
    faiss.cvar.distance_compute_blas_threshold = 0
    squares, rows = faiss.knn(Q, X, K)
    return squares, rows + start


def numpy_block(Q: np.ndarray, X: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    squares = np.array([np.square(X - query).sum(axis=1) for query in Q.astype(np.float64)])
    rows = np.argpartition(squares, K, axis=1)[:, :K]
    return np.take_along_axis(squares, rows, axis=1), rows + start


def best_rows(*parts: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    squares, rows = map(np.hstack, zip(*parts, strict=True))
    return np.take_along_axis(rows, np.argsort(squares, axis=1)[:, :K], axis=1)


def search_each_block(search: Callable, X: da.Array, Q: da.Array) -> np.ndarray:
    """What one writes by hand: every block of queries against every block of rows, and a merge."""
    blocks = list(zip(X.to_delayed().ravel(), np.cumsum([0, *X.chunks[0][:-1]]), strict=True))
    merged = [
        dask.delayed(best_rows)(*(dask.delayed(search)(queries, *block) for block in blocks))
        for queries in Q.to_delayed().ravel()
    ]
    return np.concatenate(dask.compute(*merged))


def speed(factor: float) -> None:
    rows, queries = 400_000, int(384_000 * factor)
    os.environ["OPENBLAS_CORETYPE"] = machine.environment(False).get("OPENBLAS_CORETYPE", "")
    with warm_cluster(2) as client:
        X, Q = dask.persist(normal(rows, rows // 2, 0), normal(queries, 6_000, 1))
        wait([X, Q])
        local_X, local_Q = dask.compute(X, Q)
        client.run(faiss_block, local_Q[:100], local_X[:1000], 0)
        print(f"speed: {rows:,} × {COLUMNS}, {queries:,} queries, k={K}")
        jobs = {
            "one process, two threads": lambda: Index(local_X, n_jobs=2).query(local_Q, K),
            "rows in shards": lambda: dask.compute(*Index(X).query(Q, K)),
            "a copy on each worker": lambda: dask.compute(*Index(local_X).query(Q, K)),
        }
        times, expected = {name: [] for name in jobs}, None
        for name in [*jobs] * ROUNDS:  # in turn, so that a slow spell of the machine hits all alike
            seconds, found = timed(jobs[name])
            expected = expected or found
            np.testing.assert_array_equal(found, expected)
            times[name].append(seconds)
        faiss_seconds, faiss_rows = timed(lambda: search_each_block(faiss_block, X, Q))
    alone = median(times["one process, two threads"])
    for name, runs in times.items():
        print(
            f"  {name:32}{median(runs):6.1f} s ({min(runs):.1f} to {max(runs):.1f})  "
            f"{alone / median(runs):.0%} of one process, {faiss_seconds / median(runs):.1f}× faiss"
        )
    right = (faiss_rows == expected[1]).mean()
    print(f"  {'faiss on each block':32}{faiss_seconds:6.1f} s  {right:.2%} of its neighbours are right")


def bytes_sent(client: Client) -> int:
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def one_size(rows: int, queries: int) -> dict[str, float]:
    with warm_cluster(4, memory_limit=MEMORY_LIMIT) as client:
        X, Q = normal(rows, 160_000, 0), normal(queries, queries // 2, 1)
        before = bytes_sent(client)
        indexing, index = timed(lambda: Index(X))
        between = bytes_sent(client)
        with get_task_stream(client) as stream:
            searching, (_, found) = timed(lambda: dask.compute(*index.query(Q, K)))
        figures = {
            "rows": rows,
            "MB of rows": X.nbytes / 1e6,
            "shards": len(index.shard_sizes),
            "seconds to draw and index": indexing,
            "seconds to search": searching,
            "seconds in all": indexing + searching,
            "tasks in the search": len(stream.data),
            "MB moved to index": (between - before) / 1e6,
            "MB moved to search": (bytes_sent(client) - between) / 1e6,
            "peak MB, client and scheduler": peak_bytes() / 1e6,
            "peak MB, fullest worker": max(client.run(peak_bytes).values()) / 1e6,
        }
        np.testing.assert_array_equal(found[:2], search_each_block(numpy_block, X, Q[:2]))
    return figures


def scale(factor: float) -> None:
    queries, columns = int(4_000 * factor), []
    print(f"scale: {queries:,} queries, k={K}, four one-thread workers of {MEMORY_LIMIT / 1e6:,.0f} MB")
    for rows in (640_000, 6_400_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that each has its own peak
            columns.append(fresh.submit(one_size, rows, queries).result())
    small, large = columns
    for name in small:
        ratio = f"{large[name] / small[name]:7.1f}×" if small[name] >= 0.05 else ""
        print(f"  {name:32}{small[name]:12,.1f}{large[name]:14,.1f}{ratio}")


def main() -> None:
    parts = {"speed": speed, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="speed or scale; by default both")
    parser.add_argument("--queries", type=float, default=1.0, metavar="FACTOR", help="scale the queries")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    print(machine.describe())
    for name in options.parts or parts:
        parts[name](options.queries)


if __name__ == "__main__":
    main()
