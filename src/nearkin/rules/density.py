"""The local outlier factor: how much sparser a row's surroundings are than its neighbours'."""

import numpy as np

from nearkin.rules.vote import means, voter_means
from nearkin.rules.weights import cast
from nearkin.search import Neighbors


def k_distances(found: Neighbors) -> np.ndarray:
    """Each query's distance to its farthest neighbour at a defined distance."""
    distances = found.table()[0]
    farthest = distances[:, -1].copy()
    undefined = np.isnan(farthest)
    farthest[undefined] = np.fmax.reduce(distances[undefined], axis=1)
    return farthest.clip(0)


def mean_reach(found: Neighbors, training_k_distances: np.ndarray) -> np.ndarray:
    """Each query's mean distance to its neighbours, none counting as nearer than its own k-distance.

    This is the inverse of the local reachability density.
    """
    reach = np.fmax(found.distances, training_k_distances[found.rows])
    return voter_means(cast(found, "uniform"), reach)


def outlier_factors(found: Neighbors, reach: np.ndarray, training_reach: np.ndarray) -> np.ndarray:
    """The mean density of each query's neighbours over its own: near 1 inside a cluster, larger outside."""
    return reach * means(cast(found, "uniform"), 1 / training_reach)
