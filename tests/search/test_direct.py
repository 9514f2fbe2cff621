"""Searches without an index: `knn`, and batches for which none pays."""

import numpy as np
import oracle
import pytest
from engine import KINDS, assert_agree, assert_same, build, draw
from scipy import sparse

from nearkin import Index, knn
from nearkin.search.backends import closest, direct
from nearkin.search.backends.direct import Direct


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "inner_product"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hard_tables(dtype, metric):
    """A k search goes through buckets. A radius, and a query that overflows, are streamed."""
    for number, kind in enumerate(KINDS):
        X, Q = draw(kind, *[(1100, 3), (333, 21), (70, 520)][number % 3], dtype)
        assert_agree(build(X, "direct", metric), build(X, "exhaustive", metric), Q, ks=[1, 10, 40])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("scale", [1e-170, 1e-22, 1e-15, 1e17, 1e19, 1e170])
def test_values_at_the_edges_of_float32(scale, metric):
    X, Q = draw("normal", 300, 9)
    for rows in (X * scale, X * np.resize([1, 1, scale], (300, 1))):
        queries = np.vstack([Q[:32], Q[:32] * scale])
        assert_agree(build(rows, "direct", metric), build(rows, "exhaustive", metric), queries)


@pytest.mark.parametrize("width", [2, 64, 3000])
def test_rows_that_differ_by_less_than_float32_resolves(width):
    """All lie almost equally far from queries that are far from the centre, so the error bound decides."""
    rng = np.random.default_rng(width)
    for gap in np.logspace(-8, -2, 7):
        spot = rng.uniform(1, 2, width)
        X = spot + rng.normal(size=(90, width)) * gap
        X[[0, 45, -1]] = 0
        Q = spot + rng.normal(size=(32, width)) * np.logspace(-8, 0, 32)[:, None]
        assert_agree(build(X, "direct"), build(X, "exhaustive"), Q, ks=[1, 5])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "seuclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tight_clusters_are_told_apart_by_differences(dtype, metric):
    """The gaps run from those that products resolve to those that differences do not."""
    rng = np.random.default_rng(0)
    for gap in np.logspace(-9, -2, 8):
        table = (
            rng.normal(size=(3, 9))[rng.integers(3, size=1300)] + rng.normal(size=(1300, 9)) * gap
        ).astype(dtype)
        X, Q = table[:1100], table[1100:]
        assert_agree(build(X, "direct", metric), build(X, "exhaustive", metric), Q, ks=[1, 3])


@pytest.mark.parametrize("rows", [1, 2, 191, 193, 1000])
def test_the_one_nearest_among_few_rows_with_ties_and_copies(rows):
    rng = np.random.default_rng(rows)
    X, Q = rng.integers(5, size=(rows, 4)).astype(np.float32), rng.integers(10, size=(50_001, 4)) / 2
    table = oracle.distance_table(X, Q[-3000:], "sqeuclidean")
    distances, found = knn(X, Q, 1, metric="sqeuclidean")
    np.testing.assert_equal((distances[-3000:], found[-3000:]), oracle.nearest(table, 1))


def test_copies_among_few_rows_are_searched_once(monkeypatch):
    X = np.random.default_rng(0).integers(2, size=(2000, 3)).astype(float)
    laid_out, lay_out = [], closest.lay_out
    monkeypatch.setattr(
        closest, "lay_out", lambda rows, *rest: laid_out.append(len(rows)) or lay_out(rows, *rest)
    )
    np.testing.assert_equal(knn(X, X[:100], 1), oracle.nearest(oracle.distance_table(X, X[:100]), 1))
    assert laid_out == [8]


@pytest.mark.parametrize("kind", ["normal", "copies"])
def test_parts_of_the_rows_with_groups_masks_and_self_searches(kind, monkeypatch):
    monkeypatch.setattr(direct, "_PART_CELLS", 5000)
    X, Q = draw(kind, 3000, 12)
    rng, index, reference = np.random.default_rng(0), build(X, "direct"), build(X, "exhaustive")
    groups = {"groups": rng.integers(3, size=3000), "skip": np.arange(40) % 4 - 1}
    for request in (groups, {"where": rng.random(3000) < 0.02}, {"radius": 3.0}):
        assert_same(index.nearest(Q, 7, **request), reference.nearest(Q, 7, **request))
    assert_same(index.nearest(None, 3), reference.nearest(None, 3))
    assert_same(index.within(Q, 4.0), reference.within(Q, 4.0))


@pytest.mark.parametrize("rows", [2, 5, 33, 515, 4096])
def test_buckets_with_ties_and_rows_that_skip_themselves(rows, monkeypatch):
    monkeypatch.setattr(Direct, "_suits_buckets", lambda _, queries, request, capacity: capacity < 1000)
    X = np.random.default_rng(rows).integers(6, size=(rows, 4)).astype(float)
    index, reference = build(X, "direct"), build(X, "exhaustive")
    for k in {1, min(rows - 1, 9), min(rows - 1, 70)}:
        assert_same(index.nearest(None, k), reference.nearest(None, k))
        assert_same(index.nearest(X + 0.5, k + 1, radius=2.0), reference.nearest(X + 0.5, k + 1, radius=2.0))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("rows", "queries"), [(30, 3), (300, 2000), (50_000, 1), (50_000, 20), (5000, 900)])
def test_knn_agrees_with_the_oracle(rows, queries, metric):
    rng = np.random.default_rng(rows)
    X, Q = rng.normal(size=(rows, 12)), rng.normal(size=(queries, 12))
    X.flags.writeable = Q.flags.writeable = False
    oracle.assert_nearest(*knn(X, Q, 4, metric=metric), oracle.distance_table(X, Q, metric))


def test_knn_takes_what_an_index_takes():
    X = np.random.default_rng(0).integers(100, size=(20_000, 12))
    for rows in (X, X.astype(np.int8), X.astype(np.float16), np.asfortranarray(X), sparse.csr_array(X)):
        np.testing.assert_equal(knn(rows, X[:3].tolist(), 2), Index(X).query(X[:3], 2))
    np.testing.assert_equal(knn(X[:500], k=2), Index(X[:500]).query(k=2))
    assert knn(X, X[:0])[1].shape == (0, 10)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("queries", [0, 1, 20, 2000])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e305, r"1e\+305")])
def test_knn_refuses_a_bad_value_wherever_it_lies(value, name, queries, metric):
    X = np.random.default_rng(0).normal(size=(20_001, 12))
    for row in (0, 777, 20_000):
        bad = X.copy()
        bad[row, 11] = value
        with pytest.raises(ValueError, match=f"{name} at row {row}, column 11"):
            knn(bad, X[:queries], metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize(("rows", "columns", "queries"), [(700, 200, 100), (8000, 17, 2500), (9000, 20, 300)])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (1e305, r"1e\+305")])
def test_knn_refuses_a_bad_value_among_few_rows(value, name, rows, columns, queries, k, metric):
    """The rows lie on a line, which favours a tree."""
    X = draw("line", rows, columns)[0] + 1
    Q, X[5, 7] = X[:queries].copy(), value
    with pytest.raises(ValueError, match=f"{name} at row 5, column 7"):
        knn(X, Q, k, metric=metric)


def test_tied_queries_under_a_filter_go_to_an_index(monkeypatch):
    X = np.random.default_rng(0).integers(2, size=(30_000, 2)).repeat(4, axis=1) + 0.0
    Q, where = X[:60] + np.linspace(0, 0.1, 60)[:, None], np.arange(len(X)) % 20 == 0
    chosen, choose = [], Direct.for_retry
    monkeypatch.setattr(Direct, "for_retry", lambda *given: chosen.append(choose(*given)) or chosen[-1])
    index, reference = Index(X, backend="exhaustive"), build(X[where], "exhaustive")
    distances, rows = reference.query(Q, 5)
    np.testing.assert_equal(index.query(Q, 5, where=where), (distances, rows * 20))
    assert [backend.name for backend in chosen] == ["exhaustive", "tree"]


def test_a_small_table_is_indexed_only_for_single_queries():
    X, Q = draw("normal", 1000, 10)
    deferred = Index(X)._backend
    assert isinstance(deferred.for_batch(len(Q), 5), Direct) and "_index" not in vars(deferred)
    assert deferred.for_batch(20, 5) is deferred.settled()
    assert deferred.settled().name == "scan"  # which takes longer to start than measuring one query does
    assert deferred.for_batch(1, 5) is deferred.for_batch(2, 5)
    assert deferred.for_batch(1, 5).name == "exhaustive"


def test_a_long_batch_gets_a_tree_only_if_a_trial_favours_it():
    for kind, name in (("normal", "exhaustive"), ("line", "tree")):
        X = draw(kind, 8000, 12)[0]
        assert Index(X, usual_k=1)._backend.for_batch(8000, 1).name == name


def test_an_index_that_is_not_built_yet_keeps_its_own_rows():
    X, Q = draw("normal", 1000, 10)
    index, reference = Index(X), build(X, "exhaustive")
    X[:] = 0
    for queries in (Q, Q[:1]):
        assert_agree(index, reference, queries)
