"""SciPy's `KDTree` and `cKDTree`, on nearkin's engine."""

from nearkin.spatial.kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
