"""Scan a block of queries cell by cell, the nearest first. `cells.py` says why rows may be left out.

A *round* takes the queries of one home and the rows of one cell, and sorts both by position. A panel's box
starts at its first position, so each group of queries stops where its own reach ends. Limits carry over.
"""

from typing import Any, Self

import numpy as np

from nearkin.kernels.compiler.jit import Compiled
from nearkin.kernels.scan.bounds import LIMIT
from nearkin.kernels.scan.records import CodedRows
from nearkin.kernels.scan.regions import AXES, CORNERS, HIGH, LOW
from nearkin.kernels.scan.tile import ROWS
from nearkin.kernels.shortlist import Criteria, Shortlist, top_k_size
from nearkin.search.backends.base import blank_shortlist
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.cells import Cells, Centres
from nearkin.search.backends.scan.frame import row_lengths
from nearkin.search.backends.scan.lanes import Lanes
from nearkin.search.execution import scratch
from nearkin.search.execution.batches import initial_capacity, offsets_of
from nearkin.search.execution.copying import take_rows
from nearkin.search.execution.threads import even_spans, read_only, row_spans, run, spans

_PANEL_BYTES, _PANEL_TILES = 2**13, 12  # at least, so that fetching a group takes far less than testing it
_QUERY_BYTES, _ENTRIES = 2**19, 2**21  # of one call of the kernel, at most
_BLOCK = 2**22  # values or candidates of a block of queries, at most
_LEAST_QUERIES = 64  # For fewer, sorting the rows takes longer than scanning them all.
_UNDERFLOW = 1e-18


class CellScan(Scan):
    """A scan with cells, for one long batch."""

    _cells: Cells
    _places: np.ndarray  # of the rows in the scan's own order, by row number

    @classmethod
    def of(cls, scan: Scan, centres: Centres, threads: int) -> Self:
        twin = cls.restored(scan.data, scan.metric, scan.coding, scan.frame, scan.arrays)
        twin._cells = Cells(centres, scan.framed_rows, row_spans(scan.data, 2**18), threads)
        twin._places = np.arange(scan.row_count, dtype=np.uint32)
        twin._places[scan.arrays.order] = np.arange(len(scan.arrays.order))
        return twin

    def own_blocks(self, Q: Any, k: int, threads: int) -> list[np.ndarray]:
        """The queries of one home go together, since they share the sorting of the rows."""
        centres, largest = self._cells.centres, 1 + _BLOCK // max(Q.shape[1], initial_capacity(k))
        parts = spans(Q.shape[0], 1 + 2**17 // Q.shape[1])
        homes = np.concatenate(
            run(lambda part: centres.locate(self.framed_queries(Q[part]))[0], parts, threads)
        )
        groups = [np.flatnonzero(homes == home) for home in range(len(centres.points))]
        return [group[span] for group in groups for span in even_spans(len(group), 1, largest)]

    def _shortlist(
        self, scan: Compiled, coded: CodedRows, lanes: Lanes, Q: np.ndarray, criteria: Criteria, capacity: int
    ) -> tuple[int, Shortlist]:
        if len(Q) < _LEAST_QUERIES:
            return super()._shortlist(scan, coded, lanes, Q, criteria, capacity)
        rounds = _Rounds(scan, coded, self._places, self._cells, lanes)
        found = rounds.shortlist(Q, criteria, capacity, self._row_cost)
        return rounds.tested, found


class _Rounds:
    """Serves one block. `scan` is the kernel, and `places` gives each row's place in `coded`."""

    def __init__(
        self, scan: Compiled, coded: CodedRows, places: np.ndarray, cells: Cells, lanes: Lanes
    ) -> None:
        self._scan, self._coded, self._places, self._cells, self._lanes = scan, coded, places, cells, lanes
        self.tested = 0
        self._listed: list[tuple[np.ndarray, ...]] = []  # the query, the entry and the row of each pair

    def shortlist(self, Q: np.ndarray, criteria: Criteria, capacity: int, row_cost: float) -> Shortlist:
        """What one call of the kernel on all the rows would list."""
        lanes, centres, count = self._lanes, self._cells.centres, len(Q)
        framed = lanes.frame.apply(Q)
        (homes, along), self._lengths = centres.locate(framed), row_lengths(framed)
        self._steps, self._stats = lanes.coding.encode_queries(Q, lanes.frame, framed, count)
        self._criteria, self._capacity, self._row_cost = criteria, capacity, row_cost
        self._limits, self._overflowed = np.full(count, np.inf), np.zeros(count, bool)
        self._top_k = np.empty((count, top_k_size(criteria.k)), np.int32)
        self._at_once = max(lanes.size, min(_QUERY_BYTES // self._steps[0].nbytes, _ENTRIES // capacity))
        self._blank = blank_shortlist(0, min(count, self._at_once) * capacity)
        for home in np.unique(homes):
            queries = np.flatnonzero(homes == home)
            positions = np.ascontiguousarray((along[queries] / centres.gaps[home]).T)
            for cell in [home, *(cell for cell in centres.gaps[home].argsort() if cell != home)]:
                self._round(queries, positions[cell], home, cell)
        scratch.give_back(self._blank.entries)
        owners, entries, rows = map(np.concatenate, zip(*self._listed, strict=True))
        stays = np.flatnonzero(entries >> 32 <= (self._limits.view(np.int64) >> 32)[owners])
        stays = stays[owners[stays].astype(np.min_scalar_type(count)).argsort(kind="stable")]
        offsets = offsets_of(np.bincount(owners[stays], minlength=count))
        return Shortlist(entries[stays], rows[stays], offsets, self._overflowed)

    def _round(self, queries: np.ndarray, positions: np.ndarray, home: int, cell: int) -> None:
        """The home's own round must come first. It takes every query, to give each a `top_k`."""
        error = self._cells.centres.errors[home, cell]
        reaches = (
            positions + self._limits[queries] * (1 + error) + 2 * error * self._lengths[queries] + _UNDERFLOW
        )
        rows, row_positions = self._cells.rows_up_to(home, cell, reaches.max())
        chosen = np.flatnonzero(reaches >= row_positions[:1].min(initial=np.inf))
        chosen, coded = chosen[reaches[chosen].argsort()], self._coded_rows(rows, row_positions, error)
        for span in even_spans(len(chosen), 1, self._at_once, self._lanes.size):
            self._call(coded, queries[chosen[span]], positions[chosen[span]], is_first=cell == home)

    def _call(self, coded: CodedRows, queries: np.ndarray, positions: np.ndarray, *, is_first: bool) -> None:
        count, size, k = len(queries), self._lanes.size, self._criteria.k
        lanes = self._lanes._replace(groups=-(-count // size))
        filled = np.concatenate([queries, queries[:1].repeat(-count % size)])
        points = np.zeros((len(filled), AXES), np.float32)
        points[:count, 0] = positions
        state = lanes.blank_state(k, len(coded.panels))
        state = state if is_first else state._replace(top_k=self._top_k.take(filled, axis=0), resumes=True)
        entries, rows = (array[: count * self._capacity] for array in self._blank[:2])
        found = Shortlist(entries, rows, ends := np.zeros(count + 1, np.int64), np.empty(count, bool))
        steps, stats = (array.take(filled, axis=0) for array in (self._steps, self._stats))
        packed = lanes.packed(steps, stats, points, self._lengths[filled])
        preview = lanes.preview(k if is_first and len(coded.panels) else 0, count, self._row_cost)
        self.tested += self._scan(
            *map(tuple, (coded, packed, self._criteria.take(queries), state, preview, found))
        )
        self._limits[queries], counts = state.terms[:, LIMIT].ravel()[:count], ends[1:] - ends[:-1]
        lost = queries[found.overflowed]
        self._overflowed[lost], self._limits[lost] = True, -np.inf
        changed = np.arange(count) if is_first else np.flatnonzero(counts)
        self._top_k[queries[changed]] = state.top_k[changed]
        self._listed.append((queries.repeat(counts), entries[: ends[-1]].copy(), rows[: ends[-1]].copy()))

    def _coded_rows(self, rows: np.ndarray, positions: np.ndarray, error: float) -> CodedRows:
        """These rows alone, in panels whose boxes are open but for their least position."""
        whole, size = (
            self._coded,
            ROWS * max(_PANEL_TILES, _PANEL_BYTES // (ROWS * self._coded.codes[0].nbytes)),
        )
        places = np.concatenate([self._places[rows], np.arange(ROWS) + len(self._places)])
        starts = np.arange(0, len(rows), size)
        panels, boxes = (
            np.empty((len(starts), 2), np.int64),
            np.zeros((len(starts), CORNERS, AXES), np.float32),
        )
        panels[:, 0], panels[:, 1] = starts, (starts + size).clip(max=len(rows))
        boxes[:, LOW, 0], boxes[:, HIGH, 0] = positions[starts], np.inf
        return whole._replace(
            codes=read_only(take_rows(whole.codes, places)),
            stats=read_only(whole.stats.take(places, axis=0)),
            tile_stats=whole.tile_stats[:0],
            order=rows.astype(np.uint32),
            panels=panels,
            boxes=boxes,
            projection_error=float(error),
        )
