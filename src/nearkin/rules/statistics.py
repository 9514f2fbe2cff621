"""Summaries of predictions, from which a score follows.

Those of separate blocks of rows merge into that of all the rows, so a score can be computed where the rows
lie. Classes are whole numbers from 0, and `weights`, if given, says how much each row counts.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np


class Statistics(Protocol):
    """A summary of some rows."""

    def merge(self, other: Self) -> Self:
        """The summary of the rows of both."""
        ...


@dataclass(frozen=True)
class Mean:
    """The weighted sum of one number for each row, and the sum of the weights."""

    total: float
    weight: float

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> Mean:
        if weights is None:
            return cls(float(values.sum()), len(values))
        return cls(float((values * weights).sum()), float(weights.sum()))

    @property
    def value(self) -> float:
        """The mean, or NaN if no row has any weight."""
        return self.total / self.weight if self.weight else np.nan

    def merge(self, other: Mean) -> Mean:
        return Mean(self.total + other.total, self.weight + other.weight)


@dataclass(frozen=True)
class SumsOfSquares:
    """The means of the truth, of its squared deviations from that mean, and of the squared errors."""

    rows: int
    truth: Mean
    variance: Mean
    error: Mean

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> SumsOfSquares:
        mean = Mean.of(truth, weights)
        deviations = truth - (mean.value if mean.weight else 0)
        squares = (Mean.of(values**2, weights) for values in (deviations, truth - predicted))
        return cls(len(truth), mean, *squares)

    def merge(self, other: SumsOfSquares) -> SumsOfSquares:
        # Each block is centred on its own mean, since raw sums of squares cancel when the mean is large.
        a, b = self.truth, other.truth
        between = 0.0
        if a.weight and b.weight:
            between = (a.value - b.value) ** 2 * a.weight * b.weight / (a.weight + b.weight)
        variance = self.variance.merge(other.variance).merge(Mean(between, 0))
        return SumsOfSquares(self.rows + other.rows, a.merge(b), variance, self.error.merge(other.error))


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The diagonal of the weighted confusion matrix, and the sums of its rows and of its columns.

    `occurs` is above 0 for each class that any row, even one of no weight, has or is predicted to have.
    """

    correct: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    occurs: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> ClassCounts:
        classes = max(truth.max(), predicted.max(), 1) + 1
        correct = (truth == predicted) * (1.0 if weights is None else weights)
        return cls(
            np.bincount(truth, correct, classes),
            np.bincount(truth, weights, classes).astype(np.float64),
            np.bincount(predicted, weights, classes).astype(np.float64),
            np.bincount(np.concatenate([truth, predicted]), minlength=classes),
        )

    def merge(self, other: ClassCounts) -> ClassCounts:
        return ClassCounts(*map(_add_padded, vars(self).values(), vars(other).values(), strict=True))


@dataclass(frozen=True, eq=False)
class Ranking:
    """The rows themselves. A score that depends on their order has no shorter summary."""

    truth: np.ndarray
    shares: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, shares: np.ndarray, weights: np.ndarray | None) -> Ranking:
        return cls(truth, shares, np.ones(len(truth)) if weights is None else weights)

    def merge(self, other: Ranking) -> Ranking:
        return Ranking(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


def _add_padded(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A block's counts end at the highest class that it has."""
    size = max(len(a), len(b))
    return np.pad(a, (0, size - len(a))) + np.pad(b, (0, size - len(b)))
