"""scikit-learn's ways to name a metric, and the requests that it refuses.

The engine could serve most of what is refused here. The refusals are kept because they are part of the
interface: scikit-learn's tests expect them, and a program that passes here still runs after a swap back.
"""

import warnings
from collections.abc import Callable
from typing import Any, Literal, Protocol

import numpy as np
from sklearn.metrics import DistanceMetric

from nearkin.search.metrics import MetricName


class _DistanceMetric(Protocol):
    """scikit-learn's class has no types, so naming it in `AnyMetric` would let any value pass."""

    def pairwise(self, X: Any, Y: Any = None) -> Any: ...


type AnyMetric = MetricName | Literal["pyfunc"] | Callable[..., float] | _DistanceMetric

_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_TREES = ("kd_tree", "ball_tree")
_NOT_IN_KD_TREE = ("braycurtis", "canberra", "hamming", "haversine", "seuclidean")


def effective_metric(metric: Any, p: float | None, metric_params: dict | None) -> tuple[Any, dict[str, Any]]:
    """The metric and its parameters as `effective_metric_` and `effective_metric_params_` show them."""
    params = dict(metric_params or {})
    if "p" in params and p is not None:
        message = "Parameter p is found in metric_params, so the p of the constructor is ignored."
        warnings.warn(message, SyntaxWarning, stacklevel=4)
    if isinstance(metric, DistanceMetric):
        metric, params = _unpack(metric)
    if metric not in ("minkowski", "p"):
        return metric, params
    p, w = params.pop("p", p), params.pop("w", None)
    if w is None and p in _MINKOWSKI_NAMES:
        return _MINKOWSKI_NAMES[p], params
    return "minkowski", {**params, "p": p, "w": w}


def missing_marker(metric: Any, metric_params: dict | None) -> float | None:
    """The number that "nan_euclidean" is told to read as a missing cell, if it is told one."""
    return metric_params.get("missing_values") if metric_params and metric == "nan_euclidean" else None


def _unpack(metric: Any) -> tuple[str, dict[str, Any]]:
    """A `DistanceMetric` shows its settings only to pickle."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    p, vector, matrix, *function = metric.__getstate__()
    vector = np.asarray(vector)
    if function:
        return name, {"func": function[0], **function[1]}
    settings: dict[str, dict[str, Any]] = {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": np.asarray(matrix)},
    }
    return name, settings.get(name, {})


def check_algorithm(algorithm: str, metric: Any, params: dict[str, Any]) -> None:
    """Refuse a tree, asked for by name, with a metric that scikit-learn's tree of that name lacks."""
    if algorithm in _TREES and metric == "minkowski" and params["p"] < 1:
        raise ValueError(
            f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
            'To resolve this problem either set p >= 1 or algorithm="brute".'
        )
    if algorithm == "kd_tree" and (
        metric in _NOT_IN_KD_TREE or "VI" in params or params.get("w") is not None
    ):
        raise ValueError(f"Metric {metric!r} is not valid with algorithm='kd_tree' as given. Use 'auto'.")


def deferred_error(algorithm: str, metric: Any, X: Any) -> str | None:
    """The error, if any, that scikit-learn's brute force raises at the first search rather than in `fit`."""
    if algorithm == "brute" and metric == "haversine" and X.shape[1] != 2:
        return "Haversine distance only valid in 2 dimensions: latitude, then longitude, in radians."
    return None


def check_sparse_query(algorithm: str, fitted_sparse: bool) -> None:
    """Refuse a sparse query to a tree, asked for by name, of dense rows."""
    if algorithm in _TREES and not fitted_sparse:
        raise ValueError(f"algorithm={algorithm!r} does not take sparse queries. Use 'auto'.")


def check_graph_format(graph: Any) -> None:
    """In a graph of distances, a stored zero is a neighbour and an absent entry is not."""
    if graph.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse {graph.format} format is not supported due to its handling of explicit zeros."
        )


def check_graph_size(graph: Any, needed: int) -> None:
    """Refuse a graph of distances that stores fewer than `needed` entries in some row."""
    fewest = np.diff(graph.indptr).min()
    if fewest < needed:
        raise ValueError(
            f"{needed} neighbors per samples are required, but some samples have only {fewest} in the "
            "precomputed graph. Ask for fewer neighbours, or store more in the graph."
        )
