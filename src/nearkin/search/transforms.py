"""Maps under which a metric orders rows as a plain norm does, so that the fast filters apply to it.

A transform only filters. Its `slack` bounds what rounding adds to a distance between mapped rows.
"""

import math
from typing import Protocol

import numpy as np

from nearkin.kernels.metrics.sphere import directions, globe_points
from nearkin.search.backends.partition import spread
from nearkin.search.execution.threads import read_only

_EPSILON = np.finfo(np.float64).eps
_LARGEST_SLACK = 1e125  # of rows whose squares are still far from overflow
_WITHIN_STRETCH = 2.0**-22  # a relative error that every metric's `stretch` allows for


class Transform(Protocol):
    def map(self, rows: np.ndarray) -> np.ndarray:
        """The rows as a filter compares them."""

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        """The absolute error of distances from each mapped query, or from all. Infinity lists every row."""


class Directions:
    """Unit vectors, for cosine and (centred first) correlation."""

    def __init__(self, X: np.ndarray, centred: bool) -> None:
        self._centred = centred
        # Rows without a direction need an extra column. Three columns show that most tables have none.
        some = X[:, [0, X.shape[1] // 2, -1]] if isinstance(X, np.ndarray) else np.ones((0, 3))
        flat = some[:, 0] if centred else 0
        self._extra = bool(((some[:, 0] == flat) & (some[:, 1] == flat) & (some[:, 2] == flat)).any())
        self._dtype = np.promote_types(X.dtype, np.float32)
        if self._dtype == np.float32 and isinstance(X, np.ndarray) and _are_nearly_parallel(X, centred):
            self._dtype = np.dtype(np.float64)
        self._slack = 2 * float(np.finfo(self._dtype).eps) + 4 * (X.shape[1] + 8) * _EPSILON

    @property
    def centred(self) -> bool:
        return self._centred

    def map(self, rows: np.ndarray) -> np.ndarray:
        mapped = np.empty((len(rows), rows.shape[1] + self._extra), self._dtype)
        # A zero row is at right angles to all; a constant row has no correlation, so it is beyond all.
        directions(rows, self._centred, 2.0 if self._centred else 1.0, mapped)
        return mapped

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        return np.where(mapped[:, : queries.shape[1]].any(axis=1), self._slack, np.inf)


def _are_nearly_parallel(X: np.ndarray, centred: bool) -> bool:
    """Whether many rows of a sample differ in direction, but by less than float32 can show."""
    if len(X) < 1000:  # too few for that to cost much
        return False
    sample = X[spread(len(X), 2 * math.isqrt(len(X)))]
    units = np.empty(sample.shape)
    directions(read_only(sample), centred, 0.0, units)
    order = np.einsum("ij,j->i", units, np.cos(np.arange(X.shape[1]))).argsort()
    chords = np.square(np.diff(units[order], axis=0)).sum(axis=1)
    return int(np.count_nonzero((chords > 1e-24) & (chords < 1e-12))) >= 16


class Globe:
    """Points on the unit sphere, for latitude and longitude."""

    _SLACK = np.array([2.0**-22])

    def map(self, rows: np.ndarray) -> np.ndarray:
        mapped = np.empty((len(rows), 3), np.float32)
        globe_points(rows, mapped)
        return mapped

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        return self._SLACK


class Linear:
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
