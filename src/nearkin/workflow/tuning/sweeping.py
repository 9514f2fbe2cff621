"""Score every k and weighting of a space from one leave-one-out search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin import rules
from nearkin.search import Neighbors
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.rows import Rows
from nearkin.workflow.tuning.measures import Measure, steadier


class View(NamedTuple):
    """A predictor, and those of its rows that had no say in its space."""

    predictor: Predictor
    checked: Rows


class Trial(NamedTuple):
    """One setting's score on the checked rows."""

    k: int
    weights: str
    score: float


class Sweep:
    """Predicts each checked row from the rows outside its group. The views differ only in their spaces."""

    def __init__(self, views: Sequence[View], ks: Sequence[int]) -> None:
        self._predictor, self._ks = views[0].predictor, ks
        self._size = min(max(ks) + 1, self._predictor.rows.others)
        found = [predictor.search(rows.values, self._size, rows.groups) for predictor, rows in views]
        self._found = Neighbors.concatenate(found)
        self.truth = np.concatenate([view.checked.targets for view in views])

    def trials(self, weighting: str, measure: Measure) -> list[Trial]:
        """A trial for each k that there are rows enough for."""
        ks = [k for k in self._ks if rules.search_size(k, weighting) <= self._size]
        scores = self._scores(weighting, ks, measure) if ks else []
        return [Trial(k, weighting, score) for k, score in zip(ks, scores, strict=True)]

    def best(self, trials: list[Trial], measure: Measure) -> Trial:
        """The trial with the highest score. The steadier measure settles accuracy's many ties."""
        scores = np.nan_to_num([trial.score for trial in trials], nan=-np.inf)
        leaders = [trials[position] for position in np.flatnonzero(scores == scores.max())]
        return max(leaders, key=lambda trial: self._scores(trial.weights, [trial.k], steadier(measure)))

    def _scores(self, weighting: str, ks: list[int], measure: Measure) -> list[float]:
        if measure.of_shares:
            return [
                measure.function(self.truth, self._predictor.shares(self._found, weighting, k)) for k in ks
            ]
        return [
            measure.function(self.truth, row) for row in self._predictor.sweep(self._found, weighting, ks)
        ]
