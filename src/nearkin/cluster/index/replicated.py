"""Dask queries against an ordinary index, of which each worker gets a copy."""

from typing import Any

import numpy as np

from nearkin.cluster.index.columns import check_columns, column_count
from nearkin.cluster.tasks.blocks import Blocks
from nearkin.cluster.tasks.outputs import RAGGED_META, answers, table_meta
from nearkin.cluster.tasks.workers import broadcast
from nearkin.search import Index, checks, filters


def query(index: Index, Q: Any, k: int, where: Any, exclude: Any, radius: Any) -> Any:
    """`index.query` of each block of Q, as lazy arrays."""
    k, blocks = checks.check_k(k, len(index), 1), _blocks(index, Q)
    filtered = (
        _mask(index, where),
        aligned_exclusions(blocks, exclude, len(index)),
        blocks.align(radius, "radius"),
    )
    return answers(blocks, _query, _replica(index), k, *filtered, meta=table_meta(k), lazy=True)


def _query(block: Any, index: Index, k: int, where: Any, exclude: Any, radius: Any) -> Any:
    return index.query(block, k, where=where, exclude=exclude, radius=radius)


def query_radius(index: Index, Q: Any, radius: Any, where: Any) -> Any:
    """`index.query_radius` of each block of Q, as lazy arrays."""
    blocks = _blocks(index, Q)
    filtered = blocks.align(radius, "radius"), _mask(index, where)
    return answers(blocks, _query_radius, _replica(index), *filtered, meta=RAGGED_META, lazy=True)


def _query_radius(block: Any, index: Index, radius: Any, where: Any) -> Any:
    return index.query_radius(block, radius, where=where)


def count(index: Index, Q: Any, radius: Any, where: Any) -> Any:
    """`index.count` of each block of Q, as a lazy array."""
    blocks = _blocks(index, Q)
    filtered = blocks.align(radius, "radius"), _mask(index, where)
    return answers(blocks, _count, _replica(index), *filtered, meta=np.empty(0, np.int64), lazy=True)


def _count(block: Any, index: Index, radius: Any, where: Any) -> np.ndarray:
    return index.count(block, radius, where=where)


def aligned_exclusions(queries: Blocks, exclude: Any, rows: int) -> Blocks | None:
    """The checked `exclude`, cut into the blocks of the queries."""
    if exclude is None:
        return None
    return queries.align(filters.as_exclusions(exclude, sum(queries.with_sizes().sizes), rows), "exclude")


def _mask(index: Index, where: Any) -> Blocks | None:
    """The checked `where` as one block, which all tasks share."""
    return None if where is None else Blocks.of(filters.as_mask(where, len(index)))


def _blocks(index: Index, Q: Any) -> Blocks:
    check_columns(index, Q, column_count(Q, "Q"))
    return Blocks.of(Q)


def _replica(index: Index) -> Blocks:
    """A task searches on one thread, since Dask runs a task on each of a worker's threads."""
    return broadcast(index.with_n_jobs(1), owner=index)
