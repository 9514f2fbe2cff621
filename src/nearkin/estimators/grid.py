"""A grid search in which one neighbour search serves every k and weighting."""

import operator
import warnings
from collections.abc import Iterable
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self, TypeGuard

import numpy as np
from sklearn.base import MultiOutputMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin import rules
from nearkin.dispatch import is_dask, on_dask
from nearkin.estimators.base import tag_input
from nearkin.estimators.folds import HoldOut
from nearkin.estimators.metric import AnyMetric
from nearkin.estimators.pickling import VersionedEstimator
from nearkin.estimators.scoring import FoldScorer
from nearkin.estimators.voting import check_row_weights, check_targets, hide_sample_weight

_DEFAULT_LARGEST_K = 30


class GridSearch(MultiOutputMixin, VersionedEstimator):
    """What `KNeighborsClassifierCV` and `KNeighborsRegressorCV` share."""

    _estimator: ClassVar[type]

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = ("uniform", "distance"),
        metric: AnyMetric | Iterable[AnyMetric] = "minkowski",
        cv: Any = None,
        scoring: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.cv = cv
        self.scoring = scoring
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @hide_sample_weight
    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Score every setting on held-out rows, then fit the best on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The training rows, or with metric="precomputed" the distances between them.
        y : array-like of shape (rows,) or (rows, outputs)
            Their targets.
        groups : array-like of shape (rows,), optional
            Rows with the same value are held out together. A `cv` splitter gets them, and a number
            for `cv` then means `GroupKFold`.
        sample_weight : array-like of shape (rows,), optional
            A factor for each row's votes, and for its part in the scores.
        """
        if _is_list(self.scoring):
            raise ValueError(f"scoring must be one name or scorer, got {self.scoring!r}.")
        metrics, weightings = _listed("metric", self.metric), _listed("weights", self.weights)
        for metric, weighting in product(metrics, weightings):
            self._model(metric=metric, weights=weighting)._validate_params()
        model, classifier = self._model(metric=metrics[0]), is_classifier(self)
        if is_dask(X):
            held_out = on_dask("estimators").ShardedHoldOut(self.cv, model, X, y, groups, sample_weight)
            score, refit = held_out.scores, held_out.refit
        else:
            rows = model._training_rows(X)
            y = check_targets(self, rows, y)
            row_weights = check_row_weights(sample_weight, len(y))
            held_out = HoldOut(self.cv, rows, y, groups, row_weights, classifier)
            score, refit = operator.call, lambda best: best.fit(X, y, row_weights)
        extra = max(rules.search_size(0, weighting) for weighting in weightings)
        ks = self._ks(held_out.most_neighbors - extra, held_out.rows)
        size = min(max(ks) + extra, held_out.most_neighbors)
        # Plain accuracy would undo the classes' weights by choosing a small k.
        class_weight = model.class_weight if classifier and self.scoring is None else None
        scorer = FoldScorer(ks, weightings, self.scoring, classifier, class_weight)
        scores = [
            [score(scorer, fold).T.ravel() for fold in held_out.folds(self._model(metric=metric), size)]
            for metric in metrics
        ]
        grid = {"metric": metrics, "n_neighbors": ks, "weights": weightings}
        if not _is_list(self.metric):
            del grid["metric"]
        self._record(grid, np.concatenate(scores, axis=1).T)
        self.best_estimator_ = refit(self._model(**{"metric": metrics[0], **self.best_params_}))
        return self

    def to_sklearn(self) -> Any:
        """Return `best_estimator_.to_sklearn()`."""
        return self._best().to_sklearn()

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Return `best_estimator_.kneighbors` of the same arguments."""
        return self._best().kneighbors(X, n_neighbors, return_distance)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `best_estimator_.kneighbors_graph` of the same arguments."""
        return self._best().kneighbors_graph(X, n_neighbors, mode)

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    def _best(self) -> Any:
        if not hasattr(self, "best_estimator_"):
            check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _model(self, **settings: Any) -> Any:
        own = ("n_neighbors", "weights", "metric", "cv", "scoring")
        return self._estimator(
            **{k: v for k, v in self.get_params(deep=False).items() if k not in own}, **settings
        )

    def _ks(self, largest: int, rows: int) -> list[int]:
        if self.n_neighbors is None:
            ks = list(range(1, max(1, min(_DEFAULT_LARGEST_K, largest)) + 1))
        else:
            ks = _listed("n_neighbors", self.n_neighbors)
        if not all(isinstance(k, Integral) and int(k) > 0 for k in ks):
            raise ValueError(f"n_neighbors must hold whole numbers above 0, got {self.n_neighbors!r}.")
        limit = (
            f"With n_samples = {rows}, holding rows out leaves room for n_neighbors up to {max(largest, 0)}."
        )
        if min(ks) > largest:
            raise ValueError(limit)
        if max(ks) > largest:
            warnings.warn(f"{limit} Larger ones score NaN.", stacklevel=4)
        return [int(k) for k in ks]

    def _record(self, grid: dict[str, list], scores: np.ndarray) -> None:
        """Store scores of shape (settings, splits) as `GridSearchCV` does."""
        settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        means = np.ascontiguousarray(scores).mean(axis=1)
        if np.isnan(means).all():
            raise ValueError(
                "No setting has a score: the folds are too small for it, or some row has no voter."
            )
        losses = np.where(np.isnan(means), np.inf, -means)
        self.cv_results_ = {
            **{f"param_{name}": _column([setting[name] for setting in settings]) for name in grid},
            "params": settings,
            **{f"split{number}_test_score": split for number, split in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32),
        }
        self.n_splits_, self.best_index_ = scores.shape[1], int(losses.argmin())
        self.best_params_, self.best_score_ = settings[self.best_index_], means[self.best_index_]

    def __sklearn_tags__(self) -> Tags:
        first = next(iter(self.metric), None) if _is_list(self.metric) else self.metric
        return tag_input(super().__sklearn_tags__(), first)


def _is_list(value: Any) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _listed(name: str, value: Any) -> list:
    values = list(value) if _is_list(value) else [value]
    if not values:
        raise ValueError(f"{name} lists nothing to try.")
    return values


def _column(values: list) -> np.ma.MaskedArray:
    return np.ma.MaskedArray(values, mask=False, dtype=int if isinstance(values[0], int) else object)
