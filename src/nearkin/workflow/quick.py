"""Tune quickly, for the jobs that predict many columns or folds and keep no model."""

from collections.abc import Sequence

from nearkin.tables import Column
from nearkin.workflow.options import LEARNED, checked_options
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.rows import Rows
from nearkin.workflow.tuning.goal import Goal, scorer_named
from nearkin.workflow.tuning.progress import ProgressTracker
from nearkin.workflow.tuning.tuner import STEPS, Tuner

TUNED_ROWS = 5_000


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
    predictor = Predictor(voters, tuned.space, tuned.settings, n_jobs)
    predictor.calibrator, predictor.adjuster = tuned.calibrator, tuned.adjuster
    return predictor
