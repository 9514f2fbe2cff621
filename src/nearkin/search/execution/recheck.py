"""Measure only some of the rows that loose bounds let through.

A filter's limit is an upper bound, so it is too far by the error, as each lower bound is too near. Once k
rows are measured, the farthest of them is a limit without that error, and most of the rest lie beyond it.
"""

from collections.abc import Callable

import numpy as np

from nearkin.kernels.shortlist import kth_keys, list_between, top_k_size
from nearkin.search.backends.base import pooled
from nearkin.search.neighbors import Neighbors


def measure_likeliest_first(
    entries: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    k: int,
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray],
    limit: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distances, rows and offsets of those in a shortlist that may be among the k nearest.

    `limit` turns each query's distance into the largest lower bound that a row as near can have.
    """

    def measured(above: np.ndarray, up_to: np.ndarray) -> Neighbors:
        some, ends = np.empty_like(rows), np.zeros_like(offsets)
        list_between(entries, rows, offsets, above, up_to, some, ends)
        return Neighbors(measure(some[: ends[-1]], ends), some[: ends[-1]], ends)

    likely = np.empty(len(offsets) - 1, np.int64)
    kth_keys(entries, offsets, k, np.empty(top_k_size(k), np.int32), likely)
    first = measured(np.full_like(likely, -1), likely)
    # A query with fewer than k has no rest. An undefined distance has the largest key, and rules nothing out.
    farthest, has_any = np.zeros(len(likely)), first.counts > 0
    farthest[has_any] = np.maximum.reduceat(first.distances, first.offsets[:-1][has_any])
    with np.errstate(over="ignore"):
        return pooled([first, measured(likely, np.abs(limit(farthest)).view(np.int64) >> 32)])
