"""An index is little larger than its rows, and a search adds only its result and a bounded block."""

import sys
import tracemalloc

import numpy as np
import oracle
import pytest
from engine import BACKENDS, build, draw, run_python
from scipy import sparse

from nearkin import Index
from nearkin.search.execution import scratch

MEGABYTE = 2**20


def traced(work):
    """The result of `work`, the bytes that stay allocated, and the most at any time.

    Kernels allocate nothing, so NumPy's arrays are all there is. A first run keeps compiling out of it.
    """
    work()
    tracemalloc.start()
    try:
        return work(), *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [2, 7, 9, 64])
@pytest.mark.parametrize("kind", ["normal", "lattice", "clusters"])
def test_size_of_an_index(kind, columns, dtype, metric):
    X, _ = draw(kind, 20_000, columns, dtype)
    _, kept, _ = traced(lambda: Index(X, metric, n_jobs=1))
    assert kept <= X.nbytes * (3 if columns < 8 else 1.5) + MEGABYTE / 8


def test_size_of_an_index_of_embeddings():
    X, _ = draw("normal", 20_000, 64, np.float32)
    assert traced(lambda: Index(X, "cosine", n_jobs=1))[1] / X.nbytes <= 1.5


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_memory_follows_the_entries_of_sparse_rows_and_not_their_columns(metric):
    rng = np.random.default_rng(0)
    narrow = sparse.random_array((600, 1024), density=0.008, random_state=rng, format="csr")
    wide = sparse.csr_array((narrow.data, narrow.indices << 16, narrow.indptr), shape=(600, 2**26))
    found, _, peak = traced(lambda: Index(wide[:200], metric).query(wide[200:], 3))
    assert peak < 4 * MEGABYTE
    oracle.assert_nearest(
        *found, oracle.distance_table(narrow[:200].toarray(), narrow[200:].toarray(), metric)
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_ten_times_the_rows_take_ten_times_the_memory(backend):
    def peak(rows):
        X, Q = draw("normal", rows, 8)
        return traced(lambda: build(X, backend, n_jobs=1).query(Q[:8], 10))[2]

    assert peak(200_000) < 11 * peak(20_000)


@pytest.mark.parametrize("backend", BACKENDS)
def test_many_queries_add_only_their_result(backend):
    """Bytes are converted block by block: as float64, these queries would take 49 MB."""
    rng = np.random.default_rng(0)
    index = build(rng.normal(128, 70, size=(60, 64)), backend, n_jobs=1)
    Q = rng.integers(256, size=(100_000, 64), dtype=np.uint8)
    _, kept, peak = traced(lambda: index.nearest(Q, 1))
    assert peak - kept < 40 * MEGABYTE


@pytest.mark.parametrize("backend", BACKENDS)
def test_blocks_of_a_radius_that_covers_every_row_stay_bounded(backend):
    X, _ = draw("normal", 3000, 2)
    index = build(X, backend, n_jobs=1)
    sizes = [len(block.rows) for block in index.within_blocks(X[:1500], np.inf)]
    assert sum(sizes) == 3000 * 1500
    assert max(sizes) <= 2**22


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_result_too_large_is_refused_before_it_is_allocated():
    run_python("""
        import resource
        import numpy as np, pytest
        from engine import build, draw

        X, _ = draw("normal", 100_000, 2)
        index = build(X, "tree", n_jobs=1)
        index.query(X[:300], 1)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
        for search in (lambda: index.query(X, 100_000), lambda: index.query_radius(X, np.inf)):
            with pytest.raises(ValueError, match="10,000,000,000 neighbours; the limit is"):
                search()
    """)


def test_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="2,147,483,648 rows; the limit is"):
        Index(np.broadcast_to(np.uint8(0), (2**31, 1)))


def test_a_second_search_reuses_the_scratch_of_the_first():
    X, _ = draw("normal", 3000, 40)
    index = build(X, "scan", n_jobs=1)
    first = index.query(X, 10)
    buffers = list(scratch._idle)
    assert buffers
    assert not any(np.shares_memory(buffer, part) for buffer in buffers for part in first)
    assert np.array_equal(index.query(X, 10), first)
    assert sorted(map(id, scratch._idle)) == sorted(map(id, buffers))


def test_importing_the_search_frees_no_large_block():
    """glibc would take that as a sign to keep the host's freed memory."""
    run_python("""
        import tracemalloc
        import numba, scipy.sparse

        tracemalloc.start()
        import nearkin.search
        kept, peak = tracemalloc.get_traced_memory()
        assert peak - kept < 2**22
    """)
