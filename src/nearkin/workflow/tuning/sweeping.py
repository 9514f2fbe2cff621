"""Score every k and weighting of a space from one leave-one-out search."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin import rules
from nearkin.rules import Scorer
from nearkin.search import Neighbors
from nearkin.workflow.forward import Split
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.tuning.goal import steadier


class ValidationSet(NamedTuple):
    """A predictor, and the positions of rows that had no say in its space.

    `earlier` marks the rows that may vote for them, if that is not all outside their groups.
    """

    predictor: Predictor
    checked: np.ndarray
    earlier: np.ndarray | None = None


def validation_sets(predictor: Predictor, splits: Sequence[Split]) -> list[ValidationSet]:
    """One set for each forward step, or else one for all the folds, since a single search serves them."""
    if predictor.rows.steps:
        return [ValidationSet(predictor, split.checked, split.learning) for split in splits]
    return [ValidationSet(predictor, np.concatenate([split.checked for split in splits]))]


class Trial(NamedTuple):
    """One setting's score on the checked rows."""

    k: int
    weights: str
    score: float


class Sweep:
    """Predicts each checked row from the rows that may vote for it. The sets differ only in their spaces."""

    def __init__(self, sets: Sequence[ValidationSet], ks: Sequence[int]) -> None:
        self._predictor, self._ks = sets[0].predictor, ks
        self._size = min(max(ks) + 1, self._predictor.rows.others)
        found = [
            predictor.search_held_out(checked, earlier, self._size) for predictor, checked, earlier in sets
        ]
        self._found = Neighbors.concatenate(found)
        self.checked = np.concatenate([one.checked for one in sets])
        self._vote = self._predictor.vote
        self.truth = self._predictor.rows.targets[self.checked]

    def adjusted(self, targets_of: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Sweep:
        """The same sweep, in which the checked rows' neighbours vote with other targets."""
        nearest, sweep = self._found.table()[1], copy.copy(self)
        # Each pair of a row and a neighbour becomes a voter of its own.
        sweep._found = replace(self._found, rows=np.arange(nearest.size))
        sweep._vote = replace(self._vote, targets=targets_of(self.checked, nearest).ravel())
        return sweep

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

    def answers(self, trial: Trial) -> np.ndarray:
        """Under one setting, each class's share of the checked rows' votes, or their predicted values."""
        if self._vote.classes:
            return self._vote.shares(self._found, trial.weights, trial.k)
        return self._vote.predictions(self._found, trial.weights, [trial.k])[0]

    def _scores(self, weighting: str, ks: list[int], scorer: Scorer) -> list[float]:
        if not scorer.needs_shares:  # A row with no voter still has shares, all 0.
            self._predictor.check_distances(self._found)
        grid = rules.Grid([weighting], ks, scorer)
        return grid.scores(self._vote, self._found, self.truth)[0].tolist()
