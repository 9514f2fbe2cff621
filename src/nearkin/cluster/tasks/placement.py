"""Tell the scheduler where our tasks should run.

Annotations would say the same, but do not survive the optimising of an array's graph. These are only
preferences, so a dead worker's tasks go elsewhere and an idle worker may still take some.
"""

from collections import Counter
from typing import Any

import distributed

_BUILDS_SHARD, _LOADS_MODEL = "Shard", "load_model"  # as `Graph.add` names those tasks
_STEPS_TO_INPUT = 4  # tasks to look back through: a block may be converted, cut and joined on its way


class Placement(distributed.SchedulerPlugin):
    """Search a shard where it lies, and spread new shards and a model's queries evenly over the workers.

    Left alone, the scheduler copies a shard to whichever worker has the shorter queue, and keeps the copies.
    Yet where the input lies on a few workers, it leaves the others idle rather than move a large model.
    """

    name = "nearkin-placement"
    idempotent = True

    def update_graph(self, scheduler: Any, *, tasks: Any, **_: Any) -> None:
        new = [task for task in map(scheduler.tasks.get, tasks) if task and not task.worker_restrictions]
        for task in new:
            for needed in task.dependencies:
                if needed.prefix.name == _BUILDS_SHARD and needed.who_has:
                    _prefer(task, needed.who_has)
        _spread([task for task in new if _should_spread(task)], list(scheduler.running))


def _should_spread(task: Any) -> bool:
    is_ours = task.prefix.name == _BUILDS_SHARD or any(map(_is_model, task.dependencies))
    return is_ours and not task.who_has


def _is_model(task: Any) -> bool:
    return task.prefix.name == _LOADS_MODEL


def _spread(tasks: list, workers: list) -> None:
    """Balance tasks by the workers' threads, moving as few as possible away from their input.

    Tasks whose input is not yet in memory are left for Dask to place.
    """
    held = [(task, holder) for task in tasks if (holder := _holder_of_input(task)) in workers]
    threads, loads, moved = sum(worker.nthreads for worker in workers), Counter[Any](), []
    for task, holder in held:
        if loads[holder] * threads < len(held) * holder.nthreads:
            loads[holder] += 1
            _prefer(task, [holder])
        else:
            moved.append(task)
    for task in moved:
        idlest = min(workers, key=lambda worker: loads[worker] / worker.nthreads)
        loads[idlest] += 1
        _prefer(task, [idlest])


def _holder_of_input(task: Any) -> Any:
    """A worker that has the rows from which a task's block is made, or None."""
    for _ in range(_STEPS_TO_INPUT):
        inputs = (needed for needed in task.dependencies if not _is_model(needed))
        task = max(inputs, key=lambda needed: needed.get_nbytes(), default=None)
        if task is None or task.who_has:
            return task and next(iter(task.who_has))
    return None


def _prefer(task: Any, workers: Any) -> None:
    task.worker_restrictions = {worker.address for worker in workers}
    task.loose_restrictions = True
