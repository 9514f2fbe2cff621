"""The scan back end, for rows that vary in many directions."""

import math
from functools import partial
from typing import Any

import numpy as np

from nearkin.kernels import instructions
from nearkin.kernels.codes import FACTS
from nearkin.kernels.gates import GATE_FIELDS, TERM_FIELDS
from nearkin.kernels.preview import bucket_tiles
from nearkin.kernels.regions import AXES, CORNERS, drift
from nearkin.kernels.scan import LOG_LENGTH, scanner
from nearkin.kernels.shortlist import POSITION, uppers_width
from nearkin.kernels.tile import CHUNK_STEPS, LINE, ROWS, group_size, is_direct
from nearkin.search.backend import Backend, Candidates, Request, blank_shortlist
from nearkin.search.block import copies_of_a_row
from nearkin.search.codings import BYTES, Coding, Floats
from nearkin.search.frame import Frame, row_lengths
from nearkin.search.metrics import Metric
from nearkin.search.partition import partition
from nearkin.search.recheck import measure_likeliest_first
from nearkin.search.regions import close_panels, plain_panels, sort_into_tiles
from nearkin.search.threads import read_only, row_spans, run, spans

_SHORT_ROW = 128  # columns, which take as long to measure as to rule out
_WORTH_A_STEP = 2**16  # cells that it may spare measuring
_ROOM = 3  # loose bounds let through several times k


class Scan(Backend):
    """Keeps the rows that it is given, and their integer codes as a filter."""

    name = "scan"

    def __init__(self, data: np.ndarray, metric: Metric, coding: Coding, frame: Frame, threads: int) -> None:
        self.data, self.metric, self.coding, self.frame = data, metric, coding, frame
        rows, width = len(data), len(frame.centre)
        row_bytes = coding.row_bytes(width)
        order = np.arange(rows if isinstance(coding, Floats) else 0, dtype=np.uint32)
        shared_facts = np.empty((0, FACTS), np.float32)

        def framed(span: slice) -> np.ndarray:
            return frame.apply(metric.mapped(data.take(order[span], axis=0) if len(order) else data[span]))

        if frame.axes is not None:
            points = np.empty((rows, AXES), np.float32)
            run(lambda span: frame.project(framed(span), points[span]), row_spans(data, 2**18), threads)
            order, panels, boxes = close_panels(points, row_bytes, threads)
        codes, facts = coding.encode_rows(data, frame, framed, threads)
        if frame.axes is None:
            panels = plain_panels(rows, row_bytes)
            boxes = np.zeros((len(panels), CORNERS, AXES), np.float32)  # which rule nothing out
            # Ordering pays where tiles are many and short, and narrow rows cannot spare the memory.
            if rows > 2**13 and width <= 256 and data[0].nbytes > 64 and not is_direct(coding.kind):
                order, shared_facts, panels = sort_into_tiles(codes, facts, panels, threads)

        self.row_count, self._order, self._panel_count = rows, order, len(panels)
        self._arrays = (codes, facts, shared_facts, order, panels, boxes, drift(width), coding.offset)
        self.cost = 800 + rows * (0.05 + width * coding.column_cost)
        # A block's queries should stay in the cache, yet outlast its Python, and not keep Ctrl-C waiting.
        size = max(1024 if width < 64 else 384, min(2e6 / self.cost, 2**18 / width))
        self.largest_block = max(16, int(min(size, 8e7 / self.cost)) // 32 * 32)

    def visiting_order(self, Q: Any, span: slice, threads: int) -> np.ndarray:
        """A group of queries skips a panel only if all of them can, so close queries go together."""
        count = span.stop - span.start
        if self.frame.axes is None and count > self.largest_block and type(Q) is np.ndarray:
            some = Q[span, :: Q.shape[1] // 16 + 1]
            if copies_of_a_row(some) > 0:  # equal queries are searched once if they share a block
                return np.einsum("ij,j->i", some, np.cos(np.arange(some.shape[1]))).argsort() + span.start
        if self.frame.axes is None or count < 64:
            return super().visiting_order(Q, span, threads)
        points = np.empty((count, AXES), np.float32)

        def project(part: slice) -> None:
            block = self.as_queries(Q[span.start + part.start : span.start + part.stop])
            self.frame.project(self.frame.apply(self._viewed(block)[0]), points[part])

        run(project, spans(count, 1 + 2**17 // Q.shape[1]), threads)
        return partition(read_only(points), 8, threads)[0].order.astype(np.int64) + span.start

    def candidates(self, Q: np.ndarray, request: Request, room: int) -> Candidates:
        return self.effort(Q, request, room)[-1]

    def close_rows(self, runs: int, length: int) -> np.ndarray:
        """Runs of row numbers, each about as close together as a group of queries would be."""
        firsts = (np.arange(runs) + 0.5) * (len(self._order) - 4 * length) / runs
        places = firsts.astype(np.int64)[:, None] + 4 * np.arange(length)
        return self._order[places.ravel()].astype(np.int64)

    def effort(self, Q: np.ndarray, request: Request, room: int) -> tuple[float, float, Candidates]:
        """How many rows an average query was tested against and had listed, and `candidates`."""
        cpu, count, gain = instructions.chosen(), len(Q), self.frame.gain
        if self.coding == BYTES and not cpu.takes_full_bytes:  # encoded on another machine
            cpu = instructions.available()["portable"]
        size = group_size(cpu)
        groups = -(-count // size)
        mapped, slack = self._viewed(Q)
        k, radius, row_groups, skip, by_row = request
        with np.errstate(over="ignore"):
            reach, slack = self.metric.reach(radius) * gain, slack * gain
        scratch = (
            np.empty((groups * size, uppers_width(k)), np.int32),
            np.empty((groups, size), np.int32),
            np.empty(groups * size, np.int64),
            np.empty((groups, size), np.int32),
            np.zeros((2, groups, self._panel_count), bool),
            np.empty((groups, TERM_FIELDS, size)),
            _aligned((groups, GATE_FIELDS, size), np.float32),
            _aligned((LOG_LENGTH, LINE), np.float32),
            np.empty(LOG_LENGTH, np.uint32),
        )
        entries, rows, offsets, missed = found = blank_shortlist(count, count * room * _ROOM)
        stretch = self.metric.stretch * self.coding.stretch
        terms = (k, reach, stretch, slack, row_groups, skip)
        queries = self._in_groups(mapped, groups, size)
        arrays = self._arrays
        if by_row and not len(self._order):  # its rows are then listed in order, and need no sorting
            arrays = (*arrays[:4], np.sort(arrays[4], axis=0), *arrays[5:])
        tested = scanner(cpu, self.coding.kind)(
            arrays, queries, terms, scratch, self._preview(k, size), found
        )
        listed, measure = offsets[-1], partial(self._measure, self.data, Q)

        def limit(distances: np.ndarray) -> np.ndarray:
            return (self.metric.reach(distances) * gain + 2 * slack) * stretch

        if k and max(listed - 2 * k * count, 0) * (Q.shape[1] - _SHORT_ROW) > _WORTH_A_STEP:
            lowers = (entries[:listed] & ~POSITION).view(np.float64)
            measured = measure_likeliest_first(lowers, rows[:listed], offsets, k, measure, limit)
        else:
            measured = measure(rows[:listed], offsets), rows[:listed], offsets
        return tested / groups, listed / count, Candidates(*measured, missed)

    def _preview(self, k: int, size: int) -> tuple[Any, ...]:
        """How many rows to preview, after how many to start skipping panels, and the room for it.

        The m-th row passes k / m of the limits, so it pays while that costs more than a second look.
        """
        rows = int(k * (16 + k / 50) / (0.2 + len(self.frame.centre) * self.coding.column_cost))
        return (
            rows if rows > 3 * k else 0,
            rows if self.frame.axes is None else 4 * k,
            _aligned((bucket_tiles(k), ROWS, size), np.float32),
            np.empty(ROWS, np.int32),
            np.empty(size, np.int32),
        )

    def _in_groups(self, Q: np.ndarray, groups: int, size: int) -> tuple[np.ndarray, ...]:
        """Each group's codes, facts, projections, lengths and room for corrections, a query to a lane."""
        framed = self.frame.apply(Q)
        steps, facts = self.coding.encode_queries(Q, self.frame, framed, groups * size)
        packed = _aligned((groups, steps.shape[1], size), steps.dtype)
        packed[:] = steps.reshape(groups, size, -1).transpose(0, 2, 1)
        points, lengths = np.zeros((groups * size, AXES), np.float32), np.zeros(groups * size, np.float32)
        if self.frame.axes is not None:
            self.frame.project(framed, points)
            points[len(Q) :], lengths[: len(Q)] = points[0], row_lengths(framed)
        return (
            packed,
            facts.reshape(groups, size, -1),
            points.reshape(groups, size, AXES).transpose(0, 2, 1).copy(),
            lengths,
            np.empty((groups, -(-packed.shape[1] // CHUNK_STEPS), size), np.int32),
        )


def _aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)
