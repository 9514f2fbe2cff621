"""Choose a back end from the data. Every choice gives the same answers; only the time differs.

Costs are rough nanoseconds for one query with k = 10, fitted to timings of each back end.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.codes import WIDEST
from nearkin.kernels.norms import ABSOLUTES, SQUARES
from nearkin.kernels.tile import BYTES, GRID, WORDS
from nearkin.search.backend import Backend, Request
from nearkin.search.exhaustive import Exhaustive, Function, Precomputed
from nearkin.search.inverted import Inverted
from nearkin.search.metrics import Metric
from nearkin.search.scan import Scan
from nearkin.search.threads import read_only
from nearkin.search.tree import Tree

BACKENDS = ("auto", "tree", "scan", "exhaustive")
_CODINGS = {SQUARES: (BYTES, WORDS), ABSOLUTES: (GRID,)}
_TINY_TABLE = 200
_ALWAYS_TREE = 5  # columns
_PROBES, _K = 16, 10


def plan(X: Any, metric: Metric, backend: str, threads: int) -> Backend:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}; got {backend!r}.")
    codings = _CODINGS.get(metric.norm, ()) if metric.norm and X.shape[1] < WIDEST else ()
    if backend in ("tree", "scan") and (
        sparse.issparse(X) or not (codings if backend == "scan" else metric.norm)
    ):
        raise ValueError(f"The {backend} cannot search this input with metric {metric.name!r}.")
    if metric.formula is None:
        return (Function if metric.function else Precomputed)(X, metric)
    if sparse.issparse(X):
        return Inverted(X, metric)
    if backend == "scan":
        return _best_scan(X, metric, threads, codings)[0]
    if backend == "exhaustive" or (backend == "auto" and (len(X) <= _TINY_TABLE or not metric.norm)):
        return Exhaustive(X, metric)
    if backend == "tree" or X.shape[1] <= _ALWAYS_TREE:
        return Tree(X, metric, threads)
    return _cheapest(X, metric, threads, codings)


def _cheapest(X: np.ndarray, metric: Metric, threads: int, codings: tuple[str, ...]) -> Backend:
    exhaustive = len(X) * _pair_cost(X, metric)
    ideal = _scan_cost(X, codings[0]) if codings else exhaustive
    if _tree_cost(X, metric, threads, ideal) < ideal:
        return Tree(X, metric, threads)
    if not codings:
        return Exhaustive(X, metric)
    scan, cost = _best_scan(X, metric, threads, codings)
    if cost > 1.5 * ideal and _tree_cost(X, metric, threads, cost) < min(cost, exhaustive):
        return Tree(X, metric, threads)
    return scan if cost < exhaustive else Exhaustive(X, metric)


def _best_scan(X: np.ndarray, metric: Metric, threads: int, codings: tuple[str, ...]) -> tuple[Scan, float]:
    """Count the rows that survive each coding's filter, and take a finer one only where that pays."""
    tried: list[tuple[float, Scan]] = []
    for coding in codings:
        if tried and tried[0][0] < 1.2 * _scan_cost(X, coding):
            break
        scan, room = Scan(X, metric, threads, coding), 256 + len(X) // 8
        rows, _, missed = scan.shortlist(*_probes(X, _K), room)
        survivors = len(rows) / len(missed) + missed.mean() * len(X) / 2
        tried.append((_scan_cost(X, coding) + survivors * (30 + 1.5 * _pair_cost(X, metric)), scan))
    cost, scan = min(tried, key=lambda pair: pair[0])
    return scan, cost


def _tree_cost(X: np.ndarray, metric: Metric, threads: int, rival: float) -> float:
    """Walk trees of ever larger samples, and extend the growth of the walk to all the rows."""
    rows, width = X.shape
    step_cost = 15 + width * max(X.itemsize, 4) / 4
    if rival < 40 * step_cost:
        return np.inf
    steps: list[float] = []
    cost = np.inf
    for stride in (64, 8) if rows > 2**14 else (8,):
        sample = read_only(X[np.linspace(0, rows - 1, max(rows // stride, 64)).astype(int)])
        tested, survivors = Tree(sample, metric, threads).effort(*_probes(sample, _K), len(sample))
        growth = tested / steps[-1] if steps else 1 + 7 * min(1, 22 * tested / len(sample)) ** 2
        steps.append(tested)
        cost = tested * max(growth, 1) * step_cost + survivors * _pair_cost(X, metric) * 2
        if cost > rival:
            break
    return cost


def _probes(X: np.ndarray, k: int) -> tuple[np.ndarray, Request]:
    rows = (np.arange(_PROBES) * 0.6180339887 % 1 * len(X)).astype(np.int64)
    return X[rows].astype(np.float64), Request(k, np.array([np.inf]), np.empty(0, np.int64), rows)


def _scan_cost(X: np.ndarray, coding: str) -> float:
    return 1500 + len(X) * (0.07 + X.shape[1] / (75 if coding == WORDS else 150))


def _pair_cost(X: np.ndarray, metric: Metric) -> float:
    return 4 + X.shape[1] / 4
