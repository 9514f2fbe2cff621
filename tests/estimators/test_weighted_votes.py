"""Row weights, class weights, kernels, spreads and random ties."""

import inspect

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(80, 3)), rng.normal(size=(30, 3))
LABELS, VALUES, WEIGHTS = rng.choice(3, 80, p=[0.6, 0.3, 0.1]), rng.normal(size=80), rng.random(80)
ROWS, DISTANCES = cdist(Q, X).argsort(axis=1), np.sort(cdist(Q, X), axis=1)


@pytest.mark.parametrize(
    ("class_weight", "factors"),
    [(None, [1, 1, 1]), ({2: 5}, [1, 1, 5]), ("balanced", 1 / np.bincount(LABELS))],
)
def test_row_and_class_weights_scale_votes(class_weight, factors):
    rows = ROWS[:, :7]
    votes = (WEIGHTS * np.take(factors, LABELS))[rows] / DISTANCES[:, :7]
    tallies = np.stack([(votes * (LABELS[rows] == label)).sum(axis=1) for label in range(3)], axis=1)
    model = KNeighborsClassifier(7, weights="distance", class_weight=class_weight).fit(X, LABELS, WEIGHTS)
    assert_allclose(model.predict_proba(Q), tallies / tallies.sum(axis=1, keepdims=True))
    assert_array_equal(model.predict(Q), tallies.argmax(axis=1))


def test_kernel_mean_and_spread():
    votes = (1 - (DISTANCES[:, :6] / DISTANCES[:, [6]]) ** 2) * WEIGHTS[ROWS[:, :6]]
    values = VALUES[ROWS[:, :6]]
    mean = np.average(values, axis=1, weights=votes)
    spread = np.sqrt(np.average((values - mean[:, None]) ** 2, axis=1, weights=votes))
    model = KNeighborsRegressor(6, weights="epanechnikov").fit(X, np.c_[VALUES, 2 * VALUES], WEIGHTS)
    assert_allclose(model.predict(Q, return_std=True), [np.c_[mean, 2 * mean], np.c_[spread, 2 * spread]])


@pytest.mark.parametrize(
    ("cls", "y"), [(RadiusNeighborsClassifier, LABELS), (RadiusNeighborsRegressor, VALUES)]
)
def test_within_a_radius_weights_equal_repeats(cls, y):
    repeats = np.arange(80) % 4
    repeated = cls(3).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(cls(3).fit(X, y, repeats).predict(Q), repeated.predict(Q))


def test_sample_weight_is_routed():
    expected = KNeighborsRegressor().fit(X, VALUES, WEIGHTS).predict(Q)
    by_name = make_pipeline(KNeighborsRegressor()).fit(X, VALUES, kneighborsregressor__sample_weight=WEIGHTS)
    assert_array_equal(by_name.predict(Q), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(KNeighborsRegressor().set_fit_request(sample_weight=True))
        assert_array_equal(routed.fit(X, VALUES, sample_weight=WEIGHTS).predict(Q), expected)


def test_sample_weight_reaches_a_grid_search_and_may_be_for_its_scorer_alone():
    assert "sample_weight" in inspect.signature(KNeighborsRegressor.fit).parameters
    weighted = GridSearchCV(KNeighborsRegressor(), {}).fit(X, VALUES, sample_weight=WEIGHTS)
    assert_array_equal(weighted.predict(Q), KNeighborsRegressor().fit(X, VALUES, WEIGHTS).predict(Q))
    with sklearn.config_context(enable_metadata_routing=True):
        scored = GridSearchCV(KNeighborsRegressor().set_score_request(sample_weight=True), {})
        scored.fit(X, VALUES, sample_weight=WEIGHTS)
    assert_array_equal(scored.predict(Q), KNeighborsRegressor().fit(X, VALUES).predict(Q))


def test_a_distance_rounded_below_zero_is_an_exact_match():
    def metric(a, b):
        return abs(a - b).sum() - 2e-16

    assert_array_equal(
        KNeighborsRegressor(weights="distance", metric=metric).fit(X, VALUES).predict(X[:9]), VALUES[:9]
    )
    model = KNeighborsClassifier(2, tie_break="distance", metric=metric).fit([[0], [1]], ["b", "a"])
    assert model.predict([[0]]) == ["b"]


@pytest.mark.parametrize("weights", [-WEIGHTS, WEIGHTS * np.nan, WEIGHTS * 0, WEIGHTS[1:]])
def test_bad_sample_weight(weights):
    with pytest.raises(ValueError, match="sample_weight must"):
        KNeighborsClassifier().fit(X, LABELS, weights)


def test_random_ties_depend_on_the_seed_alone():
    first, again, other = (
        KNeighborsClassifier(2, tie_break="random", random_state=seed).fit(X, LABELS) for seed in (0, 0, 1)
    )
    assert_array_equal(first.predict(Q), [again.predict([query])[0] for query in Q])
    assert (first.predict(Q) != other.predict(Q)).any()


def test_outlier_label_may_be_longer_than_the_classes():
    model = RadiusNeighborsClassifier(outlier_label="unknown").fit([[0], [5]], ["a", "b"])
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict([[0], [50]]).tolist() == ["a", "unknown"]
