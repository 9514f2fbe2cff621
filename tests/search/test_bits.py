"""Rows stored as bits, and sparse rows under the boolean metrics and correlation."""

import pickle
import tracemalloc

import numpy as np
import oracle
import pytest
from engine import KINDS, assert_agree, build, draw
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index


def bits(rows, columns, seed=0):
    """Rows of any density, from none to all, with copies."""
    rng = np.random.default_rng([seed, rows, columns])
    table = rng.random((rows, columns)) < rng.choice([0, 0.05, 0.5, 0.5, 1], (rows, 1))
    return table[rng.integers(rows, size=rows)]


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize(
    ("rows", "columns"), [(1, 8), (16, 40), (17, 992), (700, 1000), (2500, 64), (99, 4104)]
)
def test_bits_give_the_oracles_answer(metric, rows, columns):
    X, Q, k = bits(rows, columns), bits(30, columns, seed=1), min(rows, 12)
    table, where = oracle.distance_table(X, Q, metric), np.arange(rows) % 3 != 1
    packed = Index(np.packbits(X, axis=1), metric, packed=True)
    assert packed.backend == "bits"
    for index, queries in ((Index(X, metric), Q), (packed, np.packbits(Q, axis=1))):
        oracle.assert_nearest(*index.query(queries, k), table)
        distances = index.query(queries, rows)[0]
        exact = np.take_along_axis(distances, index.query(queries, rows)[1].argsort(), axis=1)
        radius = distances[:, rows // 2]
        assert_array_equal(index.query(queries, k), oracle.nearest(exact, k))
        assert_array_equal(index.within(queries, radius).rows, oracle.within(exact, radius)[1])
        found = index.query(queries, k, where=where, radius=radius)
        assert_array_equal(found, oracle.padded(np.where(where, exact, np.nan), k, radius))


@pytest.mark.parametrize("metric", ["tanimoto", "yule", "russellrao"])
def test_bits_and_sparse_rows_give_the_bits_of_the_formula(metric):
    X, Q = bits(300, 77) * np.arange(1.0, 78), bits(30, 77, seed=1) * -0.5
    reference = build(X, "exhaustive", metric)
    for index in (Index(X, metric), Index(sparse.csr_array(X), metric)):
        assert_agree(index, reference, Q)
        assert_agree(index, reference, None)
    assert_array_equal(Index(X, metric).data, X)


@pytest.mark.parametrize("k", [1, 4, 150])
def test_many_rows_that_tie_or_come_ever_nearer(k):
    rng = np.random.default_rng(k)
    Q = rng.random((9, 300)) < 0.5
    for flipped in (np.full(3000, 0.005), np.linspace(0.9, 0, 3000)):
        X = Q[0] ^ (rng.random((3000, 300)) < flipped[:, None])
        assert_agree(Index(X, "jaccard"), build(X, "exhaustive", "jaccard"), Q, ks=[k])


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [("euclidean", {}), ("manhattan", {}), ("minkowski", {"p": 3})],
)
@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_zeros_and_ones_are_searched_as_bits_under_plain_norms(dtype, metric, parameters):
    X, Q = bits(6000, 45).astype(dtype), bits(40, 45, seed=1)
    index, reference = build(X, "auto", metric, **parameters), build(X, "exhaustive", metric, **parameters)
    assert index.backend == "bits"
    assert_array_equal(index.data, X)
    X[:] = 0
    assert_agree(index, reference, Q)
    assert_array_equal(index.query(None, 3), reference.query(None, 3))


def test_queries_with_other_values_get_an_index_of_the_zeros_and_ones():
    X, Q = bits(6000, 45), bits(40, 45, seed=1) * np.resize([1, 1, 0.5], 45)
    assert_agree(Index(X), build(X, "exhaustive"), Q)


@pytest.mark.parametrize("value", [2, 0.5, -1])
def test_one_other_value_keeps_rows_from_being_bits(value):
    X = bits(6000, 45).astype(float)
    X[-1, -1] = value
    assert_agree(Index(X), build(X, "exhaustive"), X[-9:].clip(0, 1).round())


def test_hamming_queries_may_hold_other_values():
    X, Q = bits(300, 77), bits(30, 77, seed=1) * np.resize([1, 1, 0.5], 77)
    assert Index(X, "hamming").backend == "bits"
    assert_agree(Index(X, "hamming"), build(X, "exhaustive", "hamming"), Q)


def test_bits_are_stored_as_bits_and_come_back_as_they_were():
    X = bits(4000, 1001)
    tracemalloc.start()
    index = Index(X, "jaccard", n_jobs=1)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < X.size / 7
    assert_array_equal(index.data, X)
    packed = pickle.loads(pickle.dumps(Index(np.packbits(X, axis=1), "jaccard", packed=True)))
    assert_array_equal(packed.data, np.packbits(X, axis=1))
    few = np.arange(len(X)) % 400 == 0
    assert_array_equal(packed.query(None, 3, where=few), index.query(None, 3, where=few))


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_correlation_gives_the_bits_of_dense_rows(kind):
    X, Q = draw(kind, 250, 11)
    assert_agree(build(X, "sparse", "correlation"), build(X, "exhaustive", "correlation"), Q, ks=(1, 10, 250))


def test_what_cannot_be_packed_is_refused():
    octets = np.ones((3, 2), np.uint8)
    with pytest.raises(ValueError, match="boolean metric, not 'cosine'"):
        Index(octets, "cosine", packed=True)
    with pytest.raises(ValueError, match=r"must be uint8, as numpy.packbits gives them, not bool"):
        Index(octets, "hamming", packed=True).query(np.ones((1, 16), bool), 1)
    with pytest.raises(ValueError, match="backend cannot be 'tree'"):
        Index(octets, "hamming", packed=True, backend="tree")
