"""Objects to pickle, and what each answers. Run as a script, it writes them with the installed nearkin."""

import gzip
import pickle
import sys

import numpy as np
from scipy import sparse
from scipy.spatial.distance import minkowski
from sklearn.exceptions import NotFittedError

import nearkin

RNG = np.random.default_rng(0)
X, Q = (RNG.integers(-40, 40, (rows, 3)) / 8 for rows in (210, 5))
LABELS = np.array(["low", "high"])[(X[:, 0] > 0) * 1]
SKEWED = np.array([[2.0, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])


def objects():
    Index, table = (
        nearkin.Index,
        {"a": X[:40, 0], "b": [f"{n % 28 + 1}/3/99" for n in range(40)], "y": LABELS[:40]},
    )
    return {
        "tree": Index(X, backend="tree"),
        "bytes": Index((X + 5).astype(np.uint8), "manhattan", backend="scan"),
        "cosine": Index(X.astype(np.float32), "cosine"),
        "sparse": Index(sparse.csr_array(X * (X > 0))),
        "plain power": Index(X[:30], "minkowski", metric_params={"p": 1}),
        "weighted": Index(X[:30], "minkowski", metric_params={"p": 3, "w": [1, 0.3, 0]}),
        "seuclidean": Index(X[:30], "seuclidean"),
        "mahalanobis": Index(X[:30], "mahalanobis", metric_params={"V": SKEWED}),
        "function": Index(X[:30], minkowski, metric_params={"p": 3}),
        "unfitted": nearkin.KNeighborsClassifier(3),
        "classifier": nearkin.KNeighborsClassifier(3, weights="distance").fit(X, LABELS),
        "regressor": nearkin.KNeighborsRegressor().fit(X, X[:, :2]),
        "radius classifier": nearkin.RadiusNeighborsClassifier(2, outlier_label="low").fit(
            X[:30], LABELS[:30]
        ),
        "radius regressor": nearkin.RadiusNeighborsRegressor(9).fit(X[:30], X[:30, 0]),
        "tuned classifier": nearkin.KNeighborsClassifierCV().fit(X[:30], LABELS[:30]),
        "tuned regressor": nearkin.KNeighborsRegressorCV().fit(X[:30], X[:30, 0]),
        "graph": nearkin.KNeighborsTransformer().fit(X[:30]),
        "radius graph": nearkin.RadiusNeighborsTransformer(radius=4).fit(X[:30]),
        "search": nearkin.NearestNeighbors().fit(X[:30]),
        "outliers": nearkin.LocalOutlierFactor(5, novelty=True).fit(X[:30]),
        "imputer": nearkin.KNNImputer().fit(X[:30]),
        "model": nearkin.fit(table, "y", scale="standard", k=3),
    }


def answer(thing):
    """Return a list of numbers that depends on all that the object has learned."""
    if isinstance(thing, nearkin.Model):
        return thing.predict_table({"a": Q[:, 0], "b": ["2/3/99"] * 5})["confidence"].to_list()
    if isinstance(thing, nearkin.KNNImputer):
        return thing.transform(np.where(np.eye(5, 3), np.nan, Q)).ravel().tolist()
    names = ("query", "predict_proba", "score_samples", "predict", "transform", "kneighbors")
    try:
        found = next(getattr(thing, name) for name in names if hasattr(thing, name))(Q)
    except NotFittedError:
        return [thing.n_neighbors]
    return np.ravel(found.toarray() if sparse.issparse(found) else found).tolist()


if __name__ == "__main__":
    with gzip.open(sys.argv[1], "wb") as file:
        pickle.dump({name: (thing, answer(thing)) for name, thing in objects().items()}, file)
