"""Maps under which a metric orders rows as a plain norm does, so that the fast filters apply to it.

A transform only filters. Its `slack` bounds what rounding adds to a distance between mapped rows.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearkin.kernels.metrics.sphere import directions, globe_points, lift_onto_sphere, longest_row
from nearkin.search.backends.partition import spread
from nearkin.search.execution.copying import widened
from nearkin.search.execution.threads import read_only, row_spans

SHORTEST = 1e-140  # of a row's length, so that the product of two is far from underflow
_PRECISIONS: dict[bool, Any] = {False: np.finfo(np.float32), True: np.finfo(np.float64)}
_EPSILON = np.finfo(np.float64).eps
_LARGEST_SLACK = 1e125  # of rows whose squares are still far from overflow
_WITHIN_STRETCH = 2.0**-22  # a relative error that every metric's `stretch` allows for


class Transform(ABC):
    @abstractmethod
    def map(self, rows: np.ndarray) -> np.ndarray:
        """The training rows as a filter compares them."""

    @abstractmethod
    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        """The absolute error of distances from each mapped query, or from all. Infinity lists every row."""

    def map_queries(self, queries: np.ndarray) -> np.ndarray:
        return self.map(queries)

    def scale_radius(self, radius: np.ndarray, queries: Any) -> np.ndarray:
        """Each query's radius under the metric, once rows and queries are scaled as the map scales them."""
        return radius


@dataclass(frozen=True)
class Directions(Transform):
    """Unit vectors, for cosine and (centred first) correlation."""

    centred: bool
    has_extra: bool  # whether there is an extra column, for rows without a direction
    is_double: bool  # whether mapped rows are float64

    @classmethod
    def of(cls, X: Any, centred: bool) -> Self:
        # Three columns show that most tables have no row without a direction.
        some = X if isinstance(X, np.ndarray) else np.ones((0, 3))
        first, others = some[:, 0], (some[:, some.shape[1] // 2], some[:, -1])
        flat = np.arange(len(some)) if centred else np.flatnonzero(first == 0)
        has_extra = bool(((others[0][flat] == first[flat]) & (others[1][flat] == first[flat])).any())
        is_double = _needs_double(X) or (isinstance(X, np.ndarray) and _are_nearly_parallel(X, centred))
        return cls(centred, has_extra, is_double)

    def map(self, rows: np.ndarray) -> np.ndarray:
        mapped = np.empty((len(rows), rows.shape[1] + self.has_extra), _PRECISIONS[self.is_double].dtype)
        # A zero row is at right angles to all; a constant row has no correlation, so it is beyond all.
        directions(rows, self.centred, 2.0 if self.centred else 1.0, mapped)
        return mapped

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        width = queries.shape[1]
        slack = 2 * float(_PRECISIONS[self.is_double].eps) + 4 * (width + 8) * _EPSILON
        return np.where(mapped[:, :width].any(axis=1), slack, np.inf)


def _needs_double(X: Any) -> bool:
    return np.promote_types(X.dtype, np.float32) != np.float32


def _are_nearly_parallel(X: np.ndarray, centred: bool) -> bool:
    """Whether many rows of a sample differ in direction, but by less than float32 can show."""
    if len(X) < 1000:  # too few for that to cost much
        return False
    sample = widened(X[spread(len(X), 2 * math.isqrt(len(X)))])
    units = np.empty(sample.shape)
    directions(read_only(sample), centred, 0.0, units)
    along = np.einsum("ij,j->i", units, np.cos(np.arange(X.shape[1])))
    order = along.argsort()
    close = np.flatnonzero(np.diff(along[order]) < 1e-6 * math.sqrt(X.shape[1]))
    chords = np.square(units[order[close]] - units[order[close + 1]]).sum(axis=1)
    return int(np.count_nonzero((chords > 1e-24) & (chords < 1e-12))) >= 16


@dataclass(frozen=True)
class Lifted(Transform):
    """Unit vectors with one more column, among which Euclidean distance orders inner products.

    With M the longest row's length, a row x becomes (x / M, √(1 − |x|² / M²)) and a query q becomes
    (q / |q|, 0). Their squared distance is 2 − 2 x·q / (M |q|).
    """

    longest: float
    is_double: bool

    @classmethod
    def of(cls, X: Any) -> Self:
        if sparse.issparse(X):
            longest = float(_lengths(X).max())
        else:
            longest = max(longest_row(read_only(widened(X[span]))) for span in row_spans(X))
        return cls(max(longest, SHORTEST), _needs_double(X))

    def map(self, rows: np.ndarray) -> np.ndarray:
        mapped = np.empty((len(rows), rows.shape[1] + 1), _PRECISIONS[self.is_double].dtype)
        lift_onto_sphere(rows, self.longest, mapped)
        return mapped

    def map_queries(self, queries: np.ndarray) -> np.ndarray:
        mapped = np.empty((len(queries), queries.shape[1] + 1), _PRECISIONS[self.is_double].dtype)
        directions(queries, False, 0.0, mapped)
        return mapped

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        """The formula and the extra column err in the squared distance. The root of that bounds the slack."""
        slack = 2 * float(_PRECISIONS[self.is_double].eps) + math.sqrt(8 * (queries.shape[1] + 8) * _EPSILON)
        return np.where(self.is_bounded(queries), slack, np.inf)

    def is_bounded(self, queries: Any) -> np.ndarray:
        """Whether each query is long enough for its products to lose nothing that counts to underflow."""
        return _lengths(queries) >= SHORTEST

    def scale_radius(self, radius: np.ndarray, queries: Any) -> np.ndarray:
        lengths = _lengths(queries)
        with np.errstate(over="ignore"):
            return np.where(lengths >= SHORTEST, radius / (self.longest * lengths.clip(SHORTEST)), np.inf)


def _lengths(X: Any) -> np.ndarray:
    """The rows' lengths. Those well below SHORTEST may underflow."""
    if sparse.issparse(X):
        return np.sqrt(X.astype(np.float64).power(2).sum(axis=1))
    return np.sqrt(np.einsum("ij,ij->i", X, X))


class Globe(Transform):
    """Points on the unit sphere, for latitude and longitude."""

    _SLACK = np.array([2.0**-22])

    def map(self, rows: np.ndarray) -> np.ndarray:
        mapped = np.empty((len(rows), 3), np.float32)
        globe_points(rows, mapped)
        return mapped

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        return self._SLACK


class Linear(Transform):
    """Rows times a weight for each column, or times a matrix.

    Rounding moves a row x by at most |x| · `_rounding`, and |x| ≤ |q| + |x − q|. If the second part is a tiny
    fraction of the distance, the slack depends on the query alone, and one huge row loosens no other's bound.
    """

    def __init__(self, X: np.ndarray, factors: np.ndarray) -> None:
        self._factors = factors
        self._rounding = np.abs(np.atleast_2d(factors)).sum(axis=0) * 4 * (X.shape[1] + 8) * _EPSILON
        if factors.ndim == 1 or _longest_gaps(factors) @ self._rounding < _WITHIN_STRETCH:
            self._rounding, self._training_slack = 2 * self._rounding, 0.0
        else:
            largest = np.maximum(X.max(axis=0), -X.min(axis=0).astype(np.float64))
            with np.errstate(over="ignore"):
                self._training_slack = largest @ self._rounding
        self.overflows = not self._training_slack < _LARGEST_SLACK

    def map(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            mapped = rows * self._factors if self._factors.ndim == 1 else rows @ self._factors.T
        return np.nan_to_num(mapped, copy=False)  # a query that overflows has infinite slack

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        slack = np.abs(queries) @ self._rounding + self._training_slack
        return np.where(slack < _LARGEST_SLACK, slack, np.inf)


def _longest_gaps(factors: np.ndarray) -> np.ndarray:
    """A bound on each column's gap between two rows that the matrix maps 1 apart; NaN if there is none."""
    try:
        return np.abs(np.linalg.inv(factors)).sum(axis=1)
    except np.linalg.LinAlgError:
        return np.full(len(factors), np.nan)
