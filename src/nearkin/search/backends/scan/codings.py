"""The forms in which a scan can compare rows, from the fastest to the finest."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.scan import tile
from nearkin.kernels.scan.codes import STATS, SUMS, CodeFormat, encode_on_grid, encode_scaled, round_queries
from nearkin.search.backends.scan.frame import Frame
from nearkin.search.costs import Costs
from nearkin.search.execution.threads import row_spans, run

Coded = tuple[np.ndarray, np.ndarray]  # the steps of the tile, and the stats of each row


@dataclass(frozen=True)
class Integers:
    """Rows rounded to integer codes."""

    kind: str
    code: type
    step: type  # the codes that one instruction takes from a row
    row_top: int = 0  # the largest code
    query_top: int = 0
    offset: int = 0  # of the rows' codes, since the instructions take one side unsigned
    is_short: bool = False  # whether products must sum in 16 bits
    stretch = 1.0

    def row_bytes(self, width: int) -> int:
        return self._padded(width) * np.dtype(self.code).itemsize

    def column_cost(self, costs: Costs) -> float:
        """Nanoseconds to test one column of one row."""
        if self.kind == tile.BYTES:
            return costs.byte_column
        return costs.word_column if self.kind == tile.WORDS else costs.grid_column

    def _padded(self, width: int) -> int:
        multiple = np.dtype(self.step).itemsize
        return -(-width // multiple) * multiple

    def adapt(self, frame: Frame, sample: np.ndarray, closeness: float) -> Frame:
        if self.kind == tile.GRID:
            return replace(Frame.on_grid(sample), axes=frame.axes)
        if frame.unit:
            return replace(frame, centre=frame.centre.round())
        return frame.for_bytes(sample, closeness) if self.kind == tile.BYTES else frame

    def encode_rows(
        self, data: np.ndarray, frame: Frame, framed: Callable[[slice], np.ndarray], threads: int
    ) -> Coded:
        codes, stats = self._blank(len(data), len(data) + tile.ROWS, len(frame.centre))

        def encode(span: slice) -> None:
            self._encode(framed(span), (self.row_top, self.offset), frame, codes[span], stats[span])

        run(encode, row_spans(data, 2**18, threads), threads)
        return codes.view(self.step), stats

    def encode_queries(self, Q: np.ndarray, frame: Frame, framed: np.ndarray, padded: int) -> Coded:
        codes, stats = self._blank(len(Q), padded, Q.shape[1])
        self._encode(framed, (self.query_top, 0), frame, codes, stats)
        return codes.view(self.step), stats

    def _blank(self, rows: int, padded: int, width: int) -> Coded:
        codes: np.ndarray = np.empty((padded, self._padded(width)), self.code)
        stats = np.empty((padded, STATS), np.float32)
        codes[rows:], stats[rows:] = 0, 1.1  # anything finite, with a scale
        return codes, stats

    def _encode(
        self, framed: np.ndarray, extent: tuple[int, int], frame: Frame, codes: np.ndarray, stats: np.ndarray
    ) -> None:
        if self.kind == tile.GRID:
            encode_on_grid(framed, codes, stats)
        else:
            form = CodeFormat(
                *extent,
                self.is_short,
                frame.unit,
                frame.mixes * len(frame.centre),
                frame.usual_length > 0,
            )
            encode_scaled(framed, tuple(form), np.empty((SUMS, len(framed))), codes, stats)


BYTES = Integers(tile.BYTES, np.uint8, np.int32, 127, 127, offset=128)
SHORT_BYTES = replace(BYTES, row_top=63, offset=64, is_short=True)  # for AVX2, which sums in 16 bits
WORDS = Integers(tile.WORDS, np.int16, np.int32, 32000, 32000)
GRID = Integers(tile.GRID, np.uint8, np.int64)


class Floats:
    """Direct differences of the rows as they are, for values within ±LARGEST_FLOAT."""

    offset = 0

    def __init__(self, X: np.ndarray, norm: Norm) -> None:
        self.kind, self._dtype = norm, norm.precision(X.dtype)
        self.stretch = 1 + (X.shape[1] + 8) * 2 * float(np.finfo(self._dtype).eps)

    def row_bytes(self, width: int) -> int:
        return width * self._dtype.itemsize

    def column_cost(self, costs: Costs) -> float:
        return self._dtype.itemsize * costs.float_byte

    def adapt(self, frame: Frame, sample: np.ndarray, closeness: float) -> Frame:
        return replace(frame, gain=1.0)

    def encode_rows(
        self, data: np.ndarray, frame: Frame, framed: Callable[[slice], np.ndarray], threads: int
    ) -> Coded:
        return data, np.zeros((len(data) + tile.ROWS, STATS), np.float32)

    def encode_queries(self, Q: np.ndarray, frame: Frame, framed: np.ndarray, padded: int) -> Coded:
        steps, stats = np.zeros((padded, Q.shape[1]), self._dtype), np.zeros((padded, STATS), np.float32)
        round_queries(Q, steps, stats)
        return steps, stats


Coding = Integers | Floats
