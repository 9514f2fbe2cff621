"""How much two rows' cells in one column say that they are one record.

As in record linkage (Fellegi and Sunter, 1969), a column's weight is the logarithm of a ratio: how often
copies agree so well, over how often any two rows do. Sharing a rare surname weighs much, and a sex little.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from nearkin.search.execution.threads import spans
from nearkin.tables.columns.contents import NGRAMS, count_ngrams, positions
from nearkin.tables.columns.projection import TfIdf
from nearkin.workflow.auditing.records import Records

# How often a copy's cell is equal, close or anything at all; and blank in only one of the two.
_EQUAL, _CLOSE, _ANY, _LOST = 0.8, 0.15, 0.05, 0.2
_ROUNDED = 0.4  # how often a copy's number is rounded, if it has digits to lose
_ONE_DIGIT = 0.3  # the difference of a number that has lost only its last digit
NO_MATCH = float(np.log(_ANY))  # the weight of cells that are far apart
_NEAR = 0.1  # A value is close if it is nearer than all but this share of the rows.
_SMALL_GAP = 0.001  # of the range from a column's first to its last decile; more is a full difference
_UNLIKE, _ALIKE = 0.3, 0.8  # similarities at which texts differ fully, and not at all
_RARE = 5  # rows with one spelling
_EQUAL_TEXT = 10.0  # the further weight of a rare text that two rows share
_LONGEST_TEXT = 200
_RANDOM_PAIRS = 20_000
_BLOCK_PAIRS = 100_000
_AXES = 16


class Field:
    """A column whose cells are equal or not. `codes` numbers its distinct values, with -1 for a blank."""

    def __init__(self, values: np.ndarray) -> None:
        self.codes = np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])
        counts = np.bincount(self.codes + 1)
        self.counts = np.append(counts[1:], counts[0])

    @property
    def entropy(self) -> float:
        """What an equal cell weighs on average."""
        return float(-np.log(self.counts[self.codes] / len(self.codes)).mean())

    def compare(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each pair of rows, and how much their cells differ, from 0 to 1."""
        a, b, rows = self.codes[left], self.codes[right], len(self.codes)
        is_lost = (a < 0) != (b < 0)
        ratio, difference = np.where(a == b, _EQUAL * rows / self.counts[a], _LOST), is_lost / 2
        unequal = np.flatnonzero((a != b) & ~is_lost)
        chance, difference[unequal] = self._closeness(a[unequal], b[unequal])
        is_close = (chance < _NEAR) | (difference[unequal] < 0.5)
        # Every order of magnitude of closeness is taken to be equally likely in a copy.
        ratio[unequal] = _ANY + is_close * _CLOSE / (chance * np.log(2 + _NEAR * rows))
        return np.log(ratio), difference

    def points(self) -> np.ndarray:
        """Coordinates in which copies lie close. Two random rows are about the root of the entropy apart."""
        points = self._places(int(np.clip(2 * self.entropy, 1, _AXES)))[self.codes]
        return points * np.sqrt(self.entropy / (2 * points.var(axis=0).sum() or 1))

    def _places(self, axes: int) -> np.ndarray:
        """A point for each code, and a last one for a blank."""
        return np.random.default_rng(0).normal(size=(len(self.counts), axes))

    def _closeness(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For unequal codes: the share of rows that are as close as they are, and their difference."""
        return np.ones(len(a)), np.ones(len(a))


class QuantityField(Field):
    """Numbers or dates, which are close if few rows lie between them."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(values)
        self._distinct = np.unique(known := values[~np.isnan(values)])
        self._small_gap = _SMALL_GAP * (np.ptp(np.quantile(known, [0.1, 0.9])) or known.std() or 1)

    def _places(self, axes: int) -> np.ndarray:
        counts = self.counts[:-1]
        return np.append(counts.cumsum() - counts / 2, counts.sum() / 2)[:, None]

    def _closeness(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ends, low, high = self.counts.cumsum(), np.minimum(a, b), np.maximum(a, b)
        chance = 2 * (ends[high] - ends[low] + self.counts[low] - 1) / len(self.codes)
        return chance, np.minimum((self._distinct[high] - self._distinct[low]) / self._small_gap, 1)


class NumberField(QuantityField):
    """Numbers, of which a copy may keep fewer digits."""

    def compare(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights, difference = super().compare(left, right)
        pairs = self.codes[np.stack([left, right])]
        unequal = np.flatnonzero((pairs[0] != pairs[1]) & (pairs >= 0).all(axis=0))
        rounded, unit = _rounding(self._distinct[pairs[:, unequal]])
        at, ends = unequal[is_rounded := ~np.isnan(rounded)], np.append(0, self.counts[:-1].cumsum())
        low, high = (rounded[is_rounded] + half * unit[is_rounded] for half in (-0.501, 0.501))
        alike = ends[np.searchsorted(self._distinct, high)] - ends[np.searchsorted(self._distinct, low)]
        weights[at] = np.maximum(weights[at], np.log(_ROUNDED * len(self.codes) / alike.clip(2)))
        # One number in ten ends in 0 by chance.
        lost_one_digit = _is_whole(self._distinct[pairs[:, at]] / unit[is_rounded] * 10).all(axis=0)
        difference[at] = np.minimum(difference[at], _ONE_DIGIT * lost_one_digit)
        return weights, difference


class TextField(Field):
    """Labels. Case, accents, spacing and punctuation do not count, and typos are close."""

    def __init__(self, texts: Sequence[str], which: np.ndarray) -> None:
        plain = [_plain(text) for text in texts]
        keys = np.array([text.replace(" ", "") for text in plain], object)
        _, first, code = np.unique(keys, return_index=True, return_inverse=True)
        super().__init__(values := np.append(code, np.nan)[which])
        present = np.unique(values[~np.isnan(values)]).astype(int)
        counts = count_ngrams([plain[at][:_LONGEST_TEXT] for at in first[present]])[:, NGRAMS // 2 :]
        self._ngrams = TfIdf.fit(counts, 1).apply(counts) * np.sqrt(2)  # Words would be the other half.
        a, b = np.random.default_rng(0).choice(self.codes[self.codes >= 0], (2, _RANDOM_PAIRS))
        self._usual = np.sort(self._similarity(a[a != b], b[a != b]))

    def compare(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights, difference = super().compare(left, right)
        pairs = self.codes[np.stack([left, right])]
        few, many = np.sort(self.counts[pairs], axis=0)
        # A rare spelling that is much like a common label stands for that label.
        at = (few <= _RARE) & (many > _RARE * few) & (pairs >= 0).all(axis=0) & (difference < 1)
        as_equal = _EQUAL * (1 - difference[at]) * len(self.codes) / many[at]
        weights[at] = np.maximum(weights[at], np.log(as_equal))
        return weights, difference

    def _places(self, axes: int) -> np.ndarray:
        directions = np.random.default_rng(0).normal(size=(self._ngrams.shape[1], axes))
        return np.vstack([self._ngrams @ directions, np.zeros(axes)])

    def _closeness(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        similarity, counts = np.zeros(len(a)), self.counts[np.stack([a, b])]
        rare = counts.min(axis=0) <= _RARE  # A common spelling is no typo: Male is not close to Female.
        similarity[rare] = self._similarity(a[rare], b[rare])
        closer = (len(self._usual) - np.searchsorted(self._usual, similarity - 1e-9)) / _RANDOM_PAIRS
        chance = np.where(similarity > _UNLIKE, closer + counts.sum(axis=0) / len(self.codes), 1)
        return chance, np.interp(similarity, [_UNLIKE, _ALIKE], [1, 0])

    def _similarity(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The cosine of two texts' runs of characters."""
        blocks = spans(len(a), _BLOCK_PAIRS)
        return np.concatenate([[], *((self._ngrams[a[s]] * self._ngrams[b[s]]).sum(axis=1) for s in blocks)])


class FreeTextField(TextField):
    """Names, addresses and remarks. Counting rows cannot show how rare those are, so likeness adds weight."""

    def compare(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights, difference = super().compare(left, right)
        pairs = self.codes[np.stack([left, right])]
        is_rare = ((pairs >= 0) & (self.counts[pairs] <= _RARE)).all(axis=0)
        return weights + is_rare * _EQUAL_TEXT * (1 - difference) ** 2, difference


def field_of(records: Records, at: int) -> Field:
    """The field that suits a column."""
    column, values = records.columns[at], records.values[:, at]
    if column.kind == "vector" or np.isnan(values).all():
        return Field(values)
    if column.kind == "text":
        return FreeTextField(records.contents[at].cells, positions(records.contents[at].keys, values))
    if column.levels:
        return TextField(column.levels, np.nan_to_num(values, nan=-1).astype(int))
    return NumberField(values) if column.kind == "number" else QuantityField(values)


def _rounding(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of two numbers, the one that is the other rounded to two digits or more, or NaN; and its unit."""
    unit = 10 ** np.ceil(np.log10(2 * np.abs(pairs[0] - pairs[1])) - 1e-9)
    steps = np.abs(pairs / unit)
    is_round = _is_whole(steps) & (steps > 9.5) & (steps < 1e8)
    return np.select(list(is_round), list(pairs), np.nan), unit


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers - numbers.round()) < 1e-6


def _plain(text: str) -> str:
    """A text's words in lower case. A short code such as A+ stays as it is, since every sign in it counts."""
    if len(text) <= 4:
        return text
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return " ".join(re.split(r"[\s.,;:'’\"()/_-]+", letters)).strip() or text
