"""What a back end is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.kernels.metrics.measure import listed_pairs
from nearkin.kernels.select import place
from nearkin.kernels.shortlist import Shortlist
from nearkin.search.execution import scratch
from nearkin.search.execution.copying import is_compact, take_rows, widened
from nearkin.search.execution.threads import read_only, spans
from nearkin.search.metrics import Metric
from nearkin.search.neighbors import Neighbors

NO_SLACK = np.zeros(1)
ANY_DISTANCE, NO_GROUPS, SKIP_NONE = np.array([np.inf]), np.empty(0, np.int64), np.array([-1])
ALL_ROWS = np.empty(0, bool)
_WIDENED_AT_ONCE = 2**16  # cells


class Request(NamedTuple):
    """`radius` and `skip` hold one value for each query, or one for all."""

    k: int  # 0 for every row within the radius
    radius: np.ndarray
    groups: np.ndarray  # of the training rows; empty where each is its own
    skip: np.ndarray | None  # the group that a query may not see (−1 for none); None for its own number
    by_row: bool = False  # the order of a radius search
    allowed: np.ndarray = ALL_ROWS  # a mask of the training rows; empty where all are allowed

    def take(self, queries: np.ndarray) -> Request:
        skip = queries if self.skip is None else self.skip[queries] if len(self.skip) > 1 else self.skip
        radius = self.radius[queries] if len(self.radius) > 1 else self.radius
        return Request(self.k, radius, self.groups, skip, self.by_row, self.allowed)

    @property
    def bars_no_row(self) -> bool:
        return self.radius is ANY_DISTANCE and self.skip is SKIP_NONE and not len(self.allowed)

    def criteria(self, reach: np.ndarray, stretch: float = 1.0, slack: np.ndarray = NO_SLACK) -> tuple:
        """The fields of `Criteria` for a kernel, once `take` has settled what each query skips."""
        return self.k, reach, stretch, slack, self.groups, self.skip, self.allowed


class Candidates(NamedTuple):
    """Rows, in any order and with their reference distances, that surely include each query's answer."""

    distances: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    overflowed: np.ndarray  # queries that needed more capacity; a radius search must list nothing for them


class Tally(NamedTuple):
    """Which rows lie within each query's radius. A query that overflowed has none."""

    counts: np.ndarray
    rows: np.ndarray  # query after query, if they were asked for
    overflowed: np.ndarray
    listed: int  # candidates that the filter needed capacity for


def pooled(parts: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distances, rows and offsets of all that several searches found for each of the same queries."""
    offsets = np.sum([part.offsets for part in parts], axis=0)
    distances, rows, starts = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64), offsets[:-1].copy()
    for part in parts:
        place(part.distances, part.rows, part.offsets, starts, distances, rows)
        starts += np.diff(part.offsets)
    return distances, rows, offsets


def united(parts: Sequence[Candidates]) -> Candidates:
    """The candidates from several sets of rows. A query that overflowed in any gets none from the others."""
    distances, rows, offsets = pooled(parts)
    overflowed = np.any([part.overflowed for part in parts], axis=0)
    if overflowed.any():
        counts = np.diff(offsets)
        is_kept = (~overflowed).repeat(counts)
        distances, rows, offsets[1:] = distances[is_kept], rows[is_kept], np.cumsum(counts * ~overflowed)
    return Candidates(distances, rows, offsets, overflowed)


def blank_shortlist(queries: int, size: int) -> Shortlist:
    """A shortlist for a filter to fill, with `size` entries for all the queries. Those are borrowed."""
    return Shortlist(
        scratch.borrow(size),
        np.empty(size, np.int64),
        np.zeros(queries + 1, np.int64),
        np.empty(queries, bool),
    )


class Backend(ABC):
    """Owns the training rows, and searches one block of queries."""

    name: str
    metric: Metric
    data: Any  # the training rows, which a block of row numbers can index
    row_count: int
    cost: float  # rough nanoseconds for one query
    largest_block: int  # queries
    prunes = False  # whether a query tests only the rows near it
    ignores_copies = False  # whether a query is too quick to be worth comparing with the others
    grain = 1  # queries that are searched side by side, so that a block is best a multiple of it
    few_queries = 1  # so many are better served by sharing the rows out among threads, and not the queries
    ample_block = 1  # the fewest queries in a block for which its fixed cost hardly counts

    @abstractmethod
    def candidates(self, Q: Any, request: Request, capacity: int) -> Candidates:
        """Search, with space for about `capacity` candidates a query."""

    def closest(self, Q: Any, threads: int) -> Neighbors | None:
        """The whole answer for k = 1, where no row is barred, if it has a quicker way to that."""
        return None

    def tally(self, Q: Any, request: Request, capacity: int, after: np.ndarray | None) -> Tally:
        """Count the rows within each radius. Given a row number for each query, list just those after it.

        "After" is in any fixed order of the rows, so that a pair is listed once. Every row is after −1.
        """
        distances, rows, offsets, overflowed = self.candidates(Q, request, capacity)
        owners, radius = np.arange(Q.shape[0]).repeat(np.diff(offsets)), request.radius
        inside = (distances <= (radius[owners] if len(radius) > 1 else radius)) & ~overflowed[owners]
        if after is not None:
            inside &= rows > after[owners]
        return Tally(np.bincount(owners[inside], minlength=Q.shape[0]), rows[inside], overflowed, len(rows))

    def visiting_order(self, Q: Any, span: slice, threads: int) -> np.ndarray:
        """The numbers of these queries, in the order that is fastest to search."""
        return np.arange(span.start, span.stop)

    def own_blocks(self, Q: Any, k: int, threads: int) -> list[np.ndarray]:
        """The query numbers of each block of a k search, or none if any even blocks will do."""
        return []

    def settled(self) -> Backend:
        """The back end that stands behind this one, built if that was put off. It is usually this one."""
        return self

    def for_batch(self, queries: int, k: int) -> Backend:
        """The back end of these rows that is quickest for this many queries. It is usually this one."""
        return self

    def for_retry(self, queries: int, k: int, capacity: int) -> Backend:
        """The back end of these rows for queries that overflowed, and now have this capacity."""
        return self

    def on_threads(self, threads: int) -> Backend:
        """A back end of these rows that splits each k search among threads, if this one can."""
        return self

    def take(self, rows: np.ndarray) -> Any:
        """A copy of the training rows with these numbers."""
        data = self.data
        return take_rows(data, rows) if type(data) is np.ndarray else data[rows]

    @property
    def is_sparse(self) -> bool:
        """Whether the rows are. A back end that has to make its `data` makes it dense."""
        return sparse.issparse(vars(self).get("data"))

    @property
    def cells_per_row(self) -> float:
        """How many values an average row stores."""
        return self.data.nnz / self.row_count if self.is_sparse else self.data.shape[1]

    def masked_cost(self, share: float) -> float:
        """`cost` under a mask that allows this share of the rows."""
        return self.cost

    def as_queries(self, Q: Any) -> Any:
        """A block of queries in the form that `candidates` takes, and never writes to."""
        if type(Q) is np.ndarray and Q.dtype == np.float64 and Q.flags.carray:
            return Q
        return np.array(Q if type(Q) is np.ndarray else Q.toarray(), np.float64, order="C")

    def transformed(self, Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Queries as the filter sees them, and how far rounding may have moved a distance."""
        transform = self.metric.transform
        if transform is None:
            return Q, NO_SLACK
        mapped = self.metric.mapped(Q, are_queries=True)
        return mapped.astype(np.float64, copy=False), transform.slack(Q, mapped)

    def _measure(self, X: np.ndarray, Q: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        metric, distances = self.metric, np.empty(len(rows))
        measure = listed_pairs(metric.formula)
        if not is_compact(X):
            measure(X, Q, metric.parameters, rows, offsets, distances)
            return distances
        for span in spans(len(rows), 1 + _WIDENED_AT_ONCE // X.shape[1]):
            some = read_only(widened(take_rows(X, rows[span])))
            ends = (offsets - span.start).clip(0, len(some))
            measure(some, Q, metric.parameters, np.arange(len(some)), ends, distances[span])
        return distances


def in_own_blocks(backend: Backend, Q: np.ndarray, request: Request, capacity: int) -> Candidates:
    """`candidates` for a block that was sized for another back end."""
    numbers = np.arange(len(Q))
    parts = [
        backend.candidates(Q[span], request.take(numbers[span]), capacity)
        for span in spans(len(Q), backend.largest_block)
    ]
    found = Neighbors.concatenate(Neighbors(*part[:3]) for part in parts)
    return Candidates(
        found.distances, found.rows, found.offsets, np.concatenate([p.overflowed for p in parts])
    )


def canonical(X: Any, dtype: Any) -> Any:
    """A private copy with sorted columns and none twice."""
    rows = sparse.csr_array(X, dtype=dtype, copy=True)
    rows.sum_duplicates()
    return rows
