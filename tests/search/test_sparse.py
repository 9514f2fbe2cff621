"""Sparse rows give the very bits of their dense forms."""

import pickle

import numpy as np
import pytest
from engine import KINDS, assert_agree, assert_same, build, draw
from scipy import sparse

from nearkin import Index

metrics = pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine"])


def documents(rows, columns):
    """A few words are in most rows and most are in few; some rows are empty."""
    rng = np.random.default_rng(0)
    present = rng.random((rows, columns)) < 0.5 / np.arange(1, columns + 1)
    return present * rng.normal(size=present.shape)


@metrics
@pytest.mark.parametrize("kind", KINDS)
def test_hard_tables(kind, metric):
    X, Q = draw(kind, 500, 19)
    assert_agree(build(X, "sparse", metric), build(X, "exhaustive", metric), sparse.csr_array(Q))


@metrics
@pytest.mark.parametrize("columns", [64, 203])
@pytest.mark.parametrize("values", [np.asarray, np.sign, np.abs])
def test_rows_that_share_few_columns(values, columns, metric):
    X = values(documents(400, columns))
    index, reference = build(X, "sparse", metric, n_jobs=3), build(X, "exhaustive", metric)
    assert_agree(index, reference, X[:50, ::-1], ks=(1, 30, 400))
    assert_agree(index, reference, None, ks=[5])


@metrics
@pytest.mark.parametrize(
    "values", [np.asarray, np.sign, lambda X: X**15], ids=["normal", "signs", "any size"]
)
def test_queries_that_meet_few_rows(values, metric):
    """Some have fewer than k rows in common, so the smallest strangers make up the number."""
    rng = np.random.default_rng(0)
    X = values((rng.random((1500, 600)) < rng.uniform(0, 0.008, (1500, 1))) * rng.normal(size=(1500, 600)))
    X[700] *= 1e40
    index, reference = build(X, "sparse", metric), build(X, "exhaustive", metric)
    assert_agree(index, reference, np.vstack([X[690:710], X[:100, ::-1]]), ks=(1, 4, 30, 60))
    for groups in (None, np.arange(1500) // 20):
        assert_same(index.nearest(None, 3, groups=groups), reference.nearest(None, 3, groups=groups))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [400, 407])
def test_cosine_of_long_rows(columns, dtype):
    """Among them are empty, parallel, nearly parallel and tiny rows, which need the whole formula."""
    rng = np.random.default_rng(0)
    X = (rng.random((200, columns)) < rng.random((200, 1))) * rng.lognormal(size=(200, columns))
    X[1], X[2], X[3], X[4], X[5] = 0, 3 * X[0], X[0] + 1e-4, -X[0], X[6] * np.finfo(dtype).tiny ** 0.5
    X = X.astype(dtype)
    index, reference = build(X, "sparse", "cosine"), build(X, "exhaustive", "cosine")
    assert_agree(index, reference, X[:30], ks=(3, 200))


def test_postings_that_several_threads_build():
    X = documents(40_000, 60)
    X[:, :4] += 1
    assert_agree(build(X, "sparse", n_jobs=3), build(X, "exhaustive"), X[::4000] + 0.1)


@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_rows_that_share_no_column_tie_at_any_magnitude(factor):
    X = documents(200, 64) * factor
    assert_agree(build(X, "sparse", "cosine"), build(X, "exhaustive", "cosine"), X[:50, ::-1])


@pytest.mark.parametrize("dtype", [np.float32, np.longdouble, np.int64, np.uint8, np.bool_])
def test_types(dtype):
    X = np.abs(documents(100, 30) * 50).astype(dtype)
    assert_agree(build(X, "sparse"), build(X, "exhaustive"), None)


@pytest.mark.parametrize(
    "form", ["csr_matrix", "csc_array", "coo_array", "lil_matrix", "dok_array", "bsr_array"]
)
def test_formats(form):
    X, convert = documents(60, 12), getattr(sparse, form)
    assert_agree(Index(convert(X)), Index(X), convert(X[:9]))


def test_a_column_number_beyond_the_table_is_refused():
    broken = sparse.csr_array((np.ones(2), np.array([0, 99]), np.array([0, 1, 2])), shape=(2, 3))
    for use in (Index, lambda Q: Index(sparse.eye_array(3)).query(Q, 1)):
        with pytest.raises(ValueError, match="must be < 3"):
            use(broken)


def test_unsorted_repeated_and_zero_entries_are_left_as_they_were():
    values, columns = [1.0, 2, 3, 0, 4, -4, 5], [2, 0, 2, 1, 1, 1, 0]
    X = sparse.csr_array((np.array(values), np.array(columns), [0, 3, 4, 7]))
    dense = [[2, 0, 4], [0, 0, 0], [5, 0, 0]]
    assert_same(Index(X, "cosine").nearest(X, 3), Index(dense, "cosine").nearest(dense, 3))
    assert (X.data.tolist(), X.indices.tolist()) == (values, columns)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int8, np.float32, np.float64])
def test_duplicate_entries_add_up_as_in_the_dense_form(dtype, form):
    rng = np.random.default_rng(0)
    entries = (rng.uniform(1, 120, 480).astype(dtype), rng.integers(12, size=480), np.arange(13) * 40)
    X = sparse.csc_array(entries) if form == "csc" else sparse.csr_array(entries).asformat(form)
    dense = X.toarray()
    for index in (Index(X), Index(dense)):
        assert_same(index.nearest(X, 12), Index(dense).nearest(dense, 12))
    assert X.nnz == 480


@metrics
@pytest.mark.parametrize(
    "values", [[1], [0.1], [1, -1], [1, 2, 3], [0.3, 0.7], [1, 1 + 1e-9], [2000]], ids=str
)
@pytest.mark.parametrize(("entries", "columns"), [(1, 5), (1, 700), (2, 12), (2, 900), (6, 2000)])
def test_copies_and_ties_go_to_the_lower_row(entries, columns, values, metric):
    rng, X = np.random.default_rng(0), np.zeros((1000, columns))
    for _ in range(entries):
        X[range(1000), rng.integers(columns, size=1000)] = rng.choice(values, 1000) * (
            rng.random(1000) < 0.99
        )
    index, reference = build(X, "sparse", metric), build(X, "exhaustive", metric)
    assert_agree(index, reference, np.vstack([X[-20:], X[:20, ::-1]]), ks=(1, 7, 150))
    for Q in (X[:9] * 1e9, X[:9] + 1e-9 * X[9:18]):
        assert_agree(index, reference, Q, ks=[7])
    skips = {"groups": np.arange(1000) // 200, "skip": np.arange(40) % 5}
    assert_same(index.nearest(X[:40], 4, **skips), reference.nearest(X[:40], 4, **skips))


@metrics
@pytest.mark.parametrize("levels", [(3, 700), (2, 2, 5, 9, 40), (300, 300, 300)], ids=str)
def test_one_hot_rows(levels, metric):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(count)[rng.integers(count, size=1000)] for count in levels])
    Q = np.vstack([X[:30], X[:30, ::-1], X[:30] * X[30:60], np.maximum(X[:30], X[30:60])])
    assert_agree(build(X, "sparse", metric), build(X, "exhaustive", metric), Q, ks=(1, 7, 150))


def test_an_older_pickle_builds_its_postings_again():
    X = documents(100, 30)
    index = build(X, "sparse")
    vars(index._backend).clear()
    vars(index._backend).update(data=sparse.csr_array(X), metric=index._metric)
    assert_agree(pickle.loads(pickle.dumps(index)), build(X, "exhaustive"), X[:9])


@pytest.mark.parametrize("backend", ["tree", "scan"])
def test_sparse_queries_of_a_dense_index(backend):
    X = documents(1700, 24)
    index = build(X, backend)
    assert_same(index.nearest(sparse.csr_array(X[:300]), 3), index.nearest(X[:300], 3))


def test_a_table_too_large_to_be_dense():
    rows = 100_000
    X = sparse.csr_array((np.arange(1.0, rows + 1), 20 * np.arange(rows), np.arange(rows + 1)))
    distances, found = Index(X, "manhattan").query(X[[rows - 1]], 3)
    assert found.tolist() == [[rows - 1, 0, 1]]
    assert distances.tolist() == [[0, rows + 1, rows + 2]]
