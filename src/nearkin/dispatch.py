"""The one way from `Index` and the estimators up to `nearkin.cluster`.

That package lies above them and imports Dask, which is an extra. So they never import it: they test their
input with `is_dask`, and only then call one of the entry points that `on_dask` loads.
"""

from importlib import import_module
from typing import Any, Literal


def is_dask(X: Any) -> bool:
    """Whether X is a Dask array, frame or series."""
    return type(X).__module__.startswith("dask")


def on_dask(part: Literal["index", "estimators"]) -> Any:
    """Import a subpackage of `nearkin.cluster`. They are apart so that `Index` needs no scikit-learn."""
    return import_module(f"nearkin.cluster.{part}")
