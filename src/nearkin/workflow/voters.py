"""The training rows as they are searched in one space."""

from typing import Protocol

import numpy as np

from nearkin.search import Index, Neighbors
from nearkin.search.metrics import MetricName
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.embedding import Embedding

_EMBEDDED_VOTERS = 128
_SHARPNESS = 1.3  # All the rows lie closer together than those of a training batch did.


class Placing(Protocol):
    def points(self, values: np.ndarray) -> np.ndarray: ...


class Voters[AnySpace: Placing]:
    """An index of the training rows in a space."""

    def __init__(self, rows: Rows, space: AnySpace, metric: MetricName, n_jobs: int | None) -> None:
        self.rows, self.space, self.metric, self.n_jobs = rows, space, metric, n_jobs
        self.index = Index(space.points(rows.values), metric, n_jobs=n_jobs)

    def search(self, values: np.ndarray, size: int, skip: np.ndarray | None = None) -> Neighbors:
        """The nearest training rows, leaving out the group `skip[i]` for row i."""
        groups = None if skip is None else self.rows.groups
        return self.index.nearest(self.space.points(values), size, groups=groups, skip=skip)

    def search_held_out(self, checked: np.ndarray, earlier: np.ndarray | None, size: int) -> Neighbors:
        """Search for some training rows among those outside their groups, or among the `earlier` ones."""
        rows = self.rows
        if earlier is None:
            return self.search(rows.values[checked], size, rows.groups[checked])
        index = Index(self.space.points(rows.values[earlier]), self.metric, n_jobs=self.n_jobs)
        found = index.nearest(self.space.points(rows.values[checked]), size)
        return Neighbors(found.distances, np.flatnonzero(earlier)[found.rows], found.offsets)


class EmbeddedVoters(Voters[Embedding]):
    """Many neighbours in an embedding, whose votes fall off with distance as they did in its training."""

    def __init__(self, rows: Rows, embedding: Embedding, n_jobs: int | None) -> None:
        super().__init__(rows, embedding, "euclidean", n_jobs)

    def size(self, *, held_out: bool) -> int:
        """How many vote."""
        return min(_EMBEDDED_VOTERS, self.rows.others if held_out else len(self.rows))

    @staticmethod
    def votes(found: Neighbors) -> tuple[np.ndarray, np.ndarray]:
        """Each query's voters, and their shares of its vote."""
        distances, rows = found.table()
        weights = np.exp((distances[:, :1] - distances) * _SHARPNESS)
        return rows, weights / weights.sum(axis=1, keepdims=True)
