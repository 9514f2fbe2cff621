"""The one procedure that makes a predictor: a space, k and the weighting, then an embedding.

The model and every fold of its score go through `Tuner.tune`, which sees nothing but the rows given to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.rules import Scorer
from nearkin.tables import Column
from nearkin.workflow.options import BUDGETS, LEARNED, Options
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.probabilities import Calibrator, Threshold
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.adjusting import Appraiser
from nearkin.workflow.tuning.blending import Blender
from nearkin.workflow.tuning.goal import Goal, steadier
from nearkin.workflow.tuning.progress import ProgressTracker
from nearkin.workflow.tuning.selection import SpaceSelection
from nearkin.workflow.tuning.sweeping import Sweep, Trial, ValidationSet, validation_sets
from nearkin.workflow.voters import EmbeddedVoters

STEPS = 5  # how many steps `Tuner.tune` reports

_KS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 19, 25, 31, 41, 51, 71, 101)
_STRENGTHS = (0.5, 1.0)  # shares of the trend by which neighbours' targets may be adjusted
_SAMPLE_ROWS = 30_000
_SWEPT_ROWS = 5_000


class Tuned(NamedTuple):
    """The chosen predictor, the scores of each k and weighting in its space, on how many rows and by what."""

    predictor: Predictor
    sweep: list[Trial]
    sweep_rows: int
    sweep_scoring: str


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
        may_adjust = not rows.classes and LEARNED in self.options.scales
        appraiser = Appraiser.fit(space.encoder, rows, len(sample)) if may_adjust else None
        sweep, trials = self._choose(predictor, sweep, weightings, appraiser)
        tracker.step()
        answers, truth = (
            sweep.answers(Trial(predictor.settings.k, predictor.settings.weights, 0)),
            sweep.truth,
        )
        if budget := BUDGETS[self.options.effort]:
            strength = predictor.settings.adjustment
            targets_of = (
                partial(appraiser.held_out_targets, strength) if appraiser else lambda _, at: rows.targets[at]
            )
            if blend := Blender(predictor, self.columns, budget, tracker).blend(
                sweep.checked, answers, targets_of
            ):
                predictor.embedded = EmbeddedVoters(rows, blend.embedding, self.options.n_jobs)
                predictor.settings = replace(predictor.settings, embedding=blend.share)
                answers, truth = blend.answers, truth[blend.judged]
        if rows.classes:
            self._calibrate(predictor, answers, truth)
        tracker.step()
        return Tuned(predictor, trials, len(sweep.truth), self._sweep_scorer.name)

    @property
    def _sweep_scorer(self) -> Scorer:
        """Shares of a vote that are to be blended must be good ones, and not only have the right winner."""
        return steadier(self.goal.tuning) if BUDGETS[self.options.effort] else self.goal.tuning

    def _choose(
        self, predictor: Predictor, sweep: Sweep, weightings: list[str], appraiser: Appraiser | None
    ) -> tuple[Sweep, list[Trial]]:
        """Set k, the weighting and the adjustment. Return the sweep under that adjustment, and its trials."""
        sweeps, scorer = {0.0: sweep}, self._sweep_scorer
        if appraiser:
            sweeps |= {one: sweep.adjusted(partial(appraiser.held_out_targets, one)) for one in _STRENGTHS}
        tried = {s: [t for name in weightings for t in one.trials(name, scorer)] for s, one in sweeps.items()}
        leaders = {strength: sweeps[strength].best(trials, scorer) for strength, trials in tried.items()}
        strength = max(leaders, key=lambda strength: leaders[strength].score)
        k, weights, _ = leaders[strength]
        predictor.settings = replace(predictor.settings, k=k, weights=weights, adjustment=strength)
        if appraiser and strength:
            predictor.adjuster = appraiser.adjuster(strength)
        return sweeps[strength], tried[strength]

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
