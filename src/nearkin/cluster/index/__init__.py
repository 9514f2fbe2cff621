"""What `Index` calls when it is given a Dask collection. Nothing here imports scikit-learn."""

from nearkin.cluster.index.replicated import count, query, query_radius
from nearkin.cluster.index.sharded import ShardedIndex

__all__ = ["ShardedIndex", "count", "query", "query_radius"]
