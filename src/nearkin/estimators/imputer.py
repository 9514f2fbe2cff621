"""Missing cells filled from the nearest rows that have them."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn import impute
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, MissingValues, StrOptions
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from nearkin import rules
from nearkin.estimators import export
from nearkin.estimators.pickling import VersionedEstimator
from nearkin.estimators.voting import RADIUS_WEIGHTS
from nearkin.search import METRICS, Index, Neighbors
from nearkin.search.execution.threads import spans

_BLOCK = 1 << 20  # neighbours held at once


class KNNImputer(VersionedEstimator, impute.KNNImputer):
    """Fill each missing cell with the mean of that column over the nearest training rows that have it.

    Where no such row shares a column with the query, the cell gets the column's mean.

    Parameters
    ----------
    missing_values : number or NaN, default=NaN
        What marks a missing cell.
    n_neighbors : int, default=5
        How many rows are averaged; all that have the column, if there are fewer.
    weights : {"uniform", "distance"} or callable, default="uniform"
        As in `KNeighborsClassifier`.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        A function takes two rows and the keyword `missing_values`.
    copy : bool, default=True
        If False, `transform` fills X itself where it can.
    add_indicator : bool, default=False
        Whether to append, for each column that had missing cells in training, a column that marks them.
    keep_empty_features : bool, default=False
        Whether a column that was wholly missing in training is filled with 0 rather than dropped.

    Attributes
    ----------
    indicator_ : MissingIndicator or None
        The source of the appended columns.
    n_features_in_, feature_names_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> import numpy as np
    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, np.nan], [3, 30], [9, 90]])[1]
    array([ 2., 20.])
    """

    _parameter_constraints: ClassVar = {
        "missing_values": [MissingValues()],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "weights": RADIUS_WEIGHTS,
        "metric": [StrOptions({name for name, metric in METRICS.items() if metric.allows_nan}), callable],
        "copy": ["boolean"],
        "add_indicator": ["boolean"],
        "keep_empty_features": ["boolean"],
    }

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: rules.Weighting = "uniform",
        metric: Literal["nan_euclidean"] | Callable[..., float] = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of X, an array or frame of shape (rows, columns), to fill cells from. y is ignored."""
        self._validate_params()
        X, missing = self._checked(X, reset=True)
        self.indicator_ = None
        if self.add_indicator:
            indicator = impute.MissingIndicator(missing_values=self._marker(), error_on_new=False)
            self.indicator_ = indicator.fit(X)
        self._donors = len(X) - missing.sum(axis=0)
        self._means = X.sum(axis=0, where=~missing, dtype=np.float64) / np.maximum(self._donors, 1)
        metric = _TakesMissing(self.metric, self._marker()) if callable(self.metric) else self.metric
        self._index = Index(self._searchable(X, missing), metric)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return X, of shape (queries, columns), as floats with its missing cells filled."""
        check_is_fitted(self)
        X, missing = self._checked(X, reset=False, copy=self.copy, force_writeable=True)
        usable = self._donors > 0
        wanted = missing & usable
        incomplete = np.flatnonzero(wanted.any(axis=1))
        size = self._candidates(wanted.any(axis=0))
        for span in spans(len(incomplete), _BLOCK // size + 1):
            rows = incomplete[span]
            Q = self._searchable(X[rows], missing[rows])
            distances, candidates = self._index.nearest(Q, size).table()
            for column in np.flatnonzero(wanted[rows].any(axis=0)).tolist():
                cells = wanted[rows, column]
                donors = self._nearest_donors(Q[cells], distances[cells], candidates[cells], column)
                X[rows[cells], column] = self._mean_of(donors, column)
        X[:, ~usable] = 0
        filled = X if self.keep_empty_features or usable.all() else X[:, usable]
        return (
            filled if self.indicator_ is None else np.hstack([filled, missing[:, self.indicator_.features_]])
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` returns, given those of its input."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        marks = [] if self.indicator_ is None else self.indicator_.get_feature_names_out(names)
        return np.array([*names[(self._donors > 0) | self.keep_empty_features], *marks], dtype=object)

    def to_sklearn(self) -> impute.KNNImputer:
        """Return scikit-learn's own imputer, with the same parameters, fitted on the same rows."""
        check_is_fitted(self)
        return export.as_original(self, export.with_marker(self._index.data, self._marker()))

    def _candidates(self, columns: np.ndarray) -> int:
        """How many neighbours to find. Some lack the cell, and extra ones cost less than a new search."""
        rows = self._index.shape[0]
        rows_per_donor = min(rows / self._donors[columns].min(initial=rows), 20)
        return min(int((2 * self.n_neighbors + 10) * rows_per_donor), rows)

    def _nearest_donors(
        self, Q: np.ndarray, distances: np.ndarray, rows: np.ndarray, column: int
    ) -> Neighbors:
        """The first k candidates that have the column; a masked search where the candidates run out."""
        k, values = min(self.n_neighbors, int(self._donors[column])), self._index.data[:, column]
        lacking = np.isnan(values[rows])
        first = np.arange(len(Q))[:, None], lacking.argsort(axis=1, kind="stable")[:, :k]
        distances, rows, short = distances[first], rows[first], lacking[first][:, -1]
        if short.any():
            again = self._index.nearest(Q[short], k, groups=np.isnan(values), skip=1)
            distances[short], rows[short] = again.table()
        return Neighbors.from_table(distances, rows)

    def _mean_of(self, donors: Neighbors, column: int) -> np.ndarray:
        ballots = rules.cast(donors, self.weights, int(donors.offsets[1]))
        means = rules.voter_means(ballots, self._index.data[donors.rows, column])
        return np.where(np.isnan(means), self._means[column], means)

    def _marker(self) -> float:
        """None and pandas.NA become NaN when X becomes floats."""
        return float(self.missing_values) if isinstance(self.missing_values, Real) else np.nan

    def _checked(self, X: Any, **options: bool) -> tuple[np.ndarray, np.ndarray]:
        marks_with_nan = np.isnan(self._marker())
        finite = "allow-nan" if marks_with_nan else True
        X = validate_data(self, X, dtype=FLOAT_DTYPES, ensure_all_finite=finite, **options)
        return X, np.isnan(X) if marks_with_nan else self._marker() == X

    def _searchable(self, X: np.ndarray, missing: np.ndarray) -> np.ndarray:
        return X if np.isnan(self._marker()) else np.where(missing, np.nan, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(np.isnan(self._marker()))
        return tags


@dataclass(frozen=True)
class _TakesMissing:
    """A user's metric, shown missing cells as the user marked them."""

    function: Callable[..., float]
    marker: float
    allows_nan: ClassVar[bool] = True

    def __call__(self, a: np.ndarray, b: np.ndarray) -> float:
        a, b = (np.where(np.isnan(row), self.marker, row) for row in (a, b))
        return self.function(a, b, missing_values=self.marker)
