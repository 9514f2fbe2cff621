"""`nearkin.spatial` against a table of all distances, in open space and in periodic boxes."""

import pickle

import numpy as np
import pytest
import scipy.spatial
from engine import draw, run_python
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import Index
from nearkin.spatial import KDTree, cKDTree
from nearkin.spatial.containers import as_set, pair_hashes

BOXES = [None, 8, (8, 0, 16)]


def points(count, seed):
    """Quarters in [0, 8), whose gaps are exact and often tie."""
    return np.random.default_rng(seed).integers(32, size=(count, 3)) / 4


def distance_table(Q, X, p, box):
    gaps, sizes = np.abs(Q[:, None] - X), np.broadcast_to(box or 0, X.shape[1])
    for column in np.flatnonzero(sizes):
        gap = gaps[..., column] % sizes[column]
        gaps[..., column] = np.minimum(gap, sizes[column] - gap)
    return np.linalg.norm(gaps, p, axis=-1)


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("count", [1, 30, 700])
def test_nearest(count, p, box):
    X, Q = points(count, 0), points(60, 1) * 3 - 8
    tree, table = KDTree(X, boxsize=box), distance_table(Q, X, p, box)
    for k, bound in [(2, np.inf), (40, np.inf), (5, 1.5), (5, 0)]:
        padded = np.hstack([np.where(table < bound, table, np.inf), np.full((len(Q), k), np.inf)])
        rows = padded.argsort(kind="stable")[:, :k]
        distances = np.take_along_axis(padded, rows, 1)
        found = tree.query(Q, k, p=p, distance_upper_bound=bound)
        assert_array_equal(found[0], distances)
        assert_array_equal(found[1], np.where(distances < np.inf, rows, count))


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("radius", [0, 1.25, 4, 6.5])
def test_within_a_radius(radius, p, box):
    X, Y = points(300, 2), points(50, 3)
    tree, other, table = cKDTree(X, boxsize=box), cKDTree(Y, boxsize=box), distance_table(Y, X, p, box)
    lists = [np.flatnonzero(row <= radius).tolist() for row in table]
    assert other.query_ball_tree(tree, radius, p) == lists
    radii = radius * (np.arange(50) % 3) / 2
    inside = table <= radii[:, None]
    assert tree.query_ball_point(Y, radii, p).tolist() == [np.flatnonzero(row).tolist() for row in inside]
    assert_array_equal(tree.query_ball_point(Y, radii, p, return_length=True), inside.sum(axis=1))
    entries = other.sparse_distance_matrix(tree, radius, p, "ndarray")
    assert entries.tolist() == [(i, j, table[i, j]) for i, row in enumerate(lists) for j in row]
    own = distance_table(X, X, p, box) <= radius
    assert_array_equal(tree.query_pairs(radius, p, output_type="ndarray"), np.argwhere(np.triu(own, 1)))
    assert tree.query_pairs(radius, p) == set(map(tuple, np.argwhere(np.triu(own, 1)).tolist()))


@pytest.mark.parametrize("output_type", ["dok_matrix", "dok_array", "coo_matrix", "coo_array"])
@pytest.mark.parametrize("radius", [0.0, 2.0])
def test_sparse_matrices_are_scipys(radius, output_type):
    X, Y = points(90, 14), points(20, 15)
    ours, theirs = (
        cls(Y).sparse_distance_matrix(cls(X), radius, output_type=output_type)
        for cls in (KDTree, scipy.spatial.KDTree)
    )
    assert (type(ours), ours.dtype, ours.nnz) == (type(theirs), theirs.dtype, theirs.nnz)
    assert ours.tocoo().row.dtype == theirs.tocoo().row.dtype
    assert_array_equal(ours.toarray(), theirs.toarray())
    assert_array_equal((ours.tocsr() @ ours.T).toarray(), (theirs.tocsr() @ theirs.T).toarray())


@pytest.mark.parametrize("count", [2, 2**16, 2**31 - 256])
def test_a_set_has_one_order_however_its_pairs_come(count):
    pairs = np.unique(np.random.default_rng(16).integers(count, size=(5000, 2)), axis=0)
    keys, tuples = pairs[:, 0] << 32 | pairs[:, 1], list(map(tuple, pairs.tolist()))
    forwards, backwards = (as_set(some.copy(), count, 1) for some in (keys, keys[::-1]))
    assert forwards == set(tuples)
    assert list(forwards) == list(backwards)
    assert pair_hashes(*pairs.T.astype(np.uint64)).view(np.int64).tolist() == list(map(hash, tuples))


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("count", [20, 1500])
def test_counts_of_pairs(count, p, box):
    X, Y, radii = points(count, 4), points(600, 5), np.array([2, 0, -1, np.sqrt(3), 0.25, 2, 4, np.inf])
    tree, other, table = KDTree(X, boxsize=box), KDTree(Y, boxsize=box), distance_table(Y, X, p, box)
    rng = np.random.default_rng(6)
    for own in (None, rng.normal(size=600)):
        for others in (None, rng.normal(size=count)):
            products = np.outer(
                np.ones(600) if own is None else own, np.ones(count) if others is None else others
            )
            expected = [products[table <= radius].sum() for radius in radii]
            assert_allclose(other.count_neighbors(tree, radii, p, (own, others)), expected, 1e-10, 1e-8)


@pytest.mark.parametrize("kind", ["tenths", "copies", "offset", "unequal rows"])
@pytest.mark.parametrize("columns", [2, 5, 9])
def test_counts_of_pairs_agree_with_the_search_at_every_tie(kind, columns):
    X, Q = draw(kind, 1200, columns)
    index = Index(X)
    radii = index.query(Q, 400)[0][::4, ::133].ravel()
    expected = [index.count(Q, radius).sum() for radius in radii]
    assert KDTree(Q).count_neighbors(KDTree(X), radii).tolist() == expected


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("box", BOXES[1:])
def test_a_pair_half_a_box_apart_counts_once(box, p):
    X, weights = points(900, 10), np.arange(900.0)
    tree, table = KDTree(X, boxsize=box), distance_table(X, X, p, box)
    expected = [weights @ (table <= radius) @ weights for radius in (2, 4)]
    assert tree.count_neighbors(tree, [2, 4], p, weights).tolist() == expected


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("radius", [0.5, 1.25, 5.0])
def test_one_point_at_a_time(radius, box):
    X, Q = points(6000, 11), np.vstack([points(12, 12), [[4, 4, 4], [-4, 4, 12], [0.5, 4, 4]]])
    tree = KDTree(X, boxsize=box)
    for point, row in zip(Q, distance_table(Q, X, 2, box), strict=True):
        expected = np.flatnonzero(row <= radius).tolist()
        assert tree.query_ball_point(point, radius) == expected
        assert tree.query_ball_point(point, radius, return_length=True) == len(expected)
        if (point == point % 8).all():
            entries = KDTree([point], boxsize=box).sparse_distance_matrix(tree, radius, output_type="ndarray")
            assert entries.tolist() == [(0, j, row[j]) for j in expected]
        nearest = [j for j in row.argsort(kind="stable")[:40] if row[j] < radius]
        found = tree.query(point, 40, distance_upper_bound=radius)[1]
        assert found.tolist() == nearest + [len(X)] * (40 - len(nearest))


def test_more_images_than_one_search_takes():
    X = points(9000, 13)
    ours, theirs = KDTree(X[:2000], boxsize=8), scipy.spatial.KDTree(X[:2000], boxsize=8)
    assert ours.query_ball_point(X, 1.3).tolist() == theirs.query_ball_point(X, 1.3).tolist()
    assert ours.count_neighbors(KDTree(X), 1.3) == ours.query_ball_point(X, 1.3, return_length=True).sum()
    assert KDTree(X, boxsize=8).query_pairs(0.9) == scipy.spatial.KDTree(X, boxsize=8).query_pairs(0.9)


def test_eps_allows_for_rounding_and_no_more():
    tree = KDTree([[0.1 * 2], [0.1 * 3], [0.4001]])  # The first gap is a little above 0.1.
    assert tree.query_pairs(0.1) == set()
    assert tree.query_pairs(0.1, eps=0.5) == {(0, 1)}
    assert tree.query_ball_tree(tree, 0.1, eps=0.5) == [[0, 1], [0, 1], [2]]
    assert tree.query_ball_point(tree.data, [0.1, 0.1, 0], eps=0.5).tolist() == [[0, 1], [0, 1], [2]]


def test_the_other_tree_may_be_scipys_or_lie_outside_the_box():
    X, Y = points(40, 7), points(40, 8) * 2 - 3
    expected = [np.flatnonzero(row <= 2).tolist() for row in distance_table(X, Y, 2, 8)]
    for other in (KDTree(Y), scipy.spatial.KDTree(Y)):
        assert KDTree(X, boxsize=8).query_ball_tree(other, 2) == expected


def test_later_writes_to_the_array_change_no_answer_and_no_pickle():
    X = points(50, 9)
    tree, fresh = KDTree(X), KDTree(X.copy())
    X[:] = 0
    for each in (tree, pickle.loads(pickle.dumps(tree))):
        assert each.query_pairs(3, p=1) == fresh.query_pairs(3, p=1) != set()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda tree: tree.query([0, 0, 0], k=[0]), "at least 1"),
        (lambda tree: tree.query([0, 0, 0], k=1.5), "integer"),
        (lambda tree: tree.query([0, 0]), "vectors of length 3"),
        (lambda tree: tree.query([0, 0, 0], workers=0), "workers"),
        (lambda tree: tree.query([0, 0, 0], distance_upper_bound=-1), "0 or more"),
        (lambda tree: tree.query_ball_point([0, 0, 0], -1), "0 or more"),
        (lambda tree: tree.count_neighbors(tree, np.nan), "NaN"),
        (lambda tree: tree.query_pairs(1, output_type="list"), "output type"),
        (lambda tree: tree.query_ball_tree(KDTree([[0]]), 1), "dimensionality"),
    ],
)
@pytest.mark.parametrize("box", [None, 8])
def test_bad_input_is_named(box, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(KDTree(points(9, 0), boxsize=box))


def test_it_needs_no_scikit_learn():
    code = "import sys, nearkin; nearkin.spatial.KDTree([[0]]).query([1]); print('sklearn' in sys.modules)"
    assert run_python(code)[0].strip() == "False"
