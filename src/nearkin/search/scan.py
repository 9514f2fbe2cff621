"""The scan back end, for rows that vary in many directions."""

import math
from typing import Any

import numpy as np

from nearkin.kernels import instructions
from nearkin.kernels.gates import GATE_FIELDS, TERM_FIELDS
from nearkin.kernels.regions import AXES, drift
from nearkin.kernels.scan import LOG_LENGTH, scanner
from nearkin.kernels.shortlist import uppers_width
from nearkin.kernels.tile import CHUNK_STEPS, LINE, ROWS, group_size
from nearkin.search.backend import Backend, Candidates, Request
from nearkin.search.coding import Coder
from nearkin.search.metrics import Metric
from nearkin.search.partition import partition
from nearkin.search.regions import close_panels, plain_panels
from nearkin.search.threads import read_only, row_spans, run, share

_ROOM = 4  # loose bounds let through several times k
_LARGEST_BLOCK = 384


class Scan(Backend):
    """Keeps the rows that it is given, and their integer codes as a filter."""

    name = "scan"

    def __init__(self, data: np.ndarray, metric: Metric, coder: Coder, threads: int) -> None:
        self.data, self.metric, self.coder = data, metric, coder
        rows, blocks = len(data), row_spans(data, 2**16)
        codes, facts = coder.blank(rows, rows + ROWS)
        if coder.axes is None:
            order, panels, boxes = plain_panels(rows, codes[0].nbytes)
        else:
            points = np.empty((rows, AXES), np.float32)
            run(lambda span: coder.project(coder.framed(metric.mapped(data[span])), points[span]), blocks, threads)
            order, panels, boxes = close_panels(points, codes[0].nbytes, threads)

        def encode(span: slice) -> None:
            block = data.take(order[span], axis=0) if len(order) else data[span]
            coder.encode(coder.framed(metric.mapped(block)), codes[span], facts[span], as_queries=False)

        run(encode, blocks, threads)
        self._order = order
        self._arrays = (codes.view(coder.step), facts, order, panels, boxes, drift(codes.shape[1]))
        self.cost = 500 + codes.nbytes / 150 + rows / 15
        self.largest_block = int(np.clip(2e10 / codes.nbytes // 32 * 32, 32, _LARGEST_BLOCK))

    def visiting_order(self, Q: Any, span: slice, threads: int) -> np.ndarray:
        """A group of queries skips a panel only if all of them can, so close queries go together."""
        count = span.stop - span.start
        if self.coder.axes is None or count < 64:
            return super().visiting_order(Q, span, threads)
        points = np.empty((count, AXES), np.float32)

        def project(part: slice) -> None:
            block = self.as_queries(Q[span.start + part.start : span.start + part.stop])
            self.coder.project(self.coder.framed(self._viewed(block)[0]), points[part])

        cells = 1 + 2**17 // Q.shape[1]
        run(project, share(count, threads, cells, cells), threads)
        return partition(read_only(points), 8, threads).order.astype(np.int64) + span.start

    def candidates(self, Q: np.ndarray, request: Request, room: int) -> Candidates:
        places, offsets, missed, _ = self._scan(Q, request, room)
        rows = self._order.take(places).astype(np.int64) if len(self._order) else places
        return Candidates(self._measure(self.data, Q, rows, offsets), rows, offsets, missed)

    def close_rows(self, runs: int, length: int) -> np.ndarray:
        """Runs of row numbers, each about as close together as a group of queries would be."""
        firsts = (np.arange(runs) + 0.5) * (len(self._order) - 4 * length) / runs
        return self._order[(firsts.astype(np.int64)[:, None] + 4 * np.arange(length)).ravel()].astype(np.int64)

    def effort(self, Q: np.ndarray, request: Request, room: int) -> tuple[float, float]:
        """The rows tested, and the candidates listed, for an average one of these queries."""
        places, _, missed, tested = self._scan(Q, request, room)
        groups = -(-len(Q) // group_size(instructions.chosen()))
        return tested / groups, len(places) / len(Q) + missed.mean() * len(self.data)

    def _scan(
        self, Q: np.ndarray, request: Request, room: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        cpu, coder, count = instructions.chosen(), self.coder, len(Q)
        size = group_size(cpu)
        groups = -(-count // size)
        mapped, slack = self._viewed(Q)
        k, radius, row_groups, skip = request
        with np.errstate(over="ignore"):
            reach, slack = self.metric.reach(radius) * coder.gain, slack * coder.gain
        scratch = (
            np.empty((groups * size, uppers_width(k)), np.int32),
            np.empty((groups, size), np.int32),
            np.empty(groups * size, np.int64),
            np.empty((groups, size), np.int32),
            np.zeros((len(self._arrays[3]), groups), bool),
            np.empty((groups, TERM_FIELDS, size)),
            _aligned((groups, GATE_FIELDS, size), np.float32),
            _aligned((LOG_LENGTH, LINE), np.int32),
            np.empty(LOG_LENGTH, np.uint32),
        )
        entries, offsets = np.empty(count * room * _ROOM, np.int64), np.zeros(count + 1, np.int64)
        missed, terms = np.empty(count, bool), (k, reach, self.metric.stretch, slack, row_groups, skip)
        queries = self._in_groups(coder.framed(mapped), groups, size)
        tested = scanner(cpu, coder.coding)(self._arrays, queries, terms, scratch, entries, offsets, missed)
        return entries[: offsets[-1]], offsets, missed, tested

    def _in_groups(self, Q: np.ndarray, groups: int, size: int) -> tuple[np.ndarray, ...]:
        """Each group's codes, facts, projections and space for corrections, with one query to a lane."""
        codes, facts = self.coder.blank(len(Q), groups * size)
        self.coder.encode(Q, codes, facts, as_queries=True)
        by_step = codes.view(self.coder.step).reshape(groups, size, -1).transpose(0, 2, 1)
        packed = _aligned(by_step.shape, self.coder.step)
        packed[:] = by_step
        points = np.zeros((groups * size, AXES), np.float32)
        if self.coder.axes is not None:
            self.coder.project(Q, points)
            points[len(Q) :] = points[0]
        return (
            packed,
            facts.reshape(groups, size, -1),
            points.reshape(groups, size, AXES).transpose(0, 2, 1).copy(),
            np.empty((groups, -(-packed.shape[1] // CHUNK_STEPS), size), np.int32),
        )


def _aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array that starts on a cache line."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)
