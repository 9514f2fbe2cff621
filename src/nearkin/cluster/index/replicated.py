"""Dask queries against an ordinary index, of which each worker gets a copy."""

from typing import Any

from nearkin.cluster.index.columns import check_columns, column_count
from nearkin.cluster.tasks.blocks import Blocks
from nearkin.cluster.tasks.outputs import RAGGED_META, call_by_block, table_meta
from nearkin.cluster.tasks.workers import broadcast
from nearkin.search import Index, checks


def query(index: Index, Q: Any, k: int) -> Any:
    """`index.query` of each block of Q, as lazy arrays."""
    k = checks.check_k(k, index.shape[0], 1)
    return call_by_block(_blocks(index, Q), _replica(index), "query", k, meta=table_meta(k))


def query_radius(index: Index, Q: Any, radius: Any) -> Any:
    """`index.query_radius` of each block of Q, as lazy arrays."""
    blocks = _blocks(index, Q)
    radius = blocks.align(radius, "radius")
    return call_by_block(blocks, _replica(index), "query_radius", radius, meta=RAGGED_META)


def _blocks(index: Index, Q: Any) -> Blocks:
    check_columns(index, Q, column_count(Q, "Q"))
    return Blocks.of(Q)


def _replica(index: Index) -> Blocks:
    """A task searches on one thread, since Dask runs a task on each of a worker's threads."""
    return broadcast(index.with_n_jobs(1), owner=index)
