"""The scan's inner loop: a few rows against two vectors of queries, compared with their limits in registers.

Rows are plain codes. Queries are packed as [step, query], a step being the four or eight bytes of a row
that one instruction takes.
"""

from collections.abc import Iterable
from functools import cache

from numba import types

from nearkin.kernels.codes import CHUNK
from nearkin.kernels.gates import margin
from nearkin.kernels.instructions import Portable
from nearkin.kernels.jit import Compiled
from nearkin.kernels.simd import F32, I32, I64, Memory, Value, fold, join, routine

BYTES, WORDS, GRID = "bytes", "words", "grid"
BYTE_OFFSET = 64  # rows are unsigned, as the instructions require
CHUNK_STEPS = CHUNK // 4
ROWS, _VECTORS = 6, 2  # of a tile
LINE = 32  # pairs in one line of the log


def group_size(cpu: Portable) -> int:
    return _VECTORS * cpu.lanes


class _Tile:
    """Exact integer sums for ROWS rows from `row`, written to the log in the order [row, query]."""

    def __init__(self, cpu: Portable, codes: Memory, row: Value, packed: Memory, log: Memory, at: Value) -> None:
        self.cpu, self.codes, self.packed, self.log, self.at = cpu, codes, packed, log, at
        self.starts = [(row + r) * codes.shape[1] for r in range(ROWS)]
        self.steps = codes.shape[1]
        self.zero = row.like(0).to(I32).spread(cpu.lanes)

    def read(self, vector: int) -> Value:
        return self.log.load(self.at + vector * self.cpu.lanes, self.cpu.lanes)

    def _write(self, vectors: Iterable[Value]) -> None:
        for i, sums in enumerate(vectors):
            self.log.store(self.at + i * self.cpu.lanes, sums)

    def _products(self, add: Compiled, first: Value, stop: Value, sums: list[Value]) -> list[Value]:
        lanes = self.cpu.lanes

        def advance(step: Value, sums: list[Value]) -> list[Value]:
            queries = [self.packed.load((step * _VECTORS + v) * lanes, lanes) for v in range(_VECTORS)]
            pairs = [(self.codes.load(at + step).spread(lanes), q) for at in self.starts for q in queries]
            return [add(total, *pair) for total, pair in zip(sums, pairs, strict=True)]

        return fold(first, stop, 1, sums, advance)

    def bytes(self, corrections: Memory) -> None:
        cpu = self.cpu

        def chunk(first: Value) -> list[Value]:
            start = (first / CHUNK_STEPS) * group_size(cpu)
            sums = [cpu.start_bytes(corrections.load(start + v * cpu.lanes, cpu.lanes)) for v in range(_VECTORS)]
            stop = (first + CHUNK_STEPS).min(self.steps)
            return list(map(cpu.end_bytes, self._products(cpu.add_bytes, first, stop, sums * ROWS)))

        def add_chunk(first: Value, _: list[Value]) -> list[Value]:
            self._write(self.read(i) + sums for i, sums in enumerate(chunk(first)))
            return []

        self._write(chunk(self.steps.like(0)))
        fold(CHUNK_STEPS, self.steps, CHUNK_STEPS, [], add_chunk)

    def words(self, _: Memory) -> None:
        sums = [self.zero] * (ROWS * _VECTORS)
        self._write(self._products(self.cpu.add_words, self.steps.like(0), self.steps, sums))

    def grid(self, _: Memory) -> None:
        """Sums take 64-bit lanes here, so each vector of queries needs a pass of its own."""
        cpu, half = self.cpu, self.cpu.lanes // 2

        def one_vector(v: int) -> list[Value]:
            def advance(step: Value, sums: list[Value]) -> list[Value]:
                at = (step * _VECTORS + v) * cpu.lanes
                queries = [self.packed.load(at + h * half, half) for h in range(2)]
                pairs = [(self.codes.load(at + step).spread(half), q) for at in self.starts for q in queries]
                return [total + cpu.sum_gaps(*pair) for total, pair in zip(sums, pairs, strict=True)]

            sums = fold(0, self.steps, 1, [self.zero.view(I64)] * (2 * ROWS), advance)
            return [join(sums[2 * r : 2 * r + 2]).to(I32) for r in range(ROWS)]

        self._write(sums for row in zip(*map(one_vector, range(_VECTORS)), strict=True) for sums in row)


@cache
def tile_tester(cpu: Portable, coding: str) -> Compiled:
    """A routine that tests a tile, and logs from `line` on the sums and the hits of each LINE of pairs.

    It returns a bit for each line with a hit. It neither branches on hits nor lets them steer a store,
    either of which would keep the next tile waiting.
    """
    size, per_mask = group_size(cpu), LINE // cpu.lanes

    @routine(types.int64)
    def test_tile(
        codes: Memory,
        facts: Memory,
        row: Value,
        packed: Memory,
        corrections: Memory,
        gates: Memory,
        log: Memory,
        hits: Memory,
        line: Value,
    ) -> Value:
        tile = _Tile(cpu, codes, row, packed, log, line * LINE)
        getattr(tile, coding)(corrections)

        def negative(i: int) -> Value:
            r, v = divmod(i, _VECTORS)

            def gate(field: int) -> Value:
                return gates.load(field * size + v * cpu.lanes, cpu.lanes)

            return margin(coding == GRID, tile.read(i).to(F32), facts, row + r, gate).view(I32)

        busy = line.like(0)
        for first in range(0, ROWS * _VECTORS, per_mask):
            at = line + first // per_mask
            mask = cpu.signs([negative(i) for i in range(first, first + per_mask)]) * -1 - 1
            hits.store(at, mask)
            busy = busy | mask.differs(0).to(I64) << at
        return busy

    return test_tile


@cache
def offset_corrector(cpu: Portable) -> Compiled:
    """A routine that finds, for each chunk, the start of its sums that cancels the offset of the rows."""

    @routine()
    def correct_offsets(packed: Memory, corrections: Memory) -> None:
        zero = packed.size.like(0).to(I32).spread(cpu.lanes)
        offsets, steps = zero.like(BYTE_OFFSET * 0x01010101), packed.shape[0]

        def advance(step: Value, sums: list[Value]) -> list[Value]:
            queries = [packed.load((step * _VECTORS + v) * cpu.lanes, cpu.lanes) for v in range(_VECTORS)]
            return [cpu.add_bytes(total, offsets, q) for total, q in zip(sums, queries, strict=True)]

        def chunk(first: Value, _: list[Value]) -> list[Value]:
            sums = fold(
                first, (first + CHUNK_STEPS).min(steps), 1, [cpu.start_bytes(zero)] * _VECTORS, advance
            )
            corrections.store((first / CHUNK_STEPS) * group_size(cpu), (join(sums) * -1).view(I32))
            return []

        fold(0, steps, CHUNK_STEPS, [], chunk)

    return correct_offsets
