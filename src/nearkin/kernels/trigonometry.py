"""Sines four at a time: several times faster than the C library's."""

import math

from numba import types

from nearkin.kernels.jit import step
from nearkin.kernels.simd import F64, I64, Value, join, routine

_PI_REMAINDER = 1.2246467991473532e-16  # π less its float64
_TAYLOR = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 11)]  # the rest is below 2e-18


@routine(types.UniTuple(types.float64, 4))
def four_sines(*angles: Value) -> list[Value]:
    """For angles within ±2π, to a few units in the last place."""
    x = join([angle.to(F64).spread(1) for angle in angles])
    turns = (x * (1 / math.pi)).math("rint")
    x = x - turns * math.pi - turns * _PI_REMAINDER
    square = x * x
    fourth = square * square
    series = x.like(0.0)
    for low, high in reversed(list(zip(_TAYLOR[::2], _TAYLOR[1::2], strict=True))):
        series = series * fourth + (square * high + low)
    # Adding 2⁵² + 2⁵¹ leaves the parity of a whole number in its last bit.
    sign = (turns + 1.5 * 2.0**52).view(I64) << 63
    sines = ((x + x * square * series).view(I64) + sign).view(F64)
    return [sines[lane] for lane in range(4)]


@step
def arcsine(x: float) -> float:
    """For x from 0 up. Neighbours are mostly close, and there six terms of the series are exact."""
    if x > 2.0**-5:
        return math.asin(x if x < 1 else 1.0)
    s = x * x
    return x + x * s * (1 / 6 + s * (3 / 40) + s * s * (5 / 112 + s * (35 / 1152) + s * s * (63 / 2816)))


@step
def to_sine(angle: float) -> float:
    """An angle whose sine is this one's cosine."""
    return math.pi / 2 - abs(angle) + _PI_REMAINDER / 2
