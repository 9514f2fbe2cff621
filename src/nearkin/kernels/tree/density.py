"""Sum a smoothing kernel over the rows within each query's reach, in a tree of float64 rows.

Every walk starts at the root, so the order of a sum, and with it the last bit, depends on its query alone.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel_for, step
from nearkin.kernels.compiler.simd import F64, I64, Memory, Value, routine, when
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.metrics.trigonometry import sine
from nearkin.kernels.shortlist import NO_KEY
from nearkin.kernels.tree.masks import masked_sum
from nearkin.kernels.tree.walk import CHUNK, Cursor, FlatTree, walker

SHAPES = ("gaussian", "exponential", "tophat", "linear", "epanechnikov", "cosine")
GAUSSIAN, EXPONENTIAL, TOPHAT, LINEAR, EPANECHNIKOV, COSINE = range(len(SHAPES))

_LANES = CHUNK // 2  # The last chunk of a leaf is often less than half full.
_LN2 = 0.6931471803691238  # Its last 21 bits are 0, so its product with an exponent is exact.
_LN2_REMAINDER = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest whole number in the last bits.


class _Kernel(NamedTuple):
    shape: int
    bandwidth: float
    shift: float  # added to an exponent, so that the terms of a far query do not underflow
    weights: Array  # [place]


def _exp(x: Value) -> Value:
    """e to the x, which is clamped to [−700, 0], to a few units in the last place."""
    x = x.max(-700.0).min(0.0)
    rounded = x * math.log2(math.e) + _ROUNDER
    twos = rounded - _ROUNDER
    rest = twos.math("fmuladd", -_LN2_REMAINDER, twos.math("fmuladd", -_LN2, x))
    series = x.like(1 / math.factorial(12))
    for n in range(11, -1, -1):
        series = series.math("fmuladd", rest, 1 / math.factorial(n))
    return (series.view(I64) + (rounded.view(I64) << 52)).view(F64)


def _squared_arcs(squares: Value) -> Value:
    """The squared angles of chords of the unit sphere, from their squares.

    The series gains a factor of 26 with each term up to 0.153, which is the squared chord of an eighth of π.
    """

    def series(squares: Value) -> Value:
        total = squares.like(0.0)
        for n in range(11, 0, -1):
            total = total.math("fmuladd", squares, 2 / (n * n * math.comb(2 * n, n)))
        return total * squares

    def by_eighths() -> Value:
        part = squares.min(4.0)
        for _ in range(3):  # Each halves the angle.
            part = part / ((part.like(4.0) - part).math("sqrt") + 2.0)
        return series(part) * 64.0

    return when((squares > 0.153).any(), by_eighths, lambda: series(squares))


def _terms(power: int, shape: Value, bandwidth: Value, shift: Value, filtered: Value) -> Value:
    """The kernel at these filter distances."""
    inverse = bandwidth.like(1.0) / bandwidth

    def distance() -> Value:
        return filtered.math("sqrt") if power == 2 else filtered

    def decaying() -> Value:
        squares = filtered if power == 2 else filtered * filtered
        halved = inverse * inverse * 0.5
        return _exp(
            shift - when(shape.equals(GAUSSIAN), lambda: squares * halved, lambda: distance() * inverse)
        )

    def bounded() -> Value:
        left = (bandwidth - distance()) * inverse  # 1 − d/h, with all its digits near the edge
        parabola = left * (left.like(2.0) - left)
        plain = parabola.where(shape.equals(EPANECHNIKOV), left.where(shape.equals(LINEAR), 1.0))
        return when(shape.equals(COSINE), lambda: sine(left * (math.pi / 2)), lambda: plain).where(
            left > 0.0, 0.0
        )

    return when(shape <= EXPONENTIAL, decaying, bounded)


def _collector(power: int, on_globe: bool) -> Compiled:
    @routine(np.float64)
    def weighted_sum(
        shape: Value, bandwidth: Value, shift: Value, distances: Memory, weights: Memory, hits: Value
    ) -> Value:
        filtered = distances.load(0, _LANES)
        terms = _terms(power, shape, bandwidth, shift, _squared_arcs(filtered) if on_globe else filtered)
        return masked_sum(terms * weights.load(0, _LANES), hits)

    @step
    def collect(
        kernel: _Kernel, total: float, start: int, hits: int, distances: Array, limit: float
    ) -> tuple[float, int, float]:
        shape, bandwidth, shift, weights = kernel
        for first in range(0, CHUNK, _LANES):
            some = hits >> first & (1 << _LANES) - 1
            if some:
                total += weighted_sum(
                    shape, bandwidth, shift, distances[first:], weights[start + first :], some
                )
        return total, 0, limit

    return collect


@cache
def kernel_summer(norm: Norm, on_globe: bool) -> Compiled:
    """A kernel that fills `sums`. `weights` are in the order of the leaves, with CHUNK more at the end.

    If `on_globe`, the rows are unit vectors, the reaches are chords, and the kernel takes the angles.
    """
    walk, power = walker(norm, _collector(norm.power, on_globe)), norm.power

    @kernel_for("globe" if on_globe else norm.name)
    def sum_kernel(
        tree_fields: Fields,
        Q: Array,
        shape: int,
        bandwidth: float,
        weights: Array,
        reaches: Array,
        shifts: Array,
        distances: Array,
        stack: Array,
        sums: Array,
    ) -> None:
        tree = FlatTree(*tree_fields)
        for query in range(len(Q)):
            reach, kernel = reaches[query], _Kernel(shape, bandwidth, shifts[query], weights)
            limit, cursor = reach * reach if power == 2 else reach, Cursor(Q[query], distances, stack)
            sums[query] = walk(tree, cursor, limit, 0, 0, NO_KEY, kernel, 0.0)[0]

    return sum_kernel
