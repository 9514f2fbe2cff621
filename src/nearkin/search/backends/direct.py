"""Search the rows as they are, where they or the queries are too few for an index to pay."""

import copy
import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nearkin.kernels.direct.queries_in_lanes import MARKS, MOST_ROWS, Buckets, bucket_count, bucket_searcher
from nearkin.kernels.direct.rows_in_lanes import Scratch, row_streamer
from nearkin.kernels.direct.tiles import TILE, WIDEST, summed_together
from nearkin.kernels.metrics.norms import SQUARES
from nearkin.kernels.shortlist import Criteria, top_k_size
from nearkin.search import checks
from nearkin.search.backends.base import Backend, Candidates, Request, blank_shortlist, united
from nearkin.search.backends.closest import search_closest
from nearkin.search.costs import CLOSEST_CELLS, COSTS, PANEL_ROWS
from nearkin.search.execution import scratch
from nearkin.search.execution.batches import CAPACITY_GROWTH, initial_capacity
from nearkin.search.execution.copying import is_compact, widened
from nearkin.search.execution.threads import even_spans, read_only, run
from nearkin.search.metrics import Metric
from nearkin.search.neighbors import Neighbors
from nearkin.search.transforms import Directions

_PANEL_CELLS = 2**14
_PART_CELLS, _COPIED_PART_CELLS = 2**23, 2**19  # A part that is mapped or widened should stay in the cache.
_PART_ROWS_PER_NEIGHBOR = 64  # since each part lists k rows of its own
_PLANNING_ROWS = 2**14  # Indexing a row takes about as long as listing one, and planning as listing these.
_WORTH_A_THREAD = 2**19  # cells
_WORTH_COMPARING = 400  # nanoseconds for a query
_LONGEST_BLOCK = 1e8  # nanoseconds, so that Ctrl-C is not kept waiting


def can_search_directly(X: np.ndarray, metric: Metric) -> bool:
    return metric.norm is SQUARES and X.shape[1] < WIDEST


def reads_rows_unmapped(metric: Metric) -> bool:
    """Whether the kernel reads the rows themselves, and so notices any bad value among them."""
    transform = metric.transform
    return transform is None or (isinstance(transform, Directions) and not transform.centred)


class Direct(Backend):
    """Keeps X itself. Where it `reads_rows_unmapped`, a streamed search refuses bad values in X.

    Queries that overflow are summed by differences, which tell the rows of a tight cluster apart. But
    every row that ties is listed, so they go to its `index` once that is quicker to build.
    """

    name = "exhaustive"
    grain = TILE
    _threads, _by_differences = 1, False

    def __init__(self, X: np.ndarray, metric: Metric, index: Callable[[], Backend] | None = None) -> None:
        self.data, self.metric, self.row_count = read_only(X), metric, len(X)
        self._index = index
        self.cost = COSTS.streamed(len(X), X.shape[1], k=0)
        self.ignores_copies = self.cost < _WORTH_COMPARING
        self.largest_block = max(128, int(min(2**18 / X.shape[1], _LONGEST_BLOCK / self.cost)))
        self.few_queries = min(max(128, X.size // 2**15), 512)  # so that each row is fetched once

    def closest(self, Q: Any, threads: int) -> Neighbors | None:
        X = self.data
        enough = TILE if len(X) <= MOST_ROWS else 8 * TILE  # queries, to pay for laying out the rows
        is_suited = Q.shape[0] >= enough and X.size <= CLOSEST_CELLS and not is_compact(X)
        return search_closest(self, Q, threads) if is_suited else None

    def on_threads(self, threads: int) -> Backend:
        if self.data.size < _WORTH_A_THREAD:
            return self
        twin = copy.copy(self)
        twin._threads = min(threads, 1 + self.data.size // _WORTH_A_THREAD)
        return twin

    def for_retry(self, queries: int, k: int, capacity: int) -> Backend:
        building = (self.row_count + _PLANNING_ROWS) * COSTS.scan_build_row if self._index else math.inf
        if k and not self._by_differences and 2 * queries * self.cost < building:
            twin = copy.copy(self)
            twin._by_differences = True
            return twin
        if not (self._index and k and queries * capacity * COSTS.scan_build_row > building):
            return self
        checks.check_values(self.data, "X", self.metric, 1)
        return self._index().for_batch(queries, k)

    def candidates(self, Q: np.ndarray, request: Request, capacity: int) -> Candidates:
        points, slack = self.transformed(Q)
        reach = self.metric.reach_from(Q, request.radius)
        criteria = Criteria(*request.criteria(reach, self.metric.stretch, slack))
        search = self._in_buckets if self._suits_buckets(len(Q), request, capacity) else self._streamed
        if self._by_differences:  # Only ties need more capacity now, and those are better left to the index.
            capacity //= CAPACITY_GROWTH
        return search(Q, points, criteria, summed_together(), min(capacity, self.row_count + 1))

    def _suits_buckets(self, queries: int, request: Request, capacity: int) -> bool:
        """Buckets take no odd row, so a query that has overflowed is streamed when it comes again."""
        if queries < TILE or len(request.groups) or len(request.allowed):
            return False
        shape = (*self.data.shape, request.k)
        return capacity <= initial_capacity(request.k) and COSTS.in_buckets(*shape) < COSTS.streamed(*shape)

    def _in_buckets(
        self, Q: np.ndarray, points: np.ndarray, criteria: Criteria, together: int, capacity: int
    ) -> Candidates:
        mapped = read_only(self.metric.mapped(self.data))
        buckets = _blank_buckets(mapped, together, criteria.k + bool(criteria.skip.max() >= 0))
        capacity += len(buckets.sums) // len(buckets.least)  # It is tested only after a whole bucket.
        _, rows, offsets, overflowed = found = blank_shortlist(len(Q), len(Q) * capacity)
        bucket_searcher(together)(mapped, points, tuple(criteria), tuple(buckets), tuple(found))
        scratch.give_back(found.entries)
        rows = rows[: offsets[-1]]
        return Candidates(self._measure(self.data, Q, rows, offsets), rows, offsets, overflowed)

    def _streamed(
        self, Q: np.ndarray, points: np.ndarray, criteria: Criteria, together: int, capacity: int
    ) -> Candidates:
        X, metric = self.data, self.metric
        is_unmapped = metric.transform is None or (reads_rows_unmapped(metric) and not self._by_differences)
        search, to_unit = row_streamer(together), is_unmapped and metric.transform is not None

        def search_part(span: slice) -> tuple[Candidates, bool]:
            part = read_only(widened(X[span]) if is_unmapped else metric.mapped(X[span]))
            entries, rows, offsets, overflowed = found = blank_shortlist(len(Q), len(Q) * capacity)
            blank = _blank_scratch(part, len(Q), together, criteria.k, by_differences=self._by_differences)
            any_odd = search(part, span.start, to_unit, points, tuple(criteria), tuple(blank), tuple(found))
            scratch.give_back(entries)
            rows = rows[: offsets[-1]]
            return Candidates(self._measure(X, Q, rows, offsets), rows, offsets, overflowed), any_odd

        cells = _PART_CELLS if is_unmapped and not is_compact(X) else _COPIED_PART_CELLS
        largest = max(cells // X.shape[1], _PART_ROWS_PER_NEIGHBOR * criteria.k)
        spans = even_spans(len(X), self._threads, largest)
        parts, any_odd = zip(*run(search_part, spans, self._threads), strict=True)
        if any(any_odd):
            checks.check_values(X, "X", metric, self._threads)
        return parts[0] if len(parts) == 1 else united(parts)


def _blank_buckets(X: np.ndarray, together: int, slots: int) -> Buckets:
    rows, width = X.shape
    points, buckets = (-(-count // together) * together for count in (rows, bucket_count(rows, slots)))
    ends = list(accumulate([0, width + 1, -(-points // buckets) * buckets, buckets, slots]))
    whole = scratch.aligned((ends[-1], TILE), np.float32)
    tile, sums, least, smallest = (whole[start:stop] for start, stop in pairwise(ends))
    return Buckets(
        np.empty(width),
        np.empty((points, width + 1), np.float32),
        tile,
        sums,
        least,
        smallest,
        np.empty(TILE, np.float32),
        np.empty((-(-buckets // MARKS), TILE), np.int64),
    )


def _blank_scratch(X: np.ndarray, queries: int, together: int, k: int, *, by_differences: bool) -> Scratch:
    rows, width = X.shape
    tiles = -(-min(rows, PANEL_ROWS, _PANEL_CELLS // width + 1) // TILE)
    return Scratch(
        np.zeros(width, SQUARES.precision(X.dtype)),
        scratch.aligned((tiles, width + 1, TILE), np.float32),
        np.zeros((queries + together, width + 1), np.float32),
        scratch.aligned((together, tiles * TILE), np.float32),
        np.empty((queries, top_k_size(k)), np.int32),
        np.empty(queries),
        np.empty(queries, np.int64),
        by_differences,
    )
