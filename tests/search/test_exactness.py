"""The exhaustive search agrees with the oracle, and every filter with the exhaustive search, bit for bit."""

import pickle

import numpy as np
import oracle
import pytest
from engine import INSTRUCTION_SETS, KINDS, LARGE, assert_agree, assert_same, build, draw

from nearkin.search.backends.exhaustive import Exhaustive

FILTERS = ["tree", "scan"]
SHAPES = [(LARGE, 3), (LARGE, 67), (300, 9)]


def check_backends(X, Q, metric, ks=(1, 10), atol=0.0):
    reference = build(X, "exhaustive", metric, n_jobs=1)
    table = oracle.distance_table(X, Q, metric)
    oracle.assert_nearest(*reference.query(Q, max(ks)), table, rtol=1e-9, atol=atol)
    for backend, threads in [("tree", 1), ("tree", 3), ("scan", 1), ("scan", 3)]:
        assert_agree(build(X, backend, metric, threads), reference, Q, ks)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_hard_tables(metric, dtype, kind):
    for shape in SHAPES:
        check_backends(*draw(kind, *shape, dtype), metric, atol=1e-20 if metric == "cosine" else 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_whole_numbers(metric, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    for low, high in [(0, 2), (limits.min, limits.max)]:
        table = rng.integers(low, high, (LARGE + 30, 11), dtype, endpoint=True)
        check_backends(table[:LARGE], table[-40:], metric, atol=1e-20)


@pytest.mark.parametrize("stray", [1, 0.5, -1, 256, 1e30])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("top", [1, 255])
def test_floats_that_bytes_hold_but_for_one_cell(top, metric, stray):
    table = np.random.default_rng(0).integers(top + 1, size=(LARGE + 10, 70)).astype(np.float32)
    X = table[:LARGE]
    X[-2, -1] = stray
    index, Q = build(X, "scan", metric), np.vstack([table[-12:], table[-5:] + 0.3])
    assert_agree(index, build(X, "exhaustive", metric), Q)
    assert index.data.dtype == X.dtype
    assert np.array_equal(index.data, X)


def test_long_rows_that_many_queries_share():
    """They are measured a part of the table at a time."""
    X, Q = draw("normal", 1201, 1000)
    oracle.assert_nearest(*build(X, "scan", n_jobs=1).query(Q[:32], 200), oracle.distance_table(X, Q[:32]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("centre", "spread"),
    [((0, 0), 2), ((0.9, 0.2), 1e-6), ((np.pi / 2, 0), (1e-3, 3)), ((0, np.pi), 1e-3)],
    ids=["globe", "street", "pole", "date line"],
)
def test_places(centre, spread, dtype):
    places = centre + np.multiply(spread, np.random.default_rng(0).uniform(-1, 1, (LARGE + 20, 2)))
    places[:, 0] = places[:, 0].clip(-1.5707963, 1.5707962)
    places[:, 1] = (places[:, 1] + np.pi) % (2 * np.pi) - np.pi
    antipodes = places[:5] * [-1, 1] - [0, np.pi] * np.sign(places[:5])
    check_backends(places[:LARGE].astype(dtype), np.vstack([places[-30:], antipodes]), "haversine", atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("instructions", INSTRUCTION_SETS)
def test_every_instruction_set(instructions, metric, monkeypatch):
    monkeypatch.setenv("NEARKIN_INSTRUCTIONS", instructions)
    for kind in KINDS:
        for shape in [(LARGE, 130), (100, 21)]:
            X, Q = draw(kind, *shape, seed=1)
            assert_agree(build(X, "scan", metric), build(X, "exhaustive", metric), Q, ks=[5])


@pytest.mark.parametrize("built_with", INSTRUCTION_SETS)
@pytest.mark.parametrize("instructions", INSTRUCTION_SETS)
def test_an_index_moves_between_instruction_sets(instructions, built_with, monkeypatch):
    X, Q = draw("grid", LARGE, 130)
    monkeypatch.setenv("NEARKIN_INSTRUCTIONS", built_with)
    saved = pickle.dumps(build(X, "scan"))
    monkeypatch.setenv("NEARKIN_INSTRUCTIONS", instructions)
    assert_agree(pickle.loads(saved), build(X, "exhaustive"), Q)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("instructions", INSTRUCTION_SETS)
@pytest.mark.parametrize("shape", [(LARGE, 520), (40, 70_001)], ids=["bytes", "words"])
def test_integer_sums_do_not_overflow(shape, instructions, metric, monkeypatch):
    """Every cell takes an extreme code, and rows nearly equal or nearly opposite make the largest sums."""
    monkeypatch.setenv("NEARKIN_INSTRUCTIONS", instructions)
    rng = np.random.default_rng(0)
    flipped = rng.random(shape) < rng.random((shape[0], 1))
    X = np.where(flipped, -127.0, 127.0)
    Q = np.vstack([X[:3], np.full((2, shape[1]), [[127], [-127]])])
    assert_agree(build(X, "scan", metric), build(X, "exhaustive", metric), Q, ks=[3, shape[0] - 3])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("kind", ["normal", "copies", "lattice"])
def test_large_k_up_to_every_row(kind, metric):
    X, Q = draw(kind, LARGE, 10)
    check_backends(X, Q[::4], metric, ks=(128, 129, 700, LARGE), atol=1e-20)


@pytest.mark.parametrize("backend", FILTERS)
@pytest.mark.parametrize("kind", ["copies", "lattice", "normal"])
def test_self_search_of_a_table_that_reorders_its_queries(kind, backend):
    X, _ = draw(kind, 4200, 8)
    expected = build(X, "exhaustive").nearest(None, 4)
    index = build(X, backend, n_jobs=3)
    assert_same(index.nearest(None, 4), expected)
    assert_same(index.nearest(X, 4, skip=np.arange(len(X))), expected)


@pytest.mark.parametrize("kind", ["normal", "lattice", "grid", "copies"])
def test_threads_share_the_rows_of_a_few_queries(kind):
    X, Q = draw(kind, 60_000, 150, np.float32)
    index, reference = build(X, "scan", n_jobs=5), build(X, "exhaustive")
    for some in (Q[:1], Q[-1:], Q[:20], Q):
        assert_same(index.nearest(some, 7), reference.nearest(some, 7))


def test_equal_queries_that_lie_far_apart():
    X, Q = draw("normal", LARGE, 80)
    Q = np.tile(Q, (120, 1))
    assert_agree(build(X, "scan"), build(X, "exhaustive"), Q, ks=[3])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_table_large_enough_to_be_built_in_pieces(metric, kind):
    X, Q = draw(kind, 70_001, 10)
    reference = build(X, "exhaustive", metric)
    for backend in FILTERS:
        assert_agree(build(X, backend, metric, 3), reference, Q[::2], ks=[10])


@pytest.mark.parametrize("rows", range(8200, 8206))
def test_rows_of_a_last_tile_that_is_not_full_are_found(rows):
    """Long rows go last. Each query is alone, so that no other lets the tile through."""
    X, _ = draw("normal", rows, 70)
    index = build(X, "scan")
    for row in np.argsort((X**2).sum(axis=1))[-20:]:
        assert index.query_radius(X[[row]], 0)[1][0].tolist() == [row]
        assert index.query(X[[row]] * 10, 1)[1] == row


@pytest.mark.parametrize("k", [1, 10, 100])
@pytest.mark.parametrize("kind", ["normal", "lattice", "clusters", "heavy tails"])
def test_rows_that_a_query_may_not_see_do_not_limit_it(kind, k):
    """A query's group is the rows on its side, so its nearest rows are mostly hidden."""
    X, _ = draw(kind, LARGE, 12)
    sides = (X[:, 0] > np.median(X[:, 0])).astype(int)
    index, reference = build(X, "scan"), build(X, "exhaustive")
    for groups in (None, sides, sides << 32):
        assert_same(index.nearest(None, k, groups=groups), reference.nearest(None, k, groups=groups))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "correlation"])
@pytest.mark.parametrize("kind", ["normal", "grid", "copies", "parallel", "heavy tails"])
def test_long_rows_are_measured_likeliest_first(kind, metric):
    """Tripled rows make every list long, and constant ones have no correlation."""
    X, Q = draw(kind, LARGE, 200)
    X[::50], Q[1] = 1, 1
    X = np.tile(X, (3, 1))
    index, reference = build(X, "scan", metric), build(X, "exhaustive", metric)
    assert_agree(index, reference, Q, ks=(1, 10))
    radii = np.nan_to_num(reference.query(Q, 1)[0][:, 0]) * np.resize([0.5, 1, 2], len(Q))
    assert_same(index.nearest(Q, 4, radius=radii), reference.nearest(Q, 4, radius=radii))


@pytest.mark.parametrize("backend", ["exhaustive", *FILTERS])
@pytest.mark.parametrize("k", [1, 30, 70])
def test_equal_queries_each_skip_their_own_row_or_group(k, backend):
    X = draw("grid", 600, 2)[0]
    index, table, groups = build(X, backend), oracle.distance_table(X, X), np.arange(600) % 3
    assert np.array_equal(index.query(X, k), oracle.nearest(table, k))
    for given, hidden in [(None, np.eye(600, dtype=bool)), (groups, groups[:, None] == groups)]:
        expected = oracle.nearest(np.where(hidden, np.inf, table), k)
        assert np.array_equal(index.nearest(None, k, groups=given).table(), expected)


@pytest.mark.parametrize("backend", ["exhaustive", *FILTERS])
@pytest.mark.parametrize("radius", [0, 1, np.inf])
def test_equal_queries_share_a_radius_search(radius, backend):
    X = draw("grid", 1500, 2)[0]
    index, table = build(X, backend, n_jobs=1), oracle.distance_table(X, X)
    np.fill_diagonal(table, np.nan)
    found, (distances, rows, counts) = index.within(None, radius), oracle.within(table, radius)
    assert np.array_equal((found.distances, found.rows), (distances, rows))
    assert np.array_equal(found.counts, counts)
    assert np.array_equal(index.within(None, radius, by_row=True).rows, np.nonzero(table <= radius)[1])


@pytest.mark.parametrize("backend", [*FILTERS, "sparse"])
def test_queries_with_more_ties_than_room_are_searched_again(backend):
    """Thousands of distinct rows lie at one distance from the origin, between queries with no ties."""
    rng = np.random.default_rng(0)
    X, Q = rng.choice([-1.0, 1.0], (9000, 16)), rng.normal(size=(60, 16))
    Q[rng.random(len(Q)) < 0.6] = 0
    assert_agree(build(X, backend), build(X, "exhaustive"), Q, ks=[3])


@pytest.mark.parametrize("backend", ["exhaustive", *FILTERS, "sparse"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [(np.float64, e) for e in (-1000, -530, 510, 990)] + [(np.float32, e) for e in (-120, -72, 62, 120)],
)
def test_huge_and_tiny_magnitudes(dtype, exponent, metric, backend):
    """Squares leave the range of the type, but a power of two scales every distance exactly."""
    X, Q = draw("normal", LARGE, 6, dtype)
    table = oracle.distance_table(X, Q[:32], metric) * (1 if metric == "cosine" else 2.0**exponent)
    index = build(np.ldexp(X, exponent), backend, metric)
    found = index.query(np.ldexp(Q[:32], exponent), 5)
    slack = 1e-7 if metric == "cosine" else 1e-7 * 2.0**exponent  # the tiniest float32 cells lose bits
    oracle.assert_nearest(*found, table, atol=slack)


@pytest.mark.parametrize("backend", [*FILTERS, "sparse"])
@pytest.mark.parametrize("factor", [1e-160, 1e-200])
def test_squares_that_underflow_tie(factor, backend):
    X, Q = (table * factor for table in draw("normal", 300, 4))
    X[-1] = 1  # a table that is tiny throughout is refused
    assert_agree(build(X, backend, "sqeuclidean"), build(X, "exhaustive", "sqeuclidean"), Q)


@pytest.mark.parametrize("backend", [*FILTERS, "sparse"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("dtype", "factor"), [(np.float64, 1e200), (np.float32, 1e30), (np.float32, 1e-22)])
def test_a_few_rows_of_another_magnitude(dtype, factor, metric, backend):
    X, Q = draw("normal", LARGE, 6, dtype)
    X[5::100] *= factor
    Q = np.vstack([Q[:8], Q[:8] * factor, X[5::100]])
    assert_agree(build(X, backend, metric), build(X, "exhaustive", metric), Q)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("shape", [(12, 2), (200, 3), (90, 40), (200, 300)])
def test_a_tiny_table_is_filtered_for_a_long_batch(shape, metric):
    table = draw("tenths", 100_000 // shape[0] * 15 if shape[1] < 100 else 600, shape[1])[0]
    X, Q = table[: shape[0]], table[shape[0] :]
    index = build(X, "auto", metric)
    assert index.backend == "exhaustive" and not isinstance(index._backend.for_batch(len(Q), 1), Exhaustive)
    assert_agree(index, build(X, "exhaustive", metric), Q, ks=[1, 5])
