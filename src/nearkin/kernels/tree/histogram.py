"""Sort the pairs of queries and rows into bins of distance, in a tree of float64 rows.

A box whose nearest and farthest corners share a bin is added unopened, which the walk cannot do.

Distances are summed column by column with nothing fused, as a formula does below `PARTS` columns, so there
they have its bits. Rounding keeps the order of every step, so no row lies outside its box's two distances.
"""

from functools import cache

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel, kernel_for, step
from nearkin.kernels.compiler.simd import Memory, Value, bit_count, fold, routine
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.tree.build import FAN
from nearkin.kernels.tree.masks import masked_sum, within
from nearkin.kernels.tree.walk import CHUNK, FlatTree


@routine(np.float64)
def _sum_of_weights(weights: Memory, start: Value, rows: Value) -> Value:
    return masked_sum(weights.load(start, CHUNK), rows)


@step
def _weight_of(rows: int, start: int, weights: Array) -> float:
    return _sum_of_weights(weights, start, rows) if len(weights) else np.float64(bit_count(rows))


@kernel
def weigh_nodes(tree_fields: Fields, by_row: Array, weights: Array, totals: Array) -> None:
    """Put the rows' weights in the order of the leaves, and sum each child's. Nodes follow their parents."""
    _, order, _, cuts, children, _, _ = FlatTree(*tree_fields)
    for place in range(len(order)):
        weights[place] = by_row[order[place]]
    for node in range(len(cuts) - 1, -1, -1):
        for lane in range(FAN):
            child, total = children[node, lane], 0.0
            for weight in totals[child] if child >= 0 else weights[cuts[node, lane] : cuts[node, lane + 1]]:
                total += weight
            totals[node, lane] = total


def _box_measurer(norm: Norm) -> Compiled:
    @routine()
    def measure_boxes(boxes: Memory, node: Value, point: Memory, bounds: Memory) -> None:
        """Store the distances to the nearest points of a node's boxes, and then those to the farthest."""

        def advance(column: Value, state: list[Value]) -> list[Value]:
            at, q = (node * point.size + column) * (2 * FAN), point.load(column).spread(FAN)
            low, high = boxes.load(at, FAN), boxes.load(at + FAN, FAN)
            terms = norm.term(q.min(high).max(low), q), norm.term(low, q).max(norm.term(high, q))
            return list(map(norm.combine, state, terms, strict=True))

        near, far = fold(0, point.size, 1, [point.load(0).like(0.0).spread(FAN)] * 2, advance)
        bounds.store(0, near)
        bounds.store(FAN, far)

    return measure_boxes


def _row_measurer(norm: Norm) -> Compiled:
    @routine()
    def measure_rows(columns: Memory, start: Value, point: Memory, distances: Memory) -> None:
        def advance(column: Value, state: list[Value]) -> list[Value]:
            rows = columns.load(column * columns.shape[1] + start, CHUNK)
            return [norm.combine(state[0], norm.term(rows, point.load(column).spread(CHUNK)))]

        distances.store(0, fold(0, point.size, 1, [point.load(0).like(0.0).spread(CHUNK)], advance)[0])

    return measure_rows


@cache
def pair_binner(norm: Norm) -> Compiled:
    """A kernel that adds each pair's weight to `sums`, at the first of the rising `limits` that covers it.

    The last sum is for the pairs beyond them all. A pair weighs its query's factor times its row's weight.
    `weights` are in the order of the leaves, or empty for ones, and `totals` has their sum for each child.
    """
    measure_boxes, measure_rows = _box_measurer(norm), _row_measurer(norm)

    @kernel_for(norm.name)
    def bin_pairs(
        tree_fields: Fields,
        Q: Array,
        factors: Array,
        limits: Array,
        weights: Array,
        totals: Array,
        floats: Array,
        stack: Array,
        sums: Array,
    ) -> None:
        columns, _, boxes, cuts, children, _, _ = FlatTree(*tree_fields)
        distances, bounds = floats[:CHUNK], floats[CHUNK:]
        for query in range(len(Q)):
            point, factor, top = Q[query], factors[query], 1
            stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, len(limits)  # a node, and its first and last bins
            while top:
                top -= 1
                node, low, high = stack[top, 0], stack[top, 1], stack[top, 2]
                measure_boxes(boxes, node, point, bounds)
                for lane in range(FAN):
                    start, stop = np.int64(cuts[node, lane]), np.int64(cuts[node, lane + 1])
                    first = last = low
                    for at in range(low, high):
                        first, last = (
                            first + (bounds[lane] > limits[at]),
                            last + (bounds[FAN + lane] > limits[at]),
                        )
                    if first == last or start == stop:
                        sums[first] += factor * totals[node, lane]
                    elif children[node, lane] >= 0:
                        stack[top, 0], stack[top, 1], stack[top, 2] = children[node, lane], first, last
                        top += 1
                    else:
                        for chunk in range(start, stop, CHUNK):
                            measure_rows(columns, chunk, point, distances)
                            left = (1 << (stop - chunk if stop - chunk < CHUNK else CHUNK)) - 1
                            for at in range(first, last):
                                inside = within(distances, limits[at]) & left
                                sums[at] += factor * _weight_of(inside, chunk, weights)
                                left ^= inside
                            sums[last] += factor * _weight_of(left, chunk, weights)

    return bin_pairs
