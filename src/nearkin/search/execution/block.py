"""Search one block of queries: a back end lists candidates, and the one selection orders them."""

import math
from typing import Any

import numpy as np

from nearkin.kernels.copies import SLOT_BITS, copy_answers, find_copies
from nearkin.kernels.select import PADDING, select
from nearkin.search.backends.base import ANY_DISTANCE, SKIP_NONE, Backend, Request
from nearkin.search.backends.partition import spread
from nearkin.search.neighbors import Neighbors

_COPIES_FROM = 2**13  # of a block's total capacity; a smaller block is not worth looking for copies in
_MOST_SHARED = 2**20  # neighbours that copying answers may add beyond that capacity


def search_block(backend: Backend, Q: Any, request: Request, capacity: int) -> tuple[Neighbors, np.ndarray]:
    """The neighbours of these queries, and which of them overflowed. Equal ones are searched once."""
    Q = backend.as_queries(Q)
    k, radius, groups, skip = request[:4]
    assert skip is not None
    count = Q.shape[0]
    is_quick = count == 1 or count * capacity < _COPIES_FROM or backend.ignores_copies
    if is_quick or len(radius) > 1 or type(Q) is not np.ndarray:
        return search_each(backend, Q, request, capacity)
    # Copies that each skip one row can share the k + 1 nearest of all rows.
    each_skips_a_row = not len(groups) and len(skip) > 1
    shared_skip, excluded = (SKIP_NONE, skip) if each_skips_a_row else (skip, SKIP_NONE)
    firsts, sources = distinct_rows(Q, shared_skip)
    if len(firsts) > 0.8 * count:
        return search_each(backend, Q, request, capacity)
    shared = request._replace(k=k and k + each_skips_a_row, skip=shared_skip).take(firsts)
    found, overflowed = search_each(backend, Q.take(firsts, axis=0), shared, capacity)
    size = count * k or int(found.counts.take(sources).sum())
    if size > count * capacity + _MOST_SHARED:  # Under so wide a radius, let the copies overflow too.
        return search_each(backend, Q, request, capacity)
    distances, rows, offsets = np.empty(size), np.empty(size, np.int64), np.zeros(count + 1, np.int64)
    copy_answers(
        found.distances, found.rows, found.offsets, sources, excluded, k or size, distances, rows, offsets
    )
    return Neighbors(distances[: offsets[-1]], rows[: offsets[-1]], offsets), overflowed[sources]


def distinct_rows(Q: np.ndarray, shared_skip: np.ndarray = SKIP_NONE) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and for each row its place among those. A few copies go unseen."""
    firsts, sources = np.empty(len(Q), np.int64), np.empty(len(Q), np.int64)
    return firsts[: find_copies(Q, shared_skip, np.zeros(1 << SLOT_BITS, np.int32), firsts, sources)], sources


def copies_of_a_row(X: np.ndarray) -> float:
    """About how many copies an average row has, from the repeats in a sample. One repeat may be luck."""
    sample = np.ascontiguousarray(X[spread(len(X), 2 * math.isqrt(len(X)))], np.float64)
    return (len(sample) - len(distinct_rows(sample)[0]) - 1) * 2 * len(X) / len(sample) ** 2


def search_each(backend: Backend, Q: Any, request: Request, capacity: int) -> tuple[Neighbors, np.ndarray]:
    distances, rows, offsets, overflowed = backend.candidates(Q, request, capacity)
    return select_nearest(distances, rows, offsets, request.k, request.radius, request.by_row), overflowed


def select_nearest(
    distances: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    k: int,
    radius: np.ndarray,
    by_row: bool = False,
) -> Neighbors:
    """Order candidates in place, and keep the first k (all, if k is 0) within the radius."""
    most = len(rows) if len(rows) < 1024 else int((offsets[1:] - offsets[:-1]).max())
    most += by_row * min(7 * most, 2**16)  # for a bit for each row of the table
    select(distances, rows, offsets, k, radius, by_row, np.empty((2, 2, most + PADDING), np.int64))
    kept = offsets[-1]
    return Neighbors(distances[:kept], rows[:kept], offsets)


def in_row_order(found: Neighbors) -> Neighbors:
    copies = found.distances.copy(), found.rows.copy(), found.offsets.copy()
    return select_nearest(*copies, 0, ANY_DISTANCE, by_row=True)
