"""The one procedure that turns training rows into a predictor: first the space, then k and the weighting.

The model and every fold of its score go through `Tuner.tune`, which sees nothing but the rows given to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.tables import Column
from nearkin.workflow.options import LEARNED, Options
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.probabilities import Calibrator, Threshold
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.adjusting import Appraiser
from nearkin.workflow.tuning.goal import Goal
from nearkin.workflow.tuning.progress import ProgressTracker
from nearkin.workflow.tuning.selection import SpaceSelection
from nearkin.workflow.tuning.sweeping import Sweep, Trial, ValidationSet, validation_sets

STEPS = 4  # how many steps `Tuner.tune` reports

_KS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 19, 25, 31, 41, 51, 71, 101)
_STRENGTHS = (0.5, 1.0)  # shares of the trend by which neighbours' targets may be adjusted
_SAMPLE_ROWS = 30_000
_SWEPT_ROWS = 5_000


class Tuned(NamedTuple):
    """The chosen predictor, the scores of every k and weighting in its space, and on how many rows."""

    predictor: Predictor
    sweep: list[Trial]
    sweep_rows: int


@dataclass(frozen=True)
class Tuner:
    """What may be chosen, for which columns and to what end."""

    columns: Sequence[Column]
    options: Options
    goal: Goal

    def tune(self, rows: Rows, tracker: ProgressTracker) -> Tuned:
        """Choose a space on a sample of the rows, then k and the weighting among all of them."""
        sample = rows.head(_SAMPLE_ROWS)
        if len(rows) < _SAMPLE_ROWS + _SWEPT_ROWS or not sample.others:
            sample = rows
        selection = SpaceSelection(sample, self.columns, self.options, self.goal.tuning, tracker)
        fixed = selection.fixed()
        tracker.step()
        best = max(filter(None, [fixed, selection.learned()]), key=lambda candidate: candidate.score)
        tracker.step()
        space = best.predictor.space if best is fixed else selection.relearn()
        predictor = Predictor(rows, space, best.predictor.settings, self.options.n_jobs)
        tracker.step()
        # A learned space flatters the rows that it came from, so sweep rows past the sample, or the folds'.
        unseen = best is fixed or sample is not rows
        ks, weightings = self.options.grid(rows.others, _KS)
        sweep = Sweep(_last_rows(predictor) if unseen else best.validation_sets, ks)
        sweeps = {0.0: sweep}
        may_adjust = not rows.classes and LEARNED in self.options.scales
        if appraiser := Appraiser.fit(space.encoder, sample) if may_adjust else None:
            sweeps |= zip(_STRENGTHS, sweep.adjusted(appraiser, _STRENGTHS), strict=True)
        scorer = self.goal.tuning
        tried = {s: [t for name in weightings for t in one.trials(name, scorer)] for s, one in sweeps.items()}
        leaders = {strength: sweeps[strength].best(trials, scorer) for strength, trials in tried.items()}
        strength = max(leaders, key=lambda strength: leaders[strength].score)
        chosen, trials = leaders[strength], tried[strength]
        predictor.settings = replace(
            predictor.settings, k=chosen.k, weights=chosen.weights, adjustment=strength
        )
        if appraiser and strength:
            predictor.adjuster = appraiser.adjuster(strength)
        if rows.classes:
            self._calibrate(predictor, sweep.shares(chosen), sweep.truth)
        tracker.step()
        return Tuned(predictor, trials, len(sweep.truth))

    def _calibrate(self, predictor: Predictor, shares: np.ndarray, truth: np.ndarray) -> None:
        """Fit the probabilities, and any threshold, to the votes of held-out rows."""
        predictor.calibrator = Calibrator.fit(shares, truth, predictor.priors)
        if (positive := self.goal.positive) is None:
            return
        if self.goal.threshold is not None:
            predictor.threshold = Threshold(positive, self.goal.threshold)
        elif scorer := self.goal.threshold_scorer:
            probabilities = predictor.calibrator.apply(shares, predictor.priors)
            predictor.threshold = Threshold.best(positive, probabilities, partial(scorer, truth))


def _last_rows(predictor: Predictor) -> list[ValidationSet]:
    """The rows to sweep: the last in canonical order, of all rows or of each forward step."""
    if steps := predictor.rows.steps:
        each = _SWEPT_ROWS // len(steps)
        return validation_sets(predictor, [step._replace(checked=step.checked[-each:]) for step in steps])
    return [ValidationSet(predictor, np.arange(len(predictor.rows))[-_SWEPT_ROWS:])]
