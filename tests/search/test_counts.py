"""Counts and pairs within a radius are those of the radius search."""

import numpy as np
import oracle
import pytest
from engine import BACKENDS, KINDS, build, draw
from numpy.testing import assert_array_equal

from nearkin import Index


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", ["grid", "copies"])
def test_counts_and_pairs_are_the_oracles(backend, kind):
    X = (draw(kind, 600, 3)[0] * 2).round()
    index, table, where = build(X, backend), oracle.distance_table(X, X), np.arange(len(X)) % 9 == 0
    for radius in (0, 2, np.sqrt(8), np.inf):
        inside = table <= radius
        assert_array_equal(index.count(X, radius), inside.sum(axis=1))
        assert_array_equal(index.count(None, radius), inside.sum(axis=1) - 1)
        assert_array_equal(index.count(X[:70], radius, where=where), inside[:70, where].sum(axis=1))
        assert_array_equal(index.pairs(radius), np.argwhere(np.triu(inside, 1)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "dot"])
def test_the_tree_decides_rows_on_the_radius_as_the_formula_does(kind, metric):
    X, Q = draw(kind, 600, 3, np.float32)
    index, table = build(X, "tree", metric), build(X, "exhaustive", metric).query(Q, len(X))[0]
    on_a_row = np.nan_to_num(table[:, 200], nan=3)
    for radius in (on_a_row, np.nextafter(on_a_row, 0), np.full(len(Q), np.inf)):
        assert_array_equal(index.count(Q, radius), (table <= radius[:, None]).sum(axis=1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_the_tree_lists_each_pair_once(kind, metric):
    X = draw(kind, 600, 3)[0]
    reference = build(X, "exhaustive", metric)
    radius = np.nan_to_num(reference.query(X[:1], 40)[0][0, -1])
    assert_array_equal(build(X, "tree", metric).pairs(radius), reference.pairs(radius))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_single_query_with_more_rows_than_its_first_capacity(backend):
    X, Q = draw("normal", 6000, 3)
    index, table = build(X, backend), oracle.distance_table(X, Q[:1])[0]
    for radius in (0, 0.5, 100):
        expected = table.argsort()[: (table <= radius).sum()]
        assert_array_equal(index.query_radius(Q[:1], radius)[1][0], expected)
        assert_array_equal(index.within(Q[:1], radius).rows, expected)
        assert index.count(Q[:1], radius).tolist() == [len(expected)]


def test_no_queries_and_no_pairs():
    index = Index(np.eye(3))
    assert index.count(np.empty((0, 3)), 1).shape == (0,)
    assert index.pairs(1).shape == Index([[1.0]]).pairs(1).shape == (0, 2)
    with pytest.raises(ValueError, match="one radius for all rows"):
        index.pairs([1, 2, 3])
