"""Turn sparse rows into *postings*: for each column, pairs of a float32 value and its row, as int32."""

import numpy as np

from nearkin.kernels.compiler.jit import Array, kernel
from nearkin.kernels.compiler.simd import prefetch
from nearkin.kernels.metrics.distances import length, unit_terms

UNDERFLOW = 1e-30
_AHEAD = 24  # entries


@kernel
def count_columns(columns: Array, counts: Array) -> None:
    for column in columns:
        counts[column] += 1


@kernel
def post(values: Array, columns: Array, starts: Array, first: int, places: Array, postings: Array) -> None:
    """Put each entry of the rows from `first` on in its column's next place: the value, then the row."""
    for row in range(len(starts) - 1):
        for i in range(starts[row], starts[row + 1]):
            if i + _AHEAD < len(columns):
                prefetch(postings, 2 * places[columns[i + _AHEAD]])
            at = places[columns[i]]
            postings[at, 0], postings[at, 1] = np.float32(values[i]).view(np.int32), first + row
            places[columns[i]] = at + 1


@kernel
def scale_rows(
    values: Array, starts: Array, gain: float, power: int, unit: bool, out: Array, sizes: Array
) -> None:
    """Bring rows to unit length, or multiply them by `gain`. One too large for float32 gets no bound."""
    for row in range(len(sizes)):
        first, stop = starts[row], starts[row + 1]
        own, size = values[first:stop], 0.0
        lift, _, divisor = unit_terms(own, False, 0.0, length(own, 0.0)) if unit else (gain, 0.0, 1.0)
        for i in range(first, stop):
            scaled = out[i] = values[i] * lift / divisor if values[i] else 0.0
            size += scaled * scaled if power == 2 else abs(scaled)
        sizes[row] = 1.0 if unit else size if size < 1 / UNDERFLOW else np.nan
