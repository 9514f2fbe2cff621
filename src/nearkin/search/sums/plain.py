"""Plain trees, whose filter computes the metric itself in float64, so that a kernel can sum as it goes."""

import numpy as np

from nearkin.kernels.metrics import distances
from nearkin.kernels.tree.histogram import weigh_nodes
from nearkin.kernels.tree.walk import CHUNK
from nearkin.search.backends.tree import Tree
from nearkin.search.execution.threads import read_only
from nearkin.search.index import Index

SMALLEST, LARGEST = 1e-100, 1e100  # distances whose squares keep all their digits


def is_plain(index: Index) -> bool:
    """Whether the index has float64 rows, under a metric that is a norm."""
    norms = (distances.euclidean, distances.manhattan, distances.chebyshev)
    return index._metric.formula in norms and index._dtype == np.float64


def plain_tree(index: Index) -> Tree | None:
    """The index's back end, if that is a plain tree."""
    backend = index._backend.settled()
    return backend if isinstance(backend, Tree) and is_plain(index) else None


def in_leaf_order(by_row: np.ndarray, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The rows' weights by place, with room for a chunk to read past the last, and each child's sum."""
    weights, totals = np.empty(len(by_row) + CHUNK), np.empty(tree.flat.children.shape)
    weights[len(by_row) :] = 0
    weigh_nodes(tuple(tree.flat), read_only(np.ascontiguousarray(by_row, np.float64)), weights, totals)
    return weights, totals
