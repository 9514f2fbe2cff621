"""The scan's inner loop: a few rows against two vectors of queries, tested in registers: see `bounds.py`.

Rows are plain codes. Queries are packed as [step, query], a step being the four or eight bytes of a row
that one instruction takes. Where the coding is a `Norm`, there are no codes: the tile reads the rows.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from nearkin.kernels.compiler.instructions import Portable
from nearkin.kernels.compiler.jit import Compiled
from nearkin.kernels.compiler.simd import F32, I32, I64, Memory, Value, fold, join, routine, when
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.scan.bounds import margin
from nearkin.kernels.scan.codes import SEGMENT

BYTES, WORDS, GRID = "bytes", "words", "grid"
SEGMENT_STEPS = SEGMENT // 4
ROWS, _VECTORS = 6, 2  # of a tile
LINE = 32  # pairs in one line of the log


def group_size(cpu: Portable) -> int:
    return _VECTORS * cpu.lanes


def sums_distances(coding: str | Norm) -> bool:
    """Whether a tile's sums are distances, rather than dot products."""
    return coding not in (BYTES, WORDS)


class _Tile:
    """The sums of some rows with a group of queries, as vectors in the order [row, queries]."""

    def __init__(self, cpu: Portable, codes: Memory, rows: list[Value], packed: Memory) -> None:
        self.cpu, self.codes, self.packed, self.steps = cpu, codes, packed, codes.shape[1]
        self.starts = [self.steps * row for row in rows]
        self.zero = self.steps.like(0).to(I32).spread(cpu.lanes)

    def _sums(
        self, add: Compiled, span: tuple[Any, Value], sums: list[Value], offsets: Iterable[int], lanes: int
    ) -> list[Value]:
        """Add up a span of steps, for the vectors of queries at these offsets in the group."""

        def some_rows(first: int) -> list[Value]:
            starts = self.starts[first : first + self.cpu.rows_at_once]

            def advance(step: Value, sums: list[Value]) -> list[Value]:
                # Several short streams side by side are more than the hardware foresees.
                self.codes.prefetch(starts[0] + self.steps * ROWS + step * len(starts))
                queries = [self.packed.load(step * group_size(self.cpu) + at, lanes) for at in offsets]
                pairs = [(q.like(self.codes.load(at + step)), q) for at in starts for q in queries]
                return [add(total, *pair) for total, pair in zip(sums, pairs, strict=True)]

            return fold(*span, 1, sums * len(starts), advance)

        return [total for first in range(0, ROWS, self.cpu.rows_at_once) for total in some_rows(first)]

    def segment_of_bytes(self, first: Value, corrections: Memory) -> list[Value]:
        cpu, offsets = self.cpu, (0, self.cpu.lanes)
        start = (first / SEGMENT_STEPS) * group_size(cpu)
        sums = [cpu.start_bytes(corrections.load(start + at, cpu.lanes)) for at in offsets]
        span = (first, (first + SEGMENT_STEPS).min(self.steps))
        return list(map(cpu.end_bytes, self._sums(cpu.add_bytes, span, sums, offsets, cpu.lanes)))

    def words(self) -> list[Value]:
        lanes = self.cpu.lanes
        return self._sums(self.cpu.add_words, (0, self.steps), [self.zero] * _VECTORS, (0, lanes), lanes)

    def grid(self) -> list[Value]:
        cpu, half = self.cpu, self.cpu.lanes // 2

        def one_vector(at: int) -> list[Value]:
            sums = self._sums(cpu.add_gaps, (0, self.steps), [self.zero.view(I64)] * 2, (at, at + half), half)
            return [cpu.end_gaps(join(sums[2 * r : 2 * r + 2])) for r in range(ROWS)]

        return self._vector_by_vector(one_vector)

    def floats(self, norm: Norm) -> list[Value]:
        def some_vectors(*offsets: int) -> list[Value]:
            zeros = [self.zero.to(self.packed.kind)] * len(offsets)
            sums = self._sums(norm.accumulate, (0, self.steps), zeros, offsets, self.cpu.lanes)
            return [total.to(F32).math("sqrt") if norm.power == 2 else total for total in sums]

        return (
            some_vectors(0, self.cpu.lanes)
            if self.packed.kind == F32
            else self._vector_by_vector(some_vectors)
        )

    def _vector_by_vector(self, one_vector: Compiled) -> list[Value]:
        """Sums in 64-bit lanes fill twice the registers, so each vector of queries has a pass of its own."""
        return [sums for row in zip(one_vector(0), one_vector(self.cpu.lanes), strict=True) for sums in row]


def tile_sums(
    cpu: Portable,
    coding: str | Norm,
    codes: Memory,
    order: Memory,
    row: Value,
    packed: Memory,
    corrections: Memory,
) -> list[Value]:
    """The sums of the tile that starts at this row."""
    rows = [row + r for r in range(ROWS)]
    if isinstance(coding, Norm):
        for at in rows:  # these rows lie anywhere
            ahead = codes.shape[1] * order.load((at + 3 * ROWS).min(order.size - 1))
            codes.prefetch(ahead)
            codes.prefetch(ahead + codes.shape[1].min(128 // codes.itemsize) - 1)
        return _Tile(cpu, codes, [order.load(at.min(order.size - 1)) for at in rows], packed).floats(coding)
    tile = _Tile(cpu, codes, rows, packed)
    return _all_segments(tile, corrections) if coding == BYTES else getattr(tile, coding)()


@cache
def tile_tester(cpu: Portable, coding: str | Norm) -> Compiled:
    """A routine that tests a tile, and logs from `line` on the sums and the hits of each LINE of pairs.

    It returns a bit for each line with a hit. It neither branches on hits nor lets them steer a store,
    either of which would keep the next tile waiting. But where a tile's rows have `tile_stats`, one cheap
    test of their largest sums rules most tiles out first.
    """
    size, lanes, per_line = group_size(cpu), cpu.lanes, LINE // cpu.lanes

    @routine(np.int64)
    def test_tile(
        codes: Memory,
        stats: Memory,
        tile_stats: Memory,
        order: Memory,
        row: Value,
        packed: Memory,
        corrections: Memory,
        thresholds: Memory,
        log: Memory,
        hits: Memory,
        line: Value,
    ) -> Value:
        sums = tile_sums(cpu, coding, codes, order, row, packed, corrections)

        def outside(total: Value, vector: int, stats: Memory, row: Value) -> Value:
            def threshold(field: int) -> Value:
                return thresholds.load(field * size + vector * lanes, lanes)

            return margin(sums_distances(coding), total, stats, row, threshold).view(I32)

        def test_pairs(i: int) -> Value:
            log.store(line * LINE + i * lanes, total := sums[i].to(F32))
            return outside(total, i % _VECTORS, stats, row + i // _VECTORS)

        def test_rows() -> Value:
            busy = line.like(0)
            for first in range(0, len(sums), per_line):
                mask = cpu.signs([test_pairs(i) for i in range(first, first + per_line)]) * -1 - 1
                hits.store(at := line + first // per_line, mask)
                busy = busy | mask.differs(0).to(I64) << at
            return busy

        def test_together() -> Value:
            largest = [_largest(sums[v::_VECTORS]).max(0).to(F32) for v in range(_VECTORS)]
            first, second = (outside(total, v, tile_stats, row / ROWS) for v, total in enumerate(largest))
            return ((first & second) > -1).any()

        if sums_distances(coding):
            return test_rows()
        shares = tile_stats.size > 0
        return when(when(shares, test_together, lambda: shares.like(1)), test_rows, lambda: line.like(0))

    return test_tile


def _largest(values: list[Value]) -> Value:
    half = len(values) // 2
    return _largest(values[:half]).max(_largest(values[half:])) if half else values[0]


def _all_segments(tile: _Tile, corrections: Memory) -> list[Value]:
    def add_segment(first: Value, totals: list[Value]) -> list[Value]:
        return [
            total + more
            for total, more in zip(totals, tile.segment_of_bytes(first, corrections), strict=True)
        ]

    return fold(
        SEGMENT_STEPS,
        tile.steps,
        SEGMENT_STEPS,
        tile.segment_of_bytes(tile.steps.like(0), corrections),
        add_segment,
    )


@cache
def offset_corrector(cpu: Portable) -> Compiled:
    """A routine that finds, for each segment, the start of its sums that cancels the offset of the rows."""

    @routine()
    def correct_offsets(packed: Memory, corrections: Memory, offset: Value) -> None:
        zero = packed.size.like(0).to(I32).spread(cpu.lanes)
        offsets, steps = zero.like(offset * 0x01010101), packed.shape[0]

        def advance(step: Value, sums: list[Value]) -> list[Value]:
            queries = [packed.load((step * _VECTORS + v) * cpu.lanes, cpu.lanes) for v in range(_VECTORS)]
            return [cpu.add_bytes(total, offsets, q) for total, q in zip(sums, queries, strict=True)]

        def segment(first: Value, _: list[Value]) -> list[Value]:
            sums = fold(
                first, (first + SEGMENT_STEPS).min(steps), 1, [cpu.start_bytes(zero)] * _VECTORS, advance
            )
            corrections.store((first / SEGMENT_STEPS) * group_size(cpu), (join(sums) * -1).view(I32))
            return []

        fold(0, steps, SEGMENT_STEPS, [], segment)

    return correct_offsets
