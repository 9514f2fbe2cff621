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
    PER_BASE,
    PER_ERROR,
    group_size,
    offset_corrector,
    tile_tester,
)

Array = np.ndarray

ROW_MULTIPLE = 12  # of every CPU's tile
LOG_LENGTH = 64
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
    half = 0.5 / q[SCALE]
    gates[FLOOR, lane] = ((limit + 2 * q[ERROR]) * limit * (1 + ROUNDING) - q[BASE]) * half
    gates[PER_BASE, lane] = -half
    gates[PER_ERROR, lane] = (limit + q[ERROR]) * (2 + 2 * ROUNDING) * half


@step
def _set_grid_gate(gates: Array, lane: int, limit: float, q: Array) -> None:
    gates[FLOOR, lane] = (limit + q[ERROR]) * (1 + ROUNDING)


@cache
def scanner(cpu: Portable, coding: str) -> Compiled:
    """A kernel that lists candidates by row number, and marks the queries that it had no room for."""
    test_tile, correct_offsets = tile_tester(cpu, coding), offset_corrector(cpu)
    bounds, set_gate = (
        (_grid_bounds, _set_grid_gate) if coding == GRID else (_scaled_bounds, _set_scaled_gate)
    )
    size, tile_rows, has_offsets = group_size(cpu), cpu.rows, coding == BYTES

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
        uppers, limits, stops, gates, log, marks = scratch
        count = len(missed)
        room = len(entries) // count
        for query in range(count):
            reset(uppers[query], k)
            limits[query] = (each(reach, query) + 2 * each(slacks, query)) * stretch
            stops[query] = query * room
        if has_offsets:
            for group in range(len(packed)):
                correct_offsets(packed[group], corrections[group])

        seen = 0
        for panel in range(len(panels)):
            start, end = panels[panel, 0], panels[panel, 1]
            for group in range(len(packed)):
                row = start
                while row < end:
                    live = 0  # a bit for each of 64 pairs whose query is still searching
                    for lane in range(size):
                        query = group * size + lane
                        if query < count and stops[query] != MISSED:
                            set_gate(gates, lane, limits[query], query_facts[query])
                            for bit in range(lane, 64, size):
                                live |= 1 << bit
                        else:
                            gates[FLOOR, lane], gates[PER_BASE, lane], gates[PER_ERROR, lane] = -np.inf, 0, 0

                    # Limits fall fast at first, so early runs are short.
                    until = row + 1 + (seen + row - start) // 4
                    until, logged = until if until < end else end, 0
                    while row < until and logged < LOG_LENGTH - 3:
                        logged = test_tile(
                            codes, facts, row, packed[group], corrections[group], gates, log, marks, logged
                        )
                        row += tile_rows

                    for line in range(logged):
                        hits = marks[line, 0] & live
                        while hits:
                            bit = np.uint64(lowest_bit(hits))
                            hits &= hits - 1
                            found = np.uint64(marks[line, 1]) + bit // np.uint64(size)
                            at = np.uint64(group * size) + bit % np.uint64(size)
                            stop, first = stops[at], np.int64(at) * room
                            if stop == first + room:
                                stop = stops[at] = make_room(entries, first, stop, key_of(limits[at]))
                            if stop == MISSED or np.int64(found) >= row_count:
                                continue
                            if is_barred(np.int64(found), groups, each(skip, np.int64(at))):
                                continue
                            lower, upper = bounds(log[line, bit], facts[found], query_facts[at])
                            entries[np.uint64(stop)] = key_of(lower if lower > 0 else 0) << 32 | np.int64(
                                found
                            )
                            stops[at] = stop + 1
                            note_upper(uppers[at], k, key_of(upper))

                    for query in range(
                        group * size, count if count < (group + 1) * size else (group + 1) * size
                    ):
                        tighter = (value_above(uppers[query, 0]) + 2 * each(slacks, query)) * stretch
                        limits[query] = tighter if tighter < limits[query] else limits[query]
            seen += end - start

        for query in range(count):
            missed[query] = stops[query] == MISSED
            offsets[query + 1] = finish(
                entries, query * room, stops[query], key_of(limits[query]), offsets[query]
            )

    return scan
