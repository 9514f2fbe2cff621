"""Maps under which a metric orders rows as a plain norm does, so that the fast filters apply to it.

A view is for filtering only. Its `slack` bounds what rounding adds to a distance between mapped rows.
"""

from typing import Protocol

import numpy as np

from nearkin.kernels.sphere import directions, globe_points

_EPSILON = np.finfo(np.float64).eps
_LARGEST_SLACK = 1e125  # of rows whose squares are still far from overflow


class View(Protocol):
    def map(self, rows: np.ndarray) -> np.ndarray: ...

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray: ...


class Directions:
    """Unit vectors, for cosine and (centred first) correlation."""

    def __init__(self, X: np.ndarray, centred: bool) -> None:
        self._centred = centred
        # Rows without a direction need an extra column. Three columns show that most tables have none.
        some = X[:, [0, X.shape[1] // 2, -1]] if isinstance(X, np.ndarray) else np.ones((0, 3))
        flat = some[:, 0] if centred else 0
        self._extra = bool(((some[:, 0] == flat) & (some[:, 1] == flat) & (some[:, 2] == flat)).any())
        self._dtype = np.promote_types(X.dtype, np.float32)
        self._slack = 2 * float(np.finfo(self._dtype).eps) + 4 * (X.shape[1] + 8) * _EPSILON

    def map(self, rows: np.ndarray) -> np.ndarray:
        mapped = np.empty((len(rows), rows.shape[1] + self._extra), self._dtype)
        # A zero row is at right angles to all; a constant row has no correlation, so it is beyond all.
        directions(rows, self._centred, 2.0 if self._centred else 1.0, mapped)
        return mapped

    def slack(self, queries: np.ndarray, mapped: np.ndarray) -> np.ndarray:
        return np.where(mapped[:, : queries.shape[1]].any(axis=1), self._slack, np.inf)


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
    """Rows times a weight for each column, or times a matrix."""

    def __init__(self, X: np.ndarray, factors: np.ndarray) -> None:
        self._factors = factors
        self._rounding = np.abs(np.atleast_2d(factors)).sum(axis=0) * 4 * (X.shape[1] + 8) * _EPSILON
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
