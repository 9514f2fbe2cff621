"""The back end of the boolean metrics: rows stored as bits, and compared by popcount."""

from functools import cached_property
from typing import Any

import numpy as np

from nearkin.kernels.bits import BLOCK, BitRows, bit_searcher
from nearkin.search.backends.base import Backend, Candidates, Request
from nearkin.search.backends.exhaustive import Exhaustive
from nearkin.search.execution.batches import offsets_of
from nearkin.search.execution.threads import read_only, row_spans, run, spans
from nearkin.search.metrics import Metric
from nearkin.search.neighbors import Neighbors

_ROW_TIME, _WORD_TIME = 0.3, 0.08  # nanoseconds to test a row, and each of its words
_PACKED_AT_ONCE = 2**19  # cells


class Bits(Backend):
    """`words` is laid out as [block, word, lane]. The rows are kept too only if bits cannot restore them."""

    name = "bits"

    def __init__(
        self, words: np.ndarray, shape: tuple[int, int], metric: Metric, originals: Any = None
    ) -> None:
        self.metric, self.words, self.row_count = metric, words, shape[0]
        self.data = _RowsInBits(words, shape, metric.packed) if originals is None else originals
        self.cost = 500 + shape[0] * (_ROW_TIME + words.shape[1] * _WORD_TIME)
        self.largest_block = int(np.clip(min(5e7 / self.cost, 2**19 / shape[1]), 1, 1024))

    @classmethod
    def of(cls, X: np.ndarray, metric: Metric, threads: int, *, owned: bool) -> Bits:
        words = np.zeros((-(-len(X) // BLOCK), _packed(X[:1], metric).shape[1], BLOCK), np.uint32)

        def pack(span: slice) -> bool:
            some = _packed(X[span], metric, BLOCK)
            blocks = some.reshape(-1, BLOCK, some.shape[1]).transpose(0, 2, 1)
            words[span.start // BLOCK :][: len(blocks)] = blocks
            return metric.packed or _is_binary(X[span])

        is_whole = all(
            run(pack, spans(len(X), BLOCK * (1 + _PACKED_AT_ONCE // (BLOCK * X.shape[1]))), threads)
        )
        return cls(words, (len(X), X.shape[1]), metric, None if is_whole else X if owned else X.copy())

    @cached_property
    def _rows(self) -> BitRows:
        """It reads every word, which loading a mapped file must not."""
        ones = np.bitwise_count(self.words).sum(axis=1, dtype=np.int32).ravel()
        width = self.data.shape[1] * (8 if self.metric.packed else 1)
        return BitRows(read_only(self.words), ones, self.row_count, width)

    def candidates(self, Q: np.ndarray, request: Request, capacity: int) -> Candidates:
        metric, count, k = self.metric, len(Q), request.k
        if metric.norm and not metric.packed and not _is_binary(Q):  # Hamming tells all values apart.
            return self._measure_all(Q, request, capacity)
        words = _packed(Q, metric)
        queries = BitRows(words, np.bitwise_count(words).sum(axis=1, dtype=np.int32), count, self._rows.width)
        distances, rows = np.empty((count, k or capacity)), np.empty((count, k or capacity), np.int64)
        if k:
            distances[:], rows[:] = np.nextafter(request.radius, np.inf)[:, None], -1
        counts, floats = np.zeros(count, np.int64), np.empty(BLOCK + 2, np.float32)
        criteria = request.criteria(request.radius)
        bit_searcher(metric.ratio)(
            tuple(self._rows), tuple(queries), criteria, floats, distances, rows, counts
        )
        overflowed = counts > capacity
        found = rows >= 0 if k else np.arange(capacity) < np.where(overflowed, 0, counts)[:, None]
        return Candidates(distances[found], rows[found], offsets_of(found.sum(axis=1)), overflowed)

    def _measure_all(self, Q: np.ndarray, request: Request, capacity: int) -> Candidates:
        plain, numbers = Exhaustive(self.data[:], self.metric, owned=True), np.arange(len(Q))
        found = Neighbors.concatenate(
            Neighbors(*plain.candidates(Q[span], request.take(numbers[span]), capacity)[:3])
            for span in spans(len(Q), plain.largest_block)
        )
        return Candidates(found.distances, found.rows, found.offsets, np.zeros(len(Q), bool))


def holds_only_bits(X: np.ndarray) -> bool:
    """Whether every value is 0 or 1."""
    return _is_binary(X[:8]) and all(_is_binary(X[span]) for span in row_spans(X))


def _is_binary(X: np.ndarray) -> bool:
    return bool(X.max() <= 1 if X.dtype == np.uint8 else ((X == 0) | (X == 1)).all())


def _packed(X: np.ndarray, metric: Metric, multiple: int = 1) -> np.ndarray:
    """Rows as 32-bit words, with rows of zeros up to a multiple."""
    octets = X if metric.packed else np.packbits(X if X.dtype == np.uint8 else X != 0, axis=1)
    padded = np.zeros((-(-len(X) // multiple) * multiple, -(-octets.shape[1] // 4) * 4), np.uint8)
    padded[: len(X), : octets.shape[1]] = octets
    return padded.view(np.uint32)


class _RowsInBits:
    """The training rows as they were given, in bytes, read from the words only as they are asked for."""

    def __init__(self, words: np.ndarray, shape: tuple[int, int], packed: bool) -> None:
        self._words, self.shape, self._packed = words, shape, packed

    def __getitem__(self, rows: Any) -> np.ndarray:
        rows = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        octets = np.ascontiguousarray(self._words[rows // BLOCK, :, rows % BLOCK]).view(np.uint8)
        width = self.shape[1]
        return octets[:, :width].copy() if self._packed else np.unpackbits(octets, axis=1, count=width)
