"""Map rows to unit vectors, among which Euclidean distance orders angles."""

from nearkin.kernels.distances import length, mean
from nearkin.kernels.jit import Array, kernel
from nearkin.kernels.trigonometry import four_sines, to_sine


@kernel
def directions(X: Array, centred: bool, aside: float, out: Array) -> None:
    """Scale rows to length 1. A row without a direction is set `aside` along any extra column."""
    width = X.shape[1]
    for i in range(len(X)):
        shift = mean(X[i]) if centred else 0.0
        size = length(X[i], shift)
        if out.shape[1] > width:
            out[i, width] = 0.0 if size else aside
        lift = 2.0**500 if size < 1e-200 else 1.0  # the inverse of a tiny length would overflow
        factor = 1 / (size * lift) if size else 0.0
        for j in range(width):
            out[i, j] = (X[i, j] - shift) * lift * factor


@kernel
def globe_points(X: Array, out: Array) -> None:
    for i in range(len(X)):
        latitude, longitude = X[i, 0], X[i, 1]
        height, ring, east, front = four_sines(latitude, to_sine(latitude), longitude, to_sine(longitude))
        out[i, 0], out[i, 1], out[i, 2] = ring * front, ring * east, height
