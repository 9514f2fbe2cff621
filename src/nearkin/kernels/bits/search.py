"""Compare rows of bits with each query, a block of rows at a time.

A block is tested in float32. Its counts are exact there, and a ratio rounds a few times at most, so a limit
widened by `_ROUNDING` loses no row. A row that passes gets its exact distance from the same counts.

Rows are visited in order, so a row that only ties with the k-th so far comes after it, and is dropped.
"""

import math
from functools import cache
from operator import add
from typing import NamedTuple

import numpy as np

from nearkin.kernels.bits.planes import BLOCK, LINE, count_shared
from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for, step
from nearkin.kernels.compiler.simd import F32, F64, I64, Memory, Value, fold, lowest_bit, routine
from nearkin.kernels.metrics.distances import fraction
from nearkin.kernels.shortlist import Criteria, is_excluded, per_query

LANES = 8  # distances that are compared at once
_ROUNDING = 1 + 2.0**-18
_BEYOND_ALL = 4.0  # No ratio is above 2.


class BitRows(NamedTuple):
    """The training rows."""

    planes: Array  # [block, column, byte]
    ones: Array  # [block, row], float32: how many bits it has set
    row_count: int
    width: int  # in bits


class BitQueries(NamedTuple):
    """A block of queries, and what each has found so far, in the order of the rows."""

    columns: Array  # [query, column]: those in which it is true
    ones: Array  # [query]: how many they are
    limits: Array  # [query]: only a nearer row is listed; at first, just beyond the radius
    distances: Array  # [query, capacity]
    rows: Array  # [query, capacity]
    counts: Array  # [query], from 0; a radius search has overflowed if one is above the capacity


@routine([np.int64, np.float64, np.float64])
def _split(distances: Memory, count: Value, middle: Value) -> list[Value]:
    """How many of the first distances are up to `middle`, the largest of those, and the next above it."""
    zero = count.like(0).spread(LANES)

    def advance(at: Value, state: list[Value]) -> list[Value]:
        values = distances.load(at, LANES).where(zero + list(range(LANES)) < count - at, math.inf)
        is_within, (within, below, above) = values <= middle, state
        return [
            within + is_within.to(I64),
            values.max(below).where(is_within, below),
            above.where(is_within, values.min(above)),
        ]

    within, below, above = fold(0, count, LANES, [zero, zero.to(F64), zero.to(F64) + math.inf], advance)
    return [within.reduce(add), below.reduce(Value.max), above.smallest()]


@step
def _keep_nearest(distances: Array, rows: Array, count: int, k: int) -> float:
    """Move the k nearest of so many to the front, in their order, and return the distance of the farthest."""
    low, high, nearer = 0.0, _split(distances, count, _BEYOND_ALL)[1], 0
    while low < high:  # Each end moves to a distance, so few distinct ones take few turns.
        middle = (low + high) / 2
        within, below, above = _split(distances, count, middle if middle < high else low)
        low, high, nearer = (above, high, within) if within < k else (low, below, nearer)
    kept = ties = 0
    for i in range(count):
        distance = distances[kept] = distances[i]
        rows[kept], ties = rows[i], ties + (distance == high)
        kept += (distance < high) | (distance == high) & (ties <= k - nearer)
    return high


@cache
def bit_searcher(ratio: Compiled) -> Compiled:
    """A kernel that lists each query's k nearest, or all within its radius.

    A k search needs a capacity above k, in whole LANES.
    """

    @routine(np.int64)
    def passing(shared: Memory, ones: Memory, first: Value, true: Value, false: Value, limit: Value) -> Value:
        """A bit for each of LINE rows that may be within the limit of a query, which has so many of each."""
        both = shared.load(first, LINE)
        only_x, only_q = ones.load(first, LINE) - both, both.like(true.to(F32)) - both
        part, whole = ratio(both, only_x, only_q, both.like(false.to(F32)) - only_x)
        return (part <= whole * (limit.min(_BEYOND_ALL) * _ROUNDING)).view(I64)

    @kernel_for(ratio.__name__)
    def search_bits(row_fields: Fields, query_fields: Fields, criteria_fields: Fields, shared: Array) -> None:
        X, Q, criteria = BitRows(*row_fields), BitQueries(*query_fields), Criteria(*criteria_fields)
        k, capacity, unmoved = criteria.k, Q.rows.shape[1], Q.counts[:0]
        for block in range(len(X.planes)):
            ones, size = X.ones[block], min(BLOCK, X.row_count - block * BLOCK)
            for query in range(len(Q.counts)):
                true, false, limit, count = (
                    Q.ones[query],
                    X.width - Q.ones[query],
                    Q.limits[query],
                    Q.counts[query],
                )
                if limit == 0:
                    continue
                distances, rows, skip = Q.distances[query], Q.rows[query], per_query(criteria.skip, query)
                count_shared(X.planes[block], Q.columns[query], true, shared)
                for first in range(0, size, LINE):
                    hits = passing(shared, ones, first, true, false, limit)
                    while hits:
                        at, hits = first + lowest_bit(hits), hits & hits - 1
                        if at >= size or is_excluded(block * BLOCK + at, unmoved, criteria, skip):
                            continue
                        both = np.float64(shared[at])
                        part, whole = ratio(both, ones[at] - both, true - both, false - (ones[at] - both))
                        distance = fraction(part, whole)
                        if distance >= limit:
                            continue
                        if count < capacity:
                            distances[count], rows[count] = distance, block * BLOCK + at
                        count += 1
                        if k and count == capacity:
                            limit, count = _keep_nearest(distances, rows, count, k), k
                Q.limits[query], Q.counts[query] = limit, count
        for query in range(len(Q.counts)):
            if 0 < k < Q.counts[query]:
                _keep_nearest(Q.distances[query], Q.rows[query], Q.counts[query], k)
                Q.counts[query] = k

    return search_bits
