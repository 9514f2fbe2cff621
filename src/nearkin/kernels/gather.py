"""Fetch rows that lie anywhere in a large table, many at once."""

from nearkin.kernels.compiler.jit import Array, kernel
from nearkin.kernels.compiler.simd import Memory, Value, fold, in_windows, routine

_LINE = 64  # bytes


@routine()
def prefetch_row(row: Memory) -> None:
    def one_line(offset: Value, _: list[Value]) -> list[Value]:
        row.prefetch(offset)
        return []

    if row.is_contiguous:
        fold(0, row.size, _LINE // row.itemsize, [], one_line)
        row.prefetch(row.size - 1)


@kernel
def gather(X: Array, rows: Array, out: Array) -> None:
    """Set `out` to `X[rows]`, both seen as bytes. Unlike NumPy's `take`, it fetches rows ahead of need."""
    ahead = 2 + 128 * _LINE // (X.shape[1] + _LINE)
    for i in range(-ahead, len(rows)):
        if i + ahead < len(rows):
            prefetch_row(X[rows[i + ahead]])
        if i >= 0:
            _copy(X[rows[i]], out[i])


@routine()
def _copy(row: Memory, to: Memory) -> None:
    in_windows(row.size, [_LINE, 16, 4, 1], lambda start, width: to.store(start, row.load(start, width)))
