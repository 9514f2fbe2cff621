"""Search several back ends as one. Each holds some of the rows, and their candidates are pooled."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.search.backends.base import ALL_ROWS, Backend, Candidates, Request, united
from nearkin.search.execution.block import select_nearest
from nearkin.search.neighbors import Neighbors


class Part(NamedTuple):
    """A back end, and the numbers that its rows have in the whole, in ascending order."""

    backend: Backend
    rows: slice | np.ndarray
    is_allowed: bool = False  # whether it was made for one search, of rows that the mask allows

    def narrowed(self, request: Request) -> Request:
        """The request in terms of this part's own row numbers."""
        rows, groups, skip = self.rows, request.groups, request.skip
        assert skip is not None
        if len(groups):
            groups = groups[rows]
        elif isinstance(rows, slice):
            skip = skip - rows.start  # A negative number skips nothing.
        elif skip.max(initial=-1) >= 0:
            groups = rows
        needs_mask = len(request.allowed) and not self.is_allowed
        return request._replace(
            groups=groups, skip=skip, allowed=request.allowed[rows] if needs_mask else ALL_ROWS
        )

    def numbered(self, rows: np.ndarray) -> np.ndarray:
        """The numbers in the whole of some of its own rows."""
        return rows + self.rows.start if isinstance(self.rows, slice) else self.rows[rows]


class Union(Backend):
    """The parts of a table of `row_count` rows. A row that no part holds is never found."""

    def __init__(self, parts: Sequence[Part], like: Backend, row_count: int) -> None:
        self.parts, self._like, self.row_count = tuple(parts), like, row_count
        backends = [part.backend for part in parts] or [like]
        self._first = backends[0]
        self.name, self.metric = like.name, like.metric
        self.grain, self.ample_block = self._first.grain, self._first.ample_block
        self.few_queries = self._first.few_queries
        self.cost = sum(backend.cost for backend in backends)
        self.largest_block = min(backend.largest_block for backend in backends)

    @property
    def data(self) -> Any:
        """A copy of the rows of all the parts."""
        return joined([part.backend.data[:] for part in self.parts])

    def _with_each(self, change: Callable[[Backend], Backend]) -> Backend:
        parts = [part._replace(backend=change(part.backend)) for part in self.parts]
        is_same = all(new.backend is old.backend for new, old in zip(parts, self.parts, strict=True))
        return self if is_same else Union(parts, self._like, self.row_count)

    def for_batch(self, queries: int, k: int) -> Backend:
        return self._with_each(lambda backend: backend.for_batch(queries, k))

    def for_retry(self, queries: int, k: int, capacity: int) -> Backend:
        return self._with_each(lambda backend: backend.for_retry(queries, k, capacity))

    def on_threads(self, threads: int) -> Backend:
        return self._with_each(lambda backend: backend.on_threads(threads))

    def visiting_order(self, Q: Any, span: slice, threads: int) -> np.ndarray:
        return self._first.visiting_order(Q, span, threads)

    def as_queries(self, Q: Any) -> Any:
        return self._like.as_queries(Q)

    def candidates(self, Q: Any, request: Request, capacity: int) -> Candidates:
        found: list[Candidates] = []
        for part in self.parts:
            distances, rows, offsets, failed = part.backend.candidates(Q, part.narrowed(request), capacity)
            some = Neighbors(distances, part.numbered(rows), offsets)
            if request.k and not found and len(self.parts) > 1:  # Its k-th distances limit the other parts.
                some = select_nearest(some.distances, some.rows, some.offsets, request.k, request.radius)
                request = request._replace(radius=np.minimum(request.radius, some.kth_distances(request.k)))
            found.append(Candidates(some.distances, some.rows, some.offsets, failed))
        if len(found) == 1:
            return found[0]
        offsets, overflowed = np.zeros(Q.shape[0] + 1, np.int64), np.zeros(Q.shape[0], bool)
        return united(found or [Candidates(np.empty(0), np.empty(0, np.int64), offsets, overflowed)])


def joined(pieces: Sequence[Any]) -> Any:
    """A new table of these rows, all dense or all sparse."""
    return sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)


def parts_of(backend: Backend) -> tuple[Part, ...]:
    """The parts of a union, or any other back end as the only one."""
    return backend.parts if isinstance(backend, Union) else (Part(backend, slice(0, backend.row_count)),)
