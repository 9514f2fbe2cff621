"""Scan all rows with integer codes, and list those that may be neighbours.

By the triangle inequality a true distance is within the two rows' errors of the distance of their codes.
"""

from functools import cache

import numpy as np

from nearkin.kernels.codes import BASE, ERROR, EXCESS, ROUNDING, SCALE
from nearkin.kernels.instructions import Portable
from nearkin.kernels.jit import Compiled, kernel_for, step
from nearkin.kernels.shortlist import (
    MISSED,
    each,
    finish,
    is_barred,
    key_of,
    make_room,
    note_upper,
    reset,
    value_above,
)
from nearkin.kernels.simd import lowest_bit
from nearkin.kernels.tile import (
    BYTES,
    FLOOR,
    GRID,
    LINE,
    PER_BASE,
    PER_ERROR,
    ROWS,
    group_size,
    offset_corrector,
    tile_tester,
)

Array = np.ndarray

LOG_LENGTH = 60  # lines: whole tiles of any width, and one bit each in a word
_ROUNDING, _TWO = np.float32(2 * ROUNDING), np.float32(2)


@step
def _scaled_bounds(dot: float, x: Array, q: Array) -> tuple[float, float]:
    squares = x[BASE] + q[BASE] + x[ERROR] * x[ERROR] + q[ERROR] * q[ERROR]
    error = x[ERROR] + q[ERROR]
    gap, doubt = squares - _TWO * x[SCALE] * q[SCALE] * dot, _ROUNDING * (squares + error * error)
    # A root of a negative number is NaN, which the caller takes as 0.
    return np.sqrt(gap - doubt) - error, np.sqrt(abs(gap) + doubt) + error


@step
def _grid_bounds(gaps: float, x: Array, q: Array) -> tuple[float, float]:
    error = x[ERROR] + q[ERROR]
    return gaps - error, gaps + error + x[EXCESS] + q[EXCESS]


@step
def _set_scaled_gate(gates: Array, lane: int, limit: float, q: Array) -> None:
    half = -np.float64(gates[PER_BASE, lane])
    gates[FLOOR, lane] = ((limit + 2 * q[ERROR]) * limit * (1 + ROUNDING) - q[BASE]) * half
    gates[PER_ERROR, lane] = (limit + q[ERROR]) * (2 + 2 * ROUNDING) * half


@step
def _set_grid_gate(gates: Array, lane: int, limit: float, q: Array) -> None:
    gates[FLOOR, lane] = (limit + q[ERROR]) * (1 + ROUNDING)


@step
def _shut(gates: Array, lane: int) -> None:
    gates[FLOOR, lane], gates[PER_BASE, lane], gates[PER_ERROR, lane] = -np.inf, 0, 0


@cache
def scanner(cpu: Portable, coding: str) -> Compiled:
    """A kernel that lists candidates by row number, and marks the queries that it had no room for."""
    test_tile, correct_offsets = tile_tester(cpu, coding), offset_corrector(cpu)
    bounds, set_gate = (
        (_grid_bounds, _set_grid_gate) if coding == GRID else (_scaled_bounds, _set_scaled_gate)
    )
    size, has_offsets, pair_of_bit = group_size(cpu), coding == BYTES, np.array(cpu.sign_order)
    rows_per_line, run_rows = LINE // size, LOG_LENGTH * LINE // size

    @kernel_for(f"{cpu.name}_{coding}")
    def scan(
        rows: tuple[Array, Array, int, Array],
        queries: tuple[Array, Array, Array],
        request: tuple[int, Array, float, Array, Array, Array],
        scratch: tuple[Array, Array, Array, Array, Array, Array],
        entries: Array,
        offsets: Array,
        missed: Array,
    ) -> None:
        codes, facts, row_count, panels = rows
        packed, query_facts, corrections = queries
        k, reach, stretch, slacks, groups, skip = request
        uppers, limits, stops, gates, log, hits = scratch
        count = len(missed)
        room = len(entries) // count
        for query in range(len(stops)):
            group, lane = query // size, query % size
            if query < count:
                reset(uppers[query], k)
                limits[query], stops[query] = (each(reach, query) + 2 * each(slacks, query)) * stretch, query * room
                gates[group, PER_BASE, lane] = -0.5 / query_facts[query, SCALE]
                set_gate(gates[group], lane, limits[query], query_facts[query])
            else:
                stops[query] = MISSED
                _shut(gates[group], lane)
            if has_offsets and lane == 0:
                correct_offsets(packed[group], corrections[group])

        for panel in range(len(panels)):
            start, end = panels[panel, 0], panels[panel, 1]
            for group in range(len(packed)):
                gate, row = gates[group], start
                while row < end:
                    # Limits fall fast at first, so the first runs are short.
                    run_start, busy, line = row, 0, 0
                    run_end = row + (run_rows if panel or row - start >= 4 * run_rows else 1 + (row - start) // 4)
                    while row < run_end and row < end:
                        busy |= test_tile(codes, facts, row, packed[group], corrections[group], gate, log, hits, line)
                        row, line = row + ROWS, line + ROWS // rows_per_line

                    waiting = 0
                    while waiting or busy:
                        if not waiting:
                            line = lowest_bit(busy)
                            busy, waiting = busy & busy - 1, np.int64(hits[line])
                        pair = pair_of_bit[lowest_bit(waiting)]
                        waiting &= waiting - 1
                        found, lane = run_start + line * rows_per_line + pair // size, pair % size
                        query = group * size + lane
                        stop = stops[query]
                        if stop == (query + 1) * room:
                            stop = stops[query] = make_room(entries, query * room, stop, key_of(limits[query]))
                        if stop == MISSED:
                            _shut(gate, lane)
                        elif found < row_count and not is_barred(found, groups, each(skip, query)):
                            lower, upper = bounds(np.float32(log[line, pair]), facts[found], query_facts[query])
                            entries[stop], stops[query] = key_of(lower if lower > 0 else 0) << 32 | found, stop + 1
                            worst = value_above(note_upper(uppers[query], k, key_of(upper)))
                            limit = (worst + 2 * each(slacks, query)) * stretch
                            limits[query] = limit = limit if limit < limits[query] else limits[query]
                            set_gate(gate, lane, limit, query_facts[query])

        for query in range(count):
            missed[query] = stops[query] == MISSED
            offsets[query + 1] = finish(
                entries, query * room, stops[query], key_of(limits[query]), offsets[query]
            )

    return scan
