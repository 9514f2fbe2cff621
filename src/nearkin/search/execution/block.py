"""Search one block of queries: a back end lists candidates, and the one selection orders them."""

import math
from typing import Any

import numpy as np

from nearkin.kernels.copies import SLOT_BITS, find_copies, hand_out
from nearkin.kernels.select import PADDING, select
from nearkin.search.backends.base import ANY_DISTANCE, SKIP_NONE, Backend, Request
from nearkin.search.backends.partition import spread
from nearkin.search.neighbors import Neighbors

_COPIES_FROM = 2**13  # candidates that a block has room for
_MOST_SHARED = 2**20  # neighbours


def search_block(backend: Backend, Q: Any, request: Request, room: int) -> tuple[Neighbors, np.ndarray]:
    """The neighbours of these queries, and which of them found no room. Equal ones are searched once."""
    Q = backend.as_queries(Q)
    k, radius, groups, skip, by_row = request
    assert skip is not None
    count = Q.shape[0]
    if count == 1 or count * room < _COPIES_FROM or len(radius) > 1 or type(Q) is not np.ndarray:
        return search_each(backend, Q, request, room)
    # Copies that each skip one row can share the k + 1 nearest of all rows.
    each_skips_a_row = not len(groups) and len(skip) > 1
    kinds, barred = (SKIP_NONE, skip) if each_skips_a_row else (skip, SKIP_NONE)
    firsts, sources = distinct_rows(Q, kinds)
    if len(firsts) > 0.8 * count:
        return search_each(backend, Q, request, room)
    shared = Request(k and k + each_skips_a_row, radius, groups, kinds, by_row).take(firsts)
    found, missed = search_each(backend, Q.take(firsts, axis=0), shared, room)
    size = count * k or int(found.counts.take(sources).sum())
    if size > count * room + _MOST_SHARED:  # a wide radius: let the queries run out of room, as others do
        return search_each(backend, Q, request, room)
    distances, rows, offsets = np.empty(size), np.empty(size, np.int64), np.zeros(count + 1, np.int64)
    hand_out(
        (found.distances, found.rows, found.offsets), sources, barred, k or size, (distances, rows, offsets)
    )
    return Neighbors(distances[: offsets[-1]], rows[: offsets[-1]], offsets), missed[sources]


def distinct_rows(Q: np.ndarray, kinds: np.ndarray = SKIP_NONE) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and for each row its place among those. A few copies go unseen."""
    firsts, sources = np.empty(len(Q), np.int64), np.empty(len(Q), np.int64)
    return firsts[: find_copies(Q, kinds, np.zeros(1 << SLOT_BITS, np.int32), firsts, sources)], sources


def copies_of_a_row(X: np.ndarray) -> float:
    """About how many, from the repeats in a sample. A single repeat may be luck."""
    sample = np.ascontiguousarray(X[spread(len(X), 2 * math.isqrt(len(X)))], np.float64)
    return (len(sample) - len(distinct_rows(sample)[0]) - 1) * 2 * len(X) / len(sample) ** 2


def search_each(backend: Backend, Q: Any, request: Request, room: int) -> tuple[Neighbors, np.ndarray]:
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
    most += by_row * min(7 * most, 2**16)  # for a bit for each row of the table
    select(distances, rows, offsets, k, radius, by_row, np.empty((2, 2, most + PADDING), np.int64))
    kept = offsets[-1]
    return Neighbors(distances[:kept], rows[:kept], offsets)


def in_row_order(found: Neighbors) -> Neighbors:
    copies = found.distances.copy(), found.rows.copy(), found.offsets.copy()
    return select_nearest(*copies, 0, ANY_DISTANCE, by_row=True)
