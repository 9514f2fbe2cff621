"""`where`, `exclude` and `radius` give what the oracle gives for the rows that they leave."""

import numpy as np
import oracle
import pytest
from engine import BACKENDS, LARGE, build, draw
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index


def whole_numbers(kind, rows=LARGE, columns=6):
    """Rows and queries whose distances every formula gives exactly, with many ties."""
    table = (draw(kind, rows + 40, columns)[0] * 3).round()
    return table[:rows], table[rows:]


def assert_answer(found, table, k, radius=np.inf):
    assert_array_equal(found, oracle.padded(table, k, radius))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", ["normal", "copies", "mostly zeros"])
@pytest.mark.parametrize("share", [0, 0.003, 0.2, 0.9, 1])
def test_where(backend, kind, share):
    X, Q = whole_numbers(kind)
    where, index = np.random.default_rng(0).random(len(X)) < share, build(X, backend)
    table = np.where(where, oracle.distance_table(X, Q), np.nan)
    for k in (1, 10, 150):
        assert_answer(index.query(Q, k, where=where), table, k)
        assert_answer(index.query(Q[:1], k, where=where), table[:1], k)
    assert_answer(index.query(Q, 10, where=where, radius=5), table, 10, 5)
    assert_array_equal(np.concatenate(index.query_radius(Q, 5, where=where)[1]), oracle.within(table, 5)[1])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("share", [0.02, 0.95])
def test_where_with_a_search_of_the_rows_themselves_and_with_groups(backend, share):
    X, _ = whole_numbers("normal", 900)
    where, index = np.random.default_rng(0).random(len(X)) < share, build(X, backend)
    table = np.where(where, oracle.distance_table(X, X), np.nan)
    assert_answer(index.query(None, 5, where=where), np.where(np.eye(len(X)), np.nan, table), 5)
    groups = np.arange(len(X)) % 3
    found = index.nearest(None, 5, groups=groups, where=where).table()
    assert_answer(found, np.where(groups[:, None] == groups, np.nan, table), 5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_exclude_the_nearest_rows_and_others(backend):
    X, Q = whole_numbers("normal")
    rng, table, index = np.random.default_rng(0), oracle.distance_table(X, Q), build(X, backend)
    depths = np.resize([0, 3, 40, 700, len(X) - 2, len(X)], len(Q))
    barred = (table.argsort(axis=1).argsort(axis=1) < depths[:, None]) | (rng.random(table.shape) < 0.01)
    lists = [rng.permutation(np.flatnonzero(row).repeat(2)).tolist() for row in barred]
    for exclude in (sparse.csr_matrix(barred), sparse.coo_array(barred * 4.5), lists, map(set, lists)):
        assert_answer(index.query(Q, 10, exclude=exclude), np.where(barred, np.nan, table), 10)
    where, radius = rng.random(len(X)) < 0.5, rng.uniform(3, 12, len(Q))
    found = index.query(Q, 10, where=where, exclude=lists, radius=radius)
    assert_answer(found, np.where(barred | ~where, np.nan, table), 10, radius)


def test_filters_on_parallel_rows():
    X, Q = draw("parallel", 3000, 6)
    where = np.arange(len(X)) % 5 > 0
    distances, rows = Index(X[where], "cosine", backend="exhaustive").query(Q, 10)
    assert_array_equal(Index(X, "cosine").query(Q, 10, where=where), (distances, np.flatnonzero(where)[rows]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_filters_on_precomputed_distances(form):
    table, where = np.random.default_rng(0).uniform(1, 2, (30, 30)), np.arange(30) < 4
    found = Index(form(table), "precomputed").query(form(table[:2]), 5, where=where, exclude=[[1], []])
    table[0, 1] = table[:, 4:] = np.nan
    assert_answer(found, table[:2], 5)


def test_a_function_is_called_only_for_the_rows_that_are_kept():
    seen = []
    index = Index(np.arange(500.0)[:, None], lambda q, x: seen.append(x[0]) or abs(q - x)[0])
    assert index.query([[0]], 2, where=np.arange(500) > 496)[1].tolist() == [[497, 498]]
    assert seen == [497, 498, 499]


def test_undefined_distances_come_before_the_padding():
    index = Index([[1, 1, 1], [1, 2, 3], [3, 2, 1]], "correlation")
    assert_array_equal(index.query([[1, 2, 3]], 3, exclude=[[2]]), ([[0, np.nan, np.inf]], [[1, 0, 3]]))


def test_an_answer_can_be_excluded_to_get_the_next_page():
    index, Q = Index(np.arange(5.0)[:, None]), [[0], [9]]
    first = index.query(Q, 2, radius=[9, 0])[1]
    assert index.query(Q, 2, exclude=first)[1].tolist() == [[2, 3], [4, 3]]
    assert index.query(Q[:1], 2, exclude=sparse.csr_array(np.eye(5))[0])[1].tolist() == [[1, 2]]


def test_no_queries():
    index = Index(np.eye(3))
    assert index.query(np.empty((0, 3)), 2, where=[True, False, True], exclude=[])[1].shape == (0, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": [0, 2]}, "True or False for each row"),
        ({"where": np.ones((2, 3), bool)}, "each of the 3 rows, got shape"),
        ({"exclude": [0, 1]}, "a list for each query"),
        ({"exclude": [[0]]}, "1 lists, but there are 2 queries"),
        ({"exclude": [[0], [4]]}, "lists row 4, but the index has rows 0 to 2"),
        ({"exclude": np.ones((2, 3), bool)}, "must list row numbers"),
        ({"exclude": sparse.eye_array(3)}, r"must have shape \(2, 3\)"),
    ],
)
def test_a_bad_filter_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Index(np.eye(3)).query(np.eye(3)[:2], 1, **options)


def test_progress_counts_up_to_all_the_queries():
    X, _ = draw("normal", 20_000, 3)
    calls, index = [], Index(X)
    assert_array_equal(index.query(X, 3, progress=lambda *call: calls.append(call)), index.query(X, 3))
    assert len(calls) > 2
    assert calls == sorted(set(calls))
    assert calls[-1] == (len(X), len(X))
