"""Round rows to small integers, and keep with each row a bound on what the rounding lost.

Rows are first centred and multiplied by `gain`, a power of two; all facts are in those units.
"""

import math

import numpy as np
from numba import types

from nearkin.kernels.jit import Array, kernel
from nearkin.kernels.simd import F32, F64, I32, Memory, Value, fold, routine

LANES = 8
CHUNK = 128  # columns over which byte products are summed in 16 bits
# A row has two float32 facts. BASE is its squared length less its squared error. PACKED reads as a bound on
# its error, and holds in its low half the top half of its scale, whose own low half is zero.
BASE, PACKED = range(FACTS := 2)
EXCESS = BASE  # on a grid: how much was clipped
ROUNDING = 2.0**-19  # covers the dozen float32 roundings of any formula that uses the facts
LARGEST, _SMALLEST_SCALE = 2.0**30, 2.0**-40
_NO_BOUND = 2.0**120  # an error whose square is infinite in float32

# By Cauchy–Schwarz a dot product fits in b bits if both lengths are below 2 ** ((b − 1) / 2).
_BYTE_LENGTH = 177.0  # over half a chunk; rounding adds at most √64 / 2, and 181² < 2¹⁵
_WORD_LENGTH = 45000.0  # over a row of up to 2²⁰ columns; rounding adds at most 512
WIDEST = 2**20


@routine(types.float32)
def _pack(high: Value, low: Value) -> Value:
    """Round `high` up to its top 16 bits, and put the top 16 of `low` beneath them."""
    return ((high.to(F32).view(I32) | 0xFFFF) + 1 | low.to(F32).view(I32) >> 16).view(F32)


def unpack_scale(packed: Value) -> Value:
    return (packed.view(I32) << 16).view(F32)


@kernel
def encode_scaled(
    X: Array,
    centre: Array,
    gain: float,
    top: int,
    offset: int,
    row: Array,
    rounded: Array,
    codes: Array,
    facts: Array,
) -> None:
    """Give each row its own scale, with codes in offset ± top. A row too large for float32 gets no bound."""
    width = X.shape[1]
    for i in range(len(X)):
        for j in range(width):
            row[j] = (X[i, j] - centre[j]) * gain
        largest, half_chunk, whole = _sizes(row)
        if not largest < LARGEST:
            codes[i, :] = offset
            facts[i, BASE], facts[i, PACKED] = 0.0, _pack(_NO_BOUND, 1.0)
            continue
        scale = (
            math.sqrt(half_chunk) / _BYTE_LENGTH if codes.itemsize == 1 else math.sqrt(whole) / _WORD_LENGTH
        )
        scale = scale if scale * top > largest else largest / top
        scale = _pack(scale + _SMALLEST_SCALE, 0.0)
        squares, lost = _round(row, np.float32(1) / scale, offset, rounded)
        for j in range(codes.shape[1]):
            codes[i, j] = rounded[j]
        error = scale * (
            math.sqrt(lost) * (1 + ROUNDING * (1 + width / 16)) + ROUNDING * (1 + math.sqrt(squares))
        )
        facts[i, PACKED] = _pack(error, scale)
        error = np.float64(facts[i, PACKED])
        facts[i, BASE] = squares * scale * scale * (1 - ROUNDING) - error * error * (1 + ROUNDING)


@routine(types.UniTuple(types.float32, 3))
def _sizes(row: Memory) -> list[Value]:
    """The largest magnitude, the largest sum of squares that shares 16 bits, and the whole sum."""
    zero = row.size.like(0).to(F32).spread(LANES)

    def add_columns(start: Value, state: list[Value]) -> list[Value]:
        values = row.load(start, LANES)
        return [state[0].max(abs(values)), state[1] + values * values]

    def add_chunk(start: Value, state: list[Value]) -> list[Value]:
        largest, squares = fold(start, (start + CHUNK).min(row.size), LANES, [state[0], zero], add_columns)
        # Columns 0, 1 of every four share one 16-bit sum, and columns 2, 3 the other.
        pairs = squares + squares.shuffle([lane ^ 1 for lane in range(LANES)])
        halves = pairs + pairs.shuffle([lane ^ 4 for lane in range(LANES)])
        return [largest, state[1].max(halves), state[2] + squares]

    largest, half_chunk, whole = fold(0, row.size, CHUNK, [zero] * 3, add_chunk)
    return [largest.reduce(Value.max), half_chunk.reduce(Value.max), whole.reduce(Value.__add__)]


@routine(types.UniTuple(types.float64, 2))
def _round(row: Memory, factor: Value, offset: Value, rounded: Memory) -> list[Value]:
    """Round, and return the sums of the squared codes and of the squared remainders."""

    def advance(start: Value, state: list[Value]) -> list[Value]:
        values = row.load(start, LANES) * factor
        nearest = values.math("rint")
        codes, lost = nearest.to(I32), values - nearest
        rounded.store(start, codes + offset)
        return [state[0] + codes * codes, state[1] + lost * lost]

    zero = row.size.like(0).spread(LANES)
    sums = fold(0, row.size, LANES, [zero.to(I32), zero.to(F32)], advance)
    return [total.reduce(Value.__add__).to(F64) for total in sums]


@kernel
def encode_on_grid(X: Array, centre: Array, gain: float, row: Array, codes: Array, facts: Array) -> None:
    """Put all rows on one grid of bytes, for Manhattan distances.

    Clipping to the grid brings no two rows farther apart, so only upper bounds need the excess.
    """
    width = X.shape[1]
    for i in range(len(X)):
        for j in range(width):
            row[j] = (X[i, j] - centre[j]) * gain
        lost, excess = _snap(row, codes[i])
        facts[i, EXCESS] = excess * (1 + ROUNDING * width)
        facts[i, PACKED] = _pack(lost * (1 + ROUNDING * width) + 32 * ROUNDING * width, 1.0)


@routine(types.UniTuple(types.float32, 2))
def _snap(row: Memory, codes: Memory) -> list[Value]:
    def advance(start: Value, state: list[Value]) -> list[Value]:
        values = row.load(start, LANES)
        clipped = values.max(-128.0).min(127.0)
        nearest = clipped.math("rint")
        codes.store(start, nearest.to(I32) + 128)
        return [state[0] + abs(clipped - nearest), state[1] + abs(values - clipped)]

    sums = fold(0, row.size, LANES, [row.size.like(0).to(F32).spread(LANES)] * 2, advance)
    return [total.reduce(Value.__add__) for total in sums]
