"""Predictions for every k from one search, equal to those of a search for each."""

from collections.abc import Callable, Sequence

import numpy as np

from nearkin.rules.vote import means, winners
from nearkin.rules.weights import Ballots, Weighting, cast
from nearkin.search import Neighbors


def sweep_winners(
    found: Neighbors,
    weighting: Weighting,
    ks: Sequence[int],
    labels: np.ndarray,
    classes: int,
    tie_break: str = "lowest",
    seed: int = 0,
    *,
    columns: int = 1,
    row_weights: np.ndarray | None = None,
) -> np.ndarray:
    """`winners` for each of `ks`, of shape (len(ks), queries). Arguments are as in `cast` and `winners`."""
    return _sweep(
        lambda k: cast(found, weighting, k, columns=columns, row_weights=row_weights),
        lambda ballots, stops: winners(ballots, labels, classes, tie_break, seed, ks=stops),
        weighting,
        ks,
    )


def sweep_means(
    found: Neighbors,
    weighting: Weighting,
    ks: Sequence[int],
    values: np.ndarray,
    *,
    columns: int = 1,
    row_weights: np.ndarray | None = None,
) -> np.ndarray:
    """`means` for each of `ks`, stacked along a first axis. Arguments are as in `cast` and `means`."""
    return _sweep(
        lambda k: cast(found, weighting, k, columns=columns, row_weights=row_weights),
        lambda ballots, stops: means(ballots, values, ks=stops),
        weighting,
        ks,
    )


def _sweep(
    ballots_for: Callable[[int], Ballots],
    decide: Callable[[Ballots, np.ndarray], np.ndarray],
    weighting: Weighting,
    ks: Sequence[int],
) -> np.ndarray:
    stops, order = np.unique(np.asarray(ks, np.int64), return_inverse=True)
    if weighting in (None, "uniform", "distance"):  # these weights do not depend on k, so one pass serves
        decided = decide(ballots_for(int(stops[-1])), stops)
    else:
        decided = np.concatenate([decide(ballots_for(k), np.array([k])) for k in stops.tolist()])
    return decided if np.array_equal(stops, ks) else decided[order]
