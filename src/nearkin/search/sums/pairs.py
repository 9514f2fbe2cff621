"""The pairs of a query and a row that lie within a radius, and how many lie within each of several."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin.kernels.metrics.norms import PARTS
from nearkin.kernels.tree.build import FAN
from nearkin.kernels.tree.histogram import pair_binner
from nearkin.kernels.tree.walk import CHUNK
from nearkin.search.backends.tree import Tree
from nearkin.search.execution.counts import keys_within, pair_keys_within
from nearkin.search.execution.threads import run, spans, thread_count
from nearkin.search.index import Index
from nearkin.search.neighbors import Neighbors
from nearkin.search.sums.plain import LARGEST, SMALLEST, in_leaf_order, plain_tree

type Weights = np.ndarray | None

_BLOCK = 512  # queries; it is fixed, so that weights add up in the same order on any number of threads
_FEW_PAIRS = 2**12  # for each radius, which are quicker to list than to count radius by radius


def list_pairs(index: Index, Q: np.ndarray, radius: Any) -> np.ndarray:
    """The key of each pair within the radius, in order. A key has the query's number above the row's."""
    if len(Q) == 1:  # Its number is 0, so the keys are the rows.
        return index.within(Q, radius, by_row=True).rows
    return keys_within(*index._radius_search(Q, radius, None, None, None))


def list_own_pairs(index: Index, radius: float) -> np.ndarray:
    """The keys of `index.pairs(radius)`, in any order."""
    return pair_keys_within(*index._radius_search(None, radius, None, -1, None))


def count_pairs(
    index: Index, Q: np.ndarray, radii: np.ndarray, query_weights: Weights = None, row_weights: Weights = None
) -> np.ndarray:
    """For each radius, the number of pairs within it, or the sum of their weights' products, as a float."""
    Q, (rising, places) = index._checked(Q, None), distinct_radii(radii)
    sums, tree = np.zeros(len(rising)), plain_tree(index) if index.shape[1] < PARTS else None
    if tree and len(rising) and rising[0] > SMALLEST and rising[-1] < LARGEST:
        return _binned(tree, Q, rising, query_weights, row_weights)[places]
    binned = ((rising > SMALLEST) & (rising < LARGEST) | (rising == np.inf)) & (tree is not None)
    if tree and binned.any():
        sums[binned] = _binned(tree, Q, rising[binned], query_weights, row_weights)
    if (rest := ~binned & (rising >= 0)).any():
        if row_weights is not None or len(Q) * len(index) < _FEW_PAIRS * rest.sum():
            found = index.within_blocks(Q, rising[rest][-1])
            sums[rest] = count_listed(found, rising[rest], query_weights, row_weights)
        else:
            counts = (index.count(Q, radius) for radius in rising[rest])
            sums[rest] = [each.sum() if query_weights is None else each @ query_weights for each in counts]
    return sums[places]


def distinct_radii(radii: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """The radii in rising order with none twice, and where each of the given ones lies among those."""
    if np.isnan(radii).any():
        raise ValueError("A radius must be a number, got NaN.")
    if (radii[1:] > radii[:-1]).all():
        return radii, slice(None)
    return np.unique(radii, return_inverse=True)


def count_listed(
    blocks: Iterable[Neighbors], radii: np.ndarray, query_weights: Weights, row_weights: Weights
) -> np.ndarray:
    """`count_pairs` for rising radii, from the neighbours of consecutive queries within the last."""
    sums, start = np.zeros(len(radii)), 0
    for found in blocks:
        weights = None if row_weights is None else row_weights[found.rows]
        if query_weights is not None:
            factors = query_weights[start : start + len(found)].repeat(found.counts)
            weights = factors if weights is None else factors * weights
        sums += np.bincount(radii.searchsorted(found.distances), weights, len(radii))
        start += len(found)
    return sums.cumsum()


def _binned(
    tree: Tree, Q: np.ndarray, radii: np.ndarray, query_weights: Weights, row_weights: Weights
) -> np.ndarray:
    norm, threads = tree.metric.norm, thread_count(None) if len(Q) > _BLOCK else 1
    assert norm is not None
    limits = _largest_squares(radii) if norm.power == 2 else radii.copy()
    if row_weights is None:
        weights, totals = np.empty(0), tree.child_sizes
    else:
        weights, totals = in_leaf_order(row_weights, tree)
    order = tree.visiting_order(Q, slice(0, len(Q)), threads)

    def bin_block(span: slice) -> np.ndarray:
        queries, sums = order[span], np.zeros(len(limits) + 1)
        factors = np.ones(len(queries)) if query_weights is None else query_weights[queries]
        scratch = np.empty(CHUNK + 2 * FAN), np.empty((FAN * tree._depth, 3), np.int64)
        block = tree.as_queries(Q[queries])
        pair_binner(norm)(tuple(tree.flat), block, factors, limits, weights, totals, *scratch, sums)
        return sums[:-1]

    return sum(run(bin_block, spans(len(Q), _BLOCK), threads), np.zeros(len(limits))).cumsum()


def _largest_squares(radii: np.ndarray) -> np.ndarray:
    """The largest floats whose rounded roots are within the radii. At most three floats share a root."""
    squares = radii * radii
    for _ in range(2):
        above = np.nextafter(squares, np.inf)
        squares = np.where(np.sqrt(above) <= radii, above, squares)
    return squares
