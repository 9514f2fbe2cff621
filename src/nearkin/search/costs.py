"""What each unit of a search's work costs. Costs decide speed, never an answer.

`planner/estimates.py` has the formulas that use them. `python -m benchmarks.refit` fits them to a machine.
The back ends for bits and sparse rows have no rival to be weighed against, and keep their own rough costs.
"""

import math
from typing import NamedTuple

from nearkin.kernels.direct.queries_in_lanes import MOST_ROWS, bucket_count
from nearkin.kernels.direct.tiles import TILE

PANEL_ROWS = 2**10  # that a direct search lays out at once, at most
CLOSEST_CELLS = 2**21  # of rows that stay in the cache, for k = 1 to pass over them again and again


class Costs(NamedTuple):
    """Nanoseconds on one core. Each comment says what the cost is paid for."""

    pair: float  # each pair that the reference formula measures
    pair_column: float  # each column of such a pair
    exhaustive_neighbor: float  # each neighbour that an exhaustive search returns

    direct_row: float  # each row that a direct search streams past a query
    direct_slot: float  # or else each bucket and each of the query's slots, and two for each row
    direct_column: float  # each column of either
    direct_layout_row: float  # each row that is laid out for all the queries, beyond fetching it
    direct_layout_cell: float  # each cell of such a row

    tree_step: float  # each node, or chunk of a leaf, that a query tests
    tree_cached_byte: float  # each byte of a row's width in such a step, if the table fits the cache
    tree_uncached_byte: float  # the same, if it does not
    tree_neighbor: float  # each neighbour returned
    tree_replacement: float  # each neighbour again, times the share of the table that the query tests

    scan_query: float  # each query
    scan_warm_up_row: float  # each of the first rows, which a query tests while its limit is still loose
    scan_neighbor: float  # each neighbour returned
    scan_row: float  # each row of the table, even if its panel is skipped
    scan_tested_row: float  # each row that is tested
    byte_column: float  # each column of a tested row, coded as bytes
    word_column: float  # the same, as 16-bit words
    grid_column: float  # the same, as bytes on one grid
    float_byte: float  # each byte of a tested row that is kept as floats
    scan_round: float  # each cell that a query is scanned against
    scan_candidate: float  # each candidate beyond the k, besides measuring it
    scan_dropped_row: float  # each row that is listed, but ruled out before it is measured

    scan_build_row: float  # each row that is encoded
    scan_build_cell: float  # each cell of such a row
    tree_build_row: float  # each row that is put in a tree
    tree_build_cell: float  # each cell of such a row

    def streamed(self, rows: int, width: int, k: int) -> float:
        """One query of a direct search with rows in lanes, once those are laid out."""
        # With no lane for each neighbour, a query has no limit until it has listed a whole panel.
        listed = min(rows, PANEL_ROWS) if k >= TILE else 0
        start = self.scan_query + self.scan_neighbor * k + self.scan_candidate * listed
        return start + rows * (self.direct_row + width * self.direct_column)

    def closest(self, rows: int, width: int) -> float:
        """One query of a direct search for k = 1, or infinity where the rows are too many for that."""
        if rows * width > CLOSEST_CELLS:
            return math.inf
        measuring = self.scan_candidate + 2 * (self.pair + width * self.pair_column)
        return measuring + rows * (width + 4) * self.direct_column

    def in_buckets(self, rows: int, width: int, k: int) -> float:
        """One query of a direct search with queries in lanes, or infinity where it cannot be one."""
        if rows > MOST_ROWS or not k:
            return math.inf
        ordering = self.direct_slot * (2 * rows + k * bucket_count(rows, k))
        return (self.tree_neighbor + self.scan_candidate) * k + ordering + rows * width * self.direct_column


COSTS = Costs(
    pair=3,
    pair_column=1 / 8,
    exhaustive_neighbor=60,
    direct_row=0.2,
    direct_slot=0.03,
    direct_column=1 / 90,
    direct_layout_row=1,
    direct_layout_cell=0.08,
    tree_step=12,
    tree_cached_byte=0.3,
    tree_uncached_byte=0.4,
    tree_neighbor=20,
    tree_replacement=25,
    scan_query=120,
    scan_warm_up_row=1 / 5,
    scan_neighbor=55,
    scan_row=1 / 400,
    scan_tested_row=0.065,
    byte_column=1 / 280,
    word_column=1 / 160,
    grid_column=1 / 240,
    float_byte=1 / 260,
    scan_round=250,
    scan_candidate=15,
    scan_dropped_row=50,
    scan_build_row=45,
    scan_build_cell=1.5,
    tree_build_row=45,
    tree_build_cell=3,
)
