"""The centre, units and leading axes in which a scan sees a table. Any frame gives exact answers."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.kernels.scan.codes import CLAMP, LANES, MIXED, SMALLEST_UNIT, WIDEST_BY_LENGTH, transform_rows
from nearkin.kernels.scan.regions import AXES, QUAD, orthonormalise, project
from nearkin.search.execution.threads import read_only

_PEAKED = 1.25  # times the largest value of a normal row of the same length
_FAR = 1.05  # times the length of a row


@dataclass(frozen=True, eq=False)
class Frame:
    centre: np.ndarray
    gain: float = 1.0
    axes: np.ndarray | None = None
    leading_share: float = 0.0  # of the variance, along the axes
    unit: float = 0.0  # what 1 becomes, if the rows seem to hold whole numbers
    mixes: bool = False  # whether columns are mixed before they are rounded
    usual_length: float = 0.0  # of a row, if distances are bounded by lengths: see `kernels.scan.bounds`

    @classmethod
    def around_mean(cls, sample: np.ndarray) -> Self:
        """A frame centred on the sample, in which typical values have a size near 1."""
        ordered, spread = _trimmed(sample)
        mean, gain = (ordered / ordered.shape[1]).sum(axis=1), 2.0 ** -math.frexp(spread)[1]
        return cls(mean, gain, unit=gain * _are_whole(ordered))

    @classmethod
    def on_grid(cls, sample: np.ndarray) -> Self:
        """A frame in which the sample's typical values fit in a signed byte."""
        ordered, spread = _trimmed(sample)
        centre = ordered[:, 0] / 2 + ordered[:, -1] / 2
        if spread <= 127.5 and _are_whole(ordered):
            return cls(np.ceil(centre))  # small whole numbers lose nothing
        return cls(centre, 90 / spread)

    def with_axes(self, sample: np.ndarray) -> Self:
        """Add orthonormal axes along which the sample varies most."""
        rows = self.apply(sample[np.arange(-(-len(sample) // LANES) * LANES) % len(sample)])
        # Outliers would claim axes that separate nothing else.
        lengths = row_lengths(rows) + np.float32(1 / CLAMP)
        rows *= np.minimum(1, 2 * middle(lengths) / lengths)[:, None]
        columns, mixes = rows.T.copy(), np.cos(np.outer(np.arange(1, 1 + AXES), np.arange(len(rows))))
        axes = _along(columns, _along(rows, _along(columns, mixes))).astype(np.float64, order="C")
        orthonormalise(axes)
        share = float(np.square(_along(rows, axes)).sum()) / (float(np.square(rows).sum()) + 1e-300)
        return replace(self, axes=_in_quads(axes), leading_share=share)

    def for_bytes(self, sample: np.ndarray, closeness: float) -> Self:
        """Mix peaked rows, and bound by lengths where neighbours are far. Both tighten the bounds."""
        width = len(self.centre)
        if width < MIXED:
            return self
        rows = self.apply(sample)
        lengths, normal_peak = row_lengths(rows), math.sqrt(2 * math.log(width) / width)
        return replace(
            self,
            mixes=bool(np.abs(rows).max(axis=1).sum() > _PEAKED * normal_peak * lengths.sum()),
            usual_length=middle(lengths) if closeness > _FAR and width <= WIDEST_BY_LENGTH else 0.0,
        )

    def skipping(self, skips: bool) -> Self:
        """This frame with its axes if the scan `skips` panels, and otherwise with its bound by lengths."""
        return replace(self, usual_length=0.0) if skips else replace(self, axes=None)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Rows as float32 in this frame, padded to whole vectors."""
        framed = np.empty((len(rows), -(-len(self.centre) // LANES) * LANES), np.float32)
        transform_rows(read_only(rows), self.centre, self.gain, framed)
        return framed

    def project(self, framed: np.ndarray, out: np.ndarray) -> None:
        project(framed, self.axes, out)


def _are_whole(columns: np.ndarray) -> bool:
    """Whether all values are whole numbers. For most tables the first column shows that they are not."""
    return all((part == part.round()).all() for part in (columns[0], columns))


def row_lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def middle(values: np.ndarray) -> float:
    """About the median, in a tenth of its time."""
    return float(np.sort(values)[len(values) // 2])


def _in_quads(axes: np.ndarray) -> np.ndarray:
    return axes.reshape(AXES, -1, QUAD).transpose(1, 0, 2).astype(np.float32, order="C")


def _along(rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """`axes @ rows.T`, without BLAS, which would leave threads spinning on the cores that a search needs."""
    out = np.empty((len(rows), AXES), np.float32)
    project(rows, _in_quads(axes), out)
    return out.T


def products(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`rows @ points.T` for framed rows, each within `projection_error`."""
    padded = np.pad(points, [(0, -len(points) % AXES), (0, 0)])
    parts = [_along(rows, padded[first : first + AXES]).T for first in range(0, len(points), AXES)]
    return np.hstack(parts)[:, : len(points)]


def _trimmed(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Each column in order without its extremes, and half the widest range among them."""
    ordered = sample.T.astype(np.promote_types(sample.dtype, np.float32), order="C")
    ordered.sort()
    trim = ordered.shape[1] // 64
    ordered = ordered[:, trim : ordered.shape[1] - trim].astype(np.float64, copy=False)
    return ordered, max(float((ordered[:, -1] / 2 - ordered[:, 0] / 2).max()) or 1.0, SMALLEST_UNIT)
