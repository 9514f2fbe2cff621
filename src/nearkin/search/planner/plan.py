"""Choose a back end for a table, and build it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.bits.planes import WIDEST
from nearkin.kernels.direct.queries_in_lanes import MOST_ROWS
from nearkin.kernels.direct.tiles import TILE
from nearkin.kernels.metrics.norms import SQUARES
from nearkin.search.backends.base import Backend
from nearkin.search.backends.bits import Bits, holds_only_bits, is_binary
from nearkin.search.backends.direct import reads_rows_unmapped
from nearkin.search.backends.exhaustive import Exhaustive, Function, Precomputed
from nearkin.search.backends.inverted import Inverted
from nearkin.search.backends.parallel import with_parallel_rows
from nearkin.search.backends.sparse_tables import SparseBooleans, SparseCorrelation
from nearkin.search.backends.tree import Tree
from nearkin.search.backends.zeros_and_ones import ZerosAndOnes, may_count_mismatches
from nearkin.search.costs import CLOSEST_CELLS
from nearkin.search.execution.block import copies_of_a_row
from nearkin.search.execution.copying import as_bytes
from nearkin.search.metrics import Metric
from nearkin.search.planner.deferred import FEW_CELLS, Deferred, quickest_way
from nearkin.search.planner.estimates import ALWAYS_TREE, SMALL_TABLE, SOMETIMES_TREE
from nearkin.search.planner.job import Job
from nearkin.search.planner.scans import NARROW, best_scan, fastest_coding, fits_in_memory
from nearkin.search.planner.trials import MEDIUM_TABLE, ScanTrial, TreeTrial, try_sampled_tree, try_whole_tree
from nearkin.search.transforms import Directions

BACKENDS = ("auto", "tree", "scan", "exhaustive")

_LARGEST_TRIAL_K = 256  # A larger k would make the trials slow.
TINY_TABLE = 200  # rows, which are quicker to measure than to index
_QUICK_TO_CHECK = 2**17  # cells
_QUICK_TO_ENCODE = 1000  # rows; with fewer, a scan's building is not held against it

# Columns. A tree prunes less with each one more.
_TREE_FOR_COPIES = 128  # Up to here it is tried first if rows repeat, since it lists only k copies of each.

_COPIES_A_SAMPLE_HIDES = 4  # of each row; from so many on, a sample's tree misjudges the whole
_TREE_MARGIN = 1.15  # An untried scan's estimate leaves out its candidates, so it is raised by this factor.
_WEAK_PRUNING = 1 / 50  # steps for each row; where a tree takes more, a scan's axes would skip little
_FEW_STEPS = 30  # A scan that takes no longer than so many steps of a tree is not worth challenging.
# Signs of clusters too small to show in a sample:
_CLUSTERED = 0.05  # closeness, below which neighbours lie in a tight cluster
_FARTHER_IN_SAMPLE = 3  # times the true distance of the neighbours
_MUCH_TESTED = 1 / 4  # of the rows, although the neighbours are close


def plan(
    X: Any, metric: Metric, backend: str, k: int, threads: int, *, owned: bool, expected_queries: int | None
) -> Backend:
    """Build the named back end for X or, for "auto", the one that is likely to be fastest at this k."""
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}; got {backend!r}.")
    if metric.packed and backend != "auto":
        raise ValueError(f"Packed bits have a back end of their own, so backend cannot be {backend!r}.")
    if backend in ("tree", "scan") and (sparse.issparse(X) or metric.norm is None):
        raise ValueError(f"The {backend} cannot search this input with metric {metric.name!r}.")
    if metric.formula is None:
        return (Function if metric.function else Precomputed)(X, metric)
    if sparse.issparse(X) and metric.ratio:
        return SparseBooleans(X, metric)
    if sparse.issparse(X) and isinstance(metric.transform, Directions) and metric.transform.centred:
        return SparseCorrelation(X, metric)
    if backend == "auto" and _suits_bits(X, metric):
        return Bits.of(X, metric, threads, owned=owned)
    if sparse.issparse(X):
        return _with_parallel_rows(Inverted(X, metric, threads), threads)
    if backend == "exhaustive" or metric.norm is None:
        return Exhaustive(X, metric, owned=owned)
    job = _job(X, metric, k, threads, owned=owned, expected_queries=expected_queries)
    if backend != "auto":
        return _with_parallel_rows(
            best_scan(job)[0] if backend == "scan" else Tree(X, metric, threads), threads
        )
    if len(X) <= TINY_TABLE or (
        expected_queries is not None and quickest_way(job, expected_queries, k) != "index"
    ):
        return Deferred(job, _indexed, serves=False)
    if expected_queries is None and len(X) <= MOST_ROWS and X.size <= FEW_CELLS:
        return Deferred(job, _indexed, serves=True)
    return _indexed(job)


def checks_as_it_searches(X: Any, metric: Metric, k: int, queries: int) -> bool:
    """Whether the plan for just this search would refuse bad values in X itself, and so save a pass."""
    is_streamed = queries < TILE or (len(X) > MOST_ROWS and X.size > CLOSEST_CELLS)
    if X.size <= _QUICK_TO_CHECK or not (is_streamed and reads_rows_unmapped(metric)):
        return False
    return quickest_way(_job(X, metric, k, 1, owned=True, expected_queries=queries), queries, k) == "direct"


def _job(X: Any, metric: Metric, k: int, threads: int, *, owned: bool, expected_queries: int | None) -> Job:
    return Job(X, metric, max(1, min(k, len(X) // 4, _LARGEST_TRIAL_K)), threads, owned, expected_queries)


def _indexed(job: Job) -> Backend:
    if may_count_mismatches(job.X, job.metric) and _are_bits(X := as_bytes(job.X, job.threads)):
        own = replace(job, X=X.copy() if X is job.X and not job.owned else X, owned=True)
        return ZerosAndOnes(own.X, job.metric, job.threads, partial(_cheapest, own))
    return _with_parallel_rows(_cheapest(job), job.threads)


def _are_bits(X: Any) -> bool:
    return X.dtype == np.uint8 and is_binary(X)


def _with_parallel_rows(backend: Backend, threads: int) -> Backend:
    return backend if backend.row_count <= TINY_TABLE else with_parallel_rows(backend, threads)


def _suits_bits(X: Any, metric: Metric) -> bool:
    """Under Hamming, few columns or other values than 0 and 1 are left to the tree and the scan."""
    if not metric.ratio:
        return False
    if metric.packed and 8 * X.shape[1] > WIDEST:
        raise ValueError(f"A packed row has {8 * X.shape[1]:,} bits; the limit is {WIDEST:,}.")
    if metric.norm and not metric.packed:
        return SOMETIMES_TREE < X.shape[1] <= WIDEST and holds_only_bits(X)
    return X.shape[1] <= WIDEST


def _cheapest(job: Job) -> Backend:
    """Try a tree where one is likely to win, then a scan, and then a tree where the scan did badly."""
    rows, width = job.X.shape
    if width <= ALWAYS_TREE:
        return Tree(job.X, job.metric, job.threads)

    copies = copies_of_a_row(job.X) if rows >= SMALL_TABLE else 0.0
    tree_trial = _try_likely_tree(job, copies)
    if tree_trial and _beats_untried_scan(job, tree_trial, copies):
        return _tree(job, tree_trial)

    prunes_little = tree_trial is not None and tree_trial.steps > rows * _WEAK_PRUNING
    scan, scan_trial = best_scan(job, axes_skip_little=prunes_little)
    if _whole_tree_is_worth_a_trial(job, tree_trial, scan_trial):
        tree_trial = try_whole_tree(job)
    if tree_trial and tree_trial.cost + _tree_left_to_build(job, tree_trial) < scan_trial.cost:
        return _tree(job, tree_trial)
    return (
        scan if scan_trial.cost <= job.model.exhaustive() else Exhaustive(job.X, job.metric, owned=job.owned)
    )


def _try_likely_tree(job: Job, copies: float) -> TreeTrial | None:
    """Try a tree if the rows are narrow enough for one. A typical row has so many `copies`."""
    rows, width = job.X.shape
    # A transform doubles a tree's memory, which is allowed only for narrow rows.
    if width < NARROW or (job.metric.transform is None and width <= SOMETIMES_TREE):
        can_sample = rows > MEDIUM_TABLE and copies < _COPIES_A_SAMPLE_HIDES
        return try_sampled_tree(job) if can_sample else try_whole_tree(job)
    return try_whole_tree(job) if width <= _TREE_FOR_COPIES and copies > 2 * job.k else None


def _beats_untried_scan(job: Job, trial: TreeTrial, copies: float) -> bool:
    """Whether the tree is so good, or a scan so large, that no scan need be built to compare."""
    (rows, width), model, coding = job.X.shape, job.model, fastest_coding(job)
    if width <= SOMETIMES_TREE and not fits_in_memory(job.X, coding, skips=False):
        return True
    # A scan that skips tests whole panels, which grow with the table, where the tree tests single chunks.
    rows_per_step = 20 + rows**0.5 / 3
    tested = min(rows, rows_per_step * trial.steps) if job.metric.norm is SQUARES else rows
    scan = model.scan(coding, tested, surplus=max(copies - job.k, 0))
    if trial.tree and rows >= _QUICK_TO_ENCODE:  # If neither is built yet, they take about as long to build.
        scan += model.scan_build()
    return trial.cost < _TREE_MARGIN * scan


def _tree_left_to_build(job: Job, trial: TreeTrial) -> float:
    """A query's share of building the tree. It is left out where nobody knows how many will share it."""
    return 0.0 if trial.tree or job.expected_queries is None else job.model.tree_build()


def _whole_tree_is_worth_a_trial(job: Job, tree: TreeTrial | None, scan: ScanTrial) -> bool:
    """Whether the scan met copies or tiny clusters. A tree is best at those, but a sample can miss them."""
    if (tree and tree.tree) or scan.cost <= _FEW_STEPS * job.model.tree_step():
        return False
    if job.expected_queries is not None and scan.cost < job.model.tree_build():
        return False
    if tree:
        sample_missed_them = tree.kth_distance > _FARTHER_IN_SAMPLE * scan.kth_distance
    else:
        sample_missed_them = scan.tested > len(job.X) * _MUCH_TESTED
    return scan.is_loose or (scan.closeness < _CLUSTERED and sample_missed_them)


def _tree(job: Job, trial: TreeTrial) -> Tree:
    tree = trial.tree or Tree(job.X, job.metric, job.threads)
    tree.expect(trial.cost)
    return tree
