"""Tables full of ties take little work: a search measures few more pairs than it returns."""

import numpy as np
import oracle
import pytest
from engine import BACKENDS, assert_agree, assert_same, build
from scipy import sparse

from nearkin import Index
from nearkin.search.backends.base import Backend
from nearkin.search.backends.exhaustive import Exhaustive
from nearkin.search.backends.inverted import Inverted

ROWS, K = 3000, 5


@pytest.fixture
def check_self_search(monkeypatch):
    """Checks the pairs that a self-search measures, and some of its answers."""
    pairs = []

    def count(owner, name):
        method = getattr(owner, name)

        def counted(*arguments):
            distances = method(*arguments)
            pairs.append(distances.size)
            return distances

        monkeypatch.setattr(owner, name, counted)

    count(Backend, "_measure")
    count(Inverted, "_measure")
    count(Exhaustive, "_table")

    def check(X, metric, backend="auto", **parameters):
        index = Index(X, metric, metric_params=parameters, backend=backend)
        pairs.clear()
        distances, rows = index.query(None, K)
        assert 0 < sum(pairs) < 10 * K * ROWS
        dense, some = X.toarray() if sparse.issparse(X) else X, np.arange(0, ROWS, 150)
        expected = build(dense, "exhaustive", metric, **parameters).nearest(dense[some], K, skip=some)
        assert np.array_equal((distances[some], rows[some]), expected.table())

    return check


def one_hot(*levels):
    rng = np.random.default_rng(0)
    return sparse.hstack([sparse.eye_array(n, format="csr")[rng.integers(n, size=ROWS)] for n in levels])


def multiples(columns, directions=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(directions, columns)).repeat(ROWS // directions, 0) * rng.uniform(1, 9, (ROWS, 1))


SPARSE = {
    "few levels": one_hot(5),
    "many levels": one_hot(1000),
    "all distinct": sparse.eye_array(ROWS),
    "scaled": sparse.diags_array(0.3 + np.arange(ROWS) % 3),
    "several columns": one_hot(2, 3, 4),
    "identical": sparse.csr_array(np.full((ROWS, 6), 0.3)),
    "empty": sparse.csr_array((ROWS, 6)),
}


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("name", SPARSE)
def test_sparse_ties(name, metric, check_self_search):
    check_self_search(SPARSE[name], metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_distinct_sparse_rows_that_share_a_column(metric, check_self_search):
    check_self_search(sparse.hstack([sparse.eye_array(ROWS), one_hot(3)]), metric)


@pytest.mark.parametrize("columns", [1, 3, 40])
def test_parallel_rows(columns, check_self_search):
    check_self_search(multiples(columns), "cosine")
    check_self_search(sparse.csr_array(multiples(columns)), "cosine")
    check_self_search(multiples(columns).astype(np.float32), "cosine")
    check_self_search(multiples(columns + 1) + np.arange(ROWS)[:, None] % 7, "correlation")


@pytest.mark.parametrize("backend", BACKENDS)
def test_parallel_rows_are_at_zero_and_others_are_not(backend):
    X = np.vstack([[[1, 1e-20, 0], [1, 2e-20, 0]], multiples(3)[::3]])
    index, reference = build(X, backend, "cosine"), build(X, "exhaustive", "cosine")
    distances, rows = index.query(X[[-1] * 9] * 0.7, 3)
    assert (distances.max(), rows[0].tolist()) == (0, [669, 670, 671])
    oracle.assert_nearest(*index.query(X[:2], 2), oracle.distance_table(X, X[:2], "cosine"))
    assert_agree(index, reference, np.vstack([X[::50], X[::50] + 1e-9, [[0, 0, 0]]]), ks=(1, 334, 400))
    groups = np.arange(len(X)) // 332
    assert_same(index.nearest(None, 9, groups=groups), reference.nearest(None, 9, groups=groups))


@pytest.mark.parametrize(("columns", "backend"), [(3, "tree"), (30, "scan")])
@pytest.mark.parametrize("cell", [1e20, 1e200])
def test_one_huge_cell(cell, columns, backend, check_self_search):
    X = np.random.default_rng(0).normal(size=(ROWS, columns))
    X[150, 0], weights = cell, np.linspace(1, 2, columns)
    check_self_search(X, "seuclidean", backend, V=weights)
    check_self_search(X, "minkowski", backend, p=1, w=weights)
    check_self_search(X, "mahalanobis", backend, V=np.diag(weights) + 0.5)


def test_only_queries_that_come_in_no_order_are_sorted():
    rng = np.random.default_rng(0)
    X, track = rng.random((20_000, 2)), np.linspace([0, 1], [1, 0], 20_000)
    index, turns = Index(X), rng.permutation(len(track))
    orders = [index._backend.visiting_order(Q, slice(0, len(Q)), 1) for Q in (track, track[turns])]
    assert [(np.diff(order) == 1).all() for order in orders] == [True, False]
    np.testing.assert_array_equal(index.query(track, 3)[1][turns], index.query(track[turns], 3)[1])
