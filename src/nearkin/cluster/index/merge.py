"""Join the neighbours that several shards found, through the engine's one selection."""

from dataclasses import dataclass

import numpy as np

from nearkin.search.backends.base import ANY_DISTANCE, pooled
from nearkin.search.execution.block import select_nearest
from nearkin.search.neighbors import Neighbors


@dataclass(frozen=True, eq=False)
class SearchResult:
    """Neighbours by global row number, and for each a row of `payload`, such as its targets and weight."""

    neighbors: Neighbors
    payload: np.ndarray

    def __len__(self) -> int:
        return len(self.neighbors)

    def __sizeof__(self) -> int:
        return 16 * len(self.payload) + self.payload.nbytes + self.neighbors.offsets.nbytes

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        return self.neighbors.table()

    def padded_table(self, k: int, row_count: int, has_radius: bool) -> tuple[np.ndarray, np.ndarray]:
        mark = self.neighbors.within_radius if has_radius else self.neighbors.padded
        return mark(k, row_count).table()

    def ragged(self) -> tuple[np.ndarray, np.ndarray]:
        return self.neighbors.ragged()


def stack(*blocks: SearchResult) -> SearchResult:
    """The results of consecutive blocks of queries as one."""
    neighbors = Neighbors.concatenate(block.neighbors for block in blocks)
    return SearchResult(neighbors, np.concatenate([block.payload for block in blocks]))


def merge(k: int, *parts: SearchResult) -> SearchResult:
    """The first k (all, if k is 0) of what different shards found for the same queries.

    To find each kept neighbour's payload afterwards, its position is packed into bits below its row number.
    Row numbers differ, so those bits never decide an order.
    """
    total = sum(len(part.neighbors.rows) for part in parts)
    bits, tagged, first = total.bit_length(), [], 0
    for found in (part.neighbors for part in parts):
        if found.rows.max(initial=0) >> (63 - bits):
            raise ValueError(f"A block of queries has {total:,} neighbours. Use smaller blocks.")
        tags = (found.rows << bits) + np.arange(first, first + len(found.rows))
        tagged.append(Neighbors(found.distances, tags, found.offsets))
        first += len(tags)
    kept = select_nearest(*pooled(tagged), k, ANY_DISTANCE)
    payload = np.concatenate([part.payload for part in parts]).take(kept.rows & ((1 << bits) - 1), axis=0)
    return SearchResult(Neighbors(kept.distances.copy(), kept.rows >> bits, kept.offsets), payload)
