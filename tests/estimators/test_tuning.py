"""Each score of the CV estimators equals that of an actual refit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import model_selection
from sklearn.base import clone
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, LeaveOneOut, cross_val_predict

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor, KNeighborsRegressorCV

rng = np.random.default_rng(0)
X = rng.integers(4, size=(48, 3)).astype(float)  # copies and tied distances everywhere
LABELS, VALUES, GROUPS = (
    rng.choice(["b", "a", "c"], 48),
    X[:, 0] + rng.normal(size=48),
    rng.integers(6, size=48),
)
GRID = {"n_neighbors": [4, 1, 7], "weights": ["uniform", "distance", "triangular"]}


def refit_predictions(model, settings, y, groups=None, **options):
    cv = LeaveOneOut() if groups is None else LeaveOneGroupOut()
    return cross_val_predict(clone(model).set_params(**settings), X, y, groups=groups, cv=cv, **options)


@pytest.mark.parametrize("groups", [None, GROUPS.astype(str)])
@pytest.mark.parametrize("tie_break", ["lowest", "shrink", "distance", "random"])
def test_classifier_leaves_rows_or_groups_out(tie_break, groups):
    options = {"tie_break": tie_break, "random_state": 3}
    results = KNeighborsClassifierCV(**GRID, **options).fit(X, LABELS, groups).cv_results_
    for settings, score in zip(results["params"], results["mean_test_score"], strict=True):
        assert score == np.mean(
            refit_predictions(KNeighborsClassifier(**options), settings, LABELS, groups) == LABELS
        )


@pytest.mark.parametrize("y", [VALUES, np.c_[VALUES, X[:, 1]]])
def test_regressor_leaves_rows_out(y):
    results = KNeighborsRegressorCV(**GRID).fit(X, y).cv_results_
    for settings, score in zip(results["params"], results["mean_test_score"], strict=True):
        assert score == pytest.approx(r2_score(y, refit_predictions(KNeighborsRegressor(), settings, y)))


def test_a_scorer_of_probabilities_leaves_groups_out():
    results = KNeighborsClassifierCV(**GRID, scoring="neg_log_loss").fit(X, LABELS, GROUPS).cv_results_
    for settings, score in zip(results["params"], results["mean_test_score"], strict=True):
        shares = refit_predictions(KNeighborsClassifier(), settings, LABELS, GROUPS, method="predict_proba")
        assert score == pytest.approx(-log_loss(LABELS, shares))


def test_weights_count_in_votes_and_in_the_default_score():
    weights, class_weight = rng.random(48) + 0.1, {"a": 3.0}
    results = (
        KNeighborsClassifierCV(**GRID, class_weight=class_weight).fit(X, LABELS, GROUPS, weights).cv_results_
    )
    model = KNeighborsClassifier(class_weight=class_weight)
    for settings, score in zip(results["params"], results["mean_test_score"], strict=True):
        predicted = refit_predictions(model, settings, LABELS, GROUPS, params={"sample_weight": weights})
        expected = accuracy_score(LABELS, predicted, sample_weight=weights * np.where(LABELS == "a", 3, 1))
        assert score == pytest.approx(expected)


def test_balanced_weights_are_those_of_all_rows():
    """A refit would give the held-out row's class, one row short, every tied vote."""
    sizes = dict(zip(*np.unique(LABELS, return_counts=True), strict=True))
    model = KNeighborsClassifier(class_weight={label: 48 / (3 * size) for label, size in sizes.items()})
    tuned = KNeighborsClassifierCV([4], weights="uniform", class_weight="balanced", scoring="accuracy").fit(
        X, LABELS
    )
    assert tuned.best_score_ == np.mean(refit_predictions(model, tuned.best_params_, LABELS) == LABELS)


SHUFFLED = model_selection.ShuffleSplit(2, test_size=0.3, random_state=0)
RARE = np.where(np.arange(48) < 2, "rare", LABELS)


@pytest.mark.parametrize(
    ("rows", "y", "cv", "scoring", "options"),
    [
        (X, LABELS, 3, None, {}),
        (X, LABELS, SHUFFLED, "f1_macro", {"class_weight": "balanced"}),
        (X, RARE, model_selection.KFold(3), "f1_macro", {}),
        (X, LABELS == "a", model_selection.GroupKFold(3), "roc_auc", {}),
        (X, LABELS, 2, lambda model, X, y: model.score(X, y) - model.n_neighbors, {}),
        (sparse.csr_array(X), LABELS, 2, "balanced_accuracy", {}),
        (cdist(X, X), LABELS, SHUFFLED, None, {"metric": "precomputed"}),
        (X, VALUES, model_selection.TimeSeriesSplit(2), None, {}),
        (X, VALUES, 2, "neg_median_absolute_error", {"p": 1}),
    ],
)
def test_splitters_give_what_grid_search_gives(rows, y, cv, scoring, options):
    tuner, model = (
        (KNeighborsRegressorCV, KNeighborsRegressor)
        if y is VALUES
        else (KNeighborsClassifierCV, KNeighborsClassifier)
    )
    groups = GROUPS if isinstance(cv, model_selection.GroupKFold) else None
    ours = tuner(**GRID, cv=cv, scoring=scoring, **options).fit(rows, y, groups)
    theirs = GridSearchCV(model(**options), GRID, cv=cv, scoring=scoring).fit(rows, y, groups=groups)
    assert list(ours.cv_results_) == [key for key in theirs.cv_results_ if not key.endswith("_time")]
    for key, values in ours.cv_results_.items():
        (assert_allclose if key.endswith("score") else assert_array_equal)(values, theirs.cv_results_[key])
    assert (ours.best_params_, ours.n_splits_) == (theirs.best_params_, theirs.n_splits_)
    assert_array_equal(ours.predict(rows), theirs.predict(rows))


def test_a_number_of_folds_keeps_groups_whole():
    ours, grouped = (
        KNeighborsRegressorCV(cv=cv).fit(X, VALUES, GROUPS) for cv in (3, model_selection.GroupKFold(3))
    )
    assert_array_equal(ours.cv_results_["mean_test_score"], grouped.cv_results_["mean_test_score"])


def test_metrics_are_tuned_too():
    grid = {**GRID, "metric": ["euclidean", "manhattan"]}
    ours = KNeighborsRegressorCV(**grid, cv=2).fit(X, VALUES)
    theirs = GridSearchCV(KNeighborsRegressor(), grid, cv=2).fit(X, VALUES)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_estimator_.get_params() == theirs.best_estimator_.get_params()


def test_k_beyond_the_rows():
    assert KNeighborsClassifierCV().fit(X[:6], LABELS[:6]).cv_results_["param_n_neighbors"].max() == 5
    with pytest.warns(UserWarning, match="up to 5"):
        results = KNeighborsClassifierCV([9, 5], weights="uniform").fit(X[:6], LABELS[:6]).cv_results_
    assert np.isnan(results["mean_test_score"]).tolist() == [True, False]
    assert results["rank_test_score"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("options", "groups", "cause"),
    [
        ({"n_neighbors": [0, 1]}, None, "whole numbers"),
        ({"n_neighbors": []}, None, "nothing to try"),
        ({"n_neighbors": 48}, None, "up to 47"),
        ({"weights": ["uniform", "nearest"]}, None, "'weights' parameter"),
        ({"scoring": "best"}, None, "'scoring' parameter"),
        ({"scoring": ["accuracy", "f1_macro"]}, None, "one name or scorer"),
        ({}, np.zeros(48), "up to 0"),
        ({}, GROUPS[1:], "inconsistent numbers"),
    ],
)
def test_bad_settings_are_named(options, groups, cause):
    with pytest.raises(ValueError, match=cause):
        KNeighborsClassifierCV(**options).fit(X, LABELS, groups)
