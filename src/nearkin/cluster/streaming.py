"""Stream batches through the workers, and bring their results and warnings back in order."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from distributed import futures_of

from nearkin.cluster.tasks.workers import broadcast, current_client, thread_total

_TASKS_PER_THREAD = 3  # under way at once, which bounds the rows in memory
_task = threading.local()


def map_in_order(
    work: Callable[[Any], Any],
    batches: Iterable[Any],
    cut: Callable[[Any, int], Iterable[Any]],
    category: type[Warning],
) -> Iterator[Any]:
    """Yield `work(part)` for each part that `cut(batch, threads)` makes of each batch.

    `work`, with any model that it holds, goes to each worker once. Its warnings come here as `category`.
    """
    client, (replica,) = current_client(), futures_of(broadcast(work, owner=work))
    under_way: deque = deque()
    for batch in batches:
        threads = thread_total()
        for part in cut(batch, threads):
            under_way.append(client.submit(_answer_rows, replica, part, category, pure=False))
            while len(under_way) > _TASKS_PER_THREAD * threads:
                yield _received(under_way.popleft(), category)
    while under_way:
        yield _received(under_way.popleft(), category)


def _answer_rows(work: Callable[[Any], Any], part: Any, category: type) -> tuple[Any, list[str]]:
    """On a worker: the result, and the warnings that the user would have seen."""
    _collect_warnings(category)
    _task.warnings = []
    return work(part), vars(_task).pop("warnings")


def _received(future: Any, category: type[Warning]) -> Any:
    result, messages = future.result()
    for message in messages:
        warnings.warn(message, category, stacklevel=1)
    return result


@cache
def _collect_warnings(category: type) -> None:
    """Give each task its own warnings, which `catch_warnings` cannot do on a worker with several threads."""
    show = warnings.showwarning

    def collect(message: Any, *details: Any, **named: Any) -> None:
        if hasattr(_task, "warnings"):
            _task.warnings.append(str(message))
        else:
            show(message, *details, **named)

    warnings.simplefilter("always", category)
    warnings.showwarning = collect
