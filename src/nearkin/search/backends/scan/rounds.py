"""Scan a block of queries cell by cell, the nearest first. `cells.py` says why rows may be left out.

A *round* takes the queries of one home and the rows of one cell, and sorts both by position. A panel's box
starts at its first position, so each group of queries stops where its own reach ends. Limits carry over.
"""

from typing import Any, Self

import numpy as np

from nearkin.kernels.compiler.jit import Compiled
from nearkin.kernels.scan.bounds import LIMIT, UNDERFLOW
from nearkin.kernels.scan.records import CodedRows
from nearkin.kernels.scan.regions import AXES, CORNERS, HIGH, LOW
from nearkin.kernels.scan.tile import ROWS
from nearkin.kernels.shortlist import Criteria, Shortlist, top_k_size
from nearkin.search.backends.base import blank_shortlist
from nearkin.search.backends.partition import inverse
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.cells import Cells, Centres, order_of
from nearkin.search.backends.scan.frame import row_lengths
from nearkin.search.backends.scan.lanes import Lanes
from nearkin.search.execution import scratch
from nearkin.search.execution.batches import initial_capacity, offsets_of
from nearkin.search.execution.copying import take_rows
from nearkin.search.execution.threads import even_spans, read_only, row_spans, run, spans

_PANEL_BYTES, _PANEL_TILES = 2**13, 6  # at least, so that fetching a group takes far less than testing it
_QUERY_BYTES, _ENTRIES = 2**19, 2**21  # of one call of the kernel, at most
_BLOCK = 2**22  # values or candidates of a block of queries, at most
_LEAST_QUERIES = 64  # For fewer, sorting the rows takes longer than scanning them all.


class CellScan(Scan):
    """A scan with cells, for one long batch."""

    _cells: Cells
    _places: np.ndarray  # of the rows in the scan's own order, by row number

    @classmethod
    def of(cls, scan: Scan, centres: Centres, threads: int) -> Self:
        twin = cls.restored(scan.data, scan.metric, scan.coding, scan.frame, scan.arrays)
        twin.data = scan.data  # by which a search of the rows themselves is known
        twin._cells = Cells(centres, scan.framed_rows, row_spans(scan.data, 2**18), threads)
        order = scan.arrays.order
        twin._places = inverse(order) if len(order) else np.arange(scan.row_count, dtype=np.uint32)
        return twin

    def own_blocks(self, Q: Any, k: int, threads: int) -> list[np.ndarray]:
        """The queries of one home go together, since they share the sorting of the rows."""
        cells, largest = self._cells, 1 + _BLOCK // max(Q.shape[1], initial_capacity(k))

        def locate(part: slice) -> np.ndarray:
            return cells.centres.locate(self.framed_queries(Q[part]))[0]

        parts = spans(Q.shape[0], 1 + 2**17 // Q.shape[1])
        homes = cells.of_rows if Q is self.data else np.concatenate(run(locate, parts, threads))
        groups = [np.flatnonzero(homes == home) for home in range(len(cells.centres.points))]
        return [group[span] for group in groups for span in even_spans(len(group), 1, largest)]

    def _shortlist(
        self, scan: Compiled, coded: CodedRows, lanes: Lanes, Q: np.ndarray, criteria: Criteria, capacity: int
    ) -> tuple[int, Shortlist]:
        if len(Q) < _LEAST_QUERIES:
            return super()._shortlist(scan, coded, lanes, Q, criteria, capacity)
        rounds = _Rounds(self, scan, lanes, Q, criteria, capacity)
        found = rounds.shortlist()
        return rounds.tested, found


class _Rounds:
    """Serves one block of queries, with the kernel `scan`."""

    def __init__(
        self, owner: CellScan, scan: Compiled, lanes: Lanes, Q: np.ndarray, criteria: Criteria, capacity: int
    ) -> None:
        self._owner, self._scan, self._lanes = owner, scan, lanes
        self._criteria, self._capacity, self._centres = criteria, capacity, owner._cells.centres
        framed, count = lanes.frame.apply(Q), len(Q)
        (self._homes, self._along), self._lengths = self._centres.locate(framed), row_lengths(framed)
        self._steps, self._stats = lanes.coding.encode_queries(Q, lanes.frame, framed, count)
        self._limits, self._overflowed = np.full(count, np.inf), np.zeros(count, bool)
        self._top_k = np.empty((count, top_k_size(criteria.k)), np.int32)
        self._at_once = max(lanes.size, min(_QUERY_BYTES // self._steps[0].nbytes, _ENTRIES // capacity))
        self._blank = blank_shortlist(0, min(count, self._at_once) * capacity)
        self._listed: list[tuple[np.ndarray, ...]] = []  # the query, the entry and the row of each pair
        self.tested = 0

    def shortlist(self) -> Shortlist:
        """What one call of the kernel on all the rows would list."""
        gaps, count = self._centres.gaps, len(self._homes)
        for home in np.unique(self._homes):
            queries = np.flatnonzero(self._homes == home)
            positions = np.ascontiguousarray((self._along[queries] / gaps[home]).T)
            for cell in [home, *(cell for cell in gaps[home].argsort() if cell != home)]:
                self._round(queries, positions[cell], home, cell)
        scratch.give_back(self._blank.entries)
        owners, entries, rows = map(np.concatenate, zip(*self._listed, strict=True))
        stays = np.flatnonzero(entries >> 32 <= (self._limits.view(np.int64) >> 32)[owners])
        stays = stays[owners[stays].astype(np.min_scalar_type(count)).argsort(kind="stable")]
        offsets = offsets_of(np.bincount(owners[stays], minlength=count))
        return Shortlist(entries[stays], rows[stays], offsets, self._overflowed)

    def _round(self, queries: np.ndarray, positions: np.ndarray, home: int, cell: int) -> None:
        """The home's own round must come first. It takes every query, to give each a `top_k`."""
        error = self._centres.errors[home, cell]
        reaches = (
            positions + self._limits[queries] * (1 + error) + 2 * error * self._lengths[queries] + UNDERFLOW
        )
        rows, row_positions = self._owner._cells.rows_up_to(home, cell, reaches.max())
        chosen = np.flatnonzero(reaches >= row_positions[:1].min(initial=np.inf))
        chosen, coded = chosen[order_of(reaches[chosen])], self._coded_rows(rows, row_positions, error)
        for span in even_spans(len(chosen), 1, self._at_once, self._lanes.size):
            some = chosen[span]
            near = coded.boxes[:, LOW, 0].searchsorted(reaches[some].max(), "right")
            in_reach = coded._replace(panels=coded.panels[:near], boxes=coded.boxes[:near])
            self._call(in_reach, queries[some], positions[some], is_first=cell == home)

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
        preview = lanes.preview(k if is_first and len(coded.panels) else 0, count, self._owner._row_cost)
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
        whole = self._owner._rows
        size = ROWS * max(_PANEL_TILES, _PANEL_BYTES // (ROWS * whole.codes[0].nbytes))
        places = np.concatenate([self._owner._places[rows], np.arange(ROWS) + self._owner.row_count])
        starts = np.arange(0, len(rows), size)
        panels = np.column_stack([starts, np.minimum(starts + size, len(rows))])
        boxes = np.zeros((len(starts), CORNERS, AXES), np.float32)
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
