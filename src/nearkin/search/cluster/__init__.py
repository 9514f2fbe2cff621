"""Search on Dask: many queries against one index, or any queries against an index in shards.

Everything here builds task graphs, and Dask runs them. The modules of this package import Dask, so the rest
of nearkin imports them only once `is_dask` has said yes.
"""

from typing import Any


def is_dask(X: Any) -> bool:
    """Whether X is a Dask array, frame or series."""
    return type(X).__module__.startswith("dask")
