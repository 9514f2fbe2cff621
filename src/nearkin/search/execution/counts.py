"""Count the rows within a radius, or list the pairs within it, with no distances and no sorting by them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nearkin.search.backends.base import Backend, Request, Tally
from nearkin.search.backends.partition import spread
from nearkin.search.checks import check_result_size
from nearkin.search.execution.batches import BLOCK_ENTRIES, initial_capacity, query_blocks
from nearkin.search.execution.threads import run, spans

_PROBES = 16  # queries, which show how much capacity the rest need


def count_within(backend: Backend, Q: Any, request: Request, threads: int) -> np.ndarray:
    """How many rows each query has within its radius."""
    counts = np.empty(Q.shape[0], np.int64)

    def keep(queries: np.ndarray, tally: Tally) -> None:
        counts[queries] = tally.counts

    _tally_all(backend, Q, request, threads, keep, lists=False)
    return counts


def pairs_within(backend: Backend, Q: Any, request: Request, threads: int) -> np.ndarray:
    """The pairs (i, j), with i < j, that are within the radius, in order. Q is the training rows."""
    parts: list[np.ndarray] = []

    def keep(queries: np.ndarray, tally: Tally) -> None:
        parts.append(queries.repeat(tally.counts) << 32 | tally.rows)
        check_result_size(sum(map(len, parts)))

    _tally_all(backend, Q, request, threads, keep, lists=True)
    keys = np.concatenate(parts)
    parts.clear()
    pairs = np.empty((len(keys), 2), np.int64)
    if threads > 1 and len(keys) > BLOCK_ENTRIES // 4:  # Two halves are sorted side by side.
        keys.partition(len(keys) // 2)
        halves = [slice(0, len(keys) // 2), slice(len(keys) // 2, None)]
    else:
        halves = [slice(None)]

    def unpack(half: slice) -> None:
        keys[half].sort()
        np.right_shift(keys[half], 32, out=pairs[half, 0])
        np.bitwise_and(keys[half], 0xFFFFFFFF, out=pairs[half, 1])

    run(unpack, halves, threads)
    return pairs


def _tally_all(
    backend: Backend,
    Q: Any,
    request: Request,
    threads: int,
    keep: Callable[[np.ndarray, Tally], None],
    *,
    lists: bool,
) -> None:
    """Hand `keep` the tally of every query, in blocks. A query that overflowed comes again, later."""
    count = Q.shape[0]
    backend, listed = backend.for_batch(count, 0), 0

    def tallies(queries: np.ndarray, capacity: int) -> Iterator[tuple[np.ndarray, Tally]]:
        block = backend.as_queries(Q[queries])
        tally = backend.tally(block, request.take(queries), capacity, queries if lists else None)
        yield queries, tally
        again = queries[tally.overflowed]
        for span in spans(len(again), max(1, BLOCK_ENTRIES // (8 * capacity))):
            yield from tallies(again[span], 8 * capacity)

    if count > 4 * _PROBES:
        listed = sum(tally.listed for _, tally in tallies(spread(count, _PROBES), 4096)) // _PROBES

    def search(queries: np.ndarray) -> None:
        for some, tally in tallies(queries, initial_capacity(listed)):
            keep(some, tally)

    run(search, query_blocks(backend, Q, slice(0, count), listed, threads), threads)
