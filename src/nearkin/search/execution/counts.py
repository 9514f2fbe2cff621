"""Count the rows within a radius, or list the pairs within it, with no distances and no sorting by them."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from nearkin.search.backends.base import Backend, Request, Tally
from nearkin.search.backends.partition import spread
from nearkin.search.checks import check_result_size
from nearkin.search.execution.batches import (
    BLOCK_ENTRIES,
    CAPACITY_GROWTH,
    block_of,
    initial_capacity,
    query_blocks,
)
from nearkin.search.execution.radius import CAPACITY_OF_ONE
from nearkin.search.execution.threads import run, spans

type _Lists = Literal["all", "once"] | None  # every pair, each pair of training rows once, or only counts

_PROBES = 16  # queries, which show how much capacity the rest need


def count_within(backend: Backend, Q: Any, request: Request, threads: int) -> np.ndarray:
    """How many rows each query has within its radius."""
    counts = np.empty(Q.shape[0], np.int64)

    def keep(queries: np.ndarray, tally: Tally) -> None:
        counts[queries] = tally.counts

    _tally_all(backend, Q, request, threads, keep, None)
    return counts


def keys_within(backend: Backend, Q: Any, request: Request, threads: int) -> np.ndarray:
    """Each query's number above that of each row within its radius, in order."""
    keys = _keys(backend, Q, request, threads, "all")
    sort_keys(keys, threads)
    return keys


def pair_keys_within(backend: Backend, Q: Any, request: Request, threads: int) -> np.ndarray:
    """The keys of `pairs_within`, in any order."""
    return _keys(backend, Q, request, threads, "once")


def pairs_within(backend: Backend, Q: Any, request: Request, threads: int) -> np.ndarray:
    """The pairs (i, j), with i < j, that are within the radius, in order. Q is the training rows."""
    return sorted_pairs(pair_keys_within(backend, Q, request, threads), threads)


def sort_keys(keys: np.ndarray, threads: int) -> None:
    run(lambda half: keys[half].sort(), _halves(keys, threads), threads)


def sorted_pairs(keys: np.ndarray, threads: int) -> np.ndarray:
    """Sort the keys in place, and return the two numbers of each as a row."""
    pairs = np.empty((len(keys), 2), np.int64)

    def unpack(half: slice) -> None:
        keys[half].sort()
        np.right_shift(keys[half], 32, out=pairs[half, 0])
        np.bitwise_and(keys[half], 0xFFFFFFFF, out=pairs[half, 1])

    run(unpack, _halves(keys, threads), threads)
    return pairs


def _keys(backend: Backend, Q: Any, request: Request, threads: int, lists: _Lists) -> np.ndarray:
    parts = [np.empty(0, np.int64)]

    def keep(queries: np.ndarray, tally: Tally) -> None:
        first, second = queries.repeat(tally.counts), tally.rows
        if lists == "once":
            first, second = np.minimum(first, second), np.maximum(first, second)
        parts.append(first << 32 | second)
        check_result_size(sum(map(len, parts)))

    _tally_all(backend, Q, request, threads, keep, lists)
    return np.concatenate(parts)


def _halves(keys: np.ndarray, threads: int) -> list[slice]:
    """Split many keys at their median, so that the halves can be sorted side by side."""
    if threads == 1 or len(keys) <= BLOCK_ENTRIES // 4:
        return [slice(None)]
    keys.partition(len(keys) // 2)
    return [slice(0, len(keys) // 2), slice(len(keys) // 2, None)]


def _tally_all(
    backend: Backend,
    Q: Any,
    request: Request,
    threads: int,
    keep: Callable[[np.ndarray, Tally], None],
    lists: _Lists,
) -> None:
    """Hand `keep` the tally of every query, in blocks. A query that overflowed comes again, later."""
    count = Q.shape[0]
    backend, listed = backend.for_batch(count, 0), 0

    def tallies(queries: np.ndarray, capacity: int) -> Iterator[tuple[np.ndarray, Tally]]:
        block = backend.as_queries(block_of(Q, queries))
        after = np.full(len(queries), -1) if lists == "all" else queries if lists else None
        tally = backend.tally(block, request.take(queries), capacity, after)
        yield queries, tally
        again = queries[tally.overflowed]
        for span in spans(len(again), max(1, BLOCK_ENTRIES // (CAPACITY_GROWTH * capacity))):
            yield from tallies(again[span], CAPACITY_GROWTH * capacity)

    if count > 4 * _PROBES:
        probes = [tally for _, tally in tallies(spread(count, _PROBES), 4096)]
        listed = sum(tally.listed for tally in probes) // _PROBES
        if lists:
            check_result_size(sum(len(tally.rows) for tally in probes) * count // _PROBES)

    def search(queries: np.ndarray) -> None:
        for some, tally in tallies(queries, CAPACITY_OF_ONE if count == 1 else initial_capacity(listed)):
            keep(some, tally)

    if count == 1:  # the same steps, without the cost of arranging them
        search(np.zeros(1, np.int64))
    else:
        run(search, query_blocks(backend, Q, slice(0, count), listed, threads), threads)
