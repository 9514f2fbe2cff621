"""Shortlist each query's k nearest rows in the tree, or all within its radius.

The limit is the k-th smallest filter distance so far, widened by the errors of `Criteria`.

A query starts from a guess at its limit, a margin above those of the last few, so that it lists fewer rows.
If its own limit turns out wider, it walks again without one. The margin settles where 1 in 23 do.
"""

import math
from functools import cache
from typing import NamedTuple

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for, step
from nearkin.kernels.compiler.simd import Memory, routine
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.shortlist import (
    NO_KEY,
    OVERFLOWED,
    Criteria,
    Shortlist,
    compact,
    fill_row_numbers,
    finish,
    key_of,
    keys_of,
    per_query,
    push_all,
    reset,
    tighten,
    value_above,
    visible_hits,
)
from nearkin.kernels.tree.walk import CHUNK, STOP, Cursor, FlatTree, round_query, walker, widen


class _Results(NamedTuple):
    """What the collector needs for one query. Its state is where the query's entries stop."""

    tree: FlatTree
    criteria: Criteria
    slack: float  # the query's, with its rounding
    skip: int
    entries: Array
    first: int  # of the query's entries
    top_k: Array
    keys: Array  # of one chunk


def _collector(power: int) -> Compiled:
    @step
    def collect(
        results: _Results, stop: int, start: int, hits: int, distances: Array, limit: float
    ) -> tuple[int, int, float]:
        tree, criteria, slack, skip, entries, first, top_k, keys = results
        if stop + CHUNK > len(entries):
            stop = compact(entries, first, stop, key_of(limit))
            if stop == OVERFLOWED or stop + CHUNK > len(entries):
                return OVERFLOWED, STOP, limit
        hits = visible_hits(hits, start, tree.order, criteria, skip)
        _store_keys(distances, keys)
        taken, kth = push_all(keys, hits, start, entries, stop, top_k, criteria.k)
        tighter = widen(value_above(kth), power, criteria.stretch, slack, tree.extremes)
        return stop + taken, taken, tighter if tighter < limit else limit

    return collect


@routine()
def _store_keys(distances: Memory, keys: Memory) -> None:
    keys.store(0, keys_of(distances.load(0, CHUNK)))


@cache
def shortlister(norm: Norm) -> Compiled:
    """A kernel that fills a `Shortlist`, and returns how many nodes and chunks it tested."""
    walk, power = walker(norm, _collector(norm.power)), norm.power

    @kernel_for(norm.name)
    def shortlist_in_tree(
        tree_fields: Fields,
        Q: Array,
        criteria_fields: Fields,
        shortlist_fields: Fields,
        floats: Array,
        stack: Array,
        top_k: Array,
        keys: Array,
    ) -> int:
        tree, criteria = FlatTree(*tree_fields), Criteria(*criteria_fields)
        entries, rows, offsets, overflowed = Shortlist(*shortlist_fields)
        cursor = Cursor(floats[CHUNK:], floats[:CHUNK], stack)
        k, stretch, extremes = criteria.k, criteria.stretch, tree.extremes
        query = tested = home = 0
        near, typical, margin, guesses = NO_KEY, 0.0, 2.0 / math.sqrt(k + 1), False
        while query < len(Q):
            slack = 2 * (per_query(criteria.slack, query) + round_query(Q[query], cursor.point, extremes))
            reach, skip = per_query(criteria.reach, query), per_query(criteria.skip, query)
            limit = widen(reach * reach if power == 2 else reach, power, stretch, slack, extremes)
            guess = typical * (1 + margin) if guesses else math.inf
            is_guess, first = guess < limit, offsets[query]
            reset(top_k, k)
            results = _Results(tree, criteria, slack, skip, entries, first, top_k, keys)
            stop, limit, home, steps = walk(
                tree, cursor, guess if is_guess else limit, k, home, near, results, first
            )
            tighter = widen(value_above(tighten(top_k, k)), power, stretch, slack, extremes)
            if is_guess and tighter > guess and stop != OVERFLOWED:
                guesses, margin = False, margin * 1.25
                continue
            tested += steps  # without failed guesses, which a trial's scattered queries make far more often
            if tighter < math.inf:
                typical = (typical + tighter) / 2 if typical else tighter
                guesses, margin = k > 0, margin * 0.99
            limit = tighter if tighter < limit else limit
            overflowed[query], near = stop == OVERFLOWED, key_of(limit / 16)
            # The limit of a radius search never falls, so all that it listed stays.
            offsets[query + 1] = (
                finish(entries, first, stop, key_of(limit), first) if k or stop == OVERFLOWED else stop
            )
            query += 1
        fill_row_numbers(entries, offsets[len(Q)], tree.order, rows)
        return tested

    return shortlist_in_tree
