"""Exact, fast k-nearest-neighbours.

Names load on first use, so that `import nearkin` costs nothing and `Index` needs no scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.search import Index as Index
    from nearkin.workflow import Model as Model
    from nearkin.workflow import Similarity as Similarity
    from nearkin.workflow import fit as fit
    from nearkin.workflow import load as load
    from nearkin.workflow import neighbors as neighbors

__version__ = "0.1.0.dev0"

_PUBLIC = {
    "search": ["Index"],
    "workflow": ["Model", "Similarity", "fit", "load", "neighbors"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"nearkin.{_HOME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
