"""Shortlist sparse rows, through the columns that they share with each query.

A distance (squared, if not Manhattan) is the two rows' *sizes*, their distances from 0, less their *overlap*,
a sum over the columns that they share. Summed in float32 over a query of m entries, that is within a
tolerance of (m + 8) · 2⁻²² of the sizes' sum, which gives the lower and the upper bound.

A *disjoint* row shares no column with the query, so the smallest disjoint rows are the nearest. A query that
touches few rows tests only those and the smallest. It tests all only if another disjoint row may be nearer.

Equal rows are tested once, and only the first k of them are listed. Unequal rows can tie in great numbers
too, as one-hot rows do. Where the sums here order rows exactly as the reference does, a row's *rank* packs
its sum above its row number, and a row is dropped once k listed rows rank before it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for, step
from nearkin.kernels.compiler.simd import F32, I32, Memory, Value, fold, lowest_bit, prefetch, routine
from nearkin.kernels.metrics.norms import ABSOLUTES, Norm
from nearkin.kernels.shortlist import (
    POSITION,
    Criteria,
    finish,
    is_excluded,
    key_of,
    per_query,
    push,
    reset,
    row_at,
    tighten,
    value_above,
)
from nearkin.kernels.sparse.postings import UNDERFLOW
from nearkin.kernels.sparse.records import InvertedIndex, SparseQueries, SparseScratch

CHUNK = 32  # rows that are tested at once
TOUCHED_FRACTION = 1 / 16  # of the rows; if a query touches more, it is quicker to test all
NONE, DISJOINT, ALL = range(3)  # the rows that have a rank
_AHEAD = 128  # rows
_LAST_RANK = np.iinfo(np.int64).max


class _Query(NamedTuple):
    size: float
    tolerance: float
    reach: float
    skip: int


class _Tested(NamedTuple):
    """Rows of the index, with their sizes and their overlaps with a query."""

    length: int
    order: Array  # empty if these are all the rows
    sizes: Array
    overlaps: Array


@routine(np.int64)
def _test_rows(sizes: Memory, overlaps: Memory, start: Value, shrink: Value, limit: Value) -> Value:
    beyond = sizes.load(start, CHUNK) * shrink - overlaps.load(start, CHUNK) > limit
    return (beyond.view(I32) * -1 - 1).view(I32, signed=False)


@step
def _rank(distance: float) -> int:
    """The rank of row 0 at this distance, which float32 holds exactly."""
    return int(np.int64(np.float32(distance).view(np.int32)) << 32)


@step
def _push_rank(heap: Array, rank: int) -> None:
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
    index: InvertedIndex,
    tested: _Tested,
    query: _Query,
    criteria: Criteria,
    ranked: int,
    scratch: SparseScratch,
    entries: Array,
    stop: int,
) -> tuple[int, float, int]:
    """List entries from `stop` on. Return where they stop, the limit, and the k-th lowest rank."""
    (count, order, sizes, overlaps), (size, tolerance, reach, skip) = tested, query
    k, top_k, ranks = criteria.k, scratch.top_k, scratch.ranks
    limit, shrink = reach * (1 + tolerance) + UNDERFLOW, 1 - 2 * tolerance
    for i in range(k):
        ranks[i] = _LAST_RANK
    kth_rank = _LAST_RANK
    reset(top_k, k)
    for start in range(0, count, CHUNK):
        within = _test_rows(sizes, overlaps, start, shrink, limit - size * shrink)
        while within:
            place = start + lowest_bit(within)
            within &= within - 1
            if place >= count:
                break
            both, overlap = np.float64(sizes[place]) + size, overlaps[place]
            has_rank = ranked == ALL or (ranked == DISJOINT and overlap == 0 and np.signbit(overlap))
            rank, lower = _rank(both - overlap) if has_rank else 0, both * (1 - tolerance) - overlap
            row, first = row_at(row_at(place, order), index.firsts), stop
            while row >= 0 and not (has_rank and rank | row > kth_rank) and not 0 < k <= stop - first:
                if not is_excluded(row, order[:0], criteria, skip):
                    entries[stop] = key_of(lower if lower > 0 else 0.0) << 32 | row
                    stop += 1
                    push(top_k, k, key_of(both * (1 + tolerance) - overlap + UNDERFLOW))
                    if has_rank and k:
                        _push_rank(ranks, rank | row)
                        kth_rank = ranks[0]
                row = index.next_copy[row] if len(index.next_copy) else -1
            limit = value_above(top_k[0]) if value_above(top_k[0]) < limit else limit
    kth = value_above(tighten(top_k, k))
    return stop, kth if kth < limit else limit, kth_rank


@cache
def overlapper(norm: Norm) -> Compiled:
    """A kernel that fills `entries` and `offsets`, and returns how many queries fitted in them.

    It works out its own errors, in place of those of `Criteria`. `ranked` is NONE, DISJOINT or ALL.
    """

    def overlap(x: Value, q: Value) -> Value:
        return abs(x) + abs(q) - abs(x - q) if norm is ABSOLUTES else x * (q + q)

    @routine()
    def start_with_dense(overlaps: Memory, dense: Memory, slots: Memory, values: Memory) -> None:
        """Sum the dense columns from −0. A shared column clears the sign, so −0 marks a disjoint row."""

        def advance(row: Value, _: list[Value]) -> list[Value]:
            def add(i: Value, total: list[Value]) -> list[Value]:
                at = slots.load(i) * overlaps.size + row
                for line in range(0, CHUNK, 16):  # The processor itself reads ahead only within a page.
                    dense.prefetch(at + _AHEAD + line)
                return [total[0] + overlap(dense.load(at, CHUNK), values.load(i))]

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

    one_overlap = routine(np.float32)(lambda bits, q: overlap(bits.view(F32), q))

    @step
    def overlap_all(index: InvertedIndex, columns: Array, weights: Array, scratch: SparseScratch) -> None:
        """Find the overlap of every row."""
        slots, dense_weights, common = scratch.dense_slots, scratch.dense_weights, 0
        for i in range(len(columns)):
            slots[common], dense_weights[common] = index.dense_slots[columns[i]], weights[i]
            common += slots[common] >= 0
        start_with_dense(scratch.overlaps, index.dense, slots[:common], dense_weights[:common])
        for i in range(len(columns)):
            if index.dense_slots[columns[i]] < 0:
                postings = index.postings[index.starts[columns[i]] : index.starts[columns[i] + 1]]
                add_sparse(scratch.overlaps, postings, weights[i])

    @step
    def overlap_touched(
        index: InvertedIndex, columns: Array, weights: Array, seeds: Array, scratch: SparseScratch, epoch: int
    ) -> int:
        """List the `seeds` and the rows that share a column, with their overlaps, and return how many.

        A row's place is believed only if that place holds the row, so `places` needs no clearing. Counting
        from `epoch` puts those of earlier queries out of range, which the processor can foresee.
        """
        touched, places, overlaps, count = scratch.touched, scratch.places, scratch.overlaps, len(seeds)
        for place in range(count):
            touched[place], places[seeds[place]], overlaps[place] = seeds[place], epoch + place, -0.0
        for i in range(len(columns)):
            for at in range(index.starts[columns[i]], index.starts[columns[i] + 1]):
                row, more = index.postings[at, 1], one_overlap(index.postings[at, 0], weights[i])
                place = (places[row] - epoch) & POSITION
                if place < count and touched[place] == row:
                    overlaps[place] += more
                else:
                    touched[count], places[row], overlaps[count] = row, epoch + count, more + np.float32(0)
                    count += 1
        return count

    @kernel_for(norm.name)
    def list_overlaps(
        index_fields: Fields,
        query_fields: Fields,
        criteria_fields: Fields,
        scratch_fields: Fields,
        ranked: int,
        entries: Array,
        offsets: Array,
    ) -> int:
        index, queries = InvertedIndex(*index_fields), SparseQueries(*query_fields)
        criteria, scratch = Criteria(*criteria_fields), SparseScratch(*scratch_fields)
        starts, sizes, smallest, touched = index.starts, index.sizes, index.smallest, scratch.touched
        seeds = 2 * criteria.k + 8 if 2 * criteria.k + 8 < len(smallest) else len(smallest) - 1
        for query in range(len(queries.sizes)):
            first, span = offsets[query], slice(queries.starts[query], queries.starts[query + 1])
            if first + index.row_count > len(entries):
                return query
            columns, weights, touches = queries.columns[span], queries.values[span], seeds
            for column in columns:
                touches += starts[column + 1] - starts[column]
                for ahead in (0, 16, 32):
                    prefetch(index.postings, 2 * starts[column] + ahead)
            tolerance, size = (len(columns) + 8) * 2.0**-22, queries.sizes[query]
            own = _Query(size, tolerance, per_query(criteria.reach, query), per_query(criteria.skip, query))
            is_settled = False
            if touches < TOUCHED_FRACTION * index.distinct:
                count = overlap_touched(
                    index, columns, weights, smallest[:seeds], scratch, query * len(touched)
                )
                for place in range(count):
                    scratch.touched_sizes[place] = sizes[touched[place]]
                tested = _Tested(count, touched, scratch.touched_sizes, scratch.overlaps)
                stop, limit, kth_rank = _list_near(
                    index, tested, own, criteria, ranked, scratch, entries, first
                )
                untested = np.float64(sizes[smallest[seeds]]) + size  # no other disjoint row is nearer
                rank = _rank(untested) | row_at(smallest[seeds], index.firsts)
                is_outranked = ranked != NONE and rank > kth_rank
                is_settled = is_outranked or untested * (1 - tolerance) > limit
            if not is_settled:
                overlap_all(index, columns, weights, scratch)
                tested = _Tested(index.distinct, touched[:0], sizes, scratch.overlaps)
                stop, limit, kth_rank = _list_near(
                    index, tested, own, criteria, ranked, scratch, entries, first
                )
            offsets[query + 1] = finish(entries, first, stop, key_of(limit), first)
        return len(queries.sizes)

    return list_overlaps
