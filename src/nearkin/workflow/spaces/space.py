"""The map from a table's values to the points whose distances count."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.search.execution.threads import spans
from nearkin.tables import Encoder

_BLOCK_CELLS = 1 << 17


def features_of(encoder: Encoder, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Features by ascending position: the encoder's, then for each number or date a 1 where it is missing."""
    encoded = wanted.searchsorted(len(encoder.source))
    features = encoder.transform(values, wanted[:encoded])
    if encoded == len(wanted):
        return features
    return np.concatenate([features, np.isnan(values[:, sources_of(encoder)[wanted[encoded:]]])], axis=1)


def sources_of(encoder: Encoder) -> np.ndarray:
    """The column that each of those features comes from."""
    return np.concatenate([encoder.source, encoder.source[encoder.numeric]])


class Ramps(NamedTuple):
    """Ramp i is feature `feature[i]`, clipped to `low[i]`..`high[i]`, minus `origin[i]`.

    An unbounded ramp is the feature itself; ramps laid end to end add up to any broken line.
    """

    feature: np.ndarray
    low: np.ndarray
    high: np.ndarray
    origin: np.ndarray

    @classmethod
    def straight(cls, origin: np.ndarray) -> Self:
        """One unbounded ramp for each feature."""
        return cls(
            np.arange(len(origin)), np.full(len(origin), -np.inf), np.full(len(origin), np.inf), origin
        )

    def heights(self, features: np.ndarray) -> np.ndarray:
        """The value of every ramp for each row."""
        return self.apply(features.take(self.feature, axis=1))

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Turn a table with each ramp's feature into the ramps' values, in place."""
        inputs.clip(self.low, self.high, out=inputs)
        inputs -= self.origin
        return inputs


@dataclass(frozen=True, eq=False)
class Space:
    """Each axis is a weighted sum of ramps, with `slopes` of shape (axes, ramps).

    That one form holds a scaling, learned column weights and curves, a trend and principal components.
    """

    encoder: Encoder
    ramps: Ramps
    slopes: sparse.csr_array

    def points(self, values: np.ndarray) -> np.ndarray:
        """Place rows in the space. A sparse product gives a row the same bits in any batch; BLAS does not."""
        points = np.empty((len(values), self.slopes.shape[0]))
        for block in spans(len(values), max(256, _BLOCK_CELLS // self.slopes.shape[1])):
            heights = self._heights(values[block])
            points[block] = heights * self.slopes.data if self._is_diagonal else (self.slopes @ heights.T).T
        return points

    def shares(self, values: np.ndarray, others: np.ndarray, power: float) -> np.ndarray:
        """Each column's share of the distance from `values[i]` to `others[i]`; all 0 for equal rows.

        An axis adds its gap to this `power`. Columns on one axis split that by how far each moves it.
        """
        steps = (self._heights(values) - self._heights(others)).T
        gaps = np.abs(self.slopes @ steps)
        moves, axis, column = self._moves
        moved = np.abs(moves @ steps)
        terms = _fractions(gaps, gaps.max(axis=0)) ** power
        parts = _fractions(moved, _sums(moved, axis, len(gaps))[axis]) * terms[axis]
        by_column = _sums(parts, column, len(self.encoder.parts))
        return _fractions(by_column, by_column.sum(axis=0)).T

    def moves(self, values: np.ndarray, others: np.ndarray) -> np.ndarray:
        """In a space of one axis: how far each column puts `values[i]` beyond `others[i]`."""
        moves, _, column = self._moves
        return _sums(
            moves @ (self._heights(values) - self._heights(others)).T, column, len(self.encoder.parts)
        ).T

    @cached_property
    def columns(self) -> list[int]:
        """The positions of the columns that move a row in this space."""
        return np.unique(sources_of(self.encoder)[self.ramps.feature[self.slopes.indices]]).tolist()

    def _heights(self, values: np.ndarray) -> np.ndarray:
        if self._is_straight:
            return self.encoder.transform(values) - self.ramps.origin
        return self.ramps.apply(features_of(self.encoder, values, self.ramps.feature))

    @cached_property
    def _is_straight(self) -> bool:
        straight = Ramps.straight(np.zeros(len(self.encoder.source)))
        return all(map(np.array_equal, self.ramps[:3], straight[:3], strict=True))

    @cached_property
    def _is_diagonal(self) -> bool:
        steps = np.arange(self.slopes.shape[1] + 1)
        return np.array_equal(self.slopes.indptr, steps) and np.array_equal(self.slopes.indices, steps[:-1])

    @cached_property
    def _moves(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """`slopes` with one row for each pair of an axis and a column, and that axis and column."""
        entries = self.slopes.tocoo()
        column = sources_of(self.encoder)[self.ramps.feature[entries.col]]
        pairs, row = np.unique(np.stack([entries.row, column]), axis=1, return_inverse=True)
        shape = (pairs.shape[1], self.slopes.shape[1])
        return sparse.csr_array((entries.data, (row.ravel(), entries.col)), shape=shape), pairs[0], pairs[1]


def _sums(table: np.ndarray, owner: np.ndarray, owners: int) -> np.ndarray:
    """Add up the rows of each owner."""
    entries = (np.ones(len(owner)), (owner, np.arange(len(owner))))
    return sparse.csr_array(entries, shape=(owners, len(owner))) @ table


def _fractions(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, 1)
