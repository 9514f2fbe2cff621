"""What a model is scored by and tuned for, and which of two classes matters."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.rules import SCORES, Scorer, scorers_for
from nearkin.tables import Column
from nearkin.tables.cells.labels import label_codes, label_key
from nearkin.tables.wording import listing, quote
from nearkin.workflow.options import checked_name

_RARE_SHARE, _FEWEST_RARE = 0.15, 5
_AFFIRMATIVE = ("1", "yes", "true")
# Calling every row, or only the surest one, would win under recall or precision.
_THRESHOLD_SCORES = ("f1", "f1_macro", "f1_weighted", "balanced_accuracy", "matthews_corrcoef")


@dataclass(frozen=True)
class Goal:
    """`scorer` gives the headline. Of two classes one is `positive`, and one may be `rare`.

    `threshold` is the user's, on the positive class's probability.
    """

    scorer: Scorer
    positive: int | None = None
    rare: int | None = None
    threshold: float | None = None

    @classmethod
    def of(
        cls, target: Column, targets: np.ndarray, scoring: str | None, positive: Any, threshold: Any
    ) -> Self:
        """Fill in what the user left open, or say which option is wrong."""
        if len(target.levels) != 2:
            if positive is not None or threshold is not None:
                held = f"has {len(target.levels):,}" if target.levels else "is a number"
                raise ValueError(
                    f"--positive and --threshold need two classes, but {quote(target.name)} {held}."
                )
            return cls(scorer_named(scoring, len(target.levels)))
        if threshold is not None and not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
            raise ValueError(
                f"threshold must be a probability between 0 and 1, such as 0.3; got {threshold!r}."
            )
        counts = np.bincount(targets, minlength=2)
        rarer = int(counts[1] <= counts[0])
        rare = rarer if _FEWEST_RARE <= counts[rarer] < _RARE_SHARE * len(targets) else None
        chosen = _usual_positive(target, rarer) if positive is None else _named_class(target, positive)
        scoring = "roc_auc" if scoring is None and rare is not None else scoring
        return cls(
            scorer_named(scoring, 2, chosen), chosen, rare, None if threshold is None else float(threshold)
        )

    @classmethod
    def from_summary(cls, summary: dict[str, Any]) -> Self:
        """The scorer and the classes that a summary names. In version 1 the later class is positive."""
        labels = summary.get("labels", [])
        positive, rare = (
            labels.index(summary[key]) if key in summary else None for key in ("positive", "rare")
        )
        return cls(
            scorer_named(summary["scoring"], len(labels), 1 if positive is None else positive), positive, rare
        )

    @property
    def threshold_scorer(self) -> Scorer | None:
        """The score that a threshold is chosen for, if one is to be chosen."""
        if self.rare is None or self.threshold is not None or self.scorer.name == "accuracy":
            return None
        return self.scorer if self.scorer.name in _THRESHOLD_SCORES else scorer_named("f1", 2, self.rare)

    @property
    def tuning(self) -> Scorer:
        """The score that k is chosen for. Under a threshold the ranking matters, and not the majority."""
        has_threshold = self.threshold is not None or self.threshold_scorer is not None
        return SCORES["roc_auc"] if has_threshold and not self.scorer.needs_shares else self.scorer


def scorer_named(name: str | None, classes: int, positive: int = 1) -> Scorer:
    """The scorer for a target with this many classes (0 for a regression): by default accuracy or R²."""
    scorers = scorers_for(classes)
    default = next(iter(scorers))
    scorer = scorers[checked_name("scoring for this target", default if name is None else name, scorers)]
    return scorer if scorer.positive is None else replace(scorer, positive=positive)


def steadier(scorer: Scorer) -> Scorer:
    """The scorer by which to compare spaces.

    Accuracy moves in whole rows, so on a small table luck picks the winner. The Brier score also sees how
    clearly each vote was won.
    """
    return SCORES["neg_brier_score"] if scorer.name == "accuracy" else scorer


def _usual_positive(target: Column, rarer: int) -> int:
    return next((at for at, level in enumerate(target.levels) if label_key(level) in _AFFIRMATIVE), rarer)


def _named_class(target: Column, label: Any) -> int:
    code = label_codes(pl.Series([str(label)]), target.levels)[0]
    if not code >= 0:
        raise ValueError(
            f"The positive class must be one of {listing(target.levels)}; got {quote(str(label))}."
        )
    return int(code)
