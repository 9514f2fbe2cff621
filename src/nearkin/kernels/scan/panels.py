"""Scan panels of rows with integer codes, and list the rows that may be neighbours."""

from functools import cache

import numpy as np

from nearkin.kernels.compiler.instructions import Portable
from nearkin.kernels.compiler.jit import Array, Compiled, kernel_for
from nearkin.kernels.compiler.simd import lowest_bit
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.scan.gates import BOX_REACH, LENGTH, LIMIT, REACH, SLACK, bounder, gate_setter
from nearkin.kernels.scan.preview import previewer
from nearkin.kernels.scan.regions import panel_tests
from nearkin.kernels.scan.tile import BYTES, LINE, ROWS, group_size, is_direct, offset_corrector, tile_tester
from nearkin.kernels.shortlist import (
    MISSED,
    NO_KEY,
    each,
    finish,
    is_barred,
    key_of,
    make_room,
    name_rows,
    note_upper,
    reset,
    settle,
)

LOG_LENGTH = 60  # lines: whole tiles of any width, and one bit each in a word


@cache
def scanner(cpu: Portable, coding: str | Norm) -> Compiled:
    """A kernel that lists candidates, marks the queries that it had no room for, and returns
    how many rows it tested against a group of queries."""
    size, has_offsets, pair_of_bit = group_size(cpu), coding == BYTES, np.array(cpu.sign_order)
    test_tile, correct_offsets = tile_tester(cpu, coding), offset_corrector(cpu)
    bounds, set_gates = bounder(is_direct(coding)), gate_setter(is_direct(coding), size)
    in_reach, find_homes = panel_tests(size)
    preview = previewer(cpu, coding)
    rows_per_line, shift = LINE // size, size.bit_length() - 1

    @kernel_for(f"{cpu.name}_{getattr(coding, 'name', coding)}")
    def scan(
        rows: tuple[Array, Array, Array, Array, Array, Array, float, int, float],
        queries: tuple[Array, Array, Array, Array, Array],
        request: tuple[int, Array, float, Array, Array, Array],
        scratch: tuple[Array, Array, Array, Array, Array, Array, Array, Array, Array],
        preview_plan: tuple[int, int, Array, Array, Array],
        found: tuple[Array, Array, Array, Array],
    ) -> int:
        codes, facts, shared_facts, order, panels, boxes, drift, offset, usual = rows
        packed, query_facts, points, lengths, corrections = queries
        k, reach, stretch, slacks, groups, skip = request
        uppers, worst, stops, homes, visited, terms, gates, log, hits = scratch
        entries, numbers, offsets, missed = found
        skips = preview_plan[-1]
        count, group_count, tested = len(missed), len(packed), 0
        room, bars_rows = len(entries) // count, len(skip) > 1 or skip[0] >= 0
        for group in range(group_count):
            for lane in range(size):
                query = group * size + lane
                reset(uppers[query], k)
                terms[group, REACH, lane] = each(reach, query) if query < count else -1.0
                terms[group, SLACK, lane] = each(slacks, query) if query < count else 0.0
                terms[group, LENGTH, lane] = lengths[query]
                skips[lane] = each(skip, query) if query < count else -1
                worst[group, lane], stops[query] = NO_KEY, query * room if query < count else MISSED
            set_gates(gates[group], terms[group], worst[group], query_facts[group], stretch, drift, usual)
            find_homes(points[group], boxes, homes[group])
            if has_offsets:
                correct_offsets(packed[group], corrections[group], offset)
            if preview_plan[0]:
                own = (packed[group], query_facts[group], points[group], corrections[group])
                state = (homes[group], visited[0, group], terms[group], gates[group], worst[group])
                preview(rows, own, request, state, preview_plan)

        # Each query's home comes first, for a tight limit. Then each panel meets all groups while in cache.
        for turn in range(-size, len(panels)):
            for group in range(group_count):
                panel, gate = turn if turn >= 0 else homes[group, turn + size], gates[group]
                if visited[1, group, panel] or not in_reach(points[group], gate[BOX_REACH], boxes, panel):
                    continue
                visited[1, group, panel] = True
                row, end = panels[panel, 0], panels[panel, 1]
                tested += end - row
                while row < end:
                    first, busy, line = row, 0, 0
                    while row < end and line < LOG_LENGTH:
                        busy |= test_tile(
                            codes,
                            facts,
                            shared_facts,
                            order,
                            row,
                            packed[group],
                            corrections[group],
                            gate,
                            log,
                            hits,
                            line,
                        )
                        row, line = row + ROWS, line + ROWS // rows_per_line
                    if not busy:
                        continue
                    waiting = 0
                    while waiting or busy:
                        if not waiting:
                            line = lowest_bit(busy)
                            busy, waiting = busy & busy - 1, int(hits[line])
                        pair = pair_of_bit[lowest_bit(waiting)]
                        waiting &= waiting - 1
                        place, lane = first + line * rows_per_line + (pair >> shift), pair & size - 1
                        query = group * size + lane
                        stop = stops[query]
                        if stop == (query + 1) * room:
                            limit_key = key_of(terms[group, LIMIT, lane])
                            stop = stops[query] = make_room(entries, query * room, stop, limit_key)
                        if stop == MISSED:
                            terms[group, REACH, lane] = -1.0
                        elif place < end and not (
                            bars_rows and is_barred(place, order, groups, each(skip, query))
                        ):
                            lower, upper = bounds(
                                log[line, pair], facts[place], query_facts[group, lane], usual
                            )
                            entries[stop], stops[query] = key_of(lower) << 32 | place, stop + 1
                            worst[group, lane] = note_upper(uppers[query], k, key_of(upper))
                    set_gates(gate, terms[group], worst[group], query_facts[group], stretch, drift, usual)

        for group in range(group_count):
            for lane in range(size):
                worst[group, lane] = settle(uppers[group * size + lane], k)
            set_gates(gates[group], terms[group], worst[group], query_facts[group], stretch, drift, usual)
        for query in range(count):
            missed[query], limit = stops[query] == MISSED, terms[query // size, LIMIT, query % size]
            offsets[query + 1] = finish(entries, query * room, stops[query], key_of(limit), offsets[query])
        name_rows(entries, offsets[count], order, numbers)
        return tested

    return scan
