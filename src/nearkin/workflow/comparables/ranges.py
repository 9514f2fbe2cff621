"""Search among the rows of a query's own group, or among earlier rows.

Sorted by group and then by time, the rows that a query may see form one range. The sorted rows are halved
again and again, and a part is indexed for the queries whose ranges cover it. So a query meets only a few
indexes, and no row that it may not see, except in the smallest parts.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.search import METRICS, Index, MetricName
from nearkin.search.execution.threads import spans

_SMALLEST_PART = 64  # rows; listing them all is quicker than indexing their halves
_BLOCK_QUERIES = 20_000


class Keys(NamedTuple):
    """For each row, the values that a neighbour must share, and the time that it must precede, if any."""

    groups: np.ndarray
    times: np.ndarray | None

    @property
    def restrict(self) -> bool:
        """Whether there is any condition."""
        return bool(self.groups.shape[1]) or self.times is not None

    def take(self, rows: np.ndarray) -> Keys:
        """The keys of some rows."""
        return Keys(self.groups[rows], None if self.times is None else self.times[rows])


class RangeSearch:
    """Searches the `allowed` rows that each query's keys permit. A missing key permits none."""

    def __init__(
        self, index: Index, keys: Keys, asked: Keys, allowed: np.ndarray, n_jobs: int | None
    ) -> None:
        self._index, self._points, self._n_jobs = index, index.data, n_jobs
        count, groups = len(index), np.vstack([keys.groups, asked.groups])
        group, is_known = np.zeros(len(groups), np.int64), ~np.isnan(groups).any(axis=1)
        for column in groups.T:
            group = _ranks(group * len(groups) + _ranks(column))
        time = np.arange(len(groups)) >= count  # With no times, every row precedes every query.
        if keys.times is not None and asked.times is not None:
            times = np.append(keys.times, asked.times)
            time, is_known = _ranks(times), is_known & ~np.isnan(times)
        first = group * len(groups)
        place, rows = first + time, np.flatnonzero(allowed & is_known[:count])
        self._order = rows[np.argsort(place[rows], kind="stable")]
        self._groups = group[self._order]
        self._starts = np.searchsorted(place[self._order], first[count:])
        self._stops = np.searchsorted(place[self._order], np.where(is_known, place, first)[count:])

    def nearest(self, Q: Any, k: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows, padded as those of `Index.query` are."""
        shape = (Q.shape[0], k)
        distances, rows = np.full(shape, np.inf), np.full(shape, len(self._index))
        parts = [(0, len(self._order), np.flatnonzero(self._starts < self._stops))]
        while parts:
            start, stop, queries = parts.pop()
            covers = (self._starts[queries] <= start) & (self._stops[queries] >= stop)
            served = covers | (stop - start <= _SMALLEST_PART)
            if served.any():
                here = queries[served]
                found = self._search(
                    start, stop, Q, here, k if covers[served].all() else stop - start, radius
                )
                for block, new_distances, new_rows in found:
                    near, far = (
                        np.hstack([distances[block], new_distances]),
                        np.hstack([rows[block], new_rows]),
                    )
                    best = np.lexsort((far, near))[:, :k]
                    distances[block], rows[block] = (np.take_along_axis(one, best, 1) for one in (near, far))
            if len(rest := queries[~served]):
                middle = self._middle(start, stop)
                parts.append((start, middle, rest[self._starts[rest] < middle]))
                parts.append((middle, stop, rest[self._stops[rest] > middle]))
        return distances, rows

    def _middle(self, start: int, stop: int) -> int:
        """Cut between two groups where there are several, so that each group gets one index."""
        half = (start + stop) // 2
        edges = np.searchsorted(self._groups, self._groups[half] + np.arange(2)).tolist()
        return min((at for at in edges if start < at < stop), key=lambda at: abs(at - half), default=half)

    def _search(
        self, start: int, stop: int, Q: Any, queries: np.ndarray, k: int, radius: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield blocks of queries with their k nearest in one part, as padding where out of their range."""
        places = start + np.argsort(self._order[start:stop])  # Ties must still go to the earlier row.
        rows, k = self._order[places], min(k, stop - start)
        index, where, metric = self._index, None, METRICS[str(self._index.metric)]
        if metric.is_pairwise({}):
            name = cast(MetricName, metric.name)
            index = Index(self._points[rows], name, expected_queries=len(queries), n_jobs=self._n_jobs)
        else:  # This metric takes its weights from all the rows.
            where = np.isin(np.arange(len(index)), rows)
        for block in (queries[span] for span in spans(len(queries), _BLOCK_QUERIES)):
            distances, found = index.query(Q[block], k, where=where, radius=radius)
            found = found if where is None else np.searchsorted(rows, found)
            place = np.append(places, -1)[found]
            is_seen = (place >= self._starts[block, None]) & (place < self._stops[block, None])
            yield (
                block,
                np.where(is_seen, distances, np.inf),
                np.where(is_seen, self._order[place], len(self._index)),
            )


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
