"""Measure every pair: for tiny tables, metrics with no filter, functions and precomputed distances."""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.metrics.measure import all_pairs
from nearkin.kernels.shortlist import POSITION, shortlist_table, top_k_size
from nearkin.search.backends.base import ANY_DISTANCE, Backend, Candidates, Request, canonical
from nearkin.search.execution.copying import widened
from nearkin.search.execution.threads import read_only
from nearkin.search.metrics import Metric

_LARGEST_TABLE = 2**20


class Exhaustive(Backend):
    name = "exhaustive"

    def __init__(self, X: Any, metric: Metric, *, owned: bool = False, pair_time: float = 0) -> None:
        self.data, self.metric = X if owned else X.copy(), metric
        if not sparse.issparse(X):
            self.data = read_only(widened(self.data))
        rows, width = X.shape
        self.row_count = rows
        self.cost = rows * (pair_time or 4 + (width / 4 if metric.formula else 0))
        self.largest_block = max(1, min(_LARGEST_TABLE // rows, int(2e8 / self.cost)))

    def candidates(self, Q: Any, request: Request, capacity: int) -> Candidates:
        return self._shortlisted(self._table(Q), request)

    def _shortlisted(self, table: np.ndarray, request: Request) -> Candidates:
        """The candidates in a table of each query's distance to every row."""
        top_k = np.empty(top_k_size(request.k), np.int32)
        found, offsets = np.empty(table.size, np.int64), np.zeros(len(table) + 1, np.int64)
        shortlist_table(table, request.criteria(request.radius), top_k, found, offsets)
        found = found[: offsets[-1]] & POSITION
        return Candidates(table.take(found), found % table.shape[1], offsets, np.zeros(len(table), bool))

    def _table(self, Q: Any) -> np.ndarray:
        metric, table = self.metric, np.empty((len(Q), len(self.data)))
        all_pairs(metric.formula)(self.data, Q, metric.parameters, table)
        return table


class Listed(Exhaustive):
    """Some rows of a dense table, which are measured where they lie, for one query at a time."""

    def __init__(self, X: np.ndarray, rows: np.ndarray, metric: Metric) -> None:
        self.data, self._rows, self.metric, self.row_count = read_only(X), rows, metric, len(rows)
        self.cost, self.largest_block = 0, 1

    def _table(self, Q: Any) -> np.ndarray:
        return self._measure(self.data, Q, self._rows, np.array([0, self.row_count]))[None]


class Function(Exhaustive):
    """The user's own function, which need not be a metric, so nothing is pruned."""

    def __init__(self, X: Any, metric: Metric) -> None:
        super().__init__(X, metric)
        self.cost = 0  # it holds the GIL, so threads gain nothing

    def as_queries(self, Q: Any) -> Any:
        return sparse.csr_array(Q, dtype=np.float64) if sparse.issparse(self.data) else super().as_queries(Q)

    def _table(self, Q: Any) -> np.ndarray:
        function, rows = self.metric.function, _split(self.data)
        assert function is not None
        table = np.array([[function(query, row) for row in rows] for query in _split(Q)], np.float64)
        return table.reshape(Q.shape[0], len(rows))


def _split(X: Any) -> list[Any]:
    """Private float64 rows, which a function may change or subtract freely."""
    X = X.astype(np.float64)
    return list(sparse.csr_matrix(X) if sparse.issparse(X) else X)


class Precomputed(Exhaustive):
    """A query is its row of distances. In a sparse row, only the stored entries are candidates."""

    def as_queries(self, Q: Any) -> Any:
        return canonical(Q, np.float64) if sparse.issparse(Q) else super().as_queries(Q)

    def candidates(self, Q: Any, request: Request, capacity: int) -> Candidates:
        if not sparse.issparse(Q):
            return super().candidates(Q, request, capacity)
        assert request.skip is not None
        skipped = np.repeat(np.broadcast_to(request.skip, Q.shape[0]), np.diff(Q.indptr))
        seen = skipped != (request.groups[Q.indices] if len(request.groups) else Q.indices)
        if len(request.allowed):
            seen &= request.allowed[Q.indices]
        offsets = np.concatenate([[0], seen.cumsum()])[Q.indptr]
        if (fewest := np.diff(offsets).min()) < request.k and request.radius is ANY_DISTANCE:
            raise ValueError(
                f"{request.k} neighbors per samples are required, but some samples have only {fewest}. "
                "Precompute more neighbours, or ask for fewer."
            )
        distances, rows = Q.data[seen], Q.indices[seen].astype(np.int64)
        return Candidates(distances, rows, offsets, np.zeros(Q.shape[0], bool))

    def _table(self, Q: Any) -> np.ndarray:
        return Q
