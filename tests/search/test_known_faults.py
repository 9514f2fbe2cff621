"""Small inputs that other tools get wrong, each with its right answer, on every back end."""

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from engine import BACKENDS, DENSE_BACKENDS, build
from numpy.testing import assert_allclose
from scipy import sparse

from nearkin import Index
from nearkin.search import Neighbors

every_backend = pytest.mark.parametrize("backend", BACKENDS)
dense_backends = pytest.mark.parametrize("backend", DENSE_BACKENDS)


def column(*values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def answer(index, query, k):
    distances, rows = index.query([query], k)
    return rows[0].tolist(), distances[0].tolist()


@every_backend
@pytest.mark.parametrize("zeros", [0, 15])
def test_large_offset(backend, zeros):
    X = np.pad(column(1700000009, 1700000005, 1700000001, 1700000020), [(0, 0), (0, zeros)])
    assert answer(build(X, backend), [1700000000] + [0] * zeros, 2) == ([2, 1], [1, 5])


@every_backend
def test_large_offset_in_float32(backend):
    X = np.float32([[5003, 5000], [5002, 5000], [5000.5, 5000], [5100, 5000]])
    assert answer(build(X, backend), [5000, 5000], 3) == ([2, 1, 0], [0.5, 2, 3])


@every_backend
def test_tied_distances(backend):
    assert answer(build(column(*range(63, -1, -1)), backend), [31.5], 1) == ([31], [0.5])


@every_backend
def test_a_small_k_is_a_prefix(backend):
    index = build(column(0, 1, 2, 1, 1, 2), backend)
    assert answer(index, [1], 2)[0] == [1, 3]
    assert answer(index, [1], 4)[0] == [1, 3, 4, 0]


@every_backend
def test_self_among_copies(backend):
    assert build(column(2, 2, 2, 7), backend).query(None, 2)[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]


@every_backend
def test_a_reported_distance_as_the_radius(backend):
    index = build([[1.0, 1, 1], [9, 9, 9]], backend)
    _, (radius,) = answer(index, [0, 0, 0], 1)
    assert index.query_radius([[0, 0, 0]], radius)[1][0].tolist() == [0]


@pytest.mark.parametrize("backend", ["exhaustive", "tree"])
def test_a_high_power_does_not_overflow(backend):
    index = build([[900, 0], [100, 0], [500, 0]], backend, "minkowski", p=200)
    assert answer(index, [0, 0], 2) == ([1, 2], pytest.approx([100, 500], rel=1e-14))


@dense_backends
def test_unsigned_input_does_not_wrap(backend):
    index = build(column(26, 12, 250, dtype=np.uint8), backend)
    assert answer(index, np.uint8([10]), 3) == ([1, 0, 2], [2, 16, 240])


def test_a_function_need_not_be_a_metric():
    X = np.random.default_rng(0).normal(size=(400, 2)) * 10
    index = Index(X, lambda a, b: ((a - b) ** 2).sum())
    assert index.query(X[:5] + 3, 1)[1][:, 0].tolist() == [((X - q) ** 2).sum(1).argmin() for q in X[:5] + 3]


def test_rows_that_share_no_column_have_no_distance():
    index = Index([[np.nan, 1], [2, np.nan], [3, np.nan]], "nan_euclidean")
    rows, distances = answer(index, [2.5, np.nan], 3)
    assert rows == [1, 2, 0]
    assert_allclose(distances, [np.sqrt(0.5), np.sqrt(0.5), np.nan])


@dense_backends
def test_a_constant_row_has_no_correlation(backend):
    rows, distances = answer(build([[2, 2, 2], [1, 2, 3], [3, 2, 1]], backend, "correlation"), [1, 2, 4], 3)
    assert rows == [1, 2, 0]
    assert_allclose(distances, [1 - np.sqrt(27 / 28), 1 + np.sqrt(27 / 28), np.nan])


@every_backend
def test_a_zero_row_is_at_cosine_distance_one(backend):
    index = build([[-1.0, 0], [0, 0], [1, 0]], backend, "cosine")
    assert answer(index, [5, 0], 3) == ([2, 1, 0], [0, 1, 2])
    assert answer(index, [0, 0], 3) == ([0, 1, 2], [1, 1, 1])


@every_backend
def test_an_empty_radius(backend):
    _, rows = build(column(0, 1, 2), backend).query_radius([[0.5], [50]], 1)
    assert [some.tolist() for some in rows] == [[0, 1], []]


def test_degrees_are_refused():
    with pytest.raises(ValueError, match=r"latitude first.*radians"):
        Index([[60, 12], [61.5, 10]], "haversine")
    with pytest.raises(ValueError, match=r"latitude first.*radians"):
        Index([[1, 0.2]], "haversine").query([[60, 12]], 1)


@pytest.mark.parametrize("backend", ["exhaustive", "tree"])
@pytest.mark.parametrize("turns", [1, -3])
def test_a_longitude_may_go_round_the_globe(turns, backend):
    rng = np.random.default_rng(0)
    places = np.radians(rng.normal([20, 185], size=(400, 2)))
    wound = places + np.outer(np.arange(400) % 2, [0, 2 * np.pi * turns])
    table = oracle.distance_table(places[:300], places[300:], "haversine")
    oracle.assert_nearest(*build(wound[:300], backend, "haversine").query(wound[300:], 5), table, atol=1e-9)


def test_degrees_at_the_equator_are_refused_by_their_longitude():
    with pytest.raises(ValueError, match="longitude of size 103"):
        build(np.array([[1.35, 103.8], [-1.29, 36.8]]), "tree", "haversine")


@every_backend
def test_short_answers_are_padded(backend):
    index, Q, inf = build(column(0, 1, 2, 10), backend), [[0.25], [50]], np.inf

    def table(found):
        return [part.tolist() for part in found.table()]

    expected = [[[0.25, 0.75], [inf, inf]], [[0, 1], [4, 4]]]
    assert table(index.nearest(Q, 2, radius=1)) == expected
    assert table(index.within(Q, 1)) == expected
    assert table(Neighbors.concatenate(index.within_blocks(Q, 1))) == expected
    assert table(index.nearest(Q, 3, radius=1))[1] == [[0, 1, 4], [4, 4, 4]]
    assert table(index.nearest(Q, 1, radius=0)) == [[[inf], [inf]], [[4], [4]]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_must_have_the_same_columns(frame):
    X = frame({"x": [0.0, 9], "y": [9.0, 0]})
    index = Index(X)
    for search in (index.query, index.query_radius, index.nearest, index.within, index.within_blocks):
        with pytest.raises(ValueError, match="another order: column 0 is 'y', but the index has 'x'"):
            search(X[["y", "x"]], 1)
    with pytest.raises(ValueError, match="other names: column 1 is 'z'"):
        index.query(frame({"x": [0.0], "z": [1.0]}), 1)
    for found in (index.query(X, 1), index.query(X.to_numpy(), 1), Index(X.to_numpy()).query(X, 1)):
        assert found[1].tolist() == [[0], [1]]


def test_numbered_columns_count_only_if_they_are_reordered():
    X = pd.DataFrame(np.eye(2))
    with pytest.raises(ValueError, match="another order"):
        Index(X).query(X[[1, 0]], 1)
    assert Index(X).query(X.set_axis(["x", "y"], axis=1), 1)[1].tolist() == [[0], [1]]


@dense_backends
def test_an_infinite_radius_holds_no_undefined_distance(backend):
    index = build([[2, 2, 2], [1, 2, 3], [3, 2, 1]], backend, "correlation")
    found = index.nearest([[1, 2, 4], [7, 7, 7], [4, 2, 1]], 3, radius=[np.inf, np.inf, 1])
    assert found.table()[1].tolist() == [[1, 2, 3], [3, 3, 3], [2, 3, 3]]


def test_an_infinite_radius_takes_what_a_graph_holds():
    graph = sparse.csr_array([[0, 1, 2], [1, 0, 0], [2, 0, 0]])
    assert Index(graph, "precomputed").nearest(None, 2, radius=np.inf).counts.tolist() == [2, 1, 1]


@dense_backends
def test_mahalanobis_from_a_covariance(backend):
    index = build([[1, 2], [3, 1], [0, 5], [4, 4]], backend, "mahalanobis", V=[[100, 0], [0, 1]])
    assert answer(index, [0, 1], 2) == ([1, 0], pytest.approx([0.3, 1.004988], abs=1e-6))


def test_many_copies():
    values = np.random.default_rng(0).integers(1000, size=300_000)
    distances, rows = Index(values[:, None]).query(column(*range(1000)), 10)
    order = np.argsort(values, kind="stable")
    firsts = np.searchsorted(values[order], range(1000))
    assert not distances.any()
    assert (rows == order[firsts[:, None] + np.arange(10)]).all()


def test_values_that_double_make_a_deep_tree():
    X = column(*2.0 ** np.arange(-1000, 990))
    assert build(X, "tree").query(None, 1)[1][:, 0].tolist() == [1, *range(len(X) - 1)]
