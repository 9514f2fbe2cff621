"""Learn how much each column counts, by gradient descent on a soft leave-one-out loss.

The Manhattan distance between rows is a weighted sum of their gaps on each ramp and on the trend. Each weight
is the product of a factor for its column and a factor for its ramp. A penalty pulls both toward 1, and the
ramp's more strongly, so a column's curve bends only where many rows gain by it. Neighbours are searched again
as the weights move: among the rows outside the query's group, or the earlier ones when tuning forward.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Final, NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.search import Index
from nearkin.tables import Encoder
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.curves import Curves, starting_curves, varying
from nearkin.workflow.spaces.descent import Adam
from nearkin.workflow.spaces.loss import Batch, gradient, padded
from nearkin.workflow.spaces.scaling import scaled
from nearkin.workflow.spaces.space import Space, features_of, sources_of
from nearkin.workflow.spaces.trend import fit_trend

METRIC: Final = "manhattan"
Indexer = Callable[[np.ndarray], Index]  # indexes points under that metric

_ADAM = Adam(0.8, 0.95, epsilon=1e-13, damping=0.3)
_ROUNDS = 8
_COLUMN_PENALTY = 6.0
_RAMP_PENALTY = 14.0
_TREND_FOLDS = 5
_FEW_GROUPS = 0.75  # for each row
_SHARPNESS = 5.0
_LEAST_SHARPNESS = 2.0
_NEGLIGIBLE = 0.05


class Effort(NamedTuple):
    """Each round finds the `neighbors` of `rows` rows (more on a large table), then takes `steps` steps."""

    rows: int
    neighbors: int
    steps: int
    first_step: float


QUICK = Effort(128, 60, 2, 0.4)  # enough to tell whether weights help, at under half the cost
THOROUGH = Effort(300, 80, 4, 0.25)


class _Terms(NamedTuple):
    """Each row's coordinate on each term of the distance, and the axis and column of each term.

    A row has the coordinates `known` as a neighbour. As a query it has `left_out`, in which the trend was
    fitted without it, so that its own target cannot choose its neighbours.
    """

    known: np.ndarray
    left_out: np.ndarray
    axis: np.ndarray
    column: np.ndarray

    def axes(self, weights: np.ndarray) -> np.ndarray:
        """The matrix of shape (terms, axes) that adds the weighted terms up."""
        return (self.axis[:, None] == np.arange(self.axis.max() + 1)) * weights[:, None]


class Design(NamedTuple):
    """What is learned from: the curves, each row's height on each of their ramps, and its outcomes."""

    curves: Curves
    heights: np.ndarray
    outcomes: np.ndarray

    @classmethod
    def of(cls, encoder: Encoder, rows: Rows) -> Self | None:
        """None if there is nothing to learn."""
        features = features_of(encoder, rows.values, np.arange(len(sources_of(encoder))))
        if rows.others < 3 or not np.ptp(rows.targets) or not varying(features).any():
            return None
        numeric = np.pad(encoder.numeric, (0, features.shape[1] - len(encoder.numeric)))
        curves = starting_curves(features, numeric, outcomes := rows.outcomes())
        return cls(curves, curves.ramps.heights(features) * curves.slopes, outcomes)


def learned(encoder: Encoder, rows: Rows, effort: Effort, index_of: Indexer) -> Space:
    """Return the space in which these rows best predict each other, or the standard one if none varies."""
    if not (design := Design.of(encoder, rows)):
        return scaled(encoder, rows.values, "standard")
    (ramps, slopes, axis), heights, outcomes = design
    # Leaving one row out is no test where its subject's other rows, or the next day's, stay in.
    are_tied = rows.steps or len(np.unique(rows.groups)) < _FEW_GROUPS * len(rows)
    trend = fit_trend(heights, axis, outcomes, rows.splits(_TREND_FOLDS) if are_tied else [])
    column = np.unique(sources_of(encoder)[ramps.feature], return_inverse=True)[1]
    trend_axes, columns = outcomes.shape[1], column.max() + 1
    emphasis = 2 * np.sqrt(columns)  # the trend starts out as heavy as several columns
    terms = _Terms(
        np.hstack([heights, heights @ trend.slopes * emphasis], dtype=np.float32),
        np.hstack([heights, trend.left_out * emphasis], dtype=np.float32),
        np.append(axis, axis.max() + 1 + np.arange(trend_axes)),
        np.append(column, [columns] * trend_axes),
    )
    weights = _descend(terms, rows, rows.targets if rows.classes else outcomes[:, 0], effort, index_of)
    axes = _without_negligible(terms, terms.axes(weights))
    by_ramp = axes[: len(axis)] + emphasis * trend.slopes @ axes[len(axis) :]
    return Space(encoder, ramps, sparse.csr_array(by_ramp.T * slopes))


def _descend(terms: _Terms, rows: Rows, targets: np.ndarray, effort: Effort, index_of: Indexer) -> np.ndarray:
    """Return each term's weight. Descent moves the logarithms of the factors and of the sharpness."""
    columns = terms.column.max() + 1
    penalty = np.repeat([_COLUMN_PENALTY, _RAMP_PENALTY, 0], [columns, len(terms.column), 1]) / len(rows)
    logs = np.zeros(len(penalty))
    steps = _ROUNDS * effort.steps
    rates = [effort.first_step * (1 - 0.8 * step / steps) for step in range(1, steps + 1)]
    size = min(len(rows), int(effort.rows * np.clip(len(rows) / 3000, 1, 4)))
    count = min(effort.neighbors, max(3, rows.others // 3))
    left_out, known = padded(terms.left_out), padded(terms.known)

    def weights() -> np.ndarray:
        return np.exp(logs[terms.column] + logs[columns:-1])

    @lru_cache(1)
    def batch_of(turn: int) -> Batch:
        axes = terms.axes(weights()).astype(np.float32)
        step = rows.steps[turn % len(rows.steps)] if rows.steps else None
        checked = step.checked if step else np.arange(len(rows))
        batch_rows = checked[(turn * size + np.arange(min(size, len(checked)))) % len(checked)]
        points = (terms.known @ axes).astype(np.float64)
        queries = (terms.left_out[batch_rows] @ axes).astype(np.float64)
        if step:
            earlier = np.flatnonzero(step.learning)
            nearest = earlier[index_of(points[earlier]).query(queries, count)[1]]
        else:
            found = index_of(points).nearest(queries, count, groups=rows.groups, skip=rows.groups[batch_rows])
            nearest = found.table()[1]
        return Batch.of(left_out, known, targets, batch_rows, nearest)

    def gradient_at(step: int) -> list[np.ndarray]:
        batch = batch_of((step - 1) // effort.steps)
        by_term, by_sharpness = gradient(batch, weights(), _SHARPNESS * np.exp(logs[-1]))
        return [np.hstack([np.bincount(terms.column, by_term), by_term, by_sharpness]) + penalty * logs]

    for _ in _ADAM.descend([logs], gradient_at, rates):
        logs[-1] = max(logs[-1], np.log(_LEAST_SHARPNESS / _SHARPNESS))
    return weights()


def _without_negligible(terms: _Terms, axes: np.ndarray) -> np.ndarray:
    """Drop the axes of columns that were left with next to nothing of the distance."""
    column = terms.column[np.unique(terms.axis, return_index=True)[1]]
    spreads = np.bincount(column, (terms.known @ axes.astype(np.float32)).std(axis=0))
    return axes[:, spreads[column] >= _NEGLIGIBLE * spreads.mean()]
