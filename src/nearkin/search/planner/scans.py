"""Choose the coding and the row order of a scan, by counting what trial searches let through."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.kernels.compiler import instructions
from nearkin.kernels.metrics.norms import ABSOLUTES, SQUARES
from nearkin.kernels.scan.codes import LARGEST_FLOAT, WIDEST
from nearkin.search.backends.base import Backend
from nearkin.search.backends.exhaustive import Exhaustive
from nearkin.search.backends.partition import spread
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.codings import BYTES, GRID, SHORT_BYTES, WORDS, Coding, Floats
from nearkin.search.backends.scan.frame import Frame, middle, row_lengths
from nearkin.search.checks import in_range
from nearkin.search.execution.block import copies_of_a_row
from nearkin.search.execution.copying import as_bytes
from nearkin.search.metrics import Metric
from nearkin.search.planner import costs

SMALL_TABLE = 1500  # rows that are quicker to search than to plan for
_INTEGERS: dict[Any, list[Coding]] = {SQUARES: [BYTES, WORDS], ABSOLUTES: [GRID]}
_WIDE = 64  # columns, from which rows are read far faster as bytes
_USEFUL_SHARE = 0.4  # of the variance; axes that hold less let the scan skip little
_CLOSE = 0.35  # neighbours this near, for the size of a row, let any axes skip much


def fastest_coding(X: np.ndarray, metric: Metric) -> Coding:
    assert metric.norm is not None
    return _INTEGERS.get(metric.norm, [Floats(X, metric.norm)])[0]


def fits_in_memory(X: np.ndarray, coding: Coding, *, skips: bool) -> bool:
    """Whether the filter takes at most half the memory of the rows as floats, give or take 128 KiB."""
    rows, width = X.shape
    codes = 0 if isinstance(coding, Floats) else coding.row_bytes(width)
    allowed = width * max(X.itemsize, 4) * (0.5 if width >= 8 else 2)
    return rows * (codes + 9 + 5 * skips - allowed) < 2**17


def best_scan(
    X: np.ndarray, metric: Metric, k: int, threads: int, *, owned: bool, skips_little: bool = False
) -> tuple[Backend, costs.ScanTrial]:
    """Step to a finer coding only where that pays. Where no coding applies, every pair is measured."""
    data, rows = as_bytes(X, threads) if X.shape[1] >= _WIDE and metric.norm in _INTEGERS else X, len(X)
    owned = owned or data is not X
    sample = metric.mapped(X[spread(rows, 64 if rows < 2**13 else 192)])
    is_small = rows < SMALL_TABLE and X.size < 2**18
    # Euclidean distance along some axes bounds the Euclidean and Manhattan distances only.
    may_skip = metric.norm in _INTEGERS and not is_small
    usual = Frame.around_mean(sample).with_axes(sample) if may_skip else Frame.around_mean(sample)
    closeness = _closeness(usual.apply(sample)) if X.size > 2**17 and not is_small else 1.0
    has_few_directions = metric.norm is SQUARES and usual.leading_share > _USEFUL_SHARE and not skips_little
    fits = fits_in_memory(X, fastest_coding(X, metric), skips=True)
    has_copies = X.size > 2**18 and copies_of_a_row(X) > k
    skips = may_skip and ((has_few_directions and fits) or closeness < _CLOSE or has_copies)
    tested = rows * (1 - 0.9 * usual.leading_share**4 * skips)

    best: tuple[Backend, costs.ScanTrial] | None = None
    for coding in _codings(X, metric, k, tested, usual):
        if _is_too_coarse(coding, closeness, X.shape[1]) and not (metric.view and coding in (WORDS, GRID)):
            continue
        if best and not costs.pays_to_rebuild(X, k, best[1], coding.column_cost):
            break
        if isinstance(coding, Floats) and not in_range(X, LARGEST_FLOAT, threads):
            break
        frame = coding.adapt(usual, sample, closeness)
        scan = Scan(data, metric, coding, frame.skipping(skips), threads, owned=owned)
        if is_small:
            return scan, costs.ScanTrial(rows, costs.scan(X, k, rows, coding.column_cost))
        data, owned, trial = scan.data, True, costs.try_scan(scan, k, sample)
        closeness = min(closeness, trial.closeness or 1)
        if may_skip and not skips and trial.closeness < _CLOSE and trial.cost > 3 * costs.rebuild(X):
            skips = True
            if _is_too_coarse(coding, closeness, X.shape[1]) and coding in (BYTES, SHORT_BYTES):
                trial = trial._replace(tested=trial.tested / 8)  # as the finer coding will, by skipping
            else:
                scan = Scan(data, metric, coding, frame.skipping(True), threads, owned=owned)
                trial = costs.try_scan(scan, k, sample)
        if best is None or trial.cost < best[1].cost:
            best = scan, trial
    return best or (Exhaustive(X, metric), costs.ScanTrial(rows, costs.exhaustive(X, k), extra_rows=rows))


def _codings(X: np.ndarray, metric: Metric, k: int, tested: float, frame: Frame) -> Iterator[Coding]:
    """Those worth a trial, the fastest first."""
    assert metric.norm is not None
    width = X.shape[1]
    for coding in _INTEGERS.get(metric.norm, []) if width < WIDEST else []:
        # Where little is scanned, the time goes to the rows that survive, and words let fewer through.
        # But bytes hold small whole numbers exactly.
        scans_little = tested * width * coding.column_cost < 150 + 10 * k or len(X) < k * width / 4
        if coding is not BYTES:
            yield coding
        elif frame.unit >= 1 / 64 or not (scans_little and fits_in_memory(X, WORDS, skips=True)):
            yield coding if instructions.chosen().takes_full_bytes else SHORT_BYTES
    if not metric.view:
        yield Floats(X, metric.norm)


def _is_too_coarse(coding: Coding, closeness: float, width: int) -> bool:
    """Whether rounding hides the order of neighbours that are this close."""
    if isinstance(coding, Floats):
        return False
    return closeness < (max(0.004, width * 2e-5) if coding is WORDS else 0.05)


def _closeness(sample: np.ndarray) -> float:
    """How far a row's nearest in the sample is, for the size of a row. Copies say nothing of that."""
    gaps = np.array([row_lengths(sample - row) for row in sample[:: len(sample) // 5]])
    nearest = gaps.min(axis=1, where=gaps > 0, initial=np.inf)
    return middle(nearest) / (middle(row_lengths(sample)) + 1e-30)
