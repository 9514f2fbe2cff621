"""Shortlist the k nearest of few rows for a tile of queries at once.

The rows are dealt into *buckets* in turn. Each lane keeps the least sum of each bucket, and the k smallest of
those in sorted *slots*. They belong to k different rows, so the last limits the answer. A query then looks
only into the buckets whose least sum is within that limit.
"""

import math
from functools import cache
from typing import NamedTuple

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for
from nearkin.kernels.compiler.simd import F32, Memory, Value, fold, lowest_bit, routine
from nearkin.kernels.direct.tiles import (
    ROUNDED_UP,
    TILE,
    differences_pay,
    fill_points,
    fill_tile,
    find_centre,
    margins,
    threshold,
    tile_sums,
)
from nearkin.kernels.shortlist import Criteria, Shortlist, per_query

MOST_ROWS = 2**13  # whose sums stay in the cache
MARKS = 64  # buckets that one word marks


class Buckets(NamedTuple):
    """Scratch. From `tile` on, each array serves one tile of queries, and has a last axis of TILE lanes."""

    centre: Array  # [column]
    points: Array  # [row, column + 1], padded for those that are summed together
    tile: Array  # [column + 1]
    sums: Array  # [row], padded to a multiple of the buckets
    least: Array  # [bucket]
    slots: Array  # [k], or one more where each query skips a row
    thresholds: Array
    marks: Array  # [bucket / MARKS], int64: a bit for each bucket within the threshold


def bucket_count(rows: int, k: int) -> int:
    """So many that few of the k nearest share one, and few rows are looked at in vain."""
    return min(rows, max(rows // 8, 4 * k))


@routine()
def _mark_buckets(least: Memory, thresholds: Memory, marks: Memory) -> None:
    highest = thresholds.load(0, TILE)
    none = least.size.like(0).spread(TILE)

    def mark_word(first: Value, _: list[Value]) -> list[Value]:
        def mark(bucket: Value, bits: list[Value]) -> list[Value]:
            is_beyond = least.load(bucket * TILE, TILE) > highest
            return [bits[0].where(is_beyond, bits[0] | first.like(1) << bucket - first)]

        marks.store(first / MARKS * TILE, *fold(first, least.shape[0].min(first + MARKS), 1, [none], mark))
        return []

    fold(0, least.shape[0], MARKS, [], mark_word)


@cache
def bucket_searcher(together: int) -> Compiled:
    """A kernel that fills the `rows`, `offsets` and `overflowed` of a `Shortlist`.

    The points and the buckets are multiples of `together`. A query may skip one row, but no group.
    """

    @routine()
    def fill_buckets(
        tile: Memory, points: Memory, by_differences: Value, sums: Memory, least: Memory, slots: Memory
    ) -> None:
        buckets, infinite = least.shape[0], least.size.like(0).to(F32).spread(TILE).like(math.inf)

        def add_rows(first: Value, turn: Value, so_far: list[Value]) -> list[Value]:
            totals = tile_sums(tile, turn.like(0), points, first + turn * buckets, together, by_differences)
            for row, total in enumerate(totals):
                sums.store((first + turn * buckets + row) * TILE, total)
            return [total.min(other) for total, other in zip(totals, so_far, strict=True)]

        def insert(at: Value, values: list[Value]) -> list[Value]:
            kept, larger = slots.load(at, TILE), []
            for value in values:
                larger.append(kept.max(value))
                kept = kept.min(value)
            slots.store(at, kept)
            return larger

        def add_buckets(first: Value, _: list[Value]) -> list[Value]:
            turns = (points.shape[0] - first + buckets - 1) / buckets
            values = fold(0, turns, 1, [infinite] * together, lambda *state: add_rows(first, *state))
            for bucket, value in enumerate(values):
                least.store((first + bucket) * TILE, value)
            fold(0, slots.size, TILE, values, insert)
            return []

        fold(0, buckets, together, [], add_buckets)

    @kernel_for(str(together))
    def search_in_buckets(
        X: Array, Q: Array, criteria_fields: Fields, bucket_fields: Fields, shortlist_fields: Fields
    ) -> None:
        criteria, (_, rows, offsets, overflowed) = Criteria(*criteria_fields), Shortlist(*shortlist_fields)
        centre, points, tile, sums, least, slots, thresholds, marks = Buckets(*bucket_fields)
        width, turns, stop = len(centre), len(sums) // len(least), 0
        capacity = len(rows) // len(Q) - turns
        find_centre(X, centre)
        overflowed[:] = True
        if fill_points(X, centre, points):
            return
        points[len(X) :, :width], points[len(X) :, width], by_differences = 0, math.inf, False
        for first in range(0, len(Q), TILE):
            fill_tile(Q, first, centre, False, tile)
            slots[:] = math.inf
            fill_buckets(tile, points, by_differences, sums, least, slots)
            lanes, surplus = min(TILE, len(Q) - first), 0
            for lane in range(lanes):
                highest = threshold(
                    slots[len(slots) - 1, lane],
                    tile[width, lane],
                    width,
                    by_differences,
                    margins(criteria, first + lane),
                )
                thresholds[lane] = highest * ROUNDED_UP
            _mark_buckets(least, thresholds, marks)
            for lane in range(lanes):
                start, skip, highest = stop, per_query(criteria.skip, first + lane), thresholds[lane]
                for word in range(len(marks)):
                    bits = marks[word, lane]
                    while bits and stop - start <= capacity:
                        bucket, bits = word * MARKS + lowest_bit(bits), bits & bits - 1
                        for turn in range(turns):
                            row = rows[stop] = bucket + turn * len(least)
                            stop += (not sums[row, lane] > highest) & (row != skip) & (row < len(X))
                overflowed[first + lane] = stop - start > capacity
                surplus += len(X) // 8 if stop - start > capacity else (stop - start - 2 * criteria.k) // 2
                stop = offsets[first + lane + 1] = start if stop - start > capacity else stop
            by_differences |= differences_pay(surplus, len(X), width)

    return search_in_buckets
