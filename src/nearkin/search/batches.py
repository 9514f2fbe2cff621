"""Search many queries in blocks on several threads, with bounded memory beside the result."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.kernels.copies import SLOT_BITS, find_copies, hand_out
from nearkin.kernels.select import PADDING, place, select
from nearkin.search.backend import Backend, Request
from nearkin.search.neighbors import Neighbors
from nearkin.search.threads import run, share

_BLOCK_ENTRIES = 2**20  # candidates that one block may hold, unless a single query needs more
_WORTH_THREADS, _BLOCK_TIME = 4e5, 3e6  # nanoseconds
_COPIES_FROM = 64  # queries in a block
_NO_ROW = np.array([-1])


def search_nearest(backend: Backend, Q: Any, request: Request, threads: int) -> Neighbors:
    """The k nearest of every query, or fewer where fewer are allowed or within the radius."""
    count, k = Q.shape[0], request.k
    room = 128 + 8 * k
    if count == 1:  # the same steps, without the cost of arranging them
        found, missed = _search_each(
            backend, backend.as_queries(Q), request.take(np.zeros(1, np.int64)), room
        )
        if not missed[0]:
            return found
    distances, rows, counts = np.empty(count * k), np.empty(count * k, np.int64), np.empty(count, np.int64)

    def fill(queries: np.ndarray) -> None:
        for some, found in search_until_done(backend, Q, queries, request, room):
            place(found.distances, found.rows, found.offsets, some * k, distances, rows)
            counts[some] = found.counts

    run(fill, query_blocks(backend, Q, slice(0, count), room, threads), threads)
    if count and counts.min() < k:
        filled = (np.arange(k) < counts[:, None]).ravel()
        distances, rows = distances[filled], rows[filled]
    return Neighbors(distances, rows, offsets_of(counts))


def query_blocks(backend: Backend, Q: Any, span: slice, room: int, threads: int) -> list[np.ndarray]:
    order = backend.visiting_order(Q, span, threads)
    largest = max(1, min(backend.largest_block, _BLOCK_ENTRIES // room))
    # Each block costs some Python, so a short job gets one for each thread, and a long one a few more.
    work = len(order) * backend.cost
    alone = work < _WORTH_THREADS or threads == 1
    blocks = 1 if alone else threads * max(1, min(int(work / threads / _BLOCK_TIME), 6))
    return [order[part] for part in share(len(order), blocks, largest)]


def search_until_done(
    backend: Backend, Q: Any, queries: np.ndarray, request: Request, room: int
) -> Iterator[tuple[np.ndarray, Neighbors]]:
    """Yield queries with their neighbours. Those that found no room come again, with more."""
    block = Q.take(queries, axis=0) if type(Q) is np.ndarray and Q.flags.c_contiguous else Q[queries]
    found, missed = _search_block(backend, block, request.take(queries), room)
    yield queries, found
    again, room = queries[missed], room * 8
    size = max(1, _BLOCK_ENTRIES // room)
    for start in range(0, len(again), size):
        yield from search_until_done(backend, Q, again[start : start + size], request, room)


def _search_block(backend: Backend, Q: Any, request: Request, room: int) -> tuple[Neighbors, np.ndarray]:
    """The neighbours of these queries, and which of them found no room. Equal ones are searched once."""
    Q = backend.as_queries(Q)
    k, radius, groups, skip, _ = request
    count = Q.shape[0]
    if count < _COPIES_FROM or not k or len(radius) > 1 or type(Q) is not np.ndarray:
        return _search_each(backend, Q, request, room)
    # Copies that each skip one row can share the k + 1 nearest of all rows.
    kinds, barred = (skip, _NO_ROW) if len(groups) or len(skip) == 1 else (_NO_ROW, skip)
    firsts, sources = distinct_rows(Q, kinds)
    if len(firsts) > 0.8 * count:
        return _search_each(backend, Q, request, room)
    shared = Request(k + (barred is skip), radius, groups, kinds).take(firsts)
    found, missed = _search_each(backend, Q.take(firsts, axis=0), shared, room)
    distances, rows, offsets = (
        np.empty(count * k),
        np.empty(count * k, np.int64),
        np.zeros(count + 1, np.int64),
    )
    hand_out((found.distances, found.rows, found.offsets), sources, barred, k, (distances, rows, offsets))
    return Neighbors(distances[: offsets[-1]], rows[: offsets[-1]], offsets), missed[sources]


def distinct_rows(Q: np.ndarray, kinds: np.ndarray = _NO_ROW) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and for each row its place among those. A few copies go unseen."""
    firsts, sources = np.empty(len(Q), np.int64), np.empty(len(Q), np.int64)
    return firsts[: find_copies(Q, kinds, np.zeros(1 << SLOT_BITS, np.int32), firsts, sources)], sources


def _search_each(backend: Backend, Q: Any, request: Request, room: int) -> tuple[Neighbors, np.ndarray]:
    distances, rows, offsets, missed = backend.candidates(Q, request, room)
    return select_nearest(distances, rows, offsets, request.k, request.radius, request.by_row), missed


def select_nearest(
    distances: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    k: int,
    radius: np.ndarray,
    by_row: bool = False,
) -> Neighbors:
    """Order candidates in place, and keep the first k (all, if k is 0) within the radius."""
    most = len(rows) if len(rows) < 1024 else int(np.diff(offsets).max())
    select(distances, rows, offsets, k, radius, by_row, np.empty((2, 2, most + PADDING), np.int64))
    kept = offsets[-1]
    return Neighbors(distances[:kept], rows[:kept], offsets)


def in_row_order(found: Neighbors) -> Neighbors:
    copies = found.distances.copy(), found.rows.copy(), found.offsets.copy()
    return select_nearest(*copies, 0, np.array([np.inf]), by_row=True)


def offsets_of(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets
