"""Choose the space: scalings, reductions, metrics and learned weights compete on the same rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.rules import Scorer
from nearkin.search import Index
from nearkin.search.metrics import MetricName
from nearkin.tables import Column
from nearkin.workflow.options import LEARNED, Options
from nearkin.workflow.predictor import Predictor, Settings
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces import learning
from nearkin.workflow.spaces.scaling import reduced, scaled
from nearkin.workflow.spaces.space import Space
from nearkin.workflow.tuning.goal import steadier
from nearkin.workflow.tuning.progress import ProgressTracker
from nearkin.workflow.tuning.sweeping import Sweep, ValidationSet, validation_sets

_FOLDS = 3
_ENOUGH_CHECKED, _RANKING_FACTOR = 1_000, 5
_MOST_IN_A_FOLD = 4_000
_KS = (1, 3, 7, 15, 31)
_RANKING_KS = (7, 15, 31, 101)  # Few voters leave most rows tied.
_LEAST_ROWS_TO_LEARN = 30
_WIDE = 30
_MANY_LEVELS = 1_000
_COMPONENTS = (8, 16, 32, 64)


class Candidate(NamedTuple):
    """A space's score at its best k, and the validation sets on which that was measured."""

    score: float
    validation_sets: list[ValidationSet]

    @property
    def predictor(self) -> Predictor:
        """Holds the candidate's space and settings."""
        return self.validation_sets[0].predictor


class SpaceSelection:
    """Scores candidate spaces by leave-one-out, on the rows of up to three folds, or in forward steps."""

    def __init__(
        self,
        rows: Rows,
        columns: Sequence[Column],
        options: Options,
        scorer: Scorer,
        tracker: ProgressTracker,
    ) -> None:
        self._rows, self._options, self._scorer, self._tracker = rows, options, steadier(scorer), tracker
        self._encoder = rows.encoder(columns)
        splits = [split._replace(checked=split.checked[:_MOST_IN_A_FOLD]) for split in rows.splits(_FOLDS)]
        # An AUC is only as sure as the rarer class has rows.
        wanted = _ENOUGH_CHECKED * (_RANKING_FACTOR if scorer.name == "roc_auc" else 1)
        enough = 1 + np.searchsorted(np.cumsum([len(split.checked) for split in splits]), wanted)
        # Periods differ more than folds do, so every step counts.
        steps = [split._replace(checked=split.checked[:_ENOUGH_CHECKED]) for split in splits]
        self._splits = steps if rows.steps else splits[:enough]

    def fixed(self) -> Candidate | None:
        """The best scaling under the first metric, then the best reduction of it, then the best metric."""
        first, *other_metrics = self._options.metrics
        scales = [scale for scale in self._options.scales if scale != LEARNED]
        if not scales:
            return None
        values, numeric = self._rows.values, self._encoder.numeric
        # Scalings differ only in the numbers. Among this many levels, each further space costs far more
        # than it could gain, since equal weights lose to learned ones there.
        if (~numeric).sum() > _MANY_LEVELS:
            scales, other_metrics = scales[:1], []
        elif not numeric.any():
            scales = scales[:1]
        best = _best(
            self._candidate(scaled(self._encoder, values, s), self._settings(s, first)) for s in scales
        )
        if counts := self._component_counts():
            spaces, settings = reduced(best.predictor.space, values, counts), best.predictor.settings
            rivals = [
                self._candidate(space, replace(settings, reduce=space.slopes.shape[0])) for space in spaces
            ]
            best = _best(rivals if self._options.reduce else [best, *rivals])
        space, settings = best.predictor.space, best.predictor.settings
        return _best(
            [best, *(self._candidate(space, replace(settings, metric=name)) for name in other_metrics)]
        )

    def learned(self) -> Candidate | None:
        """Learned weights, judged only on rows that had no part in learning them."""
        scales, metrics = self._options.scales, self._options.metrics
        if LEARNED not in scales or (len(self._rows) < _LEAST_ROWS_TO_LEARN and len(scales) > 1):
            return None
        settings = self._settings(LEARNED, learning.METRIC if learning.METRIC in metrics else metrics[0])
        sets = []
        for split in self._splits:
            space = self._learn(self._rows.take(split.learning), learning.QUICK)
            sets += validation_sets(self._predictor(space, settings), [split])
        return self._scored(sets)

    def relearn(self) -> Space:
        """Learn the weights again from all the rows, after the learned space has won."""
        return self._learn(self._rows, learning.THOROUGH)

    def _learn(self, rows: Rows, effort: learning.Effort) -> Space:
        return learning.learned(self._encoder, rows, effort, self._index)

    def _index(self, points: np.ndarray) -> Index:
        self._tracker.check()
        return Index(
            points, learning.METRIC, usual_k=learning.THOROUGH.neighbors, n_jobs=self._options.n_jobs
        )

    def _candidate(self, space: Space, settings: Settings) -> Candidate:
        return self._scored(validation_sets(self._predictor(space, settings), self._splits))

    def _predictor(self, space: Space, settings: Settings) -> Predictor:
        self._tracker.check()
        return Predictor(self._rows, space, settings, self._options.n_jobs)

    def _scored(self, sets: list[ValidationSet]) -> Candidate:
        ks, weightings = self._options.grid(
            self._rows.others, _RANKING_KS if self._scorer.name == "roc_auc" else _KS
        )
        trials = Sweep(sets, ks).trials(weightings[-1], self._scorer)
        return Candidate(max((trial.score for trial in trials), default=-np.inf), sets)

    def _settings(self, scale: str, metric: MetricName) -> Settings:
        options = self._options
        return Settings(1, "uniform", metric, scale, options.tie_break, None, scale == LEARNED, options.seed)

    def _component_counts(self) -> list[int]:
        if self._options.reduce is not None:
            return [self._options.reduce] if self._options.reduce else []
        is_wide = self._encoder.numeric.sum() >= _WIDE
        return [count for count in _COMPONENTS if is_wide and 2 * count <= len(self._encoder.source)]


def _best(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.score)
