"""The options `--scheduler` and `--workers`, which send batches of rows to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from math import ceil

from nearkin import tables
from nearkin.cli.batches import Apply
from nearkin.search.execution.threads import spans

_FEWEST_ROWS, _MOST_ROWS = 1_000, 25_000  # in one task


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
    from nearkin.cluster.client import connected
    from nearkin.cluster.streaming import map_in_order

    with connected(scheduler, workers):
        yield partial(map_in_order, cut=_cut, category=tables.TableWarning)


def _cut(batch: tables.Table, threads: int) -> Iterator[tables.Table]:
    """Divide a batch among the cluster's threads. An empty one stays, since its result names the columns."""
    size = min(max(ceil(len(batch) / threads), _FEWEST_ROWS), _MOST_ROWS)
    for span in spans(len(batch), size) or [slice(0)]:
        yield replace(batch, frame=batch.frame[span], lines=batch.lines[span])
