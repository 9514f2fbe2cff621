"""Columns whose cells are too rich for one number: texts and vectors.

Such a cell's value is a *key*, a hash of its content, so that rows are ordered, compared and split as usual.
The content itself becomes a row of a matrix: a vector as it is, and a text as its counts of n-grams.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.tables.cells.labels import as_text
from nearkin.tables.cells.vectors import read_vectors

NGRAMS = 1 << 21  # Words are hashed to the first half of these, and runs of characters to the second.
_LONGEST_TEXT = 10_000  # characters that count
_WORD = r"(?u)\w+"


@dataclass(frozen=True, eq=False)
class Contents:
    """The distinct cells of a column in the order of their keys: a list of texts, or an array of vectors."""

    keys: np.ndarray
    cells: Any

    @classmethod
    def read(cls, cells: pl.Series, width: int) -> tuple[np.ndarray, Self]:
        """Return each cell's key, or NaN if it is missing, and the contents. A `width` of 0 means text."""
        if width:
            items: Any = read_vectors(cells, width) + 0.0
            digests = [None if np.isnan(row[0]) else row.astype("<f8").tobytes() for row in items]
        else:
            items = np.array(as_text(cells).to_list(), object)
            digests = [text and text.encode() for text in items]
        keys = np.array([_key(data) if data else np.nan for data in digests], np.float64)
        filled = np.flatnonzero(~np.isnan(keys))
        distinct, first = np.unique(keys[filled], return_index=True)
        return keys, cls(distinct, items[filled[first]])

    @property
    def is_text(self) -> bool:
        """Whether the cells are texts, and not vectors."""
        return self.cells.dtype == object

    @cached_property
    def matrix(self) -> Any:
        """One row for each cell."""
        return count_ngrams(self.cells) if self.is_text else self.cells

    def among(self, keys: np.ndarray) -> Self:
        """Only the cells that have one of these keys."""
        kept = np.isin(self.keys, keys)
        return self if kept.all() else type(self)(self.keys[kept], self.cells[kept])

    def show(self, key: float) -> str | None:
        """The text with this key, if there is one."""
        return self.texts(np.array([key]))[0]

    def texts(self, keys: np.ndarray) -> list[str | None]:
        """`show` for each of these keys."""
        count = len(self.keys) * self.is_text
        return [self.cells[at] if at < count else None for at in positions(self.keys, keys).tolist()]


def positions(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key stands among sorted keys, or their number if it is not there."""
    at = np.searchsorted(keys, wanted).clip(max=max(len(keys) - 1, 0))
    return np.where(keys[at] == wanted, at, len(keys)) if len(keys) else at


def count_ngrams(texts: Sequence[str]) -> sparse.csr_array:
    """The logarithmic counts of each text's words, pairs of words, and runs of three or four characters."""
    from sklearn.feature_extraction.text import HashingVectorizer

    if not len(texts):
        return sparse.csr_array((0, NGRAMS))
    shared = {"n_features": NGRAMS // 2, "alternate_sign": False, "norm": None, "strip_accents": "unicode"}
    kinds = ({"ngram_range": (1, 2), "token_pattern": _WORD}, {"ngram_range": (3, 4), "analyzer": "char_wb"})
    starts = [text[:_LONGEST_TEXT] for text in texts]
    counts = sparse.csr_array(
        sparse.hstack([HashingVectorizer(**shared, **kind).transform(starts) for kind in kinds], "csr")
    )
    counts.data = 1 + np.log(counts.data)
    return counts


def _key(data: bytes) -> int:
    """A whole number that a float holds exactly."""
    return int.from_bytes(blake2b(data, digest_size=7).digest()) >> 4
