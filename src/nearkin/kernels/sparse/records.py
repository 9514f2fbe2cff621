"""The arrays that the sparse search reads and writes. Brackets give their axes."""

from typing import NamedTuple

from nearkin.kernels.compiler.jit import Array


class InvertedIndex(NamedTuple):
    """The distinct rows, by column. Arrays over them are padded to whole chunks."""

    postings: Array  # [posting, value or row], column after column
    starts: Array  # [column]: where its postings start
    dense: Array  # [slot, distinct row]: the commonest columns, in full
    dense_slots: Array  # [column]: its slot, or −1
    sizes: Array  # [distinct row]
    smallest: Array  # the distinct rows of least size, in order
    distinct: int  # how many distinct rows there are
    row_count: int
    firsts: Array  # [distinct row]: the number of its first copy; empty if all rows differ
    next_copy: Array  # [row]: the next equal row, or −1; likewise empty


class SparseQueries(NamedTuple):
    """Queries in CSR form, scaled as the rows are."""

    values: Array
    columns: Array
    starts: Array
    sizes: Array


class SparseScratch(NamedTuple):
    """Scratch for one query at a time. None of it needs a first value."""

    top_k: Array
    ranks: Array  # [k]: a max-heap of the lowest ranks
    overlaps: Array  # [distinct row], or by place in `touched`
    dense_slots: Array  # of the query's dense columns
    dense_weights: Array  # its values there
    touched: Array  # the distinct rows that it touches
    touched_sizes: Array
    places: Array  # [distinct row]: its place in `touched`
