"""A first guess at missing numbers: their mean, given the row's other features, if those were Gaussian.

A gap that is filled with the median puts its row among the wrong neighbours. These guesses only place rows;
none of them reaches the user.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.search.execution.threads import spans

FITTED_ROWS = 5_000
_ROUNDS = 5
_RIDGE_ROWS = 2.0  # rows' worth of belief that features are unrelated
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The mean and the deviation of each feature, and their correlations."""

    mean: np.ndarray
    unit: np.ndarray
    correlation: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        """Estimate by expectation-maximisation from the first rows, in which NaN is a gap."""
        rows = np.ma.masked_invalid(features[:FITTED_ROWS])
        mean, unit = rows.mean(axis=0).filled(0), rows.std(axis=0).filled(0)
        unit[unit <= 1e-12 * np.abs(mean)] = 1
        scaled, identity = ((rows - mean) / unit).filled(np.nan), np.eye(len(mean))
        centre, correlation = np.zeros(len(mean)), identity
        gappy, doubt = np.isnan(scaled).any(axis=0), np.zeros_like(identity)
        for _ in range(_ROUNDS if gappy.any() else 1):
            filled = scaled - centre
            filled[:, gappy], doubt[np.ix_(gappy, gappy)] = _conditional(
                filled, np.linalg.inv(correlation), gappy
            )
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
        filled, gappy = features.copy(), np.isnan(features).any(axis=0)
        filled[:, gappy] = self.guess(features, gappy)
        return filled

    def guess(self, features: np.ndarray, gappy: np.ndarray) -> np.ndarray:
        """The same for the features in a mask, which must cover every gap."""
        known, centred = features[:, gappy], features - self.mean
        centred /= self.unit
        guesses = _conditional(centred, self._precision, gappy)[0]
        return np.where(np.isnan(known), self.mean[gappy] + self.unit[gappy] * guesses, known)

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.inv(self.correlation)


def _conditional(
    centred: np.ndarray, precision: np.ndarray, gappy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In the `gappy` features: the rows with their gaps' conditional means, and the summed covariances."""
    filled, within = centred[:, gappy], precision[np.ix_(gappy, gappy)]
    gaps = np.isnan(filled)
    filled[gaps] = 0
    pull = filled @ within + centred[:, ~gappy] @ precision[np.ix_(~gappy, gappy)]
    counts, doubt = gaps.sum(axis=1), np.zeros(within.size)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in (alike[span] for span in spans(len(alike), 1 + _BLOCK_CELLS // count**2)):
            missing = np.nonzero(gaps[rows])[1].reshape(-1, count)
            pairs = missing[:, :, None] * len(within) + missing[:, None]
            covariances = np.linalg.inv(within.ravel()[pairs])
            filled[rows[:, None], missing] = -np.matvec(covariances, pull[rows[:, None], missing])
            doubt += np.bincount(pairs.ravel(), covariances.ravel(), within.size)
    return filled, doubt.reshape(within.shape)
