"""Find equal queries and equal sparse rows, so that each is searched once."""

import numpy as np

from nearkin.kernels.compiler.jit import Array, kernel, step
from nearkin.kernels.shortlist import per_query

SLOT_BITS = 14
_HASHED = 16  # columns, at most


@kernel
def find_copies(Q: Array, skip: Array, slots: Array, firsts: Array, sources: Array) -> int:
    """List in `firsts` the queries to search, and return how many. `sources` points each query at one.

    Queries are equal only if they also skip the same group. `slots` starts as zeros, and holds only the
    latest query of each hash, so a few copies go unseen.
    """
    count, width = 0, Q.shape[1]
    for query in range(len(Q)):
        mixed = 0.0
        for j in range(0, width, width // _HASHED + 1):
            mixed = mixed * 1.3247179572447 + Q[query, j]
        slot = np.float64(mixed).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - SLOT_BITS)
        seen, equal = slots[slot] - 1, 0
        if seen >= 0 and per_query(skip, firsts[seen]) == per_query(skip, query):
            while equal < width and Q[firsts[seen], equal] == Q[query, equal]:
                equal += 1
        if equal < width:
            seen, firsts[count], slots[slot] = count, query, count + 1
            count += 1
        sources[query] = seen
    return count


@step
def mix(mixed: np.uint64, column: int, value: float) -> np.uint64:
    """Add one entry of a row to its hash."""
    mixed = (mixed + np.uint64(column + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32) ^ np.float64(value).view(np.uint64)) * np.uint64(
        0xBF58476D1CE4E5B9
    )
    return (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x94D049BB133111EB)


@kernel
def link_copies(values: Array, columns: Array, starts: Array, slots: Array, next_copy: Array) -> None:
    """Give each CSR row the number of the next equal row, or −1.

    `slots` is a hash table of −1, a power of two long and longer than the rows. It ends up holding the first
    of each set of equal rows.
    """
    for row in range(len(next_copy) - 1, -1, -1):
        mixed = np.uint64(0)
        for i in range(starts[row], starts[row + 1]):
            mixed += mix(np.uint64(0), columns[i], values[i])  # so that no entry waits for the last
        slot = np.int64(mixed >> np.uint64(32)) & len(slots) - 1
        while slots[slot] >= 0 and not _are_equal(values, columns, starts, row, slots[slot]):
            slot = slot + 1 & len(slots) - 1
        next_copy[row], slots[slot] = slots[slot], row


@step
def _are_equal(values: Array, columns: Array, starts: Array, row: int, other: int) -> bool:
    i, j, stop = starts[row], starts[other], starts[row + 1]
    if stop - i != starts[other + 1] - j:
        return False
    while i < stop and columns[i] == columns[j] and values[i] == values[j]:
        i, j = i + 1, j + 1
    return i == stop


@kernel
def copy_answers(
    distances: Array,
    rows: Array,
    offsets: Array,
    sources: Array,
    excluded: Array,
    k: int,
    to_distances: Array,
    to_rows: Array,
    to_offsets: Array,
) -> None:
    """Give each query the first k of its source's neighbours, but for the row that it may not see."""
    for query in range(len(sources)):
        stop, own = to_offsets[query], per_query(excluded, query)
        for pair in range(offsets[sources[query]], offsets[sources[query] + 1]):
            if rows[pair] != own and stop < to_offsets[query] + k:
                to_distances[stop], to_rows[stop] = distances[pair], rows[pair]
                stop += 1
        to_offsets[query + 1] = stop
