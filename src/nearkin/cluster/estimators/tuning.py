"""Cross-validation on shards: rows are held out, searched and scored where they lie."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from nearkin import rules
from nearkin.cluster.estimators.fitting import (
    Tally,
    class_factors,
    tally_classes,
    target_blocks,
    with_voters,
    without_rows,
)
from nearkin.cluster.index.merge import Found, stack
from nearkin.cluster.tasks.blocks import Blocks, join
from nearkin.dispatch import is_dask
from nearkin.estimators.folds import Fold, HoldOut, is_leave_out

_FETCHED = 2**20  # a fold with no more neighbours than this is scored on the client
_LARGEST_GROUPS = 1024


class ShardedFold(NamedTuple):
    """A `Fold` whose neighbours, targets and weights are on the workers."""

    model: Any
    found: Blocks
    size: int
    y: Blocks
    row_weights: Blocks | None


class ShardedHoldOut:
    """`HoldOut` for a Dask X. A splitter lists row numbers, so only with one does y come to the client."""

    def __init__(self, search: Any, X: Any, y: Any, groups: Any, sample_weight: Any) -> None:
        self._search, self._data, self._fitted = search, (X, y, sample_weight), None
        self._y = target_blocks(search._model(), y)
        self.rows = sum(self._y.sizes)
        if sample_weight is not None and not is_dask(sample_weight) and np.ndim(sample_weight) == 0:
            sample_weight = np.broadcast_to(sample_weight, self.rows)
        self._weights = self._y.align(sample_weight, "sample_weight")
        self._groups, self._split = self._y.align(groups, "groups"), None
        if is_leave_out(search.cv):
            self.room = self.rows - (1 if groups is None else _largest_group(self._groups))
            return
        X = X.to_dask_array() if hasattr(X, "columns") else X.copy()
        y, groups, weights = map(_fetched, (self._y, self._groups, self._weights))
        X = X.compute_chunk_sizes() if np.isnan(X.shape[0]) else X
        self._split = HoldOut(search.cv, X, y, groups, weights, is_classifier(search))
        self.room = self._split.room

    def folds(self, model: Any, size: int) -> Iterator[ShardedFold]:
        """Fit clones of the model, and plan a search for `size` neighbours of each held-out row."""
        if self._split is None:
            self._fitted = None  # frees the shards of the last metric
            self._fitted = fitted = clone(model).fit(*self._data)
            found = fitted._index.search(None, size, groups=self._groups)
            yield _fold(fitted, found, size, self._y, self._weights)
            return
        for fitted, Q, y, weights in self._split.fits(model):
            yield _fold(fitted, fitted._index.search(Q, size), size, y, weights)

    def scores(self, fold: ShardedFold, ks: list[int], weightings: list) -> np.ndarray:
        """`GridSearch._scores` of the fold."""
        search, light = self._search, without_rows(fold.model)
        scorer, one_output = search._scorer(), len(fold.y.map(np.shape).reduce(max)) == 1
        if scorer and one_output and sum(fold.y.sizes) * fold.size > _FETCHED:
            return _score_on_workers(search, light, fold, rules.Grid(weightings, ks, scorer)).T.ravel()
        voters = with_voters(light, stack(*fold.found.compute()))
        return search._scores(Fold(*voters, _fetched(fold.y), _fetched(fold.row_weights)), ks, weightings)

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
    """Exact if it leaves few rows outside, which is when it matters: such a group leads in every block."""
    return int(groups.map(Tally.of).map(_largest).reduce(_largest).counts.max())


def _largest(*tallies: Tally) -> Tally:
    values, counts = Tally.add(*tallies)
    kept = np.argsort(-counts)[:_LARGEST_GROUPS]
    return Tally(values[kept], counts[kept])


def _score_on_workers(search: Any, light: Any, fold: ShardedFold, grid: rules.Grid) -> np.ndarray:
    weights = fold.row_weights or 1.0
    if is_classifier(search):
        (tally,) = tally_classes(fold.y)
        truth = fold.y.map(_look_up, tally.values, light._encoded(tally.values))
        if search.scoring is None:
            factors = fold.y.map(_look_up, tally.values, *class_factors(search.class_weight, [tally]))
            weights = factors.map(np.multiply, weights)
    else:
        truth = fold.y.map(light._encoded)
    return grid.finish(fold.found.map(_statistics, light, grid, truth, weights).reduce(grid.merge))


def _look_up(y: np.ndarray, classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values[np.searchsorted(classes, y)]


def _statistics(found: Found, light: Any, grid: rules.Grid, truth: np.ndarray, weights: Any) -> Any:
    model, neighbors = with_voters(light, found)
    weights = np.broadcast_to(weights, len(truth)).astype(np.float64)
    return grid.statistics(model._vote(), neighbors, truth, weights)
