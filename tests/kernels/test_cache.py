"""Compiled code is kept on disk, and nothing that happens to that folder changes an answer."""

import shutil
from pathlib import Path

import pytest
from engine import finish, run_python, start_python

import nearkin

SEARCH = """
    import nearkin
    from numba.core import event

    with event.install_recorder("numba:compile") as compiles:
        assert nearkin.Index([[0.0], [5.0], [1.0]]).query([[4.0]], 2)[1].tolist() == [[1, 2]]
    print(len(compiles.buffer))
"""


def compiles(folder, **environment):
    """Search in a new process. Return whether it compiled, which it must say exactly once."""
    output, errors = run_python(SEARCH, NEARKIN_CACHE_DIR=folder, **environment)
    compiled = int(output) > 0
    assert errors.count("compiling") == compiled
    return compiled


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A cache that two processes filled at the same time."""
    folder = tmp_path_factory.mktemp("cache")
    processes = [start_python(SEARCH, NEARKIN_CACHE_DIR=folder) for _ in range(2)]
    assert any(["compiling" in finish(process)[1] for process in processes])  # noqa: C419 (wait for all)
    return folder


def test_after_processes_start_cold_together_the_next_compiles_nothing(warm):
    assert not compiles(warm)


def test_damaged_files_are_compiled_again_and_replaced(warm, tmp_path):
    folder = shutil.copytree(warm, tmp_path / "cache")
    truncated, emptied, flipped, *_ = files(folder)
    truncated.write_bytes(truncated.read_bytes()[:1000])
    emptied.write_bytes(b"")
    flipped.write_bytes(flipped.read_bytes()[:-500] + bytes(500))
    assert compiles(folder)
    assert not compiles(folder)


def test_no_writable_folder(tmp_path):
    (tmp_path / "file").touch()
    assert compiles(tmp_path / "file" / "cache")


def test_an_edit_to_any_kernel_file_makes_the_cache_stale(warm, tmp_path):
    package = shutil.copytree(Path(nearkin.__file__).parent, tmp_path / "nearkin")
    with (package / "kernels" / "norms.py").open("a") as callee:
        callee.write("# edited\n")
    assert compiles(shutil.copytree(warm, tmp_path / "cache"), PYTHONPATH=tmp_path)


def test_no_back_end_compiles_in_a_second_process():
    code = """
        from numba.core import event
        from engine import BACKENDS, LARGE, build, draw

        X, Q = draw("lattice", LARGE, 9)
        with event.install_recorder("numba:compile") as compiles:
            for backend in BACKENDS:
                build(X, backend).query(Q, 3)
        print(len(compiles.buffer))
    """
    run_python(code)
    assert run_python(code) == ("0\n", "")
