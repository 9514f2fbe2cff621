"""scikit-learn's `KDTree` and `BallTree`. Both are an `Index`, and differ only in the metrics they accept."""

import copyreg
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_array

from nearkin.estimators import export
from nearkin.estimators.base import is_plain
from nearkin.estimators.metric import AnyMetric, effective_metric
from nearkin.estimators.voting import check_row_weights
from nearkin.search import Index
from nearkin.search.execution.threads import read_only
from nearkin.search.storage import with_version, without_version
from nearkin.search.sums.density import Density
from nearkin.search.sums.pairs import count_pairs


def _of_nodes(name: str) -> property:
    return property(lambda tree: getattr(tree._nodes, name))


class _Tree:
    """Goes before scikit-learn's class, whose own arrays stay empty."""

    valid_metrics: list[str]

    def __init__(
        self,
        X: Any,
        leaf_size: int = 40,
        metric: AnyMetric = "minkowski",
        sample_weight: Any = None,
        **kwargs: Any,
    ) -> None:
        self._rows = read_only(np.array(_as_rows(X), order="C"))
        if leaf_size < 1:
            raise ValueError("leaf_size must be greater than or equal to 1")
        self._weights = check_row_weights(sample_weight, len(self._rows))
        self._options = {"leaf_size": leaf_size, "metric": metric, **kwargs}
        name, parameters = self._checked_metric(metric, kwargs)
        self._on_globe = name == "haversine"
        self._index = Index(self._searchable(self._rows), name, metric_params=parameters)

    def _checked_metric(self, metric: Any, parameters: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        name, parameters = effective_metric(metric, None if "p" in parameters else 2, parameters)
        if (kind := "pyfunc" if callable(name) else name) not in self.valid_metrics:
            raise ValueError(
                f"metric {kind!r} is not valid for {type(self).__name__}. "
                f"Use one of: {', '.join(self.valid_metrics)}."
            )
        if kind == "pyfunc":  # This raises scikit-learn's errors for a function that gives no number.
            DistanceMetric.get_metric(name, **parameters).pairwise(self._rows[:1].copy())
        return name, parameters

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        return with_version({"X": self._rows, "sample_weight": self._weights, **self._options})

    def __setstate__(self, state: dict[str, Any]) -> None:
        _Tree.__init__(self, **without_version(state))

    @property
    def data(self) -> np.ndarray:
        """The training rows, as a read-only array of float64."""
        return self._rows

    @property
    def sample_weight(self) -> np.ndarray | None:
        """The weights of the rows in `kernel_density`, or None."""
        return None if self._weights is None else read_only(self._weights)

    @property
    def sum_weight(self) -> float:
        """The sum of those weights, or else the number of rows."""
        return float(len(self._rows) if self._weights is None else self._weights.sum())

    def to_sklearn(self) -> Any:
        """Return scikit-learn's own tree of the same rows. `get_arrays` and the nodes are read from one."""
        original = export.original_class(type(self))
        return original(self._rows.copy(), sample_weight=self._weights, **self._options)

    _nodes = cached_property(to_sklearn)
    get_arrays, idx_array, node_data, node_bounds = map(
        _of_nodes, ("get_arrays", "idx_array", "node_data", "node_bounds")
    )

    @cached_property
    def _density(self) -> Density:
        return Density(self._index, self._weights)

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Return the distances and numbers of the k nearest rows, each of shape (queries, k).

        They come nearer first, then by row number, whatever the last three options say.
        """
        Q = self._queries(X)
        if k > len(self._rows):
            raise ValueError("k must be less than or equal to the number of training points")
        table = self._index.query(Q, k)
        return table if return_distance else table[1]

    def query_radius(
        self,
        X: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find the rows at a distance of at most `r`, which is one radius or one for each query.

        Returns
        -------
        rows : ndarray of shape (queries,)
            One array of row numbers for each query: nearer first with `sort_results`, and else by number.
            With `count_only`, how many there are.
        distances : ndarray of shape (queries,)
            One array for each query. Only with `return_distance`.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True")
        Q, radius = self._queries(X), np.asarray(r)
        radius = radius[0] if radius.shape == (1,) else radius
        if count_only:
            return self._index.count(Q, radius)
        fields = ("rows", "distances") if return_distance else ("rows",)
        found = self._index._ragged(Q, radius, fields, by_row=not sort_results)
        return found if return_distance else found[0]

    def kernel_density(
        self,
        X: Any,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> np.ndarray:
        """Return the weighted sum of a kernel of bandwidth `h` around each row, or its log, at each query.

        `kernel`, `atol` and `rtol` are as in `KernelDensity`. The sum is not divided by the number of rows.
        """
        logs = self._density.log_density(self._queries(X), float(h), kernel, atol, rtol)
        return logs if return_log else np.exp(logs)

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> np.ndarray:
        """Count, for each radius in `r`, the pairs of a query and a row that are at most so far apart."""
        radii = np.array(r, np.float64, ndmin=1)
        if radii.ndim != 1:
            raise ValueError("r must be a 1-dimensional array")
        return count_pairs(self._index, self._queries(X), radii).astype(np.intp)

    def _queries(self, X: Any) -> np.ndarray:
        Q = _as_rows(X)
        if Q.shape[1] != self._rows.shape[1]:
            raise ValueError("query data dimension must match training data dimension")
        return self._searchable(Q)

    def _searchable(self, X: np.ndarray) -> np.ndarray:
        """The rows, with any latitude that has gone past a pole, by up to a turn, brought back."""
        if not self._on_globe or X.shape[1] != 2:
            return X
        past = (np.abs(X[:, 0]) > np.pi / 2) & (np.abs(X[:, 0]) <= 2 * np.pi)
        if past.any():
            X, half_turns = X.copy(), np.rint(X[past, 0] / np.pi)
            X[past, 0] = (X[past, 0] - half_turns * np.pi) * (-1) ** half_turns
            X[past, 1] += half_turns % 2 * np.pi
        return X


class KDTree(_Tree, neighbors.KDTree):
    """An exact index with the interface of scikit-learn's `KDTree`.

    Parameters
    ----------
    X : array-like of shape (rows, columns)
        The training rows, which are copied.
    leaf_size : int, default=40
        Accepted as in scikit-learn. It shapes only the nodes that `get_arrays` shows, which no search uses.
    metric : str or DistanceMetric, default="minkowski"
        One of `valid_metrics`.
    sample_weight : array-like of shape (rows,), optional
        The weight of each row in `kernel_density`.
    **kwargs
        The metric's parameters, such as `p`.

    Examples
    --------
    >>> KDTree([[0], [3], [4]]).query([[5]], k=2)
    (array([[1., 2.]]), array([[2, 1]]))
    """


class BallTree(_Tree, neighbors.BallTree):
    """`KDTree` with more `valid_metrics`, such as "haversine", "mahalanobis" or a function of two rows."""


def _as_rows(X: Any) -> np.ndarray:
    """Plain arrays skip scikit-learn's checks, which cost more than a search. `Index` checks the values."""
    return X.astype(np.float64, copy=False) if is_plain(X) else check_array(X, dtype=np.float64)
