"""The kd-tree back end, for rows that vary in few directions."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.kernels.shortlist import POSITION, top_k_size
from nearkin.kernels.tree.build import FAN, fill_nodes
from nearkin.kernels.tree.inside import inside_finder
from nearkin.kernels.tree.nearest import shortlister
from nearkin.kernels.tree.walk import CHUNK, LEVEL_SIZE, FlatTree, home_finder
from nearkin.search.backends.base import Backend, Candidates, Request, Tally, blank_shortlist
from nearkin.search.backends.partition import Branch, inverse, partition, spread
from nearkin.search.execution import scratch
from nearkin.search.execution.copying import copy_rows, widened
from nearkin.search.execution.threads import even_spans, read_only, row_spans, run
from nearkin.search.metrics import Metric
from nearkin.search.transforms import Directions

_USUAL_LEAF = 44  # rows
_MANY_QUERIES, _PAIRS_SAMPLED = 2**14, 64  # Among so many, a sample shows if they need sorting at all.
_SORT_QUERIES_FROM = 2**18  # bytes of leaves; a smaller tree stays in the cache in any order


class TreeArrays(NamedTuple):
    """What building a tree makes. The fields are as in `FlatTree`."""

    columns: np.ndarray
    order: np.ndarray
    boxes: np.ndarray
    cuts: np.ndarray
    children: np.ndarray


def padded_length(rows: int) -> int:
    """Of a column. Chunks read past the last row, and columns a power of two apart would share cache sets."""
    return rows + CHUNK | 16


class Tree(Backend):
    """The leaves, stored column by column, are the only copy of the rows, unless the metric maps them."""

    name = "tree"
    prunes = True

    def __init__(self, X: np.ndarray, metric: Metric, threads: int) -> None:
        X = read_only(widened(X))
        with _points(X, metric, threads) as points:
            arrays, depth = self._built(X, read_only(points), metric, threads)
        self._adopt(copy_rows(X, threads) if metric.transform else X, metric, arrays, depth)

    @staticmethod
    def _built(X: np.ndarray, points: np.ndarray, metric: Metric, threads: int) -> tuple[TreeArrays, int]:
        rows, width = points.shape
        columns = np.empty((width, padded_length(rows)), points.dtype)
        columns[:, rows:] = 0

        def fill(branch: Branch) -> np.ndarray:
            order = branch.tree.order
            originals = (
                (X, branch.rows.take(order).astype(order.dtype))
                if metric.transform
                else (branch.points, order)
            )
            boxes = np.empty((len(branch.tree.cuts), width, 2, FAN), points.dtype)
            fill_nodes(branch.points, *originals, *branch.tree[:3], columns, branch.start, boxes)
            return boxes

        (order, cuts, children, depth), lower = partition(points, _USUAL_LEAF, threads, fill)
        trunk = len(cuts) - sum(map(len, lower))
        boxes = np.concatenate([np.empty((trunk, width, 2, FAN), points.dtype), *lower])
        if trunk:
            fill_nodes(points, X, order, order, cuts[:trunk], children[:trunk], columns, 0, boxes)
        return TreeArrays(columns, order, boxes, cuts, children), depth

    @classmethod
    def restored(cls, X: np.ndarray, metric: Metric, arrays: TreeArrays) -> Self:
        """The tree of rows that it may keep, from the `arrays` of an earlier one."""
        tree, level, depth = object.__new__(cls), np.zeros(1, np.int32), 0
        while len(level):
            below = arrays.children[level]
            level, depth = below[below >= 0], depth + 1
        tree._adopt(X, metric, arrays, depth)
        return tree

    def _adopt(self, X: np.ndarray, metric: Metric, arrays: TreeArrays, depth: int) -> None:
        assert metric.norm is not None
        self.metric, self._norm, self.arrays, self._depth = metric, metric.norm, arrays, depth
        self._originals = read_only(X) if metric.transform else None
        columns, self._order, boxes, cuts, children = arrays
        # Mapped arrays are read-only, so all are, and the kernels compile once for both.
        self._columns, boxes = read_only(np.asarray(columns)), read_only(np.asarray(boxes))
        rows, width, precision = len(X), len(columns), np.finfo(columns.dtype)
        lanes, parents = np.flatnonzero(children >= 0), np.zeros(len(cuts), np.int64)
        parents[children.take(lanes)] = lanes
        extremes = np.array([width * precision.tiny, precision.max / 4], np.float64)
        self.flat = FlatTree(self._columns, self._order, boxes, cuts, children, parents, extremes)
        self._fields, self._leaves = tuple(self.flat), self._columns.T  # made once, for single queries
        self._stretch = metric.stretch * (1 + 2 * (width + 4) * float(precision.eps))
        self.row_count, self._dtype = rows, X.dtype
        self.cost = 60.0 + (12 << min(width, 8))
        visited = min(rows, 64 << min(width, 32))  # about the most rows that a query may test
        self.largest_block = max(4, min(2**29 // (visited * width), 4096))

    def expect(self, cost: float) -> None:
        """Take a trial's time for a query, and enlarge the blocks as far as Ctrl-C can wait for one."""
        self.cost, worst = cost, self.largest_block
        self.largest_block = max(worst, min(int(2e7 / cost), 16 * worst, 4096))

    @property
    def data(self) -> Any:
        if self._originals is None:
            return _RowsInLeaves(self._leaves, self._order, self._dtype)
        return self._originals

    @cached_property
    def _by_number(self) -> Any:
        """`data`, kept so that each filtered search need not work out where every row is."""
        return self.data

    @cached_property
    def child_sizes(self) -> np.ndarray:
        """How many rows each child of each node holds, as floats."""
        return np.diff(self.flat.cuts).astype(np.float64)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self._by_number[rows]

    @property
    def cells_per_row(self) -> float:
        return len(self.flat.columns)

    def masked_cost(self, share: float) -> float:
        """A walk passes the hidden rows too, until it has enough of the others, but descends only once."""
        return min(self.cost / share**0.7, self.cost + 4 * self.row_count)

    def visiting_order(self, Q: Any, span: slice, threads: int) -> np.ndarray:
        """Queries that share a home leaf share most of their walk, so they find it in the cache."""
        count = span.stop - span.start
        if count < 48 or self._columns.nbytes < _SORT_QUERIES_FROM:
            return super().visiting_order(Q, span, threads)
        if isinstance(Q, _RowsInLeaves) and count == Q.shape[0] == len(self._order):
            return self._order.astype(np.int64)
        if count > _MANY_QUERIES and self._come_in_order(Q, span):
            return super().visiting_order(Q, span, threads)
        homes = np.empty(count, np.int64)

        def locate(part: slice) -> None:
            first = span.start + part.start
            homes[part] = self._homes(Q[first : span.start + part.stop], first)

        run(locate, even_spans(count, min(threads, 1 + count // 2048), 1 + 2**15 // Q.shape[1]), threads)
        homes.sort()
        homes &= 0xFFFFFFFF
        return homes

    def _come_in_order(self, Q: Any, span: slice) -> bool:
        """Whether most queries share their home with the next, as those of a scanner or a track do."""
        firsts = span.start + spread(span.stop - span.start - 1, _PAIRS_SAMPLED)
        leaves = self._homes(Q[np.concatenate([firsts, firsts + 1])], 0).reshape(2, -1) >> 32
        return bool(np.mean(leaves[0] == leaves[1]) > 0.5)

    def _homes(self, Q: Any, first: int) -> np.ndarray:
        """The start of each query's home leaf, above its number, which counts from `first`."""
        (points, _), homes = self.transformed(self.as_queries(Q)), np.empty(Q.shape[0], np.int64)
        _, _, boxes, cuts, children, *_ = self.flat
        home_finder(self._norm)(boxes, cuts, children, points, first, np.arange(len(points)), homes)
        return homes

    def candidates(self, Q: np.ndarray, request: Request, capacity: int) -> Candidates:
        return self.effort(Q, request, capacity)[1]

    def effort(self, Q: np.ndarray, request: Request, capacity: int) -> tuple[float, Candidates]:
        """How many chunks and nodes an average query tested, and `candidates`."""
        points, slack = self.transformed(Q)
        entries, rows, offsets, overflowed = found = blank_shortlist(len(Q), len(Q) * capacity + 2 * CHUNK)
        tested = shortlister(self._norm)(
            self._fields,
            points,
            request.criteria(self.metric.reach_from(Q, request.radius), self._stretch, slack),
            tuple(found),
            np.empty(CHUNK + len(self._columns), self._columns.dtype),
            np.empty((self._depth, LEVEL_SIZE), np.int32),
            np.empty(top_k_size(request.k), np.int32),
            np.empty(CHUNK, np.int32),
        )
        rows = rows[: offsets[-1]]
        distances = self._measure_listed(Q, entries[: len(rows)], rows, offsets)
        scratch.give_back(entries)
        return 1 + tested / len(Q), Candidates(distances, rows, offsets, overflowed)

    def tally(self, Q: np.ndarray, request: Request, capacity: int, after: np.ndarray | None) -> Tally:
        """Only the rows that are too near the radius for the filter to decide are measured."""
        transform = self.metric.transform
        if isinstance(transform, Directions) and transform.centred:  # Its filter has no undefined distances.
            return super().tally(Q, request, capacity, after)
        (points, slack), counts = self.transformed(Q), np.empty(len(Q), np.int64)
        entries, rows, offsets, overflowed = found = blank_shortlist(len(Q), len(Q) * capacity + 2 * CHUNK)
        inside_finder(self._norm)(
            self._fields,
            points,
            request.criteria(self.metric.reach_from(Q, request.radius), self._stretch, slack),
            tuple(found),
            np.empty(CHUNK + len(self._columns), self._columns.dtype),
            np.empty((self._depth, LEVEL_SIZE), np.int32),
            counts[:0] if after is None else self._places_of(after),
            counts,
        )
        rows, doubtful = rows[: offsets[-1]], (entries[: offsets[-1]] > POSITION).nonzero()[0]
        counts += offsets[1:] - offsets[:-1]
        if len(doubtful):
            ends = doubtful.searchsorted(offsets)
            distances = self._measure_listed(Q, entries[doubtful], rows[doubtful], ends)
            owners = np.arange(len(Q)).repeat(np.diff(ends))
            outside = ~(distances <= np.broadcast_to(request.radius, len(Q))[owners])
            counts -= np.bincount(owners[outside], minlength=len(Q))
            rows = np.delete(rows, doubtful[outside])
        scratch.give_back(entries)
        return Tally(counts, rows, overflowed, int(offsets[-1]))

    def _places_of(self, rows: np.ndarray) -> np.ndarray:
        """Where these rows lie in the leaves. They are all −1, or none is."""
        return rows if rows[0] < 0 else self._places[rows].astype(np.int64)

    @cached_property
    def _places(self) -> np.ndarray:
        return inverse(self._order)

    def _measure_listed(
        self, Q: np.ndarray, entries: np.ndarray, rows: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        if self._originals is None:
            return self._measure(self._leaves, Q, entries, offsets)
        return self._measure(self._originals, Q, rows, offsets)


@contextmanager
def _points(X: np.ndarray, metric: Metric, threads: int) -> Iterator[np.ndarray]:
    """The rows as the tree compares them. Mapped ones lie in borrowed memory."""
    assert metric.norm is not None
    if (transform := metric.transform) is None:
        yield X.astype(metric.norm.precision(X.dtype), copy=False)
        return
    first = transform.map(X[:1])
    memory = scratch.borrow(-(-len(X) * first.nbytes // 8))
    points = np.ndarray((len(X), first.shape[1]), first.dtype, memory)
    run(lambda span: np.copyto(points[span], transform.map(X[span])), row_spans(X, 2**15), threads)
    yield points
    scratch.give_back(memory)


class _RowsInLeaves:
    """The training rows by row number, read from the leaves only as they are asked for."""

    def __init__(self, leaves: np.ndarray, order: np.ndarray, dtype: np.dtype) -> None:
        self._leaves, self._dtype, self.shape = leaves, dtype, (len(order), leaves.shape[1])
        self._places = inverse(order)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._leaves[self._places[rows]].astype(self._dtype, order="C", copy=False)
