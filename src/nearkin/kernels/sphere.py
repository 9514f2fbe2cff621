"""Map rows to unit vectors, among which Euclidean distance orders angles."""

import math

import numpy as np

from nearkin.kernels.distances import length, mean
from nearkin.kernels.jit import kernel

Array = np.ndarray


@kernel
def directions(X: Array, centred: bool, aside: float, out: Array) -> None:
    """Scale rows to length 1. A row without a direction is set `aside` along an extra last column."""
    for i in range(len(X)):
        shift = mean(X[i]) if centred else 0.0
        size = length(X[i], shift)
        out[i, -1] = 0.0 if size else aside
        # The inverse of a length near the smallest float would overflow.
        lift = 2.0**500 if size < 1e-200 else 1.0
        factor = 1 / (size * lift) if size else 0.0
        for j in range(X.shape[1]):
            out[i, j] = (X[i, j] - shift) * lift * factor


@kernel
def globe_points(X: Array, out: Array) -> None:
    for i in range(len(X)):
        latitude, longitude = np.float64(X[i, 0]), np.float64(X[i, 1])
        ring = math.cos(latitude)
        out[i, 0], out[i, 1], out[i, 2] = (
            ring * math.cos(longitude),
            ring * math.sin(longitude),
            math.sin(latitude),
        )
