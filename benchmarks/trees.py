"""Time each method of the trees and of `KernelDensity` beside its original, and compare the answers.

A large job has 200,000 uniform points in 3 dimensions, and a small one 1,000. Trees are built beforehand.
SciPy gets every core where a method takes `workers`, except for one point; scikit-learn's trees use one.
"""

import argparse
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.spatial
from scipy import sparse
from sklearn import neighbors

import nearkin
from benchmarks import machine
from benchmarks.estimators import median_time
from benchmarks.scoreboard import duration, table

SIZES = {"large": (200_000, 50_000), "small": (1000, 1000), "one": (200_000, 1)}  # rows and queries
DENSITY_SIZES = {"large": (30_000, 1000), "small": (1000, 100), "one": (30_000, 1)}
type Job = Callable[[bool, str], Callable[[], Any]]  # takes whether it is ours, and the size


@cache
def points(rows: int, columns: int = 3, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random((rows, columns))


def reach(rows: int) -> float:
    """The radius that holds about 10 of so many points."""
    return (2.4 / rows) ** (1 / 3)


def scipy_job(method: str, box: float | None, ours: bool, size: str) -> Callable[[], Any]:
    (rows, queries), cls = SIZES[size], (nearkin.spatial if ours else scipy.spatial).cKDTree
    X, Q, r = points(rows), points(queries, seed=1), reach(rows)
    tree, other, x = cls(X, boxsize=box), cls(Q, boxsize=box), Q[0] if size == "one" else Q
    workers = {"workers": -1} if size == "large" else {}
    radii, weights = np.linspace(r / 2, 5 * r, 10), (Q[:, 0], X[:, 0])
    return {
        "build": lambda: cls(X, boxsize=box).n,
        "query": lambda: tree.query(x, 10, **workers),
        "query_ball_point": lambda: tree.query_ball_point(x, r, return_sorted=True, **workers),
        "query_ball_point/length": lambda: tree.query_ball_point(x, 3 * r, return_length=True, **workers),
        "query_ball_tree": lambda: other.query_ball_tree(tree, r),
        "query_pairs/set": lambda: tree.query_pairs(r),
        "query_pairs/ndarray": lambda: tree.query_pairs(r, output_type="ndarray"),
        "count_neighbors": lambda: other.count_neighbors(tree, radii),
        "count_neighbors/weighted": lambda: other.count_neighbors(tree, radii, weights=weights),
        "sparse_distance_matrix/dok": lambda: other.sparse_distance_matrix(tree, r, output_type="dok_array"),
        "sparse_distance_matrix/coo": lambda: other.sparse_distance_matrix(tree, r, output_type="coo_array"),
    }[method]


def tree_job(name: str, method: str, ours: bool, size: str) -> Callable[[], Any]:
    (rows, queries), cls = SIZES[size], getattr(nearkin if ours else neighbors, name)
    X, Q, r = points(rows), points(min(queries, 10_000), seed=1), reach(rows)
    tree = cls(X)
    return {
        "build": lambda: cls(X).data.shape,
        "query": lambda: tree.query(Q, 10),
        "query_radius": lambda: tree.query_radius(Q, r),
        "query_radius/count": lambda: tree.query_radius(Q, 3 * r, count_only=True),
        "two_point_correlation": lambda: tree.two_point_correlation(Q, np.linspace(r / 2, 5 * r, 10)),
        "kernel_density": lambda: tree.kernel_density(Q[:500], r),
    }[method]


def density_job(options: dict[str, Any], columns: int, ours: bool, size: str) -> Callable[[], Any]:
    """The time covers fitting too, except for one point."""
    (rows, queries), model = DENSITY_SIZES[size], (nearkin if ours else neighbors).KernelDensity(**options)
    X, Q = points(rows, columns), points(queries, columns, seed=1)
    if size == "one":
        return partial(model.fit(X).score_samples, Q)
    return lambda: model.fit(X).score_samples(Q)


_SCIPY = ["build", "query", "query_ball_point", "query_ball_point/length", "query_ball_tree"]
_SCIPY += ["query_pairs/set", "query_pairs/ndarray", "count_neighbors", "count_neighbors/weighted"]
_SCIPY += ["sparse_distance_matrix/dok", "sparse_distance_matrix/coo"]
_PERIODIC = ["query", "query_ball_point", "query_pairs/ndarray", "count_neighbors"]
_TREE = ["build", "query", "query_radius", "query_radius/count", "two_point_correlation", "kernel_density"]
_KERNELS = ["gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"]
JOBS: dict[str, Job] = {
    **{f"cKDTree/{method}": partial(scipy_job, method, None) for method in _SCIPY},
    **{f"periodic/{method}": partial(scipy_job, method, 1.0) for method in _PERIODIC},
    **{f"{name}/{each}": partial(tree_job, name, each) for name in ("KDTree", "BallTree") for each in _TREE},
    **{f"density/{name}": partial(density_job, {"kernel": name, "bandwidth": 0.2}, 3) for name in _KERNELS},
    "density/rtol": partial(density_job, {"bandwidth": 0.2, "rtol": 1e-4}, 3),
    "density/16-columns": partial(density_job, {"bandwidth": 0.5}, 16),
    "density/haversine": partial(density_job, {"bandwidth": 0.05, "metric": "haversine"}, 2),
}


def comparable(answer: Any) -> np.ndarray:
    """An answer as flat numbers, with whatever has no fixed order sorted."""
    if sparse.issparse(answer):
        answer = sparse.csr_array(answer).sorted_indices()
        return np.concatenate([answer.data, answer.indices, answer.indptr])
    if isinstance(answer, set) or (isinstance(answer, np.ndarray) and answer.shape[1:] == (2,)):
        return np.sort(np.array(list(answer)) @ [2**31, 1])
    if isinstance(answer, list) or getattr(answer, "dtype", None) is np.dtype(object):
        return np.concatenate([np.sort(np.ravel(each)) for each in answer])
    return np.ravel(answer)


def measure(name: str, size: str) -> str:
    ours, theirs = JOBS[name](True, size), JOBS[name](False, size)
    ours()  # loads or compiles the kernels
    (own, found), (peer, expected) = median_time(ours), median_time(theirs)
    found, expected = comparable(found), comparable(expected)
    tolerance = 0 if found.dtype.kind != "f" else 2e-4 if "rtol" in name else 1e-7
    same = found.shape == expected.shape and np.allclose(found, expected, tolerance, tolerance)
    return f"{peer / own:.1f}× ({duration(own)}){'' if same else ' DIFFERS'}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trees", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="jobs or patterns, such as 'density/*'")
    patterns = parser.parse_args().names
    names = [name for name in JOBS if any(fnmatch(name, pattern) for pattern in patterns)]
    if not names:
        parser.error(f"no such job; choose from {', '.join(JOBS)}")
    lines = [["Job", "Large", "Small", "One point"]]
    for number, name in enumerate(names, 1):
        print(f"{number}/{len(names)} {name}", file=sys.stderr)
        has_no_query = "build" in name or "query_pairs" in name
        lines.append(
            [name, *("" if size == "one" and has_no_query else measure(name, size) for size in SIZES)]
        )
    print(f"{table(lines)}\n\nSpeed-ups, and nearkin's times, on {machine.describe()}.")


if __name__ == "__main__":
    main()
