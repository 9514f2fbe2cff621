"""The one loop that scores every k and weighting from a single search.

The CV estimators, `nearkin.fit` and Dask's workers all come here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nearkin.rules.scores import Scorer
from nearkin.rules.statistics import Statistics
from nearkin.rules.sweep import sweep_means, sweep_winners
from nearkin.rules.vote import shares
from nearkin.rules.weights import Ballots, Weighting, cast, search_size
from nearkin.search import Neighbors

# For each weighting, and in it for each k, the statistics of that setting or None if it has no score.
type GridStatistics = list[list[Statistics | None]]


@dataclass(frozen=True, eq=False)
class Vote:
    """All that turns neighbours into answers for one output, except k and the weighting.

    `targets` has each training row's class number below `classes`, or its value if `classes` is 0.
    `tie_break` and `seed` are as in `winners`; `columns` and `row_weights` as in `cast`.
    """

    targets: np.ndarray
    classes: int = 0
    tie_break: str = "lowest"
    seed: int = 0
    columns: int = 1
    row_weights: np.ndarray | None = None

    def ballots(self, found: Neighbors, weighting: Weighting, k: int) -> Ballots:
        """The first k neighbours of each query, and their weights."""
        return cast(found, weighting, k, columns=self.columns, row_weights=self.row_weights)

    def shares(self, found: Neighbors, weighting: Weighting, k: int) -> np.ndarray:
        """Each class's share of the vote, of shape (queries, classes)."""
        return shares(self.ballots(found, weighting, k), self.targets, self.classes)

    def predictions(self, found: Neighbors, weighting: Weighting, ks: Sequence[int]) -> np.ndarray:
        """The predictions for each k, of shape (len(ks), queries): −1 or NaN where nobody votes."""
        columns, weights = self.columns, self.row_weights
        if not self.classes:
            return sweep_means(found, weighting, ks, self.targets, columns=columns, row_weights=weights)
        election = (self.targets, self.classes, self.tie_break, self.seed)
        return sweep_winners(found, weighting, ks, *election, columns=columns, row_weights=weights)


@dataclass(frozen=True)
class Grid:
    """Every pair of a weighting and a k, and the score by which they are compared."""

    weightings: Sequence[Weighting]
    ks: Sequence[int]
    scorer: Scorer

    def scores(
        self, vote: Vote, found: Neighbors, truth: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """The scores of held-out rows with these neighbours, of shape (weightings, ks).

        A setting scores NaN if it needs more neighbours than were found, or leaves a row with no prediction.
        """
        return self.finish(self.statistics(vote, found, truth, weights))

    def statistics(
        self, vote: Vote, found: Neighbors, truth: np.ndarray, weights: np.ndarray | None = None
    ) -> GridStatistics:
        """What one block of the held-out rows contributes to `scores`."""
        table = []
        for weighting in self.weightings:
            ks = [k for k in self.ks if search_size(k, weighting) <= found.offsets[1]]
            answers = self._answers(vote, found, weighting, ks)
            by_k = {k: self.scorer.statistics(truth, answer, weights) for k, answer in answers}
            table.append([by_k.get(k) for k in self.ks])
        return table

    @staticmethod
    def merge(*blocks: GridStatistics) -> GridStatistics:
        """The statistics of several blocks as one."""
        return [list(map(_merged, *rows, strict=True)) for rows in zip(*blocks, strict=True)]

    def finish(self, table: GridStatistics) -> np.ndarray:
        """The scores that follow from the statistics of all the rows."""
        finish = self.scorer.finish
        return np.array([[np.nan if cell is None else finish(cell) for cell in row] for row in table])

    def _answers(
        self, vote: Vote, found: Neighbors, weighting: Weighting, ks: list[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each k that can be scored, with the answers that the scorer takes."""
        if self.scorer.needs_shares:
            yield from ((k, vote.shares(found, weighting, k)) for k in ks)
        elif ks:
            predictions = vote.predictions(found, weighting, ks)
            missing = predictions.min(axis=1) < 0 if vote.classes else np.isnan(predictions).any(axis=1)
            yield from ((k, row) for k, row, gap in zip(ks, predictions, missing, strict=True) if not gap)


def _merged(*parts: Statistics | None) -> Statistics | None:
    known = [part for part in parts if part is not None]
    return reduce(lambda a, b: a.merge(b), known) if len(known) == len(parts) else None
