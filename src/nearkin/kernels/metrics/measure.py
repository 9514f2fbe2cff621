"""Apply a reference formula to many pairs of rows."""

from functools import cache
from typing import NamedTuple

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel, kernel_for, step
from nearkin.kernels.compiler.simd import F64, I64, Memory, Value, routine
from nearkin.kernels.gather import prefetch_row
from nearkin.kernels.metrics.distances import haversine
from nearkin.kernels.metrics.norms import PARTS
from nearkin.kernels.metrics.trigonometry import LANES, any_arc, short_arc
from nearkin.kernels.shortlist import POSITION

_AHEAD = 6  # pairs


class Csr(NamedTuple):
    """Sparse rows. Row i has the entries from starts[i] to starts[i + 1]."""

    values: Array
    columns: Array
    starts: Array


@cache
def all_pairs(formula: Compiled) -> Compiled:
    """A kernel that fills table[query, row], a cache-sized panel of rows at a time."""

    @kernel_for(formula.__name__)
    def all_pairs(X: Array, Q: Array, parameters: tuple, table: Array) -> None:
        panel = 1 + 8192 // X.shape[1]
        for start in range(0, len(X), panel):
            for query in range(len(Q)):
                for row in range(start, start + panel if start + panel < len(X) else len(X)):
                    table[query, row] = formula(X[row], Q[query], parameters)

    return all_pairs


@cache
def listed_pairs(formula: Compiled) -> Compiled:
    """A kernel that measures each query against its own rows, `rows[offsets[query]:offsets[query + 1]]`.

    These are row numbers, or the entries of a shortlist.
    """
    if formula is haversine:
        return _listed_arcs

    @kernel_for(formula.__name__)
    def listed_pairs(X: Array, Q: Array, parameters: tuple, rows: Array, offsets: Array, out: Array) -> None:
        passes = _passes(X, len(rows), len(Q))
        for turn in range(passes):
            low, high = turn * len(X) // passes, (turn + 1) * len(X) // passes
            for query in range(len(Q)):
                for pair in range(offsets[query], offsets[query + 1]):
                    if passes == 1 and pair + _AHEAD < len(rows):
                        prefetch_row(X[rows[pair + _AHEAD] & POSITION])
                    if low <= rows[pair] & POSITION < high:
                        out[pair] = formula(X[rows[pair] & POSITION], Q[query], parameters)

    return listed_pairs


@step
def _passes(X: Array, pairs: int, queries: int) -> int:
    """Long rows that several queries share are taken a part at a time, so that they stay in the cache."""
    if X.shape[1] * X.itemsize < 2048 or pairs < len(X):
        return 1
    part = 2**19 if pairs > 8 * len(X) else 2**22  # bytes; a smaller cache pays only if rows often recur
    return 1 + min(X.size * X.itemsize // part, pairs // (4 * queries), 32)


@kernel
def _listed_arcs(X: Array, Q: Array, parameters: tuple, rows: Array, offsets: Array, out: Array) -> None:
    """`haversine` for several pairs at once, since a single one waits on a long chain of products."""
    for query in range(len(Q)):
        for pair in range(offsets[query], offsets[query + 1]):
            out[pair] = query
    for first in range(0, len(out), LANES):
        _short_arcs(X, Q, rows, first, out)
    for pair in range(len(out)):
        out[pair] = any_arc(out[pair])


@routine()
def _short_arcs(X: Memory, Q: Memory, rows: Memory, first: Value, out: Memory) -> None:
    """Replace each pair's query number in `out`. Lanes past the end repeat the last pair."""
    pairs = [(first + lane).min(rows.size - 1) for lane in range(LANES)]
    for lane in range(LANES):
        X.prefetch(rows.load((first + lane + 2 * LANES).min(rows.size - 1)) * 2)

    def places(table: Memory, numbers: Memory) -> list[Value]:
        starts = [numbers.load(pair).to(I64) * 2 for pair in pairs]
        return [table.gather([start + column for start in starts]).to(F64) for column in range(2)]

    arcs = short_arc(places(X, rows), places(Q, out))
    for lane, pair in enumerate(pairs):
        out.store(pair, arcs[lane])


@cache
def listed_sparse_pairs(formula: Compiled) -> Compiled:
    """`listed_pairs` for sparse rows, with the very bits that their dense forms would give."""

    @kernel_for(formula.__name__)
    def listed_sparse_pairs(
        row_fields: Fields,
        query_fields: Fields,
        width: int,
        parameters: tuple,
        rows: Array,
        offsets: Array,
        out: Array,
        pair_rows: Array,
        slots: Array,
    ) -> None:
        X, Q = Csr(*row_fields), Csr(*query_fields)
        for query in range(len(offsets) - 1):
            for pair in range(offsets[query], offsets[query + 1]):
                if pair + _AHEAD < len(rows):
                    _prefetch_sparse(X, rows[pair + _AHEAD], rows[pair + _AHEAD // 2])
                used = _squeeze(X, rows[pair], Q, query, width, pair_rows, slots)
                out[pair] = formula(pair_rows[0, :used], pair_rows[1, :used], parameters)
                for column in range(used):
                    pair_rows[0, column] = pair_rows[1, column] = 0.0

    return listed_sparse_pairs


@step
def _prefetch_sparse(X: Csr, later: int, sooner: int) -> None:
    """A row's entries can be fetched only once its offsets have come."""
    prefetch_row(X.starts[later : later + 2])
    prefetch_row(X.values[X.starts[sooner] : X.starts[sooner + 1]])
    prefetch_row(X.columns[X.starts[sooner] : X.starts[sooner + 1]])


@step
def _squeeze(X: Csr, row: int, Q: Csr, query: int, width: int, pair_rows: Array, slots: Array) -> int:
    """Write two sparse rows densely without their common zeros, each column in its own partial sum."""
    x_columns, q_columns = (
        X.columns[X.starts[row] : X.starts[row + 1]],
        Q.columns[Q.starts[query] : Q.starts[query + 1]],
    )
    next_slot, x_slots, q_slots = slots[0], slots[1], slots[2]
    whole = width - width % PARTS
    for part in range(PARTS):
        next_slot[part] = part
    i = j = 0
    while True:
        in_x = x_columns[i] if i < len(x_columns) else width
        in_q = q_columns[j] if j < len(q_columns) else width
        column = in_x if in_x < in_q else in_q
        if column >= whole:
            break
        slot = x_slots[i] = q_slots[j] = next_slot[column & PARTS - 1]
        next_slot[column & PARTS - 1] = slot + PARTS
        i, j = i + (in_x == column), j + (in_q == column)
    tail = 0
    for part in range(PARTS):
        tail = next_slot[part] - part if next_slot[part] - part > tail else tail
    for at in range(len(x_columns)):
        pair_rows[0, x_slots[at] if at < i else tail + x_columns[at] - whole] = X.values[X.starts[row] + at]
    for at in range(len(q_columns)):
        pair_rows[1, q_slots[at] if at < j else tail + q_columns[at] - whole] = Q.values[Q.starts[query] + at]
    return tail + width - whole
