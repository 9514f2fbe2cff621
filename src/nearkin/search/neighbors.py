"""The one result type of k and radius searches."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.kernels.pieces import put_pieces


@dataclass(frozen=True, eq=False, slots=True)
class Neighbors:
    """Query i has `rows[offsets[i]:offsets[i + 1]]`, nearer first, then by row number.

    An undefined distance is NaN and comes last; its row is a real one, but must not vote.
    """

    distances: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_table(cls, distances: np.ndarray, rows: np.ndarray) -> Self:
        """Wrap two arrays of shape (queries, k)."""
        queries, k = distances.shape
        return cls(distances.ravel(), rows.ravel(), np.arange(queries + 1) * k)

    @classmethod
    def concatenate(cls, blocks: Iterable[Self]) -> Self:
        """Join the results of consecutive blocks of queries, holding only one block beside the whole."""
        distances, rows, ends = np.empty(0), np.empty(0, np.int64), [np.zeros(1, np.int64)]
        for block in blocks:
            start = len(rows)
            for whole, part in ((distances, block.distances), (rows, block.rows)):
                whole.resize(start + len(part), refcheck=False)
                whole[start:] = part
            ends.append(block.offsets[1:] + start)
        return cls(distances, rows, np.concatenate(ends))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> np.ndarray:
        """How many neighbours each query has."""
        return np.diff(self.offsets)

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows of a k search, each of shape (queries, k)."""
        shape = len(self), len(self.rows) // max(len(self), 1)
        return self.distances.reshape(shape), self.rows.reshape(shape)

    def ragged(self) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows as object arrays that hold one array for each query."""
        return self.split(self.distances), self.split(self.rows)

    def split(self, values: np.ndarray) -> np.ndarray:
        """Cut one value for each neighbour into an object array that holds one array for each query."""
        pieces = np.empty(len(self), object)
        put_pieces([values], np.zeros(len(self), np.int64), self.offsets, self.counts, pieces)
        return pieces
