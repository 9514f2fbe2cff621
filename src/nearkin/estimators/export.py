"""The way back to scikit-learn's own classes, for tools that read their private state."""

import inspect
from typing import Any

import numpy as np


def original_class(ours: type) -> Any:
    """The class of scikit-learn that one of ours stands in for."""
    return next(cls for cls in ours.__mro__ if cls.__module__.startswith("sklearn."))


def as_original(estimator: Any, X: Any, *targets: Any, **options: Any) -> Any:
    """scikit-learn's estimator with the same parameters, column names and output, fitted on these rows."""
    cls = original_class(type(estimator))
    original = cls(**{name: getattr(estimator, name) for name in inspect.signature(cls).parameters})
    original.fit(X, *targets, **options)
    for name in ("feature_names_in_", "_sklearn_output_config"):
        if name in vars(estimator):
            setattr(original, name, getattr(estimator, name).copy())
    return original


def refuse(setting: str) -> None:
    """Raise the error for a setting that would change the answers if it were left out."""
    raise ValueError(f"scikit-learn's estimator cannot express {setting}. Fit again without it.")


def with_marker(rows: Any, marker: float | None) -> Any:
    """A copy of the rows, with missing cells marked as the user marked them."""
    return rows.copy() if marker is None else np.where(np.isnan(rows), marker, rows)
