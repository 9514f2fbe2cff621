"""Spaces that need no target: the scalings, and principal components."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.tables import Encoder
from nearkin.workflow.places import DEGREES
from nearkin.workflow.spaces.space import Ramps, Space

_COMPONENT_ROWS = 5_000


def _robust(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lower, median, upper = np.quantile(columns, [0.25, 0.5, 0.75], axis=1)
    return median, np.where(upper > lower, upper - lower, columns.std(axis=1))


# Each takes one column in each row, and gives their origins and units. Of equally good ones, the first wins.
SCALINGS: dict[str, Callable[[np.ndarray], tuple[Any, Any]]] = {
    "standard": lambda columns: (columns.mean(axis=1), columns.std(axis=1)),
    "robust": _robust,
    "minmax": lambda columns: (columns.min(axis=1), np.ptp(columns, axis=1)),
    "none": lambda columns: (0.0, 1.0),
    DEGREES: lambda columns: (0.0, 180 / np.pi),
}


def scaled(encoder: Encoder, values: np.ndarray, scale: str) -> Space:
    """Scale the numbers and dates in `values`, and leave categories as they are."""
    numeric = encoder.numeric
    columns = encoder.fill(values).T[encoder.source[numeric]]
    origin, unit = np.zeros(len(numeric)), np.ones(len(numeric))
    origin[numeric], spread = SCALINGS[scale](columns)
    # The deviation of a constant column can be a rounding error rather than 0.
    varies = (spread > 0) & (np.ptp(columns, axis=1) > 0)
    unit[numeric] = np.where(varies | (scale == DEGREES), spread, 1)
    return Space(encoder, Ramps.straight(origin), sparse.diags_array(1 / unit, format="csr"))


def reduced(space: Space, values: np.ndarray, counts: list[int]) -> list[Space]:
    """The space's leading principal components, for each of these counts."""
    points = space.points(values[:_COMPONENT_ROWS])
    points -= points.mean(axis=0)
    if len(points) > points.shape[1]:
        components = np.linalg.eigh(points.T @ points)[1].T[::-1]
    else:
        leading = np.linalg.eigh(points @ points.T)[1][:, ::-1][:, : max(counts)]
        components = np.linalg.qr(points.T @ leading)[0].T
    return [replace(space, slopes=sparse.csr_array(components[:count]) @ space.slopes) for count in counts]
