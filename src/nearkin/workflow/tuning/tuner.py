"""The one procedure that turns training rows into a predictor: first the space, then k and the weighting.

The model and every fold of its score go through `Tuner.tune`, which sees nothing but the rows given to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nearkin.rules import Scorer
from nearkin.tables import Column
from nearkin.workflow.options import Options
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.rows import Rows
from nearkin.workflow.tuning.progress import ProgressTracker
from nearkin.workflow.tuning.selection import SpaceSelection
from nearkin.workflow.tuning.sweeping import Sweep, Trial, ValidationSet

STEPS = 4  # how many steps `Tuner.tune` reports

_KS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 19, 25, 31, 41, 51, 71, 101)
_SAMPLE_ROWS = 30_000
_SWEPT_ROWS = 5_000


class Tuned(NamedTuple):
    """The chosen predictor, the scores of every k and weighting in its space, and on how many rows."""

    predictor: Predictor
    sweep: list[Trial]
    sweep_rows: int


@dataclass(frozen=True)
class Tuner:
    """What may be chosen, for which columns and by which scorer."""

    columns: Sequence[Column]
    options: Options
    scorer: Scorer

    def tune(self, rows: Rows, tracker: ProgressTracker) -> Tuned:
        """Choose a space on a sample of the rows, then k and the weighting among all of them."""
        sample = rows.head(_SAMPLE_ROWS)
        if len(rows) < _SAMPLE_ROWS + _SWEPT_ROWS or not sample.others:
            sample = rows
        selection = SpaceSelection(sample, self.columns, self.options, self.scorer, tracker)
        fixed = selection.fixed()
        tracker.step()
        best = max(filter(None, [fixed, selection.learned()]), key=lambda candidate: candidate.score)
        tracker.step()
        space = best.predictor.space if best is fixed else selection.relearn()
        predictor = Predictor(rows, space, best.predictor.settings, self.options.n_jobs)
        tracker.step()
        # A learned space flatters the rows that it came from, so sweep rows past the sample, or the folds'.
        unseen = best is fixed or sample is not rows
        validation_sets = (
            [ValidationSet(predictor, rows.take(slice(-_SWEPT_ROWS, None)))]
            if unseen
            else best.validation_sets
        )
        ks, weightings = self.options.grid(rows.others, _KS)
        sweep = Sweep(validation_sets, ks)
        trials = [trial for weighting in weightings for trial in sweep.trials(weighting, self.scorer)]
        chosen = sweep.best(trials, self.scorer)
        predictor.settings = replace(predictor.settings, k=chosen.k, weights=chosen.weights)
        tracker.step()
        return Tuned(predictor, trials, len(sweep.truth))
