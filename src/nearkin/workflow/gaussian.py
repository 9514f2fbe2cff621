"""A first guess at missing numbers: their mean, given the row's other features, if those were Gaussian.

A gap that is filled with the median puts its row among the wrong neighbours. These guesses only place rows;
none of them reaches the user.
"""

from typing import NamedTuple, Self

import numpy as np

from nearkin.search.execution.threads import spans

_FITTED_ROWS = 5_000
_ROUNDS = 5
_RIDGE_ROWS = 2.0  # rows' worth of belief that features are unrelated
_BLOCK_CELLS = 1 << 21


class Gaussian(NamedTuple):
    """The mean and the deviation of each feature, and their correlations."""

    mean: np.ndarray
    unit: np.ndarray
    correlation: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        """Estimate by expectation-maximisation from the first rows, in which NaN is a gap."""
        rows = np.ma.masked_invalid(features[:_FITTED_ROWS])
        mean, unit = rows.mean(axis=0).filled(0), rows.std(axis=0).filled(0)
        unit[unit <= 1e-12 * np.abs(mean)] = 1
        scaled, identity = ((rows - mean) / unit).filled(np.nan), np.eye(len(mean))
        centre, correlation = np.zeros(len(mean)), identity
        for _ in range(_ROUNDS if rows.mask.any() else 1):
            filled, doubt = _conditional(scaled - centre, np.linalg.inv(correlation))
            centre = centre + (shift := filled.mean(axis=0))
            filled -= shift
            correlation = (filled.T @ filled + doubt + _RIDGE_ROWS * identity) / (len(filled) + _RIDGE_ROWS)
        return cls(mean + centre * unit, unit, correlation)

    def without(self, left_out: np.ndarray) -> Gaussian:
        """The distribution of the features outside a mask."""
        kept = ~left_out
        return Gaussian(self.mean[kept], self.unit[kept], self.correlation[np.ix_(kept, kept)])

    def fill(self, features: np.ndarray) -> np.ndarray:
        """The features with a guess in each gap."""
        gaps, filled = np.isnan(features), features.copy()
        if len(rows := np.flatnonzero(gaps.any(axis=1))):
            guesses = _conditional((features[rows] - self.mean) / self.unit, np.linalg.inv(self.correlation))[
                0
            ]
            filled[gaps] = (self.mean + self.unit * guesses)[gaps[rows]]
        return filled


def _conditional(centred: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with their gaps' conditional means, and the sum of the gaps' conditional covariances."""
    gaps = np.isnan(centred)
    filled, counts, doubt = np.where(gaps, 0, centred), gaps.sum(axis=1), np.zeros(precision.size)
    pull = filled @ precision
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in (alike[span] for span in spans(len(alike), 1 + _BLOCK_CELLS // count**2)):
            missing = np.nonzero(gaps[rows])[1].reshape(-1, count)
            pairs = missing[:, :, None] * len(precision) + missing[:, None]
            covariances = np.linalg.inv(precision.ravel()[pairs])
            filled[rows[:, None], missing] = -np.matvec(covariances, pull[rows[:, None], missing])
            doubt += np.bincount(pairs.ravel(), covariances.ravel(), precision.size)
    return filled, doubt.reshape(precision.shape)
