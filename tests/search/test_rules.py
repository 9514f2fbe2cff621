"""The rules of every answer, on every back end. Whole numbers make the oracle's distances exact."""

import pickle
import sys
import weakref

import numpy as np
import oracle
import pytest
from engine import BACKENDS, DENSE_BACKENDS, LARGE, assert_same, build, draw
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index
from nearkin.search import Neighbors

X, Q = (table.round() for table in draw("grid", LARGE, 4))
Q = Q[:34]
TABLE = oracle.distance_table(X, Q)
GROUPS = np.arange(LARGE) % 7


@pytest.fixture(scope="module", params=BACKENDS)
def index(request):
    return build(X, request.param)


def assert_found(found, table, radius=np.inf, k=None):
    distances, rows, counts = oracle.within(table, radius, k)
    assert_array_equal(found.counts, counts)
    assert_array_equal(found.rows, rows)
    assert_array_equal(found.distances, distances)


@pytest.mark.parametrize("backend", BACKENDS)
def test_distances_are_summed_in_the_stated_order(backend):
    """Eight partial sums, joined pairwise, then the remaining columns: the same bits on any CPU."""
    rows, queries = draw("normal", 50, 27)
    squares = (queries[:, None] - rows) ** 2
    parts = squares[..., :8] + squares[..., 8:16] + squares[..., 16:24]
    while parts.shape[-1] > 1:
        parts = parts[..., ::2] + parts[..., 1::2]
    table = np.sqrt(parts[..., 0] + squares[..., 24] + squares[..., 25] + squares[..., 26])
    assert_found(build(rows, backend).nearest(queries, 50), table)


@pytest.mark.parametrize("k", [1, 2, 17, 100])
def test_nearer_first_then_by_row_number(index, k):
    assert_found(index.nearest(Q, k), TABLE, k=k)


@pytest.mark.parametrize("size", [1, 5])
def test_batches_change_nothing(index, size):
    batches = [index.nearest(Q[start : start + size], 9) for start in range(0, len(Q), size)]
    assert_found(Neighbors.concatenate(batches), TABLE, k=9)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("groups", [None, GROUPS[:400]], ids=["rows", "groups"])
def test_self_search_leaves_out_the_row_or_its_group(backend, groups):
    rows, own = X[:400, :2], np.arange(400) if groups is None else groups
    table = np.where(own[:, None] == own, np.nan, oracle.distance_table(rows, rows))
    index = build(rows, backend)
    assert_found(index.nearest(None, 60, groups=groups), table, k=60)
    assert_found(index.within(None, 0, groups=groups), table, 0)


def test_each_query_skips_its_own_group(index):
    skip = np.arange(len(Q)) % 8 - 1
    table = np.where(skip[:, None] == GROUPS, np.nan, TABLE)
    assert_found(index.nearest(Q, 30, groups=GROUPS, skip=skip), table, k=30)
    assert_found(index.within(Q, 1, groups=GROUPS, skip=skip), table, 1)


def test_a_mask_hides_nearly_every_row(index):
    hidden = np.arange(LARGE) % 400 != 399
    assert_found(index.nearest(Q, 4, groups=hidden, skip=1), np.where(hidden, np.nan, TABLE), k=4)


@pytest.mark.parametrize("radius", [0, np.sqrt(3), np.nextafter(np.sqrt(3), 0), np.inf, TABLE[:, 0]])
def test_a_radius_is_inclusive(index, radius):
    assert_found(index.within(Q, radius), TABLE, radius)
    assert_found(index.nearest(Q, 25, radius=radius), TABLE, radius, k=25)


def test_query_radius_gives_one_array_for_each_query(index):
    distances, rows = index.query_radius(Q, 1)
    assert [set(some) for some in rows] == [set(np.flatnonzero(row <= 1)) for row in TABLE]
    for row, some, their_distances in zip(TABLE, rows, distances, strict=True):
        assert_array_equal(their_distances, row[some])


def test_blocks_of_a_radius_search_join_to_the_whole(index, monkeypatch):
    monkeypatch.setattr("nearkin.search.execution.radius._SPAN_NEIGHBORS", 2**13)
    blocks = list(index.within_blocks(X[:600], 1))
    assert len(blocks) > 1
    assert_found(Neighbors.concatenate(blocks), oracle.distance_table(X, X[:600]), 1)


@pytest.mark.parametrize("backend", DENSE_BACKENDS)
def test_undefined_distances_come_last_and_lie_in_no_radius(backend):
    rows, queries = draw("normal", 300, 5)
    rows[::3] = 0.1
    index = build(rows, backend, "correlation")
    distances, found = index.query([queries[0], [7] * 5], 203)
    assert np.isnan(distances).sum(axis=1).tolist() == [3, 203]
    assert found[0, 200:].tolist() == [0, 3, 6]
    assert found[1].tolist() == list(range(203))
    assert index.within([queries[0], [7] * 5], np.inf).counts.tolist() == [200, 0]


@pytest.mark.parametrize("backend", DENSE_BACKENDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("columns", "dtype"), [(4, np.float64), (70, np.float32), (70, np.uint8)])
def test_an_index_owns_its_rows(backend, metric, order, columns, dtype):
    rows = np.random.default_rng(0).integers(200, size=(LARGE, columns)).astype(dtype)
    borrowed = rows.copy(order)
    index = build(borrowed, backend, metric)
    before = index.nearest(rows[:9], 5)
    borrowed[:] = borrowed[::-1] + 1
    assert_same(index.nearest(rows[:9], 5), before)
    assert_array_equal(index.data, rows)
    with pytest.raises(ValueError, match="read-only"):
        index.data[0, 0] = 1


def test_an_index_owns_its_sparse_rows():
    borrowed = sparse.csr_array(X)
    index = Index(borrowed)
    borrowed.data[:] = index.data.data[:] = 1
    assert_found(index.nearest(Q, 5), TABLE, k=5)


def test_an_index_owns_its_parameters():
    weights = np.ones(4)
    index = build(X, "exhaustive", "minkowski", w=weights)
    weights[0] = 9
    assert_found(index.nearest(Q, 5), TABLE, k=5)


def test_results_belong_to_the_caller(index):
    for count in (1, len(Q)):
        for array in index.query(Q[:count], 5):
            array[:] = -1
        assert_found(index.nearest(Q[:count], 5), TABLE[:count], k=5)


def test_an_index_pickles_and_searching_does_not_change_it(index):
    saved = pickle.dumps(index)
    index.query(None, 3)
    assert pickle.dumps(index) == saved
    copy = pickle.loads(saved)
    assert (copy.backend, copy.shape, copy.metric) == (index.backend, X.shape, "euclidean")
    assert_found(copy.nearest(Q, 5), TABLE, k=5)


@pytest.mark.parametrize(
    ("shape", "expected"), [((50, 3), "exhaustive"), ((20_000, 3), "tree"), ((20_000, 64), "scan")]
)
def test_the_planner_chooses_from_the_data(shape, expected):
    assert Index(draw("normal", *shape)[0]).backend == expected


def test_the_arrays_of_a_radius_search_are_ordinary_and_go_with_their_last_reference(index):
    nothing = np.full((3, Q.shape[1]), 1e6)
    distances = index.query_radius(np.vstack([Q, nothing]), 2)[0]
    one, expected = distances[0], distances[0].copy()
    owner = weakref.ref(one.base)
    assert len(one)
    assert one.flags.carray
    assert [len(none) for none in distances[-3:]] == [0, 0, 0]
    del distances
    assert np.array_equal(pickle.loads(pickle.dumps(one)), expected)
    del one, expected
    assert owner() is None


def test_split_counts_references_as_slicing_does():
    values = np.zeros(50, np.dtype([("own", "f8")]))
    before = np.array([sys.getrefcount(values), sys.getrefcount(values.dtype)])
    pieces = Neighbors(values, values, np.arange(51)).split(values)
    assert (np.array([sys.getrefcount(values), sys.getrefcount(values.dtype)]) - before).tolist() == [50, 50]
    del pieces
    assert (np.array([sys.getrefcount(values), sys.getrefcount(values.dtype)]) - before).tolist() == [0, 0]


def test_split_cuts_any_values_and_refuses_too_few():
    found = Neighbors(np.zeros(3), np.arange(3), np.array([0, 2, 2, 3]))
    labels = np.array(["a", "-", "bb", "-", "c"])[::2]
    assert [piece.tolist() for piece in found.split(labels)] == [["a", "bb"], [], ["c"]]
    with pytest.raises(IndexError, match="do not fit"):
        found.split(labels[:2])
