"""Shortlist by reading the rows where they lie, a *panel* of tiles at a time. Every query meets each panel.

An odd row is always listed, and never sets a limit. An odd query lists every row.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for, step
from nearkin.kernels.compiler.simd import F32, I32, Memory, Value, fold, lowest_bit, routine, when
from nearkin.kernels.direct.tiles import (
    TILE,
    fill_points,
    fill_tile,
    find_centre,
    margins,
    threshold,
    tile_sums,
)
from nearkin.kernels.shortlist import (
    OVERFLOWED,
    Criteria,
    Shortlist,
    compact,
    fill_row_numbers,
    finish,
    is_excluded,
    key_of,
    per_query,
    push,
    reset,
    value_above,
)


class Scratch(NamedTuple):
    """`centre` and `points` start as zeros, and the rest as anything."""

    centre: Array  # [column]
    panel: Array  # [tile, column + 1, TILE]
    points: Array  # [query, column + 1], padded for those that are summed together
    sums: Array  # [query among those, row of the panel]
    top_k: Array  # [query, top_k_size(k)]
    thresholds: Array  # [query]
    stops: Array  # [query]: where its entries stop, or OVERFLOWED
    by_differences: bool  # how to sum


@step
def _hide(sums: Array, first: int, criteria: Criteria, skip: int) -> None:
    """Keep the rows that a query may not see from setting its limit."""
    if len(criteria.allowed):
        for row in range(len(sums)):
            sums[row] = sums[row] if criteria.allowed[first + row] else np.float32(math.inf)
    if skip >= 0 and len(criteria.groups):
        for row in range(len(sums)):
            sums[row] = sums[row] if criteria.groups[first + row] != skip else np.float32(math.inf)
    elif first <= skip < first + len(sums):
        sums[skip - first] = math.inf


@routine([np.bool_, np.float32])
def _glance(sums: Memory, rows: Value, highest: Value, k: Value) -> list[Value]:
    """Whether any of so many sums is at most `highest`, and one that k of them do not exceed, or infinity.

    The second is the k-th smallest among the least of each lane, which belong to different rows.
    """
    lanes = k.to(I32).spread(TILE).like(list(range(TILE)))
    infinite, whole = lanes.to(F32).like(math.inf), (rows - 1) & -TILE
    last = sums.load(whole, TILE).min(infinite).where(lanes < rows - whole, math.inf)
    (least,) = fold(0, whole, TILE, [last], lambda at, so_far: [sums.load(at, TILE).min(so_far[0])])
    passing = (least <= highest).view(I32).bit_count()

    def kth() -> Value:
        ranks = sum(((least.like(least[lane]) <= least).to(I32) for lane in range(TILE)), lanes.like(0))
        return least.where(ranks > k - 1, math.inf).smallest()

    return [passing > 0, when((passing > k) & (k > 0), kth, lambda: infinite[0])]


@routine(np.int64)
def _passing(sums: Memory, first: Value, highest: Value) -> Value:
    """A bit for each sum of a tile that is not above `highest`."""
    return ((sums.load(first, TILE) > highest).view(I32) * -1 - 1).view(I32, signed=False)


@step
def _narrow(scratch: Scratch, criteria: Criteria, query: int, kth: float) -> float:
    """Lower a query's threshold, given a sum that k rows do not exceed, and return it."""
    width = len(scratch.centre)
    tighter = threshold(
        kth, scratch.points[query, width], width, scratch.by_differences, margins(criteria, query)
    )
    scratch.thresholds[query] = min(tighter, scratch.thresholds[query])
    return scratch.thresholds[query]


@cache
def row_streamer(together: int) -> Compiled:
    """A kernel that fills a `Shortlist`, and says if any row was odd. It sums so many queries together.

    The first row of X has the number `start`. With `to_unit`, the rows are scaled to length 1.
    """

    @routine()
    def sum_panel(
        panel: Memory, tiles: Value, points: Memory, first: Value, by_differences: Value, sums: Memory
    ) -> None:
        def sum_tile(tile: Value, _: list[Value]) -> list[Value]:
            for query, total in enumerate(tile_sums(panel, tile, points, first, together, by_differences)):
                sums.store(sums.shape[1] * query + tile * TILE, total)
            return []

        fold(0, tiles, 1, [], sum_tile)

    @kernel_for(str(together))
    def stream_rows(
        X: Array,
        start: int,
        to_unit: bool,
        Q: Array,
        criteria_fields: Fields,
        scratch_fields: Fields,
        shortlist_fields: Fields,
    ) -> bool:
        criteria, scratch = Criteria(*criteria_fields), Scratch(*scratch_fields)
        entries, numbers, offsets, overflowed = Shortlist(*shortlist_fields)
        k, stops, unmoved, any_odd = criteria.k, scratch.stops, offsets[:0], False
        capacity, size = len(entries) // len(Q), len(scratch.panel) * TILE
        if not to_unit:
            find_centre(X, scratch.centre)
        fill_points(Q, scratch.centre, scratch.points)
        for query in range(len(Q)):
            stops[query], scratch.thresholds[query] = query * capacity, math.inf
            _narrow(scratch, criteria, query, math.inf)
            reset(scratch.top_k[query], k)
        for first in range(0, len(X), size):
            rows, has_odd = min(size, len(X) - first), False
            tiles, base = (rows + TILE - 1) // TILE, start + first
            for tile in range(tiles):
                has_odd |= fill_tile(X, first + tile * TILE, scratch.centre, to_unit, scratch.panel[tile])
            any_odd |= has_odd
            for query in range(len(Q)):
                if query % together == 0:
                    sum_panel(
                        scratch.panel, tiles, scratch.points, query, scratch.by_differences, scratch.sums
                    )
                sums, highest, stop = scratch.sums[query % together], scratch.thresholds[query], stops[query]
                skip, top_k = per_query(criteria.skip, query), scratch.top_k[query]
                _hide(sums[:rows], base, criteria, skip)
                any_passes, kth = _glance(sums, rows, highest, k)
                if stop == OVERFLOWED or not (any_passes or has_odd):
                    continue
                if kth < math.inf:
                    highest = _narrow(scratch, criteria, query, kth)
                for at in range(0, rows, TILE):
                    hits = _passing(sums, at, highest)
                    while hits and stop != OVERFLOWED:
                        row, hits = at + lowest_bit(hits), hits & hits - 1
                        if row >= rows or is_excluded(base + row, unmoved, criteria, skip):
                            continue
                        key = key_of(sums[row]) if sums[row] > 0 else 0
                        entries[stop], stop = key << 32 | base + row, stop + 1
                        if sums[row] == sums[row]:
                            push(top_k, k, key)
                        if stop == (query + 1) * capacity:
                            highest = _narrow(scratch, criteria, query, value_above(top_k[0]))
                            stop = compact(entries, query * capacity, stop, key_of(highest))
                stops[query] = stop
                _narrow(scratch, criteria, query, value_above(top_k[0]))
        for query in range(len(Q)):
            overflowed[query], limit_key = stops[query] == OVERFLOWED, key_of(scratch.thresholds[query])
            offsets[query + 1] = finish(entries, query * capacity, stops[query], limit_key, offsets[query])
        fill_row_numbers(entries, offsets[len(Q)], unmoved, numbers)
        return any_odd

    return stream_rows
