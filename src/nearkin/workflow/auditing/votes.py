"""How likely a label is to be wrong, from the votes of few and of many neighbours.

One k cannot tell a surprise from a mistake. A few neighbours see small pockets of a class, and only hundreds
can show that a class hardly ever occurs in a region. So each class's probability is a weighted product of its
shares at several k. The weights are fitted together with the share of labels that were swapped at random.
"""

from typing import NamedTuple, Self

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import softmax

from nearkin.workflow.predictor import Predictor

KS = (5, 20, 80, 300)
_PENALTY = 2.0
_RARER = 0.8
_USUAL_NOISE = 0.01  # the share of wrong labels that is assumed where the table cannot tell


def log_shares(predictor: Predictor, checked: np.ndarray) -> np.ndarray:
    """By k, row and class: the logarithm of the vote without that row; and last, of the class's prior."""
    rows, priors = predictor.rows, predictor.priors
    ks = [min(k, len(rows) // 2) for k in KS]
    found = predictor.search(rows.values[checked], ks[-1] + 1, checked)
    shares = [
        predictor.vote.shares(found, "triangular", k) + (0.5 * priors + 0.1 / rows.classes) / k for k in ks
    ]
    return np.log([*shares, np.broadcast_to(priors, shares[0].shape)])


class Blend(NamedTuple):
    """A weight for each of `log_shares`, and the share of labels that are wrong."""

    weights: np.ndarray
    noise: float

    @classmethod
    def fit(cls, logs: np.ndarray, labels: np.ndarray) -> Self:
        """Make the given labels as likely as can be."""
        own_logs, others = logs[:, np.arange(len(labels)), labels], logs.shape[2] - 1

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights, noise = point[:-1], np.exp(point[-1])
            chances = softmax(np.tensordot(weights, logs, 1), axis=1)
            own = chances[np.arange(len(labels)), labels]
            kept, swapped = (1 - noise) * own, noise * (1 - own) / others
            given = kept + swapped
            by_weight = (own_logs - (logs * chances).sum(axis=2)) @ ((kept - noise * own / others) / given)
            by_noise = ((swapped - noise * own) / given).sum()
            prior = _PENALTY * weights @ weights + noise / _USUAL_NOISE - point[-1]
            slope = np.append(2 * _PENALTY * weights - by_weight, noise / _USUAL_NOISE - 1 - by_noise)
            return prior - np.log(given).sum(), slope

        start = np.append(np.full(len(logs), 1 / len(logs)), np.log(_USUAL_NOISE))
        bounds = [(0, None)] * len(KS) + [(None, None), (-9, -1.5)]
        point = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(point[:-1], float(np.exp(point[-1])))

    def odds(self, logs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The odds that each label is wrong."""
        at = np.arange(len(labels)), labels
        own = softmax(np.tensordot(self.weights, logs, 1), axis=1)[at].clip(1e-12)
        kept, swapped = (1 - self.noise) * own, self.noise * (1 - own) / (logs.shape[2] - 1)
        # Being of a rare class is no evidence: the neighbours must make the label rarer still.
        return np.where(kept + swapped < _RARER * np.exp(logs[-1][at]), swapped / kept, 0)
