"""Fitting in batches is fitting on all the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.base import clone

from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(2300, 3)), rng.normal(size=(50, 3))
LABELS = np.where(np.arange(2300) > 2100, "apple", np.array(["fig", "pear"])[(X[:, 0] > 0.5) * 1])
BATCHES = [slice(0, 2000), slice(2000, 2001), slice(2001, 2220), slice(2220, 2300)]


def in_batches(model, X, y, weights=None):
    for number, batch in enumerate(BATCHES):
        options = {} if weights is None or number < 2 else {"sample_weight": weights[batch]}
        model.partial_fit(X[batch], y[batch], **options)
    return model


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X, columns=list("abc"))]
)
def test_batches_give_scikit_learns_answers_for_all_rows(form):
    model = in_batches(KNeighborsClassifier(), form(X), LABELS)
    theirs = neighbors.KNeighborsClassifier().fit(X, LABELS)
    assert (model.classes_.tolist(), model.n_samples_fit_) == (["apple", "fig", "pear"], len(X))
    for fitted in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(fitted.predict_proba(form(Q)), theirs.predict_proba(Q))
    assert_array_equal(
        in_batches(NearestNeighbors(), form(X), LABELS).kneighbors()[1], theirs.kneighbors()[1]
    )


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (KNeighborsClassifier(class_weight="balanced"), LABELS),
        (KNeighborsClassifier(class_weight={"fig": 3}, weights="distance"), LABELS),
        (KNeighborsClassifier(), (X[:, :2] * 1.2).round().astype(int)),
        (KNeighborsRegressor(metric="seuclidean"), X[:, 0]),
        (KNeighborsRegressor(weights="gaussian"), X[:, :2]),
    ],
)
def test_weights_outputs_and_estimated_metrics(model, y):
    weights = np.where(np.arange(len(X)) > 2000, np.arange(len(X)) % 3 + 0.5, 1)
    grown, whole = in_batches(clone(model), X, y, weights), clone(model).fit(X, y, weights)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    assert_allclose(np.hstack(getattr(grown, method)(Q)), np.hstack(getattr(whole, method)(Q)), 1e-14)


def test_declared_classes_keep_their_columns():
    model = KNeighborsClassifier(1).partial_fit([[0]], [5], classes=[1, 5, 9])
    assert model.predict_proba([[3]]).tolist() == [[0, 1, 0]]
    assert model.partial_fit([[4]], [9]).predict_proba([[3]]).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        ([[np.nan]], [1], "NaN"),
        ([[1, 2]], [1], "features"),
        ([[1]], ["a"], "another type"),
        ([[1]], [[1, 2]], "2 outputs"),
    ],
)
def test_a_bad_batch_changes_nothing(rows, y, message):
    model = KNeighborsClassifier(1).fit([[0], [9]], [0, 1])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows, y)
    assert (model.n_samples_fit_, model.predict([[1]]).tolist(), len(model._y)) == (2, [0], 2)


def test_precomputed_distances_cannot_grow():
    assert not hasattr(KNeighborsClassifier(metric="precomputed"), "partial_fit")
