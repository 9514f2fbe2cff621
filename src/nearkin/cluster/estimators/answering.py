"""The estimators' answers, when the queries or the training rows are on Dask."""

import copy
from typing import Any

import numpy as np
from dask.base import tokenize
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from nearkin.cluster.estimators.fitting import stand_in, with_voters, without_rows
from nearkin.cluster.index.merge import Found
from nearkin.cluster.tasks.blocks import Blocks
from nearkin.cluster.tasks.outputs import RAGGED_META, answers, call_by_block, table_meta
from nearkin.cluster.tasks.workers import broadcast, current_client, warn_client
from nearkin.dispatch import is_dask
from nearkin.estimators.voting import KVoter
from nearkin.search.execution.block import in_row_order


def kneighbors(model: Any, X: Any, k: int) -> Any:
    Q = _checked(model, X)
    model._check_room(Q, k)
    if model._index.sharded:
        return model._index.query(Q, k)
    return call_by_block(Blocks.of(Q), _shared(model), "kneighbors", k, meta=table_meta(k))


def radius_neighbors(model: Any, X: Any, radius: Any, sort_results: bool) -> Any:
    Q = _checked(model, X)
    if model._index.sharded:
        found = model._index.search(Q, None, radius)
        return answers(found, _listed, sort_results, meta=RAGGED_META, lazy=Q is None or is_dask(Q))
    blocks = Blocks.of(Q)
    arguments = (blocks.align(radius, "radius"), True, sort_results)
    return call_by_block(blocks, _shared(model), "radius_neighbors", *arguments, meta=RAGGED_META)


def predict_classes(model: Any, X: Any) -> Any:
    Q, outputs = _checked(model, X), model._outputs
    labels = [classes for classes, _ in outputs]
    if outliers := getattr(model, "outlier_label_", None):
        labels = list(map(np.append, labels, outliers, strict=True))
    meta = np.empty((0, len(outputs)) if model.outputs_2d_ else 0, np.result_type(*labels))
    return _poll(model, Q, "predict", meta=meta)


def predict_shares(model: Any, X: Any) -> Any:
    Q = _checked(model, X)
    meta = model._for_each_output([np.empty((0, len(classes))) for classes, _ in model._outputs])
    return _poll(model, Q, "predict_proba", meta=meta)


def predict_means(model: Any, X: Any, return_std: bool) -> Any:
    Q, meta = _checked(model, X), np.empty((0, *model._y.shape[1:]))
    answer = _poll(model, Q, "predict", return_std, meta=(meta, meta) if return_std else meta)
    if current_client() is None:
        return answer
    means = answer[0] if return_std else answer
    message = f"One or more samples have {model._without_votes}; predicting NaN."
    means = (
        means.map_blocks(_warn_of_nan, message, meta=meta) if is_dask(means) else _warn_of_nan(means, message)
    )
    return (means, answer[1]) if return_std else means


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    parts = (model.predict(X), y, sample_weight)
    predicted, y, sample_weight = (part.compute() if is_dask(part) else part for part in parts)
    return (accuracy_score if is_classifier(model) else r2_score)(y, predicted, sample_weight=sample_weight)


def _poll(model: Any, Q: Any, method: str, *arguments: Any, meta: Any) -> Any:
    k = model._search_size(Q) if isinstance(model, KVoter) else None
    if k:
        model._check_room(Q, k)
    if not model._index.sharded:
        return call_by_block(Blocks.of(Q), _shared(model), method, *arguments, meta=meta)
    found, lazy = model._index.search(Q, k, None if k else model.radius), Q is None or is_dask(Q)
    return answers(found, _vote, without_rows(model), method, *arguments, meta=meta, lazy=lazy)


def _checked(model: Any, X: Any) -> Any:
    if not is_dask(X):
        return model._query_rows(X)
    model._query_rows(stand_in(X))
    return X


def _shared(model: Any) -> Blocks:
    """The model as workers use it: on one thread, for plain blocks whose names have been checked."""
    twin = copy.copy(model)
    twin._index, twin.n_jobs = model._index.with_n_jobs(1), 1
    vars(twin).pop("feature_names_in_", None)
    return broadcast(twin, owner=model._index, version=tokenize(model.get_params()))


def _vote(found: Found, light: Any, method: str, *arguments: Any) -> Any:
    model, neighbors = with_voters(light, found)
    return getattr(model, method)(neighbors, *arguments)


def _warn_of_nan(means: np.ndarray, message: str) -> np.ndarray:
    """The estimator's own warning reaches only the log of a worker."""
    if np.isnan(means).any():
        warn_client(message)
    return means


def _listed(found: Found, sort_results: bool) -> Any:
    return (found.neighbors if sort_results else in_row_order(found.neighbors)).ragged()
