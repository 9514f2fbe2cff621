"""A pytest plugin that puts our classes in the place of scikit-learn's and SciPy's, for their own tests."""

import numpy as np
import pytest
import scipy.spatial
import sklearn.cluster  # loaded first, so that these keep scikit-learn's own neighbour classes inside
import sklearn.impute
import sklearn.manifold
import sklearn.neighbors
from sklearn.neighbors import _ball_tree, _kd_tree

from nearkin import estimators, spatial
from nearkin.estimators.nearest import KNeighborsMixin

EXCUSED = {
    # scikit-learn's
    "test_auto_algorithm": "reads the private _fit_method",
    "test_neighbors_minkowski_semimetric_algo_warn": "reads the private _fit_method",
    "test_k_and_radius_neighbors_duplicates": "expects column 0 to be dropped as the row itself",
    "test_lof_duplicate_samples": "expects the warning that copies have ruined the scores",
    "test_thread_safety": "reads the deprecated counts of the nodes that a search visited",
    **{
        f"test_ball_tree_numerical_consistency[42-{metric}]": "all rows tie, and it expects the nodes' order"
        for metric in ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath")
    },
    # SciPy's
    "test_kdtree_comparisons": "uses the classes of the nodes",
    "test_kdtree_tree_access": "uses the classes of the nodes",
    "test_multithreaded_tree_access": "uses the classes of the nodes",
    "test_kdtree_weights": "reads the nodes' weights through the private _build_weights",
}


def in_row_order(tree32):
    """The private float32 tree that ours is compared with, listing by row number in place of by node."""

    class InRowOrder(tree32):
        def query_radius(self, X, r, return_distance=False):
            rows, distances = super().query_radius(X, r, return_distance=True)
            distances = [each[own.argsort()] for each, own in zip(distances, rows, strict=True)]
            rows = list(map(np.sort, rows))
            return (rows, distances) if return_distance else rows

    InRowOrder.__module__, InRowOrder.__qualname__ = tree32.__module__, tree32.__name__  # for pickle
    return InRowOrder


for name in estimators.__all__:
    for module in (sklearn.neighbors, sklearn.impute):
        if hasattr(module, name):
            setattr(module, name, getattr(estimators, name))
sklearn.neighbors._base.KNeighborsMixin = KNeighborsMixin
for module, name in ((_kd_tree, "KDTree"), (_ball_tree, "BallTree")):
    setattr(module, name, getattr(estimators, name))
    setattr(module, f"{name}64", getattr(estimators, name))
    setattr(module, f"{name}32", in_row_order(getattr(module, f"{name}32")))
scipy.spatial.KDTree, scipy.spatial.cKDTree = spatial.KDTree, spatial.cKDTree


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := EXCUSED.get(item.originalname) or EXCUSED.get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason))
