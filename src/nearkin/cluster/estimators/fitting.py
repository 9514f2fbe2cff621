"""Fit on shards. The targets stay there too: the client learns only the classes and their sizes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
lazy import pandas as pd

from nearkin.cluster.index.columns import column_count
from nearkin.cluster.index.merge import SearchResult
from nearkin.cluster.index.sharded import ShardedIndex
from nearkin.cluster.tasks.blocks import Blocks, join
from nearkin.dispatch import is_dask
from nearkin.estimators import steps
from nearkin.estimators.voting import Voter, check_row_weights, check_targets
from nearkin.search import Neighbors


class ValueCounts(NamedTuple):
    """The distinct values of a column, sorted, and how often each occurs."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray) -> ValueCounts:
        return cls(*np.unique(column, return_counts=True))

    @classmethod
    def merge(cls, *counted: ValueCounts) -> ValueCounts:
        values, counts = map(np.concatenate, zip(*counted, strict=True))
        distinct, which = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(which, counts))


def fit(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """`model.fit` for a Dask X."""
    steps.start_fit(model, example_row(X))
    payload = _learn(model, y, sample_weight) if isinstance(model, Voter) else None
    steps.finish_fit(model, X, partial(ShardedIndex, payload=payload))
    return model


def example_row(X: Any) -> Any:
    """One row with the columns of X, for scikit-learn's checks of their number and names."""
    row = np.zeros((1, column_count(X, "X")))
    return pd.DataFrame(row, columns=X.columns) if hasattr(X, "columns") else row


def localized(model: Any, found: SearchResult) -> tuple[Any, Neighbors]:
    """A model whose training rows are just these neighbours, and the search renumbered to match."""
    targets, weights = found.payload[:, :-1], found.payload[:, -1]
    neighbors = Neighbors(found.neighbors.distances, np.arange(len(weights)), found.neighbors.offsets)
    return steps.with_targets(model, targets, weights), neighbors


def target_blocks(model: Any, y: Any) -> Blocks:
    """y in blocks that are checked, not empty, and kept on the workers."""
    blocks = Blocks.of(y if is_dask(y) else check_targets(model, y, y)).with_sizes()
    if not sum(blocks.sizes):
        raise ValueError("y has no rows.")
    return blocks.rechunk([size for size in blocks.sizes if size]).map(_checked, type(model)()).persist()


def count_classes(y: Blocks) -> list[ValueCounts]:
    """The classes of each output."""
    return y.map(_count_outputs).reduce(_merge_outputs)


def class_factors(class_weight: Any, counted: list[ValueCounts]) -> list[np.ndarray]:
    """For each output, the weight of each class."""
    given = class_weight if isinstance(class_weight, list) else [class_weight] * len(counted)
    return [
        counts.sum() / (len(counts) * counts)
        if weights == "balanced"
        else compute_class_weight(weights, classes=classes, y=classes)
        for weights, (classes, counts) in zip(given, counted, strict=True)
    ]


def _learn(model: Any, y: Any, sample_weight: Any) -> Blocks:
    """Show the model a sample of y. Return each row's payload: its targets as numbers, and its weight."""
    y = target_blocks(model, y)
    weights = y.align(1.0 if sample_weight is None else sample_weight, "sample_weight")
    extremes = weights.map(_extremes).reduce(join) if isinstance(weights, Blocks) else [weights]
    check_row_weights(extremes, len(extremes))
    if not is_classifier(model):
        steps.learn_targets(model, y.map(_extremes).reduce(join))
        return y.map(_with_weights, weights)
    counted, shape = count_classes(y), y.map(np.shape).reduce(max)
    steps.learn_targets(model, _sample_of_classes(counted).reshape(-1, *shape[1:]))
    factors = class_factors(getattr(model, "class_weight", None), counted)
    return y.map(_with_class_numbers, weights, [output.values for output in counted], factors)


def _sample_of_classes(counted: list[ValueCounts]) -> np.ndarray:
    """A short y with the same classes, and the same commonest one, in each output."""
    rows, columns = 2 * max(len(output.values) for output in counted) + 1, []
    for classes, counts in counted:
        numbers = np.full(rows, counts.argmax())
        numbers[: len(classes)] = np.arange(len(classes))
        columns.append(classes[numbers])
    return np.column_stack(columns)


def _checked(y: np.ndarray, model: Any) -> np.ndarray:
    y = check_targets(model, y, y)
    if is_classifier(model) and y.dtype.kind == "f":  # or every distinct value would reach the client
        check_classification_targets(y)
    return y


def _extremes(values: np.ndarray) -> np.ndarray:
    numbers = np.asarray(values, np.float64)
    return np.stack([numbers.min(axis=0), numbers.max(axis=0)])


def _count_outputs(y: np.ndarray) -> list[ValueCounts]:
    return [ValueCounts.of(column) for column in y.reshape(len(y), -1).T]


def _merge_outputs(*parts: list[ValueCounts]) -> list[ValueCounts]:
    return [ValueCounts.merge(*counted) for counted in zip(*parts, strict=True)]


def _with_weights(targets: np.ndarray, weights: Any) -> np.ndarray:
    return np.column_stack([targets, np.broadcast_to(weights, len(targets))]).astype(np.float64, copy=False)


def _with_class_numbers(y: np.ndarray, weights: Any, classes: list, factors: list) -> np.ndarray:
    numbers = list(map(np.searchsorted, classes, y.reshape(len(y), -1).T, strict=True))
    by_class = np.prod(list(map(np.take, factors, numbers, strict=True)), axis=0)
    return _with_weights(np.column_stack(numbers), by_class * np.asarray(weights, np.float64))
