"""Decide whether a very long batch, such as a graph of all the rows, is quicker scanned in cells."""

import math

import numpy as np

from nearkin.kernels.scan.regions import AXES
from nearkin.kernels.scan.tile import sums_distances
from nearkin.search.backends.base import ANY_DISTANCE, NO_GROUPS, Backend, Request
from nearkin.search.backends.partition import spread
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.cells import Centres
from nearkin.search.backends.scan.frame import middle
from nearkin.search.backends.scan.rounds import CellScan
from nearkin.search.costs import COSTS
from nearkin.search.execution.batches import initial_capacity
from nearkin.search.execution.block import select_nearest

_WORTH_A_TRIAL = 1e9  # nanoseconds of a batch
_MOST_CELLS = 64  # since a row takes four bytes for each
_QUERIES_PER_CELL, _SAMPLE_PER_CELL = 1000, 48
_LEAST_GAP = 0.5  # times a typical limit; closer centres would split a cloud, and rule nothing out
_TESTED_MORE = 1.5  # times the rows in reach, since whole groups meet whole panels under looser limits
_LOCATING = 6  # tests of a row, for each centre that a query and its share of the rows are placed against


def for_long_batch(backend: Backend, queries: int, k: int, threads: int) -> Backend:
    """A scan of the same rows in cells, if a trial says that it saves time, or else the back end itself."""
    if queries * backend.cost < _WORTH_A_TRIAL or not isinstance(backend, Scan):
        return backend
    scan, rows = backend, backend.row_count
    count = min(_MOST_CELLS, math.isqrt(rows) // 7, queries // _QUERIES_PER_CELL) // AXES * AXES
    if count <= AXES or sums_distances(scan.coding.kind):
        return scan

    probes = scan.close_rows(4, scan.grain) if scan.prunes else spread(rows, scan.grain)
    Q = scan.as_queries(scan.take(probes))
    tested, _, found = scan.effort(Q, Request(k, ANY_DISTANCE, NO_GROUPS, probes), initial_capacity(k))
    kth = select_nearest(*found[:3], k, ANY_DISTANCE).kth_distances(k)
    with np.errstate(over="ignore"):
        limits = scan.metric.reach_from(Q, kth) * scan.frame.gain * scan.metric.stretch
    sample = scan.framed_rows(spread(rows, _SAMPLE_PER_CELL * count))
    centres = Centres.among(sample, count, _LEAST_GAP * middle(limits))
    share, rounds = _in_reach(centres, sample, scan.framed_queries(Q), limits)

    width = sample.shape[1]
    row = COSTS.scan_tested_row + width * scan.coding.column_cost(COSTS)
    locating = _LOCATING * len(centres.points) * row * (2 + rows / queries)
    in_cells = _TESTED_MORE * share * rows * row + rounds * (COSTS.scan_round + width / 2) + locating
    return CellScan.of(scan, centres, threads) if in_cells < tested * row else scan


def _in_reach(
    centres: Centres, sample: np.ndarray, probes: np.ndarray, limits: np.ndarray
) -> tuple[float, float]:
    """The share of the sample that a probe has within its limit by position, and in how many cells."""
    (cells, along), (homes, probes_along) = centres.locate(sample), centres.locate(probes)
    apart = -(along[:, homes].T + probes_along[:, cells]) / centres.gaps[homes][:, cells]
    is_near = apart <= limits[:, None]
    return float(is_near.mean()), sum(len(np.unique(cells[row])) for row in is_near) / len(probes)
