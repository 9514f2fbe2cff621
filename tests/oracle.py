"""Slow and obvious neighbours, from SciPy's distances. Imports nothing from nearkin."""

import numpy as np
from scipy.spatial.distance import cdist


def distance_table(X, Q, metric="euclidean", **parameters):
    """The distance from each query to each row."""
    X, Q = np.asarray(X, np.float64), np.asarray(Q, np.float64)
    if metric == "haversine":
        gaps = np.sin((Q[:, None] - X) / 2) ** 2
        half_chord = np.sqrt(gaps[..., 0] + np.cos(Q[:, :1]) * np.cos(X[:, 0]) * gaps[..., 1])
        return 2 * np.arcsin(half_chord.clip(0, 1))
    if metric == "cosine":
        # Differences of unit vectors, since 1 − cos cannot order nearly parallel rows.
        x, q = (A / np.linalg.norm(A, axis=1, keepdims=True).clip(1e-300) for A in (X, Q))
        return np.where(Q.any(1)[:, None] & X.any(1), cdist(q, x, "sqeuclidean") / 2, 1.0)
    return cdist(Q, X, {"manhattan": "cityblock"}.get(metric, metric), **parameters)


def nearest(table, k):
    """Distances and rows, nearer first, then by row number."""
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, axis=1), rows


def within(table, radius, k=None):
    """Flat distances and rows, and each query's count, of the first k within its radius. NaN hides a row."""
    distances, rows = nearest(table, k)
    inside = distances <= np.reshape(radius, (-1, 1))
    return distances[inside], rows[inside], inside.sum(axis=1)


def padded(table, k, radius=np.inf):
    """`nearest` within a radius, with short answers padded as SciPy pads them. NaN hides a row."""
    distances, rows = nearest(table, k)
    inside = distances <= np.reshape(radius, (-1, 1))
    return np.where(inside, distances, np.inf), np.where(inside, rows, table.shape[1])


def assert_nearest(distances, rows, table, rtol=1e-11, atol=0.0):
    """The result is the oracle's but for rounding, and is itself in exact order."""
    np.testing.assert_allclose(distances, np.sort(table)[:, : rows.shape[1]], rtol, atol)
    np.testing.assert_allclose(distances, np.take_along_axis(table, rows, axis=1), rtol, atol)
    later, earlier = np.s_[:, 1:], np.s_[:, :-1]
    ordered = np.nan_to_num(distances, nan=np.finfo(float).max)
    tied_in_order = (ordered[later] == ordered[earlier]) & (rows[later] > rows[earlier])
    assert ((ordered[later] > ordered[earlier]) | tied_in_order).all()
