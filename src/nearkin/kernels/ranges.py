"""Check the values of a table in one pass."""

import numpy as np

from nearkin.kernels.compiler.jit import Array, kernel
from nearkin.kernels.compiler.simd import Memory, Value, fold, routine

_LANES = 16


@routine(np.bool_)
def _all_within(values: Memory, largest: Value) -> Value:
    def test(at: Value, so_far: list[Value]) -> list[Value]:
        return [so_far[0] & (abs(values.load(at, so_far[0].lanes)) <= largest)]

    whole = values.size & -_LANES
    (lanes,) = fold(0, whole, _LANES, [whole.equals(whole).spread(_LANES)], test)
    return fold(whole, values.size, 1, [lanes.reduce(Value.__and__)], test)[0]


@kernel
def all_within(values: Array, largest: float) -> bool:
    """Whether all these floats lie within ±largest, which is first rounded to their type. NaN does not."""
    return _all_within(values, largest)
