"""Adjust each neighbour's target for how it differs from the query, as an appraiser does with a comparable.

The adjustment is the trend at the query minus the trend at the neighbour, so it is a sum over the columns.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.tables import Encoder
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.learning import Design
from nearkin.workflow.spaces.space import Space
from nearkin.workflow.spaces.trend import fit_trend

_FOLDS = 5
_FEWEST_ROWS = 30
_STRAIGHTNESS = 5.0


class Appraiser(NamedTuple):
    """A space whose axes are trends in the target's units: that of all the rows, then one for each split.

    `axis` names, for each row, the trend that was fitted without it. Rows beyond the sample have the first.
    """

    rows: Rows
    trends: Space
    axis: np.ndarray

    @classmethod
    def fit(cls, encoder: Encoder, every_row: Rows, sample: int) -> Self | None:
        """Learn from the first `sample` rows. None if they are too few, or nothing varies."""
        rows = every_row.head(sample)
        if len(rows) < _FEWEST_ROWS or not (design := Design.of(encoder, rows)):
            return None
        splits = rows.splits(_FOLDS)
        trend = fit_trend(design.heights, design.curves.axis, design.outcomes, splits, _straight(design))
        slopes = (
            np.hstack([trend.slopes, *trend.by_split]).T
            * design.curves.slopes
            * trend.unit
            * rows.targets.std()
        )
        axis = np.zeros(len(rows), np.intp)
        for number, split in enumerate(splits, 1):
            axis[split.checked] = number
        trends = Space(encoder, design.curves.ramps, sparse.csr_array(slopes))
        return cls(every_row, trends, axis)

    def held_out_targets(self, strength: float, checked: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """The targets of each checked row's nearest, adjusted by a trend that never saw that row."""
        rows = self.rows
        if not strength:
            return rows.targets[nearest]
        axis = np.append(self.axis, 0)[np.minimum(checked, len(self.axis)), None]
        needed, at = np.unique(np.column_stack([checked, nearest]), return_inverse=True)
        heights = self.trends.points(rows.values[needed])[at.reshape(len(checked), -1), axis]
        return (rows.targets[nearest] + strength * (heights[:, :1] - heights[:, 1:])).clip(rows.least_target)

    def adjuster(self, strength: float) -> Space:
        """The space of one axis along which targets are adjusted, by this share of the trend."""
        return replace(self.trends, slopes=self.trends.slopes[[0]] * strength)


def _straight(design: Design) -> np.ndarray:
    """The factors that turn each number's ramps back into the standardised number; 0 for other features."""
    curves = design.curves
    factors = np.where(np.bincount(curves.axis)[curves.axis] > 1, 1 / curves.slopes.clip(1e-100), 0)
    lines = (design.heights * factors) @ np.equal.outer(curves.axis, np.unique(curves.axis))
    return _STRAIGHTNESS * factors / lines.std(axis=0).clip(1e-100)[curves.axis]
