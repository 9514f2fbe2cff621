"""What a worker holds and does: the index of some consecutive training rows, and its search."""

import pickle
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from nearkin.cluster.index.merge import SearchResult, merge
from nearkin.search.index import Index
from nearkin.search.neighbors import Neighbors


class Queries(NamedTuple):
    """A block of queries. `skip` is the global row, or the group, that each may not see."""

    rows: Any
    radius: Any
    skip: np.ndarray | None
    exclude: Any  # a matrix of queries by global rows, or None


class Groups(NamedTuple):
    """The groups of one shard's rows. Each shard numbers its own, so no list of them all is ever made."""

    names: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Groups:
        return cls(*np.unique(values.reshape(len(values)), return_inverse=True))

    def find(self, names: np.ndarray) -> np.ndarray:
        """The number of each of these groups, or −1 if the shard has no row of it."""
        numbers = np.searchsorted(self.names, names).clip(max=len(self.names) - 1)
        return np.where(self.names[numbers] == names, numbers, -1)


class Shard:
    """The rows from number `start` on, indexed, with a row of `payload` (such as targets) for each.

    It searches on one thread, since Dask runs a task on each of a worker's threads.
    """

    def __init__(self, rows: Any, payload: np.ndarray | None, start: int, settings: dict[str, Any]) -> None:
        try:
            self.index = Index(rows, **settings, n_jobs=1)
        except ValueError as error:
            raise ValueError(f"In the shard whose row 0 is row {start:,} of X: {error}") from None
        self.start, self.size = start, rows.shape[0]
        self.payload = np.empty((self.size, 0)) if payload is None else payload
        self._bytes = _bytes_in(self.index) + self.payload.nbytes

    def __sizeof__(self) -> int:
        """Dask weighs this when it decides what to move, and what to spill to disk."""
        return self._bytes

    def rows(self) -> Any:
        return self.index.data

    def row_numbers(self) -> np.ndarray:
        return np.arange(self.start, self.start + self.size)

    def backend(self) -> str:
        return self.index.backend

    def search(
        self, groups: Groups | None, where: Any, queries: Queries, k: int, so_far: SearchResult | None
    ) -> SearchResult:
        """Improve on what other shards found: the k nearest or, if k is 0, all within the radius."""
        Q, radius, skip, exclude = queries
        if not Q.shape[0]:
            return SearchResult(Neighbors.concatenate([]), self.payload[:0])
        if skip is not None:
            skip = groups.find(skip) if groups else np.where(skip < self.start, -1, skip - self.start)
        numbers = groups.numbers if groups else None
        if so_far is not None:
            radius = np.minimum(radius, so_far.neighbors.kth_distances(k))
        visible = {"groups": numbers, "skip": skip, "where": where}
        if k:
            own = None if exclude is None else exclude[:, self.start : self.start + self.size]
            local = self.index.nearest(
                Q, min(k, self.size), radius=radius, exclude=own, keep_nan=True, **visible
            )
        else:
            local = self.index.within(Q, radius, **visible)
        neighbors = Neighbors(local.distances, local.rows + self.start, local.offsets)
        found = SearchResult(neighbors, self.payload.take(local.rows, axis=0))
        if so_far is None:
            return found
        return merge(k, so_far, found) if len(local.rows) else so_far


def _bytes_in(index: Index) -> int:
    """The memory that an index holds. Pickling its attributes finds every array, and copies none."""
    arrays: list[pickle.PickleBuffer] = []
    rest = cloudpickle.dumps(vars(index), protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(array.raw().nbytes for array in arrays)
