"""The one selection: order each query's candidates by distance, then row number, and keep the first."""

import numpy as np
from numba import types

from nearkin.kernels.jit import Array, kernel, step
from nearkin.kernels.shortlist import each
from nearkin.kernels.simd import F64, I64, Memory, Value, fold, routine

_RUN = 32  # candidates that are ordered by counting, before merging takes over
_LANES = 4
_LAST = np.iinfo(np.int64).max
_NAN_BITS = 0x7FF8000000000000
PADDING = _LANES


def _mirror(bits: Value) -> Value:
    """Turn a float's bits into an integer of the same order, or back. Functions can give negatives."""
    return bits.where(bits > -1, bits.like(_LAST) - bits)


@routine(types.int64)
def _to_key(distance: Value) -> Value:
    return _mirror((distance + 0.0).view(I64)).where(distance.equals(distance), _NAN_BITS)


@routine(types.float64)
def _from_key(key: Value) -> Value:
    return _mirror(key).view(F64)


@kernel
def select(
    distances: Array, rows: Array, offsets: Array, k: int, radius: Array, by_row: bool, scratch: Array
) -> None:
    """Keep, in place, each query's first k candidates (all, if k is 0) that are not beyond its radius.

    An undefined distance is beyond every radius, but fills up a k search. A radius search may be
    ordered `by_row` alone.
    `scratch` is (2, 3, the most candidates of any query + PADDING).
    """
    kept = start = 0
    of_distance, of_row = (1, 0) if by_row else (0, 1)
    for query in range(len(offsets) - 1):
        reach = each(radius, query)
        farthest = _LAST if k and reach == np.inf else _to_key(reach)
        count = 0
        for pair in range(start, offsets[query + 1]):
            key = _to_key(distances[pair])
            if key <= farthest:
                scratch[0, of_distance, count], scratch[0, of_row, count] = key, rows[pair]
                count += 1
        wanted = k if 0 < k < count else count
        side = _sort(scratch, count, wanted)
        for place in range(wanted):
            distances[kept + place] = _from_key(scratch[side, of_distance, place])
            rows[kept + place] = scratch[side, of_row, place]
        start, kept = offsets[query + 1], kept + wanted
        offsets[query + 1] = kept


@step
def _sort(scratch: Array, count: int, wanted: int) -> int:
    """Put the first `wanted` in order, without branching on them. Return the side that holds them."""
    for pad in range(PADDING):
        scratch[0, 0, count + pad] = _LAST
    for start in range(0, count, _RUN):
        stop = start + _RUN if start + _RUN < count else count
        for i in range(start, stop):
            scratch[0, 2, i] = start + _count_before(scratch[0, 0], scratch[0, 1], start, stop, i)
        for i in range(start, stop):
            place = scratch[0, 2, i]
            scratch[1, 0, place], scratch[1, 1, place] = scratch[0, 0, i], scratch[0, 1, i]
    side, run = 1, _RUN
    while run < count:
        for start in range(0, count, 2 * run):
            _merge(scratch[side], scratch[1 - side], start, run, count, wanted)
        side, run = 1 - side, 2 * run
    return side


@routine(types.int64)
def _count_before(keys: Memory, rows: Memory, start: Value, stop: Value, i: Value) -> Value:
    key, row = keys.load(i), rows.load(i)

    def advance(j: Value, state: list[Value]) -> list[Value]:
        # A lower row number wins a tie: it may be one larger in key.
        before = keys.load(j, _LANES) < (rows.load(j, _LANES) < row).to(I64) + key
        return [state[0] + before.to(I64)]

    return fold(start, stop, _LANES, [start.like(0).spread(_LANES)], advance)[0].reduce(Value.__add__)


@step
def _merge(source: Array, target: Array, start: int, run: int, count: int, wanted: int) -> None:
    """Merge the runs at `start` and `start + run`, as far as their first `wanted`."""
    middle = start + run if start + run < count else count
    stop = middle + run if middle + run < count else count
    left, right = start, middle
    for place in range(start, start + wanted if start + wanted < stop else stop):
        right_first = source[0, right] < source[0, left] + (source[1, right] < source[1, left])
        from_right = (right < stop) & ((left >= middle) | right_first)
        taken = left + from_right * (right - left)
        target[0, place], target[1, place] = source[0, taken], source[1, taken]
        left, right = left + 1 - from_right, right + from_right


@kernel
def place(
    distances: Array, rows: Array, offsets: Array, starts: Array, to_distances: Array, to_rows: Array
) -> None:
    """Copy each query's neighbours to where they start in a larger result."""
    for query in range(len(starts)):
        shift = starts[query] - offsets[query]
        for pair in range(offsets[query], offsets[query + 1]):
            to_distances[pair + shift], to_rows[pair + shift] = distances[pair], rows[pair]
