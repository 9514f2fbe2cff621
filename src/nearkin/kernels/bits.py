"""Compare rows of bits with each query by popcount, a block of rows at a time.

A block is tested in float32. Its counts are exact there, and a ratio rounds a few times at most, so a limit
widened by `_ROUNDING` loses no row. A row that passes gets its exact distance from the same counts.

Rows are visited in order, so a row that only ties with the k-th so far comes after it, and is dropped.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for, step
from nearkin.kernels.compiler.simd import F32, I8, I16, I32, Memory, Value, fold, lowest_bit, routine
from nearkin.kernels.metrics.distances import fraction
from nearkin.kernels.shortlist import Criteria, is_excluded, per_query

BLOCK = 16  # rows, one to each lane
WIDEST = 2**24  # bits, up to which float32 holds a count
_ROUNDING = 1 + 2.0**-18
_BEYOND_ALL = 4.0  # No ratio is above 2.
_WORDS_IN_A_BYTE = 31  # whose counts, of up to 8 each, can be summed in one byte
_PANEL_WORDS = 2**12  # that meet every query while they are in the nearest cache


class BitRows(NamedTuple):
    """Rows of bits. The training rows are padded with zeros to whole blocks."""

    words: Array  # uint32: [block, word, lane] of the training rows, or [query, word]
    ones: Array  # [row]: how many bits it has set
    row_count: int
    width: int  # in bits


def _shared_ones(words: Memory, block: Value, query: Memory) -> Value:
    """For each row of a block, how many set bits it shares with the query."""
    zero = block.like(0).to(I32).spread(BLOCK)

    def add_word(word: Value, counts: list[Value]) -> list[Value]:
        shared = words.load((block * query.size + word) * BLOCK, BLOCK) & query.load(word)
        return [counts[0] + shared.view(I8).bit_count()]

    def add_run(first: Value, totals: list[Value]) -> list[Value]:
        (counts,) = fold(first, (first + _WORDS_IN_A_BYTE).min(query.size), 1, [zero.view(I8)], add_word)
        halves = (counts.view(I32) & 0x00FF00FF) + (counts.view(I32) >> 8 & 0x00FF00FF)
        return [totals[0] + (halves & 0xFFFF) + (halves >> 16)]

    return fold(0, query.size, _WORDS_IN_A_BYTE, [zero], add_run)[0]


@step
def _replace_farthest(distances: Array, rows: Array, distance: float, row: int) -> None:
    """Put a neighbour in place of the top of a max-heap, which is ordered by distance and then by row."""
    at, child = 0, 1
    while child < len(rows):
        if child + 1 < len(rows) and (distances[child + 1], rows[child + 1]) > (
            distances[child],
            rows[child],
        ):
            child += 1
        if distances[child] <= distance:  # the new row is the latest, so it loses a tie
            break
        distances[at], rows[at] = distances[child], rows[child]
        at, child = child, 2 * child + 1
    distances[at], rows[at] = distance, row


@cache
def bit_searcher(ratio: Compiled) -> Compiled:
    """A kernel that fills each query's row of `distances` and `rows`, in no order, and counts what it found.

    For a k search those have k columns. Fill them first with the row −1, and a distance just beyond the
    radius. For a radius search they are filled from the left, and a count above their length is an overflow.
    """

    @routine(np.int64)
    def test_block(
        words: Memory, ones: Memory, block: Value, query: Memory, sizes: Memory, limit: Value, shared: Memory
    ) -> Value:
        both = _shared_ones(words, block, query).to(F32)
        shared.store(0, both)
        only_x, only_q = ones.load(block * BLOCK, BLOCK).to(F32) - both, both.like(sizes.load(0)) - both
        part, whole = ratio(both, only_x, only_q, both.like(sizes.load(1)) - only_x)
        return (part <= whole * (limit.min(_BEYOND_ALL) * _ROUNDING)).view(I16, signed=False)

    @kernel_for(ratio.__name__)
    def search_bits(
        row_fields: Fields,
        query_fields: Fields,
        criteria_fields: Fields,
        floats: Array,
        distances: Array,
        rows: Array,
        counts: Array,
    ) -> None:
        X, Q, criteria = BitRows(*row_fields), BitRows(*query_fields), Criteria(*criteria_fields)
        shared, sizes, unmoved = floats[:BLOCK], floats[BLOCK:], counts[:0]
        k, blocks, panel = criteria.k, len(X.words), 1 + _PANEL_WORDS // (BLOCK * X.words.shape[1])
        for first in range(0, blocks, panel):
            for query in range(Q.row_count):
                sizes[0], sizes[1] = Q.ones[query], X.width - Q.ones[query]  # its ones and its zeros
                skip = per_query(criteria.skip, query)
                limit = distances[query, 0] if k else per_query(criteria.reach, query)
                for block in range(first, min(first + panel, blocks)):
                    hits = test_block(X.words, X.ones, block, Q.words[query], sizes, limit, shared)
                    while hits:
                        lane = lowest_bit(hits)
                        hits, row = hits & hits - 1, block * BLOCK + lane
                        if row >= X.row_count or is_excluded(row, unmoved, criteria, skip):
                            continue
                        both = np.float64(shared[lane])
                        only_x = X.ones[row] - both
                        part, whole = ratio(both, only_x, sizes[0] - both, sizes[1] - only_x)
                        distance = fraction(part, whole)
                        if k and distance < limit:
                            _replace_farthest(distances[query], rows[query], distance, row)
                            limit = distances[query, 0]
                        elif not k and distance <= limit:
                            if counts[query] < rows.shape[1]:
                                distances[query, counts[query]], rows[query, counts[query]] = distance, row
                            counts[query] += 1

    return search_bits
