"""Every score, under scikit-learn's name and with its meaning: higher is better.

Nothing is checked here, since scikit-learn's checks of its input would cost more than a whole sweep.
To add a score, add a `Scorer` to `SCORES`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nearkin.rules.statistics import ClassCounts, Mean, Ranking, Statistics, SumsOfSquares


@dataclass(frozen=True)
class Scorer:
    """A score, called as `scorer(truth, answers, weights=None)` for one output.

    Attributes
    ----------
    name : str
        What `scoring` calls it.
    task : {"classification", "regression"}
        The kind of target that it scores. Classes are whole numbers from 0.
    summarize : callable
        From the truth, the answers and the weights to their `Statistics`.
    finish : callable
        From those statistics to the score.
    needs_shares : bool
        Whether the answers are each class's share of the vote, rather than predictions.
    positive : int, optional
        For a score of predictions of one class against the rest: that class, which `summarize` sees as 1.
        `dataclasses.replace` gives the scorer of another class.
    """

    name: str
    task: Literal["classification", "regression"]
    summarize: Callable[[np.ndarray, np.ndarray, np.ndarray | None], Statistics]
    finish: Callable[[Any], float]
    needs_shares: bool = False
    positive: int | None = None

    def __call__(self, truth: np.ndarray, answers: np.ndarray, weights: np.ndarray | None = None) -> float:
        return float(self.finish(self.statistics(truth, answers, weights)))

    def statistics(self, truth: np.ndarray, answers: np.ndarray, weights: np.ndarray | None) -> Statistics:
        """The summary of one block of rows, to be merged with those of others and passed to `finish`."""
        if self.positive is not None:
            truth, answers = ((labels == self.positive).astype(np.intp) for labels in (truth, answers))
        return self.summarize(truth, answers, weights)


def _correct(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Mean:
    return Mean.of(truth == predicted, weights)


def _absolute_error(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Mean:
    return Mean.of(np.abs(truth - predicted), weights)


def _squared_error(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Mean:
    return Mean.of((truth - predicted) ** 2, weights)


def _log_loss(truth: np.ndarray, shares: np.ndarray, weights: np.ndarray | None) -> Mean:
    return Mean.of(-np.log(np.maximum(shares[np.arange(len(truth)), truth], np.finfo(float).eps)), weights)


def _brier_loss(truth: np.ndarray, shares: np.ndarray, weights: np.ndarray | None) -> Mean:
    """Half the squared error of all the shares, which for two classes is the squared error of either."""
    squares = np.einsum("ij,ij->i", shares, shares)
    return Mean.of((1 + squares) / 2 - shares[np.arange(len(truth)), truth], weights)


def _mean(mean: Mean) -> float:
    return mean.value


def _negated(loss: Mean) -> float:
    return -loss.value


def _negated_root(loss: Mean) -> float:
    return -np.sqrt(loss.value)


def _r2(sums: SumsOfSquares) -> float:
    if sums.rows < 2:
        return np.nan
    error, variance = sums.error.value, sums.variance.value
    return 1 - error / variance if variance else float(error == 0)


def _ratios(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """As with scikit-learn's `zero_division=0`, 0 / 0 is 0."""
    return parts / np.where(wholes > 0, wholes, 1)


def _recalls(counts: ClassCounts) -> np.ndarray:
    return _ratios(counts.correct, counts.actual)


def _f1s(counts: ClassCounts) -> np.ndarray:
    return _ratios(2 * counts.correct, counts.actual + counts.predicted)


def _balanced_accuracy(counts: ClassCounts) -> float:
    return Mean.of(_recalls(counts)[counts.actual > 0], None).value


def _f1_macro(counts: ClassCounts) -> float:
    return _f1s(counts)[counts.occurs > 0].mean()


def _f1_weighted(counts: ClassCounts) -> float:
    return Mean.of(_f1s(counts), counts.actual).value


def _f1(counts: ClassCounts) -> float:
    return _f1s(counts)[1]


def _precision(counts: ClassCounts) -> float:
    return _ratios(counts.correct, counts.predicted)[1]


def _recall(counts: ClassCounts) -> float:
    return _recalls(counts)[1]


def _matthews(counts: ClassCounts) -> float:
    """The correlation of the truth with the predictions, or 0 if either is constant."""
    actual, predicted = counts.actual, counts.predicted
    covariance = counts.correct.sum() * actual.sum() - actual @ predicted
    variances = (actual @ (actual.sum() - actual)) * (predicted @ (predicted.sum() - predicted))
    return covariance / np.sqrt(variances) if variances else 0.0


def _roc_auc(rows: Ranking) -> float:
    """How often a row of a class outranks one of another, with ties as half; the mean over the classes."""
    present, areas = np.unique(rows.truth[rows.weights > 0]), []
    if len(present) < 2:
        return np.nan
    for label in present:
        shares, inside = rows.shares[:, label], rows.truth == label
        order = np.argsort(shares[~inside])
        others, weight_below = shares[~inside][order], np.r_[0, rows.weights[~inside][order].cumsum()]
        below, up_to = (weight_below[others.searchsorted(shares[inside], side)] for side in ("left", "right"))
        areas.append(Mean.of(below + up_to, rows.weights[inside]).value / 2 / weight_below[-1])
    return float(np.mean(areas))


# The first of each task is its default.
SCORES = {
    scorer.name: scorer
    for scorer in [
        Scorer("accuracy", "classification", _correct, _mean),
        Scorer("balanced_accuracy", "classification", ClassCounts.of, _balanced_accuracy),
        Scorer("f1_macro", "classification", ClassCounts.of, _f1_macro),
        Scorer("f1_weighted", "classification", ClassCounts.of, _f1_weighted),
        Scorer("matthews_corrcoef", "classification", ClassCounts.of, _matthews),
        Scorer("roc_auc", "classification", Ranking.of, _roc_auc, needs_shares=True),
        Scorer("neg_log_loss", "classification", _log_loss, _negated, needs_shares=True),
        Scorer("neg_brier_score", "classification", _brier_loss, _negated, needs_shares=True),
        Scorer("f1", "classification", ClassCounts.of, _f1, positive=1),
        Scorer("precision", "classification", ClassCounts.of, _precision, positive=1),
        Scorer("recall", "classification", ClassCounts.of, _recall, positive=1),
        Scorer("r2", "regression", SumsOfSquares.of, _r2),
        Scorer("neg_mean_absolute_error", "regression", _absolute_error, _negated),
        Scorer("neg_mean_squared_error", "regression", _squared_error, _negated),
        Scorer("neg_root_mean_squared_error", "regression", _squared_error, _negated_root),
    ]
}


def scorers_for(classes: int) -> dict[str, Scorer]:
    """The scores of a target with this many classes, or 0 for a regression. The first is the default."""
    task = "classification" if classes else "regression"
    return {
        name: scorer
        for name, scorer in SCORES.items()
        if scorer.task == task and (scorer.positive is None or classes == 2)
    }
