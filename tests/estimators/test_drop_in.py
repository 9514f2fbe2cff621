"""The same answers as scikit-learn, alone and inside its other tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import DistanceMetric
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin.estimators import imputer, voting

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(200, 4)), rng.normal(size=(50, 4))
LABELS, VALUES = rng.choice(["b", "a", "c"], (200, 2)), rng.normal(size=(200, 2))


def test_iris():
    X, y = load_iris(return_X_y=True)
    assert (nearkin.KNeighborsClassifier(5).fit(X, y).predict(X) == y).sum() == 145
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=5)
    assert (nearkin.KNeighborsClassifier(6).fit(X_train, y_train).predict(X_test) == y_test).sum() == 29


@pytest.mark.parametrize("outputs", [0, slice(None)])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("kind", ["KNeighbors", "RadiusNeighbors"])
def test_predictions_in_small_blocks(kind, weights, outputs, monkeypatch):
    monkeypatch.setattr(voting, "_BLOCK", 100)
    monkeypatch.setattr(voting, "_TASK", 30)
    for role, y in [("Classifier", LABELS), ("Regressor", VALUES)]:
        ours, theirs = (
            getattr(library, kind + role)(4, weights=weights).fit(X, y[:, outputs])
            for library in (nearkin, neighbors)
        )
        for queries in (Q, None):
            if role == "Classifier":
                assert_array_equal(ours.predict(queries), theirs.predict(queries))
                assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
            else:
                assert_allclose(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize(
    "options",
    [
        {"metric": DistanceMetric.get_metric("minkowski", p=3)},
        {"metric": DistanceMetric.get_metric("minkowski", p=3, w=[1, 2, 3, 4])},
        {"metric": DistanceMetric.get_metric("seuclidean", V=[1, 2, 3, 4])},
        {"metric": DistanceMetric.get_metric("mahalanobis", V=np.cov(X.T))},
        {"metric": DistanceMetric.get_metric(lambda a, b: np.abs(a - b).sum())},
        {"metric": "pyfunc", "metric_params": {"func": lambda a, b: np.abs(a - b).sum()}},
        {"metric": "minkowski", "p": 1, "metric_params": {"w": np.arange(4.0)}},
    ],
)
def test_ways_to_name_a_metric(options):
    theirs = neighbors.KNeighborsRegressor(algorithm="ball_tree", **options).fit(X, VALUES)
    ours = nearkin.KNeighborsRegressor(**options).fit(X, VALUES)
    assert_allclose(ours.kneighbors(Q[:5]), theirs.kneighbors(Q[:5]))


def test_a_number_may_mark_missing_cells():
    options = {"metric": "nan_euclidean", "metric_params": {"missing_values": -9}}
    rows, queries = (np.where(abs(table) > 1.8, -9, table) for table in (X, Q))
    ours, theirs = (m.KNeighborsRegressor(**options).fit(rows, VALUES) for m in (nearkin, neighbors))
    assert_allclose(ours.kneighbors(queries)[0], theirs.kneighbors(queries)[0], atol=1e-6)
    assert ours.effective_metric_params_ == theirs.effective_metric_params_


@pytest.mark.parametrize("y", [LABELS, LABELS.astype(object), LABELS[:, 0].astype(object)])
def test_class_numbers_are_kept_where_other_libraries_look(y):
    ours, theirs = (library.KNeighborsClassifier().fit(X, y) for library in (nearkin, neighbors))
    assert_array_equal(ours.predict(Q), theirs.predict(Q))
    assert_array_equal(ours._y, theirs._y, strict=True)
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)


def test_every_name_of_the_module_can_be_imported():
    assert [name for name in neighbors.__all__ if not hasattr(nearkin, name)] == []


def test_outlier_factors():
    ours, theirs = (
        library.LocalOutlierFactor(novelty=True, contamination=0.1).fit(X) for library in (nearkin, neighbors)
    )
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(Q), theirs.decision_function(Q), atol=1e-8)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("marker", [np.nan, -99])
def test_imputer_with_common_rare_and_empty_columns(marker, weights, monkeypatch):
    monkeypatch.setattr(imputer, "_BLOCK", 1000)
    rng = np.random.default_rng(1)
    table = np.where(rng.random((300, 6)) < [0, 0.1, 0.4, 0.9, 0.99, 1], marker, rng.normal(size=(300, 6)))
    for keep in (False, True):
        options = {"missing_values": marker, "weights": weights, "keep_empty_features": keep}
        ours, theirs = (
            m.KNNImputer(add_indicator=True, **options).fit(table[:200]) for m in (nearkin, impute)
        )
        assert_allclose(ours.transform(table[200:]), theirs.transform(table[200:]), rtol=1e-5)
        names = [f"x{i}" for i in range(5 + keep)] + [f"missingindicator_x{i}" for i in range(1, 6)]
        assert ours.get_feature_names_out().tolist() == names


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(frame):
    train, queries = (frame(dict(zip("abcd", rows.T, strict=True))) for rows in (X, Q))
    model = nearkin.KNeighborsClassifier().fit(train, frame({"y": LABELS[:, 0].tolist()})["y"])
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(model.predict(queries), nearkin.KNeighborsClassifier().fit(X, LABELS[:, 0]).predict(Q))
    with pytest.raises(ValueError, match="same order"):
        model.predict(queries[list("dcba")])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(Q)


def test_grid_search_over_a_pipeline_in_two_processes():
    grid = {"kneighborsclassifier__n_neighbors": [1, 4], "kneighborsclassifier__p": [1, 2]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), library.KNeighborsClassifier()), grid, n_jobs=jobs)
        for library, jobs in [(nearkin, 2), (neighbors, 1)]
    )
    ours.fit(X, LABELS[:, 0]), theirs.fit(X, LABELS[:, 0])
    assert_array_equal(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(Q), theirs.predict(Q))


def test_bagging_still_draws_rows():
    ours, theirs = (
        BaggingClassifier(library.KNeighborsClassifier(1), random_state=0).fit(X, LABELS[:, 0])
        for library in (nearkin, neighbors)
    )
    assert_array_equal(ours.predict_proba(Q), theirs.predict_proba(Q))


@pytest.mark.parametrize(
    ("transformer", "options", "consumer"),
    [
        ("KNeighborsTransformer", {"n_neighbors": 10}, Isomap(n_neighbors=10, eigen_solver="dense")),
        ("KNeighborsTransformer", {"n_neighbors": 16}, TSNE(perplexity=5, max_iter=250, init="random")),
        ("RadiusNeighborsTransformer", {"radius": 1.2}, DBSCAN(1.2)),
    ],
)
def test_graphs_feed_other_estimators(transformer, options, consumer):
    consumer.set_params(metric="precomputed")
    rows = np.floor(X[:60] * 128) / 128  # exact in binary, so both libraries get the same bits
    results = []
    for library in (nearkin, neighbors):
        if isinstance(consumer, TSNE):
            consumer.set_params(random_state=0)
        graph = getattr(library, transformer)(**options).fit_transform(rows)
        results.append(
            consumer.fit_predict(graph) if isinstance(consumer, DBSCAN) else consumer.fit_transform(graph)
        )
    assert_allclose(*results, atol=1e-6)


@pytest.mark.skipif(
    "sparse_interface" not in sklearn.get_config(), reason="this scikit-learn has no such setting"
)
def test_graphs_follow_the_sparse_interface():
    for interface, kind in [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]:
        with sklearn.config_context(sparse_interface=interface):
            assert type(nearkin.kneighbors_graph(X, 2)) is kind
