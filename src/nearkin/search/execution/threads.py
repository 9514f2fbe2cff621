"""Serial kernels run in blocks on our own threads, which survive a fork and let Ctrl-C through."""

import os
from collections.abc import Callable, Sequence
from numbers import Integral

import numpy as np

from nearkin.search.execution.cores import core_count
from nearkin.search.execution.pool import shared_pool

_WORTH_A_THREAD = 2**15  # cells


def thread_count(n_jobs: int | None) -> int:
    """How many threads `n_jobs` means. None is every usable core, up to OMP_NUM_THREADS; -1 has no cap."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, got {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = core_count()
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) else cores


def spans(total: int, size: int) -> list[slice]:
    """Cover range(total) with slices of at most `size`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def even_spans(total: int, parts: int, largest: int, grain: int = 1) -> list[slice]:
    """Cover range(total) with slices of equal length, at most `largest`.

    Where it can, it makes their number a multiple of `parts`, and their length a multiple of `grain`.
    """
    parts *= max(1, -(-total // (parts * largest)))
    return spans(total, min(max(1, -(-total // (parts * grain))) * grain, largest))


def row_spans(X: np.ndarray, cells: int = 2**19, threads: int = 1) -> list[slice]:
    """Spans of rows with about this many cells each, or fewer if that gives more threads a span."""
    cells = min(cells, max(X.size // threads + X.shape[1], _WORTH_A_THREAD))
    return spans(len(X), 1 + cells // max(X.shape[1], 1))


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written. Kernels take users' arrays so, and compile once for both kinds."""
    view = array.view()
    view.flags.writeable = False
    return view


def run[Task, Result](work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Return `work` of each task. The caller is one of the threads, so nested calls cannot deadlock."""
    if threads == 1 or len(tasks) < 2:
        return [work(task) for task in tasks]
    # Threads take tasks that lie far apart. Adjacent ones write to the same new huge page, and the system
    # would zero it for each.
    apart = -(-len(tasks) // threads)
    waiting = sorted(range(len(tasks)), key=lambda number: number % apart)[::-1]
    results: dict[int, Result] = {}

    def drain() -> None:
        try:
            while True:
                try:
                    number = waiting.pop()
                except IndexError:
                    return
                results[number] = work(tasks[number])
        finally:
            waiting.clear()  # After an error or Ctrl-C, no thread starts another task.

    shared_pool().run(drain, min(threads, len(tasks)) - 1)
    return [results[number] for number in range(len(tasks))]
