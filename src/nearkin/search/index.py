"""The index: rows in, exact neighbours out."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin.search.metrics import METRICS
from nearkin.search.neighbors import Neighbors
from nearkin.search.threads import spans


class Index:
    """Exhaustive search of dense rows."""

    backend = "exhaustive"

    def __init__(
        self,
        X: Any,
        metric: str | Callable[..., float] = "euclidean",
        *,
        metric_params: dict[str, Any] | None = None,
        backend: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.data = X.toarray() if sparse.issparse(X) else np.array(X)
        self.shape = self.data.shape
        self.metric = metric if callable(metric) else METRICS[metric].name
        self.metric_params = metric_params or {}

    def query(self, Q: Any = None, k: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Distances and row numbers of the k nearest. With no Q, each row against the others."""
        return self.nearest(Q, k).table()

    def query_radius(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        """Distances and row numbers within the radius, one array for each query."""
        return self.within(Q, radius).ragged()

    def nearest(self, Q: Any, k: int, *, groups: Any = None, skip: Any = None) -> Neighbors:
        """The k nearest rows that each query may see.

        `groups` gives each training row a whole number (by default its row number), and query i sees no
        row of the group `skip[i]`. With Q=None, each row skips its own group.
        """
        found = self._search(Q, np.inf, k, groups, skip)
        if (found.counts < k).any():
            raise ValueError(f"k={k} is more than the rows that a query may see.")
        return found

    def within(self, Q: Any, radius: Any, *, groups: Any = None, skip: Any = None) -> Neighbors:
        """Every row that each query may see at a distance of at most `radius` (one, or one a query)."""
        return self._search(Q, radius, None, groups, skip)

    def within_blocks(
        self, Q: Any, radius: Any, *, groups: Any = None, skip: Any = None
    ) -> Iterator[Neighbors]:
        """`within` for consecutive blocks of queries, each of bounded memory."""
        yield self.within(Q, radius, groups=groups, skip=skip)

    def _search(self, Q: Any, radius: Any, k: int | None, groups: Any, skip: Any) -> Neighbors:
        groups = np.arange(self.shape[0]) if groups is None else np.asarray(groups)
        if Q is None:
            Q, skip = self.data, groups if skip is None else skip
        Q = Q.toarray() if sparse.issparse(Q) else np.asarray(Q)
        skip, radius = np.broadcast_to(-1 if skip is None else skip, len(Q)), np.broadcast_to(radius, len(Q))
        name = "cityblock" if self.metric == "manhattan" else self.metric
        found = []
        for block in spans(len(Q), 256):
            table = cdist(Q[block], self.data, name, **self.metric_params)
            for distances, barred, reach in zip(table, skip[block], radius[block], strict=True):
                seen = groups != barred
                if k is not None and k <= seen.sum():
                    reach = np.partition(distances[seen], k - 1)[k - 1]
                rows = np.flatnonzero(seen & (distances <= reach))
                rows = rows[np.argsort(distances[rows], kind="stable")[:k]]
                found.append(Neighbors(distances[rows], rows, np.array([0, len(rows)])))
        return Neighbors.concatenate(found)
