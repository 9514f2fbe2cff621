"""The two kinds of search as scikit-learn offers them, and the estimator that has both."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config, neighbors
from sklearn.utils.metaestimators import available_if

from nearkin.dispatch import is_dask, on_dask
from nearkin.estimators.base import NeighborsBase, takes_more_rows
from nearkin.estimators.metric import AnyMetric
from nearkin.search import Neighbors


class KNeighborsMixin(NeighborsBase):
    """Searches for the k nearest."""

    n_neighbors: int

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find the nearest training rows: nearer first, then by row number.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (queries, columns), optional
            The queries. By default, each training row against the others.
        n_neighbors : int, optional
            How many to find, if not as many as the constructor said.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (queries, n_neighbors)
            Only with `return_distance`.
        rows : ndarray of shape (queries, n_neighbors)
            Training row numbers.
        """
        if self._needs_dask(X):
            table = on_dask("estimators").kneighbors(self, X, self._count(n_neighbors))
        else:
            table = self._nearest(self._query_rows(X), self._count(n_neighbors)).table()
        return table if return_distance else table[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a CSR matrix of shape (queries, training rows).

        It holds ones if `mode` is "connectivity", and distances, zeros included, if it is "distance".
        """
        found = self._nearest(self._query_rows(X), self._count(n_neighbors))
        return as_graph(found, self.n_samples_fit_, mode)

    def _count(self, n_neighbors: int | None) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        return int(k)


class RadiusNeighborsMixin(NeighborsBase):
    """Searches within a radius."""

    radius: float

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Find the training rows at a distance of at most `radius`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (queries, columns), optional
            The queries. By default, each training row against the others.
        radius : float or array-like of shape (queries,), optional
            The radius, if not the constructor's.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Whether to list nearer rows first. Otherwise they come by row number.

        Returns
        -------
        distances : ndarray of shape (queries,)
            One array for each query. Only with `return_distance`.
        rows : ndarray of shape (queries,)
            One array of training row numbers for each query.
        """
        if sort_results and not return_distance and self.metric != "precomputed":
            raise ValueError("return_distance must be True if sort_results is True.")
        radius = self.radius if radius is None else radius
        if self._needs_dask(X):
            ragged = on_dask("estimators").radius_neighbors(self, X, radius, sort_results)
        else:
            Q, fields = self._query_rows(X), ("distances", "rows") if return_distance else ("rows",)
            ragged = self._index._ragged(Q, radius, fields, by_row=not sort_results)
        return ragged if return_distance else ragged[-1]

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """Return `radius_neighbors` as a CSR matrix of shape (queries, training rows).

        It holds ones if `mode` is "connectivity", and distances, zeros included, if it is "distance". Each
        row stores its nearer entries first, whatever `sort_results` says.
        """
        Q = self._query_rows(X)  # first, since it says if there is no index yet
        found = self._index.within(Q, self.radius if radius is None else radius)
        return as_graph(found, self.n_samples_fit_, mode)


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, neighbors.NearestNeighbors):
    """Exact neighbour search, with no target.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds.
    radius : float, default=1.0
        How far `radius_neighbors` looks, inclusive.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Accepted as in scikit-learn. The back end is chosen from the data, and changes no answer.
    leaf_size : int, default=30
        Accepted as in scikit-learn, and unused.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's names, or a function of two rows. With "precomputed", X holds distances to the
        training rows, in full or as a sparse graph.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan, 2 is Euclidean.
    metric_params : dict, optional
        `w` for "minkowski", `V` for "seuclidean", `V` or `VI` for "mahalanobis", or keywords for a function.
    n_jobs : int, optional
        How many threads. By default, every core that the process may use, capped by `OMP_NUM_THREADS`.

    Attributes
    ----------
    effective_metric_ : str or callable
        The metric in use, such as "euclidean" for Minkowski with p=2.
    effective_metric_params_ : dict
        Its parameters.
    n_features_in_, n_samples_fit_ : int
        How many columns and rows were fitted.
    feature_names_in_ : ndarray of str
        The column names, if X had any.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [4]]).kneighbors([[5]])
    (array([[1., 2.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: AnyMetric = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of X: an array, frame or sparse matrix of shape (rows, columns). y is ignored."""
        if is_dask(X):
            return on_dask("estimators").fit(self, X)
        self._build(self._training_rows(X))
        return self

    @available_if(takes_more_rows)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of X, as if `fit` had been given them after the earlier ones. y is ignored."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._index = self._index_with(X)
        self.n_samples_fit_ = len(self._index)
        return self


def as_graph(found: Neighbors, training_rows: int, mode: str) -> Any:
    """A search result as the kind of CSR matrix that scikit-learn is set to return."""
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
        )
    values = found.distances if mode == "distance" else np.ones(len(found.rows))
    csr = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    return csr((values, found.rows, found.offsets), shape=(len(found), training_rows))
