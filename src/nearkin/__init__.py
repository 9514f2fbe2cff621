"""Exact, fast k-nearest-neighbours.

Names load on first use, so that `import nearkin` costs nothing and `Index` needs no scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin.version import __version__ as __version__

if TYPE_CHECKING:
    from sklearn.neighbors import VALID_METRICS as VALID_METRICS
    from sklearn.neighbors import VALID_METRICS_SPARSE as VALID_METRICS_SPARSE
    from sklearn.neighbors import NearestCentroid as NearestCentroid
    from sklearn.neighbors import NeighborhoodComponentsAnalysis as NeighborhoodComponentsAnalysis
    from sklearn.neighbors import sort_graph_by_row_values as sort_graph_by_row_values

    from nearkin import plots as plots
    from nearkin import spatial as spatial
    from nearkin.estimators import BallTree as BallTree
    from nearkin.estimators import KDTree as KDTree
    from nearkin.estimators import KernelDensity as KernelDensity
    from nearkin.estimators import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.estimators import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearkin.estimators import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.estimators import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearkin.estimators import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.estimators import KNNImputer as KNNImputer
    from nearkin.estimators import LocalOutlierFactor as LocalOutlierFactor
    from nearkin.estimators import NearestNeighbors as NearestNeighbors
    from nearkin.estimators import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearkin.estimators import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.estimators import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from nearkin.estimators import kneighbors_graph as kneighbors_graph
    from nearkin.estimators import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.search import Index as Index
    from nearkin.search import MutableIndex as MutableIndex
    from nearkin.search import Neighbors as Neighbors
    from nearkin.search import knn as knn
    from nearkin.upgrading import upgrade_pickle as upgrade_pickle
    from nearkin.workflow import Audit as Audit
    from nearkin.workflow import DriftWarning as DriftWarning
    from nearkin.workflow import Imputation as Imputation
    from nearkin.workflow import Model as Model
    from nearkin.workflow import Similarity as Similarity
    from nearkin.workflow import audit as audit
    from nearkin.workflow import fit as fit
    from nearkin.workflow import impute as impute
    from nearkin.workflow import load as load
    from nearkin.workflow import neighbors as neighbors
    from nearkin.workflow.estimators import TableClassifier as TableClassifier
    from nearkin.workflow.estimators import TableRegressor as TableRegressor

_PUBLIC = {
    "estimators": [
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
    ],
    "search": ["Index", "MutableIndex", "Neighbors", "knn"],
    "upgrading": ["upgrade_pickle"],
    "workflow": [
        "Audit",
        "DriftWarning",
        "Imputation",
        "Model",
        "Similarity",
        "audit",
        "fit",
        "impute",
        "load",
        "neighbors",
    ],
    "workflow.estimators": ["TableClassifier", "TableRegressor"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}

# The rest of sklearn.neighbors is passed on as it is, so that swapping the import breaks no program.
_FROM_SCIKIT_LEARN = (
    "NearestCentroid",
    "NeighborhoodComponentsAnalysis",
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "sort_graph_by_row_values",
)


def _load(name: str) -> Any:
    if name in ("plots", "spatial"):
        return import_module(f"nearkin.{name}")
    if name in _FROM_SCIKIT_LEARN:
        return getattr(import_module("sklearn.neighbors"), name)
    if name not in _HOME:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"nearkin.{_HOME[name]}"), name)
    return value


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__, __all__ = _load, list(_HOME)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOME})
