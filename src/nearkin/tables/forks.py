"""A forked process inherits Polars' pool of threads without the threads, and would wait for them for ever."""

import os
import re
from contextlib import suppress
from pathlib import Path

_were_started = _are_lost = False


def has_threads() -> bool:
    """Whether Polars can run expressions and read files in this process."""
    return not _are_lost


def require_threads(job: str) -> None:
    """Raise a RuntimeError in place of hanging."""
    if _are_lost:
        raise RuntimeError(
            f"Cannot {job} in a process that was forked after Polars started its threads. Predicting from "
            "records, dicts and frames works here; for the rest, start processes by 'spawn' or 'forkserver'."
        )


def _before_fork() -> None:
    global _were_started
    names = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has ended.
            names.append(path.read_bytes())
    # Only Linux lists a process's threads. Elsewhere we must assume the worst.
    _were_started = not names or any(re.match(rb"polars-\d|async-executor", name) for name in names)


def _after_fork() -> None:
    global _are_lost
    _are_lost |= _were_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
