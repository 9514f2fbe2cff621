"""Small inputs on which other tools go wrong, through every estimator that they can reach."""

import multiprocessing
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNNImputer,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

ALGORITHMS = ["auto", "brute", "kd_tree", "ball_tree"]
NAN = np.nan


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def squared(a, b):
    return ((a - b) ** 2).sum()


OFFSET = column(9, 5, 1, 20) + 1.7e9
FLOAT32 = np.float32([[5003, 5000], [5002, 5000], [5000.5, 5000], [5100, 5000]])
COVARIANCE = {"metric": "mahalanobis", "metric_params": {"V": [[100, 0], [0, 1]]}}
SEARCHES = {
    "large offset": (OFFSET, [1.7e9], {}, [2, 1], [1, 5]),
    "large offset, wide": (np.pad(OFFSET, ((0, 0), (0, 15))), [1.7e9] + [0] * 15, {}, [2, 1], [1, 5]),
    "large offset, float32": (FLOAT32, np.float32([5000, 5000]), {}, [2, 1, 0], [0.5, 2, 3]),
    "tied distances": (column(*range(63, -1, -1)), [31.5], {}, [31], [0.5]),
    "small k": (column(0, 1, 2, 1, 1, 2), [1], {}, [1, 3], [0, 0]),
    "is a prefix": (column(0, 1, 2, 1, 1, 2), [1], {}, [1, 3, 4, 0], [0, 0, 0, 1]),
    "overflow": ([[900, 0], [100, 0], [500, 0]], [0, 0], {"p": 200}, [1, 2], [100, 500]),
    "unsigned": (column(26, 12, 250, dtype=np.uint8), np.uint8([10]), {}, [1, 0, 2], [2, 16, 240]),
    "not a metric": (column(*range(0, 400, 4)), [121], {"metric": squared}, [30, 31], [1, 9]),
    "zero row": ([[0, 0], [-1, 0], [2, 0]], [1, 0], {"metric": "cosine"}, [2, 0, 1], [0, 1, 2]),
    "covariance": ([[1, 2], [3, 1], [0, 5], [4, 4]], [0, 1], COVARIANCE, [1, 0], [0.3, 1.004988]),
}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("case", SEARCHES)
def test_searches(case, algorithm):
    X, query, options, rows, distances = SEARCHES[case]
    model = NearestNeighbors(n_neighbors=len(rows), algorithm=algorithm, leaf_size=2, **options).fit(X)
    found = model.kneighbors([query])
    assert found[1].tolist() == [rows]
    assert_allclose(found[0], [distances], rtol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "nan_euclidean"])
def test_a_training_row_is_an_exact_match(metric):
    X = np.random.default_rng(0).normal(100, 1, (60, 20)).astype(np.float32)
    model = KNeighborsRegressor(weights="distance", metric=metric).fit(X, np.arange(60))
    assert_array_equal(model.predict(X), np.arange(60))


def test_self_among_copies():
    X = column(2, 2, 2, 7)
    assert NearestNeighbors().fit(X).kneighbors(None, 2)[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert KNeighborsRegressor(1).fit(X, [10, 20, 30, 40]).predict(None).tolist() == [20, 10, 10, 10]
    assert_array_equal(RadiusNeighborsRegressor(5).fit(X, [0, 3, 6, 9]).predict(None), [6, 5, 4, 3])
    assert not nearkin.kneighbors_graph(X, 1).diagonal().any()
    assert not nearkin.radius_neighbors_graph(X, 1).diagonal().any()
    for k in (1, 2):
        assert nearkin.kneighbors_graph(X, k, include_self=True).diagonal().all()


def test_radius_boundary():
    model = NearestNeighbors().fit([[1, 1, 1], [9, 9, 9]])
    radius = model.kneighbors([[0, 0, 0]], 1)[0].item()
    assert model.radius_neighbors([[0, 0, 0]], radius)[1][0].tolist() == [0]


@pytest.mark.parametrize("weights", ["distance", lambda distances: distances**-2.0])
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_exact_matches(weights):
    for model in (KNeighborsRegressor(3, weights=weights), RadiusNeighborsRegressor(2, weights=weights)):
        assert model.fit(column(4, 4, 5, 20), [10, 30, 100, 7]).predict([[4]]).tolist() == [20]


@pytest.mark.parametrize("cls", [KNeighborsClassifier, RadiusNeighborsClassifier])
def test_vote_against_shares(cls):
    X, y = column(-0.7, -0.7, 0.7, 0.7, 0.1, -0.1, -0.7, 0.7), [1, 1, 0, 0, 0, 1, 1, 0]
    model = cls(8, weights="distance").fit(X, y)
    assert model.predict([[0]]) == model.predict_proba([[0]]).argmax()


@pytest.mark.parametrize(("rule", "label"), [("shrink", "pear"), ("distance", "pear"), ("lowest", "apple")])
def test_label_spelling(rule, label):
    for model in (KNeighborsClassifier(2, tie_break=rule), RadiusNeighborsClassifier(9, tie_break=rule)):
        assert model.fit(column(1, 9, 50), ["pear", "apple", "apple"]).predict([[0]]) == [label]


@pytest.mark.parametrize("cls", [KNeighborsRegressor, RadiusNeighborsRegressor])
def test_undefined_distances_do_not_vote(cls):
    model = cls(3, metric="nan_euclidean").fit([[NAN, 1], [2, NAN], [3, NAN]], [1000, 10, 20])
    assert_allclose(model.predict([[2.5, NAN]], return_std=True), [[15], [5]])
    with pytest.warns(UserWarning, match="predicting NaN"):
        assert np.isnan(model.predict([[NAN, NAN]]))
    model = cls(3, metric="correlation", weights="distance").fit([[2, 2, 2], [1, 2, 3], [3, 2, 1]], [0, 1, 2])
    assert_allclose(model.predict([[1, 2, 4]]), 1.009010, rtol=1e-6)


def test_undefined_distances_elect_nobody():
    X = [[NAN, 1], [NAN, 2], [3, NAN]]
    model = KNeighborsClassifier(3, metric="nan_euclidean").fit(X, ["a", "a", "b"])
    assert model.predict([[0, NAN]]) == ["b"]
    assert model.predict_proba([[0, NAN]]).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="undefined distance"):
        model.predict([[NAN, NAN]])


def test_undefined_distances_add_no_density():
    X = [[1, NAN], [2, NAN], [4, NAN], [NAN, 0]]
    scores = LocalOutlierFactor(3, metric="nan_euclidean").fit(X).negative_outlier_factor_
    assert_allclose(scores, [*LocalOutlierFactor(2).fit(column(1, 2, 4)).negative_outlier_factor_, NAN])


def test_empty_radius():
    with pytest.warns(UserWarning, match="no neighbors"):
        answers = RadiusNeighborsRegressor(1).fit(column(0, 1, 2), [10, 20, 30]).predict([[0.5], [50]])
    assert_array_equal(answers, [15, NAN])


def test_degrees():
    with pytest.raises(ValueError, match="radians"):
        NearestNeighbors(metric="haversine").fit([[60, 12], [61.5, 10]])


def test_copies_in_lof():
    model = LocalOutlierFactor(3, novelty=True).fit(column(1, 1, 1, 1, 1.1, 1.2, 1.3, 9))
    assert model.predict().tolist() == [1] * 7 + [-1]
    assert model.predict([[1], [1.05], [5]]).tolist() == [1, 1, -1]
    assert_allclose(LocalOutlierFactor(3).fit(np.ones((9, 2))).negative_outlier_factor_, -1)


@pytest.mark.parametrize("copies", [4, 30, 5000])
@pytest.mark.parametrize("near", [(1.1, 1.2, 1.3), (1.1, 1.2), (1 + 1e-9, 1.2, 1.3)])
def test_no_number_of_copies_makes_their_neighbours_outrank_an_outlier(near, copies):
    scores = LocalOutlierFactor(3).fit(column(*[1] * copies, *near, 9)).negative_outlier_factor_
    assert scores.argmin() == len(scores) - 1
    assert scores[-1] < -1.5


# The crowded rows, each of which has 50 copies, and the strays.
TIED = {
    "five values": (column(19, 20, 21, 22, 23), [[999]]),
    "twenty values": (column(*range(20)), [[999]]),
    "one value": (column(5), [[999]]),
    "several strays": (column(5), [[-300], [500], [999]]),
    "stray copies": (column(0, 1), [[70], [70], [70]]),
    "between crowds": ([[0, 0], [0, 10], [10, 0], [10, 10]], [[5, 5]]),
}


@pytest.mark.filterwarnings("ignore:Duplicate values")
@pytest.mark.parametrize("form", ["rows", "sparse rows", "distances", "graph"])
@pytest.mark.parametrize("name", TIED)
def test_lof_flags_the_strays_among_tied_rows(name, form):
    crowds, strays = TIED[name]
    X = np.vstack([np.repeat(crowds, 50, axis=0), strays]).astype(float)
    Q = np.vstack([crowds, np.full(X.shape[1], -5000)])
    theirs = neighbors.LocalOutlierFactor(novelty=True).fit(X)
    convert = {
        "rows": np.asarray,
        "sparse rows": sparse.csr_array,
        "distances": lambda rows: cdist(rows, X),
        "graph": neighbors.KNeighborsTransformer(n_neighbors=20).fit(X).transform,
    }[form]
    model = LocalOutlierFactor(metric="euclidean" if "rows" in form else "precomputed", novelty=True)
    model.fit(convert(X))
    assert (
        model.predict().tolist() == theirs._predict().tolist() == [1] * 50 * len(crowds) + [-1] * len(strays)
    )
    assert model.predict(convert(Q)).tolist() == theirs.predict(Q).tolist() == [1] * len(crowds) + [-1]


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e290])
def test_densities_and_inverse_distances_at_any_scale(scale):
    rng = np.random.default_rng(0)
    X, Q, y = rng.normal(size=(80, 3)), rng.normal(size=(40, 3)), rng.integers(3, size=80)
    expected = neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_
    assert_allclose(LocalOutlierFactor().fit(X * scale).negative_outlier_factor_, expected)
    expected = neighbors.KNeighborsRegressor(weights="distance").fit(X, y).predict(Q)
    assert_allclose(KNeighborsRegressor(weights="distance").fit(X * scale, y).predict(Q * scale), expected)
    model = KNeighborsClassifier(2, tie_break="distance").fit(X * scale, y)
    assert_array_equal(model.predict(Q * scale), y[cdist(Q, X).argmin(axis=1)])


@pytest.mark.parametrize(
    "name", [name for name in nearkin.estimators.__all__ if hasattr(getattr(nearkin, name), "fit")]
)
class TestEveryEstimator:
    @pytest.fixture
    def model(self, name):
        return getattr(nearkin, name)(**({"novelty": True} if name == "LocalOutlierFactor" else {}))

    @staticmethod
    def answer(model, Q):
        method = next(m for m in ("score_samples", "predict", "transform", "kneighbors") if hasattr(model, m))
        answer = getattr(model, method)(Q)
        return answer.toarray() if hasattr(answer, "toarray") else answer

    def test_borrowed_arrays(self, model):
        rng = np.random.default_rng(0)
        arrays = [rng.random((40, 2)), np.arange(40.0) % 3, rng.random(40)][: 2 + hasattr(model, "score")]
        Q = rng.random((9, 2))
        Q[:, 0] = NAN if isinstance(model, KNNImputer) else Q[:, 0]
        model.fit(*arrays[:2], **dict(zip(["sample_weight"], arrays[2:], strict=False)))
        before = self.answer(model, Q)
        for array in arrays:
            array[:] = array[::-1] * 2
        assert_array_equal(self.answer(model, Q), before)

    def test_bad_input(self, model):
        X, y = np.random.default_rng(0).random((40, 2)), np.arange(40) % 2
        with pytest.raises(ValueError, match="0 sample"):
            model.fit(X[:0], y[:0])
        with pytest.raises(ValueError, match="infinity"):
            model.fit(X * [1, np.inf], y)
        model.fit(X, y)
        for Q, cause in [(X[:0], "0 sample"), (X[:, :1], "1 features"), (X * [1, np.inf], "infinity")]:
            with pytest.raises(ValueError, match=cause):
                self.answer(model, Q)


def test_k_above_the_row_count():
    X, y = column(1, 2, 3), [0, 1, 0]
    with pytest.raises(ValueError, match="n_neighbors = 4, n_samples_fit = 3"):
        KNeighborsClassifier(4).fit(X, y).predict(X)
    with pytest.raises(ValueError, match="one more training row"):
        KNeighborsClassifier(3, weights="triangular").fit(X, y).predict(X)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_wide_radius_needs_no_table_of_all_pairs():
    X = np.random.default_rng(0).random((5000, 2))
    model = RadiusNeighborsRegressor(2, n_jobs=1).fit(X[:2000], X[:2000, 0])
    assert_allclose(model.predict(X[:5]), X[:2000, 0].mean())
    assert peak_bytes(lambda: model.predict(X)) < 1.3 * peak_bytes(lambda: model.predict(X[:2500]))


def test_imputer_needs_no_table_of_all_pairs():
    X = np.random.default_rng(0).random((5000, 3))
    X[::2, 0] = X[1::2, 1] = NAN
    KNNImputer().fit_transform(X[:50])
    assert peak_bytes(lambda: KNNImputer().fit_transform(X)) < 8 * len(X) ** 2 / 3


def test_many_classes_need_no_table_of_shares():
    X = np.arange(20_000.0)[:, None]
    model = KNeighborsClassifier(1).fit(X, np.arange(20_000))
    assert_array_equal(model.predict(X), np.arange(20_000))
    assert peak_bytes(lambda: model.predict(X)) < 1000 * len(X)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_fork():
    X = np.random.default_rng(0).random((10_000, 2))
    model = KNeighborsRegressor(20, n_jobs=2).fit(X, X[:, 0])
    before = model.predict(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(model.predict, [X]).get(120), before)
