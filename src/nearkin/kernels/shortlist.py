"""What every filter shares: the list of rows that may yet be among a query's neighbours.

A filter knows a lower and an upper bound of each distance. The k-th smallest upper bound so far limits the
answer, so a row whose lower bound is above that limit is not in it. A row at the limit always stays.

Bounds are compared as *keys*, the top 32 bits of their float64 form, which keep their order at any size.
An *entry* holds a lower bound's key in its high 32 bits, and the row's position in its low 32.

The k smallest upper bounds are kept in a `top_k` array: a sorted list for a small k, and for a large k a
*reservoir*, which takes keys in any order and is cut back to k from time to time.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel, step
from nearkin.kernels.compiler.simd import F64, I32, I64, Memory, Value, fold, lowest_bit, routine, when

LANES = 8
NO_KEY = 0x7FFFFFFF
INFINITE_KEY = 0x7FF00000
OVERFLOWED = -1
POSITION = 0xFFFFFFFF  # of an entry
_UNDEFINED_KEY = INFINITE_KEY + 1
_VECTOR_COUNTS = (2, 4, 8, 16)  # of a sorted list of upper bounds
_SORTED_UP_TO = LANES * _VECTOR_COUNTS[-1]  # a larger k keeps a reservoir
_FILLED = 1  # where a reservoir notes how many keys it holds


class Criteria(NamedTuple):
    """Which rows a filter must list. An array for the queries holds one value for each, or one for all.

    The filter's distance need only be near the metric's: a row stays if its lower bound is within
    (min(k-th upper bound, reach) + 2 · slack) · stretch.
    """

    k: int  # 0 for every row within reach
    reach: Array  # each query's radius, in the filter's units
    stretch: float  # the relative error of the filter's distance, as a factor
    slack: Array  # and its absolute error, for each query
    groups: Array  # of the rows; empty where each is its own
    skip: Array  # the group that each query may not see, or −1
    allowed: Array  # of the rows: whether any query may see each; empty where all are allowed

    def take(self, queries: Array) -> Criteria:
        reach, slack, skip = (a[queries] if len(a) > 1 else a for a in (self.reach, self.slack, self.skip))
        return self._replace(reach=reach, slack=slack, skip=skip)


class Shortlist(NamedTuple):
    """What a filter fills. Query i has `entries[offsets[i]:offsets[i + 1]]`."""

    entries: Array
    rows: Array  # the row number of each entry
    offsets: Array
    overflowed: Array  # queries whose entries did not fit, and which must be searched again


def keys_of(values: Value) -> Value:
    return ((abs(values.to(F64)).view(I64)) >> 32).to(I32)


key_of = routine(np.int64)(keys_of)


def above(key: Value) -> Value:
    """A value that is at least every value with this key."""
    return ((key.to(I64) + 1).min(INFINITE_KEY) << 32).view(F64)


value_above = routine(np.float64)(above)


@step
def per_query(values: Array, query: int) -> float:
    """A query's own value, or the one that all share."""
    return values[query if len(values) > 1 else 0]


@step
def row_at(place: int, order: Array) -> Any:
    """The number of the row stored at a place. An empty `order` means that the rows were not moved."""
    return np.int64(order[place]) if len(order) else place


@step
def group_of(place: int, order: Array, groups: Array) -> int:
    """The group of the row stored at a place. With no `groups`, each row is a group of its own."""
    row = row_at(place, order)
    return groups[row] if len(groups) else row


@step
def is_masked(place: int, order: Array, allowed: Array) -> bool:
    """Whether no query may see the row at a place."""
    return len(allowed) > 0 and not allowed[row_at(place, order)]


@step
def is_excluded(place: int, order: Array, criteria: Criteria, skip: int) -> bool:
    """Whether a query that skips this group may not see the row at a place."""
    is_skipped = skip >= 0 and skip == group_of(place, order, criteria.groups)
    return is_skipped or is_masked(place, order, criteria.allowed)


@step
def visible_hits(hits: int, start: int, order: Array, criteria: Criteria, skip: int) -> int:
    """Of the places from `start` on that have a bit in `hits`, those that a query may see."""
    visible = hits
    if skip >= 0 or len(criteria.allowed):
        while hits:
            bit = lowest_bit(hits)
            visible ^= is_excluded(start + bit, order, criteria, skip) << bit
            hits &= hits - 1
    return visible


def top_k_size(k: int) -> int:
    """The length of a `top_k`. A reservoir holds its head, 1.25 k keys, and 32 more that come at once."""
    for count in _VECTOR_COUNTS:
        if k <= count * LANES:
            return count * LANES
    return LANES * (k // 6 + 7)


@routine()
def reset(top_k: Memory, k: Value) -> None:
    """Empty a `top_k`. Its invariant: at least k of the keys pushed do not exceed its first element.

    A sorted list holds just the k smallest, the largest first, and then −1. Element i is in vector
    i mod (the number of vectors), so that moving all up by one shuffles only one vector.
    """
    count, lanes = top_k.size / LANES, k.to(I32).spread(LANES).like(list(range(LANES)))

    def blank(vector: Value, _: list[Value]) -> list[Value]:
        top_k.store(vector * LANES, lanes.like(NO_KEY).where(lanes * count + vector < k.max(1), -1))
        return []

    fold(0, count.where(k <= _SORTED_UP_TO, 1), 1, [], blank)
    top_k.store(_FILLED, top_k.load(_FILLED).where(k <= _SORTED_UP_TO, 0))


@step
def push(top_k: Array, k: int, key: int) -> int:
    """Add a key, and return one that k of those so far do not exceed, or NO_KEY."""
    if k <= _SORTED_UP_TO:
        return _insert(top_k, key) if k else NO_KEY
    top_k[LANES + top_k[_FILLED]] = key
    return _grow_reservoir(top_k, k, int(key < top_k[0]))


@step
def _grow_reservoir(top_k: Array, k: int, more: int) -> int:
    """Count `more` keys just put in a reservoir, and tighten it when it has grown by a quarter."""
    top_k[_FILLED] += more
    is_due = top_k[_FILLED] >= (k if top_k[0] == NO_KEY else k + k // 4)
    return tighten(top_k, k) if is_due else top_k[0]


@step
def tighten(top_k: Array, k: int) -> int:
    """Cut a reservoir down to about k keys, by bisection, and return what `push` returns."""
    if k <= _SORTED_UP_TO or top_k[_FILLED] < k:
        return top_k[0]
    keys = top_k[LANES : LANES + top_k[_FILLED]]
    low, high = NO_KEY, 0
    for i in range(len(keys)):
        low, high = keys[i] if keys[i] < low else low, keys[i] if keys[i] > high else high
    within = len(keys)
    while low < high and within > k + k // 32:
        middle = (low + high) // 2
        below = _count_up_to(top_k[LANES:], len(keys), middle)
        low, high, within = (middle + 1, high, within) if below < k else (low, middle, below)
    kept = 0
    for i in range(len(keys)):
        key = keys[kept] = keys[i]
        kept += key < high
    for i in range(kept, k):
        keys[i] = high
    top_k[0], top_k[_FILLED] = high, kept if kept > k else k
    return high


@routine(np.int64)
def _count_up_to(keys: Memory, size: Value, highest: Value) -> Value:
    def advance(at: Value, counts: list[Value]) -> list[Value]:
        is_real = counts[0].like(list(range(LANES))) < size - at
        return [counts[0] + ((keys.load(at, LANES) <= highest) & is_real).to(I32)]

    return fold(0, size, LANES, [size.like(0).to(I32).spread(LANES)], advance)[0].reduce(Value.__add__)


def _inserted(vectors: list[Value], key: Value) -> list[Value]:
    """Insert into a descending list and drop its head, without a branch."""
    last = vectors[0].shuffle(range(1, LANES + 1), vectors[0].like(-1))
    return [here.min(key).max(after) for here, after in zip(vectors, [*vectors[1:], last], strict=True)]


def _in_registers(top_k: Memory, change: Compiled, counts: tuple[int, ...] = _VECTOR_COUNTS) -> Value:
    """Change a sorted list, with code for each size that it can have, and return its head."""

    def with_count() -> Value:
        vectors = change([top_k.load(i * LANES, LANES) for i in range(counts[0])])
        for i, vector in enumerate(vectors):
            top_k.store(i * LANES, vector)
        return vectors[0][0]

    if len(counts) == 1:
        return with_count()
    return when(
        top_k.size.equals(counts[0] * LANES), with_count, lambda: _in_registers(top_k, change, counts[1:])
    )


@routine(np.int64)
def _insert(top_k: Memory, key: Value) -> Value:
    return _in_registers(top_k, lambda vectors: _inserted(vectors, key))


@step
def push_all(
    keys: Array, bits: int, start: int, entries: Array, stop: int, top_k: Array, k: int
) -> tuple[int, int]:
    """List at `stop`, and push, the keys with a set bit. Return their number, and what `push` returns."""
    if 0 < k <= _SORTED_UP_TO:
        return _insert_all(keys, bits, start, entries, stop, top_k)
    count = 0
    while bits:
        bit = lowest_bit(bits)
        entries[stop + count] = np.int64(keys[bit]) << 32 | start + bit
        if k:
            top_k[LANES + top_k[_FILLED] + count] = keys[bit]
        bits, count = bits & bits - 1, count + 1
    return count, _grow_reservoir(top_k, k, count) if k else NO_KEY


@routine([np.int64] * 2)
def _insert_all(
    keys: Memory, bits: Value, start: Value, entries: Memory, stop: Value, top_k: Memory
) -> list[Value]:
    def advance(i: Value, state: list[Value]) -> list[Value]:
        left, *held = state
        bit = left.lowest_bit()
        key = keys.load(bit, 1).shuffle([0] * LANES)
        entries.store(stop + i, keys.load(bit).to(I64) << 32 | start + bit)
        return [left & left - 1, *_inserted(held, key)]

    count = bits.bit_count()
    return [count, _in_registers(top_k, lambda held: fold(0, count, 1, [bits, *held], advance)[1:]).to(I64)]


@step
def drop_far(entries: Array, start: int, stop: int, limit_key: int) -> int:
    """Keep those of entries[start:stop] that are within the limit, and return where they now stop."""
    kept = start
    for i in range(start, stop):
        entry = entries[kept] = entries[i]
        kept += entry >> 32 <= limit_key
    return kept


@step
def compact(entries: Array, start: int, stop: int, limit_key: int) -> int:
    """`drop_far` for a full list. It returns OVERFLOWED if that frees under a quarter of the list."""
    kept = drop_far(entries, start, stop, limit_key)
    return kept if 4 * (kept - start) < 3 * (stop - start) else OVERFLOWED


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
def fill_row_numbers(entries: Array, count: int, order: Array, rows: Array) -> None:
    """Give the row number of each of the first entries."""
    for i in range(count):
        rows[i] = row_at(entries[i] & POSITION, order)


@kernel
def kth_keys(entries: Array, offsets: Array, k: int, top_k: Array, keys: Array) -> None:
    """About the k-th smallest key of each query's entries, and no less; NO_KEY if there are fewer."""
    for query in range(len(keys)):
        reset(top_k, k)
        for i in range(offsets[query], offsets[query + 1]):
            push(top_k, k, entries[i] >> 32)
        keys[query] = tighten(top_k, k)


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


@step
def _signed_key(distance: float) -> int:
    """A key that also orders negative distances, and puts an undefined one last."""
    if distance != distance:
        return _UNDEFINED_KEY
    return (INFINITE_KEY + (key_of(distance) if distance > 0 else -key_of(distance))) >> 1


@kernel
def shortlist_table(table: Array, criteria_fields: Fields, top_k: Array, rows: Array, offsets: Array) -> None:
    """List each query's entries, with flat positions in a table of all its distances, which are exact."""
    criteria = Criteria(*criteria_fields)
    k, unmoved, stop = criteria.k, offsets[:0], 0
    for query in range(len(table)):
        reset(top_k, k)
        reach = per_query(criteria.reach, query)
        farthest = NO_KEY if k and reach == np.inf else _signed_key(reach)
        limit, skip, start = farthest, per_query(criteria.skip, query), stop
        for row in range(table.shape[1]):
            key = _signed_key(table[query, row])
            if key <= limit and not is_excluded(row, unmoved, criteria, skip):
                rows[stop] = key << 32 | query * table.shape[1] + row
                stop += 1
                kth = push(top_k, k, key)
                limit = kth if kth < farthest else farthest
        kth = tighten(top_k, k)
        stop = offsets[query + 1] = finish(rows, start, stop, kth if kth < limit else limit, start)
