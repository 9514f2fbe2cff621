"""Cut the rows into *cells* around a few centres, so that a very long batch of queries tests few of them.

Take a query whose nearest centre is A, and a row in the cell of B. On the line from A to B, each has a
*position*. They are at least as far apart as their positions, whatever the centres are. Where the rows form
clouds, even overlapping ones, that line is the direction in which the two differ most.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.kernels.scan.regions import projection_error
from nearkin.search.backends.scan.frame import products
from nearkin.search.execution.batches import offsets_of
from nearkin.search.execution.threads import run

_PASSES = 3  # of k-means, before and after the centres are thinned out


class Centres(NamedTuple):
    points: np.ndarray  # [cell, column], as framed rows
    gaps: np.ndarray  # [cell, cell]: their distances, or infinity for 0, so that all positions are then 0
    errors: np.ndarray  # [cell, cell]: of a position, as a fraction of the row's length

    @classmethod
    def among(cls, sample: np.ndarray, count: int, least_gap: float) -> Centres:
        """K-means from twice the centres, less those that are least missed, so that each cloud gets one.

        There are fewer than `count` if some would lie closer together than `least_gap`.
        """
        points = _k_means(sample, sample[:: len(sample) // (2 * count)][: 2 * count])
        for gap in (0.0, least_gap):
            points = _k_means(sample, _thinned(sample, points, count, gap))
        gaps, lengths = _distances(points), np.linalg.norm(points.astype(np.float64), axis=1)
        gaps[gaps < 2.0**-20] = np.inf
        return cls(
            points, gaps, projection_error(sample.shape[1]) * (1 + (lengths + lengths[:, None]) / gaps)
        )

    def locate(self, framed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cell, and its products with the centres, less that with its own."""
        along = products(framed, self.points)
        cells = _nearest(along, self.points)
        return cells, along - np.take_along_axis(along, cells[:, None], axis=1)


class Cells:
    """The rows of each cell, and their positions as seen from each centre."""

    def __init__(
        self, centres: Centres, framed: Callable[[slice], np.ndarray], spans: list[slice], threads: int
    ) -> None:
        count = len(centres.points)
        self.of_rows = cells = np.empty(spans[-1].stop, np.uint8)
        self._positions = np.empty((count, len(cells)), np.float32)

        def locate(span: slice) -> None:
            cells[span], along = centres.locate(framed(span))
            self._positions[:, span] = (along / -centres.gaps[cells[span]]).T

        def sort(seen_from: np.ndarray) -> None:
            seen_from[:] = seen_from[self._rows]

        run(locate, spans, threads)
        self.centres, self._rows = centres, cells.argsort(kind="stable")
        self._starts = offsets_of(np.bincount(cells, minlength=count))
        run(sort, list(self._positions), threads)

    def rows_up_to(self, home: int, cell: int, farthest: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a cell that lie no farther on the line from `home`, in order, and their positions."""
        span = slice(self._starts[cell], self._starts[cell + 1])
        positions = self._positions[home, span]
        near = np.flatnonzero(positions <= np.float64(farthest))
        near = near[order_of(positions[near])]
        return self._rows[span][near], positions[near]


def order_of(values: np.ndarray) -> np.ndarray:
    """`argsort` of the values as float32. Sorting packed keys is far quicker."""
    with np.errstate(over="ignore"):
        bits = values.astype(np.float32, copy=False).view(np.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(len(values))
    keys.sort()
    return keys & 0xFFFFFFFF


def _nearest(along: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (along - np.einsum("ij,ij->i", points, points) / 2).argmax(axis=1)


def _k_means(sample: np.ndarray, points: np.ndarray) -> np.ndarray:
    points = points.copy()
    for _ in range(_PASSES):
        cells = _nearest(products(sample, points), points)
        for cell in np.unique(cells):
            points[cell] = sample[cells == cell].mean(axis=0)
    return points


def _thinned(sample: np.ndarray, points: np.ndarray, count: int, least_gap: float) -> np.ndarray:
    """Drop centres, the least missed first, until there are at most `count` and none is too near another."""
    sizes = np.bincount(_nearest(products(sample, points), points), minlength=len(points))
    gaps, kept = _distances(points) + np.diag([np.inf] * len(points)), np.arange(len(points))
    while len(kept) > 1:
        among = gaps[kept][:, kept]
        nearest = among.min(axis=1)
        spare = np.flatnonzero((nearest < least_gap) | (len(kept) > count))
        if not len(spare):
            break
        least = spare[(sizes[kept] * nearest**2)[spare].argmin()]
        sizes[kept[among[least].argmin()]] += sizes[kept[least]]
        kept = np.delete(kept, least)
    return points[kept]


def _distances(points: np.ndarray) -> np.ndarray:
    return np.array([np.linalg.norm(points - point, axis=1) for point in points.astype(np.float64)])
