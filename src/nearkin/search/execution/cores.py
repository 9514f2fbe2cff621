"""Count the cores that this process may use."""

import contextlib
import os
import threading
from functools import cache
from pathlib import Path, PurePosixPath


class _Caller(threading.local):
    """In a thread of our pool, the cores of the thread that it works for. Pinning narrows its own."""

    cores: int | None = None


caller = _Caller()


def core_count() -> int:
    """How many cores this thread may run on, up to the process's CPU quota."""
    if caller.cores:
        return caller.cores
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = cpu_quota()
    return quota if quota and quota < cores else cores


@cache
def cpu_quota(mount: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> int | None:
    """The least quota of the process's control group and those above it, rounded up to whole cores.

    joblib reads only the top group, takes 0.1 s to import, and cannot be imported once the main thread ends.
    """
    groups = {PurePosixPath()}  # a container sees its own group at the top
    with contextlib.suppress(OSError, ValueError):
        for line in Path(membership).read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = PurePosixPath(name.lstrip("/"))
                groups.update([group, *group.parents])
    version_2 = [_quota_in(Path(mount, group), "cpu.max") for group in groups]
    version_1 = [
        _quota_in(Path(mount, "cpu", group), "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in groups
    ]
    return min(filter(None, version_2 + version_1), default=None)


def _quota_in(folder: Path, *files: str) -> int | None:
    """The files hold the time allowed in each period, then the period. "max" and −1 mean no limit."""
    try:
        allowed, period = (int(word) for name in files for word in (folder / name).read_text().split())
    except OSError, ValueError:
        return None
    return -(-allowed // period) if allowed > 0 and period > 0 else None
