"""The cost model: formulas that turn counts of work into nanoseconds."""

from typing import NamedTuple

from nearkin.kernels.tree.walk import CHUNK
from nearkin.search.backends.scan.codings import BYTES, Coding
from nearkin.search.costs import Costs

ALWAYS_TREE = 5  # columns, up to which a tree is always the best index
SOMETIMES_TREE = 32  # and up to which it is tried first
_DIRECT_SETUP, _TREE_SETUP, _TRIALS = 3e4, 2e5, 2.5e6  # nanoseconds of Python, for which every thread waits
_SCAN_SETUP = 7e5  # the same, with no trial
SMALL_TABLE, SMALL_CELLS = 1500, 2**18  # A table with fewer rows and fewer cells gets no trial.
_WARM_UP_ROWS = 1400  # After so many, a scan's limits are tight.
_CACHE_BYTES = 2**23
_USUAL_ROWS_PER_QUERY = 4  # This is assumed where the number of queries is unknown.
# Candidates lie all over the table, so each takes as long to measure as this many pairs in a row.
_SCAN_CANDIDATE_PAIRS = 1.5
_TREE_CANDIDATE_PAIRS = 4  # A leaf is stored by column, so each cell is a separate fetch.


class CostModel(NamedTuple):
    """Estimates for one table and one k, each in nanoseconds for one query."""

    costs: Costs
    rows: int
    width: int
    itemsize: int
    k: int
    expected_queries: int | None = None

    @property
    def is_small(self) -> bool:
        """Whether a trial would take too long beside the search."""
        return self.rows < SMALL_TABLE and self.rows * self.width < SMALL_CELLS

    def pair(self) -> float:
        """Measuring one row with the reference formula."""
        return self.costs.pair + self.width * self.costs.pair_column

    def exhaustive(self) -> float:
        """Measuring every row."""
        return self.costs.exhaustive_neighbor * self.k + self.rows * self.pair()

    def direct(self) -> float:
        """Comparing every row by float32 dot products, with a share of laying the rows out."""
        costs, rows, width = self.costs, self.rows, self.width
        once = _DIRECT_SETUP + rows * (costs.direct_layout_row + width * costs.direct_layout_cell)
        each = min(costs.streamed(rows, width, self.k), costs.in_buckets(rows, width, self.k))
        if self.k == 1:
            each = min(each, costs.closest(rows, width))
        return each + once / self._queries()

    def untried_index(self) -> float:
        """A guess at the best index, before any trial."""
        if self.width <= ALWAYS_TREE:
            return self.tree(steps=4 + 2**self.width, candidates=self.k)
        encoding_the_query = self.width * self.costs.scan_build_cell
        return self.scan(BYTES, self.rows) + encoding_the_query

    def tree_trial(self) -> float:
        """A query's share of building a tree of all the rows, and trying it."""
        return self.tree_build() + _TREE_SETUP / self._queries()

    def untried_build(self) -> float:
        """A query's share of planning and building that index."""
        if self.width <= ALWAYS_TREE:
            return self.tree_trial()
        return self.scan_build() + (_SCAN_SETUP if self.is_small else _TRIALS) / self._queries()

    def tree(self, steps: float, candidates: float) -> float:
        """A walk that tests so many nodes and chunks, and leaves so many candidates to measure."""
        # The more of the table a walk sees, the more often one of its k nearest so far is replaced.
        share_seen = min(1, steps * CHUNK / self.rows)
        neighbor = self.costs.tree_neighbor + self.costs.tree_replacement * share_seen
        surplus = _TREE_CANDIDATE_PAIRS * max(candidates - self.k, 0) * self.pair()
        return neighbor * self.k + steps * self.tree_step() + surplus

    def tree_step(self) -> float:
        """Testing one node, or one chunk of a leaf. A tree stores at least four bytes for a cell."""
        is_cached = self.rows * self.width * self.itemsize < _CACHE_BYTES
        byte = self.costs.tree_cached_byte if is_cached else self.costs.tree_uncached_byte
        return self.costs.tree_step + self.width * max(self.itemsize, 4) * byte

    def scan(self, coding: Coding, tested: float, surplus: float = 0, dropped: float = 0) -> float:
        """A scan that tests so many rows, measures a `surplus` beyond the k, and lists `dropped` in vain."""
        costs = self.costs
        start = costs.scan_query + costs.scan_warm_up_row * min(self.rows, _WARM_UP_ROWS)
        fixed = start + costs.scan_neighbor * self.k + costs.scan_row * self.rows
        testing = tested * (costs.scan_tested_row + self.width * coding.column_cost(costs))
        return fixed + testing + surplus * self.scan_candidate() + costs.scan_dropped_row * dropped

    def scan_candidate(self) -> float:
        """Listing and measuring one more row that a scan lets through."""
        return self.costs.scan_candidate + _SCAN_CANDIDATE_PAIRS * self.pair()

    def scan_build(self) -> float:
        """A query's share of encoding all the rows."""
        return self._rows_per_query() * (self.costs.scan_build_row + self.width * self.costs.scan_build_cell)

    def tree_build(self) -> float:
        """A query's share of putting all the rows in a tree."""
        return self._rows_per_query() * (self.costs.tree_build_row + self.width * self.costs.tree_build_cell)

    def _rows_per_query(self) -> float:
        return self.rows / self._queries()

    def _queries(self) -> float:
        if self.expected_queries is None:
            return self.rows / _USUAL_ROWS_PER_QUERY
        return max(self.expected_queries, 1)
