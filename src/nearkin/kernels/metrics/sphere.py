"""Map rows to unit vectors, among which Euclidean distance orders angles."""

import math

from nearkin.kernels.compiler.jit import Array, kernel
from nearkin.kernels.compiler.simd import F64, Memory, Value, routine
from nearkin.kernels.metrics.distances import length, mean, unit_terms
from nearkin.kernels.metrics.trigonometry import LANES, cosine, sine


@kernel
def directions(X: Array, centred: bool, aside: float, out: Array) -> None:
    """Scale rows to length 1. A row without a direction is set `aside` along any extra column."""
    width = X.shape[1]
    for i in range(len(X)):
        shift = mean(X[i]) if centred else 0.0
        lift, shift, size = unit_terms(X[i], centred, shift, length(X[i], shift))
        if out.shape[1] > width:
            out[i, width] = 0.0 if size else aside
        factor = 1 / size if size else 0.0
        for j in range(width):
            out[i, j] = (X[i, j] * lift - shift) * factor


@kernel
def longest_row(X: Array) -> float:
    longest = 0.0
    for i in range(len(X)):
        longest = max(longest, length(X[i], 0.0))
    return longest


@kernel
def lift_onto_sphere(X: Array, longest: float, out: Array) -> None:
    """Divide rows by the longest length, and give each one more column that brings its own length to 1."""
    width, factor = X.shape[1], 1 / longest
    for i in range(len(X)):
        size = length(X[i], 0.0) * factor
        out[i, width] = math.sqrt(1 - size * size) if size < 1 else 0.0
        for j in range(width):
            out[i, j] = X[i, j] * factor


@kernel
def globe_points(X: Array, out: Array) -> None:
    for first in range(0, len(X), LANES):
        _place_on_globe(X[:, 0], X[:, 1], first, out)


@routine()
def _place_on_globe(latitudes: Memory, longitudes: Memory, first: Value, out: Memory) -> None:
    rows = [(first + lane).min(latitudes.size - 1) for lane in range(LANES)]
    north, east = (angles.gather(rows).to(F64) for angles in (latitudes, longitudes))
    ring = cosine(north)
    for axis, values in enumerate([ring * cosine(east), ring * sine(east), sine(north)]):
        for lane, row in enumerate(rows):
            out.store(row * 3 + axis, values[lane])
