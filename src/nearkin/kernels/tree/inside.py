"""Find which rows of the tree lie within each query's radius, without their distances.

A row whose filter distance is within the `narrow` limit is surely inside, and one beyond the wide limit is
surely outside. Only the few between are *doubtful*, and have to be measured.
"""

from functools import cache
from typing import NamedTuple

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for, step
from nearkin.kernels.compiler.simd import bit_count, lowest_bit
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.shortlist import (
    OVERFLOWED,
    Criteria,
    Shortlist,
    fill_row_numbers,
    key_of,
    per_query,
    visible_hits,
)
from nearkin.kernels.tree.masks import within
from nearkin.kernels.tree.walk import CHUNK, STOP, Cursor, FlatTree, narrow, round_query, walker, widen


class _Results(NamedTuple):
    """What the collector needs for one query. Its state is where the entries stop, and the count."""

    order: Array
    criteria: Criteria
    skip: int
    inner: float  # the narrow limit
    lists: bool
    after: int  # Only rows at a later place count.
    entries: Array


@step
def _collect(
    results: _Results, state: tuple[int, int], start: int, hits: int, distances: Array, limit: float
) -> tuple[tuple[int, int], int, float]:
    (order, criteria, skip, inner, lists, after, entries), (stop, count) = results, state
    if stop + CHUNK > len(entries):
        return (OVERFLOWED, 0), STOP, limit
    if after >= start:
        hits &= -2 << (after - start if after - start < CHUNK else CHUNK)
    hits = visible_hits(hits, start, order, criteria, skip)
    doubtful = hits & ~within(distances, inner)
    listed = hits if lists else doubtful
    count += bit_count(hits ^ listed)
    while listed:
        bit = lowest_bit(listed)
        entries[stop] = (doubtful >> bit & 1) << 32 | start + bit
        stop, listed = stop + 1, listed & listed - 1
    return (stop, count), 0, limit


@step
def _wants(results: _Results, stop: int) -> bool:
    return stop > results.after


@cache
def inside_finder(norm: Norm) -> Compiled:
    """A kernel that fills a `Shortlist`, in which the key 1 marks a doubtful row.

    If `after` is empty it lists only those, and `counts` the others. Otherwise it lists all the rows whose
    places are above the query's own in `after`.
    """
    walk, power = walker(norm, _collect, _wants), norm.power

    @kernel_for(norm.name)
    def find_inside(
        tree_fields: Fields,
        Q: Array,
        criteria_fields: Fields,
        shortlist_fields: Fields,
        floats: Array,
        stack: Array,
        after: Array,
        counts: Array,
    ) -> None:
        tree, criteria = FlatTree(*tree_fields), Criteria(*criteria_fields)
        entries, rows, offsets, overflowed = Shortlist(*shortlist_fields)
        cursor, stretch, extremes = (
            Cursor(floats[CHUNK:], floats[:CHUNK], stack),
            criteria.stretch,
            tree.extremes,
        )
        home, lists = 0, len(after) > 0
        for query in range(len(Q)):
            slack = 2 * (per_query(criteria.slack, query) + round_query(Q[query], cursor.point, extremes))
            reach, skip = per_query(criteria.reach, query), per_query(criteria.skip, query)
            limit = widen(reach * reach if power == 2 else reach, power, stretch, slack, extremes)
            inner = narrow(reach, power, stretch, slack, extremes)
            results = _Results(
                tree.order, criteria, skip, inner, lists, after[query] if lists else -1, entries
            )
            state, _, home, _ = walk(
                tree, cursor, limit, 0, home, key_of(limit / 16), results, (offsets[query], 0)
            )
            stop, counts[query] = state
            overflowed[query] = stop == OVERFLOWED
            offsets[query + 1] = offsets[query] if stop == OVERFLOWED else stop
        fill_row_numbers(entries, offsets[len(Q)], tree.order, rows)

    return find_inside
