"""The pieces whose slopes are learned: each number cut at its quantiles, and each level of a category."""

from typing import NamedTuple

import numpy as np

from nearkin.workflow.spaces.space import Ramps

_MOST_FEATURES = 300
_MOST_RAMPS = 400
_MOST_PIECES = 16
_ROWS_PER_PIECE_SQUARED = 30
_ROUNDING = 1e-14


class Curves(NamedTuple):
    """Ramps, the slope that each starts from, and the axis that it belongs to: one for each feature."""

    ramps: Ramps
    slopes: np.ndarray
    axis: np.ndarray


def starting_curves(features: np.ndarray, numeric: np.ndarray, outcomes: np.ndarray) -> Curves:
    """Curves for the features that vary, with more pieces the more rows there are to fit them."""
    kept = _most_relevant(features, outcomes)
    pieces = round(np.sqrt(len(features) / _ROWS_PER_PIECE_SQUARED))
    pieces = max(1, min(pieces, _MOST_PIECES, _MOST_RAMPS // max(1, numeric[kept].sum())))
    unbent = np.array([[-np.inf], [np.inf], [1.0]])
    curves = [_curve(features[:, feature], pieces) if numeric[feature] else unbent for feature in kept]
    axis = np.repeat(np.arange(len(kept)), [curve.shape[1] for curve in curves])
    low, high, slopes = np.hstack(curves)
    ramps = Ramps(kept[axis], low, high, np.zeros(len(axis)))
    return Curves(ramps._replace(origin=ramps.heights(features).mean(axis=0)), slopes, axis)


def varying(features: np.ndarray) -> np.ndarray:
    """Which features vary by more than rounding, and by enough to be squared."""
    return np.ptp(features, axis=0) > np.maximum(100 * _ROUNDING * np.abs(features[0]), 1e-100)


def _most_relevant(features: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """The features that vary; of very many, those most correlated with the target."""
    varied = np.flatnonzero(varying(features))
    if len(varied) <= _MOST_FEATURES:
        return varied
    relevance = np.linalg.norm(outcomes.T @ features, axis=0)[varied] / features.std(axis=0)[varied]
    return np.sort(varied[np.argsort(-relevance, kind="stable")[:_MOST_FEATURES]])


def _curve(column: np.ndarray, pieces: int) -> np.ndarray:
    """Each piece's ends and slope: halfway between standardising and ranking, which tames a long tail."""
    ordered = np.sort(column)
    usual = _without_outliers(ordered)
    knots = _quantiles(usual, pieces)
    if len(knots) <= pieces:  # one value fills several quantiles, as 0 often does
        knots = np.union1d(knots, _quantiles(np.unique(usual), pieces))
    knots = np.union1d(knots, ordered[[0, -1]])
    knots = knots[np.diff(knots, prepend=-np.inf) > _ROUNDING * np.abs(knots)]  # 0.1 + 0.2 is 0.3
    widths = np.diff(knots)
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    ranking = np.diff(ranks) / np.interp(ordered, knots, ranks).std()
    tamed = ordered.clip(usual[0], usual[-1])
    standardising = np.diff(knots.clip(usual[0], usual[-1])) / tamed.std()
    # The outer pieces extend by their own width only, so a steep one cannot put a new value far away.
    ends = np.hstack([knots[0] - widths[0], knots[1:-1], knots[-1] + widths[-1]])
    return np.stack([ends[:-1], ends[1:], (ranking + standardising) / 2 / widths])


def _without_outliers(ordered: np.ndarray) -> np.ndarray:
    """Drop values far beyond the 5th and 95th percentiles, which would flatten the outer pieces."""
    low, high = ordered[len(ordered) // 20], ordered[-1 - len(ordered) // 20]
    reach = 4 * (high - low) or np.inf
    return ordered[(ordered >= low - reach) & (ordered <= high + reach)]


def _quantiles(ordered: np.ndarray, pieces: int) -> np.ndarray:
    return np.unique(ordered[np.arange(pieces + 1) * (len(ordered) - 1) // pieces])
