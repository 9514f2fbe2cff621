"""Spaces that need no target: the four scalings, and principal components."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from nearkin.tables import Encoder
from nearkin.workflow.space import Ramps, Space

_COMPONENT_ROWS = 5_000


def _robust(column: np.ndarray) -> tuple[float, float]:
    lower, median, upper = np.quantile(column, [0.25, 0.5, 0.75])
    return median, upper - lower or column.std()


# Each gives a column's origin and unit. Of equally good scalings, the first is chosen.
SCALINGS: dict[str, Callable[[np.ndarray], tuple[float, float]]] = {
    "standard": lambda column: (column.mean(), column.std()),
    "robust": _robust,
    "minmax": lambda column: (column.min(), np.ptp(column)),
    "none": lambda column: (0.0, 1.0),
}


def scaled(encoder: Encoder, values: np.ndarray, scale: str) -> Space:
    """Scale the numbers and dates in `values`, and leave categories as they are."""
    origin, unit = np.zeros(len(encoder.source)), np.ones(len(encoder.source))
    for feature in np.flatnonzero(encoder.numeric):
        cells = values[:, encoder.source[feature]]
        column = np.where(np.isnan(cells), encoder.parts[encoder.source[feature]], cells)
        origin[feature], spread = SCALINGS[scale](column)
        if spread > 0 and np.ptp(column) > 0:  # the deviation of a constant can be a rounding error
            unit[feature] = spread
    return Space(encoder, Ramps.straight(origin), sparse.diags_array(1 / unit, format="csr"))


def reduced(space: Space, values: np.ndarray, counts: list[int]) -> list[Space]:
    """The space's leading principal components, for each of these counts."""
    points = space.points(values[:_COMPONENT_ROWS])
    points -= points.mean(axis=0)
    if len(points) > points.shape[1]:
        components = np.linalg.eigh(points.T @ points)[1].T[::-1]
    else:
        components = np.linalg.svd(points, full_matrices=False)[2]
    return [replace(space, slopes=sparse.csr_array(components[:count]) @ space.slopes) for count in counts]
