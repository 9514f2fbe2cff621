"""Add rows to a back end without building it again. They become a segment, and segments join as they grow.

Each segment is several times the size of the next, so there are few, and a row is indexed again only a few
times each time that the table grows eightfold.
"""

from collections.abc import Callable
from typing import Any

from nearkin.search.backends.base import Backend
from nearkin.search.backends.union import Part, Union, joined, parts_of
from nearkin.search.costs import COSTS
from nearkin.search.planner.plan import TINY_TABLE

_RATIO = 8  # A segment joins the one before it once that has no more than so many times its rows.
_TOLERATED = 0.25  # of a query's time in a single segment
_CALL, _SEGMENT_CALL, _NEIGHBOR = 2e4, 1e5, 30  # nanoseconds: a search; each segment; merging a neighbour


def with_rows(backend: Backend, rows: Any, build: Callable[[Any], Backend]) -> Backend:
    """A back end of the old rows followed by the new. `build` indexes rows that it may keep."""
    parts, pieces, size = list(parts_of(backend)), [rows], rows.shape[0]
    total = backend.row_count + size
    while parts and _should_join(parts[-1].backend.row_count, size):
        last = parts.pop().backend
        pieces, size = [last.data[:], *pieces], size + last.row_count
    new = build(joined(pieces))
    return Union([*parts, Part(new, slice(total - size, total))], parts[0].backend, total) if parts else new


def _should_join(earlier: int, later: int) -> bool:
    """A tiny segment has no index to lose, so it takes in new rows until it is worth one."""
    return earlier <= TINY_TABLE or (later > TINY_TABLE and later * _RATIO >= earlier)


def overhead(backend: Backend, hidden: int, queries: int, k: int) -> float:
    """About how many nanoseconds a search loses to later segments and hidden rows, or 0 if that is little."""
    first, *later = (part.backend for part in parts_of(backend))

    def searching(segment: Backend) -> float:
        return max(queries, segment.grain / 2) * segment.cost + queries * k * _NEIGHBOR

    plain, extra = _CALL + searching(first), sum(_SEGMENT_CALL + searching(segment) for segment in later)
    if hidden:  # They may be just the rows near a query, which a back end that prunes must then walk past.
        extra += _SEGMENT_CALL / 2 + plain * (1 if first.prunes else hidden / backend.row_count)
    return extra if first.prunes or extra > _TOLERATED * plain else 0.0


def joining_time(backend: Backend) -> float:
    """About how many nanoseconds it takes to index all the rows as one segment."""
    cells = parts_of(backend)[0].backend.cells_per_row
    return 10 * _SEGMENT_CALL + backend.row_count * (COSTS.tree_build_row + cells * COSTS.tree_build_cell)
