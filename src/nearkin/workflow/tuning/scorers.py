"""Which of the scores in `rules.SCORES` a model is tuned by."""

from nearkin.rules import SCORES, Scorer, scorers_for
from nearkin.workflow.options import checked_name


def scorer_named(name: str | None, classes: int) -> Scorer:
    """The scorer for a target with this many classes (0 for a regression): by default accuracy or R²."""
    scorers = scorers_for(classes)
    default = next(iter(scorers))
    return scorers[checked_name("scoring for this target", default if name is None else name, scorers)]


def steadier(scorer: Scorer) -> Scorer:
    """The scorer by which to compare spaces.

    Accuracy moves in whole rows, so on a small table luck picks the winner. The Brier score also sees how
    clearly each vote was won.
    """
    return SCORES["neg_brier_score"] if scorer.name == "accuracy" else scorer
