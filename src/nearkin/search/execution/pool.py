"""The helper threads that all searches share.

`ThreadPoolExecutor` refuses work, and even its import, once the main thread has ended. These are daemon
threads instead, so they serve for as long as any other thread runs.
"""

import atexit
import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue

from nearkin.search.execution.cores import caller, core_count


class Pool:
    """Helper threads that start when they are needed, and keep off their caller's core.

    In a virtual machine, Linux often wakes a thread on the busy core that woke it, and leaves the idle ones
    asleep for milliseconds. That halves the speed of a short search.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future, Callable[[], None], int] | None] = SimpleQueue()
        self._threads: dict[int, threading.Thread] = {}  # by native id
        self._wanted, self._most = 0, max(32, core_count())
        self._lock, self._is_closed = threading.Lock(), False
        self._avoided: tuple[int, int] | None = None
        self._this_core = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else None
        atexit.register(self._close)

    def run(self, job: Callable[[], None], helpers: int) -> None:
        """Run `job` in the caller, and in up to this many helpers that come free before it returns."""
        try:
            with self._lock:
                self._wanted += helpers
                futures = self._start(job, helpers)
            job()
            for future in futures:
                if not future.cancel():
                    future.result()
        finally:
            with self._lock:
                self._wanted -= helpers

    def _start(self, job: Callable[[], None], helpers: int) -> list[Future]:
        if self._is_closed:
            return []
        with contextlib.suppress(RuntimeError):  # The system has no thread to spare, or Python is exiting.
            while len(self._threads) < min(self._wanted, self._most):
                thread = threading.Thread(target=self._serve, name="nearkin", daemon=True)
                thread.start()
                self._threads[thread.native_id or 0] = thread
        if self._this_core and threading.get_native_id() not in self._threads:
            self._avoid(self._this_core())
        futures: list[Future] = [Future() for _ in range(min(helpers, len(self._threads)))]
        cores = core_count()
        for future in futures:
            self._jobs.put((future, job, cores))
        return futures

    def _avoid(self, core: int) -> None:
        """Pin the helpers to the caller's other cores, if it has any."""
        if self._avoided != (core, len(self._threads)):
            self._avoided, allowed = (core, len(self._threads)), os.sched_getaffinity(0)
            with contextlib.suppress(OSError):  # A sandbox may forbid it.
                for helper in self._threads:
                    os.sched_setaffinity(helper, allowed - {core} or allowed)

    def _serve(self) -> None:
        while entry := self._jobs.get():
            _fulfil(*entry)
            del entry  # An idle thread must not keep the job's arrays alive.
        self._jobs.put(None)  # This stops the next thread.

    def _close(self) -> None:
        """Wait for the helpers: after Ctrl-C one may be in a kernel, whose memory Python is about to free."""
        self._is_closed = True
        self._jobs.put(None)
        for thread in list(self._threads.values()):
            thread.join()


def _fulfil(future: Future, job: Callable[[], None], cores: int) -> None:
    caller.cores = cores
    if future.set_running_or_notify_cancel():
        try:
            job()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)


shared_pool = cache(Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=shared_pool.cache_clear)
