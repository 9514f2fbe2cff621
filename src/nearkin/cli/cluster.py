"""`--scheduler` and `--workers`: batches go to a Dask cluster, and their results come back in order."""

import logging
import threading
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from math import ceil
from typing import Any

import polars as pl

import nearkin
from nearkin import tables
from nearkin.cli.batches import Apply, Work
from nearkin.search.execution.threads import spans, thread_count

CONNECT_SECONDS, WORKER_SECONDS = 3, 20
_FEWEST_ROWS, _MOST_ROWS = 1_000, 25_000  # in one task
_TASKS_FOR_A_THREAD = 3
_task = threading.local()


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Apply]:
    """Yield a `map` that runs on the cluster that the options name, or the plain one if they name none."""
    if scheduler is None and workers is None:
        yield map
        return
    if scheduler is not None and workers is not None:
        raise ValueError("Give --scheduler to use a cluster or --workers to start one, not both.")
    if workers is not None and workers < 1:
        raise ValueError(f"--workers must be at least 1, not {workers}.")
    if not (find_spec("dask") and find_spec("distributed")):
        raise ImportError("--scheduler and --workers need Dask: pip install 'nearkin[dask]'")
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    with ExitStack() as stack:
        log = logging.getLogger("distributed.client")  # it would print tracebacks before our one message
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        if workers:
            cluster = stack.enter_context(local_cluster(workers, max(thread_count(None) // workers, 1)))
            client = stack.enter_context(Client(cluster))
        else:
            client = stack.enter_context(_client_of(str(scheduler)))
            _check_workers(client)
        try:
            yield _spread
        except KilledWorker:
            raise OSError("Workers died several times on the same rows. They may lack memory.") from None
        except CancelledError, CommClosedError:
            raise OSError("The Dask scheduler went away, or cancelled the job.") from None


def local_cluster(workers: int, threads: int, **options: Any) -> Any:
    """Worker processes that listen on loopback alone, with no dashboard."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},  # still serves /health
        silence_logs=logging.CRITICAL,
        env={"POLARS_MAX_THREADS": str(threads)},
        **options,
    )


def _client_of(scheduler: str) -> Any:
    from distributed import Client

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
        if found != nearkin.__version__:
            raise OSError(
                f"The cluster needs nearkin {nearkin.__version__}, but {place} has {found or 'none'}."
            )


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


def _spread(work: Work, batches: Iterable[tables.Table]) -> Iterator[pl.DataFrame]:
    """`work`, with the model that it holds, goes to each worker once. Few rows are under way at a time."""
    from distributed import futures_of

    from nearkin.search.cluster.workers import current_client, share, thread_total

    client, (shared,) = current_client(), futures_of(share(work, owner=work))
    under_way: deque = deque()
    for batch in batches:
        threads = thread_total()
        size = min(max(ceil(len(batch) / threads), _FEWEST_ROWS), _MOST_ROWS)
        for span in spans(len(batch), size) or [slice(0)]:
            piece = replace(batch, frame=batch.frame[span], lines=batch.lines[span])
            under_way.append(client.submit(_answer_rows, shared, piece, pure=False))
            while len(under_way) > _TASKS_FOR_A_THREAD * threads:
                yield _received(under_way.popleft())
    while under_way:
        yield _received(under_way.popleft())


def _answer_rows(work: Work, batch: tables.Table) -> tuple[pl.DataFrame, list[str]]:
    """On a worker: the results, and the warnings that the user would have seen."""
    _collect_warnings()
    _task.warnings = []
    return work(batch), vars(_task).pop("warnings")


def _received(future: Any) -> pl.DataFrame:
    frame, messages = future.result()
    for message in messages:
        warnings.warn(message, tables.TableWarning, stacklevel=1)
    return frame


@cache
def _collect_warnings() -> None:
    """Give each task its own warnings, which `catch_warnings` cannot do on a worker with several threads."""
    show = warnings.showwarning

    def collect(message: Any, *details: Any, **named: Any) -> None:
        if hasattr(_task, "warnings"):
            _task.warnings.append(str(message))
        else:
            show(message, *details, **named)

    warnings.simplefilter("always", tables.TableWarning)
    warnings.showwarning = collect
