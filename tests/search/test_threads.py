"""Threads, forks, worker processes and Ctrl-C."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from container import run_contained
from engine import BACKENDS, assert_same, build, draw, run_python

from nearkin.search.execution.cores import cpu_quota
from nearkin.search.execution.threads import run, thread_count

X, _ = draw("lattice", 6000, 12)
Q = X[:1500] + 0.25
CORES = joblib.cpu_count()
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.mark.parametrize(
    ("n_jobs", "cap", "expected"),
    [
        (None, "", CORES),
        (None, "1", 1),
        (None, "1,4", 1),
        (None, "9999", CORES),
        (None, "0", CORES),
        (None, "many", CORES),
        (3, "1", 3),
        (-1, "1", CORES),
        (-2, "", max(CORES - 1, 1)),
        (-9999, "", 1),
    ],
)
def test_thread_count(n_jobs, cap, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", cap)
    assert thread_count(n_jobs) == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_search_starts_threads_only_where_it_may():
    code = """
        import os, threading
        from engine import build, draw

        def threads_after_search(n_jobs=None):
            build(draw("normal", 20_000, 3)[0], "tree", n_jobs=n_jobs).query(None, 1)
            return threading.active_count()

        assert threads_after_search() == 1
        del os.environ["OMP_NUM_THREADS"]
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert threads_after_search() == 1
        assert threads_after_search(n_jobs=2) > 1
    """
    run_python(code, OMP_NUM_THREADS=1)


@pytest.mark.skipif(CORES < 2, reason="one core leaves none to pin a helper to")
def test_a_pinned_helper_counts_the_cores_of_its_caller():
    both = threading.Barrier(2, timeout=300)

    def count(_):
        both.wait()
        return thread_count(-1)

    assert run(count, [0, 1], 2) == [CORES, CORES]


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")


def version_1(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": str(quota), f"cpu/{group}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": ""}, None),
        ("0::/a/b", {"a/cpu.max": "3000 1000", "a/b/cpu.max": "8000 1000", "c/cpu.max": "1000 1000"}, 3),
        ("0::/a/b:c", {"a/cpu.max": "max 1000", "a/b:c/cpu.max": "8000 1000"}, 8),
        ("4:cpu,cpuacct:/docker/1f", version_1(".", 200000), 2),
        ("5:cpuset:/b\n4:cpu,cpuacct:/a", version_1(".", -1) | version_1("a", 400000) | version_1("b", 1), 4),
        ("4:cpu:/", version_1(".", -1), None),
        ("unreadable", {"cpu.max": "200000 100000"}, 2),
        (None, {}, None),
    ],
)
def test_cpu_quota(membership, files, expected, tmp_path):
    write_files(tmp_path, files | ({"membership": membership} if membership else {}))
    assert cpu_quota(str(tmp_path), str(tmp_path / "membership")) == expected


def test_a_container_uses_only_its_quota_of_a_large_machine(tmp_path):
    write_files(tmp_path, {"cpu.max": "200000 100000"})
    code = """
        import os, threading
        from engine import build, draw
        from nearkin.search.execution.threads import thread_count

        os.sched_getaffinity, os.cpu_count = lambda _: set(range(96)), lambda: 96
        assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, 5)] == [2, 2, 1, 5]
        build(draw("normal", 50_000, 3)[0], "tree").query(None, 1)
        assert threading.active_count() == 2
    """
    run_contained(["--map-root-user", "--mount"], code, cgroups=tmp_path, OMP_NUM_THREADS="")


LATE_SEARCH = """
    import atexit, threading
    import nearkin
    import scipy.sparse  # SciPy cannot be imported once the main thread has ended.

    def search():
        from engine import assert_same, build, draw

        X, _ = draw("normal", 50_000, 3)
        assert_same(*(build(X, "tree", n_jobs=n_jobs).nearest(X, 3) for n_jobs in (2, 1)))
        print("answered")

    def once_main_has_ended(job):
        threading.Thread(target=lambda: (threading.main_thread().join(), job())).start()
"""


@pytest.mark.parametrize(
    "plan",
    [
        "once_main_has_ended(search)",
        "search(); once_main_has_ended(search)",
        "atexit.register(search)",
        "search(); atexit.register(search)",
        "atexit.register(search); search()",
    ],
)
def test_a_search_after_the_main_thread_has_ended(plan):
    """Such a search cannot change the exit code, so it prints."""
    output, errors = run_python(f"{LATE_SEARCH}\n    {plan}")
    assert output.split() == ["answered"] * plan.count("search"), errors


def test_helpers_still_work_after_the_main_thread_has_ended():
    output, errors = run_python(f"""{LATE_SEARCH}
    from nearkin.search.execution.threads import run

    both = threading.Barrier(2, timeout=300)
    run(lambda _: both.wait(), [0, 1], 2)
    once_main_has_ended(lambda: print(sorted(run(lambda _: both.wait(), [0, 1], 2))))
    """)
    assert output == "[0, 1]\n", errors


def test_the_caller_does_the_work_if_no_thread_can_start():
    run_python("""
        import threading
        from nearkin.search.execution.threads import run

        threading.stack_size(2**60)
        assert run(abs, [-1, -2, -3], 3) == [1, 2, 3]
        assert threading.active_count() == 1
    """)


def test_exit_waits_for_a_helper_that_an_error_left_at_work():
    output, _ = run_python("""
        import contextlib, threading, time
        from nearkin.search.execution.threads import run

        both = threading.Barrier(2, timeout=300)

        def work(_):
            both.wait()
            if threading.current_thread() is threading.main_thread():
                raise KeyError
            time.sleep(0.5)  # which a process that did not wait would cut short
            print("finished")

        with contextlib.suppress(KeyError):
            run(work, [0, 1], 2)
    """)
    assert output == "finished\n"


def test_an_error_in_another_thread_reaches_the_caller():
    both_started, caller = threading.Barrier(2, timeout=300), threading.current_thread()

    def work(_):
        both_started.wait()
        if threading.current_thread() is not caller:
            raise KeyError("from the other thread")

    with pytest.raises(KeyError, match="other thread"):
        run(work, [0, 1], 2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_sixteen_threads_share_an_index(backend):
    index, together = build(X, backend, n_jobs=4), threading.Barrier(16, timeout=300)

    def search(number):
        queries = Q[number::8]
        return index.nearest(queries, 1 + number), index.within(queries, number / 8)

    def search_together(number):
        together.wait()
        return search(number)

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(search_together, range(16)))
    for number, answer in enumerate(answers):
        for found, expected in zip(answer, search(number), strict=True):
            assert_same(found, expected)


def test_joblib_workers_search_an_index_in_read_only_shared_memory():
    indexes = [build(X, backend, n_jobs=2) for backend in BACKENDS]
    answers = joblib.Parallel(2, max_nbytes=1000)(joblib.delayed(index.nearest)(Q, 5) for index in indexes)
    for found in answers:
        assert_same(found, indexes[0].nearest(Q, 5))


@posix_only
def test_a_forked_child_gives_the_same_answers_on_threads_of_its_own():
    run_python("""
        import os, signal, threading
        from engine import BACKENDS, assert_same, build, draw

        X, _ = draw("normal", 3000, 8)
        indexes = [build(X, backend, n_jobs=2) for backend in BACKENDS]
        before = [index.nearest(X, 3) for index in indexes]
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        else:
            signal.alarm(600)
        for index, expected in zip(indexes, before):
            assert_same(index.nearest(X, 3), expected)
        assert threading.active_count() > 1
    """)


@posix_only
def test_ctrl_c_stops_a_long_search():
    """Of many blocks, only the one that each thread has begun is searched."""
    run_python("""
        import signal, threading
        import pytest
        from engine import BACKENDS, assert_same, build, draw
        from nearkin.search.execution import batches
        from nearkin.search.execution.pool import shared_pool

        def interrupted_block(*arguments):
            begun.append(threading.current_thread())
            if len(begun) <= 2:
                both.wait()
            if threading.current_thread() is threading.main_thread():
                signal.raise_signal(signal.SIGINT)
            assert stopped.wait(300)
            return search_block(*arguments)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, Q = draw("normal", 20_000, 48)
        search_block, both = batches.search_block, threading.Barrier(2, timeout=300)
        for backend in BACKENDS:
            index, begun, stopped = build(X, backend, n_jobs=2), [], threading.Event()
            before = index.nearest(Q, 3)
            batches.search_block = interrupted_block
            with pytest.raises(KeyboardInterrupt):
                index.query(X, 3)
            stopped.set()
            shared_pool()._close()  # This waits for the helpers, so one that went on would show.
            shared_pool.cache_clear()
            assert len(begun) == 2
            batches.search_block = search_block
            assert_same(index.nearest(Q, 3), before)
    """)


def test_search_does_not_import_scikit_learn():
    run_python("""
        import sys, nearkin
        assert nearkin.Index([[0.0], [1.0]]).query([[0.9]], 1)[1] == 1
        assert not {"sklearn", "polars", "pandas", "matplotlib"} & set(sys.modules)
    """)
