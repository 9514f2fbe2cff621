"""Walk the tree, nearest box first, and list the rows that may be neighbours.

Distances here are a filter, in the tree's own precision and in units of distance ** power. Each is within
a factor `stretch`, plus the query's `slack`, of the reference; `_limit` widens the k-th smallest by both.

A query starts from a guess at its limit, a margin above those of the last few, so that it lists fewer rows.
If its own limit turns out wider, it walks again without one. The margin settles where 1 in 23 do.
"""

import math
from functools import cache

import numpy as np
from numba import types

from nearkin.kernels.compiler.jit import Array, Compiled, kernel_for, step
from nearkin.kernels.compiler.simd import I32, Memory, Value, fold, lowest_bit, routine
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.shortlist import (
    MISSED,
    NO_KEY,
    each,
    finish,
    is_barred,
    key_of,
    keys_of,
    make_room,
    name_rows,
    note_all,
    reset,
    settle,
    value_above,
)
from nearkin.kernels.tree.build import COPIES, FAN

CHUNK = 32  # rows of a leaf that are tested at once
FRAME = 16  # a level of the walk: its children in order, an end mark, its node, and the next child
_NODE, _NEXT = FAN + 1, FAN + 2
# Each stage of a sorting network, as the lane that every lane is compared with.
_NETWORK = [[lane ^ flip for lane in range(FAN)] for flip in (1, 3, 1, 7, 2, 1)]


def _box_keys(norm: Norm, boxes: Memory, node: Value, point: Memory) -> Value:
    """The keys of the distances to a node's boxes, with each lane's number in the low bits."""

    def advance(column: Value, state: list[Value]) -> list[Value]:
        at, q = (node * point.size + column) * (2 * FAN), point.load(column).to(boxes.kind).spread(FAN)
        nearest = q.min(boxes.load(at + FAN, FAN)).max(boxes.load(at, FAN))
        return [norm.accumulate(state[0], nearest, q)]

    (distances,) = fold(0, point.size, 1, [node.like(0).to(boxes.kind).spread(FAN)], advance)
    return keys_of(distances) & -FAN | list(range(FAN))


def _box_ranker(norm: Norm) -> Compiled:
    @routine()
    def rank_boxes(boxes: Memory, node: Value, done: Value, point: Memory, frame: Memory) -> None:
        """Start a frame with the node's children, nearest first, but for the lane that is done."""
        keys = _box_keys(norm, boxes, node, point)
        keys = keys.where(keys.like(list(range(FAN))).differs(done), NO_KEY)
        for partners in _NETWORK:
            other = keys.shuffle(partners)
            picks = [lane + FAN * (partner < lane) for lane, partner in enumerate(partners)]
            keys = keys.min(other).shuffle(picks, keys.max(other))
        frame.store(0, keys)
        frame.store(FAN, node.like(NO_KEY))
        frame.store(_NODE, node)
        frame.store(_NEXT, node.like(0))

    return rank_boxes


def _leaf_tester(norm: Norm) -> Compiled:
    @routine(types.int64)
    def test_rows(columns: Memory, start: Value, point: Memory, limit: Value, distances: Memory) -> Value:
        """Measure CHUNK rows, and set a bit for each that is within the limit."""

        def advance(column: Value, state: list[Value]) -> list[Value]:
            rows = columns.load(column * columns.shape[1] + start, CHUNK)
            return [norm.accumulate(state[0], rows, point.load(column).spread(CHUNK))]

        (found,) = fold(0, point.size, 1, [point.load(0).like(0.0).spread(CHUNK)], advance)
        distances.store(0, found)
        return (found <= limit).view(I32, signed=False)

    return test_rows


@routine()
def _store_keys(distances: Memory, keys: Memory) -> None:
    keys.store(0, keys_of(distances.load(0, CHUNK)))


@step
def _limit(distance: float, power: int, stretch: float, slack: float, extremes: Array) -> float:
    """Widen a filter distance; `extremes` bound what the tree's precision loses to underflow and overflow."""
    distance += extremes[0]
    if power == 2 and slack > 0:
        root = math.sqrt(distance) + slack
        limit = root * root * (stretch * stretch)
    else:
        limit = (distance + slack) * (stretch * stretch if power == 2 else stretch)
    return limit if limit < extremes[1] else math.inf


@step
def _round(query: Array, point: Array, extremes: Array) -> float:
    """Round a query to the tree's precision, and return a bound on how far that moved it."""
    moved = 0.0
    for j in range(len(query)):
        point[j] = query[j] if abs(query[j]) < extremes[1] else math.copysign(extremes[1], query[j])
        moved += abs(query[j] - point[j])
    return moved


@step
def _allowed(within: int, start: int, order: Array, groups: Array, skip: int) -> int:
    allowed = within
    while within:
        bit = lowest_bit(within)
        allowed ^= is_barred(start + bit, order, groups, skip) << bit
        within &= within - 1
    return allowed


@cache
def home_finder(norm: Norm) -> Compiled:
    """A kernel that gives each query the position of its nearest leaf, above its own number."""

    @routine(types.int64)
    def nearest_lane(boxes: Memory, node: Value, point: Memory) -> Value:
        return _box_keys(norm, boxes, node, point).reduce(Value.min) & (FAN - 1)

    @kernel_for(norm.name)
    def find_homes(
        boxes: Array, cuts: Array, children: Array, Q: Array, first: int, descending: Array, homes: Array
    ) -> None:
        """All queries step down one level at a time, so that none waits for its own last step."""
        count = len(Q)  # `descending` holds a node above each query's number
        while count:
            for i in range(count):
                node, query = descending[i] >> 32, descending[i] & 0xFFFFFFFF
                descending[i] = (node * FAN + nearest_lane(boxes, node, Q[query])) << 32 | query
            count, before = 0, count
            for i in range(before):
                node, lane = divmod(descending[i] >> 32, FAN)
                query = descending[i] & 0xFFFFFFFF
                homes[query] = np.int64(cuts[node, lane]) << 32 | first + query
                if children[node, lane] >= 0:
                    descending[count] = np.int64(children[node, lane]) << 32 | query
                    count += 1

    return find_homes


@cache
def walker(norm: Norm) -> Compiled:
    """A kernel that lists candidates, marks the queries that it had no room for, and returns
    how many chunks and nodes it tested."""
    rank_boxes, test_rows, power = _box_ranker(norm), _leaf_tester(norm), norm.power

    @kernel_for(norm.name)
    def walk(
        tree: tuple[Array, Array, Array, Array, Array, Array, Array],
        Q: Array,
        request: tuple[int, Array, float, Array, Array, Array],
        scratch: tuple[Array, Array, Array, Array],
        found: tuple[Array, Array, Array, Array],
    ) -> int:
        columns, order, boxes, cuts, children, parents, extremes = tree
        k, reach, stretch, slacks, groups, skip = request
        frames, uppers, keys, floats = scratch
        entries, numbers, offsets, missed = found
        distances, point = floats[:CHUNK], floats[CHUNK:]
        tested = home = 0
        usual = NO_KEY
        query, typical, margin, guesses = 0, 0.0, 2.0 / math.sqrt(k + 1), False
        while query < len(Q):
            slack, barred = 2 * (each(slacks, query) + _round(Q[query], point, extremes)), each(skip, query)
            farthest = each(reach, query) * (each(reach, query) if power == 2 else 1.0)
            limit = _limit(farthest, power, stretch, slack, extremes)
            guess = typical * (1 + margin) if guesses else math.inf
            is_guess = guess < limit
            limit = guess if is_guess else limit
            first = stop = offsets[query]
            earlier = tested  # a trial's queries lie far apart, so its failed guesses say nothing
            reset(uppers, k)
            # Any node will do as a start. Going up from the last query's saves a slow descent.
            rank_boxes(boxes, home, FAN, point, frames[0])
            while home and frames[0, 0] > usual:
                home = parents[home] >> 3
                rank_boxes(boxes, home, FAN, point, frames[0])
            level, at_home = 0, False
            while stop != MISSED:
                frame = frames[level]
                key, node = frame[frame[_NEXT]], frame[_NODE]
                if key & -FAN > key_of(limit):
                    if level:
                        level -= 1
                    elif node:
                        rank_boxes(boxes, parents[node] >> 3, parents[node] & 7, point, frame)
                        tested += 1
                    else:
                        break
                    continue
                frame[_NEXT] += 1
                lane = key & (FAN - 1)
                child = children[node, lane]
                if child >= 0:
                    level, tested = level + 1, tested + 1
                    rank_boxes(boxes, child, FAN, point, frames[level])
                    continue
                if not at_home:
                    home, at_home = node, True
                start, end, before = np.int64(cuts[node, lane]), np.int64(cuts[node, lane + 1]), 0
                while start < end:
                    rows = end - start if end - start < CHUNK else CHUNK
                    if (
                        child == COPIES and 0 < k < before + rows
                    ):  # the lowest row numbers come first, and win
                        rows = k - before
                        if not rows:
                            break
                    within = test_rows(columns, start, point, limit, distances) & (1 << rows) - 1
                    tested += 1
                    if within:
                        if stop + CHUNK > len(entries):
                            stop = make_room(entries, first, stop, key_of(limit))
                            if stop == MISSED or stop + CHUNK > len(entries):
                                stop = MISSED
                                break
                        if barred >= 0:
                            within = _allowed(within, start, order, groups, barred)
                        _store_keys(distances, keys)
                        listed, worst = note_all(keys, within, start, entries, stop, uppers, k)
                        stop, before = stop + listed, before + listed
                        tighter = _limit(value_above(worst), power, stretch, slack, extremes)
                        limit = tighter if tighter < limit else limit
                    elif child == COPIES:
                        break
                    start += rows
            tighter = _limit(value_above(settle(uppers, k)), power, stretch, slack, extremes)
            if is_guess and tighter > guess and stop != MISSED:
                guesses, margin, tested = False, margin * 1.25, earlier
                continue
            if tighter < math.inf:
                typical = (typical + tighter) / 2 if typical else tighter
                guesses, margin = k > 0, margin * 0.99
            limit = tighter if tighter < limit else limit
            missed[query], usual = stop == MISSED, key_of(limit / 16)
            # The limit of a radius search never falls, so all that it listed stays.
            offsets[query + 1] = (
                finish(entries, first, stop, key_of(limit), first) if k or stop == MISSED else stop
            )
            query += 1
        name_rows(entries, offsets[len(Q)], order, numbers)
        return tested

    return walk
