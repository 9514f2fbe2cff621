"""What the search needs to know of the cluster, and how an object gets to its workers."""

import pickle
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import dask
import numpy as np
from dask.system import CPU_COUNT

from nearkin.cluster.tasks.blocks import Blocks, Graph

try:
    import distributed

    from nearkin.cluster.tasks.placement import Placement
except ImportError:
    raise ImportError("Searching on Dask needs an extra: pip install 'nearkin[dask]'") from None

_BROADCASTS: WeakKeyDictionary[Any, tuple[Any, Blocks]] = WeakKeyDictionary()


def current_client() -> Any:
    """The client that Dask would compute on, or None if it would use this process's threads."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, distributed.Client) else None


def register_placement() -> bool:
    """Install the `Placement` plugin on the scheduler, and return whether there is a cluster."""
    if client := current_client():
        client.register_plugin(Placement())
    return client is not None


def thread_total() -> int:
    """How many tasks can run at once."""
    client = current_client()
    return max(sum(client.nthreads().values()), 1) if client else CPU_COUNT


def warn_client(message: str) -> None:
    """Give a warning that the user sees, even from a task."""
    distributed.warn(message, stacklevel=2)


def broadcast(value: Any, owner: Any, version: Any = None) -> Blocks:
    """A single block that holds a copy of `value`, sent once for as long as `owner` lives.

    It is the result of a task, which the scheduler can run again, where scattered data would die with its
    worker. A new `version`, or another client, gets a new copy.
    """
    client = current_client()
    stamp = (client and client.id, version)
    known, block = _BROADCASTS.get(owner, (None, None))
    if block is None or known != stamp or not is_held(block):
        register_placement()
        graph, pickled = Graph(), np.frombuffer(cloudpickle.dumps(value), np.uint8)
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            block = graph.blocks([graph.add(_load_model, pickled)], [1]).persist()
        _BROADCASTS[owner] = stamp, block
    return block


def is_held(blocks: Blocks) -> bool:
    """Whether persisted blocks are still there. Restarting or closing a client cancels its futures."""
    return not any(future.cancelled() for future in distributed.futures_of(blocks))


def _load_model(pickled: np.ndarray) -> Any:
    """Dask sends an array without the copies that it makes of bytes."""
    return pickle.loads(pickled.data)
