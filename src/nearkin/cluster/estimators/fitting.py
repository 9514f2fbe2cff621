"""Fit on shards, with the client learning no more of the targets than the classes and their sizes."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from nearkin.cluster.index.columns import column_count
from nearkin.cluster.index.merge import Found
from nearkin.cluster.index.sharded import ShardedIndex
from nearkin.cluster.tasks.blocks import Blocks, join
from nearkin.dispatch import is_dask
from nearkin.estimators.voting import check_row_weights, check_targets
from nearkin.search import Neighbors


class Tally(NamedTuple):
    """The distinct values of a column, sorted, and how often each occurs."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray) -> Tally:
        return cls(*np.unique(column, return_counts=True))

    @classmethod
    def add(cls, *tallies: Tally) -> Tally:
        values, counts = map(np.concatenate, zip(*tallies, strict=True))
        distinct, which = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(which, counts))


def fit(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """`model.fit` for a Dask X."""
    model._training_rows(stand_in(X))
    carried = _learn(model, y, sample_weight) if hasattr(model, "_learn") else None
    model._build(X, partial(ShardedIndex, carried=carried))
    return model


def stand_in(X: Any) -> Any:
    """One row with the columns of X, for scikit-learn's checks of their number and names."""
    row = np.zeros((1, column_count(X, "X")))
    return type(X._meta)(row, columns=X.columns) if hasattr(X, "columns") else row


def without_rows(model: Any) -> Any:
    """A fitted model's settings and classes, light enough to go with every task."""
    light = copy.copy(model)
    light._index, light.n_jobs = None, 1
    return light


def with_voters(light: Any, found: Found) -> tuple[Any, Neighbors]:
    """A model whose training rows are just these neighbours, and the search renumbered to match."""
    model, (*targets, weights) = copy.copy(light), found.carried.T
    if is_classifier(model):
        pairs = zip(model._outputs, targets, strict=True)
        model._outputs = [(classes, numbers.astype(np.int64)) for (classes, _), numbers in pairs]
    else:
        model._y = np.column_stack(targets).reshape(-1, *model._y.shape[1:])
    model._row_weights = weights
    return model, Neighbors(found.neighbors.distances, np.arange(len(weights)), found.neighbors.offsets)


def target_blocks(model: Any, y: Any) -> Blocks:
    """y in blocks that are checked, not empty, and kept on the workers."""
    blocks = Blocks.of(y if is_dask(y) else check_targets(model, y, y)).with_sizes()
    if not sum(blocks.sizes):
        raise ValueError("y has no rows.")
    return blocks.rechunk([size for size in blocks.sizes if size]).map(_checked, type(model)()).persist()


def tally_classes(y: Blocks) -> list[Tally]:
    """The classes of each output."""
    return y.map(_tally_outputs).reduce(_add_outputs)


def class_factors(class_weight: Any, tallies: list[Tally]) -> list[np.ndarray]:
    """For each output, the weight of each class."""
    given = class_weight if isinstance(class_weight, list) else [class_weight] * len(tallies)
    return [
        counts.sum() / (len(counts) * counts)
        if weights == "balanced"
        else compute_class_weight(weights, classes=classes, y=classes)
        for weights, (classes, counts) in zip(given, tallies, strict=True)
    ]


def _learn(model: Any, y: Any, sample_weight: Any) -> Blocks:
    """Teach the model from a digest of y. Return, for each row, its targets as numbers and its weight."""
    y = target_blocks(model, y)
    weights = y.align(1.0 if sample_weight is None else sample_weight, "sample_weight")
    extremes = weights.map(_extremes).reduce(join) if isinstance(weights, Blocks) else [weights]
    model._row_weights = None
    check_row_weights(extremes, len(extremes))
    if not is_classifier(model):
        model._learn(y.map(_extremes).reduce(join))
        return y.map(_with_weights, weights)
    tallies, shape = tally_classes(y), y.map(np.shape).reduce(max)
    model._learn(_examples(tallies).reshape(-1, *shape[1:]))
    factors = class_factors(getattr(model, "class_weight", None), tallies)
    return y.map(_with_class_numbers, weights, [tally.values for tally in tallies], factors)


def _examples(tallies: list[Tally]) -> np.ndarray:
    """A short y with the same classes, and the same commonest one, in each output."""
    rows, columns = 2 * max(len(tally.values) for tally in tallies) + 1, []
    for classes, counts in tallies:
        numbers = np.full(rows, counts.argmax())
        numbers[: len(classes)] = np.arange(len(classes))
        columns.append(classes[numbers])
    return np.column_stack(columns)


def _checked(y: np.ndarray, model: Any) -> np.ndarray:
    y = check_targets(model, y, y)
    if is_classifier(model) and y.dtype.kind == "f":  # before a tally of every number reaches the client
        check_classification_targets(y)
    return y


def _extremes(values: np.ndarray) -> np.ndarray:
    numbers = np.asarray(values, np.float64)
    return np.stack([numbers.min(axis=0), numbers.max(axis=0)])


def _tally_outputs(y: np.ndarray) -> list[Tally]:
    return [Tally.of(column) for column in y.reshape(len(y), -1).T]


def _add_outputs(*parts: list[Tally]) -> list[Tally]:
    return [Tally.add(*tallies) for tallies in zip(*parts, strict=True)]


def _with_weights(targets: np.ndarray, weights: Any) -> np.ndarray:
    return np.column_stack([targets, np.broadcast_to(weights, len(targets))]).astype(np.float64, copy=False)


def _with_class_numbers(y: np.ndarray, weights: Any, classes: list, factors: list) -> np.ndarray:
    numbers = list(map(np.searchsorted, classes, y.reshape(len(y), -1).T, strict=True))
    by_class = np.prod(list(map(np.take, factors, numbers, strict=True)), axis=0)
    return _with_weights(np.column_stack(numbers), by_class * np.asarray(weights, np.float64))
