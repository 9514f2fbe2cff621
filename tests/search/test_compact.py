"""float16 and int8 rows keep their size, and the rows of a mapped file stay in it."""

import sys
import tracemalloc

import numpy as np
import pytest
from engine import DENSE_BACKENDS, LARGE, assert_agree, build, draw, run_python
from numpy.testing import assert_array_equal

from nearkin import Index


def compact(kind, rows, columns, dtype):
    X, Q = draw(kind, rows, columns)
    return (X * 20).clip(-128, 127).astype(dtype), Q * 20


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot", "chebyshev", "seuclidean"])
@pytest.mark.parametrize("kind", ["normal", "parallel"])
def test_compact_rows_give_the_bits_of_floats(kind, metric, dtype):
    X, Q = compact(kind, LARGE, 70, dtype)
    reference = build(X.astype(np.float32), "exhaustive", metric)
    for backend in DENSE_BACKENDS:
        index = build(X, backend, metric)
        assert_agree(index, reference, Q, ks=(10,))
        assert_array_equal(index.data, X, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_compact_rows_gain_only_their_codes(dtype):
    X, _ = compact("normal", 20_000, 128, dtype)
    Index(X)  # so that loading kernels is not counted
    tracemalloc.start()
    index = Index(X)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < X.nbytes + 1.2 * X.size
    assert_array_equal(index.query(None, 1, where=np.arange(len(X)) == 7)[1][:7], 7)


def test_only_a_read_only_map_is_kept(tmp_path):
    np.save(tmp_path / "rows.npy", draw("normal", LARGE, 70)[0])
    for mode in ("r", "r+", "c"):
        X = np.load(tmp_path / "rows.npy", mmap_mode=mode)
        assert np.shares_memory(Index(X).data, X) == (mode == "r")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux caps private memory apart from mapped files.")
def test_a_mapped_file_is_searched_under_a_memory_cap(tmp_path):
    X = np.random.default_rng(0).standard_normal((60_000, 512), np.float32)
    np.save(tmp_path / "rows.npy", X)
    code = """
        import re, resource, sys
        import numpy as np
        from nearkin import Index

        X = np.load(sys.argv[1], mmap_mode="r")
        Index(X[:10_000], "cosine", n_jobs=1).query(X[:50], 3)  # loads the kernels
        used = 1024 * int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1])
        resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 2, resource.RLIM_INFINITY))
        print(*Index(X, "cosine", n_jobs=1).query(X[-50:] + 0.01, 3)[1][:, 0])
    """
    assert run_python(code, tmp_path / "rows.npy")[0].split() == [str(row) for row in range(59_950, 60_000)]
