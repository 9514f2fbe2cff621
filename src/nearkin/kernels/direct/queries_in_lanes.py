"""Shortlist the k nearest of few rows for a tile of queries at once, with no branch on any distance.

Each lane keeps its smallest sums in a few sorted *slots*, with the row's number in place of the lowest bits.
If the last slot is beyond the query's threshold, so is every row that is in none. Else the query overflows.
"""

import math
from functools import cache

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for
from nearkin.kernels.compiler.simd import F32, I32, Memory, Value, fold, routine
from nearkin.kernels.direct.tiles import TILE, fill_points, fill_tile, find_centre, threshold, tile_sums
from nearkin.kernels.shortlist import Criteria, Shortlist

# With more rows the sums keep too few bits, and with more neighbours they lie too close, for few spare slots.
MOST_ROWS, MOST_NEIGHBORS, SPARE_SLOTS = 2**12, 16, 2
_EMPTY = 0x7F000000  # the bits of a float32 above any sum


@routine([np.float32] * 2)
def _range_of(key: Value, row_bits: Value) -> list[Value]:
    """The least and the most that the sum in a slot can be. A negative sum counts as 0."""
    key = key.max(0)
    return [(key - (key & row_bits)).view(F32), (key | row_bits).view(F32)]


@cache
def slot_filler(together: int) -> Compiled:
    """A kernel that fills the `rows`, `offsets` and `overflowed` of a `Shortlist`. No row may be excluded.

    `points` has a multiple of `together` rows. `slots` is [k + SPARE_SLOTS, TILE].
    """

    @routine()
    def fill_slots(tile: Memory, points: Memory, row_bits: Value, slots: Memory) -> None:
        def add_rows(first: Value, _: list[Value]) -> list[Value]:
            def insert(at: Value, keys: list[Value]) -> list[Value]:
                kept, larger = slots.load(at, TILE), []
                for key in keys:
                    larger.append(kept.max(key))
                    kept = kept.min(key)
                slots.store(at, kept)
                return larger

            sums = tile_sums(tile, first.like(0), points, first, together)
            keys = [total.view(I32) & row_bits * -1 - 1 | first + row for row, total in enumerate(sums)]
            insert(slots.size - TILE, fold(0, slots.size - TILE, TILE, keys, insert))
            return []

        fold(0, points.shape[0], together, [], add_rows)

    @kernel_for(str(together))
    def search_in_slots(
        X: Array,
        Q: Array,
        criteria_fields: Fields,
        centre: Array,
        points: Array,
        tile: Array,
        slots: Array,
        shortlist_fields: Fields,
    ) -> None:
        criteria, (_, rows, offsets, overflowed) = Criteria(*criteria_fields), Shortlist(*shortlist_fields)
        width, row_bits, stop = len(centre), 1, 0
        while row_bits < len(points):
            row_bits = 2 * row_bits + 1
        find_centre(X, centre)
        overflowed[:] = True
        if fill_points(X, centre, points):
            return
        points[len(X) :, :width], points[len(X) :, width] = 0, _range_of(np.int32(_EMPTY), 0)[0]
        for first in range(0, len(Q), TILE):
            fill_tile(Q, first, centre, False, tile)
            slots[:] = _EMPTY
            fill_slots(tile, points, row_bits, slots)
            for lane in range(min(TILE, len(Q) - first)):
                query, kth = first + lane, _range_of(slots[criteria.k - 1, lane], row_bits)[1]
                highest = threshold(kth, tile[width, lane], width, criteria, query)
                if highest < _range_of(slots[len(slots) - 1, lane], row_bits)[0] < math.inf:
                    overflowed[query] = False
                    for slot in range(len(slots) - 1):
                        rows[stop] = slots[slot, lane] & row_bits
                        stop += _range_of(slots[slot, lane], row_bits)[0] <= highest
                offsets[query + 1] = stop

    return search_in_slots
