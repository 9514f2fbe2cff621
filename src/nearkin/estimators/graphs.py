"""Neighbour graphs as sparse matrices: two transformers and two functions."""

from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils._param_validation import StrOptions

from nearkin.estimators.base import NeighborsBase, constraints
from nearkin.estimators.metric import AnyMetric
from nearkin.estimators.nearest import KNeighborsMixin, NearestNeighbors, RadiusNeighborsMixin, as_graph
from nearkin.search import Neighbors

_MODES = [StrOptions({"distance", "connectivity"})]


class _GraphTransformer(NeighborsBase):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of X: an array, frame or sparse matrix of shape (rows, columns). y is ignored."""
        self._build(self._training_rows(X))
        self._n_features_out = self.n_samples_fit_
        return self


class KNeighborsTransformer(_GraphTransformer, KNeighborsMixin, neighbors.KNeighborsTransformer):
    """Turn rows into a graph of their k nearest training rows, for estimators with metric="precomputed".

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    n_neighbors : int, default=5
        How many neighbours each row has. Mode "distance" adds one, since a training row finds itself.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, n_samples_fit_, feature_names_in_
        As in `NearestNeighbors`.
    """

    _parameter_constraints = constraints(without="radius", mode=_MODES)

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: AnyMetric = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def transform(self, X: Any) -> Any:
        """Return the graph of X as a CSR matrix of shape (queries, training rows), nearer entries first."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(
    _GraphTransformer, RadiusNeighborsMixin, neighbors.RadiusNeighborsTransformer
):
    """Turn rows into a graph of the training rows within a radius, for estimators with metric="precomputed".

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    radius : float, default=1.0
        How far a neighbour may be, inclusive.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, n_samples_fit_, feature_names_in_
        As in `NearestNeighbors`.
    """

    _parameter_constraints = constraints(without="n_neighbors", mode=_MODES)

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: AnyMetric = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def transform(self, X: Any) -> Any:
        """Return the graph of X as a CSR matrix of shape (queries, training rows), nearer entries first."""
        return self.radius_neighbors_graph(X, mode=self.mode)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: AnyMetric = "minkowski",
    p: float = 2,
    metric_params: dict | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Link each row to its nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns), or a fitted estimator
        The rows. An estimator must have the metric that is given here.
    n_neighbors : int
        How many links each row has.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the graph holds ones or distances.
    include_self : bool or "auto", default=False
        Whether each row is one of its own neighbours. "auto" means so for "connectivity" alone.
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Returns
    -------
    graph : CSR matrix of shape (rows, rows)
    """
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    if not _includes_self(include_self, mode):
        return model.kneighbors_graph(None, n_neighbors, mode)
    distances, rows = model._nearest(model._fit_X, model._count(n_neighbors)).table()
    own = np.arange(len(rows))
    displaced = (distances[:, -1] == 0) & (rows[:, -1] < own)  # by copies that come earlier
    rows[displaced, -1] = own[displaced]
    return as_graph(Neighbors.from_table(distances, rows), len(rows), mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: AnyMetric = "minkowski",
    p: float = 2,
    metric_params: dict | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Link each row to the rows within a radius.

    Parameters
    ----------
    radius : float
        How far a neighbour may be, inclusive.
    X, mode, include_self, metric, p, metric_params, n_jobs
        As in `kneighbors_graph`.

    Returns
    -------
    graph : CSR matrix of shape (rows, rows)
    """
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    found = model._index.within(model._fit_X if _includes_self(include_self, mode) else None, radius)
    return as_graph(found, len(found), mode)


def _fitted(X: Any, n_jobs: int | None, **metric: Any) -> NearestNeighbors:
    if hasattr(X, "get_params"):
        for name, value in metric.items():
            if getattr(X, name) is not value and getattr(X, name) != value:
                raise ValueError(f"Got {value} for {name}, while the estimator has {getattr(X, name)}.")
    return X if isinstance(X, NearestNeighbors) else NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)


def _includes_self(include_self: bool | str, mode: str) -> bool:
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto', got {include_self!r}.")
    return mode == "connectivity" if include_self == "auto" else bool(include_self)
