"""The measures that `scoring` can name, with scikit-learn's names and meanings: higher is better."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import starmap

import numpy as np

from nearkin.rules import CLASS_SCORES, VALUE_SCORES
from nearkin.workflow.options import checked_name


@dataclass(frozen=True)
class Measure:
    """`function` takes the truth and the predictions, or the classes' shares of the vote if `of_shares`."""

    name: str
    function: Callable[[np.ndarray, np.ndarray], float]
    of_shares: bool = False


def _sklearn(function: str, truth: np.ndarray, predicted: np.ndarray, **keywords: object) -> float:
    from sklearn import metrics

    return float(getattr(metrics, function)(truth, predicted, **keywords))


def _roc_auc(truth: np.ndarray, shares: np.ndarray) -> float:
    """How often a row of a class outranks one of another, with ties as half; the mean over the classes."""
    present, areas = np.unique(truth), []
    if len(present) < 2:
        return np.nan
    for label in present:
        own, others = shares[truth == label, label], np.sort(shares[truth != label, label])
        beaten = np.searchsorted(others, own) + np.searchsorted(others, own, "right")
        areas.append(beaten.mean() / 2 / len(others))
    return float(np.mean(areas))


def _neg_log_loss(truth: np.ndarray, shares: np.ndarray) -> float:
    return float(np.log(np.maximum(shares[np.arange(len(truth)), truth], np.finfo(float).eps)).mean())


def _neg_brier_score(truth: np.ndarray, shares: np.ndarray) -> float:
    """Minus half the squared error of the shares, which for two classes is that of either one."""
    return float(shares[np.arange(len(truth)), truth].mean() - (1 + np.square(shares).sum() / len(truth)) / 2)


def _by_name(*measures: Measure) -> dict[str, Measure]:
    return {measure.name: measure for measure in measures}


_REGRESSION = _by_name(*starmap(Measure, VALUE_SCORES.items()))
_CLASSES = _by_name(
    *starmap(Measure, CLASS_SCORES.items()),
    Measure("f1_weighted", partial(_sklearn, "f1_score", average="weighted", zero_division=0)),
    Measure("matthews_corrcoef", partial(_sklearn, "matthews_corrcoef")),
    Measure("roc_auc", _roc_auc, of_shares=True),
    Measure("neg_log_loss", _neg_log_loss, of_shares=True),
    Measure("neg_brier_score", _neg_brier_score, of_shares=True),
)
_TWO_CLASSES = _CLASSES | _by_name(
    *(
        Measure(name, partial(_sklearn, f"{name}_score", labels=[1], average="macro", zero_division=0))
        for name in ("f1", "precision", "recall")
    )
)


def measure_named(name: str | None, classes: int) -> Measure:
    """The measure for a target with this many classes (0 for a regression): by default accuracy or R²."""
    measures = _REGRESSION if not classes else _TWO_CLASSES if classes == 2 else _CLASSES
    default = next(iter(measures))
    return measures[checked_name("scoring for this target", default if name is None else name, measures)]


def steadier(measure: Measure) -> Measure:
    """The measure by which to compare spaces.

    Accuracy moves in whole rows, so on a small table luck picks the winner. The Brier score also sees how
    clearly each vote was won.
    """
    return _CLASSES["neg_brier_score"] if measure.name == "accuracy" else measure
