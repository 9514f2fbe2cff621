"""Learn how much each column counts, by gradient descent on a soft leave-one-out loss.

The Manhattan distance between rows is a weighted sum of their gaps on each ramp and on the trend. Each weight
is a column's factor times the ramp's own, both pulled toward 1, so a column is weighed as a whole first, and
bent only where the rows insist. Neighbours are found afresh as the weights move.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.search import Index
from nearkin.tables import Encoder
from nearkin.workflow.curves import starting_curves
from nearkin.workflow.rows import Rows
from nearkin.workflow.scaling import scaled
from nearkin.workflow.softloss import Batch, gradient
from nearkin.workflow.space import Space
from nearkin.workflow.trend import fit_trend

METRIC = "manhattan"
_NEIGHBORS = 80
_ROUNDS = 8
_STEPS = 4
_FIRST_STEP = 0.25
_COLUMN_PULL = 6.0
_RAMP_PULL = 14.0
_TREND_CLASSES = 32
_SHARPNESS = 5.0
_LEAST_SHARPNESS = 2.0
_NEGLIGIBLE = 0.05


class _Terms(NamedTuple):
    """The terms of the distance. A row is a neighbour at `known`, and asks from `left_out`."""

    known: np.ndarray
    left_out: np.ndarray
    axis: np.ndarray
    column: np.ndarray

    def axes(self, weights: np.ndarray) -> sparse.csr_array:
        """The matrix that adds the weighted terms up into axes."""
        return sparse.csr_array((weights, (self.axis, np.arange(len(weights)))))


def learned(encoder: Encoder, rows: Rows, n_jobs: int | None) -> Space:
    """The space in which these rows best predict each other; a standardised one if they teach nothing."""
    features, outcomes = encoder.transform(rows.values), _outcomes(rows)
    if rows.others < 3 or not np.ptp(rows.targets) or not np.ptp(features, axis=0).any():
        return scaled(encoder, rows.values, "standard")
    ramps, slopes, axis = starting_curves(features, encoder.numeric, outcomes)
    heights = ramps.heights(features) * slopes
    trend = fit_trend(heights, axis, outcomes)
    column = np.unique(encoder.source[ramps.feature], return_inverse=True)[1]
    trend_axes, columns = outcomes.shape[1], column.max() + 1
    emphasis = 2 * np.sqrt(columns)
    terms = _Terms(
        np.hstack([heights, heights @ trend.slopes * emphasis], dtype=np.float32),
        np.hstack([heights, trend.left_out * emphasis], dtype=np.float32),
        np.append(axis, axis.max() + 1 + np.arange(trend_axes)),
        np.append(column, [columns] * trend_axes),
    )
    axes = _without_negligible(terms, terms.axes(_descend(terms, rows, outcomes, n_jobs)))
    by_ramp = sparse.vstack([sparse.eye_array(len(axis)), sparse.csr_array(trend.slopes.T * emphasis)])
    return Space(encoder, ramps, sparse.csr_array(axes @ by_ramp @ sparse.diags_array(slopes)))


def _outcomes(rows: Rows) -> np.ndarray:
    """The standardised target, or a centred indicator for each common class (of two, one says it all)."""
    if not rows.classes:
        return (rows.targets[:, None] - rows.targets.mean()) / (rows.targets.std() or 1)
    counts = np.bincount(rows.targets)
    present = np.count_nonzero(counts)
    common = np.argsort(-counts, kind="stable")[: 1 if present == 2 else min(present, _TREND_CLASSES)]
    indicators = rows.targets[:, None] == common
    return indicators - indicators.mean(axis=0)


def _descend(terms: _Terms, rows: Rows, outcomes: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The weight of each term. The parameters are logarithms: the columns', the terms', the sharpness."""
    columns = terms.column.max() + 1
    pull = np.repeat([_COLUMN_PULL, _RAMP_PULL, 0], [columns, len(terms.column), 1]) / len(rows)
    logs = np.zeros(len(pull))
    adam = _Adam(_ROUNDS * _STEPS)
    targets = rows.targets if rows.classes else outcomes[:, 0]
    size = min(len(rows), max(300, len(rows) // 16))

    def weights() -> np.ndarray:
        return np.exp(logs[terms.column] + logs[columns:-1])

    for start in range(0, _ROUNDS * size, size):
        asking = (start + np.arange(size)) % len(rows)
        batch = Batch.of(
            terms.left_out, terms.known, targets, asking, _nearest(terms, weights(), rows, asking, n_jobs)
        )
        for _ in range(_STEPS):
            by_term, by_sharpness = gradient(batch, weights(), _SHARPNESS * np.exp(logs[-1]))
            logs -= adam.step(
                np.hstack([np.bincount(terms.column, by_term), by_term, by_sharpness]) + pull * logs
            )
            logs[-1] = max(logs[-1], np.log(_LEAST_SHARPNESS / _SHARPNESS))
    return weights()


def _nearest(
    terms: _Terms, weights: np.ndarray, rows: Rows, asking: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    axes = terms.axes(weights).toarray().T.astype(np.float32)
    index = Index((terms.known @ axes).astype(np.float64), METRIC, n_jobs=n_jobs)
    queries = (terms.left_out[asking] @ axes).astype(np.float64)
    count = min(_NEIGHBORS, max(3, rows.others // 3))
    return index.nearest(queries, count, groups=rows.groups, skip=rows.groups[asking]).table()[1]


def _without_negligible(terms: _Terms, axes: sparse.csr_array) -> sparse.csr_array:
    """Drop the axes of columns that were left with next to nothing of the distance."""
    column = terms.column[np.unique(terms.axis, return_index=True)[1]]
    spreads = np.bincount(column, np.abs(np.diff(axes @ terms.known[:1000].T)).mean(axis=1))
    return axes[np.flatnonzero(spreads[column] >= _NEGLIGIBLE * spreads.mean())]


class _Adam:
    """Adam with a falling step, damped so that a parameter whose gradient is only noise hardly moves."""

    def __init__(self, steps: int) -> None:
        self._steps, self._taken = steps, 0
        self._mean: np.ndarray | float = 0.0
        self._square: np.ndarray | float = 0.0

    def step(self, slope: np.ndarray) -> np.ndarray:
        self._taken += 1
        self._mean = 0.8 * self._mean + 0.2 * slope
        self._square = 0.95 * self._square + 0.05 * slope**2
        mean, size = self._mean / (1 - 0.8**self._taken), np.sqrt(self._square / (1 - 0.95**self._taken))
        return _FIRST_STEP * (1 - 0.8 * self._taken / self._steps) * mean / (size + 0.3 * size.mean() + 1e-12)
