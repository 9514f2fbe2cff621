"""The sparse back end: for each column, the rows that use it."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.copies import link_copies
from nearkin.kernels.metrics.distances import cosine
from nearkin.kernels.metrics.measure import Csr, listed_sparse_pairs
from nearkin.kernels.metrics.norms import PARTS
from nearkin.kernels.scan.codes import SMALLEST_UNIT
from nearkin.kernels.shortlist import POSITION, top_k_size
from nearkin.kernels.sparse.angles import listed_angles
from nearkin.kernels.sparse.overlap import ALL, CHUNK, DISJOINT, NONE, TOUCHED_FRACTION, overlapper
from nearkin.kernels.sparse.postings import UNDERFLOW, count_columns, post, scale_rows
from nearkin.kernels.sparse.records import InvertedIndex, SparseQueries, SparseScratch
from nearkin.search.backends.base import Backend, Candidates, Request, canonical
from nearkin.search.execution.batches import offsets_of
from nearkin.search.execution.threads import even_spans, run
from nearkin.search.metrics import Metric
from nearkin.search.transforms import Lifted

_FEW_ENTRIES = 2**13  # of the rows that a block lists; so few are quicker to merge with their queries
_DENSE_FROM = 1 / 8  # a column that this fraction of the rows use is faster to add whole
_EXACT_SIZE = 2**22  # of a row of whole numbers, up to which float32 holds every sum over two rows


class Inverted(Backend):
    """Only the first of each set of equal rows has postings."""

    name = "sparse"

    def __init__(self, X: Any, metric: Metric, threads: int) -> None:
        assert metric.norm is not None
        self.metric, self._norm = metric, metric.norm
        self.data = canonical(X, np.promote_types(X.dtype, "f4"))
        self.row_count, self._longest = X.shape[0], int(np.diff(self.data.indptr).max())
        firsts, next_copy = _linked_copies(self.data)
        X = self.data[firsts] if len(firsts) else self.data
        # Hashed features leave most columns unused, and those must take no memory.
        self._used_columns = np.unique(X.indices) if X.shape[1] > X.nnz else None
        if self._used_columns is not None:
            shape = (X.shape[0], len(self._used_columns) + 1)
            X = sparse.csr_array((X.data, self._renumbered(X.indices), X.indptr), shape=shape)
        rows, width = X.shape
        largest = max(X.data.max(initial=0), -X.data.min(initial=0))
        self._gain = 2.0 ** -math.frexp(max(float(largest), SMALLEST_UNIT))[1]
        is_plain = 1e-30 < largest < 1e30  # so that no distance is rescaled
        self._is_whole = is_plain and _is_whole(X, self._norm.power)
        self._largest_single = _largest_single(X, self._norm.power) if is_plain else 0.0
        self._is_one_hot = X.nnz == rows * self._longest and _is_binary(X)
        values, sizes = self._scaled_rows(X, threads)
        self._least = _least(X, values) if isinstance(metric.transform, Lifted) else 0.0
        postings, starts = _by_column(X, values, threads)
        common = np.flatnonzero(np.diff(starts) > _DENSE_FROM * rows)
        padding = -rows % CHUNK
        slots, dense = np.full(width, -1, np.int32), np.zeros((len(common), rows + padding), np.float32)
        for slot, column in enumerate(common):
            own = postings[starts[column] : starts[column + 1]]
            slots[column], dense[slot][own[:, 1]] = slot, own[:, 0].view(np.float32)
        # A row without a bound counts as the smallest.
        keys = np.nan_to_num(sizes, nan=-1).view(np.int32).astype(np.int64) << 32 | np.arange(rows)
        smallest = np.sort(keys)[: 1 + int(TOUCHED_FRACTION * rows)] & POSITION
        self._index = InvertedIndex(
            postings,
            starts,
            dense,
            slots,
            np.pad(sizes, (0, padding)),
            smallest,
            rows,
            self.row_count,
            firsts,
            next_copy,
        )
        self.cost = 2000 + rows / 4 + X.nnz / 30
        self.largest_block = int(np.clip(6e8 / (rows + X.nnz / 10), 1, 1024))  # Few queries touch more.

    def as_queries(self, Q: Any) -> Any:
        return canonical(Q, np.float64)

    def _renumbered(self, columns: np.ndarray) -> np.ndarray:
        """The columns' numbers in the postings. All that no row uses share the last."""
        used = self._used_columns
        if used is None:
            return columns
        places = np.searchsorted(used, columns)
        is_used = np.searchsorted(used, columns, "right") > places
        return np.where(is_used, places, len(used)).astype(columns.dtype)

    def _ranked(self, Q: Any, values: np.ndarray) -> int:
        """The rows that the filter's sums order exactly as the reference does, for these queries."""
        if isinstance(self.metric.transform, Lifted):  # A product that underflows would pass for none.
            return DISJOINT if self._least * _least(Q, values) > UNDERFLOW else NONE
        if self.metric.transform is not None:
            # Disjoint rows are all at right angles. A one-hot row's angle follows from the columns it shares.
            return ALL if self._is_one_hot and _is_binary(Q) else DISJOINT
        if self._is_whole and _is_whole(Q, self._norm.power):
            return ALL
        is_single = self._largest_single and np.diff(Q.indptr).max() <= 1
        return DISJOINT if is_single and (np.abs(Q.data) <= self._largest_single).all() else NONE

    def _scaled_rows(self, X: Any, threads: int) -> tuple[np.ndarray, np.ndarray]:
        transform = self.metric.transform
        if not isinstance(transform, Lifted):
            return self._scaled(X, self._gain, transform is not None, threads)
        # No query uses the extra column, so it adds only to the sizes.
        return self._scaled(X, 1 / transform.longest, False, threads)[0], np.ones(X.shape[0], np.float32)

    def _scaled_queries(self, Q: Any) -> tuple[np.ndarray, np.ndarray]:
        transform = self.metric.transform
        values, sizes = self._scaled(Q, self._gain, transform is not None)
        if isinstance(transform, Lifted):
            sizes[~transform.is_bounded(Q) & (np.diff(Q.indptr) > 0)] = np.nan
        return values, sizes

    def _scaled(self, X: Any, gain: float, unit: bool, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
        values, sizes = np.empty(X.nnz, np.float32), np.empty(X.shape[0], np.float32)

        def scale(span: slice) -> None:
            starts = X.indptr[span.start : span.stop + 1]
            scale_rows(X.data, starts, gain, self._norm.power, unit, values, sizes[span])

        run(scale, even_spans(len(sizes), min(threads, 1 + len(values) // 2**16), len(sizes) + 1), threads)
        return values, sizes

    def candidates(self, Q: Any, request: Request, capacity: int) -> Candidates:
        metric, X, count = self.metric, self.data, Q.shape[0]
        k, radius = request.k, request.radius
        unit, (values, sizes) = metric.transform is not None, self._scaled_queries(Q)
        with np.errstate(over="ignore"):
            reach = (metric.reach_from(Q, radius) * (1 if unit else self._gain)) ** self._norm.power
        entries, offsets = np.empty(count * capacity + X.shape[0], np.int64), np.zeros(count + 1, np.int64)
        common, padded_rows = self._index.dense.shape
        most_touched = int(TOUCHED_FRACTION * padded_rows) + CHUNK
        records = (
            self._index,
            SparseQueries(values, self._renumbered(Q.indices), Q.indptr, sizes),
            request.criteria(reach),
            SparseScratch(
                top_k=np.empty(top_k_size(k), np.int32),
                ranks=np.empty(k, np.int64),
                overlaps=np.empty(padded_rows, np.float32),
                dense_slots=np.empty(common + 1, np.int64),
                dense_weights=np.empty(common + 1, np.float32),
                touched=np.empty(most_touched, np.uint32),
                touched_sizes=np.empty(most_touched, np.float32),
                places=np.empty(padded_rows, np.uint32),
            ),
        )
        done = overlapper(self._norm)(*map(tuple, records), self._ranked(Q, values), entries, offsets)
        offsets[done:] = offsets[done]
        rows = entries[: offsets[-1]] & POSITION
        return Candidates(self._measure(X, Q, rows, offsets), rows, offsets, np.arange(count) >= done)

    def _measure(self, X: Any, Q: Any, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if self.metric.formula is not cosine or not self._have_many_entries(rows):
            return self._merge_pairs(X, Q, rows, offsets)
        distances = _wide_angles(X, Q, rows, offsets)
        rest = np.flatnonzero(distances == 0)
        distances[rest] = self._merge_pairs(X, Q, rows[rest], rest.searchsorted(offsets))
        return distances

    def _have_many_entries(self, rows: np.ndarray) -> bool:
        """Whether these rows have enough entries to pay for sorting them, and for a dense row."""
        starts, few = self.data.indptr, max(_FEW_ENTRIES, self.data.shape[1])
        return len(rows) * self._longest > few and int((starts[rows + 1] - starts[rows]).sum()) > few

    def _merge_pairs(self, X: Any, Q: Any, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        metric, distances = self.metric, np.empty(len(rows))
        pair = np.zeros((2, (self._longest + int(np.diff(Q.indptr).max()) + 1) * PARTS))
        listed_sparse_pairs(metric.formula)(
            _fields(X),
            _fields(Q),
            X.shape[1],
            metric.parameters,
            rows,
            offsets,
            distances,
            pair,
            np.empty((3, pair.shape[1]), np.int64),
        )
        return distances


def _fields(X: Any) -> tuple:
    return tuple(Csr(X.data, X.indices, X.indptr))


def _wide_angles(X: Any, Q: Any, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The cosine distances of the listed pairs, or 0 where only the whole formula will do."""
    order, queries = rows.argsort(), np.arange(Q.shape[0]).repeat(np.diff(offsets))
    scratch = np.zeros(X.shape[1]), np.empty(PARTS), np.empty(Q.shape[0])
    by_row, distances = np.empty(len(rows)), np.empty(len(rows))
    listed_angles(_fields(X), _fields(Q), rows[order], queries[order], *scratch, by_row)
    distances[order] = by_row
    return distances


def _linked_copies(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and each row's next copy. Both are empty if all rows differ."""
    rows = X.shape[0]
    slots, next_copy = np.full(2 << rows.bit_length(), -1, np.int32), np.empty(rows, np.int32)
    link_copies(X.data, X.indices, X.indptr, slots, next_copy)
    if next_copy.max() < 0:
        return np.empty(0, np.int32), np.empty(0, np.int32)
    return np.sort(slots[slots >= 0]), next_copy


def _least(X: Any, values: np.ndarray) -> float:
    """The least size to which an entry other than 0 was scaled."""
    return float(np.abs(values[X.data != 0]).min(initial=1))


def _is_binary(X: Any) -> bool:
    """Whether the rows hold only ones, and too few for unequal rows to be nearly parallel."""
    return bool((X.data == 1).all() and np.diff(X.indptr).max() <= 256)


def _is_whole(X: Any, power: int) -> bool:
    """Whether the rows hold whole numbers so small that every sum over two rows is exact."""
    if (X.data[:16] % 1).any():  # settles most tables at once
        return False
    most = (_EXACT_SIZE / max(np.diff(X.indptr).max(), 1)) ** (1 / power)
    return bool((np.abs(X.data) <= most).all() and (X.data == X.data.round()).all())


def _largest_single(X: Any, power: int) -> float:
    """For rows of one entry, the largest entry of a query beside which float32 still tells their sizes apart.

    A sum of two terms is the same in any columns, so such rows tie where their sizes do. Other rows give 0.
    """
    if np.diff(X.indptr).max() > 1:
        return 0.0
    sizes = np.union1d(np.abs(X.data, dtype=np.float64), [0.0]) ** power
    return float(max(np.diff(sizes).min() * 1e6 - sizes[-1], 0) ** (1 / power))


def _by_column(X: Any, values: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's values beside their rows, and where each column starts."""
    parts = list(
        enumerate(even_spans(X.shape[0], min(threads, 1 + X.nnz // (4 * X.shape[1] + 2**16)), X.shape[0]))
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
