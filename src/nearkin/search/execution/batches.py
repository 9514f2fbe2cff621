"""Search many queries in blocks on several threads, with bounded memory beside the result."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nearkin.kernels.select import place
from nearkin.search.backends.base import Backend, Request
from nearkin.search.costs import COSTS
from nearkin.search.execution import scratch
from nearkin.search.execution.block import search_block, search_each
from nearkin.search.execution.copying import take_rows
from nearkin.search.execution.threads import even_spans, run
from nearkin.search.neighbors import Neighbors

BLOCK_ENTRIES = 2**20  # candidates that one block may hold, unless a single query needs more
CAPACITY_GROWTH = 8  # each time that a query overflows
_WORTH_A_VIEW = 512  # queries
_NEIGHBOR_TIME = 40  # nanoseconds
_PYTHON_TIME, _BLOCK_TIME = 1.2e5, 3e6  # nanoseconds for a block: under the GIL, and in all


type Progress = Callable[[int, int], object] | None


def search_nearest(
    backend: Backend, Q: Any, request: Request, threads: int, progress: Progress = None
) -> Neighbors:
    """The k nearest of every query, or fewer where fewer are allowed or within the radius."""
    count, k = Q.shape[0], request.k
    backend, capacity = backend.for_batch(count, k), initial_capacity(k)
    is_plain = k == 1 and request.bars_no_row and progress is None
    if is_plain and (closest := backend.closest(Q, threads)) is not None:
        return closest
    spare = threads // (-(-count // backend.few_queries) or 1)
    if spare > 1 and (shared := backend.on_threads(spare)) is not backend:
        backend, threads = shared, threads // spare
    if count == 1 and progress is None:  # the same steps, without the cost of arranging them
        own = request.take(np.zeros(1, np.int64)) if request.skip is None else request
        found, overflowed = search_each(backend, backend.as_queries(Q), own, capacity)
        if not overflowed[0]:
            return found
    distances, rows, offsets = scratch.blank_result(count, k)
    counts, done, reporting = offsets[1:], 0, threading.Lock()

    def fill(queries: np.ndarray) -> None:
        nonlocal done
        for some, found in search_until_done(backend, Q, queries, request, capacity):
            place(found.distances, found.rows, found.offsets, some * k, distances, rows)
            counts[some] = found.counts
        if progress is not None:
            with reporting:
                done += len(queries)
                progress(done, count)

    blocks = backend.own_blocks(Q, k, threads) or query_blocks(backend, Q, slice(0, count), k, threads)
    run(fill, blocks, threads)
    if count and counts.min() < k:
        filled = (np.arange(k) < counts[:, None]).ravel()
        distances, rows = distances[filled], rows[filled]
    return Neighbors(distances, rows, offsets.cumsum(out=offsets))


def initial_capacity(neighbors: int) -> int:
    """How many candidates to allow a query at first."""
    return 128 + min(8 * neighbors, 2 * neighbors + 4096)


def query_blocks(backend: Backend, Q: Any, span: slice, neighbors: int, threads: int) -> list[np.ndarray]:
    """The query numbers of each block, for about this many neighbours a query."""
    order = backend.visiting_order(Q, span, threads)
    largest = max(1, min(backend.largest_block, BLOCK_ENTRIES // initial_capacity(neighbors)))
    # Only one thread at a time runs a block's Python, so a short job is quickest on a few.
    neighbor = _NEIGHBOR_TIME + (Q.shape[1] * COSTS.pair_column if type(Q) is np.ndarray else 0)
    work = len(order) * (backend.cost + neighbor * neighbors) if backend.cost else 0
    threads = min(threads, math.isqrt(int(work / _PYTHON_TIME)))
    turns = min(int(work / _BLOCK_TIME), len(order) // backend.ample_block, 6 * threads)
    blocks = threads * max(1, turns // threads) if threads > 1 else 1
    return [order[part] for part in even_spans(len(order), blocks, largest, backend.grain)]


def search_until_done(
    backend: Backend, Q: Any, queries: np.ndarray, request: Request, capacity: int
) -> Iterator[tuple[np.ndarray, Neighbors]]:
    """Yield queries with their neighbours. Those that overflowed come again, with more capacity."""
    found, overflowed = search_block(backend, block_of(Q, queries), request.take(queries), capacity)
    yield queries, found
    again, capacity = queries[overflowed], capacity * CAPACITY_GROWTH
    if not len(again):
        return
    backend = backend.for_retry(len(again), request.k, capacity)
    size = max(1, min(BLOCK_ENTRIES // capacity, backend.largest_block))
    for start in range(0, len(again), size):
        yield from search_until_done(backend, Q, again[start : start + size], request, capacity)


def block_of(Q: Any, queries: np.ndarray) -> Any:
    """These queries. Many consecutive ones need no copy."""
    if type(Q) is not np.ndarray:
        return Q[queries]
    count = len(queries)
    if count > _WORTH_A_VIEW and queries[-1] - queries[0] == count - 1 and (queries[:-1] < queries[1:]).all():
        return Q[queries[0] : queries[0] + count]
    return take_rows(Q, queries)


def offsets_of(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets
