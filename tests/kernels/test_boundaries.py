"""With every load and store checked, search at sizes on both sides of each tile, chunk and leaf."""

import os

import numpy as np
import oracle
import pytest
from engine import LARGE, build, draw, run_python

from nearkin import Index
from nearkin.search.execution.copying import CACHED, take_rows


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)})


# Rows, columns, queries and k; each is varied in turn.
SIZES = [
    *[(rows, 3, 5, min(rows, 2)) for rows in around(2, 6, 12, 24, 32, 44, 60, 64, 88, 352, 480, 528, 1500)],
    *[(rows, 3, 5, 2) for rows in range(LARGE, LARGE + 6)],
    *[(rows, 9, 3, 2) for rows in around(8192, 16896)],
    *[(rows, columns, 3, 2) for rows in (50, LARGE) for columns in around(2, 4, 8, 16, 32, 128, 256)],
    *[(LARGE, 20, queries, 2) for queries in around(2, 8, 16, 32, 64, 256, 384)],
    *[(300, 3, 3, k) for k in [*around(2, 8, 16, 24, 32, 64, 128, 256), 300]],
]


def search_at_every_size(backend, metric):
    for rows, columns, queries, k in SIZES:
        for kind in ("lattice", "copies", "normal") if columns < 100 else ["normal"]:
            table = draw(kind, rows + queries, columns)[0]
            X, Q = np.split((table * 4).round(), [rows])
            index, table = build(X, backend, metric, n_jobs=1), oracle.distance_table(X, Q, metric)
            distances, found = oracle.nearest(table, k)
            assert np.array_equal(index.query(Q, k), (distances, found))
            inside = oracle.within(table, distances[:, -1])[1]
            assert np.array_equal(index.within(Q, distances[:, -1]).rows, inside)


def take_rows_of_every_width():
    rng = np.random.default_rng(0)
    for width in around(2, 4, 16, 64, 128, 10_000):
        X = rng.integers(256, size=(CACHED // width + 1, width), dtype=np.uint8)
        for count in (0, 1, 300):
            rows = np.append(rng.integers(len(X), size=count), [0, len(X) - 1][:count]).astype(np.uint32)
            assert np.array_equal(take_rows(X, rows), X[rows])


def test_no_kernel_leaves_its_arrays():
    code = """
        import os
        import numpy as np, pytest
        from engine import BACKENDS, build
        from kernels.test_boundaries import search_at_every_size, take_rows_of_every_width
        from search.test_cells import with_cells
        from nearkin.kernels.compiler.instructions import chosen
        from nearkin.kernels.compiler.jit import kernel
        from nearkin.kernels.compiler.simd import routine

        copy_eight = routine()(lambda array: array.store(0, array.load(0, 8)))
        with pytest.raises(IndexError):  # so the checks are on, for vector code too
            kernel(lambda array: copy_eight(array))(np.zeros(7))

        take_rows_of_every_width()
        for backend in [*BACKENDS, "direct"]:
            search_at_every_size(backend, "euclidean")
        search_at_every_size("scan", "manhattan")
        for rows in (15, 16, 17, 160, 511, 512, 513, 1024):
            build(np.eye(rows)[np.arange(rows) // 2], "sparse").query(None, 1)
        wide = np.random.default_rng(0).standard_cauchy((2000, 71))
        build(wide, "scan").query(wide[:40], 20)
        build(wide[:, :2], "tree").within(wide[:9, :2], 5, by_row=True)
        build(wide[:, :2], "tree").pairs(5)
        for backend in ("tree", "scan"):
            build(wide[:1999, :2], backend).query(wide[:9, :2], 20, where=np.arange(1999) > 0)
        for rows in range(1, 50):
            bits = np.random.default_rng(rows).random((rows, 21 * rows)) < 0.5
            index, where = build(bits, "auto", "jaccard"), np.arange(rows) > 0
            index.query(bits, rows, where=where), index.count(bits, 1)
            places = np.random.default_rng(rows).random((rows, 2))
            build(places, "tree", "haversine").query(places, 1)
        for rows, columns in [(511, 127), (512, 128), (513, 129), (1025, 500)]:
            build(wide[:rows, np.arange(columns) % 71] > -5, "auto", "jaccard").query(None, 4)
        for rows, queries in [(1, 32), (191, 33), (192, 63), (193, 65)]:
            build(wide[:rows, :9], "direct").query(wide[:queries, :9], 1)
        with_cells(wide[:700])[0].query(None, 3)
        if chosen().lanes < 16:
            os.environ["NEARKIN_INSTRUCTIONS"] = "portable512"
            search_at_every_size("scan", "euclidean")
    """
    run_python(code, NUMBA_BOUNDSCHECK=1, NUMBA_OPT=0)  # the checks need no optimiser, which is slow


def physical_memory():
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0


@pytest.mark.long
@pytest.mark.skipif(physical_memory() < 15 * 2**30, reason="needs 5 GB of memory to spare")
def test_offsets_past_two_to_the_31():
    X = np.zeros((2**21 + 3, 1024), np.uint8)  # pages that are only read take no memory
    X[-3:] = [[200], [201], [203]]
    distances, rows = Index(X, "manhattan", backend="scan").query_radius(X[-1:], 3 * 1024)
    assert rows[0].tolist() == [2**21 + 2, 2**21 + 1, 2**21]
    assert distances[0].tolist() == [0, 2048, 3072]
