"""scikit-learn's conventions around `Index` and the rules."""

from nearkin.estimators.classification import KNeighborsClassifier, RadiusNeighborsClassifier
from nearkin.estimators.density import KernelDensity
from nearkin.estimators.graphs import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearkin.estimators.imputer import KNNImputer
from nearkin.estimators.nearest import NearestNeighbors
from nearkin.estimators.outliers import LocalOutlierFactor
from nearkin.estimators.regression import KNeighborsRegressor, RadiusNeighborsRegressor
from nearkin.estimators.trees import BallTree, KDTree
from nearkin.estimators.tuning import KNeighborsClassifierCV, KNeighborsRegressorCV

__all__ = [
    "BallTree",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]

for _name in __all__:
    globals()[_name].__module__ = "nearkin"  # Pickles name this, which stays when files move.
