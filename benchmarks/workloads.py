"""The race's 14 fixed workloads, and some extreme ones. `WORKLOADS["gauss8"]()` builds one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import datasets


@dataclass(frozen=True)
class Workload:
    """Find each query's k nearest rows of X or, given a radius, all within it.

    Q=None is a self-search. Under Hamming, the rows are bits packed into bytes.
    """

    X: Any
    Q: Any
    metric: str = "euclidean"
    k: int = 10
    radius: float | None = None
    note: str = ""
    one_off: bool = False  # whether nearkin is called through `knn`, as faiss is
    where: np.ndarray | None = None  # a mask of the rows that may be found

    @property
    def queries(self) -> Any:
        return self.X if self.Q is None else self.Q

    def head(self, rows: int) -> Workload:
        """The same search among the first rows, or as many more as hold k that may be found."""
        if self.where is None:
            return replace(self, X=self.X[: max(rows, self.k)])
        rows = max(rows, np.flatnonzero(self.where)[self.k - 1] + 1)
        return replace(self, X=self.X[:rows], where=self.where[:rows])

    def __str__(self) -> str:
        rows, columns = self.X.shape
        width = f"{8 * columns:,} bits" if self.metric == "hamming" else f"{columns:,} {self.X.dtype}"
        parts = [
            f"{rows:,} × {width}",
            self.note,
            "self-search" if self.Q is None else f"{self.Q.shape[0]:,} queries",
            f"k={self.k}" if self.radius is None else f"radius {self.radius:.3g}",
            "" if self.metric == "euclidean" else self.metric,
            "" if self.where is None else f"a filter that keeps {self.where.mean():.1%}",
        ]
        return ", ".join(filter(None, parts))


def _drawn(distribution: str, rows: int, columns: int, queries: int, dtype: type) -> Workload:
    draw = getattr(np.random.default_rng(0), distribution)
    return Workload(draw(size=(rows, columns)).astype(dtype), draw(size=(queries, columns)).astype(dtype))


def _standardised(X: np.ndarray, Q: np.ndarray) -> Workload:
    mean, spread = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    mean, spread = mean.astype(X.dtype), spread.astype(X.dtype)
    return Workload((X - mean) / spread, (Q - mean) / spread)


def _rows(split: datasets.Split) -> tuple[np.ndarray, np.ndarray]:
    return split.X_train, split.X_test


def _fashion(queries: int) -> tuple[np.ndarray, np.ndarray]:
    X, Q = _rows(datasets.fashion())
    return X.astype(np.float32), Q[:queries].astype(np.float32)


def _embeddings(rows: int, columns: int, queries: int) -> Workload:
    """300 normal clusters whose columns shrink slowly, as those of text embeddings do."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((300, columns), np.float32)
    points = rng.standard_normal((rows + queries, columns), np.float32)
    points += centres[rng.integers(len(centres), size=len(points))]
    points *= np.arange(1, columns + 1) ** -0.3
    return Workload(points[:rows], points[rows:], "cosine")


def _documents(rows: int, vocabulary: int, queries: int, length: int = 60, skew: float = 1.15) -> Workload:
    """TF-IDF rows of so many words each, drawn by Zipf's law."""
    from sklearn.feature_extraction.text import TfidfTransformer

    frequency = np.arange(1, vocabulary + 1) ** -skew
    words = np.random.default_rng(0).choice(
        vocabulary, (rows + queries, length), p=frequency / frequency.sum()
    )
    cells = np.arange(len(words)).repeat(words.shape[1]), words.ravel()
    counts = sparse.csr_matrix((np.ones(words.size), cells), shape=(len(words), vocabulary))
    weighted = TfidfTransformer().fit_transform(counts)
    return Workload(weighted[:rows], weighted[rows:], "cosine", note="sparse")


def _items(items: int, users: int, plays: int) -> Workload:
    """How often each user played each item. A few items are very popular, and a few users very active."""
    rng = np.random.default_rng(0)
    popularity, activity = rng.permutation(np.arange(1, items + 1) ** -0.9), rng.lognormal(size=users)
    cells = tuple(rng.choice(len(odds), plays, p=odds / odds.sum()) for odds in (popularity, activity))
    counts = sparse.csr_matrix((np.ones(plays), cells), shape=(items, users))
    return Workload(counts, None, "cosine", k=50, note="sparse")


def _surface(side: int) -> Workload:
    """Two scans of a wavy sheet, line by line, as when point clouds are aligned."""
    rng = np.random.default_rng(0)
    x, y = np.indices((side, side)).reshape(2, -1) / side
    sheet = np.column_stack([x, y, np.sin(6 * x) * np.cos(5 * y) / 5])
    return Workload(
        *(sheet + rng.normal(0, 0.5 / side, (2, *sheet.shape))), k=1, note="a surface in scan order"
    )


def _yes_or_no(rows: int, columns: int, queries: int) -> Workload:
    cells = (np.random.default_rng(0).random((rows + queries, columns)) < 0.3).astype(np.float32)
    return Workload(cells[:rows], cells[rows:], note="0s and 1s")


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "points3": lambda: _drawn("uniform", 1_000_000, 3, 500_000, np.float64),
    "places": lambda: Workload(*_rows(datasets.places()), "haversine"),
    "gauss8": lambda: _drawn("normal", 200_000, 8, 20_000, np.float64),
    "shuttle": lambda: _standardised(*_rows(datasets.shuttle())),
    "letter": lambda: _standardised(*_rows(datasets.letter())),
    "landsat": lambda: _standardised(*_rows(datasets.landsat())),
    "gauss32": lambda: _drawn("normal", 100_000, 32, 10_000, np.float32),
    "gauss128": lambda: _drawn("normal", 100_000, 128, 4_000, np.float32),
    "lognormal64": lambda: _drawn("lognormal", 100_000, 64, 5_000, np.float32),
    "embed384": lambda: _embeddings(100_000, 384, 3_000),
    "fashion": lambda: Workload(*_fashion(5_000)),
    "fashion-scaled": lambda: _standardised(*_fashion(5_000)),
    "fashion-l1": lambda: Workload(*_fashion(500), "manhattan"),
    "tfidf": lambda: _documents(50_000, 50_000, 2_000),
}
EXTREMES: dict[str, Callable[[], Workload]] = {
    "k1000": lambda: replace(_drawn("normal", 100_000, 3, 5_000, np.float64), k=1000),
    "long-texts": lambda: replace(_documents(20_000, 5_000, 2_000, length=200), k=100),
    "rare-words": lambda: replace(_documents(200_000, 100_000, 1, length=8, skew=0), Q=None, k=5),
    "items": lambda: _items(8_000, 30_000, 1_000_000),
    "sentences": lambda: Workload(*_rows(datasets.sentences()), "cosine", note="sentence embeddings"),
    "centres64": lambda: replace(_drawn("normal", 200, 64, 100_000, np.float64), k=1),
    "centres2": lambda: replace(_drawn("normal", 500, 2, 1_000_000, np.float64), k=1),
    "centres16": lambda: replace(_drawn("normal", 300, 16, 300_000, np.float32), k=1),
    "thousand": lambda: _drawn("normal", 1000, 10, 300, np.float64),
    "thousand-k1": lambda: replace(_drawn("normal", 1000, 10, 300, np.float64), k=1),
    "surface": lambda: _surface(500),
    "yes-or-no": lambda: _yes_or_no(4000, 300, 2000),
    "1-query": lambda: replace(_drawn("normal", 400_000, 96, 1, np.float32), one_off=True),
    "50-queries": lambda: replace(_drawn("normal", 400_000, 96, 50, np.float32), one_off=True),
    "300-queries": lambda: replace(_drawn("normal", 400_000, 96, 300, np.float32), one_off=True),
    "5-embeddings": lambda: replace(_embeddings(200_000, 384, 5), one_off=True),
}
