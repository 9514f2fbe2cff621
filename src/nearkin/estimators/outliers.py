"""The local outlier factor."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearkin import rules
from nearkin.estimators.base import constraints
from nearkin.estimators.metric import AnyMetric
from nearkin.estimators.nearest import KNeighborsMixin
from nearkin.search import Neighbors

_NO_SPREAD = 1e-10  # the k-distance where no two rows differ


def _when_novelty_is(wanted: bool) -> Callable[[Any], Any]:
    def decorate(method: Any) -> Any:
        def check(self: Any) -> bool:
            if bool(self.novelty) != wanted:
                raise AttributeError(
                    f"{method.__name__} is not available when novelty={self.novelty}. Use novelty=False to "
                    "judge the training rows, and novelty=True to judge new ones."
                )
            return True

        return available_if(check)(method)

    return decorate


class LocalOutlierFactor(KNeighborsMixin, neighbors.LocalOutlierFactor):
    """Find rows whose surroundings are much sparser than those of their neighbours.

    A row with k or more copies would be infinitely dense. Its k-distance is instead half the gap to the rows
    around it, so a row that stands apart from the copies is an outlier, and the farthest one ranks worst.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many neighbours measure a density; all the other rows, if there are fewer.
    contamination : "auto" or float, default="auto"
        The fraction of training rows to call outliers, up to 0.5. With "auto", those with a factor above 1.5.
    novelty : bool, default=False
        False gives `fit_predict`, for the training rows. True gives `predict`, `decision_function` and
        `score_samples`, for new rows.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (rows,)
        Near -1 for an ordinary training row, and lower for an outlier.
    offset_ : float
        The score below which a row is an outlier.
    n_neighbors_ : int
        How many neighbours were used.
    effective_metric_, effective_metric_params_, n_features_in_, n_samples_fit_, feature_names_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> LocalOutlierFactor(2).fit_predict([[1.0], [1.1], [1.2], [9.0]])
    array([ 1,  1,  1, -1])
    """

    _parameter_constraints = constraints(
        without="radius",
        contamination=[StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        novelty=["boolean"],
    )

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: AnyMetric = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        contamination: Any = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.contamination = contamination
        self.novelty = novelty
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the rows of X: an array, frame or sparse matrix of shape (rows, columns). y is ignored."""
        X = self._training_rows(X)
        self._build(X)
        if self._count(None) > self.n_samples_fit_:
            message = (
                f"There are only {self.n_samples_fit_} rows; n_neighbors will be set to (n_samples - 1)."
            )
            warnings.warn(message, stacklevel=2)
        self.n_neighbors_ = max(1, min(self.n_neighbors, self.n_samples_fit_ - 1))
        found = self._nearest(self._query_rows(None), self.n_neighbors_)
        self._k_distances = self._positive_k_distances(found)
        self._reach = rules.mean_reach(found, self._k_distances)
        self.negative_outlier_factor_ = scores = self._scores(found, self._reach, X.dtype)
        self.offset_ = (
            -1.5 if self.contamination == "auto" else np.nanpercentile(scores, 100 * self.contamination)
        )
        return self

    @_when_novelty_is(False)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return -1 for each outlier among the rows of X and 1 for the others."""
        return self.fit(X)._predict()

    @_when_novelty_is(True)
    def predict(self, X: Any = None) -> np.ndarray:
        """Return -1 for each outlier among new rows, and 1 for the others. None means the training rows."""
        return self._predict(X)

    @_when_novelty_is(True)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @_when_novelty_is(True)
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the negative outlier factor of each new row: the lower, the more unusual."""
        Q = self._query_rows(X)
        found = self._nearest(Q, self.n_neighbors_)
        dtype = (self.negative_outlier_factor_ if Q is None else Q).dtype
        return self._scores(found, rules.mean_reach(found, self._k_distances), dtype)

    def _predict(self, X: Any = None) -> np.ndarray:
        check_is_fitted(self)
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)

    def _scores(self, found: Neighbors, reach: np.ndarray, dtype: np.dtype) -> np.ndarray:
        scores = -rules.outlier_factors(found, reach, self._reach)
        return scores.astype(dtype) if dtype == np.float32 else scores

    def _positive_k_distances(self, found: Neighbors) -> np.ndarray:
        """Each row's k-distance, or half the gap around it if it has k copies."""
        k_distances = rules.k_distances(found)
        has_k_copies = k_distances == 0
        if not has_k_copies.any():
            return k_distances
        first = np.minimum(np.arange(len(found)), found.table()[1][:, 0])
        groups = np.where(has_k_copies, first, np.arange(len(found)))
        originals, copy_set = np.unique(groups[has_k_copies], return_inverse=True)
        others = self._index.nearest(
            self._fit_X[originals], self.n_neighbors_, groups=groups, skip=originals, radius=np.inf
        )
        gaps = k_distances.copy()
        gaps[has_k_copies] = rules.gaps_around_copies(others, has_k_copies)[copy_set]
        # A precomputed graph may hold nothing beyond the copies, and then the smallest known gap is used.
        gaps[gaps == 0] = gaps[gaps > 0].min() if (gaps > 0).any() else _NO_SPREAD
        # `gaps / 2` would round the smallest positive float to 0.
        return np.where(has_k_copies, gaps - gaps / 2, k_distances)
