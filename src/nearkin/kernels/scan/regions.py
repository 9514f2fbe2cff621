"""Boxes around panels of rows, along a few leading axes, so that the scan can skip what is far away.

Clamping a row and projecting it on orthonormal axes bring no two rows farther apart. So if a panel's box is
beyond a query's limit, all of its rows are.
"""

import math

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, kernel
from nearkin.kernels.compiler.simd import F32, I32, Memory, Value, add_pairs, fold, join, routine
from nearkin.kernels.metrics.norms import dot_product

AXES = 8
LOW, HIGH = range(CORNERS := 2)
QUAD = 4  # columns that are projected at once


def projection_error(width: int) -> float:
    """A bound on what float32 adds to a projection, as a fraction of the row's length."""
    return (width + 32) * 2.0**-22


@kernel
def orthonormalise(axes: Array) -> None:
    """Gram–Schmidt, twice over. An axis that the second pass halves lay within the others, and becomes 0."""
    for axis in range(len(axes)):
        for least in (1e-140, 0.5):
            for other in range(axis):
                along = dot_product(axes[axis], axes[other])
                for j in range(axes.shape[1]):
                    axes[axis, j] -= along * axes[other, j]
            length = math.sqrt(dot_product(axes[axis], axes[axis]))
            for j in range(axes.shape[1]):
                axes[axis, j] *= 1 / length if length > least else 0.0


@kernel
def project(rows: Array, axes: Array, out: Array) -> None:
    """`axes` is (columns / QUAD, AXES, QUAD), padded as the rows are."""
    for i in range(len(rows)):
        _project(rows[i], axes, out[i])


@routine()
def _project(row: Memory, axes: Memory, out: Memory) -> None:
    lanes = AXES * QUAD

    def advance(first: Value, sums: list[Value]) -> list[Value]:
        quads = [row.load(first + at, QUAD).shuffle([*range(QUAD)] * AXES) for at in (0, QUAD)]
        return [
            axes.load(first * AXES + i * lanes, lanes).math("fmuladd", quad, total)
            for i, (quad, total) in enumerate(zip(quads, sums, strict=True))
        ]

    first, second = fold(0, row.size, 2 * QUAD, [row.size.like(0).to(F32).spread(lanes)] * 2, advance)
    out.store(0, add_pairs(add_pairs(first + second)))


@kernel
def bound_panels(points: Array, order: Array, panels: Array, boxes: Array) -> None:
    for panel in range(len(panels)):
        _bound(points, order[panels[panel, 0] : panels[panel, 1]], boxes[panel])


@routine()
def _bound(points: Memory, rows: Memory, box: Memory) -> None:
    def advance(i: Value, state: list[Value]) -> list[Value]:
        point = points.load(rows.size.like(rows.load(i)) * AXES, AXES)
        return [state[LOW].min(point), state[HIGH].max(point)]

    first = points.load(rows.size.like(rows.load(0)) * AXES, AXES)
    box.store(0, join(fold(1, rows.size, 1, [first] * CORNERS, advance)))


def _squared_gaps(points: Memory, lanes: int, boxes: Memory, panel: Value) -> Value:
    """From each query of a group, laid out as [axis, lane], to a panel's box."""
    total = panel.like(0).to(F32).spread(lanes)
    for axis in range(AXES):
        q, at = points.load(axis * lanes, lanes), panel * (CORNERS * AXES) + axis
        gap = q - q.max(boxes.load(at + LOW * AXES)).min(boxes.load(at + HIGH * AXES))
        total = total + gap * gap
    return total


def panel_tests(lanes: int) -> tuple[Compiled, Compiled]:
    @routine(np.bool_)
    def in_reach(points: Memory, reaches: Memory, boxes: Memory, panel: Value) -> Value:
        """Whether the panel is within any query's squared reach."""
        return (_squared_gaps(points, lanes, boxes, panel) <= reaches.load(0, lanes)).any()

    @routine()
    def find_homes(points: Memory, boxes: Memory, homes: Memory) -> None:
        """Find each query's *home*: the panel whose box is nearest."""

        def advance(panel: Value, state: list[Value]) -> list[Value]:
            gaps = _squared_gaps(points, lanes, boxes, panel)
            return [gaps.min(state[0]), state[1].like(panel).where(gaps < state[0], state[1])]

        zero = boxes.size.like(0).spread(lanes)
        homes.store(
            0, fold(0, boxes.shape[0], 1, [zero.to(F32).like(float("inf")), zero.to(I32)], advance)[1]
        )

    return in_reach, find_homes
