"""The scan back end, for rows that vary in many directions."""

import math

import numpy as np

from nearkin.kernels import instructions
from nearkin.kernels.codes import LANES, encode_on_grid, encode_scaled
from nearkin.kernels.scan import LOG_LENGTH, scanner
from nearkin.kernels.shortlist import uppers_width
from nearkin.kernels.tile import BYTE_OFFSET, BYTES, CHUNK_STEPS, GRID, LINE, ROWS, WORDS, group_size
from nearkin.search.backend import Backend, Candidates, Request, copy_rows
from nearkin.search.metrics import Metric
from nearkin.search.threads import read_only, row_spans, run

# For each coding: the type of a code, of a step, and the largest code of a training row and of a query.
_FORMS = {
    BYTES: (np.uint8, np.int32, BYTE_OFFSET - 1, 127),
    WORDS: (np.int16, np.int32, 32000, 32000),
    GRID: (np.uint8, np.int64, 0, 0),
}
_PANEL_BYTES = 2**17
_SAMPLE = 256


class Scan(Backend):
    """Keeps the rows, and their integer codes as a filter."""

    name = "scan"

    def __init__(self, X: np.ndarray, metric: Metric, threads: int, coding: str) -> None:
        self.metric, self.coding, self.data = metric, coding, copy_rows(X, threads)
        sample = self._mapped(X[:: 1 + len(X) // _SAMPLE].copy())
        self._centre, self._gain = _frame(sample, coding)
        self._codes, self._facts = self._blank(-(-len(X) // ROWS) * ROWS, len(X))
        top, offset = _FORMS[coding][2], BYTE_OFFSET if coding == BYTES else 0
        run(
            lambda span: self._encode(
                self._mapped(X[span]), top, offset, self._codes[span], self._facts[span]
            ),
            row_spans(X, 2**16),
            threads,
        )
        self._panels = _scattered_panels(len(self._codes), self._codes[0].nbytes)
        self.cost = 500 + self._codes.nbytes / 150 + len(X) / 15
        self.largest_block = int(np.clip(3e10 / self._codes.nbytes // 32, 1, 12)) * 32

    def _mapped(self, rows: np.ndarray) -> np.ndarray:
        return self.metric.view.map(read_only(rows)) if self.metric.view else rows

    def _blank(self, padded: int, used: int) -> tuple[np.ndarray, np.ndarray]:
        code, step = map(np.dtype, _FORMS[self.coding][:2])
        per_step = step.itemsize // code.itemsize
        codes = np.empty((padded, -(-len(self._centre) // per_step) * per_step), code)
        facts = np.empty((padded, 3), np.float32)
        codes[used:], facts[used:] = 0, 1
        return codes, facts

    def _encode(self, rows: np.ndarray, top: int, offset: int, codes: np.ndarray, facts: np.ndarray) -> None:
        row = np.zeros(-(-rows.shape[1] // LANES) * LANES, np.float32)
        if self.coding == GRID:
            encode_on_grid(read_only(rows), self._centre, self._gain, row, codes, facts)
        else:
            rounded = np.empty(len(row), np.int32)
            encode_scaled(read_only(rows), self._centre, self._gain, top, offset, row, rounded, codes, facts)

    def candidates(self, Q: np.ndarray, request: Request, room: int) -> Candidates:
        rows, offsets, missed = self.shortlist(Q, request, room)
        return Candidates(self._measure(self.data, Q, rows, offsets), rows, offsets, missed)

    def shortlist(
        self, Q: np.ndarray, request: Request, room: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        cpu, count = instructions.chosen(), len(Q)
        size, (_, step, _, top) = group_size(cpu), _FORMS[self.coding]
        points, slack = self._viewed(Q)
        codes, facts = self._blank(-(-count // size) * size, count)
        self._encode(points, top, 0, codes, facts)
        by_step = codes.view(step).reshape(len(codes) // size, size, -1).transpose(0, 2, 1)
        packed = _aligned(by_step.shape, step)
        packed[:] = by_step
        corrections = np.empty((len(packed), -(-packed.shape[1] // CHUNK_STEPS), size), np.int32)

        k, radius, groups, skip = request
        entries, offsets = np.empty(count * (room + 1), np.int64), np.zeros(count + 1, np.int64)
        missed = np.empty(count, bool)
        with np.errstate(over="ignore"):
            terms = (
                k,
                self.metric.reach(radius) * self._gain,
                self.metric.stretch,
                slack * self._gain,
                groups,
                skip,
            )
        scratch = (
            np.empty((count, uppers_width(k)), np.int32),
            np.empty(count),
            np.empty(len(codes), np.int64),
            _aligned((len(packed), 3, size), np.float32),
            _aligned((LOG_LENGTH, LINE), np.int32),
            np.empty(LOG_LENGTH, np.uint32),
        )
        training = (self._codes.view(step), self._facts, len(self.data), self._panels)
        scanner(cpu, self.coding)(
            training, (packed, facts, corrections), terms, scratch, entries, offsets, missed
        )
        return entries[: offsets[-1]], offsets, missed


def _aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array that starts on a cache line."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


def _frame(sample: np.ndarray, coding: str) -> tuple[np.ndarray, float]:
    """A centre, and a gain that brings typical rows to a size that suits the coding. Any choice is exact."""
    ordered = np.sort(sample.T, axis=1).astype(np.float64)
    trim = ordered.shape[1] // 64
    ordered = ordered[:, trim : ordered.shape[1] - trim]
    low, high = ordered[:, 0] / 2, ordered[:, -1] / 2
    spread = float(np.clip((high - low).max(), 1e-290, None)) if (high > low).any() else 1.0
    if coding != GRID:
        return (ordered / ordered.shape[1]).sum(axis=1), 2.0 ** -math.frexp(spread)[1]
    if spread <= 127.5 and (ordered == np.round(ordered)).all():
        return np.ceil(low + high), 1.0  # small whole numbers lose nothing
    return low + high, 90 / spread


def _scattered_panels(rows: int, row_bytes: int) -> np.ndarray:
    """Cache-sized spans in golden-ratio order, so that sorted rows do not each beat the last."""
    size = max(min(_PANEL_BYTES // row_bytes, max(rows // 32, 512)) // ROWS, 1) * ROWS
    starts = np.arange(0, rows, size)
    starts = starts[np.argsort((np.arange(len(starts)) * 0.6180339887 + 0.5) % 1)]
    return np.column_stack([starts, np.minimum(starts + size, rows)])
