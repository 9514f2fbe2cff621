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


class Outcome(NamedTuple):
    """Weighted predictions, as `rules.SCORES` takes them."""

    truth: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray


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
        name = search._quick_scores[0] if search.scoring is None else search.scoring
        one_output = len(fold.y.map(np.shape).reduce(max)) == 1
        if name in search._quick_scores and one_output and sum(fold.y.sizes) * fold.size > _FETCHED:
            outcomes = _outcomes(clone(search), light, fold, name, ks, weightings)
            return np.array([rules.SCORES[name](*outcome) if outcome else np.nan for outcome in outcomes])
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


def _outcomes(search: Any, light: Any, fold: ShardedFold, name: str, ks: list[int], weightings: list) -> list:
    """An `Outcome` for each setting, in the order of `cv_results_`, or None if it has no score."""
    weights, labels = fold.row_weights or 1.0, None
    if is_classifier(search):
        (tally,) = tally_classes(fold.y)
        labels = np.union1d(tally.values, light.classes_)
        if search.scoring is None:
            weights = fold.y.map(_weigh, weights, tally.values, *class_factors(search.class_weight, [tally]))
    sweep = _Sweep(search, light, name, ks, weightings, labels)
    return fold.found.map(sweep.score_block, fold.y, weights).reduce(sweep.add_scores)


def _weigh(y: np.ndarray, weights: Any, classes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return factors[np.searchsorted(classes, y)] * weights


class _Sweep(NamedTuple):
    """Condenses each setting's predictions to a few weighted ones with the same score, which then add up."""

    search: Any
    light: Any
    name: str
    ks: list[int]
    weightings: list
    labels: np.ndarray | None  # of training and held-out rows together

    def score_block(self, found: Found, y: np.ndarray, weights: Any) -> list[Outcome | None]:
        outcomes: dict[tuple[int, int], Outcome] = {}
        fold = Fold(*with_voters(self.light, found), y, np.broadcast_to(weights, len(y)).astype(np.float64))
        for column, weighting in enumerate(self.weightings):
            tried = [k for k in self.ks if rules.search_size(k, weighting) <= fold.found.offsets[1]]
            truth, predictions, answered = self.search._sweep(fold, weighting, tried)
            if self.labels is not None:
                truth = np.searchsorted(self.labels, y)
                predictions = np.searchsorted(self.labels, self.light.classes_)[predictions]
            for k, predicted, complete in zip(tried, predictions, answered, strict=True):
                if complete:
                    outcomes[k, column] = self._condense(truth, predicted, fold.row_weights)
        return [outcomes.get((k, column)) for k in self.ks for column in range(len(self.weightings))]

    def add_scores(self, *blocks: list[Outcome | None]) -> list[Outcome | None]:
        return [
            self._condense(*map(np.concatenate, zip(*parts, strict=True))) if all(parts) else None
            for parts in zip(*blocks, strict=True)
        ]

    def _condense(self, truth: np.ndarray, predicted: np.ndarray, weights: Any) -> Outcome:
        if self.labels is not None:  # the cells of the confusion matrix
            cells, which = np.unique(truth * len(self.labels) + predicted, return_inverse=True)
            return Outcome(*np.divmod(cells, len(self.labels)), np.bincount(which, weights))
        if not weights.any():
            return Outcome(truth[:0], predicted[:0], weights[:0])
        # Two rows with the mean and variance of the truth, and the typical error.
        mean, power = np.average(truth, weights=weights), 1 if "absolute" in self.name else 2
        spread = np.sqrt(np.average((truth - mean) ** 2, weights=weights))
        error = np.average(np.abs(truth - predicted) ** power, weights=weights) ** (1 / power)
        pair = mean + np.array([-spread, spread])
        return Outcome(pair, pair + error, np.full(2, weights.sum() / 2))
