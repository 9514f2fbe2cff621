"""Time each estimator and each metric beside scikit-learn, small and large, and compare the answers.

A time covers fitting and answering. On large jobs scikit-learn gets every core; on small ones it keeps its
default, since starting its threads would cost more than the job.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import impute, neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import nearkin
from benchmarks import datasets, machine
from benchmarks.scoreboard import duration, table
from benchmarks.stopwatch import timed

SCIKIT_LEARN = SimpleNamespace(**vars(neighbors), KNNImputer=impute.KNNImputer)
ROWS = {"small": 500, "large": 50_000}


class Job(NamedTuple):
    data: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    comparable: bool = True


def _job(size: str, name: str, X: Any, answer: Callable[[Any], Any], y: Any = None, **options: Any) -> Job:
    def run(library: Any, **threads: int) -> Any:
        return answer(getattr(library, name)(**options, **threads).fit(X, y))

    threads = {"n_jobs": -1} if size == "large" and name != "KNNImputer" else {}
    return Job("{:,} × {:,}".format(*X.shape), partial(run, nearkin), partial(run, SCIKIT_LEARN, **threads))


def estimator_job(name: str, size: str) -> Job:
    """Six normal columns, as many queries as rows, and a radius that holds about 30 rows on average."""
    rng, rows = np.random.default_rng(0), ROWS[size]
    X, Q = rng.normal(size=(2, rows, 6))
    y = X[:, 0] + rng.normal(size=rows)
    y = y.round().astype(int) if "Classifier" in name else y
    options = {"radius": np.quantile(cdist(X[:500], Q[:2000]), 30 / rows)} if "Radius" in name else {}
    if name == "RadiusNeighborsClassifier":
        options["outlier_label"] = "most_frequent"
    if name in ("RadiusNeighborsRegressor", "KNNImputer"):
        Q = X  # every query then has a neighbour
    if name == "KNNImputer":
        X[rng.random(X.shape) < 0.05] = np.nan

    def answer(model: Any) -> Any:
        if name == "LocalOutlierFactor":
            return model.negative_outlier_factor_
        if name == "NearestNeighbors":
            return model.kneighbors(Q)[0]
        return model.predict(Q) if hasattr(model, "predict") else model.transform(Q)

    return _job(size, name, X, answer, y, **options)


def metric_job(name: str, size: str) -> Job:
    """The 5 nearest to each of 500 queries, on 16 columns unless the metric needs other input."""
    rng, metric = np.random.default_rng(0), name.removeprefix("sparse-")
    rows = {"callable": ROWS[size] // 50 + 40, "precomputed": min(ROWS[size], 5000)}.get(name, ROWS[size])
    X = rng.random((rows + 500, 2 if metric == "haversine" else 16))
    options: dict[str, Any] = {"metric": metric} | {
        "minkowski": {"p": 3},
        "weighted": {"metric": "minkowski", "metric_params": {"w": rng.random(16)}},
        "seuclidean": {"metric_params": {"V": X.var(axis=0)}},
        "mahalanobis": {"metric_params": {"VI": np.linalg.inv(np.cov(X.T))}},
        "callable": {"metric": lambda a, b: np.abs(a - b).sum()},
    }.get(name, {})
    if name != metric:
        X = sparse.random_array((len(X), 5000), density=0.006, format="csr", random_state=rng)
    elif metric in ("hamming", "jaccard", "yule"):
        X = rng.random((len(X), 64)) < 0.3
    elif metric == "nan_euclidean":
        X[rng.random(X.shape) < 0.05] = np.nan
    elif metric == "precomputed":
        X = cdist(X, X[:rows])
    X, Q = X[:rows], X[rows:]
    return _job(size, "NearestNeighbors", X, lambda model: model.kneighbors(Q)[0], **options)


def tuning_job(cv: int | None) -> Job:
    """k from 1 to 30 and two weightings on Letter Recognition, against a 5-fold grid search."""
    split = datasets.letter()
    X, y = StandardScaler().fit_transform(split.X_train), split.y_train
    grid = {"n_neighbors": range(1, 31), "weights": ["uniform", "distance"]}
    return Job(
        "Letter, 16,000 × 16",
        lambda: nearkin.KNeighborsClassifierCV(**grid, cv=cv).fit(X, y).best_score_,
        lambda: GridSearchCV(neighbors.KNeighborsClassifier(), grid, cv=5).fit(X, y).best_score_,
        comparable=False,  # the libraries order rows at equal distances differently
    )


def one_row_job() -> Job:
    """200 calls of `predict`, each with one row, on a fitted model."""
    split = datasets.shuttle()
    scaler = StandardScaler().fit(split.X_train)
    X, Q = scaler.transform(split.X_train), scaler.transform(split.X_test[:200])

    def calls(library: Any) -> Callable[[], Any]:
        model = library.KNeighborsClassifier().fit(X, split.y_train)
        return lambda: [model.predict(row) for row in Q[:, None]]

    return Job("Shuttle, 200 calls", calls(nearkin), calls(SCIKIT_LEARN))


_TIMED_WITH_THE_TREES = ("BallTree", "KDTree", "KernelDensity")
_SHARED = [name for name in nearkin.__all__ if name[0].isupper() and hasattr(SCIKIT_LEARN, name)]
_ESTIMATORS = [name for name in _SHARED if name not in _TIMED_WITH_THE_TREES]
_METRICS = (
    *("euclidean", "manhattan", "chebyshev", "minkowski", "weighted", "seuclidean", "mahalanobis", "cosine"),
    *("correlation", "haversine", "canberra", "braycurtis", "hamming", "jaccard", "yule", "nan_euclidean"),
    *("precomputed", "callable", "sparse-cosine", "sparse-euclidean", "sparse-manhattan"),
)
JOBS: dict[str, Callable[[], Job]] = {
    **{f"{name}/{size}": partial(estimator_job, name, size) for name in _ESTIMATORS for size in ROWS},
    **{f"metric/{name}/{size}": partial(metric_job, name, size) for name in _METRICS for size in ROWS},
    "tuning/leave-one-out": partial(tuning_job, None),
    "tuning/5-fold": partial(tuning_job, 5),
    "one-row": one_row_job,
}


def median_time(run: Callable[[], Any]) -> tuple[float, Any]:
    """The median of up to 9 runs, or of as many as begin within half a second; and the answer."""
    time.sleep(0.05)  # lets the other library's threads fall asleep
    times: list[float] = []
    while len(times) < 9 and sum(times) < 0.5:
        seconds, answer = timed(run)
        times.append(seconds)
    return statistics.median(times), answer


def agree(ours: Any, theirs: Any) -> bool:
    if sparse.issparse(ours):
        return ours.nnz == theirs.nnz and abs(ours - theirs).max() < 1e-6
    if np.asarray(ours).dtype.kind != "f":
        return np.array_equal(ours, theirs)
    return np.allclose(ours, theirs, atol=1e-6)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.estimators", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="jobs or patterns, such as 'metric/*/small'")
    patterns = parser.parse_args().names
    names = [name for name in JOBS if any(fnmatch(name, pattern) for pattern in patterns)]
    if not names:
        parser.error(f"no such job; choose from {', '.join(JOBS)}")
    lines = [["Job", "Data", "scikit-learn", "nearkin", "Speed-up", "Answers"]]
    for number, name in enumerate(names, 1):
        print(f"{number}/{len(names)} {name}", file=sys.stderr)
        job = JOBS[name]()
        job.ours()  # loads or compiles the kernels
        (own, ours), (peer, theirs) = median_time(job.ours), median_time(job.theirs)
        answers = (
            ("same" if agree(ours, theirs) else "DIFFER") if job.comparable else f"{ours:.4f}, {theirs:.4f}"
        )
        lines.append([name, job.data, duration(peer), duration(own), f"{peer / own:.1f}×", answers])
    print(f"{table(lines)}\n\nOn {machine.describe()}.")


if __name__ == "__main__":
    main()
