"""Split rows into the nodes and leaves of a kd-tree.

A large table is read only twice: once to route its rows down the tree of a sample, and once to gather each
leaf of that tree into a branch, which is small enough to be split in the cache.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.tree.build import FAN, PLANE_FIELDS, STOP, grow, route, scatter
from nearkin.search.execution.copying import take_rows
from nearkin.search.execution.threads import even_spans, read_only, run

_SMALLEST_BRANCH = 8192  # rows, on average
_SAMPLED = 20  # rows for each branch
_NO_PLANES = np.empty((0, PLANE_FIELDS))


class Partition(NamedTuple):
    """Child c of a node holds the rows order[cuts[node, c]:cuts[node, c + 1]]. Nodes follow their parents."""

    order: np.ndarray
    cuts: np.ndarray
    children: np.ndarray  # node numbers, or negative for a leaf
    depth: int

    @property
    def is_leaf(self) -> np.ndarray:
        return (self.children < 0) & (self.cuts[:, :-1] < self.cuts[:, 1:])

    def leaves(self) -> np.ndarray:
        """The start and stop of each leaf."""
        is_leaf = self.is_leaf
        return np.column_stack([self.cuts[:, :-1][is_leaf], self.cuts[:, 1:][is_leaf]])


class Branch(NamedTuple):
    """Some of a table's rows and their own tree, whose leaves begin at `start` in the whole."""

    rows: np.ndarray
    points: np.ndarray
    tree: Partition
    start: int


def partition(
    points: np.ndarray, leaf_size: int, threads: int, visit: Callable[[Branch], Any] = lambda _: None
) -> tuple[Partition, list[Any]]:
    """Leaves have about `leaf_size` rows, and at most twice that unless all are copies.

    Also returns `visit` of each branch. The nodes of the branches come last, in that order.
    """
    size = leaf_size
    while size < _SMALLEST_BRANCH:
        size *= 2
    if len(points) < 1.5 * size:
        whole = _grown(points, leaf_size)
        return whole, [visit(Branch(np.arange(len(points)), points, whole, 0))]
    trunk = _trunk(points, len(points) * _SAMPLED // size, threads)

    def grow_branch(leaf: list[int]) -> tuple[Partition, Any]:
        rows = trunk.order[leaf[0] : leaf[1]]
        gathered = read_only(take_rows(points, rows))
        tree = _grown(gathered, leaf_size)
        result = visit(Branch(rows, gathered, tree, leaf[0]))
        rows[:] = rows.take(tree.order)
        return tree._replace(order=rows, cuts=tree.cuts + leaf[0]), result

    trees, results = zip(*run(grow_branch, trunk.leaves().tolist(), threads), strict=True)
    return _grafted(trunk, trees), list(results)


def spread(rows: int, count: int) -> np.ndarray:
    """Row numbers all over the table, out of step with any period in it."""
    if count >= rows:
        return np.arange(rows)
    stride, numbers = rows // count, np.arange(count)
    return numbers * rows // count + (numbers * 40503 >> 4) % stride


def inverse(order: np.ndarray) -> np.ndarray:
    """Each row's place, given the row at each place."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order), dtype=order.dtype)
    return places


def _grown(points: np.ndarray, leaf_size: int, planes: np.ndarray = _NO_PLANES) -> Partition:
    rows, width = points.shape
    order, spare = np.arange(rows, dtype=np.uint32), np.empty(rows, np.uint32)
    cuts, children = np.empty((rows, FAN + 1), np.int32), np.empty((rows, FAN), np.int32)
    nodes, depth = grow(points, leaf_size, order, spare, cuts, children, np.empty((2, width)), planes)
    return Partition(order, cuts[:nodes].copy(), children[:nodes].copy(), depth)


def _trunk(points: np.ndarray, sampled: int, threads: int) -> Partition:
    """The tree of a sample, with every row in the leaf to which its splits lead."""
    planes = np.zeros((sampled, PLANE_FIELDS))
    tree = _grown(read_only(take_rows(points, spread(len(points), sampled))), _SAMPLED, planes)
    middles = np.flatnonzero(planes[:, STOP])
    starts, stops, columns, pivots = planes[middles].T
    # A state is a span of the sample: the leaves from left to right, then the splits.
    edges = np.concatenate([[0], middles, [sampled]])
    spans = [*pairwise(edges.tolist()), *zip(starts.tolist(), stops.tolist(), strict=True)]
    state, leaves = {span: number for number, span in enumerate(spans)}, len(edges) - 1
    successors = [[leaf, leaf] for leaf in range(leaves)] + [
        [state[start, middle], state[middle, stop]]
        for (start, stop), middle in zip(spans[leaves:], middles.tolist(), strict=True)
    ]
    splits = (
        np.concatenate([np.zeros(leaves), columns]).astype(np.int64),
        np.concatenate([np.zeros(leaves), pivots]),
        np.array(successors, np.int32).ravel(),
    )

    parts = list(
        enumerate(
            even_spans(len(points), min(threads, 1 + len(points) // 2**15), max(2**18, len(points) // 64))
        )
    )
    states, counts = (
        np.full(len(points), state[0, sampled], np.int32),
        np.zeros((len(parts), leaves), np.int64),
    )
    run(lambda part: route(points[part[1]], *splits, states[part[1]], counts[part[0]]), parts, threads)
    places = counts.T.cumsum().reshape(leaves, -1).T.copy() - counts
    cuts = np.append(places[0], len(points))[np.searchsorted(edges, tree.cuts)].astype(np.int32)
    order = np.empty(len(points), np.uint32)
    run(lambda part: scatter(states[part[1]], part[1].start, places[part[0]], order), parts, threads)
    return tree._replace(order=order, cuts=cuts)


def _grafted(trunk: Partition, branches: tuple[Partition, ...]) -> Partition:
    """One tree, with a branch in place of each of the trunk's leaves."""
    sizes = [len(tree.cuts) for tree in (trunk, *branches)]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    children = np.concatenate([tree.children for tree in (trunk, *branches)])
    children += (children >= 0) * roots.repeat(sizes)[:, None]
    children[: sizes[0]][trunk.is_leaf] = roots[1:]
    cuts = np.concatenate([tree.cuts for tree in (trunk, *branches)])
    return Partition(trunk.order, cuts, children, trunk.depth + max(tree.depth for tree in branches))
