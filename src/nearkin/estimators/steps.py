"""An estimator's `fit` and `predict` as separate steps, for `nearkin.cluster` to run where the rows lie.

That package touches no private attribute of an estimator: whatever else it needs is here.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin import rules
from nearkin.estimators.base import NeighborsBase
from nearkin.estimators.regression import Regressor
from nearkin.estimators.voting import KVoter, Voter
from nearkin.search import Index


def start_fit(model: NeighborsBase, example_row: Any) -> None:
    """Check the parameters, and record the number and names of the columns."""
    model._training_rows(example_row)


def learn_targets(model: Voter, y: np.ndarray) -> None:
    """Record the classes, or the shape of the targets, from an unweighted sample that has every class."""
    model._row_weights = None
    model._learn(y)


def finish_fit(model: NeighborsBase, X: Any, make_index: Callable[..., Index]) -> None:
    """Index the training rows with `make_index`, which takes the arguments of `Index`."""
    model._build(X, make_index)


def index_of(model: NeighborsBase) -> Any:
    """The index of a fitted model's training rows: an `Index`, or what `finish_fit` made in its place."""
    return model._index


def checked_queries(model: NeighborsBase, X: Any) -> Any:
    """Local queries as the index takes them, or scikit-learn's error if they do not match the fit."""
    return model._query_rows(X)


def check_k(model: NeighborsBase, Q: Any, k: int) -> None:
    """Refuse to find more neighbours than these queries can have."""
    model._check_k(Q, k)


def search_size(model: Voter, Q: Any) -> int | None:
    """How many neighbours each prediction needs, or None if it needs all within the radius."""
    if not isinstance(model, KVoter):
        return None
    size = model._search_size(Q)
    model._check_k(Q, size)
    return size


def replica[Model: NeighborsBase](model: Model) -> Model:
    """A copy for workers, which searches on one thread and takes arrays with no column names."""
    result = without_index(model)
    result._index = model._index.with_n_jobs(1)
    result.__dict__.pop("feature_names_in_", None)
    return result


def without_index[Model: NeighborsBase](model: Model) -> Model:
    """A copy, on one thread, that can only predict from a finished search, passed in place of X."""
    result = copy.copy(model)
    result.__dict__.update(_index=None, n_jobs=1)
    return result


def with_targets[Model: Voter](model: Model, targets: np.ndarray, weights: np.ndarray) -> Model:
    """A copy whose training rows have these weights, and these values or class numbers for each output."""
    result = copy.copy(model)
    result._set_targets(targets)
    result._row_weights = weights
    return result


def vote_of(model: Voter) -> rules.Vote:
    """How a model with one output turns neighbours into predictions."""
    return model._vote()


def encoded(y: np.ndarray, model: Voter) -> np.ndarray:
    """Targets of one output as a `rules.Scorer` takes them, beside the predictions of `vote_of(model)`."""
    return model._encoded(y)


def target_shape(model: Regressor) -> tuple[int, ...]:
    """The shape of one row's prediction."""
    return model._y.shape[1:]


def nan_warning(model: Regressor) -> str:
    """What a regressor says when a query has no voter."""
    return model._nan_warning()
