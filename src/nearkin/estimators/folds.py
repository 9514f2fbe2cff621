"""Split the rows for cross-validation, and find the neighbours of those that are held out."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, LeaveOneOut, check_cv
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from nearkin.search import Neighbors


class Fold(NamedTuple):
    """A fitted model, and the neighbours, targets and weights of rows that it may not learn from."""

    model: Any
    found: Neighbors
    y: np.ndarray
    row_weights: np.ndarray | None


def is_leave_out(cv: Any) -> bool:
    """Whether each row, or group, is predicted from all the others."""
    return cv is None or isinstance(cv, LeaveOneOut)


class HoldOut:
    """The splits of `cv`. Without any, there is one fold, in which each row or group is held out in turn."""

    def __init__(
        self, cv: Any, X: Any, y: np.ndarray, groups: Any, row_weights: np.ndarray | None, classifier: bool
    ) -> None:
        self._X, self._y, self._row_weights = X, y, row_weights
        self.rows, self._splits, self._groups = len(y), None, None
        if not is_leave_out(cv):
            if isinstance(cv, Integral) and groups is not None:  # plain folds would ignore the groups
                cv = GroupKFold(cv)
            numbers = np.arange(len(y))
            splits = check_cv(cv, y, classifier=classifier).split(X, y, groups)
            self._splits = [(numbers[train], numbers[test]) for train, test in splits]
            if not self._splits:
                raise ValueError("cv gave no splits.")
        elif groups is not None:
            groups = column_or_1d(check_array(groups, ensure_2d=False, dtype=None, input_name="groups"))
            check_consistent_length(y, groups)
            self._groups = np.unique(groups, return_inverse=True)[1]

    @property
    def most_neighbors(self) -> int:
        """The fewest training rows that any held-out row has."""
        if self._splits is not None:
            return min(len(train) for train, _ in self._splits)
        return len(self._y) - (1 if self._groups is None else int(np.bincount(self._groups).max()))

    def folds(self, model: Any, size: int) -> Iterator[Fold]:
        """Fit clones of the model, and find `size` neighbours for each held-out row."""
        if self._splits is None:
            fitted = clone(model).fit(self._X, self._y, self._row_weights)
            yield Fold(fitted, fitted._nearest(None, size, groups=self._groups), self._y, self._row_weights)
            return
        for fitted, Q, y, row_weights in self.fits(model):
            yield Fold(fitted, fitted._nearest(Q, size), y, row_weights)

    def fits(self, model: Any) -> Iterator[tuple[Any, Any, np.ndarray, np.ndarray | None]]:
        """For each split: a fitted clone, and the rows, targets and weights that are held out."""
        for train, test in self._splits or ():
            X, Q = self._X[train], self._X[test]
            if model.metric == "precomputed":
                X, Q = X[:, train], Q[:, train]
            fitted = clone(model).fit(X, self._y[train], self._weights_of(train))
            yield fitted, Q, self._y[test], self._weights_of(test)

    def _weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self._row_weights is None else self._row_weights[rows]
