"""Find parallel rows, which are at an angle of exactly 0: see `distances.rounded_ratio`."""

import numpy as np

from nearkin.kernels.compiler.jit import Array, Fields, kernel
from nearkin.kernels.compiler.simd import routine
from nearkin.kernels.copies import mix
from nearkin.kernels.metrics.distances import ratio_terms, rounded_ratio
from nearkin.kernels.shortlist import Criteria, is_excluded, per_query

_rounded_ratio = routine(np.float64)(rounded_ratio)


@kernel
def hash_directions(values: Array, columns: Array, starts: Array, centred: bool, hashes: Array) -> None:
    """Give parallel rows the same hash. The rows are in CSR form; dense ones have no `columns`."""
    for row in range(len(hashes)):
        first, stop, mixed = starts[row], starts[row + 1], np.uint64(0)
        origin, largest, floor = ratio_terms(values[first:stop], centred)
        for i in range(first, stop if largest else first):
            ratio = _rounded_ratio(np.float64(values[i]), origin, largest, floor)
            if ratio:
                mixed = mix(mixed, columns[i] if len(columns) else i - first, ratio)
        hashes[row] = mixed


@kernel
def first_allowed(members: Array, starts: Array, stops: Array, criteria_fields: Fields, out: Array) -> None:
    """Put in each query's row of `out` the first of members[start:stop] that it may see."""
    criteria = Criteria(*criteria_fields)
    for query in range(len(out)):
        at, count = starts[query], 0
        while at < stops[query] and count < out.shape[1]:
            if not is_excluded(at, members, criteria, per_query(criteria.skip, query)):
                out[query, count] = members[at]
                count += 1
            at += 1
