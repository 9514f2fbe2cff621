"""Times a contender in a process of its own, since a library's idle threads spin and would slow the next."""

import math
import multiprocessing
import pickle
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.machine import CORES
from benchmarks.peers import CONTENDERS, Found, Search
from benchmarks.workloads import Workload


def hopeless_beyond(best: float) -> float:
    """The estimate from which a contender cannot beat the best time so far. Short estimates are noisier."""
    return min(3 * best, 1.5 * best + 0.3)


@dataclass
class Entry:
    """One contender with one setting on one workload."""

    contender: str
    setting: dict[str, Any]
    estimate: float = math.inf
    times: list[float] = field(default_factory=list)
    recall: float | None = None
    exact: bool | None = None
    backend: str | None = None
    error: str | None = None

    @property
    def seconds(self) -> float:
        """The median of its whole runs; infinite if it had none, or failed."""
        return statistics.median(self.times) if self.times else math.inf


def fastest(entries: list[Entry]) -> Entry | None:
    """The fastest of those that ran in full."""
    return min((entry for entry in entries if entry.times), key=lambda entry: entry.seconds, default=None)


class Processes:
    """A process for each contender, kept between workloads. Only one of them works at a time."""

    def __init__(self) -> None:
        self._pools: dict[str, ProcessPoolExecutor] = {}

    def call(self, task: Callable[..., Any], entry: Entry, *arguments: Any) -> Any:
        """Return `task(entry, *arguments)`. If the contender raises or crashes, note that in the entry."""
        if entry.contender not in self._pools:
            self._pools[entry.contender] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        time.sleep(0.05)  # lets the previous contender's threads fall asleep
        try:
            return self._pools[entry.contender].submit(task, entry, *arguments).result()
        except Exception as error:
            if isinstance(error, BrokenProcessPool):
                del self._pools[entry.contender]
            entry.error, entry.times = f"{type(error).__name__}: {error}", []
            return None


def probe(entry: Entry, path: Path, best: float) -> float:
    """Estimate fit plus search, given the best time so far. For a hopeless entry it may be a lower bound."""
    job, fit = _setup(entry, path)
    fit(job.head(300))(job.queries[:16])  # imports, and starts threads
    for parts in (64, 8):
        fitting, search = timed(fit, job.head(job.X.shape[0] // parts))
        if fitting > 0.02:  # fitting all the rows is dear, so see whether a part is already too slow
            at_least = parts * fitting
            if at_least < hopeless_beyond(best) < math.inf:
                at_least += _estimate_search(search, job, best)
            if at_least > hopeless_beyond(best):
                return at_least
    fitting, search = timed(fit, job)
    return fitting + _estimate_search(search, job, best)


def _estimate_search(search: Search, job: Workload, best: float) -> float:
    """Extrapolate from ever larger slices of the queries."""
    queries = job.queries.shape[0]
    size, previous_size, previous = min(4, queries), 0, math.inf
    while True:
        start = (queries - size) // 2  # sorted queries are least typical at the ends
        seconds = timed(search, job.queries[start : start + size])[0]
        if size == queries or seconds > max(hopeless_beyond(best), 0.05):
            return seconds
        # A call has a fixed cost too, so wait until the time grows with the slice, and follow the slope.
        if seconds > max(2 * previous, 0.01):
            estimate = seconds + (seconds - previous) / (size - previous_size) * (queries - size)
            # A small slice may keep only one core busy, so it can prove only a large gap.
            if seconds > min(best / 6, 0.3) or estimate > 4 * CORES * best:
                return estimate
        size, previous_size, previous = min(4 * size, queries), size, seconds


def measure(
    entry: Entry, path: Path, runs: int, seconds: float, sample: np.ndarray
) -> tuple[list[float], Found]:
    """Add whole runs until there are that many and they last that long. Also return the sampled answers."""
    job, fit = _setup(entry, path)
    if CONTENDERS[entry.contender].package == "nearkin":
        fit(job)(job.Q)  # loads or compiles whichever kernels this data needs
    times = entry.times
    while True:
        elapsed, found = timed(lambda: fit(job)(job.Q))
        times.append(elapsed)
        if len(times) >= runs and sum(times) >= seconds:
            break

    def sampled(answers: Any) -> list[np.ndarray] | None:
        return None if answers is None else [np.array(answers[query], ndmin=1) for query in sample.tolist()]

    return times, Found(sampled(found.rows), sampled(found.distances), found.backend)


def _setup(entry: Entry, path: Path) -> tuple[Workload, Callable[[Workload], Search]]:
    job = _prepared(entry.contender, path)
    return job, CONTENDERS[entry.contender].on_the_clock(job, entry.setting)


@lru_cache(maxsize=1)
def _prepared(contender: str, path: Path) -> Workload:
    with path.open("rb") as file:
        return CONTENDERS[contender].prepare(pickle.load(file))


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result
