"""What the search needs to know of the cluster, and how an object gets to its workers."""

import pickle
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import dask
from dask.system import CPU_COUNT
from dask.utils import typename

from nearkin.search.cluster.blocks import Blocks, Graph
from nearkin.search.cluster.shard import Shard

try:
    import distributed
except ImportError:
    raise ImportError("Searching on Dask needs an extra: pip install 'nearkin[dask]'") from None

_SHARED: WeakKeyDictionary[Any, tuple[Any, Blocks]] = WeakKeyDictionary()


class SearchBesideShards(distributed.SchedulerPlugin):
    """Tell the scheduler to prefer, for a task on a shard, a worker that holds it.

    Left alone, it copies the shard to whichever worker has the shorter queue, and keeps the copies until the
    job ends. An annotation would say the same, but does not survive the optimising of an array's graph. It is
    only a preference, so a dead worker's tasks go elsewhere and an idle worker may still take some.
    """

    name = "nearkin-search-beside-shards"
    idempotent = True

    def update_graph(self, scheduler: Any, *, tasks: Any, **_: Any) -> None:
        shard = typename(Shard)
        for task in filter(None, map(scheduler.tasks.get, tasks)):
            for needed in task.dependencies:
                if needed.type == shard and needed.who_has and not task.worker_restrictions:
                    task.worker_restrictions = {worker.address for worker in needed.who_has}
                    task.loose_restrictions = True


def current_client() -> Any:
    """The client that Dask would compute on, or None if it would use this process's threads."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, distributed.Client) else None


def thread_total() -> int:
    """How many tasks can run at once."""
    client = current_client()
    return max(sum(client.nthreads().values()), 1) if client else CPU_COUNT


def share(value: Any, owner: Any, version: Any = None) -> Blocks:
    """A single block that holds a copy of `value`, sent once for as long as `owner` lives.

    It is the result of a task, which the scheduler can run again, where scattered data would die with its
    worker. A new `version`, or another client, gets a new copy.
    """
    client = current_client()
    stamp = (client and client.id, version)
    known, block = _SHARED.get(owner, (None, None))
    if block is None or known != stamp or not _is_held(block, client):
        graph = Graph()
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            block = graph.blocks([graph.add(_load_model, cloudpickle.dumps(value))], [1]).persist()
        _SHARED[owner] = stamp, block
    return block


def _is_held(block: Blocks, client: Any) -> bool:
    """A restart of the cluster cancels its futures."""
    return client is None or not any(future.cancelled() for future in distributed.futures_of(block))


def _load_model(pickled: bytes) -> Any:
    return pickle.loads(pickled)
