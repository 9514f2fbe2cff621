"""The one selection: order each query's candidates by distance, then row number, and keep the first."""

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, kernel, step
from nearkin.kernels.compiler.simd import F64, I64, Memory, Value, bit_count, fold, prefetch, routine
from nearkin.kernels.shortlist import per_query

_RUN = 32  # candidates that are ordered by counting, before merging takes over
_LANES = 8
_AHEAD = 6  # queries
LAST_KEY = np.iinfo(np.int64).max
_NAN_BITS = 0x7FF8000000000000
PADDING = _LANES


def _mirror(bits: Value) -> Value:
    """Turn a float's bits into an integer of the same order, or back. A distance may be negative."""
    return bits.where(bits > -1, bits.like(LAST_KEY) - bits)


@routine(np.int64)
def to_key(distance: Value) -> Value:
    return _mirror((distance + 0.0).view(I64)).where(distance.equals(distance), _NAN_BITS)


@routine(np.float64)
def from_key(key: Value) -> Value:
    return _mirror(key).view(F64)


@kernel
def select(
    distances: Array, rows: Array, offsets: Array, k: int, radius: Array, by_row: bool, scratch: Array
) -> None:
    """Keep, in place, each query's first k candidates (all, if k is 0) that are not beyond its radius.

    An undefined distance is beyond every radius, but fills up a k search. A radius search may be
    ordered `by_row` alone.
    `scratch` is (2, 2, the most candidates of any query + PADDING).
    """
    kept = start = 0
    of_distance, of_row = (1, 0) if by_row else (0, 1)
    for query in range(len(offsets) - 1):
        reach = per_query(radius, query)
        farthest = LAST_KEY if k and reach == np.inf else to_key(reach)
        count = highest = 0
        for pair in range(start, offsets[query + 1]):
            key = to_key(distances[pair])
            if key <= farthest:
                scratch[0, of_distance, count], scratch[0, of_row, count] = key, rows[pair]
                count, highest = count + 1, rows[pair] if rows[pair] > highest else highest
        wanted = k if 0 < k < count else count
        if count == 1:
            distances[kept], rows[kept] = from_key(scratch[0, of_distance, 0]), scratch[0, of_row, 0]
        elif by_row and count > _RUN and highest >> 6 < min(8 * count, scratch.shape[2]):
            _place_by_row(scratch, count, 1 + (highest >> 6), distances[kept:], rows[kept:])
        else:
            side = (
                0
                if (by_row or count > _RUN or not count) and _is_ordered(scratch[0, 0], scratch[0, 1], count)
                else 1
            )
            if side:
                _sort(scratch, count)
            for place in range(wanted):
                distances[kept + place] = from_key(scratch[side, of_distance, place])
                rows[kept + place] = scratch[side, of_row, place]
        start, kept = offsets[query + 1], kept + wanted
        offsets[query + 1] = kept


@step
def _place_by_row(scratch: Array, count: int, words: int, distances: Array, rows: Array) -> None:
    """Order many rows of a small table by number. Each sets a bit, and its place is the bits before that."""
    marks, before, total = scratch[1, 0], scratch[1, 1], 0
    for word in range(words):
        marks[word] = 0
    for row in scratch[0, 0, :count]:
        marks[row >> 6] |= 1 << (row & 63)
    for word in range(words):
        before[word], total = total, total + bit_count(marks[word])
    for i in range(count):
        row = scratch[0, 0, i]
        place = before[row >> 6] + bit_count(marks[row >> 6] & (1 << (row & 63)) - 1)
        distances[place], rows[place] = from_key(scratch[0, 1, i]), row


@step
def _is_ordered(keys: Array, ties: Array, count: int) -> bool:
    """Whether the pairs need no sorting. Runs of copies, and what a scan lists by row, often need none."""
    i = 1
    while i < count and keys[i - 1] < keys[i] + (ties[i - 1] < ties[i]):
        i += 1
    return i >= count


@step
def _sort(scratch: Array, count: int) -> None:
    """Order the pairs of side 0 into side 1, without branching on them.

    Short runs are ordered by counting, and joined by a bitonic network. All its comparisons put the lesser
    pair first, so those that would reach past the end can be left out.
    """
    keys, ties = scratch[1, 0], scratch[1, 1]
    for start in range(0, count, _RUN):
        stop = start + _RUN if start + _RUN < count else count
        for i in range(start, stop, _LANES):
            _scatter_by_rank(scratch[0, 0], scratch[0, 1], start, stop, i, keys, ties)
    if count <= _RUN:
        return
    for pad in range(PADDING):
        keys[count + pad] = LAST_KEY - 1
    run = _RUN
    while run < count:
        for i in range(0, count, _LANES):
            if i & run:
                _order_mirrored(keys, ties, i ^ (2 * run - _LANES), i)
        gap = run // 2
        while gap >= _LANES:
            for i in range(gap, count, _LANES):
                if i & gap:
                    _order_vectors(keys, ties, i - gap, i)
            gap //= 2
        for i in range(0, count, _LANES):
            _order_lanes(keys, ties, i)
        run *= 2


def _precedes(first: list[Value], second: list[Value]) -> Value:
    """Whether one (key, tie) pair comes before the other. Adding 1 for the lower tie turns < into ≤."""
    return first[0] < (first[1] < second[1]).to(I64) + second[0]


def _ordered(first: list[Value], second: list[Value]) -> list[list[Value]]:
    stay = _precedes(first, second)
    pairs = list(zip(first, second, strict=True))
    return [[a.where(stay, b) for a, b in pairs], [b.where(stay, a) for a, b in pairs]]


def _load(fields: list[Memory], at: Value) -> list[Value]:
    return [field.load(at, _LANES) for field in fields]


def _store(fields: list[Memory], at: Value, values: list[Value]) -> None:
    for field, value in zip(fields, values, strict=True):
        field.store(at, value)


def _flipped(values: list[Value], bits: int) -> list[Value]:
    return [value.shuffle(lane ^ bits for lane in range(_LANES)) for value in values]


@routine()
def _scatter_by_rank(keys: Memory, ties: Memory, start: Value, stop: Value, i: Value, *to: Memory) -> None:
    """Move the pairs from i on to their places in the run. Lanes past its end stay where they are."""
    pairs = _load([keys, ties], i)

    def advance(j: Value, ranks: list[Value]) -> list[Value]:
        other = [keys.load(j).spread(_LANES), ties.load(j).spread(_LANES)]
        return [ranks[0] + _precedes(other, pairs).to(I64)]

    own = i.spread(_LANES) + list(range(_LANES))
    ranks = fold(start, stop, 1, [start.spread(_LANES)], advance)[0].where(own < stop, own)
    for lane in range(_LANES):
        _store(list(to), ranks[lane], [keys.load(i + lane), ties.load(i + lane)])


def _vector_orderer(flip: int) -> Compiled:
    @routine()
    def order_vectors(keys: Memory, ties: Memory, low: Value, high: Value) -> None:
        lesser, greater = _ordered(_load([keys, ties], low), _flipped(_load([keys, ties], high), flip))
        _store([keys, ties], low, lesser)
        _store([keys, ties], high, _flipped(greater, flip))

    return order_vectors


_order_vectors, _order_mirrored = _vector_orderer(0), _vector_orderer(_LANES - 1)


@routine()
def _order_lanes(keys: Memory, ties: Memory, at: Value) -> None:
    pairs = _load([keys, ties], at)
    for gap in (4, 2, 1):
        lesser, greater = _ordered(pairs, _flipped(pairs, gap))
        picks = [lane + _LANES * bool(lane & gap) for lane in range(_LANES)]
        pairs = [a.shuffle(picks, b) for a, b in zip(lesser, greater, strict=True)]
    _store([keys, ties], at, pairs)


@kernel
def place(
    distances: Array, rows: Array, offsets: Array, starts: Array, to_distances: Array, to_rows: Array
) -> None:
    """Copy each query's neighbours to where they start in a larger result."""
    for query in range(len(starts)):
        if query + _AHEAD < len(starts):  # The queries come in any order, so each place is a cache miss.
            for line in (0, 8, 16):
                prefetch(to_distances, starts[query + _AHEAD] + line)
                prefetch(to_rows, starts[query + _AHEAD] + line)
        shift = starts[query] - offsets[query]
        for pair in range(offsets[query], offsets[query + 1]):
            to_distances[pair + shift], to_rows[pair + shift] = distances[pair], rows[pair]
