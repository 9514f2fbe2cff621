"""Answer at once the queries that are parallel to many rows, under cosine and correlation.

No filter can tell such rows apart, so it would list them all. But they, and no others, are at distance 0 from
the query, so the first k of them are its answer.
"""

import math
from typing import Any

import numpy as np

from nearkin.kernels.metrics.parallel import first_allowed, hash_directions
from nearkin.search.backends.base import Backend, Candidates, Request, pooled
from nearkin.search.backends.partition import spread
from nearkin.search.execution.batches import offsets_of
from nearkin.search.execution.copying import widened
from nearkin.search.execution.threads import read_only, run, spans
from nearkin.search.neighbors import Neighbors
from nearkin.search.transforms import Directions

_QUICK_TO_LIST = 500  # parallel rows, for all the queries of a batch together
_REPEATS = 16  # in the sample, which has up to twice as many as an average row has parallels
_BLOCK = 256  # queries, at least


def with_parallel_rows(backend: Backend, threads: int) -> Backend:
    """The back end itself, unless a sample shows many parallel rows."""
    transform, rows = backend.metric.transform, backend.row_count
    if not isinstance(transform, Directions):
        return backend
    X = backend.data
    sample = _hashes(X[spread(rows, 2 * math.isqrt(rows))], transform.centred)
    counts = np.unique(sample[sample != 0], return_counts=True)[1]
    if (counts * (counts - 1) // 2).sum() < _REPEATS:
        return backend
    parts = run(lambda span: _hashes(X[span], transform.centred), spans(rows, 2**14), threads)
    return Parallel(backend, np.concatenate(parts), transform.centred)


class Parallel(Backend):
    """Another back end, and its sets of parallel rows, by hash and then by row number."""

    def __init__(self, backend: Backend, hashes: np.ndarray, centred: bool) -> None:
        self.inner, self._centred = backend, centred
        self.name, self.metric, self.data = backend.name, backend.metric, backend.data
        self.row_count, self.cost, self.prunes = backend.row_count, backend.cost, backend.prunes
        self.grain, self.ample_block = backend.grain, backend.ample_block
        self.largest_block = max(backend.largest_block, _BLOCK)
        hashed, counts = np.unique(hashes, return_counts=True)
        is_kept = (counts > 1) & (hashed != 0)  # rows without a direction have the hash 0
        self._members = hashes.argsort(kind="stable")[is_kept.repeat(counts)].astype(np.uint32)
        self._hashes, self._starts = hashed[is_kept], offsets_of(counts[is_kept])
        self._most = int(counts[is_kept].max())

    def for_batch(self, queries: int, k: int) -> Backend:
        return self if k and queries * self._most > _QUICK_TO_LIST else self.inner

    def visiting_order(self, Q: Any, span: slice, threads: int) -> np.ndarray:
        return self.inner.visiting_order(Q, span, threads)

    def masked_cost(self, share: float) -> float:
        return self.inner.masked_cost(share)

    def as_queries(self, Q: Any) -> Any:
        return self.inner.as_queries(Q)

    def candidates(self, Q: Any, request: Request, capacity: int) -> Candidates:
        parts, overflowed = [self._parallel_rows(Q, request)], np.zeros(Q.shape[0], bool)
        rest = np.flatnonzero(parts[0].counts == 0)
        for span in spans(len(rest), self.inner.largest_block):
            some, counts = rest[span], np.zeros(Q.shape[0], np.int64)
            found = self.inner.candidates(Q[some], request.take(some), capacity)
            counts[some], overflowed[some] = np.diff(found.offsets), found.overflowed
            parts.append(Neighbors(found.distances, found.rows, offsets_of(counts)))
        return Candidates(*pooled(parts), overflowed)

    def _parallel_rows(self, Q: Any, request: Request) -> Neighbors:
        """The first k rows that are parallel to each query, or none if it may not see so many."""
        k, hashes = request.k, _hashes(Q, self._centred)
        starts, stops = (self._starts[self._hashes.searchsorted(hashes, side)] for side in ("left", "right"))
        rows = np.full((len(hashes), k), -1, np.int64)
        first_allowed(self._members, starts, stops, request.criteria(request.radius), rows)
        is_full = rows[:, -1] >= 0
        # Unlike rows may share a hash, so the reference formula has the last word.
        distances = self.inner._measure(self.data, Q, rows[is_full].ravel(), offsets_of(is_full * k))
        is_full[is_full] = (distances == 0).reshape(-1, k).all(axis=1)
        return Neighbors(np.zeros(is_full.sum() * k), rows[is_full].ravel(), offsets_of(is_full * k))


def _hashes(X: Any, centred: bool) -> np.ndarray:
    if isinstance(X, np.ndarray):
        values, columns, starts = (
            widened(X).ravel(),
            np.empty(0, np.int32),
            np.arange(len(X) + 1) * X.shape[1],
        )
    else:
        values, columns, starts = X.data, X.indices, X.indptr.astype(np.int64)
    hashes = np.empty(X.shape[0], np.uint64)
    hash_directions(read_only(values), columns, starts, centred, hashes)
    return hashes
