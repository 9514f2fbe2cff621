"""The one place where an estimator checks its rows, builds its `Index` and searches it."""

from collections.abc import Callable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, ClassVar, cast

import numpy as np
from scipy import sparse
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.dispatch import is_dask
from nearkin.estimators import export
from nearkin.estimators import metric as metrics
from nearkin.estimators.pickling import VersionedEstimator
from nearkin.search import DISTANCES, METRICS, Index, Neighbors

SEARCH_PARAMETERS: dict[str, list] = {
    "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
    "radius": [Interval(Real, 0, None, closed="both"), None],
    "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
    "leaf_size": [Interval(Integral, 1, None, closed="left")],
    "p": [Interval(Real, 0, None, closed="right"), None],
    "metric": [StrOptions({*DISTANCES, "pyfunc"}), callable, DistanceMetric],
    "metric_params": [dict, None],
    "n_jobs": [Integral, None],
}


def constraints(*, without: str, **more: list) -> dict[str, list]:
    """An estimator's `_parameter_constraints`: those of a search, less the one named, plus its own."""
    return {name: allowed for name, allowed in SEARCH_PARAMETERS.items() if name != without} | more


class NeighborsBase(VersionedEstimator):
    """Owns the index. Subclasses store the parameters of `SEARCH_PARAMETERS` that apply to them.

    A public class names scikit-learn's as its last base. That gives it the same type, tags and `score`, and
    every method that fits or searches is overridden.
    """

    _parameter_constraints: ClassVar[dict[str, list]] = SEARCH_PARAMETERS
    _tree, _fit_method = None, "brute"  # scikit-learn's `fit` reads these and `_fit_X` from an estimator.

    def to_sklearn(self) -> Any:
        """Return scikit-learn's own estimator, with the same parameters, fitted on the same rows.

        It is for tools that read private state, such as converters to ONNX. A setting that scikit-learn
        lacks, such as a kernel or `sample_weight`, raises a ValueError.
        """
        check_is_fitted(self)
        if self._index.sharded:
            export.refuse("training rows on Dask")
        metric = self.effective_metric_
        if metric in ("seuclidean", "mahalanobis") and not self.effective_metric_params_:
            raise ValueError(f"scikit-learn's estimator needs V in metric_params for metric={metric!r}.")
        return self._as_original(export.with_marker(self._fit_X, self._missing_marker))

    def _as_original(self, X: Any) -> Any:
        return export.as_original(self, X)

    def _set_search(
        self,
        algorithm: str,
        leaf_size: int,
        metric: Any,
        p: float,
        metric_params: dict | None,
        n_jobs: int | None,
    ) -> None:
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _validate_params(self) -> None:
        """Check the parameters that are not at their defaults. Checking all costs more than a small fit."""
        constraints, values = self._parameter_constraints, vars(self)
        defaults = getattr(type(self).__init__, "__kwdefaults__", None) or {}
        changed = {
            name: values[name]
            for name in constraints
            if name in values and (name not in defaults or values[name] is not defaults[name])
        }
        if all(type(value) in (int, float, str) for value in changed.values()):
            _validate_once(cast("type", type(self)), **changed)
        else:
            validate_parameter_constraints(constraints, changed, type(self).__name__)

    def _training_rows(self, X: Any) -> Any:
        """Check the parameters and X, and note its columns. `Index` checks the values, and copies them."""
        self._validate_params()
        self.__dict__.pop("_index", None)  # a fit that fails must not leave half of an older one in use
        if hasattr(X, "_fit_X"):  # a fitted estimator
            X = X._fit_X
        elif hasattr(type(X), "query_radius"):  # an Index, KDTree or BallTree
            X = X.data if sparse.issparse(X.data) else np.asarray(X.data)
        self._missing_marker = metrics.missing_marker(self.metric, self.metric_params)
        if not is_plain(X):
            return self._with_nan(self._validated(X, reset=True))
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = X.shape[1]
        return self._with_nan(X)

    def _build(self, X: Any, index: Callable[..., Index] = Index) -> None:
        metric, params = metrics.effective_metric(self.metric, self.p, self.metric_params)
        metrics.check_algorithm(self.algorithm, metric, params)
        self.effective_metric_, self.effective_metric_params_ = metric, params
        if self._missing_marker is not None and not is_dask(X):  # the rows have NaN in its place
            params = {name: value for name, value in params.items() if name != "missing_values"}
        self._refusal = metrics.deferred_error(self.algorithm, metric, X)
        usual_k = getattr(self, "n_neighbors", None) or 10
        self._index = index(
            X,
            "euclidean" if self._refusal else metric,
            metric_params=params,
            usual_k=usual_k,
            n_jobs=self.n_jobs,
        )
        self.n_samples_fit_, self._fitted_sparse = self._index.shape[0], sparse.issparse(X)

    def _index_with(self, X: Any) -> Index:
        """The fitted index with the rows of X too. The estimator does not change."""
        if X is None or self._needs_dask(X):
            raise ValueError(
                "partial_fit takes an array, a frame or a sparse matrix, and cannot work on Dask."
            )
        return self._index.with_rows(self._query_rows(X))

    def _needs_dask(self, X: Any) -> bool:
        """Whether these queries, or the training rows, are on Dask."""
        return getattr(vars(self).get("_index"), "sharded", False) or is_dask(X)

    @property
    def _fit_X(self) -> Any:
        """The training rows, under the name by which other libraries ask for them."""
        return self._index.data

    def _query_rows(self, X: Any) -> Any:
        """Check X against the fit. Plain arrays skip scikit-learn's checks, which cost more than a search."""
        if "_index" not in vars(self):
            check_is_fitted(self)
        if self._refusal:
            raise ValueError(self._refusal)
        if X is None:
            return None
        names = vars(self).get("feature_names_in_")
        if names is None:
            rows = np.asarray(X) if type(X) is list else X
        else:
            rows = X.to_numpy() if hasattr(X, "to_numpy") and _columns(X) == names.tolist() else None
        if is_plain(rows) and rows.shape[-1] == self.n_features_in_:
            return self._with_nan(rows)
        if sparse.issparse(X):
            metrics.check_sparse_query(self.algorithm, self._fitted_sparse)
        return self._with_nan(self._validated(X, reset=False))

    def _with_nan(self, X: Any) -> Any:
        """X with its missing cells marked as the index expects."""
        marker = self._missing_marker
        return X if marker is None or sparse.issparse(X) else np.where(marker == X, np.nan, X)

    def _validated(self, X: Any, reset: bool) -> Any:
        precomputed = self.metric == "precomputed"  # scikit-learn names a NaN there before a wrong width
        if precomputed and sparse.issparse(X):
            metrics.check_graph_format(X)
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=precomputed)

    def _nearest(self, Q: Any, k: int, **hidden: Any) -> Neighbors:
        """`Index.nearest` for checked rows."""
        self._check_k(Q, k)
        return self._index.nearest(Q, k, **hidden)

    def _check_k(self, Q: Any, k: int) -> None:
        """Refuse a k that is too large, in scikit-learn's words."""
        needed, rows = k + (Q is None), self.n_samples_fit_
        if needed > rows:
            raise ValueError(
                f"Expected n_neighbors {'<' if Q is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {rows}, n_samples = {rows if Q is None else Q.shape[0]}"
            )
        if self.metric == "precomputed" and sparse.issparse(graph := self._fit_X if Q is None else Q):
            metrics.check_graph_size(graph, needed)

    def __sklearn_is_fitted__(self) -> bool:
        return "_index" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return tag_input(super().__sklearn_tags__(), self.metric)


@lru_cache(256, typed=True)
def _validate_once(kind: Any, /, **parameters: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, parameters, kind.__name__)


def takes_more_rows(estimator: NeighborsBase) -> bool:
    """Whether an estimator has `partial_fit`. A matrix of distances would need new columns too."""
    return estimator.metric != "precomputed"


def tag_input(tags: Tags, metric: Any) -> Tags:
    """Declare the input that a metric takes."""
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric == "precomputed"
    tags.input_tags.allow_nan = isinstance(metric, str) and metric in METRICS and METRICS[metric].allows_nan
    return tags


def _columns(frame: Any) -> list:
    columns: Any = getattr(frame, "columns", [])
    return columns if type(columns) is list else columns.tolist()  # iterating over pandas' is far slower


def is_plain(X: Any) -> bool:
    """Whether X is an array of real numbers, with rows and columns."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"
