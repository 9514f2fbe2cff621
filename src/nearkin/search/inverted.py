"""The sparse back end: for each column, the rows that use it."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.codes import SMALLEST_UNIT
from nearkin.kernels.measure import listed_sparse_pairs
from nearkin.kernels.norms import PARTS
from nearkin.kernels.shortlist import POSITION, uppers_width
from nearkin.kernels.sparse import CHUNK, overlapper, scale_rows
from nearkin.search.backend import Backend, Candidates, Request, canonical
from nearkin.search.metrics import Metric

_DENSE_FROM = 1 / 8  # a column that this share of the rows use is faster to add whole


class Inverted(Backend):
    name = "sparse"

    def __init__(self, X: Any, metric: Metric) -> None:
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
        columns = sparse.csr_array((values, self.data.indices, self.data.indptr), X.shape).tocsc()
        common = np.flatnonzero(np.diff(columns.indptr) > _DENSE_FROM * rows)
        slots = np.full(width, -1, np.int32)
        slots[common] = np.arange(len(common))
        padding = -rows % CHUNK
        dense = np.pad(columns[:, common].T.toarray(order="C"), ((0, 0), (0, padding)))
        self._postings = (
            columns.data,
            columns.indices,
            columns.indptr,
            dense,
            slots,
            np.pad(sizes, (0, padding)),
            rows,
        )
        self._longest = int(np.diff(self.data.indptr).max())
        self.cost = 2000 + rows / 4 + X.nnz / 30
        self.largest_block = int(np.clip(3e8 / (rows + X.nnz), 1, 256))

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
        common, padded_rows = self._postings[3].shape
        scratch = (
            np.empty(uppers_width(k), np.int32),
            np.empty(padded_rows, np.float32),
            np.empty(common + 1, np.int64),
            np.empty(common + 1, np.float32),
        )
        done = overlapper(self._norm)(
            self._postings,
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
