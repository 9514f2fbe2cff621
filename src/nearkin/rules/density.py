"""The local outlier factor: how much sparser a row's surroundings are than its neighbours'."""

import numpy as np

from nearkin.rules.vote import voter_means
from nearkin.rules.weights import cast
from nearkin.search import Neighbors


def k_distances(found: Neighbors) -> np.ndarray:
    """Each query's distance to its farthest neighbour at a defined distance."""
    distances = found.table()[0]
    farthest = distances[:, -1].copy()
    undefined = np.isnan(farthest)
    farthest[undefined] = np.fmax.reduce(distances[undefined], axis=1)
    return farthest.clip(0)


def gaps_around_copies(others: Neighbors, is_crowded: np.ndarray) -> np.ndarray:
    """How far the surroundings of each set of copies lie, or 0 if nothing is known of them.

    `others` holds up to k nearest rows that differ from the set. `is_crowded` marks rows with k copies.
    The farthest of them gives the gap, as for any row, unless that would let a stray row pass for dense.
    """
    distances, rows = others.table()
    is_real = (distances > 0) & (distances < np.inf)
    is_lone = is_real & ~is_crowded.take(rows, mode="clip")
    # A row that lies between two crowds is judged by its own gap, and not by theirs.
    counted = np.where(is_lone.any(axis=1, keepdims=True), is_lone, is_real)
    farthest = distances.max(axis=1, where=counted, initial=0)
    # Fewer than k rows are no cluster, so all are strays, and the farther ones must not excuse the nearer.
    nearest = distances.min(axis=1, where=is_real, initial=np.inf)
    return np.where(is_real.all(axis=1), farthest, np.minimum(nearest, farthest))


def mean_reach(found: Neighbors, training_k_distances: np.ndarray) -> np.ndarray:
    """Each query's mean distance to its neighbours, none counting as nearer than its own k-distance.

    This is the inverse of the local reachability density.
    """
    reach = np.fmax(found.distances, training_k_distances[found.rows])
    return voter_means(cast(found, "uniform"), reach)


def outlier_factors(found: Neighbors, reach: np.ndarray, training_reach: np.ndarray) -> np.ndarray:
    """The mean density of each query's neighbours over its own: near 1 inside a cluster, larger outside."""
    # Densities themselves overflow where distances are tiny, but their ratios do not.
    with np.errstate(over="ignore"):
        ratios = reach.repeat(found.counts) / training_reach[found.rows]
    return voter_means(cast(found, "uniform"), ratios)
