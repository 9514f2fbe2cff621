"""Libraries that check an estimator's class, or read its private state."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.exceptions import NotFittedError

import nearkin
from nearkin import estimators

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(150, 3)), rng.normal(size=(30, 3))
Y = (X[:, 0] + rng.normal(size=150) > 1).astype(int)
NAMES = [
    name for name in estimators.__all__ if hasattr(getattr(nearkin, name), "fit") and not name.endswith("CV")
]
ANSWERS = ("predict", "predict_proba", "kneighbors", "transform", "score_samples")


def original(name):
    return getattr(impute if name == "KNNImputer" else neighbors, name)


def fitted(name, rows=X):
    options = {"radius": 3.0} if "Radius" in name else {"novelty": True} if "Outlier" in name else {}
    return getattr(nearkin, name)(**options).fit(rows, Y)


def assert_same_answers(one, other, queries=Q):
    methods = [name for name in ANSWERS if hasattr(one, name)]
    assert methods
    for name in methods:
        answers = [getattr(model, name)(queries) for model in (one, other)]
        assert_allclose(*(each.toarray() if sparse.issparse(each) else each for each in answers), atol=1e-8)


@pytest.mark.parametrize("name", NAMES)
def test_a_subclass_that_inherits_no_search(name):
    ours = getattr(nearkin, name)
    assert issubclass(ours, original(name))
    for method in (*ANSWERS, "fit", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"):
        if hasattr(ours, method):
            assert inspect.unwrap(getattr(ours, method)).__module__.startswith("nearkin"), method


@pytest.mark.parametrize("name", NAMES)
def test_to_sklearn_and_skops_keep_the_answers(name):
    rows, queries = (pd.DataFrame(table, columns=list("abc")) for table in (X, Q))
    ours = fitted(name, rows)
    theirs = ours.to_sklearn()
    assert type(theirs) is original(name)
    assert theirs.feature_names_in_.tolist() == list("abc")
    assert_same_answers(ours, theirs, queries)
    saved = skops.io.dumps(ours)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert all(hasattr(nearkin, each.removeprefix("nearkin.")) for each in trusted)
    assert_same_answers(ours, skops.io.loads(saved, trusted=trusted), queries)
    with pytest.raises(NotFittedError):
        getattr(nearkin, name)().to_sklearn()


def test_to_sklearn_keeps_labels_outputs_markers_and_sparse_rows():
    labels = np.array(["no", "yes"])[np.c_[Y, 1 - Y]]
    ours = nearkin.KNeighborsClassifier(weights="distance", p=1).fit(sparse.csr_array(X), labels)
    assert_array_equal(ours.to_sklearn().predict(Q), ours.predict(Q))
    rows, queries = (np.where(table > 1.5, -9, table) for table in (X, Q))
    imputer = nearkin.KNNImputer(missing_values=-9, add_indicator=True).fit(rows)
    assert_same_answers(imputer, imputer.to_sklearn(), queries)
    grown = nearkin.KNeighborsClassifier().partial_fit(X, Y, classes=[-1, 0, 1]).partial_fit(X + 1, Y)
    assert_same_answers(grown, grown.to_sklearn())
    tuned = nearkin.KNeighborsRegressorCV().fit(X, Y)
    assert_same_answers(tuned, tuned.to_sklearn())


@pytest.mark.parametrize(
    ("options", "weights", "cause"),
    [
        ({"weights": "gaussian"}, None, "weights='gaussian'"),
        ({"tie_break": "shrink"}, None, "tie_break='shrink'"),
        ({"class_weight": "balanced"}, None, "class_weight"),
        ({}, 1 + Y, "sample_weight"),
        ({"metric": "seuclidean"}, None, "needs V"),
    ],
)
def test_to_sklearn_refuses_what_would_change_the_answers(options, weights, cause):
    with pytest.raises(ValueError, match=cause):
        nearkin.KNeighborsClassifier(**options).fit(X, Y, weights).to_sklearn()


def test_scikit_learn_takes_a_fitted_estimator():
    ours = nearkin.NearestNeighbors().fit(X)
    assert_same_answers(neighbors.NearestNeighbors().fit(ours), ours)
    assert (neighbors.kneighbors_graph(ours, 3) != nearkin.kneighbors_graph(X, 3)).nnz == 0


@pytest.mark.parametrize(
    ("sampler", "parameter", "name"),
    [
        ("under_sampling.OneSidedSelection", "n_neighbors", "KNeighborsClassifier"),
        ("under_sampling.CondensedNearestNeighbour", "n_neighbors", "KNeighborsClassifier"),
        ("under_sampling.NeighbourhoodCleaningRule", "n_neighbors", "NearestNeighbors"),
        ("under_sampling.EditedNearestNeighbours", "n_neighbors", "NearestNeighbors"),
        ("over_sampling.SMOTE", "k_neighbors", "NearestNeighbors"),
    ],
)
def test_imbalanced_learn(sampler, parameter, name):
    module, _, cls = sampler.partition(".")
    cls = getattr(pytest.importorskip(f"imblearn.{module}"), cls)
    seed = {"random_state": 0} if "random_state" in cls().get_params() else {}
    k = 1 if name == "KNeighborsClassifier" else 4
    ours, theirs = (
        cls(**{parameter: getattr(library, name)(n_neighbors=k)}, **seed).fit_resample(X, Y)[0]
        for library in (nearkin, neighbors)
    )
    assert len(ours) != len(X)
    assert_array_equal(ours, theirs)


def test_the_table_function_names_the_import_that_was_meant():
    with pytest.raises(AttributeError, match="import nearkin as neighbors"):
        nearkin.neighbors.KNeighborsClassifier()
    assert pickle.loads(pickle.dumps(nearkin.neighbors)) is nearkin.neighbors
    assert "table" in inspect.signature(nearkin.neighbors).parameters
