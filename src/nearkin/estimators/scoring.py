"""Score each k and weighting on a fold, with our own scorers where they mean what scikit-learn's do."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from nearkin import rules
from nearkin.estimators import steps
from nearkin.estimators.folds import Fold
from nearkin.estimators.labels import with_class_weight


@dataclass(frozen=True)
class FoldScorer:
    """The settings that a CV estimator tries, and its `scoring`.

    `class_weight` multiplies the weights of the held-out rows.
    """

    ks: list[int]
    weightings: list[rules.Weighting]
    scoring: Any
    is_classifier: bool
    class_weight: Any

    def grid(self) -> rules.Grid | None:
        """The sweep that scores one output, or None if only scikit-learn's scorer can.

        Its scorers of probabilities, or of a positive class, have conventions for labels that ours lack.
        """
        task = "classification" if self.is_classifier else "regression"
        for scorer in rules.SCORES.values():
            is_plain = not scorer.needs_shares and scorer.positive is None
            if scorer.task == task and is_plain and self.scoring in (None, scorer.name):
                return rules.Grid(self.weightings, self.ks, scorer)
        return None

    def __call__(self, fold: Fold) -> np.ndarray:
        """The scores, of shape (weightings, ks)."""
        weights = with_class_weight(fold.row_weights, self.class_weight, fold.y)
        if (grid := self.grid()) and fold.y.ndim == 1:
            truth = steps.encoded(fold.y, fold.model)
            return grid.scores(steps.vote_of(fold.model), fold.found, truth, weights)
        scores = [self._ask_scikit_learn(fold, weights, *pair) for pair in product(self.weightings, self.ks)]
        return np.array(scores, np.float64).reshape(len(self.weightings), len(self.ks))

    def _ask_scikit_learn(
        self, fold: Fold, weights: np.ndarray | None, weighting: rules.Weighting, k: int
    ) -> float:
        """The scorer hands the finished search to the model in place of X, so nothing is searched again."""
        if rules.search_size(k, weighting) > fold.found.offsets[1]:
            return np.nan
        fold.model.n_neighbors, fold.model.weights = k, weighting
        weighted = {} if weights is None else {"sample_weight": weights}
        return check_scoring(fold.model, self.scoring)(fold.model, fold.found, fold.y, **weighted)
