"""The sparse back end: for each column, the rows that use it."""

import math
from typing import Any

import numpy as np

from nearkin.kernels.codes import SMALLEST_UNIT
from nearkin.kernels.measure import listed_sparse_pairs
from nearkin.kernels.norms import PARTS
from nearkin.kernels.postings import count_columns, post, scale_rows
from nearkin.kernels.shortlist import POSITION, uppers_width
from nearkin.kernels.sparse import CHUNK, MET_SHARE, overlapper
from nearkin.search.backend import Backend, Candidates, Request, canonical
from nearkin.search.batches import offsets_of
from nearkin.search.metrics import Metric
from nearkin.search.threads import run, share

_DENSE_FROM = 1 / 8  # a column that this share of the rows use is faster to add whole


class Inverted(Backend):
    name = "sparse"

    def __init__(self, X: Any, metric: Metric, threads: int) -> None:
        assert metric.norm is not None
        self.metric, self._norm, self.data = (
            metric,
            metric.norm,
            canonical(X, np.promote_types(X.dtype, "f4")),
        )
        rows, width = X.shape
        self.row_count = rows
        largest = max(self.data.data.max(initial=0), -self.data.data.min(initial=0))
        self._gain = 2.0 ** -math.frexp(max(float(largest), SMALLEST_UNIT))[1]
        values, sizes = self._scaled(self.data)
        postings, starts = _by_column(self.data, values, threads)
        common = np.flatnonzero(np.diff(starts) > _DENSE_FROM * rows)
        padding = -rows % CHUNK
        slots, dense = np.full(width, -1, np.int32), np.zeros((len(common), rows + padding), np.float32)
        for slot, column in enumerate(common):
            own = postings[starts[column] : starts[column + 1]]
            slots[column], dense[slot][own[:, 1]] = slot, own[:, 0].view(np.float32)
        self._postings = (postings, starts, dense, slots)
        # A row without a bound counts as the smallest.
        keys = np.nan_to_num(sizes, nan=-1).view(np.int32).astype(np.int64) << 32 | np.arange(rows)
        smallest = np.sort(keys)[: 1 + int(MET_SHARE * rows)] & POSITION
        self._table = (np.pad(sizes, (0, padding)), smallest, rows)
        self._longest = int(np.diff(self.data.indptr).max())
        self.cost = 2000 + rows / 4 + X.nnz / 30
        self.largest_block = int(np.clip(6e8 / (rows + X.nnz), 1, 1024))

    def as_queries(self, Q: Any) -> Any:
        return canonical(Q, np.float64)

    def _scaled(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        values, sizes = np.empty(X.nnz, np.float32), np.empty(X.shape[0], np.float32)
        scale_rows(
            X.data, X.indptr, self._gain, self._norm.power, self.metric.view is not None, values, sizes
        )
        return values, sizes

    def candidates(self, Q: Any, request: Request, room: int) -> Candidates:
        metric, X, count = self.metric, self.data, Q.shape[0]
        k, radius, groups, skip, _ = request
        unit, (values, sizes) = metric.view is not None, self._scaled(Q)
        with np.errstate(over="ignore"):
            reach = (metric.reach(radius) * (1 if unit else self._gain)) ** self._norm.power
        entries, offsets = np.empty(count * room + X.shape[0], np.int64), np.zeros(count + 1, np.int64)
        common, padded_rows = self._postings[2].shape
        most_met = int(MET_SHARE * self.row_count) + CHUNK
        scratch = (
            np.empty(uppers_width(k), np.int32),
            (
                np.empty(padded_rows, np.float32),
                np.empty(common + 1, np.int64),
                np.empty(common + 1, np.float32),
            ),
            (np.empty(most_met, np.uint32), np.empty(padded_rows, np.uint32), np.empty(most_met, np.float32)),
        )
        done = overlapper(self._norm)(
            self._postings,
            self._table,
            (values, Q.indices, Q.indptr, sizes),
            (k, reach, unit, groups, skip),
            scratch,
            entries,
            offsets,
        )
        offsets[done:] = offsets[done]
        rows, distances = entries[: offsets[-1]] & POSITION, np.empty(offsets[-1])
        pair = np.zeros((2, (self._longest + int(np.diff(Q.indptr).max()) + 1) * PARTS))
        listed_sparse_pairs(metric.formula)(
            (X.data, X.indices, X.indptr),
            (Q.data, Q.indices, Q.indptr),
            X.shape[1],
            metric.w,
            metric.p,
            rows,
            offsets,
            distances,
            pair,
            np.empty((3, pair.shape[1]), np.int64),
        )
        return Candidates(distances, rows, offsets, np.arange(count) >= done)


def _by_column(X: Any, values: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's values beside their rows, and where each column starts."""
    parts = list(
        enumerate(share(X.shape[0], min(threads, 1 + X.nnz // (4 * X.shape[1] + 2**16)), X.shape[0]))
    )
    counts, postings = np.zeros((len(parts), X.shape[1]), np.int64), np.empty((X.nnz, 2), np.int32)

    def count(part: tuple[int, slice]) -> None:
        count_columns(X.indices[X.indptr[part[1].start] : X.indptr[part[1].stop]], counts[part[0]])

    def fill(part: tuple[int, slice]) -> None:
        number, span = part
        post(values, X.indices, X.indptr[span.start : span.stop + 1], span.start, places[number], postings)

    run(count, parts, threads)
    starts = offsets_of(counts.sum(axis=0))
    places = starts[:-1] + counts.cumsum(axis=0) - counts
    run(fill, parts, threads)
    return postings, starts
