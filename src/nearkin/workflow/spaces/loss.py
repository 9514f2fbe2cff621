"""The soft leave-one-out loss that column weights descend, and its gradient.

A row's neighbours vote with weights softmax(-sharpness * distance / their mean distance). Dividing by the
mean makes the vote adapt to the local density, as a choice of k does, and takes the overall scale out.
"""

from typing import NamedTuple, Self

import numpy as np

from nearkin.kernels.gradients import LANES, sum_over_pairs, sum_over_terms

_BLEND = 0.05  # of the batch's mean distance, so that a row among its copies does not divide by 0
_SMOOTHING = 0.05  # added to the right class's share, so that one hopeless row does not rule the log loss


class Batch(NamedTuple):
    """The queries of one step, the training rows, each query's nearest, and how their targets compare.

    Rows are `padded`. `agreement` is boolean for classes (the same one?), and otherwise the difference.
    """

    queries: np.ndarray
    known: np.ndarray
    nearest: np.ndarray
    agreement: np.ndarray

    @classmethod
    def of(
        cls,
        queries: np.ndarray,
        known: np.ndarray,
        targets: np.ndarray,
        batch_rows: np.ndarray,
        nearest: np.ndarray,
    ) -> Self:
        """Compare each row of `queries[batch_rows]` with its rows of `known[nearest]`."""
        theirs, own = targets[nearest], targets[batch_rows, None]
        agreement = theirs == own if targets.dtype.kind == "i" else (theirs - own).astype(np.float32)
        return cls(queries[batch_rows], known, nearest, agreement)


def padded(terms: np.ndarray) -> np.ndarray:
    """As float32, with zeros for as many more terms as the kernels need."""
    wider = np.zeros((*terms.shape[:-1], -(-terms.shape[-1] // LANES) * LANES), np.float32)
    wider[..., : terms.shape[-1]] = terms
    return wider


def gradient(batch: Batch, weights: np.ndarray, sharpness: float) -> tuple[np.ndarray, float]:
    """The derivatives of the logarithm of the loss by the logarithms of the weights and of the sharpness."""
    distances, by_weight = np.empty(batch.nearest.shape, np.float32), np.zeros(batch.known.shape[1])
    sum_over_terms(batch.queries, batch.known, batch.nearest, padded(weights), distances)
    local = distances.mean(axis=1, keepdims=True)
    unit = (local + _BLEND * local.mean() + 1e-9) / float(sharpness)
    exponents = distances / unit
    votes = np.exp(exponents.min(axis=1, keepdims=True) - exponents)
    votes /= votes.sum(axis=1, keepdims=True)
    vote_mean = (votes * batch.agreement).sum(axis=1, keepdims=True)

    by_exponent = (
        _loss_slope(vote_mean, batch.agreement.dtype == bool) * votes * (vote_mean - batch.agreement)
    )
    by_sharpness = (by_exponent * exponents).sum(axis=1, keepdims=True)
    by_local = -by_sharpness / unit / float(sharpness)
    by_distance = by_exponent / unit + (by_local + _BLEND * by_local.mean()) / batch.nearest.shape[1]
    sum_over_pairs(batch.queries, batch.known, batch.nearest, by_distance, by_weight)
    return by_weight[: len(weights)] * weights, float(by_sharpness.sum())


def _loss_slope(vote_mean: np.ndarray, of_classes: bool) -> np.ndarray:
    """The loss's derivative by the vote's mean: the right class's share (log loss) or the error (squared)."""
    if of_classes:
        losses, slopes = -np.log((vote_mean + _SMOOTHING) / (1 + _SMOOTHING)), -1 / (vote_mean + _SMOOTHING)
    else:
        losses, slopes = vote_mean**2, 2 * vote_mean
    return slopes / (losses.sum() + 1e-3 * len(losses))
