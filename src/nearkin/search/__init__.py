"""One exact search with one total order: nearer first, then the lower row number."""

from nearkin.search.index import Index, knn
from nearkin.search.metrics import DISTANCES, METRICS, Metric, MetricName
from nearkin.search.mutable import MutableIndex
from nearkin.search.neighbors import Neighbors

__all__ = ["DISTANCES", "METRICS", "Index", "Metric", "MetricName", "MutableIndex", "Neighbors", "knn"]
