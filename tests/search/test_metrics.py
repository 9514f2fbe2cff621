"""Every metric, by every name and with its parameters, against SciPy and scikit-learn."""

import pickle
from typing import get_args

import numpy as np
import oracle
import pytest
from engine import LARGE, assert_agree, assert_same, build, draw, run_python
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.neighbors import VALID_METRICS

from nearkin import Index
from nearkin.search import METRICS, MetricName

WIDTH = 11
rng = np.random.default_rng(0)
WEIGHTS = rng.random(WIDTH) * (np.arange(WIDTH) != 2)
COVARIANCE = np.cov(rng.normal(size=(WIDTH, 30)))

BOOLEAN = ["jaccard", "dice", "sokalsneath", "rogerstanimoto", "sokalmichener", "russellrao", "yule"]
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
NUMERIC = [
    *[(name, {}) for name in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "canberra", "hamming")],
    *[(name, {}) for name in ("cosine", "correlation")],
    *[("minkowski", {"p": p}) for p in (0.3, 0.7, 1, 1.5, 2, 3)],
    *[("minkowski", {"p": p, "w": WEIGHTS}) for p in (1, 2, 2.3, 9, np.inf)],
    ("seuclidean", {"V": WEIGHTS + 0.01}),
    ("mahalanobis", {"VI": COVARIANCE}),
]
numeric = pytest.mark.parametrize(
    ("metric", "parameters"),
    NUMERIC,
    ids=[f"{name}{parameters.get('p', '')}{'w' * ('w' in parameters)}" for name, parameters in NUMERIC],
)


def test_every_name_of_scikit_learn_is_known():
    assert set().union(*VALID_METRICS.values()) - {"pyfunc"} <= set(METRICS)


@numeric
def test_distances_are_scipys(metric, parameters):
    for kind in ("normal", "tenths"):
        X, Q = draw(kind, 120, WIDTH)
        table = oracle.distance_table(X, Q[:32], metric, **parameters)
        oracle.assert_nearest(
            *build(X, "exhaustive", metric, **parameters).query(Q[:32], 120), table, atol=1e-14
        )


@numeric
def test_a_row_is_exactly_zero_from_itself(metric, parameters):
    X, _ = draw("offset", 250, WIDTH)
    distances, rows = build(X, "auto", metric, **parameters).query(X, 1)
    assert not distances.any()
    assert_array_equal(rows[:, 0], range(250))


@numeric
@pytest.mark.parametrize("kind", ["normal", "tenths", "offset", "specks", "parallel", "heavy tails"])
def test_filters_change_no_bit(kind, metric, parameters):
    X, Q = draw(kind, LARGE, WIDTH)
    reference = build(X, "exhaustive", metric, **parameters)
    for backend in ["tree", "scan"] if parameters.get("p", 1) > 0.5 else ["auto"]:
        index = build(X, backend, metric, **parameters)
        assert_agree(pickle.loads(pickle.dumps(index)), reference, Q[::2], ks=[7])


@pytest.mark.parametrize("backend", ["tree", "scan"])
@pytest.mark.parametrize(("metric", "parameters"), [("seuclidean", {"V": [3, 7]}), ("mahalanobis", {})])
def test_a_linear_map_may_round_away_what_separates_rows(metric, parameters, backend):
    X = 2.0**50 + np.random.default_rng(0).integers(40, size=(600, 2))
    reference = build(X, "exhaustive", metric, **parameters)
    assert_agree(build(X, backend, metric, **parameters), reference, X[:50] + 0.25)


@pytest.mark.parametrize(("alias", "name"), ALIASES.items())
def test_aliases(alias, name):
    X, Q = draw("normal", 30, 3)
    index = Index(X, alias)
    assert index.metric == name
    oracle.assert_nearest(*index.query(Q, 5), oracle.distance_table(X, Q, name))


@pytest.mark.parametrize("metric", BOOLEAN)
def test_boolean_metrics_read_any_nonzero_as_true(metric):
    X = (np.random.default_rng(0).normal(size=(220, 21)) * 0.9).round()
    # SciPy has dropped sokalmichener, which was rogerstanimoto by another name.
    table = oracle.distance_table(X != 0, X[:20] != 0, metric.replace("sokalmichener", "rogerstanimoto"))
    oracle.assert_nearest(*Index(X, metric).query(X[:20], 220), table)


def test_braycurtis_is_scikit_learns():
    X, Q = draw("normal", 60, WIDTH)
    table = DistanceMetric.get_metric("braycurtis").pairwise(Q, X)
    oracle.assert_nearest(*Index(X, "braycurtis").query(Q, 60), table)


def test_nan_euclidean_is_scikit_learns():
    X, _ = draw("normal", 90, WIDTH)
    X[np.random.default_rng(0).random(X.shape) < 0.6] = np.nan
    table = nan_euclidean_distances(X[70:], X[:70])
    assert np.isnan(table).any()
    oracle.assert_nearest(*Index(X[:70], "nan_euclidean").query(X[70:], 70), table, atol=1e-10)


def test_variances_and_covariances_default_to_those_of_the_rows():
    X, Q = draw("unequal columns", 80, 4)
    table = oracle.distance_table(X, Q, "seuclidean", V=X.var(axis=0, ddof=1))
    oracle.assert_nearest(*Index(X, "seuclidean").query(Q, 9), table)
    x, q = X / X.std(axis=0), Q / X.std(axis=0)
    table = oracle.distance_table(x, q, "mahalanobis", VI=np.linalg.inv(np.cov(x.T)))
    oracle.assert_nearest(*Index(X, "mahalanobis").query(Q, 9), table)


@pytest.mark.parametrize("kind", ["singular", "indefinite", "zero diagonal", "asymmetric"])
def test_mahalanobis_takes_any_matrix(kind):
    X, Q = draw("normal", 60, WIDTH)
    VI = {
        "singular": X[:4].T @ X[:4],
        "indefinite": COVARIANCE - 0.8 * np.eye(WIDTH),
        "zero diagonal": 1 - np.eye(WIDTH),
        "asymmetric": np.triu(COVARIANCE),
    }[kind]
    table = oracle.distance_table(X, Q[:16], "mahalanobis", VI=VI)
    oracle.assert_nearest(*build(X, "auto", "mahalanobis", VI=VI).query(Q[:16], 60), table, rtol=1e-9)


def test_mahalanobis_refuses_a_column_that_follows_from_the_others():
    for seed in range(20):
        X, _ = draw("normal", 3000, 6, seed=seed)
        with pytest.raises(ValueError, match="no inverse"):
            Index(np.column_stack([X @ X[0], X]), "mahalanobis")


def test_mahalanobis_has_the_same_bits_on_any_number_of_blas_threads():
    code = """
        import numpy as np, nearkin
        X = np.random.default_rng(0).normal(size=(700, 300))
        matrix = X[:300] + X[:300].T
        definite = matrix + 99 * np.eye(300)
        for given in ({}, {"V": definite}, {"VI": definite}, {"VI": matrix}):
            index = nearkin.Index(X, "mahalanobis", metric_params=given, backend="exhaustive")
            print(index.query(X[:2] / 2, 20)[0].tolist())
    """
    one, two = (run_python(code, OMP_NUM_THREADS=count, OPENBLAS_NUM_THREADS=count)[0] for count in (1, 2))
    assert one == two


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_function_gets_its_keywords(form):
    def scaled(a, b, by):
        return by * abs(a - b).sum()

    X, Q = draw("normal", 12, 3)
    table = 2 * oracle.distance_table(X, Q[:3], "manhattan")
    for metric, parameters in [(scaled, {"by": 2}), ("pyfunc", {"func": scaled, "by": 2})]:
        oracle.assert_nearest(*Index(form(X), metric, metric_params=parameters).query(Q[:3], 4), table)


def test_a_function_may_return_negative_distances():
    X, Q = draw("normal", 30, 3)
    oracle.assert_nearest(*Index(X, lambda a, b: -a @ b).query(Q[:4], 20), -Q[:4] @ X.T)


def test_a_function_cannot_change_the_index():
    def careless(a, b):
        b *= 0
        return 1.0

    index = Index(np.ones((3, 2)), careless)
    index.query(None, 1)
    assert index.data.all()


def test_precomputed_distances_give_the_same_neighbours():
    X, Q = (table.round() for table in draw("grid", 90, 3))
    index, direct = Index(oracle.distance_table(X, X), "precomputed"), Index(X)
    assert_same(index.nearest(None, 5), direct.nearest(None, 5))
    assert_same(index.within(oracle.distance_table(X, Q[:30]), 1), direct.within(Q[:30], 1))


def test_a_precomputed_graph_has_only_its_stored_entries():
    values, columns, starts = [3.0, 0, 0, 2, 2, 1], [2, 0, 1, 2, 0, 0], [0, 3, 5, 6]
    index = Index(sparse.csr_array((values, columns, starts)), "precomputed")
    assert [rows.tolist() for rows in index.query_radius(None, 9)[1]] == [[1, 2], [0, 2], [0]]
    with pytest.raises(ValueError, match="some samples have only 1"):
        index.query(None, 2)


def test_type_checkers_know_every_name_and_no_other():
    assert sorted(get_args(MetricName)) == sorted(METRICS)
