"""`fit`'s whole procedure as scikit-learn estimators, for pipelines and cross-validation on raw tables."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.pickling import VersionedEstimator
from nearkin.tables import read
from nearkin.tables.cells.labels import as_text, find_levels, label_codes
from nearkin.workflow.drift import DriftWarning
from nearkin.workflow.fitting import fit


@dataclass(kw_only=True, eq=False, repr=False)
class _TableEstimator(VersionedEstimator):
    use: Any = ()
    drop: Any = ()
    categorical: Any = ()
    group: Any = None
    time: Any = None
    missing: Any = None
    k: Any = None
    weights: Any = None
    metric: Any = None
    scale: Any = None
    reduce: int | None = None
    column_weights: bool = True
    effort: str = "standard"
    scoring: str | None = None
    test_size: float | None = None
    seed: int = 0
    n_jobs: int | None = None

    def _fit(self, X: Any, cells: pl.Series, task: str, **options: Any) -> None:
        table = read(X, missing=self.missing)
        if len(table) != len(cells):
            raise ValueError(f"X has {len(table):,} rows, but y has {len(cells):,}.")
        frame = table.with_results(cells.to_frame())
        options = self.get_params() | options
        self.model_ = fit(replace(table, frame=frame), frame.columns[-1], task=task, **options)
        self.n_features_in_ = len(table.columns)
        if table.has_header:
            self.feature_names_in_ = np.array(table.columns, object)

    def _ask(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self)
        # Scoring the training rows is routine here, as with `return_train_score`.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* in the training table", DriftWarning)
            return getattr(self.model_, method)(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class TableClassifier(ClassifierMixin, _TableEstimator):
    """`nearkin.fit` as a classifier of raw tables, with their ids, categories, dates and missing cells.

    The parameters are the keywords of `nearkin.fit`.

    Attributes
    ----------
    model_ : Model
        The fitted model, with its `summary`, `explain` and `report`.
    classes_ : ndarray
        The labels, in the order of `predict_proba`.
    """

    __module__ = "nearkin"  # Pickles name this, which stays when files move.
    tie_break: str = "shrink"
    positive: Any = None
    threshold: float | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Tune and score a model of the labels `y` on the table `X`."""
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        names = pl.Series(_name_of(y), [str(label) for label in self.classes_])
        if len(find_levels(as_text(names))) < len(names):  # A table would merge "a" with "A", and skip "NA".
            names = pl.Series(names.name, [f"{code}: {name}" for code, name in enumerate(names)])
        is_known = self.positive is not None and self.positive in self.classes_.tolist()
        positive = names[self.classes_.tolist().index(self.positive)] if is_known else self.positive
        self._fit(X, names.gather(codes), "classification", positive=positive)
        self._positions = label_codes(names, self.model_.target.levels).astype(np.intp)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        names = self._ask("predict", X)
        by_name = dict(
            zip(self.model_.target.decode(self._positions), range(len(self.classes_)), strict=True)
        )
        return self.classes_[np.array([by_name[name] for name in names], np.intp)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's calibrated probability of each of the `classes_`."""
        return self._ask("predict_proba", X)[:, self._positions]


@dataclass(kw_only=True, eq=False, repr=False)
class TableRegressor(RegressorMixin, _TableEstimator):
    """`nearkin.fit` as a regressor of raw tables, with their ids, categories, dates and missing cells.

    The parameters are the keywords of `nearkin.fit`.

    Attributes
    ----------
    model_ : Model
        The fitted model, with its `summary`, `explain` and `report`.
    """

    __module__ = "nearkin"

    def fit(self, X: Any, y: Any) -> Self:
        """Tune and score a model of the numbers `y` on the table `X`."""
        assert_all_finite(values := column_or_1d(y, dtype=np.float64, warn=True), input_name="y")
        self._fit(X, pl.Series(_name_of(y), values), "regression")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's value."""
        return self._ask("predict", X)


def _name_of(y: Any) -> str:
    return str(getattr(y, "name", None) or "target")
