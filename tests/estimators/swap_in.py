"""A pytest plugin that puts our classes in the place of scikit-learn's, for its own tests to find."""

import pytest
import sklearn.cluster  # loaded first, so that these keep scikit-learn's own neighbour classes inside
import sklearn.impute
import sklearn.manifold
import sklearn.neighbors

from nearkin import estimators
from nearkin.estimators.nearest import KNeighborsMixin

EXCUSED = {
    "test_auto_algorithm": "reads the private _fit_method",
    "test_neighbors_minkowski_semimetric_algo_warn": "reads the private _fit_method",
    "test_k_and_radius_neighbors_duplicates": "expects column 0 to be dropped as the row itself",
    "test_lof_duplicate_samples": "expects the warning that copies have ruined the scores",
}

for name in estimators.__all__:
    for module in (sklearn.neighbors, sklearn.impute):
        if hasattr(module, name):
            setattr(module, name, getattr(estimators, name))
sklearn.neighbors._base.KNeighborsMixin = KNeighborsMixin


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := EXCUSED.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason))
