"""Answer a batch with k = 1 among few rows, in one pass over the queries."""

from typing import Any

import numpy as np

from nearkin.kernels.direct.closest import PANEL, Lanes, Rows, closest_finder, lay_out
from nearkin.kernels.direct.tiles import TILE, summed_together
from nearkin.search.backends.base import Backend
from nearkin.search.costs import COSTS
from nearkin.search.execution import scratch
from nearkin.search.execution.block import distinct_rows
from nearkin.search.execution.threads import even_spans, read_only, run
from nearkin.search.neighbors import Neighbors

_BLOCK_CELLS = 2**16  # of the queries, which stay in the cache once they are converted
_SHORTEST_BLOCK, _LONGEST_BLOCK = 1e5, 1e7  # nanoseconds: to be worth a thread, and to let Ctrl-C through


def search_closest(backend: Backend, Q: Any, threads: int) -> Neighbors:
    """Each query's nearest row of a back end that may be searched directly."""
    X, metric, count, together = backend.data, backend.metric, Q.shape[0], summed_together()
    cost = COSTS.closest(*X.shape)
    rows = _laid_out(backend, together)
    distances, found, offsets = scratch.blank_result(count, 1)
    find = closest_finder(metric.formula, together)

    def fill(span: slice) -> None:
        offsets[1:][span] = np.arange(span.start + 1, span.stop + 1)
        some = backend.as_queries(Q[span])
        mapped, slack = backend.transformed(some)
        lanes = _blank_lanes(len(rows.centre))
        find(
            tuple(rows),
            some,
            mapped,
            metric.parameters,
            slack,
            metric.stretch,
            tuple(lanes),
            distances[span],
            found[span],
        )

    threads = max(1, min(threads, int(count * cost / _SHORTEST_BLOCK)))
    largest = TILE * max(1, int(min(_BLOCK_CELLS / X.shape[1], _LONGEST_BLOCK / cost)) // TILE)
    run(fill, even_spans(count, threads, largest, TILE), threads)
    return Neighbors(distances, found, offsets)


def _laid_out(backend: Backend, together: int) -> Rows:
    """A copy of an earlier row is never the nearest, yet would be measured whenever that row is."""
    X, metric = backend.data, backend.metric
    numbers = distinct_rows(X.astype(np.float64))[0]
    mapped = read_only(metric.mapped(X if len(numbers) == len(X) else X[numbers]))
    width, padded = mapped.shape[1], -(-len(numbers) // together) * together
    rows = Rows(X, numbers, np.empty(width), np.empty((padded, width + 1), np.float32))
    lay_out(mapped, rows.centre, rows.points)
    return rows


def _blank_lanes(width: int) -> Lanes:
    floats = scratch.aligned((width + PANEL + 3, TILE), np.float32)
    tile, sums, least, thresholds = floats[: width + 1], floats[width + 1 : -2], floats[-2], floats[-1]
    return Lanes(
        tile, sums, least, thresholds, np.empty(TILE), np.empty(TILE, np.int32), np.empty(TILE, np.int64)
    )
