"""Round rows to small integers, and keep with each row a bound on what the rounding lost.

Rows are first centred and multiplied by `gain`, a power of two; all stats are in those units. `bounds.py`
says how the stats bound a distance.
"""

import math
from operator import add
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel
from nearkin.kernels.compiler.simd import F32, F64, I32, Memory, Value, fold, in_windows, join, routine
from nearkin.kernels.metrics.norms import over_columns

LANES = 8
SUMS = 6  # that encoding keeps for each row
MIXED = 64  # columns that are mixed together
SEGMENT = 128  # columns over which byte products are summed in 16 bits
# A row has two float32 stats. NORM_TERM is its squared length less its squared error. ERROR_SCALE reads as a
# bound on its error, and holds in its low half the top half of its scale, whose own low half is zero.
NORM_TERM, ERROR_SCALE = range(STATS := 2)
EXCESS = NORM_TERM  # on a grid: how much was clipped
ROUNDING = 2.0**-19  # covers the dozen float32 roundings of any formula that uses the stats
# For the bound by lengths, NORM_TERM starts from the row's own length instead of its codes'.
LENGTH_ROUNDING, WIDEST_BY_LENGTH = 2.0**-12, 2**14  # the first covers a float32 sum over that many columns
CLAMP = 2.0**30  # the largest size of a transformed value
_SMALLEST_SCALE = 2.0**-40
_NO_BOUND = 2.0**120  # an error whose square is infinite in float32

# By Cauchy–Schwarz a dot product fits in b bits if both lengths are below 2 ** ((b − 1) / 2).
_SHORT_LENGTH = 177.0  # over half a segment; rounding adds at most √64 / 2, and 181² < 2¹⁵
_LONG_LENGTH = 45000.0  # over a row of up to 2²⁰ columns; rounding adds at most 512
SMALLEST_UNIT = 2.0**-400  # errors in finer units would not cover the underflow of a squared distance
WIDEST = 2**20  # columns that can be coded
LARGEST_FLOAT = 1e15  # of rows that are compared as they are, so that their squares sum in float32


class CodeFormat(NamedTuple):
    """How `encode_scaled` rounds."""

    top: int  # codes lie within offset ± top
    offset: int
    short: bool  # whether products must sum in 16 bits over half a segment, not in 32 over the row
    unit: float  # a power of two of which all values seem to be multiples, or 0
    mixed: int  # columns to mix first, in place
    by_lengths: bool  # whether the stats are for the bound by lengths


@routine(np.float32)
def _pack(high: Value, low: Value) -> Value:
    """Round `high` up to its top 16 bits, and put the top 16 of `low` beneath them."""
    return ((high.to(F32).view(I32) | 0xFFFF) + 1 | low.to(F32).view(I32) >> 16).view(F32)


@routine(np.float32)
def _power_of_two_above(value: Value) -> Value:
    return ((value.to(F32).view(I32) | 0x7FFFFF) + 1).view(F32)


def unpack_scale(packed: Value) -> Value:
    return (packed.view(I32) << 16).view(F32)


@kernel
def transform_rows(X: Array, centre: Array, gain: float, rows: Array) -> None:
    """Centre, scale and clamp rows into float32, with zeros after them up to a multiple of LANES."""
    for i in range(len(X)):
        for j in range(LANES):
            rows[i, rows.shape[1] - LANES + j] = 0
        _transform(X[i], centre, gain, rows[i])


@routine()
def _transform(row: Memory, centre: Memory, gain: Value, out: Memory) -> None:
    def move(start: Value, lanes: int) -> None:
        values = (row.load(start, lanes).to(F64) - centre.load(start, lanes)) * gain
        out.store(start, values.to(F32).min(CLAMP).max(-CLAMP))

    in_windows(row.size, [LANES, 1], move)


@kernel
def encode_scaled(rows: Array, format_fields: Fields, sums: Array, codes: Array, stats: Array) -> None:
    """Round each row to codes on a scale of its own, and fill its stats. A clamped row gets no bound.

    Rows of whole multiples of `unit`, a power of two, lose nothing to a smaller power of two as their scale.
    Each stage has a loop of its own, so that the processor works on several rows at once.
    """
    top, offset, short, unit, mixed, by_lengths = CodeFormat(*format_fields)
    largest, limiting, whole, scales, squares, lost = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for i in range(len(rows)):
        if mixed:
            _mix(rows[i], mixed)
        largest[i], half_segment, whole[i] = _sizes(rows[i])
        limiting[i] = half_segment if short else whole[i]
    for i in range(len(rows)):
        by_length = math.sqrt(limiting[i]) * (1 / (_SHORT_LENGTH if short else _LONG_LENGTH))
        by_size = largest[i] * (1 / top)
        scale = (by_length if by_length > by_size else by_size) + _SMALLEST_SCALE
        scales[i] = _power_of_two_above(scale) if scale < unit else _pack(scale, 0.0)
    for i in range(len(rows)):
        squares[i], lost[i] = _round(rows[i], np.float32(1) / np.float32(scales[i]), offset, codes[i])
    norms, packed = largest, limiting  # which are no longer needed
    for i in range(len(rows)):
        error = math.sqrt(lost[i]) * (1 + ROUNDING * (1 + rows.shape[1] / 16))
        error = np.float64(_pack(scales[i] * (error + ROUNDING * (1 + math.sqrt(squares[i]))), scales[i]))
        length = whole[i] * (1 - LENGTH_ROUNDING) if by_lengths else squares[i] * scales[i] * scales[i]
        norms[i], packed[i] = length * (1 - ROUNDING) - error * error * (1 + ROUNDING), error
    for i in range(len(rows)):
        stats[i, NORM_TERM], stats[i, ERROR_SCALE] = norms[i], packed[i]
        if whole[i] > CLAMP * CLAMP / 2:
            codes[i, :], stats[i, NORM_TERM], stats[i, ERROR_SCALE] = offset, 0.0, _pack(_NO_BOUND, 1.0)


@routine()
def _mix(row: Memory, width: Value) -> None:
    """Spread large values over many columns, so that a row can take a finer scale.

    Each column takes part in at most two Hadamard transforms, which keep distances but for twelve roundings.
    """
    signs = [0.125 - 0.25 * (0x9E3779B97F4A7C15 >> lane & 1) for lane in range(MIXED)]

    def transform(starts: list[Value]) -> list[Value]:
        values = join([row.load(start, LANES) for start in starts]) * signs
        for bit in (1, 2, 4, 8, 16, 32):
            partners = values.shuffle(lane ^ bit for lane in range(MIXED))
            values = values.math("fmuladd", [-1.0 if lane & bit else 1.0 for lane in range(MIXED)], partners)
        for i, start in enumerate(starts):
            row.store(start, values.shuffle(range(i * LANES, (i + 1) * LANES)))
        return []

    apart = width / MIXED * LANES
    transform([width - LANES * i for i in range(1, 9)])
    fold(0, apart, LANES, [], lambda first, _: transform([first + apart * i for i in range(8)]))


def _along(start: Any, stop: Value, body: Compiled, state: list[Value], joins: list[Compiled]) -> list[Value]:
    """Fold whole fours of columns, sixteen at a time while they last. Column j ends in lane j mod 4."""
    rest = stop & -16
    wide = fold(start, rest, 16, [value.spread(16) for value in state], body)
    for lanes in (8, 4):
        wide = [
            combine(value.shuffle(range(lanes)), value.shuffle(range(lanes, 2 * lanes)))
            for value, combine in zip(wide, joins, strict=True)
        ]
    return fold(rest, stop, 4, wide, body)


@routine([np.float32] * 3)
def _sizes(row: Memory) -> list[Value]:
    """The largest magnitude, the largest sum of squares that shares 16 bits, and the whole sum."""
    zero = row.size.like(0).to(F32)

    def add_columns(start: Value, state: list[Value]) -> list[Value]:
        values = row.load(start, state[0].lanes)
        return [state[0].max(abs(values)), state[1] + values * values]

    def add_segment(start: Value, state: list[Value]) -> list[Value]:
        stop = (start + SEGMENT).min(row.size)
        largest, squares = _along(start, stop, add_columns, [zero, zero], [Value.max, add])
        # Columns 0, 1 of every four share one 16-bit sum, and columns 2, 3 the other.
        return [
            state[0].max(largest),
            state[1].max(squares + squares.shuffle([1, 0, 3, 2])),
            state[2] + squares,
        ]

    largest, half_segment, whole = fold(0, row.size, SEGMENT, [zero.spread(4)] * 3, add_segment)
    return [largest.reduce(Value.max), half_segment[0].max(half_segment[2]), whole.reduce(add)]


@routine([np.float64] * 2)
def _round(row: Memory, factor: Value, offset: Value, codes: Memory) -> list[Value]:
    """Round, and return the sums of the squared codes and of the squared remainders."""

    def advance(start: Value, state: list[Value]) -> list[Value]:
        values = row.load(start, state[0].lanes) * factor
        nearest = values.math("rint")
        whole, lost = nearest.to(I32), values - nearest
        codes.store(start, whole + offset)
        return [state[0] + whole * whole, state[1] + lost * lost]

    zero = row.size.like(0)
    sums = _along(0, codes.size, advance, [zero.to(I32), zero.to(F32)], [add, add])
    return [total.reduce(add).to(F64) for total in sums]


@kernel
def round_queries(Q: Array, steps: Array, stats: Array) -> None:
    """Round queries to the rows' own floats. The error also covers what squares lose to underflow.

    Clamping a query brings it nearer to every row, so only its upper bounds are lost.
    """
    for i in range(len(Q)):
        for j in range(Q.shape[1]):
            value = Q[i, j] if Q[i, j] < LARGEST_FLOAT else LARGEST_FLOAT
            steps[i, j] = value if value > -LARGEST_FLOAT else -LARGEST_FLOAT
        moved, clamped = _rounded_and_clamped(Q[i], steps[i])
        stats[i, ERROR_SCALE], stats[i, EXCESS] = (
            1.01 * moved + 1e-19 * Q.shape[1],
            np.inf if clamped else 0.0,
        )


def _losses(value: Value, step: Value) -> list[Value]:
    clamped = value.min(LARGEST_FLOAT).max(-LARGEST_FLOAT)
    return [abs(clamped - step), abs(clamped - value)]


_rounded_and_clamped = over_columns(_losses, results=2)


@kernel
def encode_on_grid(rows: Array, codes: Array, stats: Array) -> None:
    """Put all rows on one grid of bytes, for Manhattan distances.

    Clipping to the grid brings no two rows farther apart, so only upper bounds need the excess.
    """
    width = rows.shape[1]
    for i in range(len(rows)):
        lost, excess = _snap(rows[i], codes[i])
        stats[i, EXCESS] = excess * (1 + ROUNDING * width) if excess < CLAMP / 2 else np.inf
        stats[i, ERROR_SCALE] = _pack(lost * (1 + ROUNDING * width) + 32 * ROUNDING * width, 1.0)


@routine([np.float32] * 2)
def _snap(row: Memory, codes: Memory) -> list[Value]:
    def advance(start: Value, state: list[Value]) -> list[Value]:
        values = row.load(start, LANES)
        clipped = values.max(-128.0).min(127.0)
        nearest = clipped.math("rint")
        codes.store(start, nearest.to(I32) + 128)
        return [state[0] + abs(clipped - nearest), state[1] + abs(values - clipped)]

    sums = fold(0, row.size, LANES, [row.size.like(0).to(F32).spread(LANES)] * 2, advance)
    return [total.reduce(add) for total in sums]
