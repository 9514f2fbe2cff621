"""Split rows, level by level, into the nodes and leaves of a kd-tree."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.tree_build import FAN, LEAF, split_nodes
from nearkin.search.threads import run, spans

_ROWS_FOR_A_THREAD = 8192


class Partition(NamedTuple):
    """Child c of a node holds the rows order[cuts[node, c]:cuts[node, c + 1]]."""

    order: np.ndarray
    cuts: np.ndarray
    children: np.ndarray  # node numbers, or LEAF
    levels: list[np.ndarray]  # the nodes at each depth

    def leaves(self) -> np.ndarray:
        """The start and stop of each leaf."""
        starts, stops = self.cuts[:, :-1], self.cuts[:, 1:]
        is_leaf = (self.children < 0) & (starts < stops)
        return np.column_stack([starts[is_leaf], stops[is_leaf]])


def partition(points: np.ndarray, usual: int, threads: int) -> Partition:
    """Leaves have about the usual number of rows, and at most twice that unless all are copies."""
    order, spare = np.arange(len(points), dtype=np.uint32), np.empty(len(points), np.uint32)
    starts, stops, nodes = np.array([0]), np.array([len(points)]), 0
    all_cuts, all_children, levels = [], [], []

    def split(some_cuts: np.ndarray) -> None:
        split_nodes(points, usual, order, spare, some_cuts, np.empty((2, points.shape[1])))

    while len(starts):
        cuts = np.empty((len(starts), FAN + 1), np.int32)
        cuts[:, 0], cuts[:, FAN] = starts, stops
        run(split, [cuts[part] for part in share_nodes(cuts, threads)], threads)
        sizes = cuts[:, 1:] - cuts[:, :-1]
        inner = (sizes > 2 * usual) & (sizes < (stops - starts)[:, None])
        levels.append(np.arange(nodes, nodes + len(cuts)))
        nodes += len(cuts)
        starts, stops = cuts[:, :-1][inner], cuts[:, 1:][inner]
        children = np.full(sizes.shape, LEAF, np.int32)
        children[inner] = np.arange(nodes, nodes + len(starts))
        all_cuts.append(cuts)
        all_children.append(children)
    return Partition(order, np.concatenate(all_cuts), np.concatenate(all_children), levels)


def share_nodes(cuts: np.ndarray, threads: int) -> list[slice]:
    rows = int(cuts[-1, FAN] - cuts[0, 0])  # at most
    tasks = min(rows // _ROWS_FOR_A_THREAD, max(4 * threads, rows >> 20))
    return spans(len(cuts), -(-len(cuts) // max(tasks, 1)))
