"""List candidates among sparse rows, through the columns that they share with each query.

A distance (squared, if not Manhattan) is the two rows' sizes less their overlap. Summed in float32 over a
query of m entries, that is within (m + 8) · 2⁻²² of the sizes' sum.

A *stranger* shares no column with the query, so the smallest strangers are the nearest. A query that meets
few rows tests only those and the smallest, and sweeps the whole table only if another stranger may be nearer.
"""

from functools import cache

import numpy as np
from numba import types

from nearkin.kernels.jit import Array, Compiled, kernel_for, step
from nearkin.kernels.norms import ABSOLUTES, Norm
from nearkin.kernels.postings import UNDERFLOW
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
from nearkin.kernels.simd import F32, I32, Memory, Value, fold, lowest_bit, prefetch, routine

CHUNK = 32
MET_SHARE = 1 / 16  # of the rows, from which a sweep is quicker


@routine(types.int64)
def _test_rows(sizes: Memory, overlaps: Memory, start: Value, shrink: Value, limit: Value) -> Value:
    beyond = sizes.load(start, CHUNK) * shrink - overlaps.load(start, CHUNK) > limit
    return (beyond.view(I32) * -1 - 1).view(I32, signed=False)


@step
def _list_near(
    tested: tuple, query: tuple, request: tuple, uppers: Array, entries: Array, stop: int
) -> tuple[int, float, int]:
    """List entries from `stop` on. Return where they stop, the limit, and how many strangers tied."""
    (count, order, sizes, overlaps), (size, doubt, reach, skip) = tested, query
    k, _reach, strangers_tie, groups, _skip = request
    limit, shrink, strangers = reach * (1 + doubt) + UNDERFLOW, 1 - 2 * doubt, 0
    reset(uppers, k)
    for start in range(0, count, CHUNK):
        within = _test_rows(sizes, overlaps, start, shrink, limit - size * shrink)
        while within:
            place = start + lowest_bit(within)
            within &= within - 1
            if place >= count or is_barred(place, order, groups, skip):
                continue
            if strangers_tie and overlaps[place] == 0 and np.signbit(overlaps[place]):
                strangers += 1
                if strangers > k > 0:
                    continue
            both = np.float64(sizes[place]) + size
            lower = both * (1 - doubt) - overlaps[place]
            entries[stop] = key_of(lower if lower > 0 else 0.0) << 32 | row_at(place, order)
            stop += 1
            note_upper(uppers, k, key_of(both * (1 + doubt) - overlaps[place] + UNDERFLOW))
            limit = value_above(uppers[0]) if value_above(uppers[0]) < limit else limit
    worst = value_above(settle(uppers, k))
    return stop, worst if worst < limit else limit, strangers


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
        table: tuple[Array, Array, int],
        queries: tuple[Array, Array, Array, Array],
        request: tuple[int, Array, bool, Array, Array],
        scratch: tuple[Array, tuple[Array, Array, Array], tuple[Array, Array, Array]],
        entries: Array,
        offsets: Array,
    ) -> int:
        (sizes, smallest, row_count), starts = table, postings[1]
        query_values, query_columns, query_starts, query_sizes = queries
        k, reach, strangers_tie, _groups, skip = request
        uppers, swept, met = scratch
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
            if meetings < MET_SHARE * row_count:
                count = meet(postings, columns, weights, smallest[:seeds], met, overlaps, query * len(names))
                for place in range(count):
                    met_sizes[place] = 1.0 if strangers_tie else sizes[names[place]]
                tested = (count, names, met_sizes, overlaps)
                stop, limit, strangers = _list_near(tested, own, request, uppers, entries, first)
                next_stranger = (np.float64(sizes[smallest[seeds]]) + size) * (1 - doubt)
                is_settled = strangers >= k > 0 or next_stranger > limit
            if not is_settled:
                sweep(postings, columns, weights, swept)
                tested = (row_count, names[:0], sizes, overlaps)
                stop, limit, strangers = _list_near(tested, own, request, uppers, entries, first)
            offsets[query + 1] = finish(entries, first, stop, key_of(limit), first)
        return len(query_sizes)

    return list_overlaps
