"""The trend: a ridge regression of the target on the ramps.

Where many columns each matter a little, no weighting of single columns finds rows with a like target. Their
sum does, so the trend is a further axis of the learned space. It also says by how much to adjust a
neighbour's target. It never predicts by itself: the neighbours still vote.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.workflow.forward import Split

_PENALTIES = np.logspace(-4, 1, 11)


class Trend(NamedTuple):
    """Slopes of shape (ramps, outcomes), and where each row would lie had it been left out of the fit.

    `by_split` has the slopes from each split's learning rows. Times `unit`, all are in the outcomes' units.
    """

    slopes: np.ndarray
    left_out: np.ndarray
    by_split: list[np.ndarray]
    unit: float


def fit_trend(
    heights: np.ndarray,
    axis: np.ndarray,
    outcomes: np.ndarray,
    splits: Sequence[Split] = (),
    straight: np.ndarray | None = None,
) -> Trend:
    """Regress centred outcomes on centred ramps, with the penalty that the splits, or leave-one-out, prefer.

    Each feature's ramps enter both summed and singly, so the penalty pulls a curve toward its starting shape.
    `straight` has the slopes that would make each feature a straight line, which is then as cheap a shape.
    """
    together = axis[:, None] == axis
    covariance = together + np.eye(len(axis)) * (together.sum(axis=0) > 1)
    if straight is not None:
        covariance += together * np.outer(straight, straight)
    prior = np.linalg.cholesky(covariance)
    slopes, basis, gains = _ridge(heights, outcomes, prior)
    errors, by_split = np.zeros((len(heights), *slopes.shape[1:])), []
    for learning, checked in splits:
        inputs, wanted = (table - table[learning].mean(axis=0) for table in (heights, outcomes))
        by_split.append(_ridge(inputs[learning], wanted[learning], prior)[0])
        errors[checked] = wanted[checked, None] - np.tensordot(inputs[checked], by_split[-1], 1)
    if not splits:
        leverages = np.square(heights @ basis) @ gains + 1 / len(heights)
        errors = (outcomes[:, None] - np.tensordot(heights, slopes, 1)) / (1 - leverages[:, :, None])
    best = np.square(errors).sum(axis=(0, 2)).argmin()
    unit = np.sqrt((heights @ slopes[:, best]).var(axis=0).sum() * outcomes.shape[1]) or 1.0
    left_out = (outcomes - errors[:, best]) / unit
    return Trend(slopes[:, best] / unit, left_out, [one[:, best] / unit for one in by_split], unit)


def _ridge(heights: np.ndarray, outcomes: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, ...]:
    """The slopes by ramp, penalty and outcome; a basis that makes the fit diagonal; and its gains."""
    variances, directions = np.linalg.eigh(prior.T @ (heights.T @ heights) @ prior)
    basis, gains = prior @ directions, 1 / (variances.clip(0)[:, None] + len(heights) * _PENALTIES)
    moments = basis.T @ (heights.T @ outcomes)
    return np.tensordot(basis, gains[:, :, None] * moments[:, None], 1), basis, gains
