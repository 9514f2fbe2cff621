"""Choose a back end from the data. Every choice gives the same answers; only time and memory differ.

Costs are rough nanoseconds for one query with k = 10, fitted to timings of each back end.
"""

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.codes import WIDEST
from nearkin.kernels.norms import ABSOLUTES, SQUARES
from nearkin.kernels.tile import BYTES, GRID, WORDS
from nearkin.search.backend import Backend, Request, copy_rows
from nearkin.search.coding import Coder
from nearkin.search.exhaustive import Exhaustive, Function, Precomputed
from nearkin.search.inverted import Inverted
from nearkin.search.metrics import Metric
from nearkin.search.scan import Scan
from nearkin.search.threads import read_only
from nearkin.search.tree import Tree

BACKENDS = ("auto", "tree", "scan", "exhaustive")
_CODINGS = {SQUARES: BYTES, ABSOLUTES: GRID}
_TINY_TABLE = 200  # rows that are quicker to measure than to index
_SMALL_TABLE = 1500  # rows that are quicker to search than to plan for
_ALWAYS_TREE = 5  # columns
_PROBES, _K = 16, 10


def plan(X: Any, metric: Metric, backend: str, threads: int) -> Backend:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}; got {backend!r}.")
    can = {"tree": metric.norm is not None, "scan": metric.norm in _CODINGS and X.shape[1] < WIDEST}
    if backend in can and (sparse.issparse(X) or not can[backend]):
        raise ValueError(f"The {backend} cannot search this input with metric {metric.name!r}.")
    if metric.formula is None:
        return (Function if metric.function else Precomputed)(X, metric)
    if sparse.issparse(X):
        return Inverted(X, metric)
    if backend == "scan":
        return _best_scan(X, metric, _coder(X, metric), threads)[0]
    if backend == "exhaustive" or (backend == "auto" and (len(X) <= _TINY_TABLE or not can["tree"])):
        return Exhaustive(X, metric)
    if backend == "tree" or X.shape[1] <= _ALWAYS_TREE:
        return Tree(X, metric, threads)
    exhaustive = len(X) * _pair_cost(X)
    if not can["scan"]:
        return (
            Tree(X, metric, threads)
            if _tree_cost(X, metric, threads, exhaustive) < exhaustive
            else Exhaustive(X, metric)
        )
    return _tree_or_scan(X, metric, threads, exhaustive)


def _tree_or_scan(X: np.ndarray, metric: Metric, threads: int, exhaustive: float) -> Backend:
    coder = _coder(X, metric)
    ideal = _scan_cost(X, coder.coding, len(X) * (1 - 0.9 * coder.leading_share**4))
    # A view doubles a tree's memory, and a tree of many columns wins only if few directions matter.
    hopeful = X.shape[1] < 8 or (metric.view is None and (X.shape[1] < 32 or coder.leading_share > 0.9))
    if hopeful and _tree_cost(X, metric, threads, ideal) < ideal:
        return Tree(X, metric, threads)
    scan, cost = _best_scan(X, metric, coder, threads)
    if cost > 1.5 * ideal and _tree_cost(X, metric, threads, cost) < min(cost, exhaustive):
        return Tree(X, metric, threads)
    return scan if cost < exhaustive else Exhaustive(X, metric)


def _coder(X: np.ndarray, metric: Metric) -> Coder:
    assert metric.norm is not None
    coding, small = _CODINGS[metric.norm], len(X) < _SMALL_TABLE
    sample = metric.mapped(X[_spread(len(X), 64 if small else 192)])
    return Coder(sample, WORDS if small and coding == BYTES else coding, with_axes=not small)


def _best_scan(X: np.ndarray, metric: Metric, coder: Coder, threads: int) -> tuple[Scan, float]:
    """Count the rows that survive the filter, and take a finer one only where that pays."""
    scan = Scan(copy_rows(X, threads), metric, coder, threads)
    if len(X) < _SMALL_TABLE:
        return scan, _scan_cost(X, coder.coding, len(X))
    tested, cost = _probe(scan)
    if coder.coding == BYTES and cost > 1.1 * _scan_cost(X, WORDS, tested):
        coder = copy(coder)
        coder.coding = WORDS
        finer = Scan(scan.data, metric, coder, threads)
        if (finer_cost := _probe(finer)[1]) < cost:
            return finer, finer_cost
    return scan, cost


def _probe(scan: Scan) -> tuple[float, float]:
    X = scan.data
    rows = _spread(len(X), _PROBES) if scan.coder.axes is None else scan.close_rows(3, _PROBES)
    tested, survivors = scan.effort(*_probes(X, rows), 64 + min(len(X) // 32, 4096))
    return tested, _scan_cost(X, scan.coder.coding, tested) + (survivors - _K) * (50 + 1.5 * _pair_cost(X))


def _tree_cost(X: np.ndarray, metric: Metric, threads: int, rival: float) -> float:
    """Walk trees of ever larger samples, and extend the growth of the walk to all the rows."""
    rows, width = X.shape
    step_cost = 20 + width * max(X.itemsize, 4)
    if rival < 40 * step_cost:
        return np.inf
    cost, before = np.inf, 0.0
    for levels_left in (2, 1) if rows > 2**14 else (1,):
        sample = read_only(X[_spread(rows, max(rows // 8**levels_left, 64))])
        tested, survivors = Tree(sample, metric, threads).effort(*_probes(sample, _spread(len(sample), _PROBES)), len(sample))
        growth = max(tested / before, 1) if before else 1 + 4 * min(1, 20 * tested / len(sample)) ** 4
        cost, before = tested * growth**levels_left * step_cost + 2 * survivors * _pair_cost(X), tested
        if cost > rival * levels_left:
            break
    return cost


def _spread(rows: int, count: int) -> np.ndarray:
    """Row numbers all over the table, out of step with any period in it."""
    if count >= rows:
        return np.arange(rows)
    return ((np.arange(count) + np.arange(count) * 0.6180339887 % 1) * (rows / count)).astype(np.int64)


def _probes(X: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, Request]:
    return X[rows].astype(np.float64), Request(_K, np.array([np.inf]), np.empty(0, np.int64), rows)


def _scan_cost(X: np.ndarray, coding: str, tested: float) -> float:
    return 1500 + tested * (0.15 + X.shape[1] / (75 if coding == WORDS else 150))


def _pair_cost(X: np.ndarray) -> float:
    return 4 + X.shape[1] / 4
