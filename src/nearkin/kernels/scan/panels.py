"""The scan's main loop: test each panel against each group of queries, and shortlist the rows that pass.

Tiles only log their sums and hits. The hits of a full log are then listed one by one, and the thresholds are
renewed. Until then a threshold is looser than it could be, which `bounds.py` allows.
"""

from functools import cache

import numpy as np

from nearkin.kernels.compiler.instructions import Portable
from nearkin.kernels.compiler.jit import Compiled, Fields, kernel_for
from nearkin.kernels.compiler.simd import lowest_bit
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.scan.bounds import BOX_REACH, LENGTH, LIMIT, REACH, SLACK, bounder, threshold_renewer
from nearkin.kernels.scan.preview import previewer
from nearkin.kernels.scan.records import CodedQueries, CodedRows, Preview, ScanState
from nearkin.kernels.scan.regions import panel_tests
from nearkin.kernels.scan.tile import (
    BYTES,
    LINE,
    ROWS,
    group_size,
    offset_corrector,
    sums_distances,
    tile_tester,
)
from nearkin.kernels.shortlist import (
    OVERFLOWED,
    Criteria,
    Shortlist,
    compact,
    fill_row_numbers,
    finish,
    is_excluded,
    key_of,
    per_query,
    push,
    reset,
    tighten,
)

LOG_LENGTH = 60  # lines: whole tiles of any width, and one bit each in a word


@cache
def scanner(cpu: Portable, coding: str | Norm) -> Compiled:
    """A kernel that fills a `Shortlist`, and returns the rows tested, summed over the groups of queries."""
    size, has_offsets, pair_of_bit = group_size(cpu), coding == BYTES, np.array(cpu.sign_order)
    test_tile, correct_offsets = tile_tester(cpu, coding), offset_corrector(cpu)
    bounds, renew = bounder(sums_distances(coding)), threshold_renewer(sums_distances(coding), size)
    in_reach, find_homes = panel_tests(size)
    preview = previewer(cpu, coding)
    rows_per_line, shift = LINE // size, size.bit_length() - 1

    @kernel_for(f"{cpu.name}_{getattr(coding, 'name', coding)}")
    def scan(
        row_fields: Fields,
        query_fields: Fields,
        criteria_fields: Fields,
        state_fields: Fields,
        preview_fields: Fields,
        shortlist_fields: Fields,
    ) -> int:
        rows, queries, criteria = (
            CodedRows(*row_fields),
            CodedQueries(*query_fields),
            Criteria(*criteria_fields),
        )
        state, plan = ScanState(*state_fields), Preview(*preview_fields)
        entries, numbers, offsets, overflowed = Shortlist(*shortlist_fields)
        k, skip, panels = criteria.k, criteria.skip, rows.panels
        terms, stops, visited = state.terms, state.stops, state.visited[1]
        count, group_count, tested = len(overflowed), len(queries.codes), 0
        capacity, excludes = len(entries) // count, len(skip) > 1 or skip[0] >= 0 or len(criteria.allowed) > 0
        for group in range(group_count):
            for lane in range(size):
                query = group * size + lane
                if not state.resumes:
                    reset(state.top_k[query], k)
                terms[group, REACH, lane] = per_query(criteria.reach, query) if query < count else -1.0
                terms[group, SLACK, lane] = per_query(criteria.slack, query) if query < count else 0.0
                terms[group, LENGTH, lane] = queries.lengths[query]
                plan.skips[lane] = per_query(skip, query) if query < count else -1
                state.kth[group, lane] = state.top_k[query, 0]
                stops[query] = query * capacity if query < count else OVERFLOWED
            renew(rows, queries, criteria, state, group)
            find_homes(queries.points[group], rows.boxes, state.homes[group])
            if has_offsets:
                correct_offsets(queries.codes[group], queries.corrections[group], rows.offset)
            if plan.rows:
                preview(rows, queries, criteria, state, plan, group)

        # Each query's home comes first, for a tight limit. Then each panel meets all groups while in cache.
        for turn in range(-size if len(panels) else 0, len(panels)):
            for group in range(group_count):
                panel, threshold = (
                    turn if turn >= 0 else state.homes[group, turn + size],
                    state.thresholds[group],
                )
                if visited[group, panel] or not in_reach(
                    queries.points[group], threshold[BOX_REACH], rows.boxes, panel
                ):
                    continue
                visited[group, panel] = True
                row, end = panels[panel, 0], panels[panel, 1]
                tested += end - row
                packed, corrections = queries.codes[group], queries.corrections[group]
                while row < end:
                    first, busy, line = row, 0, 0
                    while row < end and line < LOG_LENGTH:
                        busy |= test_tile(
                            rows.codes,
                            rows.stats,
                            rows.tile_stats,
                            rows.order,
                            row,
                            packed,
                            corrections,
                            threshold,
                            state.log,
                            state.hits,
                            line,
                        )
                        row, line = row + ROWS, line + ROWS // rows_per_line
                    if not busy:
                        continue
                    waiting = 0
                    while waiting or busy:
                        if not waiting:
                            line = lowest_bit(busy)
                            busy, waiting = busy & busy - 1, int(state.hits[line])
                        pair = pair_of_bit[lowest_bit(waiting)]
                        waiting &= waiting - 1
                        place, lane = first + line * rows_per_line + (pair >> shift), pair & size - 1
                        query = group * size + lane
                        stop = stops[query]
                        if stop == (query + 1) * capacity:
                            limit_key = key_of(terms[group, LIMIT, lane])
                            stop = stops[query] = compact(entries, query * capacity, stop, limit_key)
                        if stop == OVERFLOWED:
                            terms[group, REACH, lane] = -1.0
                        elif place < end and not (
                            excludes and is_excluded(place, rows.order, criteria, per_query(skip, query))
                        ):
                            lower, upper = bounds(
                                state.log[line, pair],
                                rows.stats[place],
                                queries.stats[group, lane],
                                rows.usual_length,
                            )
                            entries[stop], stops[query] = key_of(lower) << 32 | place, stop + 1
                            state.kth[group, lane] = push(state.top_k[query], k, key_of(upper))
                    renew(rows, queries, criteria, state, group)

        for group in range(group_count):
            for lane in range(size):
                state.kth[group, lane] = tighten(state.top_k[group * size + lane], k)
            renew(rows, queries, criteria, state, group)
        for query in range(count):
            overflowed[query], limit = stops[query] == OVERFLOWED, terms[query // size, LIMIT, query % size]
            offsets[query + 1] = finish(
                entries, query * capacity, stops[query], key_of(limit), offsets[query]
            )
        fill_row_numbers(entries, offsets[count], rows.order, numbers)
        return tested

    return scan
