"""Tune quickly, for the jobs that predict many columns or folds and keep no model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.tables import Column
from nearkin.workflow.options import LEARNED, checked_options
from nearkin.workflow.predictor import Predictor, Settings
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.learning import METRIC
from nearkin.workflow.spaces.space import Space
from nearkin.workflow.tuning.goal import Goal, scorer_named
from nearkin.workflow.tuning.progress import ProgressTracker
from nearkin.workflow.tuning.selection import SpaceSelection
from nearkin.workflow.tuning.tuner import STEPS, Tuner

TUNED_ROWS = 3_000
_MANY_ROWS = 20_000
_NEGLIGIBLE = 0.03  # of the distance


def quick_predictor(columns: Sequence[Column], learning: Rows, voters: Rows, n_jobs: int | None) -> Predictor:
    """A predictor that is tuned on the first `learning` rows, and in which all `voters` vote."""
    # Learned weights lose to equal ones only where there are few rows to learn from.
    scales = [LEARNED] if len(learning) >= TUNED_ROWS else ["standard", LEARNED]
    tuner = _tuner(columns, voters.classes, scales, n_jobs)
    tuned = tuner.tune(learning.head(TUNED_ROWS), ProgressTracker("Tuning", STEPS, None)).predictor
    predictor = _among(voters, tuned.space, tuned.settings, n_jobs)
    predictor.calibrator, predictor.adjuster = tuned.calibrator, tuned.adjuster
    return predictor


def untuned_predictor(
    columns: Sequence[Column], learning: Rows, voters: Rows, n_jobs: int | None
) -> Predictor:
    """The same with only the distance learned, for a caller that chooses its own k."""
    tuner, tracker = _tuner(columns, voters.classes, [LEARNED], n_jobs), ProgressTracker("Tuning", 1, None)
    selection = SpaceSelection(learning.head(TUNED_ROWS), columns, tuner.options, tuner.goal.tuning, tracker)
    return _among(voters, selection.relearn(), Settings(1, "uniform", METRIC, LEARNED, "shrink"), n_jobs)


def _tuner(columns: Sequence[Column], classes: int, scales: list[str], n_jobs: int | None) -> Tuner:
    options = checked_options(
        k=None, weights=None, metric=METRIC, scale=scales, reduce=0, column_weights=True,
        tie_break="shrink", seed=0, n_jobs=n_jobs,
    )  # fmt: skip
    return Tuner(columns, options, Goal(scorer_named("neg_brier_score" if classes else "r2", classes)))


def _among(voters: Rows, space: Space, settings: Settings, n_jobs: int | None) -> Predictor:
    if len(voters) > _MANY_ROWS:
        space = _without_slight_axes(space, voters.values[:TUNED_ROWS])
    return Predictor(voters, space, settings, n_jobs)


def _without_slight_axes(space: Space, sample: np.ndarray) -> Space:
    """Rare categories give most of the axes, which cost most of a search and add little to a distance."""
    parts = np.abs(np.diff(space.points(sample), axis=0)).mean(axis=0)
    order = np.argsort(parts, kind="stable")
    kept = np.sort(order[parts[order].cumsum() >= _NEGLIGIBLE * parts.sum()])
    return replace(space, slopes=space.slopes[kept])
