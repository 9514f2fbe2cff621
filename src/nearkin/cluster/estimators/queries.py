"""The estimators' answers, when the queries or the training rows are on Dask."""

from typing import Any

import numpy as np
from dask.base import tokenize
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from nearkin.cluster.estimators.fitting import example_row, localized
from nearkin.cluster.index.merge import SearchResult
from nearkin.cluster.tasks.blocks import Blocks
from nearkin.cluster.tasks.outputs import RAGGED_META, answers, call_by_block, table_meta
from nearkin.cluster.tasks.workers import broadcast, current_client, warn_client
from nearkin.dispatch import is_dask
from nearkin.estimators import steps
from nearkin.search.execution.block import in_row_order


def kneighbors(model: Any, X: Any, k: int) -> Any:
    Q = _checked(model, X)
    steps.check_k(model, Q, k)
    if steps.index_of(model).sharded:
        return steps.index_of(model).query(Q, k)
    return call_by_block(Blocks.of(Q), _replica(model), "kneighbors", k, meta=table_meta(k))


def radius_neighbors(model: Any, X: Any, radius: Any, sort_results: bool) -> Any:
    Q = _checked(model, X)
    if steps.index_of(model).sharded:
        found = steps.index_of(model).search(Q, None, radius)
        return answers(found, _listed, sort_results, meta=RAGGED_META, lazy=Q is None or is_dask(Q))
    blocks = Blocks.of(Q)
    arguments = (blocks.align(radius, "radius"), True, sort_results)
    return call_by_block(blocks, _replica(model), "radius_neighbors", *arguments, meta=RAGGED_META)


def predict_classes(model: Any, X: Any) -> Any:
    Q = _checked(model, X)
    labels = model.classes_ if model.outputs_2d_ else [model.classes_]
    if outliers := getattr(model, "outlier_label_", None):
        labels = list(map(np.append, labels, outliers, strict=True))
    meta = np.empty((0, len(labels)) if model.outputs_2d_ else 0, np.result_type(*labels))
    return _predict(model, Q, "predict", meta=meta)


def predict_shares(model: Any, X: Any) -> Any:
    Q = _checked(model, X)
    labels = model.classes_ if model.outputs_2d_ else [model.classes_]
    metas = [np.empty((0, len(classes))) for classes in labels]
    return _predict(model, Q, "predict_proba", meta=metas if model.outputs_2d_ else metas[0])


def predict_means(model: Any, X: Any, return_std: bool) -> Any:
    Q, meta = _checked(model, X), np.empty((0, *steps.target_shape(model)))
    answer = _predict(model, Q, "predict", return_std, meta=(meta, meta) if return_std else meta)
    if current_client() is None:
        return answer
    means = answer[0] if return_std else answer
    message = steps.nan_warning(model)
    means = (
        means.map_blocks(_warn_of_nan, message, meta=meta) if is_dask(means) else _warn_of_nan(means, message)
    )
    return (means, answer[1]) if return_std else means


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    parts = (model.predict(X), y, sample_weight)
    predicted, y, sample_weight = (part.compute() if is_dask(part) else part for part in parts)
    return (accuracy_score if is_classifier(model) else r2_score)(y, predicted, sample_weight=sample_weight)


def _predict(model: Any, Q: Any, method: str, *arguments: Any, meta: Any) -> Any:
    k = steps.search_size(model, Q)
    if not steps.index_of(model).sharded:
        return call_by_block(Blocks.of(Q), _replica(model), method, *arguments, meta=meta)
    found, lazy = steps.index_of(model).search(Q, k, None if k else model.radius), Q is None or is_dask(Q)
    return answers(found, _vote, steps.without_index(model), method, *arguments, meta=meta, lazy=lazy)


def _checked(model: Any, X: Any) -> Any:
    if not is_dask(X):
        return steps.checked_queries(model, X)
    steps.checked_queries(model, example_row(X))
    return X


def _replica(model: Any) -> Blocks:
    """The model on the workers, sent again only if it was refitted or its parameters changed."""
    return broadcast(steps.replica(model), owner=steps.index_of(model), version=tokenize(model.get_params()))


def _vote(found: SearchResult, model: Any, method: str, *arguments: Any) -> Any:
    model, neighbors = localized(model, found)
    return getattr(model, method)(neighbors, *arguments)


def _warn_of_nan(means: np.ndarray, message: str) -> np.ndarray:
    """The estimator's own warning reaches only the log of a worker."""
    if np.isnan(means).any():
        warn_client(message)
    return means


def _listed(found: SearchResult, sort_results: bool) -> Any:
    return (found.neighbors if sort_results else in_row_order(found.neighbors)).ragged()
