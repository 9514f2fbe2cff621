"""Map texts or vectors to a few axes: those that predict the target, and those of most variance."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.tables.columns.contents import NGRAMS, Contents, positions

_FITTED_CELLS = 30_000
_MOST_NGRAMS = 100_000
_TEXT_AXES, _VECTOR_AXES = 8, 32
_SHAPE_VARIANCE = 0.25  # of all the axes that ignore the target, where those that predict it have 1
_PENALTY = 1.0
_RIDGE_STEPS, _POWER_STEPS = 15, 2


class TfIdf(NamedTuple):
    """The n-grams that count, in rising order, and the weight of each: the rarer, the higher."""

    ngrams: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, counts: sparse.csr_array, fewest: int, most: int | None = None) -> Self:
        """Keep the `most` commonest n-grams that are in at least `fewest` texts."""
        ngrams, texts = np.unique(counts.indices, return_counts=True)
        kept = np.sort(np.argsort(-texts, kind="stable")[: np.count_nonzero(texts >= fewest)][:most])
        return cls(ngrams[kept].astype(np.int64), 1 + np.log((1 + counts.shape[0]) / (1 + texts[kept])))

    def apply(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Weighted rows of length 1, in which words and runs of characters have equal parts.

        A further, last column stands for all other n-grams. They add to a row's length as the rarest do.
        """
        at = positions(self.ngrams, counts.indices)
        data = counts.data * np.append(self.weights, self.weights.max(initial=1))[at]
        part = 2 * np.arange(counts.shape[0]).repeat(np.diff(counts.indptr)) + (counts.indices >= NGRAMS // 2)
        data /= np.sqrt(2 * np.bincount(part, data**2))[part]
        return sparse.csr_array(
            (data, at, counts.indptr.copy()), shape=(counts.shape[0], len(self.ngrams) + 1)
        )


@dataclass(frozen=True, eq=False)
class Projection:
    """A cell's place is its row, under `tf_idf` if it is a text, times `slopes`, minus `origin`.

    `places` holds that for each of training's `keys`, and then zeros for a missing cell. A cell that was
    learned from is placed by the folds that left it out, or its own target would choose its neighbours.
    """

    tf_idf: TfIdf | None
    slopes: np.ndarray
    origin: np.ndarray
    keys: np.ndarray
    places: np.ndarray

    @classmethod
    def fit(cls, contents: Contents, keys: np.ndarray, outcomes: np.ndarray, folds: np.ndarray) -> Self:
        """Learn from rows with these keys and centred outcomes. `folds` numbers the fold of each row."""
        at = positions(contents.keys, keys)
        rows = np.flatnonzero(at < len(contents.keys))[:_FITTED_CELLS]
        cells, first, cell = np.unique(at[rows], return_index=True, return_inverse=True)
        if len(cells) < 2:
            return cls.empty(contents)
        tf_idf = TfIdf.fit(contents.matrix[cells], 2, _MOST_NGRAMS) if contents.is_text else None
        every = tf_idf.apply(contents.matrix) if tf_idf else contents.matrix
        matrix = _Centred(every[cells], is_text=contents.is_text)
        means = (
            np.column_stack([np.bincount(cell, column) for column in outcomes[rows].T])
            / np.bincount(cell)[:, None]
        )
        fold = folds[rows[first]]  # All the rows of one text are left out together.
        predictive, left_out = _cross_fit(matrix, means, fold)
        shape = _principal_axes(matrix, _TEXT_AXES if tf_idf else _VECTOR_AXES)
        spread = np.sqrt(left_out.var(axis=0).sum()) or 1.0
        slopes = matrix.original(np.hstack([predictive / spread, shape]))
        origin = matrix.mean @ slopes
        places = _product(every, slopes) - origin
        places[cells, : left_out.shape[1]] = left_out / spread
        return cls(tf_idf, slopes, origin, contents.keys, np.pad(places, ((0, 1), (0, 0))))

    @classmethod
    def empty(cls, contents: Contents) -> Self:
        """A projection that puts every cell in one place."""
        tf_idf = TfIdf(np.empty(0, np.int64), np.empty(0)) if contents.is_text else None
        slopes = np.zeros((1 if tf_idf else contents.cells.shape[1], 1))
        return cls(tf_idf, slopes, np.zeros(1), np.empty(0), np.zeros((1, 1)))

    def place(self, keys: np.ndarray, contents: Contents | None = None) -> np.ndarray:
        """The places of cells with these keys. Those that training lacked are found from their `contents`."""
        at = positions(self.keys, keys)
        places = self.places[at]
        if contents and len(new := np.flatnonzero((at == len(self.keys)) & ~np.isnan(keys))):
            rows = self.tf_idf.apply(contents.matrix) if self.tf_idf else contents.matrix
            places[new] = (_product(rows, self.slopes) - self.origin)[positions(contents.keys, keys[new])]
        return places


class RawFeatures(NamedTuple):
    """Texts as all their weighted n-grams, or vectors over a `unit`, for a search with no target."""

    tf_idf: TfIdf | None
    unit: float
    mean: np.ndarray

    @classmethod
    def fit(cls, contents: Contents, unscaled: bool) -> Self:
        """Unless it is `unscaled`, a vector varies as much in all as one standardised number does."""
        if contents.is_text:
            return cls(TfIdf.fit(contents.matrix, 1), 1.0, np.empty(0))
        unit = 1.0 if unscaled else float(np.sqrt(contents.cells.var(axis=0).sum()))
        return cls(None, unit or 1.0, contents.cells.mean(axis=0))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values."""
        return self._asdict() | {"tf_idf": self.tf_idf and self.tf_idf._asdict()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Rebuild the features from `to_dict`'s data."""
        return cls(data["tf_idf"] and TfIdf(**data["tf_idf"]), data["unit"], data["mean"])

    def of(self, keys: np.ndarray, contents: Contents) -> Any:
        """One row for each key. A missing text has no n-grams, and a missing vector is the mean."""
        at = positions(contents.keys, keys)
        if self.tf_idf is None:
            return np.vstack([contents.cells, self.mean])[at] / self.unit
        rows = self.tf_idf.apply(contents.matrix)
        rows.data[rows.indices == rows.shape[1] - 1] **= 2  # The unknown n-grams keep their joint length.
        rows.sum_duplicates()
        rows.data[rows.indices == rows.shape[1] - 1] **= 0.5
        rows.resize((rows.shape[0] + 1, rows.shape[1]))
        return rows[at]


def distinct_words(text: str | None) -> dict[str, None]:
    """A text's different words as keys, the longest first."""
    return dict.fromkeys(sorted(re.findall(r"\w+", (text or "").lower()), key=len, reverse=True))


def shared_words(first: dict[str, None], second: dict[str, None]) -> list[str]:
    """The words that two results of `distinct_words` have in common, the longest first."""
    return list(filter(second.__contains__, first))


class _Centred:
    """Rows minus their mean, with a mean squared length of about 1, without making sparse ones dense."""

    def __init__(self, rows: Any, *, is_text: bool) -> None:
        if is_text:  # The last column only stands for unknown n-grams.
            rows.data[rows.indices == rows.shape[1] - 1] = 0
        self.mean = np.asarray(rows.mean(axis=0)).ravel()
        self._unit = 1.0 if is_text else float(np.sqrt(rows.var(axis=0).sum())) or 1.0
        self._rows = rows if is_text else (rows - self.mean) / self._unit
        self._offset = self.mean * is_text
        self.shape = rows.shape

    def times(self, slopes: np.ndarray) -> np.ndarray:
        return self._rows @ slopes - self._offset @ slopes

    def transposed_times(self, table: np.ndarray) -> np.ndarray:
        return self._rows.T @ table - np.outer(self._offset, table.sum(axis=0))

    def original(self, slopes: np.ndarray) -> np.ndarray:
        """The same slopes for rows that were not rescaled."""
        return slopes / self._unit


def _cross_fit(matrix: _Centred, outcomes: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regressions without each fold, by conjugate gradients: their mean slopes, and left-out fits."""
    folds, width = np.unique(fold), outcomes.shape[1]
    # All folds and outcomes are solved at once, one in each column, to save passes over the rows.
    learning = (fold[:, None] != folds).repeat(width, axis=1) * 1.0
    wanted = np.tile(outcomes, len(folds))
    wanted = (wanted - (wanted * learning).sum(axis=0) / learning.sum(axis=0).clip(1)) * learning
    dual, residual, direction = np.zeros_like(wanted), wanted, wanted
    for _ in range(_RIDGE_STEPS):
        image = learning * matrix.times(matrix.transposed_times(direction)) + _PENALTY * direction
        before = np.square(residual).sum(axis=0)
        length = before / ((direction * image).sum(axis=0) + 1e-300)
        dual, residual = dual + length * direction, residual - length * image
        direction = residual + np.square(residual).sum(axis=0) / (before + 1e-300) * direction
    slopes = matrix.transposed_times(dual)
    fitted = matrix.times(slopes).reshape(len(fold), len(folds), width)
    left_out = fitted[np.arange(len(fold)), np.searchsorted(folds, fold)]
    return slopes.reshape(len(slopes), len(folds), width).mean(axis=1), left_out


def _principal_axes(matrix: _Centred, count: int) -> np.ndarray:
    """Nearly the leading principal components, from a few passes over the rows (Halko et al. 2011)."""
    basis = np.random.default_rng(0).normal(size=(matrix.shape[0], min(count, *matrix.shape)))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(matrix.times(matrix.transposed_times(basis)))[0]
    axes = matrix.transposed_times(basis)
    variances, turn = np.linalg.eigh(axes.T @ axes)
    real = variances > 1e-10 * variances.max()
    axes = (axes @ turn[:, real] / np.sqrt(variances[real]))[:, ::-1]
    return axes * np.sqrt(_SHAPE_VARIANCE / (matrix.times(axes).var(axis=0).sum() or 1))


def _product(rows: Any, slopes: np.ndarray) -> np.ndarray:
    """A sparse product gives a row the same bits in any batch; BLAS does not."""
    if not sparse.issparse(rows):  # SciPy's own conversion looks for zeros, which takes most of the time.
        count, width = rows.shape
        columns = np.tile(np.arange(width), count)
        rows = sparse.csr_array((rows.ravel(), columns, np.arange(count + 1) * width), shape=rows.shape)
    return rows @ slopes
