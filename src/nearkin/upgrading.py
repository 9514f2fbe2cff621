"""Convert the pickles of the first release, which held private classes in place of a version."""

import bz2
import gzip
import lzma
import os
import pickle
import shutil
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any
from unittest.mock import patch

import joblib
import numpy as np
from scipy import sparse

from nearkin import estimators
from nearkin.search import Index, Neighbors
from nearkin.search.storage import with_version
from nearkin.tables import Column, Decision, Encoder, Schema, atomic_write, check_output
from nearkin.workflow import Model
from nearkin.workflow.predictor import Predictor, Settings
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.space import Ramps, Space
from nearkin.workflow.validation.calibration import Calibration
from nearkin.workflow.validation.nested import HeldOut

_UNCHANGED = (Calibration, Decision, HeldOut, Neighbors, Ramps, Schema, Settings, Space)
_BACKENDS = {"Tree": "tree", "Scan": "scan", "Exhaustive": "exhaustive"}
_PLAIN_POWERS = {"manhattan": 1, "euclidean": 2, "chebyshev": np.inf}
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

State = dict[str, Any]


def upgrade_pickle(path: str | os.PathLike[str]) -> Any:
    """Rewrite a pickle from the first release of nearkin, so that `pickle.load` and `joblib.load` open it.

    Like any loading of a pickle, this can run code from the file, so use it only on files that you trust.

    Parameters
    ----------
    path : path
        A file from `pickle.dump` or `joblib.dump`. It may hold indexes, estimators and models inside other
        objects, such as a pipeline. The original is kept beside it, with `.old` added to its name.

    Returns
    -------
    object
        What the file holds. A file that needs no change is left as it is.
    """
    path, old_names = Path(path).expanduser(), set()

    def find_class(unpickler: Any, module: str, name: str) -> Any:
        if not module.startswith("nearkin."):
            return pickle._Unpickler.find_class(unpickler, module, name)
        old_names.add(name)
        return _replacement(module, name)

    # joblib reads plain pickles too, but lets nobody pass it an unpickler.
    with patch.object(joblib.numpy_pickle.NumpyUnpickler, "find_class", find_class):
        content = joblib.load(path)
    if old_names:
        with atomic_write(path) as draft:
            with _OPENERS.get(path.suffix, open)(draft, "wb") as file:
                pickle.dump(content, file)
            shutil.copy2(path, check_output(f"{path}.old"))
    return content


class _Part:
    """Stands for any private class, function or constant of the old search, and keeps its attributes."""

    def __new__(cls, *fields: Any) -> _Part:
        return super().__new__(cls)


def _replacement(module: str, name: str) -> Any:
    """Return the class to unpickle in place of an old one."""
    if name in (unchanged := {cls.__name__: cls for cls in _UNCHANGED}):
        return unchanged[name]
    if name in _MIGRATIONS:
        return _migrating(*_MIGRATIONS[name])
    if module.startswith("nearkin.estimators.") and name in estimators.__all__:
        return getattr(estimators, name)
    if module.startswith(("nearkin.search.", "nearkin.kernels.")) and "cluster" not in module:
        return type(name, (_Part,), {})
    raise ValueError(f"The pickle holds a {name}, which cannot be converted. Build it again from its rows.")


def _migrating(cls: type, restore: Callable[[Any, State], None]) -> type:
    """Return a class whose instances turn into `cls` when they are given their old state."""

    def set_state(instance: Any, old: State) -> None:
        object.__setattr__(instance, "__class__", cls)
        restore(instance, old)

    return type(cls.__name__, (cls,), {"__setstate__": set_state})


def _restore_index(index: Index, old: State) -> None:
    backend = old["_backend"]
    rows = vars(backend).get("data", vars(backend).get("_originals"))
    if rows is None:  # A tree kept its rows only in its leaves, column by column.
        rows = backend._columns.T[np.argsort(backend._order)]
    state = {
        "rows": rows if sparse.issparse(rows) else rows.astype(old["_dtype"]),
        "columns": None,
        "metric": old["_named"],
        "metric_params": _metric_params(old["_named"], old["_metric"]),
        "backend": _BACKENDS.get(type(backend).__name__, "auto"),
        "n_jobs": old["_n_jobs"],
    }
    index.__setstate__(with_version(state))


def _metric_params(named: Any, metric: Any) -> State:
    """Work the user's parameters back from the factors `w` that the old metric multiplied gaps by."""
    if metric.function:
        return metric.function.keywords | ({} if callable(named) else {"func": metric.function.func})
    if named == "seuclidean":
        return {"V": metric.w**-2.0}
    if named == "mahalanobis":
        factors = metric.w.reshape(-1, int(np.sqrt(metric.w.size)))
        signs = np.where(np.arange(len(factors)) < metric.p, -1, 1)  # `p` counted the negative axes.
        return {"VI": factors.T * signs @ factors}
    if named != "minkowski":
        return {}
    if metric.name in _PLAIN_POWERS:
        return {"p": _PLAIN_POWERS[metric.name]}
    return {"p": metric.p, "w": None if (metric.w == 1).all() else metric.w**metric.p}


def _restore_column(column: Column, old: State) -> None:
    vars(column).update(vars(Column.from_dict(old)))


def _restore_predictor(predictor: Predictor, old: State) -> None:
    Predictor.__init__(predictor, old["rows"], old["space"], old["settings"])


def _restore_fields(record: Any, old: State) -> None:
    """Build a dataclass afresh, so that the fields that it has gained get their defaults."""
    type(record).__init__(record, **{one.name: old[one.name] for one in fields(record) if one.name in old})


def _restore_model(model: Model, old: State) -> None:
    vars(model).update(old, sources=(old["source"],) if old["source"] else ())


_MIGRATIONS: dict[str, tuple[type, Callable[[Any, State], None]]] = {
    "Index": (Index, _restore_index),
    "Column": (Column, _restore_column),
    "Encoder": (Encoder, _restore_fields),
    "Rows": (Rows, _restore_fields),
    "Predictor": (Predictor, _restore_predictor),
    "Model": (Model, _restore_model),
}
