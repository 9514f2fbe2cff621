"""The scan back end, for rows that vary in many directions."""

import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.kernels.compiler import instructions
from nearkin.kernels.compiler.jit import Compiled
from nearkin.kernels.scan.codes import STATS
from nearkin.kernels.scan.panels import scanner
from nearkin.kernels.scan.records import CodedRows
from nearkin.kernels.scan.regions import AXES, CORNERS, projection_error
from nearkin.kernels.scan.tile import group_size, sums_distances
from nearkin.kernels.shortlist import Criteria, Shortlist
from nearkin.search.backends.base import Backend, Candidates, Request, blank_shortlist, united
from nearkin.search.backends.partition import partition
from nearkin.search.backends.scan.codings import BYTES, Coding, Floats
from nearkin.search.backends.scan.frame import Frame
from nearkin.search.backends.scan.lanes import Lanes
from nearkin.search.backends.scan.regions import close_panels, plain_panels, sort_into_tiles
from nearkin.search.costs import COSTS
from nearkin.search.execution import scratch
from nearkin.search.execution.block import copies_of_a_row
from nearkin.search.execution.copying import CACHED, copy_rows, is_compact, take_rows, widened
from nearkin.search.execution.recheck import measure_likeliest_first
from nearkin.search.execution.threads import read_only, row_spans, run, spans
from nearkin.search.metrics import Metric
from nearkin.search.transforms import Lifted

_SHORT_ROW = 128  # columns; a shorter row is as quick to measure as to rule out
_WORTH_TWO_ROUNDS = 2**16  # cells that measuring the likeliest rows first must be able to spare
_USUAL_HITS, _HIDDEN_ROW_TIME = 50, 5  # rows that pass a query's limits; nanoseconds to drop one
_WORTH_A_THREAD = 3e5  # nanoseconds
_EXTRA_CAPACITY = 3  # a factor, since loose bounds let through several times k


class ScanArrays(NamedTuple):
    """What building a scan makes. The fields are as in `CodedRows`."""

    codes: np.ndarray
    stats: np.ndarray
    tile_stats: np.ndarray
    order: np.ndarray
    panels: np.ndarray
    boxes: np.ndarray


class Scan(Backend):
    """Keeps the rows, which it copies unless they are `owned`, and their integer codes as a filter."""

    name = "scan"
    grain = few_queries = 32
    _threads = 1  # that share each search

    def __init__(
        self,
        X: np.ndarray,
        metric: Metric,
        coding: Coding,
        frame: Frame,
        threads: int,
        *,
        owned: bool = False,
    ) -> None:
        if isinstance(coding, Floats) and is_compact(X):  # The kernel reads the rows themselves.
            X, owned = widened(X), True
        if isinstance(coding, Floats) and frame.axes is None and not owned:
            X, owned = copy_rows(X, threads), True  # since no other pass reads them
        data = X if owned else np.empty(X.shape, X.dtype)
        rows, width = len(data), len(frame.centre)
        row_bytes = coding.row_bytes(width)
        order, tile_stats = np.empty(0, np.uint32), np.empty((0, STATS), np.float32)

        def framed(span: slice) -> np.ndarray:
            """The first pass goes by row number, and copies each span while it is in the cache."""
            if data is not X and not len(order):
                data[span] = X[span]
            return frame.apply(metric.mapped(take_rows(data, order[span]) if len(order) else data[span]))

        if frame.axes is not None:
            points = np.empty((rows, AXES), np.float32)
            run(
                lambda span: frame.project(framed(span), points[span]),
                row_spans(data, 2**18, threads),
                threads,
            )
            order, panels, boxes = close_panels(points, row_bytes, threads)
        elif isinstance(coding, Floats):
            order = np.arange(rows, dtype=np.uint32)
        codes, stats = coding.encode_rows(data, frame, framed, threads)
        if frame.axes is None:
            panels = plain_panels(rows, row_bytes)
            boxes = np.zeros((len(panels), CORNERS, AXES), np.float32)  # which rule nothing out
            # Ordering pays where tiles are many and short, and narrow rows cannot spare the memory.
            if rows > 2**13 and width <= 256 and data[0].nbytes > 64 and not sums_distances(coding.kind):
                order, tile_stats, panels = sort_into_tiles(codes, stats, panels, threads)
                if isinstance(metric.transform, Lifted):  # The largest products are those of long rows.
                    panels = panels[::-1].copy()
        self._adopt(data, metric, coding, frame, ScanArrays(codes, stats, tile_stats, order, panels, boxes))

    @classmethod
    def restored(
        cls, X: np.ndarray, metric: Metric, coding: Coding, frame: Frame, arrays: ScanArrays
    ) -> Self:
        """The scan of rows that it may keep, from the `arrays` of an earlier one."""
        scan = object.__new__(cls)
        scan._adopt(X, metric, coding, frame, arrays)
        return scan

    def _adopt(self, X: np.ndarray, metric: Metric, coding: Coding, frame: Frame, arrays: ScanArrays) -> None:
        self.data, self.metric, self.coding, self.frame = read_only(X), metric, coding, frame
        self.arrays, self.row_count, self.prunes = arrays, len(X), frame.axes is not None
        rows, width = len(X), len(frame.centre)
        # Mapped arrays are read-only, so all are, and the kernel compiles once for both.
        codes, stats, tile_stats = (read_only(np.asarray(array)) for array in arrays[:3])
        self._rows = CodedRows(
            codes, stats, tile_stats, *arrays[3:], projection_error(width), coding.offset, frame.usual_length
        )
        # A norm that is only near the metric lets more rows through.
        measured = min(rows, 1000) * min(metric.stretch - 1, 1)
        self._row_cost = width * coding.column_cost(COSTS)
        self.cost = min(200 + rows / 2, 800) + rows * (0.05 + self._row_cost) + 50 * measured
        # A block's queries should stay in the cache, yet outlast its Python, and not keep Ctrl-C waiting.
        size = max(1024 if width < 64 else 384, min(2e6 / self.cost, 2**18 / width))
        self.largest_block = max(1, int(min(size, 8e7 / self.cost)) // self.grain) * self.grain
        self.ample_block = 192 if codes.nbytes > CACHED else 1  # each block fetches all the codes

    def framed_rows(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.frame.apply(self.metric.mapped(self.data[rows]))

    def framed_queries(self, Q: Any) -> np.ndarray:
        return self.frame.apply(self.metric.mapped(self.as_queries(Q), are_queries=True))

    def visiting_order(self, Q: Any, span: slice, threads: int) -> np.ndarray:
        """A group of queries skips a panel only if all of them can, so close queries go together."""
        count = span.stop - span.start
        if self.frame.axes is None and count > self.largest_block and type(Q) is np.ndarray:
            some = Q[span, :: Q.shape[1] // 16 + 1]
            if copies_of_a_row(some) > 0 and copies_of_a_row(Q[span]) > 0:  # Copies share a search by block.
                return np.einsum("ij,j->i", some, np.cos(np.arange(some.shape[1]))).argsort() + span.start
        if self.frame.axes is None or count < 64:
            return super().visiting_order(Q, span, threads)
        points = np.empty((count, AXES), np.float32)

        def project(part: slice) -> None:
            self.frame.project(
                self.framed_queries(Q[span.start + part.start : span.start + part.stop]), points[part]
            )

        run(project, spans(count, 1 + 2**17 // Q.shape[1]), threads)
        return partition(read_only(points), 8, threads)[0].order.astype(np.int64) + span.start

    def candidates(self, Q: np.ndarray, request: Request, capacity: int) -> Candidates:
        if self._threads == 1:
            return self.effort(Q, request, capacity)[-1]
        parts = run(
            lambda part: self.effort(Q, request, capacity, part)[-1], range(self._threads), self._threads
        )
        return united(parts)

    def on_threads(self, threads: int) -> Backend:
        """Each thread scans some of the panels."""
        threads = min(threads, len(self._rows.panels), int(self.cost * self.grain / _WORTH_A_THREAD))
        if threads < 2:
            return self
        twin = copy.copy(self)
        twin._threads = threads
        return twin

    def masked_cost(self, share: float) -> float:
        """Hidden rows pass the limits too, before they are dropped."""
        return self.cost + min(_HIDDEN_ROW_TIME * _USUAL_HITS / share, _HIDDEN_ROW_TIME * self.row_count)

    def close_rows(self, runs: int, length: int) -> np.ndarray:
        """Runs of row numbers, each about as close together as a group of queries would be."""
        firsts = (np.arange(runs) + 0.5) * (len(self._rows.order) - 4 * length) / runs
        places = firsts.astype(np.int64)[:, None] + 4 * np.arange(length)
        return self._rows.order[places.ravel()].astype(np.int64)

    def effort(
        self, Q: np.ndarray, request: Request, capacity: int, part: int = 0
    ) -> tuple[float, float, Candidates]:
        """How many rows an average query was tested against and had listed, and `candidates`."""
        cpu, count, gain = instructions.chosen(), len(Q), self.frame.gain
        if self.coding == BYTES and not cpu.takes_full_bytes:  # encoded on another machine
            cpu = instructions.available()["portable"]
        lanes = Lanes(self.coding, self.frame, -(-count // group_size(cpu)), group_size(cpu))
        mapped, slack = self.transformed(Q)
        k, radius, by_row = request.k, request.radius, request.by_row
        with np.errstate(over="ignore"):
            reach, slack = self.metric.reach_from(Q, radius) * gain, slack * gain
        stretch = self.metric.stretch * self.coding.stretch
        coded = self._rows
        if self._threads > 1:
            panels, boxes = (each[part :: self._threads].copy() for each in (coded.panels, coded.boxes))
            coded = coded._replace(panels=panels, boxes=boxes)
        if by_row and not len(coded.order):  # rows that are listed in order need no sorting
            coded = coded._replace(panels=np.sort(coded.panels, axis=0))
        capacity = min(capacity * _EXTRA_CAPACITY, self.row_count + 1)
        criteria = Criteria(*request.criteria(reach, stretch, slack))
        tested, found = self._shortlist(
            scanner(cpu, self.coding.kind), coded, lanes, mapped, criteria, capacity
        )
        entries, rows, offsets, overflowed = found
        listed, measure = offsets[-1], partial(self._measure, self.data, Q)

        def limit(distances: np.ndarray) -> np.ndarray:
            return (self.metric.reach_from(Q, distances) * gain + 2 * slack) * stretch

        if k and max(listed - 2 * k * count, 0) * (Q.shape[1] - _SHORT_ROW) > _WORTH_TWO_ROUNDS:
            measured = measure_likeliest_first(entries, rows[:listed], offsets, k, measure, limit)
        else:
            measured = measure(rows[:listed], offsets), rows[:listed], offsets
        scratch.give_back(entries)
        return tested / lanes.groups, listed / count, Candidates(*measured, overflowed)

    def _shortlist(
        self, scan: Compiled, coded: CodedRows, lanes: Lanes, Q: np.ndarray, criteria: Criteria, capacity: int
    ) -> tuple[int, Shortlist]:
        """Run the kernel `scan`, and return the rows that it tested and what it listed."""
        found = blank_shortlist(len(Q), len(Q) * capacity)
        state = lanes.blank_state(criteria.k, len(coded.panels))
        preview = lanes.preview(criteria.k, len(Q), self._row_cost)
        return scan(*map(tuple, (coded, lanes.queries(Q), criteria, state, preview, found))), found
