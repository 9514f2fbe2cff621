"""Sets of a chunk's rows, as one bit for each."""

import numpy as np

from nearkin.kernels.compiler.simd import I32, Memory, Value, routine
from nearkin.kernels.tree.walk import CHUNK


@routine(np.int64)
def within(distances: Memory, limit: Value) -> Value:
    """The rows whose distances are within the limit."""
    return (distances.load(0, CHUNK) <= limit).view(I32, signed=False)


def masked_sum(terms: Value, rows: Value) -> Value:
    """The sum of the lanes whose bits are set."""
    terms = terms.where(
        (rows.spread(terms.lanes) & [1 << lane for lane in range(terms.lanes)]).differs(0), 0.0
    )
    while terms.lanes > 1:  # Halves add up with fewer shuffles than neighbours do.
        terms = terms.half(0) + terms.half(1)
    return terms[0]
