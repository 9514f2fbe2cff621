"""The common scores under scikit-learn's names, without input checks that would cost more than a sweep.

Each takes the truth and the predictions for one output, and higher is better. Classes are whole numbers
from 0. An optional weight says how much each row counts.
"""

from collections.abc import Callable

import numpy as np


def _accuracy(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    return _mean(truth == predicted, weight)


def _balanced_accuracy(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    right, actual, _ = _class_counts(truth, predicted, weight)
    return float(np.mean(right[actual > 0] / actual[actual > 0]))


def _f1_macro(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    right, actual, called = _class_counts(truth, predicted, weight)
    seen = np.bincount(np.concatenate([truth, predicted]), minlength=len(right)) > 0
    both = (actual + called)[seen]
    return float(np.mean(2 * right[seen] / np.where(both > 0, both, 1)))


def _r2(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    if len(truth) < 2:
        return np.nan
    error = _mean((truth - predicted) ** 2, weight)
    variance = _mean((truth - _mean(truth, weight)) ** 2, weight)
    return 1 - error / variance if variance else float(error == 0)


def _neg_mae(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    return -_mean(np.abs(truth - predicted), weight)


def _neg_mse(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    return -_mean((truth - predicted) ** 2, weight)


def _neg_rmse(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> float:
    return -float(np.sqrt(-_neg_mse(truth, predicted, weight)))


def _mean(values: np.ndarray, weight: np.ndarray | None) -> float:
    return float(values.mean() if weight is None else np.average(values, weights=weight))


def _class_counts(truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None) -> list[np.ndarray]:
    """For each class: its rows that were predicted rightly, all its rows, and the rows given to it."""
    classes = max(truth.max(), predicted.max()) + 1
    right = (truth == predicted) * (1.0 if weight is None else weight)
    counted = [(truth, right), (truth, weight), (predicted, weight)]
    return [np.bincount(labels, weights, classes) for labels, weights in counted]


# The first of each kind is its default.
CLASS_SCORES: dict[str, Callable[..., float]] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "f1_macro": _f1_macro,
}
VALUE_SCORES: dict[str, Callable[..., float]] = {
    "r2": _r2,
    "neg_mean_absolute_error": _neg_mae,
    "neg_mean_squared_error": _neg_mse,
    "neg_root_mean_squared_error": _neg_rmse,
}
SCORES = CLASS_SCORES | VALUE_SCORES
