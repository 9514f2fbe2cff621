"""Slow and obvious neighbours, from SciPy's distances. Imports nothing from nearkin."""

import numpy as np
from scipy.spatial.distance import cdist


def distance_table(X, Q, metric="euclidean", **parameters):
    X, Q = np.asarray(X, np.float64), np.asarray(Q, np.float64)
    if metric == "haversine":
        gaps = np.sin((Q[:, None] - X) / 2) ** 2
        return 2 * np.arcsin(
            np.sqrt(gaps[..., 0] + np.cos(Q[:, :1]) * np.cos(X[:, 0]) * gaps[..., 1]).clip(0, 1)
        )
    if metric == "cosine":
        # Extended precision, since 1 − cos in float64 cannot order nearly parallel rows.
        x, q = (A / np.sqrt((A * A).sum(1, keepdims=True)).clip(1e-300) for A in map(np.longdouble, (X, Q)))
        table = np.array([((x - row) ** 2).sum(1) / 2 for row in q], np.float64)
        return np.where(Q.any(1)[:, None] & X.any(1), table, 1.0)
    return cdist(Q, X, {"manhattan": "cityblock"}.get(metric, metric), **parameters)


def nearest(table, k):
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, axis=1), rows


def assert_nearest(distances, rows, table, rtol=1e-11, atol=0.0):
    """The result is the oracle's but for rounding, and is itself in exact order."""
    np.testing.assert_allclose(distances, nearest(table, rows.shape[1])[0], rtol, atol)
    np.testing.assert_allclose(distances, np.take_along_axis(table, rows, axis=1), rtol, atol)
    later, earlier = np.s_[:, 1:], np.s_[:, :-1]
    ordered = np.nan_to_num(distances, nan=np.finfo(float).max)
    tied_in_order = (ordered[later] == ordered[earlier]) & (rows[later] > rows[earlier])
    assert ((ordered[later] > ordered[earlier]) | tied_in_order).all()
