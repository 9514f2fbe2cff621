"""Tune quickly, for the jobs that predict many columns or folds and keep no model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.tables import Column
from nearkin.workflow.options import LEARNED, checked_options
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.space import Space
from nearkin.workflow.tuning.goal import Goal, scorer_named
from nearkin.workflow.tuning.progress import ProgressTracker
from nearkin.workflow.tuning.tuner import STEPS, Tuner

TUNED_ROWS = 3_000
_MANY_ROWS = 20_000
_NEGLIGIBLE = 0.03  # of the distance


def quick_predictor(
    columns: Sequence[Column],
    learning: Rows,
    voters: Rows,
    n_jobs: int | None,
    scales: Sequence[str] = ("standard", LEARNED),
) -> Predictor:
    """A predictor that is tuned on the first `learning` rows, and in which all `voters` vote."""
    options = checked_options(
        k=None, weights=None, metric="manhattan", scale=scales, reduce=0, column_weights=True,
        tie_break="shrink", seed=0, n_jobs=n_jobs,
    )  # fmt: skip
    goal = Goal(scorer_named("neg_brier_score" if voters.classes else "r2", voters.classes))
    tuner, tracker = Tuner(columns, options, goal), ProgressTracker("Tuning", STEPS, None)
    tuned = tuner.tune(learning.head(TUNED_ROWS), tracker).predictor
    space = _without_slight_axes(tuned) if len(voters) > _MANY_ROWS else tuned.space
    predictor = Predictor(voters, space, tuned.settings, n_jobs)
    predictor.calibrator, predictor.adjuster = tuned.calibrator, tuned.adjuster
    return predictor


def _without_slight_axes(tuned: Predictor) -> Space:
    """Rare categories give most of the axes, which cost most of a search and add little to a distance."""
    parts = np.abs(np.diff(tuned.index.data, axis=0)).mean(axis=0)
    order = np.argsort(parts, kind="stable")
    kept = np.sort(order[parts[order].cumsum() >= _NEGLIGIBLE * parts.sum()])
    return replace(tuned.space, slopes=tuned.space.slopes[kept])
