"""Times a contender in a process of its own, since a library's idle threads spin and would slow the next."""

import math
import multiprocessing
import pickle
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import CONTENDERS, Found
from benchmarks.workloads import Workload


@dataclass
class Entry:
    """One contender with one setting on one workload. With no runs, `seconds` is a probe's estimate."""

    contender: str
    setting: dict[str, Any]
    seconds: float = math.inf
    runs: int = 0
    recall: float | None = None
    exact: bool | None = None
    backend: str | None = None
    error: str | None = None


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
            entry.error, entry.seconds = f"{type(error).__name__}: {error}", math.inf
            return None


def probe(entry: Entry, path: Path, best: float) -> float:
    """Estimate fit plus search from ever larger slices of the queries, given the best time so far."""
    job, fit = _setup(entry, path)
    rows, queries = job.X.shape[0], job.queries.shape[0]
    fit(replace(job, X=job.X[:1000]))(job.queries[:64])  # imports, and starts threads

    at_least = 16 * _timed(fit, replace(job, X=job.X[: max(job.k, rows // 16)]))[0]
    if at_least > max(3 * best, 0.5):
        return at_least
    fitting, search = _timed(fit, job)
    size, previous_size, previous = 8, 0, 0.0
    while True:
        size = min(size, queries)
        start = (queries - size) // 2  # sorted queries are least typical at the ends
        seconds = _timed(search, job.queries[start : start + size])[0]
        if size == queries or (previous_size and seconds > min(best / 4, 0.25)):
            # The slope between two slices leaves out what a call costs whatever its size.
            slope = max(seconds - previous, 0) / (size - previous_size)
            return fitting + seconds + slope * (queries - size)
        size, previous_size, previous = 4 * size, size, seconds


def measure(
    entry: Entry, path: Path, best: float, repeats: int, sample: np.ndarray
) -> tuple[list[float], Found]:
    """Time whole runs, and return the answers to the sampled queries too.

    A short job is repeated for half a second; a long one that is clearly behind `best` runs only once.
    """
    job, fit = _setup(entry, path)
    if CONTENDERS[entry.contender].package == "nearkin":
        fit(job)(job.Q)  # loads or compiles whichever kernels this data needs
    times: list[float] = []
    while sum(times) < 0.5 or (len(times) < repeats and statistics.median(times) < 1.1 * best):
        seconds, found = _timed(lambda: fit(job)(job.Q))
        times.append(seconds)

    def sampled(answers: Any) -> list[np.ndarray] | None:
        return None if answers is None else [np.array(answers[query], ndmin=1) for query in sample.tolist()]

    return times, Found(sampled(found.rows), sampled(found.distances), found.backend)


def _setup(entry: Entry, path: Path) -> tuple[Workload, Callable[[Workload], Any]]:
    return _prepared(entry.contender, path), partial(CONTENDERS[entry.contender].fit, **entry.setting)


@lru_cache(maxsize=1)
def _prepared(contender: str, path: Path) -> Workload:
    with path.open("rb") as file:
        return CONTENDERS[contender].prepare(pickle.load(file))


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result
