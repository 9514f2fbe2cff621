"""Apply a reference formula to many pairs of rows."""

from functools import cache

import numpy as np

from nearkin.kernels.jit import Array, Compiled, kernel_for, step
from nearkin.kernels.norms import PARTS
from nearkin.kernels.simd import Memory, routine

Csr = tuple[Array, Array, Array]  # values, columns, offsets


@cache
def all_pairs(formula: Compiled) -> Compiled:
    """A kernel that fills table[query, row], a cache-sized panel of rows at a time."""

    @kernel_for(formula.__name__)
    def all_pairs(X: Array, Q: Array, w: Array, p: float, table: Array) -> None:
        panel = 1 + 8192 // X.shape[1]
        for start in range(0, len(X), panel):
            for query in range(len(Q)):
                for row in range(start, start + panel if start + panel < len(X) else len(X)):
                    table[query, row] = formula(X[row], Q[query], w, p)

    return all_pairs


@cache
def listed_pairs(formula: Compiled) -> Compiled:
    """A kernel that measures each query against its own rows, `rows[offsets[query]:offsets[query + 1]]`."""

    @kernel_for(formula.__name__)
    def listed_pairs(X: Array, Q: Array, w: Array, p: float, rows: Array, offsets: Array, out: Array) -> None:
        for query in range(len(Q)):
            for pair in range(offsets[query], offsets[query + 1]):
                if pair + _AHEAD < len(rows):
                    _prefetch(X[rows[pair + _AHEAD]])
                out[pair] = formula(X[rows[pair]], Q[query], w, p)

    return listed_pairs


_AHEAD = 6


@routine()
def _prefetch(row: Memory) -> None:
    row.prefetch()


@cache
def listed_sparse_pairs(formula: Compiled) -> Compiled:
    """`listed_pairs` for sparse rows, with the very bits that their dense forms would give."""

    @kernel_for(formula.__name__)
    def listed_sparse_pairs(
        X: Csr,
        Q: Csr,
        width: int,
        w: Array,
        p: float,
        rows: Array,
        offsets: Array,
        out: Array,
        pair_rows: Array,
    ) -> None:
        for query in range(len(offsets) - 1):
            for pair in range(offsets[query], offsets[query + 1]):
                used = _squeeze(X, rows[pair], Q, query, width, pair_rows)
                out[pair] = formula(pair_rows[0, :used], pair_rows[1, :used], w, p)
                for column in range(used):
                    pair_rows[0, column] = pair_rows[1, column] = 0.0

    return listed_sparse_pairs


@step
def _squeeze(X: Csr, row: int, Q: Csr, query: int, width: int, pair_rows: Array) -> int:
    """Write two sparse rows densely without their common zeros, each column in its own partial sum."""
    whole = width - width % PARTS
    filled = pair_rows[2]
    for part in range(PARTS):
        filled[part] = 0
    i, j, depth = np.int64(X[2][row]), np.int64(Q[2][query]), 0
    while i < X[2][row + 1] or j < Q[2][query + 1]:
        in_x = X[1][i] if i < X[2][row + 1] else width
        in_q = Q[1][j] if j < Q[2][query + 1] else width
        column = in_x if in_x < in_q else in_q
        part = column & (PARTS - 1)
        level = depth if column >= whole else np.int64(filled[part])
        if column < whole:
            filled[part] += 1
            depth = level + 1 if level >= depth else depth
        if in_x == column:
            pair_rows[0, level * PARTS + part] = X[0][i]
            i += 1
        if in_q == column:
            pair_rows[1, level * PARTS + part] = Q[0][j]
            j += 1
    return depth * PARTS + width - whole
