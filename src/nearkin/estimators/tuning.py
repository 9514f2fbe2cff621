"""Estimators that choose their own k, weighting and metric."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from nearkin.estimators.classification import KNeighborsClassifier
from nearkin.estimators.grid import GridSearch
from nearkin.estimators.metric import AnyMetric
from nearkin.estimators.regression import KNeighborsRegressor
from nearkin.estimators.voting import ScoresOnDask


class KNeighborsClassifierCV(ScoresOnDask, ClassifierMixin, GridSearch):
    """A `KNeighborsClassifier` that scores every k and weighting from one search for each metric.

    Parameters
    ----------
    n_neighbors : int or sequence of int, optional
        The values of k to try. By default 1 to 30, or as many as the rows allow.
    weights : str, callable or a sequence of them, default=("uniform", "distance")
        The weightings to try.
    metric : str, callable or a sequence of them, default="minkowski"
        The metrics to try.
    cv : int, splitter or iterable of splits, optional
        As in `GridSearchCV`. By default each row, or each of the `groups` given to `fit`, is predicted from
        all the others, and those predictions are scored together.
    scoring : str or callable, optional
        A scikit-learn scorer or its name. By default accuracy, in which each row counts by its
        `class_weight`: plain accuracy would undo those weights by choosing a small k.
    tie_break, class_weight, random_state
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    best_estimator_ : KNeighborsClassifier
        The best settings, fitted on all rows. Of settings that tie, the first listed wins.
    best_params_, best_score_, best_index_, cv_results_, n_splits_
        As in `GridSearchCV`, without the times.
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [10], [11], [12]], [0, 1, 0, 0, 1, 1, 1]
    >>> KNeighborsClassifierCV([1, 3], weights="uniform").fit(X, y).best_params_
    {'n_neighbors': 3, 'weights': 'uniform'}
    """

    _estimator = KNeighborsClassifier

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = ("uniform", "distance"),
        metric: AnyMetric | Iterable[AnyMetric] = "minkowski",
        cv: Any = None,
        scoring: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            metric=metric,
            cv=cv,
            scoring=scoring,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.tie_break = tie_break
        self.class_weight = class_weight
        self.random_state = random_state

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    def predict(self, X: Any) -> np.ndarray:
        """Return `best_estimator_.predict(X)`."""
        return self._best().predict(X)

    def predict_proba(self, X: Any) -> Any:
        """Return `best_estimator_.predict_proba(X)`."""
        return self._best().predict_proba(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressorCV(ScoresOnDask, RegressorMixin, GridSearch):
    """A `KNeighborsRegressor` that scores every k and weighting from one search for each metric.

    Parameters
    ----------
    scoring : str or callable, optional
        A scikit-learn scorer or its name. By default, R².
    n_neighbors, weights, metric, cv, algorithm, leaf_size, p, metric_params, n_jobs
        As in `KNeighborsClassifierCV`.

    Attributes
    ----------
    best_estimator_ : KNeighborsRegressor
        The best settings, fitted on all rows.
    best_params_, best_score_, best_index_, cv_results_, n_splits_, n_features_in_, feature_names_in_
        As in `KNeighborsClassifierCV`.
    """

    _estimator = KNeighborsRegressor

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return `best_estimator_.predict(X, return_std)`."""
        return self._best().predict(X, return_std)
