"""Connect to a Dask cluster or start one, check that it can run our code, and name its failures plainly."""

import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm import CommClosedError

from nearkin.search.execution.threads import thread_count

CONNECT_SECONDS, WORKER_SECONDS = 3, 20


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[None]:
    """Make a client current: of this many new local workers, or else of the scheduler at this address."""
    with ExitStack() as stack:
        log = logging.getLogger("distributed.client")  # it would print tracebacks before our one message
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        if workers:
            cluster = stack.enter_context(local_cluster(workers, max(thread_count(None) // workers, 1)))
            stack.enter_context(Client(cluster))
        else:
            _check_workers(stack.enter_context(_client_of(str(scheduler))))
        try:
            yield
        except KilledWorker:
            raise OSError("Workers died several times on the same rows. They may lack memory.") from None
        except CancelledError, CommClosedError:
            raise OSError("The Dask scheduler went away, or cancelled the job.") from None


def local_cluster(workers: int, threads: int, **options: Any) -> Any:
    """Worker processes that listen on loopback alone, with no dashboard."""
    # Dask would set this variable in our own process too, and hold every later search here to one thread.
    with dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": None}):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},  # still serves /health
            silence_logs=logging.CRITICAL,
            env={"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": str(threads)},
            **options,
        )


def _client_of(scheduler: str) -> Any:
    warnings.filterwarnings("ignore", "Mismatched versions")  # a table; `_check_versions` says it in a line
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        reason = f"no answer in {CONNECT_SECONDS} seconds" if isinstance(error, OSError) else error
        raise OSError(f"Cannot reach a Dask scheduler at {scheduler}: {reason}.") from None


def _check_workers(client: Any) -> None:
    def version() -> str | None:  # nested, so that it travels as code to a worker that lacks this module
        return __import__("nearkin").__version__ if find_spec("nearkin") else None

    _check_versions(client)  # before waiting for workers, which a scheduler on another Python may lack
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        address = client.scheduler.address
        raise OSError(f"The scheduler has no workers. Start one with: dask worker {address}") from None
    workers = _check_versions(client)
    versions = {"scheduler": client.run_on_scheduler(version), **client.run(version, workers=workers)}
    for place, found in versions.items():
        if found != version():
            raise OSError(f"The cluster needs nearkin {version()}, but {place} has {found or 'none'}.")


def _check_versions(client: Any) -> list[str]:
    """Return the workers that were checked. Functions travel as bytecode, which can crash another Python."""
    versions = client.get_versions()
    places = {"the scheduler": versions["scheduler"], **versions["workers"]}
    needed = _python_of(versions["client"])
    for place, found in places.items():
        if _python_of(found) != needed:
            raise OSError(f"The cluster needs Python {needed}, but {place} has {_python_of(found)}.")
    for name, ours in versions["client"]["packages"].items():
        others = {found["packages"].get(name) for found in places.values()} - {ours, None}
        if ours and others and name != "python":
            warnings.warn(f"{name} is {ours} here, but {min(others)} on the cluster.", stacklevel=1)
    return list(versions["workers"])


def _python_of(versions: dict[str, Any]) -> str:
    return ".".join(versions["host"]["python"].split(".")[:2])
