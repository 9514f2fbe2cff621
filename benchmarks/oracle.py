"""Checks answers against an exhaustive float64 search that shares no code with any contender's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import norm
from scipy.spatial.distance import cdist

from benchmarks.workloads import Workload

# Room for another order of summation in float64, and far too little for float32.
RELATIVE, ABSOLUTE = 1e-10, 1e-13


@dataclass(frozen=True)
class Truth:
    """One query's distance to every row, and the distances of its right answer in order."""

    to_all: np.ndarray
    answer: np.ndarray
    any_order: bool = False

    def recall(self, rows: np.ndarray) -> float:
        """The share of the right answer that is among the rows. A row that ties is as good as another."""
        if not len(self.answer):
            return 1.0
        real = np.unique(rows[(rows >= 0) & (rows < len(self.to_all))]).astype(np.intp)
        near = self.to_all[real] <= self.answer[-1] * (1 + RELATIVE) + ABSOLUTE
        return min(1.0, np.count_nonzero(near) / len(self.answer))

    def is_met_by(self, rows: np.ndarray, distances: np.ndarray) -> bool:
        """Whether these are the right rows at the right distances, nearer first, then by row number."""
        order = np.lexsort((rows, distances))
        return bool(
            len(rows) == len(self.answer)
            and self.recall(rows) == 1
            and np.allclose(distances[order], self.answer, RELATIVE, ABSOLUTE)
            and np.allclose(distances, self.to_all[rows], RELATIVE, ABSOLUTE)
            and (self.any_order or np.array_equal(order, np.arange(len(rows))))
        )


def truths(workload: Workload, sample: np.ndarray) -> Iterator[Truth]:
    """The truth for each sampled query."""
    dtype = np.uint8 if workload.metric == "hamming" else np.float64
    X = workload.X.astype(dtype, copy=False)
    for query in sample:
        to_all = _distances(workload.queries[query : query + 1].astype(dtype), X, workload.metric)
        if workload.Q is None:
            to_all[query] = np.inf
        if workload.where is not None:
            to_all[~workload.where] = np.inf
        if workload.radius is None:
            yield Truth(to_all, np.sort(np.partition(to_all, workload.k - 1)[: workload.k]))
        else:  # `radius_neighbors` does not sort by default
            yield Truth(to_all, np.sort(to_all[to_all <= workload.radius]), any_order=True)


def _distances(query: np.ndarray, X: np.ndarray, metric: str) -> np.ndarray:
    if metric == "cosine" and sparse.issparse(X):
        return 1 - X @ query.toarray()[0] / (norm(X, axis=1) * norm(query))
    if metric == "hamming":
        return np.bitwise_count(X ^ query).sum(axis=1) / (8 * X.shape[1])
    if metric == "haversine":
        north, east = (np.sin((X - query) / 2) ** 2).T
        return 2 * np.arcsin(np.sqrt(north + np.cos(X[:, 0]) * np.cos(query[0, 0]) * east))
    return cdist(query, X, "cityblock" if metric == "manhattan" else metric)[0]
