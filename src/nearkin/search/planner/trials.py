"""Trial searches: ask a back end for the neighbours of a few training rows, and count its work."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.search.backends.base import ANY_DISTANCE, NO_GROUPS, SKIP_NONE, Candidates, Request
from nearkin.search.backends.partition import spread
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.frame import middle, row_lengths
from nearkin.search.backends.tree import Tree
from nearkin.search.execution.block import select_nearest
from nearkin.search.execution.copying import take_rows
from nearkin.search.execution.threads import read_only
from nearkin.search.planner.job import Job

MEDIUM_TABLE = 2**13  # rows; a larger table is worth a longer look, and is too slow to put in a tree on trial
_LARGE_TABLE = 2**18  # rows, from which a thinner sample still shows how a tree behaves
_STRIDE, _LARGE_STRIDE = 8, 32  # A sample takes one row in so many.
_PROBES = 16  # queries in a trial, which fill one group of a scan
# A filter is loose if its surplus is over both this many rows and this share of the rows tested.
_LOOSE_SURPLUS, _LOOSE_SHARE = 100, 1 / 50
# With _STRIDE times the rows, a walk of fixed radius grows by a factor within these bounds.
_LEAST_GROWTH, _MOST_GROWTH = 1.5, _STRIDE
_GROWTH_MARGIN = 1.3  # The growth between two small trees understates that of large ones.


class TreeTrial(NamedTuple):
    """What an average query would take in a tree of all the rows."""

    steps: float  # nodes and chunks tested
    candidates: float  # rows measured
    cost: float  # nanoseconds
    kth_distance: float = 0.0  # under the norm, as a sample suggests it; 0 if there was no sample
    tree: Tree | None = None  # of all the rows, if the trial built it


class ScanTrial(NamedTuple):
    """What an average query took in a scan."""

    tested: float  # rows
    cost: float  # nanoseconds
    cost_of_ties: float = 0.0  # the part spent on rows that tie with the k-th, which no coding avoids
    surplus: float = 0.0  # candidates beyond the k
    dropped: float = 0.0  # rows that were listed, but ruled out before they were measured
    kth_distance: float = math.inf  # under the norm
    closeness: float = 1.0  # the k-th distance over a typical row's distance from the centre

    @property
    def is_loose(self) -> bool:
        """Whether the filter lets through far more rows than are wanted."""
        return self.surplus > _LOOSE_SURPLUS and self.surplus > self.tested * _LOOSE_SHARE


def try_scan(job: Job, scan: Scan, sample: np.ndarray) -> ScanTrial:
    """Try a scan that is built. `sample` holds some rows, as the metric's transform maps them."""
    k, model, rows = job.k, job.model, len(job.X)
    if scan.frame.axes is None:
        probes = spread(rows, _PROBES)
    else:  # A group of queries skips a panel only together, and real groups are close together.
        probes = scan.close_rows(3 if rows > MEDIUM_TABLE else 1, _PROBES)
    capacity = 32 + 4 * k + min(rows // 32, 2048)  # enough to tell a loose filter from a tight one
    Q, request = _queries(scan.data, probes, k)
    tested, listed, found = scan.effort(Q, request, capacity)
    candidates = _candidates_per_query(found, tested)
    surplus, dropped = candidates - k, max(listed - candidates, 0)
    answered, kth, ties = _kth_distances_and_ties(found, k)
    kth_distance = middle(job.metric.reach_from(Q[answered], kth)) if len(kth) else math.inf
    return ScanTrial(
        tested=tested,
        cost=model.scan(scan.coding, tested, surplus, dropped),
        cost_of_ties=ties * model.scan_candidate(),
        surplus=surplus,
        dropped=dropped,
        kth_distance=kth_distance,
        closeness=kth_distance * scan.frame.gain / typical_length(scan.frame.apply(sample)),
    )


def try_whole_tree(job: Job) -> TreeTrial:
    """Build the tree of all the rows, and try it."""
    X, k, rows = job.X, job.k, len(job.X)
    tree = Tree(X, job.metric, job.threads)
    capacity = 256 + 8 * k + rows // 16  # A tree that lists more is of no use.
    steps, found = tree.effort(*_queries(X, spread(rows, _PROBES), k), capacity)
    candidates = _candidates_per_query(found, rows)
    return TreeTrial(steps, candidates, job.model.tree(steps, candidates), tree=tree)


def try_sampled_tree(job: Job) -> TreeTrial:
    """Predict the tree of all the rows from the trees of two samples.

    The k-th nearest of all rows is about as far as the (k / s)-th nearest of every s-th row. So walk that far
    in a tree of those, and in a tree of a sample of those, and extend the growth between the two walks.
    """
    X, metric, k, threads = job.X, job.metric, job.k, job.threads
    stride = _STRIDE if len(X) < _LARGE_TABLE else _LARGE_STRIDE
    sample = read_only(take_rows(X, spread(len(X), len(X) // stride)))
    sample_k = -(-k // (stride + 2))  # The 2 makes up for rounding up.
    Q, request = _queries(sample, spread(len(sample), _PROBES), sample_k)
    steps, found = Tree(sample, metric, threads).effort(Q, request, len(sample))
    candidates = _candidates_per_query(found, len(sample))
    radii = select_nearest(*found[:3], sample_k, ANY_DISTANCE).table()[0][:, -1].copy()

    smaller = Tree(read_only(sample[::_STRIDE].copy()), metric, threads)
    fewer_steps, _ = smaller.effort(Q, Request(0, radii, NO_GROUPS, SKIP_NONE), len(sample))
    growth = max(_LEAST_GROWTH, min(_GROWTH_MARGIN * steps / fewer_steps, _MOST_GROWTH))
    growth **= math.log(stride, _STRIDE)
    upper_quartile = float(np.sort(metric.reach_from(Q, radii))[len(radii) * 3 // 4])
    steps, candidates = steps * growth, candidates * growth
    return TreeTrial(steps, candidates, job.model.tree(steps, candidates), upper_quartile)


def typical_length(rows: np.ndarray) -> float:
    """About the median length of the rows, but never 0, so that it can divide."""
    return middle(row_lengths(rows)) + 1e-30


def _queries(X: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, Request]:
    """These rows as queries, and a request in which none may find itself."""
    return X[rows].astype(np.float64), Request(k, ANY_DISTANCE, NO_GROUPS, rows)


def _candidates_per_query(found: Candidates, tested: float) -> float:
    """A query that overflows leaves no count. The more do, the more of the tested rows each is charged."""
    return len(found.rows) / len(found.overflowed) + found.overflowed.mean() ** 1.5 * tested


def _kth_distances_and_ties(found: Candidates, k: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Which queries were answered, their k-th distances, and how many more rows are as near, on average."""
    nearest = select_nearest(found.distances.copy(), found.rows, found.offsets.copy(), k, ANY_DISTANCE)
    answered = nearest.counts > 0
    kth = nearest.distances[nearest.offsets[1:][answered] - 1]
    as_near = np.count_nonzero(found.distances <= kth.repeat(np.diff(found.offsets)[answered]))
    return answered, kth, max(float(as_near) / len(answered) - k, 0)
