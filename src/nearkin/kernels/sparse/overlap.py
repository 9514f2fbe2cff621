"""List candidates among sparse rows, through the columns that they share with each query.

A distance (squared, if not Manhattan) is the two rows' sizes less their overlap. Summed in float32 over a
query of m entries, that is within (m + 8) · 2⁻²² of the sizes' sum.

A *stranger* shares no column with the query, so the smallest strangers are the nearest. A query that meets
few rows tests only those and the smallest, and sweeps the whole table only if another stranger may be nearer.

Equal rows are tested once, and only the first k of them are listed. Unequal rows can tie in great numbers
too, as one-hot rows do. Where the sums here order rows exactly as the reference does, a row's *rank* is its
sum above its row number, and a row is dropped once k listed rows rank before it.
"""

from functools import cache

import numpy as np
from numba import types

from nearkin.kernels.compiler.jit import Array, Compiled, kernel_for, step
from nearkin.kernels.compiler.simd import F32, I32, Memory, Value, fold, lowest_bit, prefetch, routine
from nearkin.kernels.metrics.norms import ABSOLUTES, Norm
from nearkin.kernels.shortlist import (
    POSITION,
    each,
    finish,
    is_barred,
    key_of,
    note_upper,
    reset,
    row_at,
    settle,
    value_above,
)
from nearkin.kernels.sparse.postings import UNDERFLOW

CHUNK = 32
MET_SHARE = 1 / 16  # of the rows, from which a sweep is quicker
NONE, STRANGERS, ALL = range(3)  # the rows that have a rank
_LAST_RANK = np.iinfo(np.int64).max


@routine(types.int64)
def _test_rows(sizes: Memory, overlaps: Memory, start: Value, shrink: Value, limit: Value) -> Value:
    beyond = sizes.load(start, CHUNK) * shrink - overlaps.load(start, CHUNK) > limit
    return (beyond.view(I32) * -1 - 1).view(I32, signed=False)


@step
def _rank(distance: float) -> int:
    """That of row 0 at this distance, which float32 holds exactly."""
    return int(np.int64(np.float32(distance).view(np.int32)) << 32)


@step
def _note_rank(heap: Array, rank: int) -> None:
    """Put a rank in place of the largest of a max-heap."""
    at, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[child + 1] > heap[child]
        if heap[child] <= rank:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = rank


@step
def _list_near(
    tested: tuple, copies: tuple, query: tuple, request: tuple, best: tuple, entries: Array, stop: int
) -> tuple[int, float, int]:
    """List entries from `stop` on. Return where they stop, the limit, and the k-th lowest rank."""
    (count, order, sizes, overlaps), (firsts, next_copy), (size, doubt, reach, skip) = tested, copies, query
    k, _reach, ranked, groups, _skip = request
    limit, shrink = reach * (1 + doubt) + UNDERFLOW, 1 - 2 * doubt
    uppers, ranks = best
    for i in range(k):
        ranks[i] = _LAST_RANK
    bar = _LAST_RANK
    reset(uppers, k)
    for start in range(0, count, CHUNK):
        within = _test_rows(sizes, overlaps, start, shrink, limit - size * shrink)
        while within:
            place = start + lowest_bit(within)
            within &= within - 1
            if place >= count:
                break
            both, overlap = np.float64(sizes[place]) + size, overlaps[place]
            has_rank = ranked == ALL or (ranked == STRANGERS and overlap == 0 and np.signbit(overlap))
            rank, lower = _rank(both - overlap) if has_rank else 0, both * (1 - doubt) - overlap
            row, first = row_at(row_at(place, order), firsts), stop
            while row >= 0 and not (has_rank and rank | row > bar) and not 0 < k <= stop - first:
                if not is_barred(row, order[:0], groups, skip):
                    entries[stop] = key_of(lower if lower > 0 else 0.0) << 32 | row
                    stop += 1
                    note_upper(uppers, k, key_of(both * (1 + doubt) - overlap + UNDERFLOW))
                    if has_rank and k:
                        _note_rank(ranks, rank | row)
                        bar = ranks[0]
                row = next_copy[row] if len(next_copy) else -1
            limit = value_above(uppers[0]) if value_above(uppers[0]) < limit else limit
    worst = value_above(settle(uppers, k))
    return stop, worst if worst < limit else limit, bar


@cache
def overlapper(norm: Norm) -> Compiled:
    """A kernel that lists candidates, and returns how many queries it had room for."""

    def overlap(x: Value, q: Value) -> Value:
        return abs(x) + abs(q) - abs(x - q) if norm is ABSOLUTES else x * (q + q)

    @routine()
    def start_with_dense(overlaps: Memory, dense: Memory, slots: Memory, values: Memory) -> None:
        """Any sum that a shared column reaches loses the sign of its zero."""

        def advance(row: Value, _: list[Value]) -> list[Value]:
            def add(i: Value, total: list[Value]) -> list[Value]:
                column = dense.load(slots.load(i) * overlaps.size + row, CHUNK)
                return [total[0] + overlap(column, values.load(i))]

            overlaps.store(row, fold(0, slots.size, 1, [overlaps.load(row, CHUNK).like(-0.0)], add)[0])
            return []

        fold(0, overlaps.size, CHUNK, [], advance)

    @routine()
    def add_sparse(overlaps: Memory, postings: Memory, q: Value) -> None:
        def advance(i: Value, _: list[Value]) -> list[Value]:
            value, row = postings.load(i).view(F32), postings.load(i + 1)
            overlaps.store(row, overlaps.load(row) + overlap(value, q))
            return []

        fold(0, postings.size, 2, [], advance)

    one_overlap = routine(types.float32)(lambda bits, q: overlap(bits.view(F32), q))

    @step
    def sweep(postings: tuple, columns: Array, weights: Array, scratch: tuple) -> None:
        """Find the overlap of every row."""
        entries, starts, dense, dense_slots = postings
        overlaps, slots, dense_weights = scratch
        common = 0
        for i in range(len(columns)):
            slots[common], dense_weights[common] = dense_slots[columns[i]], weights[i]
            common += slots[common] >= 0
        start_with_dense(overlaps, dense, slots[:common], dense_weights[:common])
        for i in range(len(columns)):
            if dense_slots[columns[i]] < 0:
                add_sparse(overlaps, entries[starts[columns[i]] : starts[columns[i] + 1]], weights[i])

    @step
    def meet(
        postings: tuple, columns: Array, weights: Array, first: Array, met: tuple, overlaps: Array, epoch: int
    ) -> int:
        """List the `first` rows and those that share a column, with their overlaps, and return how many.

        A row's place is believed only if that place names the row, so `places` needs no clearing. Counting
        from `epoch` puts those of earlier queries out of range, which the processor can foresee.
        """
        (entries, starts, _, _), (names, places, _), count = postings, met, len(first)
        for place in range(count):
            names[place], places[first[place]], overlaps[place] = first[place], epoch + place, -0.0
        for i in range(len(columns)):
            for at in range(starts[columns[i]], starts[columns[i] + 1]):
                row, more = entries[at, 1], one_overlap(entries[at, 0], weights[i])
                place = (places[row] - epoch) & POSITION
                if place < count and names[place] == row:
                    overlaps[place] += more
                else:
                    names[count], places[row], overlaps[count] = row, epoch + count, more + np.float32(0)
                    count += 1
        return count

    @kernel_for(norm.name)
    def list_overlaps(
        postings: tuple[Array, Array, Array, Array],
        table: tuple[Array, Array, int, int],
        copies: tuple[Array, Array],
        queries: tuple[Array, Array, Array, Array],
        request: tuple[int, Array, int, Array, Array],
        scratch: tuple[tuple[Array, Array], tuple[Array, Array, Array], tuple[Array, Array, Array]],
        entries: Array,
        offsets: Array,
    ) -> int:
        (sizes, smallest, distinct, row_count), starts = table, postings[1]
        query_values, query_columns, query_starts, query_sizes = queries
        k, reach, ranked, _groups, skip = request
        best, swept, met = scratch
        overlaps, names, met_sizes = swept[0], met[0], met[2]
        seeds = 2 * k + 8 if 2 * k + 8 < len(smallest) else len(smallest) - 1
        for query in range(len(query_sizes)):
            first, span = offsets[query], slice(query_starts[query], query_starts[query + 1])
            if first + row_count > len(entries):
                return query
            columns, weights, meetings = query_columns[span], query_values[span], seeds
            for column in columns:
                meetings += starts[column + 1] - starts[column]
                for ahead in (0, 16, 32):
                    prefetch(postings[0], 2 * starts[column] + ahead)
            doubt, size = (len(columns) + 8) * 2.0**-22, query_sizes[query]
            own, is_settled = (size, doubt, each(reach, query), each(skip, query)), False
            if meetings < MET_SHARE * distinct:
                count = meet(postings, columns, weights, smallest[:seeds], met, overlaps, query * len(names))
                for place in range(count):
                    met_sizes[place] = sizes[names[place]]
                tested = (count, names, met_sizes, overlaps)
                stop, limit, bar = _list_near(tested, copies, own, request, best, entries, first)
                stranger = np.float64(sizes[smallest[seeds]]) + size  # the nearest that was not tested
                is_outranked = ranked != NONE and _rank(stranger) | row_at(smallest[seeds], copies[0]) > bar
                is_settled = is_outranked or stranger * (1 - doubt) > limit
            if not is_settled:
                sweep(postings, columns, weights, swept)
                tested = (distinct, names[:0], sizes, overlaps)
                stop, limit, bar = _list_near(tested, copies, own, request, best, entries, first)
            offsets[query + 1] = finish(entries, first, stop, key_of(limit), first)
        return len(query_sizes)

    return list_overlaps
