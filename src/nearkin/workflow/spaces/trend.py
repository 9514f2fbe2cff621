"""The trend: the direction in which the target grows, as a further axis of the space.

Where many columns each matter a little, no weighting of single columns finds rows with a like target. Their
sum does. It is fitted by ridge regression on the ramps, and only ever chooses neighbours: they still vote.
"""

from typing import NamedTuple

import numpy as np

_PENALTIES = np.logspace(-4, 1, 11)


class Trend(NamedTuple):
    """Slopes of shape (ramps, outcomes), and where each row would lie had it been left out of the fit."""

    slopes: np.ndarray
    left_out: np.ndarray


def fit_trend(heights: np.ndarray, axis: np.ndarray, outcomes: np.ndarray) -> Trend:
    """Regress centred outcomes on centred ramps, with the penalty that leave-one-out prefers.

    Each feature's ramps enter both summed and singly, so the penalty pulls a curve toward its starting shape.
    """
    rows, ramps = heights.shape
    together = axis[:, None] == axis
    prior = np.linalg.cholesky(together + np.eye(ramps) * (together.sum(axis=0) > 1))
    variances, directions = np.linalg.eigh(prior.T @ (heights.T @ heights) @ prior)
    basis = prior @ directions
    projected = heights @ basis
    gains = 1 / (variances.clip(0) + rows * _PENALTIES[:, None])
    leverages = np.square(projected) @ gains.T + 1 / rows
    moments = projected.T @ outcomes

    fitted = projected @ (gains.T[:, :, None] * moments[:, None]).reshape(ramps, -1)
    errors = (outcomes[:, None] - fitted.reshape(rows, len(_PENALTIES), -1)) / (1 - leverages[:, :, None])
    best = np.square(errors).sum(axis=(0, 2)).argmin()
    slopes = basis @ (gains[best, :, None] * moments)
    unit = np.sqrt((heights @ slopes).var(axis=0).sum() * outcomes.shape[1]) or 1.0
    return Trend(slopes / unit, (outcomes - errors[:, best]) / unit)
