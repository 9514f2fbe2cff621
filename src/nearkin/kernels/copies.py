"""Find equal queries, and give them all the answer of the first."""

import numpy as np

from nearkin.kernels.jit import Array, kernel
from nearkin.kernels.shortlist import each

SLOT_BITS = 14
_HASHED = 16  # columns, at most


@kernel
def find_copies(Q: Array, kinds: Array, slots: Array, firsts: Array, sources: Array) -> int:
    """List in `firsts` the queries to search, and return how many. `sources` points each query at one.

    Equal queries also share their kind. `slots` starts as zeros, and holds only the latest query of each
    hash, so a few copies go unseen.
    """
    count, width = 0, Q.shape[1]
    for query in range(len(Q)):
        mixed = 0.0
        for j in range(0, width, width // _HASHED + 1):
            mixed = mixed * 1.3247179572447 + Q[query, j]
        slot = np.float64(mixed).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - SLOT_BITS)
        seen, equal = slots[slot] - 1, 0
        if seen >= 0 and each(kinds, firsts[seen]) == each(kinds, query):
            while equal < width and Q[firsts[seen], equal] == Q[query, equal]:
                equal += 1
        if equal < width:
            seen, firsts[count], slots[slot] = count, query, count + 1
            count += 1
        sources[query] = seen
    return count


@kernel
def hand_out(
    found: tuple[Array, Array, Array], sources: Array, barred: Array, k: int, to: tuple[Array, Array, Array]
) -> None:
    """Give each query the first k of its source's neighbours, but for the row that it may not see."""
    (distances, rows, offsets), (to_distances, to_rows, to_offsets) = found, to
    for query in range(len(sources)):
        stop, own = to_offsets[query], each(barred, query)
        for pair in range(offsets[sources[query]], offsets[sources[query] + 1]):
            if rows[pair] != own and stop < to_offsets[query] + k:
                to_distances[stop], to_rows[stop] = distances[pair], rows[pair]
                stop += 1
        to_offsets[query + 1] = stop
