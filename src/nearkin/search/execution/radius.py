"""Radius searches, whose size is unknown until they end, in spans of queries that fit in bounded memory."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.select import place
from nearkin.search.backends.base import Backend, Request
from nearkin.search.checks import MOST_NEIGHBORS, check_result_size
from nearkin.search.execution.batches import (
    CAPACITY_GROWTH,
    initial_capacity,
    offsets_of,
    query_blocks,
    search_until_done,
)
from nearkin.search.execution.block import search_each
from nearkin.search.execution.threads import run
from nearkin.search.neighbors import Neighbors, slices_of

CAPACITY_OF_ONE = 2**12  # A lone query can afford so much that it seldom has to come again.
_SPAN_NEIGHBORS = 2**22  # unless a single query has more
_KEPT_SPAN_NEIGHBORS = 2**26  # where a span's blocks become the result
_LONGEST_SPAN = 2**21  # queries, whose arrays Ctrl-C may have to wait for


class _Span(NamedTuple):
    """The neighbours of consecutive queries, still in the blocks and the order that found them."""

    start: int
    offsets: np.ndarray
    parts: list[tuple[np.ndarray, Neighbors]]  # query numbers, and their neighbours

    def write(self, distances: np.ndarray, rows: np.ndarray, threads: int) -> None:
        def write_part(part: tuple[np.ndarray, Neighbors]) -> None:
            queries, found = part
            starts = self.offsets[queries - self.start]
            place(found.distances, found.rows, found.offsets, starts, distances, rows)

        run(write_part, self.parts, threads if self.offsets[-1] > 2**16 else 1)

    def split(self, results: dict[str, np.ndarray]) -> None:
        """Make each field's arrays in the order of the queries, which is the quickest to read and to free."""
        counts = np.diff(self.offsets)
        owners, starts = np.empty_like(counts), np.empty_like(counts)
        for number, (queries, found) in enumerate(self.parts):
            places = queries - self.start
            owners[places], starts[places] = number, found.offsets[:-1]
        for field, result in results.items():
            arrays = [getattr(found, field) for _, found in self.parts]
            result[self.start : self.start + len(counts)] = slices_of(arrays, owners, starts, starts + counts)


def search_in_spans(backend: Backend, Q: Any, request: Request, threads: int) -> Iterator[Neighbors]:
    for span in _spans(backend, Q, request, threads):
        distances, rows = np.empty(span.offsets[-1]), np.empty(span.offsets[-1], np.int64)
        span.write(distances, rows, threads)
        yield Neighbors(distances, rows, span.offsets, row_count=backend.row_count)


def search_ragged(
    backend: Backend, Q: Any, request: Request, threads: int, fields: Sequence[str]
) -> tuple[np.ndarray, ...]:
    """For each of these fields of `Neighbors`, one array for each query."""
    if Q.shape[0] == 1:
        found = _search_one(backend, Q, request)
        return tuple(np.fromiter([getattr(found, field)], object, 1) for field in fields)
    _expected_size(backend, Q, request, threads)
    results, size = {field: np.empty(Q.shape[0], object) for field in fields}, 0
    for span in _spans(backend, Q, request, threads, _KEPT_SPAN_NEIGHBORS):
        check_result_size(size := size + int(span.offsets[-1]))
        span.split(results)
    return tuple(results.values())


def search_within(backend: Backend, Q: Any, request: Request, threads: int) -> Neighbors:
    """All spans in one result. Memory is reserved from an estimate, and costs nothing until it is used."""
    if Q.shape[0] == 1:
        return _search_one(backend, Q, request)
    count, expected = Q.shape[0], _expected_size(backend, Q, request, threads)
    distances, rows = np.empty(0), np.empty(0, np.int64)
    ends, used = [np.zeros(1, np.int64)], 0
    for span in _spans(backend, Q, request, threads):
        needed, done = used + int(span.offsets[-1]), span.start + len(span.offsets) - 1
        check_result_size(needed)
        if not used:
            capacity = needed if done == count else max(needed, (expected or needed * count // done) * 2)
            distances, rows = np.empty(capacity), np.empty(capacity, np.int64)
        if needed > len(rows):
            _resize(distances, rows, needed)
        span.write(distances[used:], rows[used:], threads)
        ends.append(span.offsets[1:] + used)
        used = needed
    _resize(distances, rows, used)
    return Neighbors(distances, rows, np.concatenate(ends), row_count=backend.row_count)


def _search_one(backend: Backend, Q: Any, request: Request) -> Neighbors:
    """A single query needs no spans and no blocks, which would take most of its time."""
    backend, capacity = backend.for_batch(1, 0), CAPACITY_OF_ONE
    Q, request = (
        backend.as_queries(Q),
        request.take(np.zeros(1, np.int64)) if request.skip is None else request,
    )
    found, overflowed = search_each(backend, Q, request, capacity)
    while overflowed[0]:
        found, overflowed = search_each(backend, Q, request, capacity := CAPACITY_GROWTH * capacity)
    return Neighbors(found.distances.copy(), found.rows.copy(), found.offsets, row_count=backend.row_count)


def _expected_size(backend: Backend, Q: Any, request: Request, threads: int) -> int:
    """Refuse a result that a sample shows to be too large. One that cannot be is not sampled, and gives 0."""
    count = Q.shape[0]
    if count * backend.row_count <= MOST_NEIGHBORS:
        return 0
    some = np.linspace(0, count - 1, min(count, 32)).astype(np.int64)
    sample = _spans(backend, Q[some], request.take(some), threads)
    expected = sum(int(span.offsets[-1]) for span in sample) * count // len(some)
    check_result_size(expected)
    return expected


def _resize(distances: np.ndarray, rows: np.ndarray, size: int) -> None:
    distances.resize(size, refcheck=False)
    rows.resize(size, refcheck=False)


def _spans(
    backend: Backend, Q: Any, request: Request, threads: int, most: int = _SPAN_NEIGHBORS
) -> Iterator[_Span]:
    """A span's length follows the density of the last, and shrinks if it turns out too dense."""
    count, start, density = Q.shape[0], 0, 16.0
    backend = backend.for_batch(count, 0)
    length = max(256, 4 * _SPAN_NEIGHBORS // backend.row_count)
    while start < count:
        length = min(length, count - start)
        span = _search_span(backend, Q, slice(start, start + length), request, int(density), threads, most)
        if span is None:
            length, density = max(length // 8, 1), most / length
            continue
        start, density = start + length, span.offsets[-1] / length
        length = max(1, min(256 * length, int(most / 2 / (density + 1)), _LONGEST_SPAN))
        yield span


def _search_span(
    backend: Backend, Q: Any, span: slice, request: Request, density: int, threads: int, most: int
) -> _Span | None:
    """None if these queries have too many neighbours to hold at once."""
    counts, parts = np.zeros(span.stop - span.start, np.int64), []
    sizes: list[int] = []

    def too_many() -> bool:
        return len(counts) > 1 and sum(sizes) > most

    def collect(queries: np.ndarray) -> None:
        if too_many():
            return
        for some, found in search_until_done(backend, Q, queries, request, initial_capacity(density)):
            sizes.append(len(found.rows))
            if too_many():
                return
            counts[some - span.start] = found.counts
            parts.append((some, _trimmed(found)))

    run(collect, query_blocks(backend, Q, span, density, threads), threads)
    return None if too_many() else _Span(span.start, offsets_of(counts), parts)


def _trimmed(found: Neighbors) -> Neighbors:
    return Neighbors(_without_slack(found.distances), _without_slack(found.rows), found.offsets)


def _without_slack(view: np.ndarray) -> np.ndarray:
    """A copy, if the view would keep a much larger buffer alive."""
    return view.copy() if view.base is not None and view.base.size > 1.25 * view.size else view
