"""Cosine distances to long sparse rows, such as the popular items of a table of ratings.

Many queries list the same long row. It is written out densely once, and a pair then costs only the query's
entries. Sums go in the order of `over_columns`, where a zero adds nothing, so they have the formula's bits.
"""

from nearkin.kernels.compiler.jit import Array, Fields, kernel, step
from nearkin.kernels.metrics.distances import wide_angle
from nearkin.kernels.metrics.measure import Csr
from nearkin.kernels.metrics.norms import PARTS


@kernel
def listed_angles(
    row_fields: Fields,
    query_fields: Fields,
    rows: Array,
    queries: Array,
    dense: Array,
    parts: Array,
    squares: Array,
    out: Array,
) -> None:
    """`wide_angle` of each pair of a row and a query. Pairs of the same row should be next to each other.

    `dense` is a row of zeros. `parts` (PARTS long) and `squares` (one for each query) are scratch.
    """
    X, Q = Csr(*row_fields), Csr(*query_fields)
    for query in range(len(squares)):
        _write(Q, query, 1.0, dense)
        squares[query] = _dot(Q, query, dense, parts)
        _write(Q, query, 0.0, dense)
    pair = 0
    while pair < len(rows):
        row = rows[pair]
        _write(X, row, 1.0, dense)
        own = _dot(X, row, dense, parts)
        while pair < len(rows) and rows[pair] == row:
            out[pair] = wide_angle(_dot(Q, queries[pair], dense, parts), own, squares[queries[pair]])
            pair += 1
        _write(X, row, 0.0, dense)


@step
def _write(X: Csr, row: int, factor: float, dense: Array) -> None:
    for i in range(X.starts[row], X.starts[row + 1]):
        dense[X.columns[i]] = X.values[i] * factor


@step
def _dot(X: Csr, row: int, dense: Array, parts: Array) -> float:
    first, stop = X.starts[row], X.starts[row + 1]
    tail = stop
    while tail > first and X.columns[tail - 1] >= len(dense) & -PARTS:
        tail -= 1
    for part in range(PARTS):
        parts[part] = 0.0
    for i in range(first, tail):
        parts[X.columns[i] & PARTS - 1] += X.values[i] * dense[X.columns[i]]
    total = (parts[0] + parts[1] + (parts[2] + parts[3])) + (parts[4] + parts[5] + (parts[6] + parts[7]))
    for i in range(tail, stop):
        total += X.values[i] * dense[X.columns[i]]
    return total
