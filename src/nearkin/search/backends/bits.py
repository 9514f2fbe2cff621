"""The back end of the boolean metrics: rows stored as bits."""

from functools import cached_property
from typing import Any

import numpy as np

from nearkin.kernels.bits.planes import (
    BATCH,
    BLOCK,
    count_ones,
    fill_planes,
    list_columns,
    planes_shape,
    read_rows,
)
from nearkin.kernels.bits.search import LANES, BitQueries, BitRows, bit_searcher
from nearkin.search.backends.base import Backend, Candidates, Request, in_own_blocks
from nearkin.search.backends.exhaustive import Exhaustive
from nearkin.search.execution import scratch
from nearkin.search.execution.batches import offsets_of
from nearkin.search.execution.threads import read_only, row_spans, run, spans
from nearkin.search.metrics import Metric

_ROW_TIME, _BIT_TIME = 0.2, 0.0006  # nanoseconds to test a row, and each of its bits
_PACKED_AT_ONCE = 2**19  # cells


class Bits(Backend):
    """Keeps the rows as `planes`, and as they were given too only if bits cannot restore them."""

    name = "bits"

    def __init__(
        self, planes: np.ndarray, shape: tuple[int, int], metric: Metric, originals: Any = None
    ) -> None:
        self.metric, self.planes, self.row_count = metric, read_only(planes), shape[0]
        self.data = _RowsInBits(self.planes, shape, metric.packed) if originals is None else originals
        bits = planes.shape[1]
        self.cost = 500 + bits + shape[0] * (_ROW_TIME + bits * _BIT_TIME)
        self.largest_block = int(np.clip(min(5e7 / self.cost, 2**19 / bits), 1, 1024))

    @classmethod
    def of(cls, X: np.ndarray, metric: Metric, threads: int, *, owned: bool) -> Bits:
        planes = scratch.aligned(planes_shape(len(X), _packed(X[:1], metric).shape[1]), np.uint8)

        def pack(span: slice) -> bool:
            fill_planes(_packed(X[span], metric), planes[span.start // BLOCK : -(-span.stop // BLOCK)])
            return metric.packed or is_binary(X[span])

        is_whole = all(
            run(pack, spans(len(X), BLOCK * (1 + _PACKED_AT_ONCE // (BLOCK * X.shape[1]))), threads)
        )
        return cls(planes, (len(X), X.shape[1]), metric, None if is_whole else X if owned else X.copy())

    @cached_property
    def _rows(self) -> BitRows:
        """It reads every plane, which loading a mapped file must not."""
        (blocks, columns, _), width = self.planes.shape, self.data.shape[1] * (8 if self.metric.packed else 1)
        ones = scratch.aligned((blocks, BLOCK), np.float32)
        every_column = np.arange(-(-columns // BATCH) * BATCH, dtype=np.int32).clip(max=columns - 1)
        count_ones(self.planes, every_column, ones)
        return BitRows(self.planes, ones, self.row_count, width)

    def candidates(self, Q: np.ndarray, request: Request, capacity: int) -> Candidates:
        metric, k = self.metric, request.k
        if metric.norm and not metric.packed and not is_binary(Q):  # Hamming tells all values apart.
            return in_own_blocks(Exhaustive(self.data[:], metric, owned=True), Q, request, capacity)
        # A query's list is cut back to k whenever it has about doubled.
        capacity = (2 * k // LANES + 1) * LANES if k else capacity
        queries = _listed(_packed(Q, metric), request.radius, capacity)
        criteria, shared = request.criteria(request.radius), scratch.aligned((BLOCK,), np.float32)
        bit_searcher(metric.ratio)(tuple(self._rows), tuple(queries), criteria, shared)
        overflowed = queries.counts > capacity
        counts = np.where(overflowed, 0, queries.counts)
        found = np.arange(capacity) < counts[:, None]
        return Candidates(queries.distances[found], queries.rows[found], offsets_of(counts), overflowed)


def holds_only_bits(X: np.ndarray) -> bool:
    """Whether every value is 0 or 1."""
    return is_binary(X[:8]) and all(is_binary(X[span]) for span in row_spans(X))


def is_binary(X: np.ndarray) -> bool:
    return bool(X.max() <= 1 if X.dtype == np.uint8 else ((X == 0) | (X == 1)).all())


def _packed(X: np.ndarray, metric: Metric) -> np.ndarray:
    octets = X if metric.packed else np.packbits(X if X.dtype == np.uint8 else X != 0, axis=1)
    return read_only(np.ascontiguousarray(octets, np.uint8))


def _listed(octets: np.ndarray, radius: np.ndarray, capacity: int) -> BitQueries:
    """Packed queries as the kernel takes them, with nothing found yet."""
    count = len(octets)
    columns, ones = np.empty((count, 8 * octets.shape[1] + BATCH), np.int32), np.empty(count, np.int64)
    list_columns(octets, columns, ones)
    distances, rows = np.empty((count, capacity)), np.empty((count, capacity), np.int64)
    limits = np.nextafter(radius, np.inf, out=np.empty(count))
    return BitQueries(columns, ones, limits, distances, rows, np.zeros(count, np.int64))


class _RowsInBits:
    """The training rows as they were given, in bytes, read from the planes only as they are asked for."""

    def __init__(self, planes: np.ndarray, shape: tuple[int, int], packed: bool) -> None:
        self._planes, self.shape, self._packed = planes, shape, packed

    def __getitem__(self, rows: Any) -> np.ndarray:
        numbers = (
            np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else np.array(rows, np.int64)
        )
        octets = np.empty((len(numbers), self._planes.shape[1] // 8), np.uint8)
        read_rows(self._planes, numbers, np.empty((octets.shape[1], BLOCK), np.uint8), octets)
        return octets if self._packed else np.unpackbits(octets, axis=1, count=self.shape[1])
