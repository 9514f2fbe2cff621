"""Sparse rows under metrics that the inverted index cannot bound. Each query meets every row."""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin.search.backends.base import ANY_DISTANCE, Candidates, Request, canonical
from nearkin.search.backends.exhaustive import Exhaustive
from nearkin.search.execution.block import select_nearest
from nearkin.search.execution.threads import read_only, spans
from nearkin.search.metrics import Metric

_PAIR_TIME = 20  # nanoseconds
_DENSE_CELLS = 2**18  # of the rows that are made dense at once


class _SparseTable(Exhaustive):
    def __init__(self, X: Any, metric: Metric) -> None:
        super().__init__(
            canonical(X, np.promote_types(X.dtype, "f4")), metric, owned=True, pair_time=_PAIR_TIME
        )

    def as_queries(self, Q: Any) -> Any:
        return canonical(Q, np.float64)


class SparseBooleans(_SparseTable):
    """The product of two rows' truths counts the columns in which both are true, and the rest follows."""

    def __init__(self, X: Any, metric: Metric) -> None:
        super().__init__(X, metric)
        truths = _truths(self.data)
        self._columns, self._ones = truths.T.tocsr(), np.diff(truths.indptr)

    def _table(self, Q: Any) -> np.ndarray:
        assert self.metric.ratio is not None
        truths = _truths(Q)
        both, ones = (truths @ self._columns).toarray(), np.diff(truths.indptr)[:, None]
        only_x = self._ones - both
        part, whole = self.metric.ratio(both, only_x, ones - both, Q.shape[1] - ones - only_x)
        return np.divide(part, whole, out=np.zeros(part.shape), where=part > 0)


def _truths(X: Any) -> Any:
    return (X != 0).astype(np.float64)


class SparseCorrelation(_SparseTable):
    """A correlation is the product of the rows, less that of their means, over their deviations.

    With each row x scaled to a deviation of 1, no term of that exceeds |x| |q|. So the table errs by at most
    a few roundings of |x| |q| for each column, as does the formula. It only filters: a row whose lower bound
    is within the k-th upper bound is made dense and measured.
    """

    def __init__(self, X: Any, metric: Metric) -> None:
        super().__init__(X, metric)
        scaled, self._means, self._lengths = _standardised(self.data)
        self._columns = scaled.T.tocsr()

    def candidates(self, Q: Any, request: Request, capacity: int) -> Candidates:
        scaled, means, lengths = _standardised(Q)
        table = 1 + np.outer(means, self._means) - (scaled @ self._columns).toarray()
        error = np.square(lengths[:, None] + self._lengths) * ((Q.shape[1] + 16) * 2.0**-48)
        if request.k:
            upper = self._shortlisted(table + error, request._replace(radius=ANY_DISTANCE))
            kth = select_nearest(*upper[:3], request.k, ANY_DISTANCE).kth_distances(request.k)
            request = request._replace(radius=np.minimum(request.radius, kth))
        _, rows, offsets, overflowed = self._shortlisted(table - error, request._replace(k=0))
        return Candidates(self._measure_dense(Q, rows, offsets), rows, offsets, overflowed)

    def _measure_dense(self, Q: Any, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """An empty row has no correlation, which needs no measuring."""
        distances, X = np.full(len(rows), np.nan), self.data
        is_filled = X.indptr[rows + 1] > X.indptr[rows]
        for query in np.flatnonzero(np.diff(Q.indptr)):
            pairs = offsets[query] + np.flatnonzero(is_filled[offsets[query] : offsets[query + 1]])
            for span in spans(len(pairs), 1 + _DENSE_CELLS // X.shape[1]):
                some, size = read_only(X[rows[pairs[span]]].toarray()), span.stop - span.start
                distances[pairs[span]] = self._measure(
                    some, Q[[query]].toarray(), np.arange(size), np.array([0, size])
                )
        return distances


def _standardised(X: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """Rows over their deviations, with their means times √columns, and their lengths.

    A row that is constant, or so nearly that its deviation is unsure, becomes 0 with an infinite length.
    """
    X, sizes = X.astype(np.float64), np.diff(X.indptr)
    largest = abs(X).max(axis=1).toarray()
    X.data /= np.where(largest > 0, largest, 1).repeat(sizes)  # so that no square overflows or underflows
    means, squares = X.sum(axis=1) / np.sqrt(X.shape[1]), X.power(2).sum(axis=1)
    is_sure = squares - means**2 > squares * 1e-4
    factors = is_sure / np.sqrt(np.where(is_sure, squares - means**2, 1))
    X.data *= factors.repeat(sizes)
    return sparse.csr_array(X), means * factors, np.where(is_sure, np.sqrt(squares) * factors, np.inf)
