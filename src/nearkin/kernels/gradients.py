"""Sums over the gaps |known[nearest[i, j]] − queries[i]|, which are far too many to store.

Rows are float32, padded to a multiple of LANES. The order of summation is fixed.
"""

import numpy as np

from nearkin.kernels.compiler.jit import Array, kernel
from nearkin.kernels.compiler.simd import F32, F64, Memory, Value, fold, routine

LANES = 32


@kernel
def sum_over_terms(queries: Array, known: Array, nearest: Array, weights: Array, out: Array) -> None:
    """Set out[i, j] to a pair's gaps times the weights of their terms."""
    for i in range(len(queries)):
        for j in range(nearest.shape[1]):
            out[i, j] = _weighted(queries[i], known[nearest[i, j]], weights)


@routine(np.float32)
def _weighted(query: Memory, row: Memory, weights: Memory) -> Value:
    def advance(at: Value, total: list[Value]) -> list[Value]:
        return [total[0] + abs(row.load(at, LANES) - query.load(at, LANES)) * weights.load(at, LANES)]

    return fold(0, row.size, LANES, [row.size.like(0).to(F32).spread(LANES)], advance)[0].reduce(
        Value.__add__
    )


@kernel
def sum_over_pairs(queries: Array, known: Array, nearest: Array, factors: Array, out: Array) -> None:
    """Add to out[term] the term's gaps times the factors of their pairs."""
    for i in range(len(queries)):
        for at in range(0, len(out), LANES):
            _add_gaps(queries[i], known, nearest[i], factors[i], at, out)


@routine()
def _add_gaps(query: Memory, known: Memory, rows: Memory, factors: Memory, at: Value, out: Memory) -> None:
    own = query.load(at, LANES)

    def advance(j: Value, total: list[Value]) -> list[Value]:
        return [total[0] + abs(known.load(rows.load(j) * query.size + at, LANES) - own) * factors.load(j)]

    out.store(at, out.load(at, LANES) + fold(0, rows.size, 1, [own.like(0.0)], advance)[0].to(F64))
