"""Choose a back end from the data. Every choice gives the same answers; only time and memory differ."""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.metrics.norms import SQUARES
from nearkin.search.backends.base import Backend
from nearkin.search.backends.exhaustive import Exhaustive, Function, Precomputed
from nearkin.search.backends.inverted import Inverted
from nearkin.search.backends.parallel import with_parallel_rows
from nearkin.search.backends.tree import Tree
from nearkin.search.execution.block import copies_of_a_row
from nearkin.search.metrics import Metric
from nearkin.search.planner import costs
from nearkin.search.planner.scans import SMALL_TABLE, best_scan, fastest_coding, fits_in_memory

BACKENDS = ("auto", "tree", "scan", "exhaustive")
_TINY_TABLE = 200  # rows that are quicker to measure than to index
_QUICK_TO_BUILD = 1000  # rows
_LONG_BATCH = 5e6  # nanoseconds of such measuring
_LARGEST_TRIAL_K = 256
_COPIES_A_SAMPLE_HIDES = 4
_FEW_STEPS = 30  # of a tree; a scan as quick as that is not worth building one to beat
_ALWAYS_TREE, _SELDOM_TREE, _TREE_FOR_COPIES = 5, 32, 128  # columns


def plan(X: Any, metric: Metric, backend: str, k: int, threads: int, *, owned: bool) -> Backend:
    """Build the back end for X. It may keep rows that are `owned`; others may change, so it copies them."""
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}; got {backend!r}.")
    if backend in ("tree", "scan") and (sparse.issparse(X) or metric.norm is None):
        raise ValueError(f"The {backend} cannot search this input with metric {metric.name!r}.")
    if metric.formula is None:
        return (Function if metric.function else Precomputed)(X, metric)
    chosen = _for_formula(X, metric, backend, k, threads, owned=owned)
    return (
        chosen
        if backend == "exhaustive" or X.shape[0] <= _TINY_TABLE
        else with_parallel_rows(chosen, threads)
    )


def _for_formula(X: Any, metric: Metric, backend: str, k: int, threads: int, *, owned: bool) -> Backend:
    if sparse.issparse(X):
        return Inverted(X, metric, threads)
    k = max(1, min(k, len(X) // 4, _LARGEST_TRIAL_K))
    if backend == "scan":
        return best_scan(X, metric, k, threads, owned=owned)[0]
    if backend == "tree":
        return Tree(X, metric, threads)
    if backend == "exhaustive" or metric.norm is None:
        return Exhaustive(X, metric)
    return _Tiny(X, metric) if len(X) <= _TINY_TABLE else _cheapest(X, metric, k, threads, owned=owned)


class _Tiny(Exhaustive):
    """Indexed afresh for each batch that is long enough to pay for it."""

    def for_batch(self, queries: int, k: int) -> Backend:
        if queries < 64 or queries * self.cost < _LONG_BATCH or 2 * k > self.row_count:
            return self
        return _cheapest(self.data, self.metric, max(k, 1), threads=1, owned=False)


def _cheapest(X: np.ndarray, metric: Metric, k: int, threads: int, *, owned: bool) -> Backend:
    rows, width = X.shape
    if width <= _ALWAYS_TREE:
        return Tree(X, metric, threads)
    tree, copies = None, copies_of_a_row(X) if rows >= SMALL_TABLE else 0.0
    # A view doubles a tree's memory, which is allowed only for narrow rows.
    if width < 8 or (metric.view is None and width <= _SELDOM_TREE):
        tree = costs.try_tree(X, metric, k, threads, sample=copies < _COPIES_A_SAMPLE_HIDES)
    elif width <= _TREE_FOR_COPIES and copies > 2 * k:
        tree = costs.try_tree(X, metric, k, threads, sample=False)
    if tree:
        coding = fastest_coding(X, metric)
        rival = costs.scan_like(X, k, tree, coding.column_cost, skips=metric.norm is SQUARES)
        rival += costs.listing(X) * max(copies - k, 0)  # a tree lists only k of them
        rival += costs.rebuild(X) if tree.whole and rows >= _QUICK_TO_BUILD else 0
        if tree.cost < 1.15 * rival or (width <= _SELDOM_TREE and not fits_in_memory(X, coding, skips=False)):
            return _tree_of(tree, X, metric, threads)
    scan, trial = best_scan(
        X, metric, k, threads, owned=owned, skips_little=tree is not None and tree.steps > rows / 50
    )
    # Copies and tiny clusters, which a tree is best at, can be too sparse to show in a sample.
    unseen = tree.reach > 3 * trial.reach if tree else trial.tested > rows / 4
    suits_tree = trial.is_loose or (trial.closeness < 0.05 and unseen)
    if suits_tree and trial.cost > _FEW_STEPS * costs.tree_step(X) and not (tree and tree.whole):
        tree = costs.try_tree(X, metric, k, threads, sample=False)
    if tree and tree.cost < trial.cost:
        return _tree_of(tree, X, metric, threads)
    return scan if trial.cost <= costs.exhaustive(X, k) else Exhaustive(X, metric)


def _tree_of(trial: costs.TreeTrial, X: np.ndarray, metric: Metric, threads: int) -> Tree:
    tree = trial.whole or Tree(X, metric, threads)
    tree.expect(trial.cost)
    return tree
