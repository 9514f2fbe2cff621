"""Measure only some of the rows that loose bounds let through.

A filter's limit is an upper bound, so it is too far by the error, as each lower bound is too near. Once k
rows are measured, the farthest of them is a limit without that error, and most of the rest lie beyond it.
"""

from collections.abc import Callable

import numpy as np

from nearkin.search.backend import ANY_DISTANCE
from nearkin.search.block import select_nearest


def measure_likeliest_first(
    lowers: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    k: int,
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray],
    limit: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distances, rows and offsets of those that may be among the k nearest.

    `limit` turns each query's distance into the largest lower bound that a row as near can have.
    """
    counts, distances = np.diff(offsets), np.empty(len(rows))
    first = select_nearest(lowers.copy(), np.arange(len(rows)), offsets.copy(), k, ANY_DISTANCE)
    distances[first.rows] = nearest = measure(rows[first.rows], first.offsets)
    farthest, has_k = np.full(len(counts), np.inf), counts >= k
    farthest[has_k] = nearest[has_k.repeat(first.counts)].reshape(-1, k).max(axis=1)
    with np.errstate(over="ignore"):
        kept = ~(lowers > limit(farthest).repeat(counts))  # an undefined distance rules nothing out
    kept[first.rows] = False
    rest = np.flatnonzero(kept)
    distances[rest] = measure(rows[rest], rest.searchsorted(offsets))
    kept[first.rows] = True
    return distances[kept], rows[kept], np.flatnonzero(kept).searchsorted(offsets)
