"""The one result type of k and radius searches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False, slots=True)
class Neighbors:
    """Query i has `rows[offsets[i]:offsets[i + 1]]`, nearer first, then by row number.

    An undefined distance is NaN and comes last; its row is a real one, but must not vote.
    A search with a radius or a filter may give short answers. It sets `k` (0 for no limit) and the index's
    `row_count`, so that `table` can pad them.
    """

    __module__ = "nearkin"  # Pickles name this, which stays when files move.
    distances: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    k: int = 0
    row_count: int = 0

    def __setstate__(self, fields: list) -> None:
        Neighbors.__init__(self, *fields)  # An older pickle lacks the last fields, which get their defaults.

    @classmethod
    def from_table(cls, distances: np.ndarray, rows: np.ndarray) -> Self:
        """Wrap two arrays of shape (queries, k)."""
        queries, k = distances.shape
        return cls(distances.ravel(), rows.ravel(), np.arange(queries + 1) * k)

    @classmethod
    def concatenate(cls, blocks: Iterable[Self]) -> Self:
        """Join the results of consecutive blocks of queries, holding only one block beside the whole."""
        distances, rows, ends = np.empty(0), np.empty(0, np.int64), [np.zeros(1, np.int64)]
        k = row_count = 0
        for block in blocks:
            k, row_count = max(k, block.k), max(row_count, block.row_count)
            start = len(rows)
            for whole, part in ((distances, block.distances), (rows, block.rows)):
                whole.resize(start + len(part), refcheck=False)
                whole[start:] = part
            ends.append(block.offsets[1:] + start)
        return cls(distances, rows, np.concatenate(ends), k, row_count)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> np.ndarray:
        """How many neighbours each query has."""
        return self.offsets[1:] - self.offsets[:-1]

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows, each of shape (queries, k). A radius search takes the largest count as k.

        A short answer is padded with the distance inf and the row number `row_count`, which no row has.
        """
        if not self.row_count or 0 < len(self.rows) == len(self) * self.k:
            shape = len(self), len(self.rows) // max(len(self), 1)
            return self.distances.reshape(shape), self.rows.reshape(shape)
        counts = self.counts
        filled = np.arange(max(self.k, counts.max(initial=0))) < counts[:, None]
        distances, rows = np.full(filled.shape, np.inf), np.full(filled.shape, self.row_count, np.int64)
        distances[filled], rows[filled] = self.distances, self.rows
        return distances, rows

    def kth_distances(self, k: int) -> np.ndarray:
        """For each query, a distance beyond which no other row can be among its k nearest."""
        is_full, limits = self.counts == k, np.full(len(self), np.inf)
        limits[is_full] = self.distances[self.offsets[1:][is_full] - 1]
        return np.fmin(limits, np.inf)  # Anything may displace an undefined distance.

    def padded(self, k: int, row_count: int) -> Self:
        """Mark these as answers that may be short, so that `table` pads them."""
        return type(self)(self.distances, self.rows, self.offsets, k, row_count)

    def within_radius(self, k: int, row_count: int) -> Self:
        """Mark these as the result of a radius search, and drop NaN distances, which lie within no radius."""
        distances, rows, offsets = self.distances, self.rows, self.offsets
        if len(undefined := np.flatnonzero(np.isnan(distances))):
            distances, rows = np.delete(distances, undefined), np.delete(rows, undefined)
            offsets = offsets - np.searchsorted(undefined, offsets)
        return type(self)(distances, rows, offsets, k, row_count)

    def ragged(self) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows as object arrays that hold one array for each query."""
        return self.split(self.distances), self.split(self.rows)

    def split(self, values: np.ndarray) -> np.ndarray:
        """Cut one value for each neighbour into an object array that holds one array for each query."""
        if len(values) < self.offsets[-1]:
            raise IndexError("The offsets do not fit the values.")
        return slices_of([values], np.zeros(len(self), np.int64), self.offsets[:-1], self.offsets[1:])


def slices_of(
    arrays: Sequence[np.ndarray], owners: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """An object array whose element i is `arrays[owners[i]][starts[i]:stops[i]]`. All empty ones are one."""
    empty = arrays[0][:0]
    spans = zip(owners.data, starts.data, stops.data, strict=True)  # memoryviews give plain integers fastest
    views = [arrays[owner][start:stop] if start < stop else empty for owner, start, stop in spans]
    return np.fromiter(views, object, len(views))
