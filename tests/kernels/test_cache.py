"""Compiled code is kept on disk, and nothing that happens to that folder changes an answer."""

import os
import shutil
import stat
from pathlib import Path

import platformdirs
import pytest
from container import run_contained
from engine import finish, run_python, start_python

import nearkin

SEARCH = """
    import nearkin
    from numba.core import event

    with event.install_recorder("numba:compile") as compiles:
        assert nearkin.Index([[0.0], [5.0], [1.0]]).query([[4.0]], 2)[1].tolist() == [[1, 2]]
    print(len(compiles.buffer))
"""


ONE_KERNEL = """
    import numpy as np
    from nearkin.kernels.sparse.postings import count_columns

    counts = np.zeros(2, int)
    count_columns(np.array([1, 1]), counts)
    assert counts.tolist() == [0, 2]
"""
STRANGER = ["--map-user=54321", "--map-group=54321"]  # who has no passwd entry, and none of root's powers
NO_HOME = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR", "USER", "LOGNAME"])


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


def test_a_read_only_cache_is_read_and_the_rest_compiled(warm, tmp_path):
    folder = shutil.copytree(warm, tmp_path / "cache")
    for path in [folder, *folder.iterdir()]:
        path.chmod(0o555)
    assert run_contained(STRANGER, SEARCH, NEARKIN_CACHE_DIR=folder) == ("0\n", "")
    assert "set NEARKIN_CACHE_DIR" in run_contained(STRANGER, ONE_KERNEL, NEARKIN_CACHE_DIR=folder)[1]
    assert len(files(folder)) == len(files(warm))


def test_a_user_with_no_home_keeps_no_kernels_where_others_can_write(tmp_path):
    code = f"""
    import os, pwd
    os.chdir(os.environ["TMPDIR"])
    assert os.getuid() not in [user.pw_uid for user in pwd.getpwall()]
    {ONE_KERNEL}"""
    _, errors = run_contained(STRANGER, code, TMPDIR=tmp_path, NEARKIN_CACHE_DIR=None, **NO_HOME)
    assert "set NEARKIN_CACHE_DIR" in errors
    assert not list(tmp_path.iterdir())


def test_a_user_with_no_home_gets_a_model_and_a_report(tmp_path):
    """The kernels are those of the other tests, since all that a fit needs are slow to compile."""
    table, report = Path(__file__).parents[2] / "examples" / "iris.csv", tmp_path / "report.html"
    code = f"""
        import os
        from nearkin.cli import main

        os.chdir(os.environ["TMPDIR"])
        main(["fit", {str(table)!r}, "--target", "species", "--report", "report.html"])
    """
    cache = os.environ.get("NEARKIN_CACHE_DIR") or platformdirs.user_cache_dir("nearkin")
    run_contained(STRANGER, code, TMPDIR=tmp_path, NEARKIN_CACHE_DIR=cache, **NO_HOME)
    assert "setosa" in report.read_text()


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
@pytest.mark.parametrize(("umask", "of_file", "of_folder"), [(0o022, 0o644, 0o755), (0o077, 0o600, 0o700)])
def test_files_are_as_readable_as_the_umask_allows(umask, of_file, of_folder, tmp_path):
    run_python(f"\n    import os; os.umask({umask}){ONE_KERNEL}", NEARKIN_CACHE_DIR=tmp_path / "cache")
    (file,) = files(tmp_path)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent, tmp_path / "cache")]
    assert modes == [of_file, of_folder, of_folder]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_no_draft(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    run_python(f"\n    {limit}{ONE_KERNEL}", NEARKIN_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1)
    assert not files(tmp_path)


def test_an_edit_in_a_subfolder_of_the_kernels_makes_the_cache_stale(tmp_path):
    inner = shutil.copytree(Path(nearkin.__file__).parent, tmp_path / "nearkin") / "kernels" / "one" / "two"
    inner.mkdir(parents=True)
    compiled = []
    for source in ("LANES = 8", "LANES = 8", "LANES = 4"):
        (inner / "callee.py").write_text(source)
        _, errors = run_python(ONE_KERNEL, NEARKIN_CACHE_DIR=tmp_path / "cache", PYTHONPATH=tmp_path)
        compiled.append("compiling" in errors)
    assert compiled == [True, False, True]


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
