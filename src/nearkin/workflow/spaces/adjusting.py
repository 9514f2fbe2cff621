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


class Appraiser(NamedTuple):
    """A space whose axes are trends in the target's units: that of all the rows, then one for each split.

    `axis` names, for each row, the trend that was fitted without it. Rows beyond those have the first.
    """

    trends: Space
    axis: np.ndarray

    @classmethod
    def fit(cls, encoder: Encoder, rows: Rows) -> Self | None:
        """None if the rows are too few, or nothing varies."""
        if len(rows) < _FEWEST_ROWS or not (design := Design.of(encoder, rows)):
            return None
        splits = rows.splits(_FOLDS)
        trend = fit_trend(design.heights, design.curves.axis, design.outcomes, splits)
        slopes = (
            np.hstack([trend.slopes, *trend.by_split]).T
            * design.curves.slopes
            * trend.unit
            * rows.targets.std()
        )
        axis = np.zeros(len(rows), np.intp)
        for number, split in enumerate(splits, 1):
            axis[split.checked] = number
        return cls(Space(encoder, design.curves.ramps, sparse.csr_array(slopes)), axis)

    def held_out_adjustments(self, rows: Rows, checked: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """For each checked row and each of its nearest, the adjustment by a trend that never saw that row."""
        needed, at = np.unique(np.column_stack([checked, nearest]), return_inverse=True)
        axis = np.append(self.axis, 0)[np.minimum(checked, len(self.axis))]
        trends = self.trends.points(rows.values[needed])[at.reshape(len(checked), -1), axis[:, None]]
        return trends[:, :1] - trends[:, 1:]

    def adjuster(self, strength: float) -> Space:
        """The space of one axis along which targets are adjusted, by this share of the trend."""
        return replace(self.trends, slopes=self.trends.slopes[[0]] * strength)
