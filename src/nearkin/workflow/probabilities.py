"""From the classes' shares of a vote to probabilities, and from a probability to a call."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

_SMOOTHINGS = np.array([0.01, 0.1, 1.0])
_NEWTON_STEPS = 7
_FITTED_CELLS, _FEWEST_FITTED = 10_000, 300
_LEAST_POWER = 0.02
_THRESHOLDS = 100


class Calibrator(NamedTuple):
    """A class's probability is in proportion to (share + smoothing × prior)^power × prior^prior_power.

    The prior is the class's share of the training rows. The defaults leave the shares as they are.
    """

    power: float = 1.0
    prior_power: float = 0.0
    smoothing: float = 0.0

    @classmethod
    def fit(cls, shares: np.ndarray, truth: np.ndarray, priors: np.ndarray) -> Self:
        """Minimise the log loss of held-out votes, by Newton's method for each of a few smoothings."""
        rows = max(_FEWEST_FITTED, _FITTED_CELLS // len(priors))
        shares, truth = shares[:rows], truth[:rows]
        # As in Platt's scaling, labels are softened, so that a few flawless votes promise no certainty.
        wanted = (np.equal.outer(np.arange(len(priors)), truth) * len(truth) + priors[:, None]) / (
            len(truth) + 1
        )
        fits = []
        for smoothing in _SMOOTHINGS:
            terms = np.log(np.stack(np.broadcast_arrays((shares + smoothing * priors).T, priors[:, None])))
            powers = np.array([0.0, 1.0])
            for _ in range(_NEWTON_STEPS):
                chances = _normalised(np.tensordot(powers, terms, 1))
                centred = (terms - (terms * chances).sum(axis=1, keepdims=True)).reshape(2, -1)
                curvature = (centred * chances.ravel()) @ centred.T + 0.1 * np.eye(2)
                powers += np.linalg.solve(curvature, centred @ wanted.ravel())
            if not powers[0] >= _LEAST_POWER:  # More votes must never make a class less likely.
                powers = np.array([_LEAST_POWER, 1 - _LEAST_POWER])
            loss = -(wanted * np.log(_normalised(np.tensordot(powers, terms, 1)) + 1e-300)).sum()
            fits.append((loss, *powers.tolist(), float(smoothing)))
        return cls(*min(fits)[1:])

    def apply(self, shares: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """The probabilities, of the same shape as the shares."""
        if not self.smoothing:
            return shares
        logs = self.power * np.log(shares + self.smoothing * priors) + self.prior_power * np.log(priors)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)


class Threshold(NamedTuple):
    """Of two classes, `positive` is predicted from this probability up."""

    positive: int
    probability: float

    @classmethod
    def best(cls, positive: int, probabilities: np.ndarray, score: Callable[[np.ndarray], float]) -> Self:
        """The threshold whose predictions score highest, midway between two rows' probabilities."""
        # The quantiles crowd toward both ends, where a rare class's threshold lies.
        quantiles = (1 - np.cos(np.linspace(0, np.pi, _THRESHOLDS))) / 2
        seen = np.unique(np.quantile(probabilities[:, positive], quantiles, method="nearest"))
        candidates = [cls(positive, float(middle)) for middle in (seen[1:] + seen[:-1]) / 2]
        return max(candidates, key=lambda one: score(one.predict(probabilities)), default=cls(positive, 0.5))

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class."""
        return np.where(probabilities[:, self.positive] >= self.probability, self.positive, 1 - self.positive)


def favouring(probabilities: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """Where the vote's winner is not the likeliest class, even the two out, so that they never disagree."""
    rows = np.flatnonzero(probabilities.argmax(axis=1) != winners)
    if len(rows):
        own = probabilities[rows, winners[rows]]
        probabilities[rows, winners[rows]] = probabilities[rows].max(axis=1) * (1 + 1e-9)
        probabilities[rows] /= (1 + probabilities[rows, winners[rows]] - own)[:, None]
    return probabilities


def _normalised(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max(axis=0))
    return weights / weights.sum(axis=0)
