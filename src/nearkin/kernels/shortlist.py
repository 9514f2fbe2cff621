"""What every filter shares: the list of rows that may yet be among a query's neighbours.

A filter knows a lower and an upper bound of each distance. The k-th smallest upper bound so far limits the
answer, so a row whose lower bound is above that limit is not in it. A row at the limit always stays.

Bounds are compared as *keys*, the top 32 bits of their float64 form, which keep their order at any size.
An *entry* is a lower bound's key above a position.
"""

from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiler.jit import Array, Compiled, kernel, step
from nearkin.kernels.compiler.simd import F64, I32, I64, Memory, Value, fold, lowest_bit, routine, when

LANES = 8
NO_KEY = 0x7FFFFFFF
INFINITE_KEY = 0x7FF00000
MISSED = -1
POSITION = 0xFFFFFFFF  # of an entry
_UNDEFINED_KEY = INFINITE_KEY + 1
_VECTOR_COUNTS = (2, 4, 8, 16)  # of a sorted list of upper bounds
_SORTED_UP_TO = LANES * _VECTOR_COUNTS[-1]  # a larger k keeps a pile
_HEIGHT = 1  # where a pile notes its height


def keys_of(values: Value) -> Value:
    return ((abs(values.to(F64)).view(I64)) >> 32).to(I32)


key_of = routine(types.int64)(keys_of)


def above(key: Value) -> Value:
    """A value that is at least every value with this key."""
    return ((key.to(I64) + 1).min(INFINITE_KEY) << 32).view(F64)


value_above = routine(types.float64)(above)


@step
def each(values: Array, query: int) -> float:
    """A query's own value, or the one that all share."""
    return values[query if len(values) > 1 else 0]


@step
def row_at(place: int, order: Array) -> Any:
    """With no order, a place is a row number."""
    return np.int64(order[place]) if len(order) else place


@step
def group_of(place: int, order: Array, groups: Array) -> int:
    """With no groups, each row is a group of its own."""
    row = row_at(place, order)
    return groups[row] if len(groups) else row


@step
def is_barred(place: int, order: Array, groups: Array, skip: int) -> bool:
    """Whether a query that skips this group may not see the row at a place."""
    return skip >= 0 and skip == group_of(place, order, groups)


def uppers_width(k: int) -> int:
    """A pile has room for its head, a quarter more than k, and a further 32 keys that come at once."""
    return LANES * next((count for count in _VECTOR_COUNTS if k <= count * LANES), k // 6 + 7)


@routine()
def reset(uppers: Memory, k: Value) -> None:
    """`uppers` starts with a key that k keys so far do not exceed.

    A sorted list holds just the k smallest, the largest first, and then −1. It is dealt out to its vectors
    like cards, so that moving it up by one shuffles only one. A pile holds them, and more, in any order.
    """
    count, lanes = uppers.size / LANES, k.to(I32).spread(LANES).like(list(range(LANES)))

    def blank(vector: Value, _: list[Value]) -> list[Value]:
        uppers.store(vector * LANES, lanes.like(NO_KEY).where(lanes * count + vector < k.max(1), -1))
        return []

    fold(0, count.where(k <= _SORTED_UP_TO, 1), 1, [], blank)
    uppers.store(_HEIGHT, uppers.load(_HEIGHT).where(k <= _SORTED_UP_TO, 0))


@step
def note_upper(uppers: Array, k: int, key: int) -> int:
    """Count this key, and return one that k keys do not exceed."""
    if k <= _SORTED_UP_TO:
        return _insert(uppers, key) if k else NO_KEY
    uppers[LANES + uppers[_HEIGHT]] = key
    return _piled(uppers, k, int(key < uppers[0]))


@step
def _piled(uppers: Array, k: int, more: int) -> int:
    """Count so many more keys on a pile, and settle it each time that it has grown by a quarter."""
    uppers[_HEIGHT] += more
    is_due = uppers[_HEIGHT] >= (k if uppers[0] == NO_KEY else k + k // 4)
    return settle(uppers, k) if is_due else uppers[0]


@step
def settle(uppers: Array, k: int) -> int:
    """Cut a pile down to about k keys, by bisection, and return what `note_upper` does."""
    if k <= _SORTED_UP_TO or uppers[_HEIGHT] < k:
        return uppers[0]
    keys = uppers[LANES : LANES + uppers[_HEIGHT]]
    low, high = NO_KEY, 0
    for i in range(len(keys)):
        low, high = keys[i] if keys[i] < low else low, keys[i] if keys[i] > high else high
    within = len(keys)
    while low < high and within > k + k // 32:
        middle = (low + high) // 2
        below = _count_up_to(uppers[LANES:], len(keys), middle)
        low, high, within = (middle + 1, high, within) if below < k else (low, middle, below)
    kept = 0
    for i in range(len(keys)):
        key = keys[kept] = keys[i]
        kept += key < high
    for i in range(kept, k):
        keys[i] = high
    uppers[0], uppers[_HEIGHT] = high, kept if kept > k else k
    return high


@routine(types.int64)
def _count_up_to(keys: Memory, size: Value, highest: Value) -> Value:
    def advance(at: Value, counts: list[Value]) -> list[Value]:
        is_real = counts[0].like(list(range(LANES))) < size - at
        return [counts[0] + ((keys.load(at, LANES) <= highest) & is_real).to(I32)]

    return fold(0, size, LANES, [size.like(0).to(I32).spread(LANES)], advance)[0].reduce(Value.__add__)


def _inserted(vectors: list[Value], key: Value) -> list[Value]:
    """Insert into a descending list and drop its head, without a branch."""
    last = vectors[0].shuffle(range(1, LANES + 1), vectors[0].like(-1))
    return [here.min(key).max(after) for here, after in zip(vectors, [*vectors[1:], last], strict=True)]


def _in_registers(uppers: Memory, change: Compiled, counts: tuple[int, ...] = _VECTOR_COUNTS) -> Value:
    """Change a sorted list, with code for each size that it can have, and return its head."""

    def with_count() -> Value:
        vectors = change([uppers.load(i * LANES, LANES) for i in range(counts[0])])
        for i, vector in enumerate(vectors):
            uppers.store(i * LANES, vector)
        return vectors[0][0]

    if len(counts) == 1:
        return with_count()
    return when(
        uppers.size.equals(counts[0] * LANES), with_count, lambda: _in_registers(uppers, change, counts[1:])
    )


@routine(types.int64)
def _insert(uppers: Memory, key: Value) -> Value:
    return _in_registers(uppers, lambda vectors: _inserted(vectors, key))


@step
def note_all(
    keys: Array, bits: int, start: int, entries: Array, stop: int, uppers: Array, k: int
) -> tuple[int, int]:
    """List the keys with a set bit, at `stop`. Return their number, and what `note_upper` does."""
    if 0 < k <= _SORTED_UP_TO:
        return _insert_all(keys, bits, start, entries, stop, uppers)
    count = 0
    while bits:
        bit = lowest_bit(bits)
        entries[stop + count] = np.int64(keys[bit]) << 32 | start + bit
        if k:
            uppers[LANES + uppers[_HEIGHT] + count] = keys[bit]
        bits, count = bits & bits - 1, count + 1
    return count, _piled(uppers, k, count) if k else NO_KEY


@routine(types.UniTuple(types.int64, 2))
def _insert_all(
    keys: Memory, bits: Value, start: Value, entries: Memory, stop: Value, uppers: Memory
) -> list[Value]:
    def advance(i: Value, state: list[Value]) -> list[Value]:
        left, *held = state
        bit = left.lowest_bit()
        key = keys.load(bit, 1).shuffle([0] * LANES)
        entries.store(stop + i, keys.load(bit).to(I64) << 32 | start + bit)
        return [left & left - 1, *_inserted(held, key)]

    count = bits.bit_count()
    return [count, _in_registers(uppers, lambda held: fold(0, count, 1, [bits, *held], advance)[1:]).to(I64)]


@step
def drop_far(entries: Array, start: int, stop: int, limit_key: int) -> int:
    """Keep those of entries[start:stop] that are within the limit, and return where they now stop."""
    kept = start
    for i in range(start, stop):
        entry = entries[kept] = entries[i]
        kept += entry >> 32 <= limit_key
    return kept


@step
def make_room(entries: Array, start: int, stop: int, limit_key: int) -> int:
    """`drop_far` for a full list; MISSED if too little is freed, so that the query is retried with more."""
    kept = drop_far(entries, start, stop, limit_key)
    return kept if 4 * (kept - start) < 3 * (stop - start) else MISSED


@step
def finish(entries: Array, start: int, stop: int, limit_key: int, to: int) -> int:
    """Move the entries within the limit to `to`, and return where they stop."""
    for first in range(start, stop, 64):
        near = 0
        for i in range(first, first + 64 if first + 64 < stop else stop):
            near |= (entries[i] >> 32 <= limit_key) << i - first
        while near:
            entries[to] = entries[first + lowest_bit(near)]
            near, to = near & near - 1, to + 1
    return to


@step
def name_rows(entries: Array, count: int, order: Array, rows: Array) -> None:
    """Give the row number of each of the first entries."""
    for i in range(count):
        rows[i] = row_at(entries[i] & POSITION, order)


@kernel
def kth_keys(entries: Array, offsets: Array, k: int, uppers: Array, keys: Array) -> None:
    """About the k-th smallest key of each query's entries, and no less; NO_KEY if there are fewer."""
    for query in range(len(keys)):
        reset(uppers, k)
        for i in range(offsets[query], offsets[query + 1]):
            note_upper(uppers, k, entries[i] >> 32)
        keys[query] = settle(uppers, k)


@kernel
def list_between(
    entries: Array, rows: Array, offsets: Array, above: Array, up_to: Array, to_rows: Array, to_offsets: Array
) -> None:
    """List the rows of each query whose keys are in its range."""
    stop = 0
    for query in range(len(above)):
        for i in range(offsets[query], offsets[query + 1]):
            to_rows[stop] = rows[i]
            stop += (above[query] < entries[i] >> 32) & (entries[i] >> 32 <= up_to[query])
        to_offsets[query + 1] = stop


@kernel
def shortlist_table(
    table: Array, k: int, reach: Array, groups: Array, skip: Array, uppers: Array, rows: Array, offsets: Array
) -> None:
    """List each query's entries, with flat positions in a table of all its distances."""
    stop = 0
    for query in range(len(table)):
        reset(uppers, k)
        farthest = NO_KEY if k and each(reach, query) == np.inf else key_of(each(reach, query))
        limit, barred, start = farthest, each(skip, query), stop
        for row in range(table.shape[1]):
            distance = table[query, row]
            key = key_of(distance) if distance > 0 else 0 if distance <= 0 else _UNDEFINED_KEY
            if key <= limit and not is_barred(row, groups[:0], groups, barred):
                rows[stop] = key << 32 | query * table.shape[1] + row
                stop += 1
                worst = note_upper(uppers, k, key)
                limit = worst if worst < farthest else farthest
        worst = settle(uppers, k)
        stop = offsets[query + 1] = finish(rows, start, stop, worst if worst < limit else limit, start)
