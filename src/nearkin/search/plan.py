"""Choose a back end from the data. Every choice gives the same answers; only time and memory differ."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.codes import WIDEST
from nearkin.kernels.norms import ABSOLUTES, SQUARES
from nearkin.search import costs
from nearkin.search.backend import Backend, copy_rows
from nearkin.search.codings import BYTES, GRID, WORDS, Coding, Floats
from nearkin.search.exhaustive import Exhaustive, Function, Precomputed
from nearkin.search.frame import Frame
from nearkin.search.inverted import Inverted
from nearkin.search.metrics import Metric
from nearkin.search.scan import Scan
from nearkin.search.tree import Tree

BACKENDS = ("auto", "tree", "scan", "exhaustive")
_INTEGERS: dict[Any, list[Coding]] = {SQUARES: [BYTES, WORDS], ABSOLUTES: [GRID]}
_TINY_TABLE = 200  # rows that are quicker to measure than to index
_SMALL_TABLE = 1500  # rows that are quicker to search than to plan for
_ALWAYS_TREE, _SELDOM_TREE = 5, 32  # columns
_USEFUL_SHARE = 0.4  # of the variance; axes that hold less let the scan skip little


def plan(X: Any, metric: Metric, backend: str, threads: int) -> Backend:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}; got {backend!r}.")
    if backend in ("tree", "scan") and (sparse.issparse(X) or metric.norm is None):
        raise ValueError(f"The {backend} cannot search this input with metric {metric.name!r}.")
    if metric.formula is None:
        return (Function if metric.function else Precomputed)(X, metric)
    if sparse.issparse(X):
        return Inverted(X, metric)
    if backend == "scan":
        return _best_scan(X, metric, threads)[0]
    if backend == "exhaustive" or (backend == "auto" and (len(X) <= _TINY_TABLE or metric.norm is None)):
        return Exhaustive(X, metric)
    if backend == "tree" or X.shape[1] <= _ALWAYS_TREE:
        return Tree(X, metric, threads)
    return _cheapest(X, metric, threads)


def _cheapest(X: np.ndarray, metric: Metric, threads: int) -> Backend:
    rows, width = X.shape
    tree = None
    # A view doubles a tree's memory, which is allowed only for narrow rows.
    if width < 8 or (metric.view is None and width <= (12 if rows < _SMALL_TABLE else _SELDOM_TREE)):
        tree = costs.try_tree(X, metric, threads)
        column_cost = _INTEGERS.get(metric.norm, [Floats(X, SQUARES)])[0].column_cost
        if tree.cost < costs.scan_like(X, tree, column_cost, skips=metric.norm is SQUARES):
            return tree.whole or Tree(X, metric, threads)
    scan, trial = _best_scan(X, metric, threads)
    # Copies and tiny clusters, which a tree is best at, can be too sparse to show in a sample.
    if trial.is_loose or (trial.closeness < 0.05 and (tree or trial.tested > rows / 4)):
        tree = tree if tree and tree.whole else costs.try_tree(X, metric, threads, sample=False)
    if tree and tree.cost < trial.cost:
        return tree.whole or Tree(X, metric, threads)
    return scan if trial.cost <= costs.exhaustive(X) else Exhaustive(X, metric)


def _best_scan(X: np.ndarray, metric: Metric, threads: int) -> tuple[Backend, costs.ScanTrial]:
    """Count the rows that survive each coding, and step to a finer one only where that pays."""
    assert metric.norm is not None
    data, small = copy_rows(X, threads), len(X) < _SMALL_TABLE
    sample = metric.mapped(X[costs.spread(len(X), 64 if len(X) < 2**13 else 192)])
    codings = _INTEGERS.get(metric.norm, []) if X.shape[1] < WIDEST else []
    may_skip, must_skip = metric.norm in _INTEGERS and not small, False
    best: tuple[Backend, costs.ScanTrial] | None = None
    for coding in [*codings, Floats(X, metric.norm)]:
        if best and best[1].cost < 1.1 * costs.scan(X, best[1].tested, coding.column_cost):
            break
        if isinstance(coding, Floats) and (metric.view or max(X.max(), -float(X.min())) > Floats.LARGEST):
            break
        if coding is not WORDS:  # which shares the frame of bytes
            frame = coding.frame(sample)
            frame = frame.with_axes(sample) if may_skip else frame
        useful = must_skip or (metric.norm is SQUARES and frame.leading_share > _USEFUL_SHARE)
        if coding is BYTES and _words_cost_little(X, frame, useful):
            continue
        scan = Scan(data, metric, coding, frame if useful else replace(frame, axes=None), threads)
        if small:
            return scan, costs.ScanTrial(len(X), 0, 1, costs.scan(X, len(X), coding.column_cost))
        trial = costs.try_scan(scan, sample)
        if may_skip and not useful and trial.closeness < 0.35:
            scan, must_skip = Scan(data, metric, coding, frame, threads), True
            trial = costs.try_scan(scan, sample)
        if best is None or trial.cost < best[1].cost:
            best = scan, trial
    return best or (Exhaustive(X, metric), costs.ScanTrial(len(X), len(X), 1, costs.exhaustive(X)))


def _words_cost_little(X: np.ndarray, frame: Frame, skips: bool) -> bool:
    """Where little is scanned, the time goes to the rows that survive, and words let fewer through."""
    tested = len(X) * (1 - 0.9 * frame.leading_share**4 * skips)
    return tested * X.shape[1] * BYTES.column_cost < 500
