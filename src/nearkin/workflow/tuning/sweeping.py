"""Score every k and weighting of a space from one leave-one-out search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin import rules
from nearkin.rules import Scorer
from nearkin.search import Neighbors
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.rows import Rows
from nearkin.workflow.tuning.scorers import steadier


class ValidationSet(NamedTuple):
    """A predictor, and those of its rows that had no say in its space."""

    predictor: Predictor
    checked: Rows


class Trial(NamedTuple):
    """One setting's score on the checked rows."""

    k: int
    weights: str
    score: float


class Sweep:
    """Predicts each checked row from the rows outside its group. The sets differ only in their spaces."""

    def __init__(self, sets: Sequence[ValidationSet], ks: Sequence[int]) -> None:
        self._predictor, self._ks = sets[0].predictor, ks
        self._size = min(max(ks) + 1, self._predictor.rows.others)
        found = [predictor.search(rows.values, self._size, rows.groups) for predictor, rows in sets]
        self._found = Neighbors.concatenate(found)
        self.truth = np.concatenate([rows.targets for _, rows in sets])

    def trials(self, weighting: str, scorer: Scorer) -> list[Trial]:
        """A trial for each k that there are rows enough for."""
        ks = [k for k in self._ks if rules.search_size(k, weighting) <= self._size]
        scores = self._scores(weighting, ks, scorer) if ks else []
        return [Trial(k, weighting, score) for k, score in zip(ks, scores, strict=True)]

    def best(self, trials: list[Trial], scorer: Scorer) -> Trial:
        """The trial with the highest score. The steadier scorer settles accuracy's many ties."""
        scores = np.nan_to_num([trial.score for trial in trials], nan=-np.inf)
        leaders = [trials[position] for position in np.flatnonzero(scores == scores.max())]
        return max(leaders, key=lambda trial: self._scores(trial.weights, [trial.k], steadier(scorer)))

    def _scores(self, weighting: str, ks: list[int], scorer: Scorer) -> list[float]:
        if not scorer.needs_shares:  # A row with no voter still has shares, all 0.
            self._predictor.check_distances(self._found)
        grid = rules.Grid([weighting], ks, scorer)
        return grid.scores(self._predictor.vote, self._found, self.truth)[0].tolist()
