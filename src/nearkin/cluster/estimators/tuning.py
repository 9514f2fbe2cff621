"""Cross-validation on shards: rows are held out, searched and scored where they lie."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from nearkin import rules
from nearkin.cluster.estimators.fitting import (
    ValueCounts,
    class_factors,
    count_classes,
    localized,
    target_blocks,
)
from nearkin.cluster.index.merge import SearchResult, stack
from nearkin.cluster.tasks.blocks import Blocks, join
from nearkin.dispatch import is_dask
from nearkin.estimators import steps
from nearkin.estimators.folds import Fold, HoldOut, is_leave_out
from nearkin.estimators.scoring import FoldScorer

_MOST_FETCHED = 2**20  # a fold with no more neighbours than this is scored on the client
_LARGEST_GROUPS = 1024  # how many groups of a block are counted


class ShardedFold(NamedTuple):
    """A `Fold` whose neighbours, targets and weights are on the workers."""

    model: Any
    found: Blocks
    size: int
    y: Blocks
    row_weights: Blocks | None


class ShardedHoldOut:
    """`HoldOut` for a Dask X. A splitter lists row numbers, so only with one does y come to the client."""

    def __init__(self, cv: Any, model: Any, X: Any, y: Any, groups: Any, sample_weight: Any) -> None:
        self._data, self._fitted = (X, y, sample_weight), None
        self._y = target_blocks(model, y)
        self.rows = sum(self._y.sizes)
        if sample_weight is not None and not is_dask(sample_weight) and np.ndim(sample_weight) == 0:
            sample_weight = np.broadcast_to(sample_weight, self.rows)
        self._weights = self._y.align(sample_weight, "sample_weight")
        self._groups, self._split = self._y.align(groups, "groups"), None
        if is_leave_out(cv):
            self.most_neighbors = self.rows - (1 if groups is None else _largest_group(self._groups))
            return
        X = X.to_dask_array() if hasattr(X, "columns") else X.copy()
        y, groups, weights = map(_fetched, (self._y, self._groups, self._weights))
        X = X.compute_chunk_sizes() if np.isnan(X.shape[0]) else X
        self._split = HoldOut(cv, X, y, groups, weights, is_classifier(model))
        self.most_neighbors = self._split.most_neighbors

    def folds(self, model: Any, size: int) -> Iterator[ShardedFold]:
        """Fit clones of the model, and plan a search for `size` neighbours of each held-out row."""
        if self._split is None:
            self._fitted = None  # frees the shards of the last metric
            self._fitted = fitted = clone(model).fit(*self._data)
            found = steps.index_of(fitted).search(None, size, groups=self._groups)
            yield _fold(fitted, found, size, self._y, self._weights)
            return
        for fitted, Q, y, weights in self._split.fits(model):
            yield _fold(fitted, steps.index_of(fitted).search(Q, size), size, y, weights)

    def scores(self, scorer: FoldScorer, fold: ShardedFold) -> np.ndarray:
        """`scorer(fold)`, computed on the workers if the fold is large and its score can be merged."""
        model, grid = steps.without_index(fold.model), scorer.grid()
        if (
            grid
            and sum(fold.y.sizes) * fold.size > _MOST_FETCHED
            and len(fold.y.map(np.shape).reduce(max)) == 1
        ):
            truth, weights = _truth_and_weights(model, fold, scorer.class_weight)
            return grid.finish(fold.found.map(_statistics, model, grid, truth, weights).reduce(grid.merge))
        model, neighbors = localized(model, stack(*fold.found.compute()))
        return scorer(Fold(model, neighbors, _fetched(fold.y), _fetched(fold.row_weights)))

    def refit(self, model: Any) -> Any:
        """The model fitted on all rows. The shards that scored it serve again if they can."""
        fitted, self._fitted = self._fitted, None
        if fitted is not None and fitted.metric is model.metric:
            return fitted.set_params(n_neighbors=model.n_neighbors, weights=model.weights)
        del fitted
        return model.fit(*self._data)


def _fold(model: Any, found: Blocks, size: int, y: Any, weights: Any) -> ShardedFold:
    return ShardedFold(model, found, size, found.align(y, "y"), found.align(weights, "sample_weight"))


def _fetched(blocks: Blocks | None) -> Any:
    return None if blocks is None else join(*blocks.compute())


def _largest_group(groups: Blocks) -> int:
    """The size of the largest group, counted from only the largest groups of each block.

    That can fall short, but not if the group holds nearly all rows, which is when its size limits k.
    """
    return int(groups.map(ValueCounts.of).map(_largest).reduce(_largest).counts.max())


def _largest(*counted: ValueCounts) -> ValueCounts:
    values, counts = ValueCounts.merge(*counted)
    kept = np.argsort(-counts)[:_LARGEST_GROUPS]
    return ValueCounts(values[kept], counts[kept])


def _truth_and_weights(model: Any, fold: ShardedFold, class_weight: Any) -> tuple[Blocks, Any]:
    weights = fold.row_weights or 1.0
    if not is_classifier(model):
        return fold.y.map(steps.encoded, model), weights
    # The classes are numbered here, so that all blocks agree on those that training lacked.
    (classes,) = count_classes(fold.y)
    truth = fold.y.map(_look_up, classes.values, steps.encoded(classes.values, model))
    factors = fold.y.map(_look_up, classes.values, *class_factors(class_weight, [classes]))
    return truth, factors.map(np.multiply, weights)


def _look_up(y: np.ndarray, classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values[np.searchsorted(classes, y)]


def _statistics(found: SearchResult, model: Any, grid: rules.Grid, truth: np.ndarray, weights: Any) -> Any:
    model, neighbors = localized(model, found)
    weights = np.broadcast_to(weights, len(truth)).astype(np.float64)
    return grid.statistics(steps.vote_of(model), neighbors, truth, weights)
