"""Sines and great-circle distances on vectors: many times faster than the C library's, with the same bits in
any number of lanes."""

import math

from nearkin.kernels.compiler.jit import step
from nearkin.kernels.compiler.simd import F64, I64, Value

LANES = 16
_PI_REMAINDER = 1.2246467991473532e-16  # π less its float64
_TAYLOR = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 11)]  # the rest is below 2e-18


def sine(x: Value) -> Value:
    """For angles within ±2π, to a few units in the last place."""
    turns = (x * (1 / math.pi)).math("rint")
    x = x - turns * math.pi - turns * _PI_REMAINDER
    square = x * x
    fourth = square * square
    series = x.like(0.0)
    for low, high in reversed(list(zip(_TAYLOR[::2], _TAYLOR[1::2], strict=True))):
        series = series * fourth + (square * high + low)
    # Adding 2⁵² + 2⁵¹ leaves the parity of a whole number in its last bit.
    sign = (turns + 1.5 * 2.0**52).view(I64) << 63
    return ((x + x * square * series).view(I64) + sign).view(F64)


def cosine(x: Value) -> Value:
    return sine(x.like(math.pi / 2) - abs(x) + _PI_REMAINDER / 2)


def short_arc(place: list[Value], other: list[Value]) -> Value:
    """The angle between two close places, for which six terms of the arcsine's series are exact.

    For any others it is minus half their chord, from which `any_arc` goes on.
    """
    north, east = (sine((x - q) * 0.5) for x, q in zip(place, other, strict=True))
    x = abs(north * north + cosine(place[0]) * cosine(other[0]) * (east * east)).math("sqrt")
    s = x * x
    series = s * (3 / 40) + 1 / 6 + s * s * (s * (35 / 1152) + 5 / 112 + s * s * (63 / 2816))
    return (x * -1.0).where(x > 2.0**-5, (x + x * s * series) * 2.0)


@step
def any_arc(short: float) -> float:
    return short if short >= 0 else 2 * math.asin(-short if short > -1 else 1.0)
