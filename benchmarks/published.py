"""Reproduce published accuracies of 5-NN with `KNeighborsClassifier`. Exits 1 if one is missed."""

import sys

import numpy as np
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets
from benchmarks.scoreboard import duration, table
from benchmarks.stopwatch import timed
from nearkin import KNeighborsClassifier

TOLERANCE = 0.005


def standardised_fashion() -> datasets.Split:
    split = datasets.fashion()
    X, Q = split.X_train.astype(np.float32), split.X_test.astype(np.float32)
    scaler = StandardScaler(copy=False)
    return split._replace(X_train=scaler.fit_transform(X), X_test=scaler.transform(Q))


def accuracy(split: datasets.Split, metric: str, weights: str) -> float:
    model = KNeighborsClassifier(5, metric=metric, weights=weights).fit(split.X_train, split.y_train)
    return model.score(split.X_test, split.y_test)


def main() -> None:
    fashion = standardised_fashion()
    results = [
        ("Landsat, unscaled", datasets.landsat(), "euclidean", "uniform", 0.906, "Statlog"),
        ("Fashion-MNIST, standardised", fashion, "euclidean", "distance", 0.852, "Xiao et al. 2017"),
        # Xiao et al. give .854 for Manhattan, which an exhaustive search does not reproduce.
        ("Fashion-MNIST, standardised", fashion, "manhattan", "distance", 0.8625, "exhaustive search"),
    ]
    lines, missed = [["Data", "Metric", "Weights", "Expected", "Source", "nearkin", "Time"]], False
    for name, split, metric, weights, expected, source in results:
        seconds, score = timed(accuracy, split, metric, weights)
        missed |= abs(score - expected) > TOLERANCE
        lines.append([name, metric, weights, str(expected), source, f"{score:.4f}", duration(seconds)])
    print(table(lines))
    if missed:
        sys.exit(f"A result is more than {TOLERANCE} from the expected one.")


if __name__ == "__main__":
    main()
