"""Give each row to at most one query: the nearest pair is matched first, then the nearest that is left."""

import heapq
from collections.abc import Callable

import numpy as np

_SPARE = 8  # neighbours beyond k that the first search lists
_MOST_LISTED = 1 << 21  # pairs in one search

# Given some queries, a k and a mask of the free rows, it answers as `Index.query` does.
Search = Callable[[np.ndarray, int, np.ndarray], tuple[np.ndarray, np.ndarray]]


def match_once(search: Search, queries: int, rows: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k distances and rows, padded. Ties go to the earlier query, then the earlier row."""
    distances, matches = np.full((queries, k), np.inf), np.full((queries, k), rows)
    counts, is_free = np.zeros(queries, np.intp), np.ones(rows + 1, bool)
    waiting, size = np.arange(queries), k + _SPARE
    while len(waiting) and is_free[:rows].any():
        size = min(size, rows)
        near, listed = search(waiting, size, is_free[:rows])
        # Each waiting query has one entry: a distance, its own number, and the place reached in its list.
        heap = [(distance, at, 0) for at, distance in enumerate(near[:, 0].tolist())]
        heapq.heapify(heap)
        # Once a query's list is used up, a row beyond it may be the next to match, so all search again.
        while heap and heap[0][2] < size:
            distance, at, place = heapq.heappop(heap)
            query, row = waiting[at], listed[at, place]
            if row == rows:
                continue
            if is_free[row]:
                distances[query, counts[query]], matches[query, counts[query]] = distance, row
                is_free[row] = False
                counts[query] += 1
            if counts[query] < k:
                left = is_free[listed[at, place:]]
                place = place + int(left.argmax()) if left.any() else size
                heapq.heappush(heap, (float(near[at, min(place, size - 1)]), at, place))
        waiting = waiting[sorted(at for _, at, _ in heap)]
        size = max(k + _SPARE, min(4 * size, _MOST_LISTED // max(len(waiting), 1)))
    return distances, matches
