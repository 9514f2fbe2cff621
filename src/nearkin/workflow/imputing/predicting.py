"""Predict the gaps of one column from the other columns, and measure that on known cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.search.execution.threads import spans
from nearkin.tables import Column, Encoder
from nearkin.tables.columns.contents import Contents
from nearkin.workflow.gaussian import FITTED_ROWS, Gaussian
from nearkin.workflow.quick import TUNED_ROWS, quick_predictor
from nearkin.workflow.rows import Rows

FEWEST_KNOWN = 5
_MOST_HIDDEN = 1_000
_HIDDEN_ONE_IN = 4
_BLOCK_ROWS = 2_000


class Filling(NamedTuple):
    """A value for each gap, and the errors on some hidden cells: its own, and those of a constant."""

    values: np.ndarray
    hidden: int
    error: float
    baseline: float


class Filler:
    """The values of a table's rows, in canonical order."""

    def __init__(
        self, columns: Sequence[Column], values: np.ndarray, contents: dict[int, Contents], n_jobs: int | None
    ) -> None:
        self._columns, self._values, self._contents, self._n_jobs = columns, values, contents, n_jobs
        self._encoder = Encoder.fit(columns, values)
        self._gaussian = Gaussian.fit(self._features(values[:FITTED_ROWS]))
        self._range = np.fmin.reduce(values), np.fmax.reduce(values)

    def fill(self, at: int, gaps: np.ndarray) -> Filling:
        """Predict the column `at` in the rows `gaps`."""
        column, values = self._columns[at], self._values
        known = np.flatnonzero(~np.isnan(values[:, at]))
        inputs = self._inputs(at, gaps)
        targets = values[known, at].astype(np.int64 if column.levels else np.float64)
        contents = {inputs.index(i): one for i, one in self._contents.items() if i in inputs}
        placed = self._first_fill(values, inputs)
        rows = Rows(
            placed[known], targets, len(column.levels), np.arange(len(known)), known, contents=contents
        )
        columns = [self._columns[i] for i in inputs]

        count = min(len(known) // _HIDDEN_ONE_IN, _MOST_HIDDEN)
        hidden, rest = np.arange(count), rows.take(slice(count, None))
        predictor = quick_predictor(columns, rest, rows, self._n_jobs)
        # Cells often go missing together, so a hidden one loses what the rows with real gaps have lost.
        asked = np.where(np.isnan(values[gaps[hidden % len(gaps)]]), np.nan, values[known[hidden]])
        guesses = predictor.forecast(self._first_fill(asked, inputs), skip=hidden).predictions
        if column.levels:
            errors = [guess != targets[hidden] for guess in (guesses, np.bincount(rest.targets).argmax())]
        else:
            guesses = _nearest(guesses, rest.targets)
            errors = [np.abs(guess - targets[hidden]) for guess in (guesses, np.median(rest.targets))]

        if len(rest) < TUNED_ROWS:  # A small table cannot spare the hidden rows.
            predictor = quick_predictor(columns, rows, rows, self._n_jobs)
        filled = _nearest(predictor.predict(placed[gaps]), targets)
        return Filling(filled, count, float(errors[0].mean()), float(errors[1].mean()))

    def _inputs(self, at: int, gaps: np.ndarray) -> list[int]:
        """The other columns, without those that most of these rows lack as well, unless that leaves none."""
        others = [i for i in range(len(self._columns)) if i != at]
        lacking = np.isnan(self._values[gaps]).mean(axis=0)
        return [i for i in others if lacking[i] <= 0.5 or not self._columns[i].is_quantity] or others

    def _features(self, values: np.ndarray) -> np.ndarray:
        features, numeric = self._encoder.transform(values), self._encoder.numeric
        features[:, numeric] = values[:, self._encoder.source[numeric]]
        return features

    def _first_fill(self, values: np.ndarray, inputs: list[int]) -> np.ndarray:
        """The columns `inputs`, with missing numbers guessed from those alone, lest the target leak in."""
        source, filled = self._encoder.source, values[:, inputs]
        kept = np.isin(source, inputs)
        gaussian, numeric = self._gaussian.without(~kept), self._encoder.numeric[kept]
        numbers = source[kept][numeric]
        low, high = (ends[numbers] for ends in self._range)
        rows = np.flatnonzero(np.isnan(values)[:, numbers].any(axis=1))
        for block in (rows[span] for span in spans(len(rows), _BLOCK_ROWS)):
            guesses = gaussian.guess(self._features(values[block])[:, kept], numeric)
            filled[block[:, None], np.searchsorted(inputs, numbers)] = guesses.clip(low, high)
        return filled


def _nearest(guesses: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The known value that is nearest to each guess."""
    distinct = np.unique(known)
    return distinct[np.searchsorted((distinct[1:] + distinct[:-1]) / 2, guesses)]
