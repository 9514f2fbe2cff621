"""Workloads drawn at random, to measure speed on data that nothing was tuned to.

`draw(seed, number)` is the same on every machine; the race calls it `fresh-SEED-NUMBER`. Kinds of data and of
search take turns, so that any 80 consecutive numbers hold every pairing.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from benchmarks.workloads import Workload

MOST_CELLS = 50_000_000
MOST_ANSWERS = 10_000_000


def _normal(rng: Generator, rows: int, columns: int) -> np.ndarray:
    return rng.standard_normal((rows, columns))


def _uniform(rng: Generator, rows: int, columns: int) -> np.ndarray:
    return rng.random((rows, columns))


def _copies(rng: Generator, rows: int, columns: int) -> np.ndarray:
    distinct = _normal(rng, max(20, rows // _log_uniform(rng, 3, 300)), columns)
    return distinct[rng.integers(len(distinct), size=rows)]


def _binary(rng: Generator, rows: int, columns: int) -> np.ndarray:
    return _uniform(rng, rows, columns) < rng.uniform(0.05, 0.5, columns)


def _unequal_scales(rng: Generator, rows: int, columns: int) -> np.ndarray:
    return _normal(rng, rows, columns) * 10 ** rng.uniform(-3, 3, columns)


def _heavy_tails(rng: Generator, rows: int, columns: int) -> np.ndarray:
    if rng.random() < 0.5:
        return rng.standard_t(rng.uniform(1.5, 3), (rows, columns))
    return rng.lognormal(0, rng.uniform(1, 2), (rows, columns))


def _tight_clusters(rng: Generator, rows: int, columns: int) -> np.ndarray:
    centres = _normal(rng, _log_uniform(rng, 3, 300), columns) * _log_uniform(rng, 30, 1000)
    return centres[rng.integers(len(centres), size=rows)] + _normal(rng, rows, columns)


def _low_dimension(rng: Generator, rows: int, columns: int) -> np.ndarray:
    hidden = rng.integers(1, min(columns, 12))
    return _normal(rng, rows, hidden) @ _normal(rng, hidden, columns) + 0.01 * _normal(rng, rows, columns)


KINDS = {
    "normal": _normal,
    "copies": _copies,
    "binary": _binary,
    "unequal scales": _unequal_scales,
    "heavy tails": _heavy_tails,
    "tight clusters": _tight_clusters,
    "low intrinsic dimension": _low_dimension,
    "uniform": _uniform,
}
SEARCHES = ("plain", "self", "radius", "few queries", "k=1", "plain", "sorted", "filter", "few rows", "bits")


def pairing(number: int) -> tuple[str, str]:
    """The kinds of data and of search."""
    turn, place = divmod(number, len(SEARCHES))
    return list(KINDS)[turn % len(KINDS)], SEARCHES[place]


def draw(seed: int, number: int) -> Workload:
    """Up to 5 million rows and 2,048 columns, k up to 200, and a few seconds of work at most."""
    rng = np.random.default_rng([seed, number])
    kind, search = pairing(number)
    rows, columns, queries, k = _sizes(rng, kind, search)
    points = KINDS[kind](rng, rows + queries, columns)
    if search == "bits":
        bits = np.packbits(points > points[:1000].mean(axis=0), axis=1)
        return Workload(bits[:rows], bits[rows:], "hamming", k, note=kind, one_off=True)
    points = points.astype(rng.choice(["float32", "float64"]), copy=False)
    workload = Workload(points[:rows], points[rows:], k=k, note=kind, one_off=search == "few queries")
    match search:
        case "self":
            return replace(workload, Q=None)
        case "sorted":
            order = np.lexsort(workload.Q.T[::-1])
            return replace(workload, Q=workload.Q[order], note=f"{kind}, sorted queries")
        case "radius":
            return _with_radius(workload)
        case "filter":
            kept = _log_uniform(rng, max(k, rows // 200), rows // 2)
            return replace(workload, where=rng.permutation(rows) < kept)
    return workload


def _sizes(rng: Generator, kind: str, search: str) -> tuple[int, int, int, int]:
    """The numbers of rows, columns, queries and neighbours."""
    widest = rng.choice([30, 2000, 2000])
    columns = 64 * _log_uniform(rng, 1, 32) if search == "bits" else _log_uniform(rng, 2, widest)
    most_rows = min(5_000_000, MOST_CELLS // columns)
    least_rows = 10_000 if search in ("few queries", "filter", "bits") else 1000
    rows = _log_uniform(rng, 20, 1000) if search == "few rows" else _log_uniform(rng, least_rows, most_rows)
    k = 1 if search in ("k=1", "few rows") else _log_uniform(rng, 1, 200)
    while search == "self" and rows > _affordable_queries(kind, rows, columns, k):
        rows = int(rows * 0.9)
    affordable = _affordable_queries(kind, rows, columns, k)
    match search:
        case "few queries":
            queries = _log_uniform(rng, 1, 300)
        case "few rows":
            queries = _log_uniform(rng, 10_000, min(most_rows, affordable))
        case "filter":
            queries = _log_uniform(rng, 1, min(rows, affordable))
        case _:
            queries = int(min(rows, affordable) * rng.uniform(0.2, 1))
    return rows, columns, queries, k


def _log_uniform(rng: Generator, low: int, high: int) -> int:
    return round(low * (high / low) ** rng.random())


def _affordable_queries(kind: str, rows: int, columns: int, k: int) -> int:
    """How many queries a tree or a scan answers in 0.7 s, by a rough fit to peers on two cores."""
    scan = rows * (columns + 40) * 1.5e-11 + k * 3e-7
    tree = 4e-7 * 1.85 ** min(columns, 50) * (0.4 + 0.06 * k)
    if kind == "binary":  # a tree visits every row that ties
        tree += rows * 0.6**columns * 1.5e-9
    return int(0.7 / min(scan, tree))


def _with_radius(workload: Workload) -> Workload:
    """Ask for a radius that holds k rows on average, or more where distances tie."""
    sample = workload.Q[:16]
    distances = cdist(sample, workload.X).ravel()
    wanted = workload.k * len(sample)
    edge = np.partition(distances, wanted)[wanted]
    # Halfway to the next distance keeps tied rows off the boundary, which some peers exclude.
    radius = float(edge + distances.min(where=distances > edge, initial=2 * edge + 1)) / 2
    answers_each = np.count_nonzero(distances <= radius) / len(sample)
    return replace(workload, Q=workload.Q[: int(MOST_ANSWERS / answers_each)], radius=radius)
