"""What a back end would take for one query, in rough nanoseconds, from a few trial searches.

The constants are fitted to timings on many kinds of data. Only counts are measured, so plans repeat.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.tree.walk import CHUNK
from nearkin.search.backends.base import ANY_DISTANCE, NO_GROUPS, SKIP_NONE, Candidates, Request
from nearkin.search.backends.partition import spread
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.frame import middle, row_lengths
from nearkin.search.backends.tree import Tree
from nearkin.search.execution.block import select_nearest
from nearkin.search.execution.copying import take_rows
from nearkin.search.execution.threads import read_only
from nearkin.search.metrics import Metric

_PROBES = 16
_WHOLE_TREE_UP_TO = 2**13  # rows


class TreeTrial(NamedTuple):
    steps: float
    cost: float
    reach: float  # a typical distance to a neighbour in the sample; 0 if there was none
    whole: Tree | None  # the tree of all rows, if the trial built it


class ScanTrial(NamedTuple):
    tested: float
    cost: float
    cost_of_ties: float = 0.0  # which no coding would avoid
    extra_rows: float = 0.0  # that survive beside the k
    reach: float = math.inf
    closeness: float = 1.0  # the k-th distance over a typical row's distance from the centre

    @property
    def is_loose(self) -> bool:
        return self.extra_rows > 100 and self.extra_rows > self.tested / 50


def exhaustive(X: np.ndarray, k: int) -> float:
    return 60 * k + len(X) * _pair(X)


def scan(X: np.ndarray, k: int, tested: float, column_cost: float) -> float:
    return min(120 + len(X) / 5, 400) + 55 * k + len(X) / 400 + tested * (0.065 + X.shape[1] * column_cost)


def scan_like(X: np.ndarray, k: int, tree: TreeTrial, column_cost: float, *, skips: bool) -> float:
    """A scan that is not built yet. What it can skip follows from how little the tree visits."""
    return scan(X, k, min(len(X), (20 + len(X) ** 0.5 / 3) * tree.steps) if skips else len(X), column_cost)


def listing(X: np.ndarray) -> float:
    """What a scan takes for each row that it lets through."""
    return 15 + 1.5 * _pair(X)


def rebuild(X: np.ndarray) -> float:
    """A query's share of encoding the rows again, if there is one query for every four rows."""
    return 6.0 * (X.shape[1] + 30)


def pays_to_rebuild(X: np.ndarray, k: int, trial: ScanTrial, column_cost: float) -> bool:
    """Whether finer codes may. Those that suit very close neighbours also let a scan skip more."""
    tested = trial.tested / 8 if 0 < trial.closeness < 0.01 and trial.is_loose else trial.tested
    return 1.2 * scan(X, k, tested, column_cost) + trial.cost_of_ties + rebuild(X) < trial.cost


def tree_step(X: np.ndarray) -> float:
    return 12 + X.shape[1] * max(X.itemsize, 4) * (0.3 if X.nbytes < 2**23 else 0.4)


def try_scan(trial: Scan, k: int, sample: np.ndarray) -> ScanTrial:
    X, frame = trial.data, trial.frame
    rows = (
        spread(len(X), _PROBES) if frame.axes is None else trial.close_rows(1 + 2 * (len(X) > 2**13), _PROBES)
    )
    Q, request = _probes(X, rows, k)
    tested, listed, found = trial.effort(Q, request, 32 + 4 * k + min(len(X) // 32, 2048))
    survivors = _survivors(found, tested)
    nearest = select_nearest(found.distances.copy(), found.rows, found.offsets.copy(), k, ANY_DISTANCE)
    answered = nearest.counts > 0
    farthest = nearest.distances[nearest.offsets[1:][answered] - 1]
    reach = middle(farthest) if len(farthest) else math.inf
    ties = max(
        np.count_nonzero(found.distances <= farthest.repeat(np.diff(found.offsets)[answered])) / len(Q) - k, 0
    )
    closeness = (
        float(trial.metric.reach(np.array(reach)))
        * frame.gain
        / (middle(row_lengths(frame.apply(sample))) + 1e-30)
    )
    per_row, dropped = listing(X), max(listed - survivors, 0)
    cost = scan(X, k, tested, trial.coding.column_cost) + (survivors - k) * per_row + 50 * dropped
    return ScanTrial(tested, cost, ties * per_row, survivors - k, reach, closeness)


def try_tree(X: np.ndarray, metric: Metric, k: int, threads: int, *, sample: bool) -> TreeTrial:
    """The k-th nearest of all rows is about as far as the (k / s)-th of every s-th row. So walk a tree of
    those that far, then a tree of an eighth of them, and extend the growth between the two."""
    whole, reach = None, 0.0
    if len(X) <= _WHOLE_TREE_UP_TO or not sample:
        whole = Tree(X, metric, threads)
        steps, found = whole.effort(*_probes(X, spread(len(X), _PROBES), k), 256 + 8 * k + len(X) // 16)
        survivors = _survivors(found, len(X))
    else:
        stride = 8 if len(X) < 2**18 else 32
        some = read_only(take_rows(X, spread(len(X), len(X) // stride)))
        Q, request = _probes(some, spread(len(some), _PROBES), -(-k // (stride + 2)))
        steps, found = Tree(some, metric, threads).effort(Q, request, len(some))
        survivors = _survivors(found, len(some))
        radius = select_nearest(*found[:3], request.k, ANY_DISTANCE).table()[0][:, -1].copy()
        reach = _typical(radius)
        smaller = Tree(read_only(some[::8].copy()), metric, threads)
        fewer, _ = smaller.effort(Q, Request(0, radius, NO_GROUPS, SKIP_NONE), len(some))
        growth = max(1.5, min(1.3 * steps / fewer, 8)) ** math.log(stride, 8)
        steps, survivors = steps * growth, survivors * growth
    per_neighbor = 20 + 25 * min(1, steps * CHUNK / len(X))  # the more rows are seen, the more lead a while
    return TreeTrial(
        steps, per_neighbor * k + steps * tree_step(X) + 4 * max(survivors - k, 0) * _pair(X), reach, whole
    )


def _typical(distances: np.ndarray) -> float:
    return float(np.sort(distances)[len(distances) * 3 // 4]) if len(distances) else np.inf


def _survivors(found: Candidates, tested: float) -> float:
    """The more queries ran out of room, the more of the tested rows each is taken to let through."""
    return len(found.rows) / len(found.missed) + found.missed.mean() ** 1.5 * tested


def _probes(X: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, Request]:
    return X[rows].astype(np.float64), Request(k, ANY_DISTANCE, NO_GROUPS, rows)


def _pair(X: np.ndarray) -> float:
    return 3 + X.shape[1] / 8
