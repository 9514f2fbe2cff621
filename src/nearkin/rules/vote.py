"""From ballots to answers: the winning class and its share, or a mean and its spread."""

import numpy as np

from nearkin.kernels import vote
from nearkin.rules.weights import Ballots

TIE_BREAKS = {"lowest": vote.LOWEST, "shrink": vote.SHRINK, "distance": vote.DISTANCE, "random": vote.RANDOM}

_ALL_VOTERS = np.array([np.iinfo(np.int64).max])
_NO_SHARES = np.empty((0, 0))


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
    out = _elect(ballots, _ALL_VOTERS if ks is None else ks, labels, classes, tie_break, seed, _NO_SHARES)
    return out[0] if ks is None else out


def shares(ballots: Ballots, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's share of the votes, of shape (queries, classes); all 0 where nobody votes."""
    table = np.zeros((len(ballots.offsets) - 1, classes))
    _elect(ballots, _ALL_VOTERS, labels, classes, "lowest", 0, table)
    return table


def _elect(
    ballots: Ballots,
    stops: np.ndarray,
    labels: np.ndarray,
    classes: int,
    rule: str,
    seed: int,
    table: np.ndarray,
) -> np.ndarray:
    out = np.empty((len(stops), len(ballots.offsets) - 1), np.int64)
    labels = np.ascontiguousarray(labels, np.int64)
    vote.running_winners(*ballots, stops, labels, TIE_BREAKS[rule], seed, np.zeros((classes, 2)), out, table)
    return out


def means(ballots: Ballots, values: np.ndarray, *, ks: np.ndarray | None = None) -> np.ndarray:
    """The weighted mean of the voters' values for each query, or NaN where nobody votes.

    `values` holds a number, or a row of them, for each training row. `ks` is as in `winners`.
    """
    stops = _ALL_VOTERS if ks is None else ks
    table = np.ascontiguousarray(values if values.ndim == 2 else values[:, None], np.float64)
    out = np.empty((len(stops), len(ballots.offsets) - 1, table.shape[1]))
    vote.running_means(ballots.rows, ballots.offsets, ballots.weights, stops, table, out)
    return out[0 if ks is None else slice(None), :, 0 if values.ndim == 1 else slice(None)]


def voter_means(ballots: Ballots, values: np.ndarray) -> np.ndarray:
    """`means` of values that belong to each voter rather than to each training row."""
    return means(ballots._replace(rows=np.arange(len(values))), values)


def spreads(ballots: Ballots, values: np.ndarray) -> np.ndarray:
    """The weighted standard deviation of the voters' values about `means`."""
    deviations = values[ballots.rows] - means(ballots, values).repeat(np.diff(ballots.offsets), axis=0)
    return np.sqrt(voter_means(ballots, deviations**2))
