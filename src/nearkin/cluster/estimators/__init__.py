"""What the estimators call when they are given a Dask collection, or were fitted on one.

A neighbour carries its targets and weight from its shard. A block of queries is then answered by the
estimator's ordinary code, on a copy whose training rows are just those neighbours.
"""

from nearkin.cluster.estimators.fitting import fit
from nearkin.cluster.estimators.queries import (
    kneighbors,
    predict_classes,
    predict_means,
    predict_shares,
    radius_neighbors,
    score,
)
from nearkin.cluster.estimators.tuning import ShardedHoldOut

__all__ = [
    "ShardedHoldOut",
    "fit",
    "kneighbors",
    "predict_classes",
    "predict_means",
    "predict_shares",
    "radius_neighbors",
    "score",
]
