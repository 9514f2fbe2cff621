"""The trend: the direction in which the target grows, as a further axis of the space.

Where many columns each matter a little, no weighting of single columns finds rows with a like target. Their
sum does. It is fitted by ridge regression on the ramps, and only ever chooses neighbours: they still vote.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.workflow.forward import Split

_PENALTIES = np.logspace(-4, 1, 11)


class Trend(NamedTuple):
    """Slopes of shape (ramps, outcomes), and where each row would lie had it been left out of the fit."""

    slopes: np.ndarray
    left_out: np.ndarray


def fit_trend(
    heights: np.ndarray, axis: np.ndarray, outcomes: np.ndarray, splits: Sequence[Split] = ()
) -> Trend:
    """Regress centred outcomes on centred ramps, with the penalty that the splits, or leave-one-out, prefer.

    Each feature's ramps enter both summed and singly, so the penalty pulls a curve toward its starting shape.
    """
    together = axis[:, None] == axis
    prior = np.linalg.cholesky(together + np.eye(len(axis)) * (together.sum(axis=0) > 1))
    basis, gains = _ridge(heights, prior)
    projected = heights @ basis
    moments = projected.T @ outcomes
    if splits:
        errors = np.zeros((len(heights), len(_PENALTIES), outcomes.shape[1]))
        for split in splits:
            errors[split.checked] = _split_errors(heights, outcomes, prior, split)
    else:
        leverages = np.square(projected) @ gains.T + 1 / len(heights)
        errors = (outcomes[:, None] - _fitted(projected, gains, moments)) / (1 - leverages[:, :, None])
    best = np.square(errors).sum(axis=(0, 2)).argmin()
    slopes = basis @ (gains[best, :, None] * moments)
    unit = np.sqrt((heights @ slopes).var(axis=0).sum() * outcomes.shape[1]) or 1.0
    return Trend(slopes / unit, (outcomes - errors[:, best]) / unit)


def _ridge(heights: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis in which the regression is diagonal, and each direction's gain under each penalty."""
    variances, directions = np.linalg.eigh(prior.T @ (heights.T @ heights) @ prior)
    return prior @ directions, 1 / (variances.clip(0) + len(heights) * _PENALTIES[:, None])


def _fitted(projected: np.ndarray, gains: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The fitted outcomes, of shape (rows, penalties, outcomes)."""
    slopes = (gains.T[:, :, None] * moments[:, None]).reshape(len(moments), -1)
    return (projected @ slopes).reshape(len(projected), len(_PENALTIES), -1)


def _split_errors(heights: np.ndarray, outcomes: np.ndarray, prior: np.ndarray, split: Split) -> np.ndarray:
    heights, outcomes = (table - table[split.learning].mean(axis=0) for table in (heights, outcomes))
    basis, gains = _ridge(known := heights[split.learning], prior)
    moments = basis.T @ (known.T @ outcomes[split.learning])
    return outcomes[split.checked, None] - _fitted(heights[split.checked] @ basis, gains, moments)
