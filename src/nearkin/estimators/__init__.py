"""scikit-learn's conventions around `Index` and the rules."""

from nearkin.estimators.classification import KNeighborsClassifier, RadiusNeighborsClassifier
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
from nearkin.estimators.tuning import KNeighborsClassifierCV, KNeighborsRegressorCV

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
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
