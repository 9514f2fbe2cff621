"""From ballots to answers: the winning class and its share, or a mean and its spread."""

import numpy as np

from nearkin.kernels import vote
from nearkin.rules.weights import Ballots

TIE_BREAKS = {"lowest": vote.LOWEST, "shrink": vote.SHRINK, "distance": vote.DISTANCE, "random": vote.RANDOM}

_EVERYONE = np.array([np.iinfo(np.int64).max])


def winners(
    ballots: Ballots,
    labels: np.ndarray,
    classes: int,
    tie_break: str = "lowest",
    seed: int = 0,
    *,
    ks: np.ndarray | None = None,
) -> np.ndarray:
    """The class with the most votes for each query, or -1 where nobody votes.

    `labels` numbers the class of each training row from 0 to `classes` - 1. Given ascending `ks`, the result
    has one row for each: the winners among the first k voters.
    """
    stops = _EVERYONE if ks is None else ks
    out = np.empty((len(stops), len(ballots.offsets) - 1), np.int64)
    labels = np.ascontiguousarray(labels, np.int64)
    vote.running_winners(*ballots, stops, labels, TIE_BREAKS[tie_break], seed, np.zeros((classes, 2)), out)
    return out[0] if ks is None else out


def shares(ballots: Ballots, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's share of the votes, of shape (queries, classes); all 0 where nobody votes."""
    count, queries = len(ballots.offsets) - 1, ballots.queries
    cells = queries * classes + labels[ballots.rows]
    table = np.bincount(cells, ballots.weights, count * classes).astype(np.float64, copy=False)
    table = table.reshape(count, classes)
    totals = table.sum(axis=1, keepdims=True)
    totals[totals == 0] = 1
    top = table.max(axis=1, keepdims=True)
    behind = table < top
    table /= totals
    # Division can round a runner-up to the winner's share, and argmax would then pick the loser.
    return np.minimum(table, np.nextafter(top / totals, 0), out=table, where=behind)


def means(ballots: Ballots, values: np.ndarray, *, ks: np.ndarray | None = None) -> np.ndarray:
    """The weighted mean of the voters' values for each query, or NaN where nobody votes.

    `values` holds a number, or a row of them, for each training row. `ks` is as in `winners`.
    """
    stops = _EVERYONE if ks is None else ks
    table = np.ascontiguousarray(values if values.ndim == 2 else values[:, None], np.float64)
    out = np.empty((len(stops), len(ballots.offsets) - 1, table.shape[1]))
    vote.running_means(*ballots, stops, table, out)
    out = out if values.ndim == 2 else out[..., 0]
    return out[0] if ks is None else out


def voter_means(ballots: Ballots, values: np.ndarray) -> np.ndarray:
    """`means` of values that belong to each voter rather than to each training row."""
    return means(ballots._replace(rows=np.arange(len(values))), values)


def spreads(ballots: Ballots, values: np.ndarray) -> np.ndarray:
    """The weighted standard deviation of the voters' values about `means`."""
    deviations = values[ballots.rows] - means(ballots, values)[ballots.queries]
    return np.sqrt(voter_means(ballots, deviations**2))
