"""One exact search with one total order: nearer first, then the lower row number."""

import numpy as np

from nearkin.search.index import Index
from nearkin.search.metrics import METRICS, Metric, MetricName
from nearkin.search.neighbors import Neighbors

__all__ = ["METRICS", "Index", "Metric", "MetricName", "Neighbors"]

# glibc hands freed memory back to the system until it has seen a large block freed: see mallopt(3). Each
# block of queries would fault its scratch in afresh, which can double a search's time. This is never touched.
np.empty(31 * 2**20, np.uint8)
