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


def gaps_around_copies(others: Neighbors, has_k_copies: np.ndarray) -> np.ndarray:
    """The distance from each set of copies to the rows around it, or 0 if no such row is known.

    `others` holds, for each set, up to k nearest rows that differ from it. `has_k_copies` marks the training
    rows with k copies or more. As with any k-distance, the gap is to the farthest of `others`, but for two
    cases in which that would hide an outlier.
    """
    distances, rows = others.table()
    differs = (distances > 0) & (distances < np.inf)
    is_single = differs & ~has_k_copies.take(rows, mode="clip")
    # A row between two sets of copies must be judged by its own distance, so other sets count only if alone.
    counted = np.where(is_single.any(axis=1, keepdims=True), is_single, differs)
    farthest = distances.max(axis=1, where=counted, initial=0)
    # If fewer than k rows differ, they are all outliers, so the gap ends at the nearest.
    nearest = distances.min(axis=1, where=differs, initial=np.inf)
    return np.where(differs.all(axis=1), farthest, np.minimum(nearest, farthest))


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
