"""How one table's rows become integer codes. Fitted on a sample; any fit gives exact answers."""

import math

import numpy as np

from nearkin.kernels.codes import FACTS, LANES, encode_on_grid, encode_scaled, frame_rows
from nearkin.kernels.regions import project
from nearkin.kernels.tile import BYTE_OFFSET, BYTES, GRID, WORDS
from nearkin.search.regions import leading_axes
from nearkin.search.threads import read_only

# The type of a code and of a step of the tile, and the (largest code, offset) of a row and of a query.
_FORMS = {
    BYTES: (np.uint8, np.int32, (BYTE_OFFSET - 1, BYTE_OFFSET), (127, 0)),
    WORDS: (np.int16, np.int32, (32000, 0), (32000, 0)),
    GRID: (np.uint8, np.int64, (), ()),
}
_USEFUL_SHARE = 0.4  # of the variance; axes that hold less let the scan skip nothing


class Coder:
    def __init__(self, sample: np.ndarray, coding: str, *, with_axes: bool) -> None:
        self.coding, self.step = coding, _FORMS[coding][1]
        self._centre, self.gain = _frame(sample, coding)
        self.axes: np.ndarray | None = None
        self.leading_share = 0.0
        if with_axes and coding != GRID:
            axes, self.leading_share = leading_axes(sample, self._centre, self.gain)
            self.axes = axes if self.leading_share > _USEFUL_SHARE else None

    def blank(self, rows: int, padded: int) -> tuple[np.ndarray, np.ndarray]:
        """Codes and facts for so many rows, and harmless ones after them."""
        code = np.dtype(_FORMS[self.coding][0])
        multiple = LANES if self.coding == GRID else LANES // 2
        codes = np.empty((padded, -(-len(self._centre) // multiple) * multiple), code)
        facts = np.empty((padded, FACTS), np.float32)
        codes[rows:], facts[rows:] = 0, 1.1
        return codes, facts

    def framed(self, rows: np.ndarray) -> np.ndarray:
        """Rows in the units and the form that `encode` and `project` take."""
        framed = np.empty((len(rows), -(-len(self._centre) // LANES) * LANES), np.float32)
        frame_rows(read_only(rows), self._centre, self.gain, framed)
        return framed

    def encode(self, framed: np.ndarray, codes: np.ndarray, facts: np.ndarray, *, as_queries: bool) -> None:
        if self.coding == GRID:
            encode_on_grid(framed, codes, facts)
        else:
            encode_scaled(framed, *_FORMS[self.coding][2 + as_queries], np.empty((len(framed), 3)), codes, facts)

    def project(self, framed: np.ndarray, out: np.ndarray) -> None:
        project(framed, self.axes, out)


def _frame(sample: np.ndarray, coding: str) -> tuple[np.ndarray, float]:
    """A centre, and a gain that brings typical rows to a size that suits the coding."""
    ordered = np.sort(sample.T.astype(np.float64, order="C"))
    trim = ordered.shape[1] // 64
    ordered = ordered[:, trim : ordered.shape[1] - trim]
    low, high = ordered[:, 0] / 2, ordered[:, -1] / 2
    spread = max(float((high - low).max()) or 1.0, 1e-290)
    if coding != GRID:
        return (ordered / ordered.shape[1]).sum(axis=1), 2.0 ** -math.frexp(spread)[1]
    if spread <= 127.5 and (ordered == np.round(ordered)).all():
        return np.ceil(low + high), 1.0  # small whole numbers lose nothing
    return low + high, 90 / spread
