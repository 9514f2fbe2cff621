"""Dask queries against an ordinary index, of which each worker gets a copy."""

import copy
from math import isnan
from typing import Any

from nearkin.search import checks
from nearkin.search.cluster.blocks import Blocks
from nearkin.search.cluster.outputs import RAGGED_FORM, answers, table_form
from nearkin.search.cluster.workers import share
from nearkin.search.index import Index


def query(index: Index, Q: Any, k: int) -> Any:
    """`index.query` of each block of Q."""
    k = checks.check_k(k, index.shape[0], 1)
    return call_by_block(_blocks(index, Q), _shared(index), "query", k, form=table_form(k))


def query_radius(index: Index, Q: Any, radius: Any) -> Any:
    """`index.query_radius` of each block of Q."""
    blocks = _blocks(index, Q)
    radius = blocks.beside(radius, "radius")
    return call_by_block(blocks, _shared(index), "query_radius", radius, form=RAGGED_FORM)


def call_by_block(blocks: Blocks, shared: Blocks, method: str, *arguments: Any, form: Any) -> Any:
    """Lazy arrays of what a shared object's method returns for each block."""
    return answers(blocks, _call, shared, method, *arguments, form=form, lazy=True)


def on_one_thread(index: Index) -> Index:
    """The same index for use in a task, since Dask runs one on each of a worker's threads."""
    twin = copy.copy(index)
    twin._n_jobs = 1
    return twin


def check_table(X: Any, what: str) -> int:
    """The number of columns of a Dask array or frame."""
    if X.ndim != 2:
        raise ValueError(f"{what} must be a 2D table of rows by columns, but it is {X.ndim}D.")
    if isnan(X.shape[1]):
        raise ValueError(f"The number of columns of {what} is unknown. Call compute_chunk_sizes() first.")
    return int(X.shape[1])


def _blocks(index: Index, Q: Any) -> Blocks:
    index._check_columns(Q, check_table(Q, "Q"))
    return Blocks.of(Q)


def _shared(index: Index) -> Blocks:
    return share(on_one_thread(index), owner=index)


def _call(block: Any, model: Any, method: str, *arguments: Any) -> Any:
    return getattr(model, method)(block, *arguments)
