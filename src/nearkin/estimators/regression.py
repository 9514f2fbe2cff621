"""Regressors: the weighted mean of the k nearest, or of all within a radius."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from nearkin import rules
from nearkin.dispatch import on_dask
from nearkin.estimators.base import constraints, takes_more_rows
from nearkin.estimators.metric import AnyMetric
from nearkin.estimators.voting import (
    K_WEIGHTS,
    RADIUS_WEIGHTS,
    KVoter,
    RadiusVoter,
    ScoresOnDask,
    Voter,
    check_outputs,
)


class Regressor(ScoresOnDask, Voter):
    """Keeps the targets as floats."""

    _without_votes: ClassVar[str]

    def _learn(self, y: np.ndarray) -> None:
        self._y = np.array(y, np.float64, order="C")
        if not np.isfinite(self._y).all():  # None, or text such as "nan"
            raise ValueError("Input y contains NaN or infinity.")

    def _learn_more(self, y: np.ndarray) -> None:
        earlier = self._y
        check_outputs(y, earlier[0].size)
        self._learn(y)
        self._y = np.concatenate([earlier, self._y.reshape(-1, *earlier.shape[1:])])

    def _set_targets(self, targets: np.ndarray) -> None:
        self._y = np.ascontiguousarray(targets).reshape(-1, *self._y.shape[1:])

    def _targets(self) -> np.ndarray:
        return self._y.copy()

    def _nan_warning(self) -> str:
        return f"One or more samples have {self._without_votes}; predicting NaN."

    def _vote(self) -> rules.Vote:
        return rules.Vote(self._y, **self._vote_options())

    def _encoded(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.float64)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the weighted mean of the neighbours' targets, or NaN with a warning where nobody votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (queries, columns), or None
            The queries. With None, each training row is predicted from the others.
        return_std : bool, default=False
            Whether to return the spread of those targets too.

        Returns
        -------
        mean : ndarray of shape (queries,) or (queries, outputs)
        std : ndarray of the same shape
            Their weighted standard deviation about the mean. Only with `return_std`.
        """
        if self._needs_dask(X):
            return on_dask("estimators").predict_means(self, X, return_std)
        summaries = [rules.means, rules.spreads] if return_std else [rules.means]
        answers = self._count_votes(X, lambda ballots: [summary(ballots, self._y) for summary in summaries])
        if np.count_nonzero(np.isnan(answers[0])):
            warnings.warn(self._nan_warning(), stacklevel=2)
        return tuple(answers) if return_std else answers[0]


class KNeighborsRegressor(Regressor, KVoter, neighbors.KNeighborsRegressor):
    """Predict the weighted mean of the k nearest training rows' targets.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows are averaged.
    weights : str or callable, default="uniform"
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, n_samples_fit_, feature_names_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]], return_std=True)
    (array([15.]), array([5.]))
    """

    _parameter_constraints = constraints(without="radius", weights=K_WEIGHTS)
    _without_votes = "only neighbors of zero weight or at an undefined distance"

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: rules.Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: AnyMetric = "minkowski",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    @available_if(takes_more_rows)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add training rows, as if `fit` had been given them after the earlier ones."""
        if self.__sklearn_is_fitted__():
            return self._add_rows(X, y, sample_weight)
        return self.fit(X, y, sample_weight)


class RadiusNeighborsRegressor(Regressor, RadiusVoter, neighbors.RadiusNeighborsRegressor):
    """Predict the weighted mean of the targets of all training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        How far those rows may be, inclusive.
    weights : {"uniform", "distance"} or callable, default="uniform"
        As in `RadiusNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, n_samples_fit_, feature_names_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> RadiusNeighborsRegressor(1).fit([[0], [1], [2]], [10, 20, 30]).predict([[0.5]])
    array([15.])
    """

    _parameter_constraints = constraints(without="n_neighbors", weights=RADIUS_WEIGHTS)
    _without_votes = "no neighbors within specified radius"

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: rules.Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: AnyMetric = "minkowski",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)
