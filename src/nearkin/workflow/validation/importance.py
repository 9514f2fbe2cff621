"""A column's importance: the held-out score that is lost when its cells are shuffled among the rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nearkin.rules import Scorer
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.rows import Rows, occurrence
from nearkin.workflow.tuning.progress import ProgressTracker

_QUERIES = 20_000  # for all columns and folds together, within these numbers of rows
_FEWEST_ROWS, _MOST_ROWS = 200, 4_000


class Shuffled(NamedTuple):
    """Some held-out rows' targets, and the answers for them: as they are, then with each column shuffled."""

    truth: np.ndarray
    answers: list[np.ndarray]

    @classmethod
    def join(cls, folds: Sequence[Self]) -> Self:
        """Pool the rows of several folds."""
        by_column = zip(*(fold.answers for fold in folds), strict=True)
        return cls(np.concatenate([fold.truth for fold in folds]), list(map(np.concatenate, by_column)))

    def importances(self, scorer: Scorer) -> np.ndarray:
        """The score lost for each column."""
        scores = np.array([scorer(self.truth, answers) for answers in self.answers])
        return scores[0] - scores[1:]


def shuffle_columns(
    predictor: Predictor, held_out: Rows, columns: int, scorer: Scorer, folds: int, tracker: ProgressTracker
) -> Shuffled:
    """Predict one fold's share of the rows again for each of the first `columns` that the predictor uses."""
    order = np.arange(len(held_out))
    if scorer.name == "roc_auc":  # It ignores how common a class is, so a rare one may fill half the sample.
        order = np.argsort(occurrence(held_out.targets), kind="stable")
    sample = held_out.take(order[: -(-np.clip(_QUERIES // columns, _FEWEST_ROWS, _MOST_ROWS) // folds)])
    # As in the headline, a forward R² is taken within each step.
    level = held_out.targets.mean() if predictor.rows.times is not None and not held_out.classes else 0
    donors = np.random.default_rng(0).permutation(len(held_out))[: len(sample)]

    def answers(values: np.ndarray) -> np.ndarray:
        tracker.check()
        if scorer.needs_shares:
            return predictor.forecast(values, every_class=True).probabilities
        return predictor.predict(values) - level

    results = [answers(sample.values)] * (1 + columns)
    for column in (at for at in predictor.columns if at < columns):
        values = sample.values.copy()
        values[:, column] = held_out.values[donors, column]
        results[1 + column] = answers(values)
    return Shuffled(sample.targets - level, results)
