"""The pieces whose slopes are learned: each number cut at its quantiles, and each level of a category."""

from typing import NamedTuple

import numpy as np

from nearkin.workflow.space import Ramps

_MOST_FEATURES = 300
_MOST_RAMPS = 400
_MOST_PIECES = 16
_ROWS_PER_PIECE_SQUARED = 30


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


def _most_relevant(features: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """The features that vary; of very many, those most correlated with the target."""
    varied = np.flatnonzero(np.ptp(features, axis=0) > 0)
    if len(varied) <= _MOST_FEATURES:
        return varied
    relevance = np.linalg.norm(outcomes.T @ features, axis=0)[varied] / features.std(axis=0)[varied]
    return np.sort(varied[np.argsort(-relevance, kind="stable")[:_MOST_FEATURES]])


def _curve(column: np.ndarray, pieces: int) -> np.ndarray:
    """Each piece's ends and slope: halfway between standardising and ranking, which tames a long tail."""
    ordered = np.sort(column)
    knots = _quantiles(ordered, pieces)
    if len(knots) <= pieces:  # one value fills several quantiles, as 0 often does
        knots = np.union1d(knots, _quantiles(np.unique(ordered), pieces))
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    ranking = np.diff(ranks) / np.diff(knots) / np.interp(ordered, knots, ranks).std()
    inner = knots[1:-1]
    return np.stack([np.append(-np.inf, inner), np.append(inner, np.inf), (ranking + 1 / ordered.std()) / 2])


def _quantiles(ordered: np.ndarray, pieces: int) -> np.ndarray:
    return np.unique(ordered[np.arange(pieces + 1) * (len(ordered) - 1) // pieces])
