"""Walk the tree, nearest box first, and hand a *collector* the rows that are within a limit.

The walk knows nothing of what is done with the rows. A collector is a step,

    collect(results, state, start, hits, distances, limit) -> (state, taken, limit)

It is called for each chunk of a leaf that has a row within the limit. Bit i of `hits` marks such a row: its
number is `tree.order[start + i]`, and its filter distance is `distances[i]`. `results` and `state` are the
collector's own, and `state` goes from call to call. It returns how many of the rows it took, or STOP, and
a limit no larger than before. `nearest.py` collects neighbours, and `inside.py` counts and pairs.

Invariant: every row within the last limit reaches the collector, since a box is never farther from the query
than a row inside it. Distances here are in the tree's own precision and in units of distance ** power, so
they only filter. `widen` gives a limit that allows for their error, and a row near it must be measured again.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, kernel_for, step
from nearkin.kernels.compiler.simd import I32, Memory, Value, fold, routine
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.shortlist import NO_KEY, key_of, keys_of
from nearkin.kernels.tree.build import COPIES, FAN

CHUNK = 32  # rows of a leaf that are tested at once
STOP = -1  # in place of the number of rows taken, it ends the walk
LEVEL_SIZE = 16  # of the stack: a node's children in order, an end mark, the node, and the next child
_NODE, _NEXT = FAN + 1, FAN + 2
# Each stage of a sorting network, as the lane that every lane is compared with.
_NETWORK = [[lane ^ flip for lane in range(FAN)] for flip in (1, 3, 1, 7, 2, 1)]


class FlatTree(NamedTuple):
    """A kd-tree as flat arrays. Node 0 is the root, and a node's FAN children are its lanes."""

    columns: Array  # [column, place]: the rows, leaf after leaf
    order: Array  # [place]: the row number
    boxes: Array  # [node, column, low or high, lane]
    cuts: Array  # [node, lane]: a child has the places from its own cut to the next
    children: Array  # [node, lane]: a node, LEAF, or COPIES for a leaf of equal rows
    parents: Array  # [node]: its parent · FAN + its lane there
    extremes: Array  # the most that a filter distance loses to underflow, and the largest safe from overflow


class Cursor(NamedTuple):
    """A walk's scratch. The floats are in the tree's precision."""

    point: Array  # the query, from `round_query`
    distances: Array  # [CHUNK]
    stack: Array  # [the tree's depth, LEVEL_SIZE], int32


@step
def round_query(query: Array, point: Array, extremes: Array) -> float:
    """Round a query to the tree's precision, and return a bound on how far that moved it."""
    moved = 0.0
    for j in range(len(query)):
        point[j] = query[j] if abs(query[j]) < extremes[1] else math.copysign(extremes[1], query[j])
        moved += abs(query[j] - point[j])
    return moved


@step
def widen(distance: float, power: int, stretch: float, slack: float, extremes: Array) -> float:
    """The limit that keeps every row as near as this filter distance, given the errors of `Criteria`."""
    distance += extremes[0]
    if power == 2 and slack > 0:
        root = math.sqrt(distance) + slack
        limit = root * root * (stretch * stretch)
    else:
        limit = (distance + slack) * (stretch * stretch if power == 2 else stretch)
    return limit if limit < extremes[1] else math.inf


@step
def narrow(reach: float, power: int, stretch: float, slack: float, extremes: Array) -> float:
    """The filter distance up to which a row is surely within this reach. It is negative if there is none."""
    root = reach / (stretch * stretch) - slack  # one factor is for the rounding of the limit itself
    limit = (root * root if power == 2 else root) - extremes[0]
    return min(limit, extremes[1]) if root > 0 else -1.0


@step
def _always(results: Any, stop: int) -> bool:
    return True


def walker(norm: Norm, collect: Compiled, wants: Compiled = _always) -> Compiled:
    """A step that walks the tree for one query, with this collector.

    It passes over a child unless the collector `wants(results, stop)`, given where the child's places stop.
    """
    rank_boxes, test_rows = _box_ranker(norm), _leaf_tester(norm)

    @step
    def walk(
        tree: FlatTree,
        cursor: Cursor,
        limit: float,
        most_copies: int,
        home: int,
        near: int,
        results: Any,
        state: Any,
    ) -> tuple[Any, float, int, int]:
        """Return the last state and limit, the node of the first leaf, and the nodes and chunks tested.

        Of a leaf of equal rows, only the first `most_copies` are taken, or all if that is 0.

        The walk climbs from the node `home` until a child's key is within `near`, and starts there. Any
        start finds the same rows, and 0 is the root. The last query's home saves a slow descent.
        """
        columns, _, boxes, cuts, children, parents, _ = tree
        point, distances, stack = cursor
        rank_boxes(boxes, home, FAN, point, stack[0])
        while home and stack[0, 0] > near:
            home = parents[home] >> 3
            rank_boxes(boxes, home, FAN, point, stack[0])
        depth, tested, at_home = 0, 0, False
        while True:
            level = stack[depth]
            key, node = level[level[_NEXT]], level[_NODE]
            if key & -FAN > key_of(limit):
                if depth:
                    depth -= 1
                elif node:
                    rank_boxes(boxes, parents[node] >> 3, parents[node] & 7, point, level)
                    tested += 1
                else:
                    return state, limit, home, tested
                continue
            level[_NEXT] += 1
            lane = key & (FAN - 1)
            if not wants(results, cuts[node, lane + 1]):
                continue
            child = children[node, lane]
            if child >= 0:
                depth, tested = depth + 1, tested + 1
                rank_boxes(boxes, child, FAN, point, stack[depth])
                continue
            if not at_home:
                home, at_home = node, True
            start, end, so_far = np.int64(cuts[node, lane]), np.int64(cuts[node, lane + 1]), 0
            while start < end:
                rows = end - start if end - start < CHUNK else CHUNK
                if child == COPIES and 0 < most_copies < so_far + rows:  # row numbers ascend in a leaf
                    rows = most_copies - so_far
                    if not rows:
                        break
                hits = test_rows(columns, start, point, limit, distances) & (1 << rows) - 1
                tested += 1
                if hits:
                    state, taken, limit = collect(results, state, start, hits, distances, limit)
                    if taken < 0:
                        return state, limit, home, tested
                    so_far += taken
                elif child == COPIES:
                    break
                start += rows

    return walk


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
    def rank_boxes(boxes: Memory, node: Value, done: Value, point: Memory, level: Memory) -> None:
        """Fill a level of the stack with the node's children, nearest first, but for the lane `done`."""
        keys = _box_keys(norm, boxes, node, point)
        keys = keys.where(keys.like(list(range(FAN))).differs(done), NO_KEY)
        for partners in _NETWORK:
            other = keys.shuffle(partners)
            picks = [lane + FAN * (partner < lane) for lane, partner in enumerate(partners)]
            keys = keys.min(other).shuffle(picks, keys.max(other))
        level.store(0, keys)
        level.store(FAN, node.like(NO_KEY))
        level.store(_NODE, node)
        level.store(_NEXT, node.like(0))

    return rank_boxes


def _leaf_tester(norm: Norm) -> Compiled:
    @routine(np.int64)
    def test_rows(columns: Memory, start: Value, point: Memory, limit: Value, distances: Memory) -> Value:
        """Measure CHUNK rows, and set a bit for each that is within the limit."""

        def advance(column: Value, state: list[Value]) -> list[Value]:
            rows = columns.load(column * columns.shape[1] + start, CHUNK)
            return [norm.accumulate(state[0], rows, point.load(column).spread(CHUNK))]

        (found,) = fold(0, point.size, 1, [point.load(0).like(0.0).spread(CHUNK)], advance)
        distances.store(0, found)
        return (found <= limit).view(I32, signed=False)

    return test_rows


@cache
def home_finder(norm: Norm) -> Compiled:
    """A kernel that finds each query's *home*, the leaf that a greedy descent reaches.

    It packs the leaf's start above the query's number, so that sorting brings close queries together.
    """

    @routine(np.int64)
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
