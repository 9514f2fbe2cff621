"""Searches in which processors could differ, since they treat NaN and overflow differently.

`make test-arm` runs these under an emulator, where each kernel takes most of a minute to compile. So they
keep to float64 and two metrics.
"""

from functools import cache

import numba
import numpy as np
import oracle
import pytest
from engine import KINDS, LARGE, assert_agree, assert_same, build, draw

from nearkin import Index
from nearkin.kernels.compiler.instructions import available
from nearkin.kernels.compiler.simd import join, routine
from nearkin.kernels.metrics.norms import SQUARES
from nearkin.kernels.scan import tile
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.codings import BYTES, GRID, SHORT_BYTES, WORDS, Floats
from nearkin.search.backends.scan.frame import Frame

FILTERS = ["tree", "sparse", "direct", "bytes", "words", "grid", "floats"]
SIGNALLING_NAN = {4: 0x7F8007A2, 8: 0x7FF00000000007A2}  # by size; the second is R's NA


def with_reference(X, name, skips=False):
    """An index on a back end or on one coding of the scan, and the exhaustive one."""
    metric = "manhattan" if name == "grid" else "euclidean"
    reference = build(X, "exhaustive", metric)
    if name in ("tree", "sparse", "direct"):
        return build(X, name), reference
    coding = {"bytes": SHORT_BYTES, "words": WORDS, "grid": GRID, "floats": Floats(X, SQUARES)}[name]
    index, sample = build(X, "exhaustive", metric), X[::10]
    frame = coding.adapt(Frame.around_mean(sample).with_axes(sample), sample, closeness=2.0)
    index._backend = Scan(X, index._metric, coding, frame.skipping(skips), threads=1)
    return index, reference


@cache
def two_sorted_groups():
    return np.random.default_rng(0).normal(size=(3000, 130)), np.arange(3000) // 1500


@pytest.mark.parametrize("kind", [tile.BYTES, tile.WORDS, tile.GRID], ids=["8", "16", "gaps"])
@pytest.mark.parametrize("name", [name for name in available() if not name.startswith("portable")])
def test_a_tile_has_the_sums_of_numpy(name, kind):
    """A tile alone compiles far quicker than a scan, so this can cover every instruction set of Arm."""
    cpu, rng = available()[name], np.random.default_rng(0)
    coding = {tile.BYTES: BYTES if cpu.takes_full_bytes else SHORT_BYTES, tile.WORDS: WORDS, tile.GRID: GRID}[
        kind
    ]
    size, correct = tile.group_size(cpu), tile.offset_corrector(cpu)

    @routine()
    def store_sums(codes, packed, corrections, out):
        sums = tile.tile_sums(cpu, kind, codes, None, codes.size.like(0), packed, corrections)
        out.store(0, join(sums[:8]))
        out.store(4 * size, join(sums[8:]))

    # Most values are small, so that even 16 bits hold their sums, and one column takes the extremes.
    X, Q = rng.integers(-15, 16, (tile.ROWS, 200)), rng.integers(-15, 16, (size, 200))
    X[:, 130], Q[:, 130] = coding.row_top * np.sign(X[:, 130]), coding.query_top * np.sign(Q[:, 130])
    if kind == tile.GRID:
        X, Q = rng.integers(256, size=X.shape), rng.integers(256, size=Q.shape)
    codes, steps = (values.astype(coding.code).view(coding.step) for values in (X + coding.offset, Q))
    packed, (corrections, out) = steps.T.copy(), np.empty((2, tile.ROWS, size), np.int32)
    if kind == tile.BYTES:
        numba.njit(lambda a, b, offset: correct(a, b, offset))(packed, corrections, coding.offset)
    numba.njit(lambda a, b, c, d: store_sums(a, b, c, d))(codes, packed, corrections, out)
    assert np.array_equal(out, np.abs(X[:, None] - Q).sum(axis=2) if kind == tile.GRID else X @ Q.T)


def test_bits_are_counted_as_numpy_counts_them():
    """The dense queries have more true columns than one byte can count."""
    rng = np.random.default_rng(0)
    X, Q = (rng.random((rows, 601)) < np.linspace(0, 1, rows)[:, None] for rows in (1100, 20))
    mismatches = (Q[:, None] != X).sum(axis=2)
    np.testing.assert_equal(Index(X, "hamming").query(Q, 7), oracle.nearest(mismatches / 601, 7))


def test_queries_whose_preview_shows_them_no_row():
    X, groups = two_sorted_groups()
    found = Index(X, backend="scan").nearest(X[:64], 10, groups=groups, skip=groups[:64], radius=1e9)
    assert found.counts.tolist() == [10] * 64
    assert np.array_equal(
        found.table()[1], 1500 + oracle.nearest(oracle.distance_table(X[1500:], X[:64]), 10)[1]
    )


def test_a_query_whose_preview_has_no_finite_bound():
    X, _ = two_sorted_groups()
    Q = X[:64].copy()
    Q[3, 5] = 1e12
    oracle.assert_nearest(*Index(X, backend="scan").query(Q, 7), oracle.distance_table(X, Q))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_reference_agrees_with_the_oracle(metric):
    for kind in KINDS:
        X, Q = draw(kind, 300, 19)
        oracle.assert_nearest(
            *build(X, "exhaustive", metric).query(Q, 40), oracle.distance_table(X, Q, metric)
        )


def test_no_product_is_fused_with_a_sum():
    """Python rounds each square. Columns 0 and 8 meet in the vector loop, and column 16 follows it."""
    X = np.zeros((200, 17))
    X[:, ::8] = np.random.default_rng(0).normal(size=(200, 3))
    expected = np.sqrt(sorted(a * a + b * b + c * c for a, b, c in X[:, ::8].tolist()))
    assert np.array_equal(build(X, "exhaustive").query(np.zeros((1, 17)), 200)[0][0], expected)


@pytest.mark.parametrize("name", FILTERS)
def test_hard_tables(name):
    for number, kind in enumerate(KINDS):
        X, Q = draw(kind, 500, 67 if number % 3 else 5)
        assert_agree(*with_reference(X, name, skips=number % 2), Q, ks=[10])


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("skips", [False, True])
def test_queries_that_see_few_rows_or_none(skips, name):
    X, Q = draw("normal", LARGE, 12)
    index, reference = with_reference(X, name, skips)
    for visible in (0, 3, 200):
        groups = (np.arange(LARGE) >= LARGE - visible).astype(int)
        for k, radius in [(1, np.inf), (10, 1e9), (10, 4.0), (150, np.inf)]:
            request = {"groups": groups, "skip": np.arange(len(Q)) % 3, "radius": radius}
            assert_same(index.nearest(Q, k, **request), reference.nearest(Q, k, **request))


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("skips", [False, True])
def test_far_queries(skips, name):
    """They overflow the codes, then float32, then the squares of float64."""
    X, Q = draw("normal", 600, 67)
    sizes = np.outer([1e5, 1e12, 1e19, 1e25, 1e39, 1e160, 1e299], [1, -1]).ravel()
    Q[:14, 5], Q[14:28] = sizes, Q[14:28] * sizes[:, None]
    assert_agree(*with_reference(X, name, skips), Q)


@pytest.mark.parametrize("name", FILTERS[:-1])  # floats are not chosen for such rows
@pytest.mark.parametrize("factor", [1e-200, 1e30, 1e200])
def test_rows_of_another_magnitude(factor, name):
    X, Q = draw("normal", 600, 9)
    X[5::20] *= factor
    assert_agree(*with_reference(X, name), np.vstack([Q[:16], Q[:8] * factor, X[5::20]]), ks=[1, 40])


@pytest.mark.parametrize("name", FILTERS)
def test_what_fresh_memory_holds_changes_nothing(name, monkeypatch):
    """Every new array starts as signalling NaNs. Aligned arrays of float32 are cut from bytes."""

    def poisoned(shape, dtype=float, order="C"):
        array = np.zeros(shape, dtype, order)
        size = 8 if array.itemsize == 8 else 4
        np.ndarray(array.nbytes // size, f"u{size}", array).fill(SIGNALLING_NAN[size])
        return array

    X, Q = draw("normal", 601, 67)
    expected = with_reference(X, name)[1].nearest(Q[:37], 10)
    monkeypatch.setattr(np, "empty", poisoned)
    for skips in (False, True):
        assert_same(with_reference(X, name, skips)[0].nearest(Q[:37], 10), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_signalling_nan_is_a_missing_cell_and_hides_no_infinity(dtype):
    for cell in range(1, 75):
        X = np.ones((25, 3), dtype)
        X.view(f"u{X.itemsize}").flat[cell] = SIGNALLING_NAN[X.itemsize]
        assert np.isnan(Index(X, "nan_euclidean").data).sum() == 1
        X[0, 0] = np.inf
        with pytest.raises(ValueError, match="infinity at row 0, column 0"):
            Index(X, "nan_euclidean")


def test_a_signalling_nan_gives_the_distances_of_a_quiet_one():
    quiet = draw("normal", 60, 11)[0] * np.resize([1, 1e200], (60, 1))
    quiet[np.random.default_rng(0).random(quiet.shape) < 0.5] = np.nan
    signalling = np.where(np.isnan(quiet), np.uint64(SIGNALLING_NAN[8]), quiet.view(np.uint64)).view(float)
    assert_same(*(Index(X, "nan_euclidean").nearest(X, 60) for X in (signalling, quiet)))
