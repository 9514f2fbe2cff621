"""List candidates among sparse rows, through the columns that they share with each query.

A distance (squared, if not Manhattan) is the two rows' sizes less their overlap. Summed in float32 over a
query of m entries, that is within (m + 8) · 2⁻²² of the sizes' sum.
"""

from functools import cache

import numpy as np
from numba import types

from nearkin.kernels.distances import length
from nearkin.kernels.jit import Array, Compiled, kernel, kernel_for
from nearkin.kernels.norms import ABSOLUTES, Norm
from nearkin.kernels.shortlist import each, finish, is_barred, key_of, note_upper, reset, value_above
from nearkin.kernels.simd import I32, Memory, Value, fold, lowest_bit, routine

CHUNK = 32
_UNDERFLOW = 1e-30


@routine(types.int64)
def _test_rows(sizes: Memory, overlaps: Memory, start: Value, shrink: Value, limit: Value) -> Value:
    beyond = sizes.load(start, CHUNK) * shrink - overlaps.load(start, CHUNK) > limit
    return (beyond.view(I32) * -1 - 1).view(I32, signed=False)


@cache
def overlapper(norm: Norm) -> Compiled:
    """A kernel that lists candidates by row number, and returns how many queries it had room for."""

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
    def add_sparse(overlaps: Memory, rows: Memory, values: Memory, q: Value) -> None:
        def advance(i: Value, _: list[Value]) -> list[Value]:
            overlaps.store(rows.load(i), overlaps.load(rows.load(i)) + overlap(values.load(i), q))
            return []

        fold(0, rows.size, 1, [], advance)

    @kernel_for(norm.name)
    def list_overlaps(
        postings: tuple[Array, Array, Array, Array, Array, Array, int],
        queries: tuple[Array, Array, Array, Array],
        request: tuple[int, Array, bool, Array, Array],
        scratch: tuple[Array, Array, Array, Array],
        entries: Array,
        offsets: Array,
    ) -> int:
        values, rows, starts, dense, dense_slots, sizes, row_count = postings
        query_values, query_columns, query_starts, query_sizes = queries
        k, reach, strangers_tie, groups, skip = request
        uppers, overlaps, slots, weights = scratch
        for query in range(len(query_sizes)):
            first = stop = offsets[query]
            if first + row_count > len(entries):
                return query
            common = 0
            for i in range(query_starts[query], query_starts[query + 1]):
                slots[common], weights[common] = dense_slots[query_columns[i]], query_values[i]
                common += slots[common] >= 0
            start_with_dense(overlaps, dense, slots[:common], weights[:common])
            for i in range(query_starts[query], query_starts[query + 1]):
                column = query_columns[i]
                if dense_slots[column] < 0:
                    span = slice(starts[column], starts[column + 1])
                    add_sparse(overlaps, rows[span], values[span], query_values[i])

            doubt = (query_starts[query + 1] - query_starts[query] + 8) * 2.0**-22
            size, limit, strangers = query_sizes[query], each(reach, query) * (1 + doubt) + _UNDERFLOW, 0
            reset(uppers, k)
            for start in range(0, row_count, CHUNK):
                within = _test_rows(sizes, overlaps, start, 1 - 2 * doubt, limit - size * (1 - 2 * doubt))
                while within:
                    row = start + lowest_bit(within)
                    within &= within - 1
                    if row >= row_count or is_barred(row, groups[:0], groups, each(skip, query)):
                        continue
                    if strangers_tie and overlaps[row] == 0 and np.signbit(overlaps[row]):
                        strangers += 1
                        if strangers > k > 0:
                            continue
                    both = np.float64(sizes[row]) + size
                    lower = both * (1 - doubt) - overlaps[row]
                    entries[stop] = key_of(lower if lower > 0 else 0.0) << 32 | row
                    stop += 1
                    note_upper(uppers, k, key_of(both * (1 + doubt) - overlaps[row] + _UNDERFLOW))
                    limit = value_above(uppers[0]) if value_above(uppers[0]) < limit else limit
            offsets[query + 1] = finish(entries, first, stop, key_of(limit), first)
        return len(query_sizes)

    return list_overlaps


@kernel
def scale_rows(
    values: Array, starts: Array, gain: float, power: int, unit: bool, out: Array, sizes: Array
) -> None:
    """Bring rows to unit length, or multiply them by `gain`. One too large for float32 gets no bound."""
    for row in range(len(sizes)):
        first, stop = starts[row], starts[row + 1]
        divisor, size = length(values[first:stop], 0.0) if unit else 1 / gain, 0.0
        for i in range(first, stop):
            scaled = out[i] = values[i] / divisor if values[i] else 0.0
            size += scaled * scaled if power == 2 else abs(scaled)
        sizes[row] = 1.0 if unit else size if size < 1 / _UNDERFLOW else np.nan
