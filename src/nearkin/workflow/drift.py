"""How rows to predict differ from the training rows, or are training rows themselves."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.tables import Column
from nearkin.tables.wording import count, listing
from nearkin.workflow.rows import could_be_chance, fingerprints

_SAMPLE_ROWS = 20_000
_TAIL = 0.1
FEWEST_ROWS = 10  # Of fewer, a warning says only that they are training rows.
_MORE_BLANK, _MORE_IN_A_TAIL = 0.15, 0.3  # as shares of the rows
_STANDARD_ERRORS = 4
_MANY_FAR = 0.1


class DriftWarning(UserWarning):
    """The model's score does not hold for these rows: they are unlike its training rows, or among them."""


@dataclass(frozen=True, eq=False)
class Drift:
    """Counts of some rows, which add up over batches.

    `cells` has a column for each of the model's, with its blank cells, its low ones and its high ones.
    """

    rows: int
    far: int
    in_training: int
    cells: np.ndarray

    def __add__(self, other: Drift) -> Drift:
        return Drift(*map(np.add, vars(self).values(), vars(other).values(), strict=True))


@dataclass(frozen=True, eq=False)
class Profile:
    """What the training rows are like. The columns `in_time` are expected to move on."""

    columns: Sequence[Column]
    values: np.ndarray
    in_time: Collection[str]

    def measure(self, values: np.ndarray, nearest: np.ndarray, far: np.ndarray) -> Drift:
        """Count the rows, given each one's distance to the nearest training row, and which are far."""
        return Drift(
            len(values), int(far.sum()), self._count_known(values, nearest), self._count_cells(values)
        )

    def measure_overlap(self, values: np.ndarray, nearest: np.ndarray) -> Drift:
        """Count only the training rows among them."""
        return Drift(
            len(values), 0, self._count_known(values, nearest), np.zeros((3, len(self.columns)), int)
        )

    def notes(self, drift: Drift, *, any_far: bool) -> list[str]:
        """Say what differs far more than chance explains. A few far rows are named only if `any_far`."""
        notes = self._column_notes(drift) if drift.rows >= FEWEST_ROWS else []
        if drift.far and (any_far or (drift.rows >= FEWEST_ROWS and drift.far >= _MANY_FAR * drift.rows)):
            notes.append(
                f"{drift.far:,} of {count(drift.rows, 'row')} {'is' if drift.far == 1 else 'are'} far from "
                "all training rows. The column far marks such predictions, which are guesses."
            )
        return notes

    def overlap_notes(self, drift: Drift) -> list[str]:
        """Say that rows are training rows, unless as many rows are equal by chance within training."""
        if not drift.in_training:
            return []
        if could_be_chance(drift.in_training / drift.rows, len(self._records) / len(self.values)):
            return []
        rows = "This row is" if drift.rows == 1 else f"{drift.in_training:,} of these {drift.rows:,} rows are"
        return [
            f"{rows} in the training table, where a row votes for itself. For honest predictions of training "
            "rows, use fit --held-out FILE or held_out_table()."
        ]

    def _column_notes(self, drift: Drift) -> list[str]:
        now, before = drift.cells / drift.rows, self._usual_shares
        least = np.array([[_MORE_BLANK], [_MORE_IN_A_TAIL], [_MORE_IN_A_TAIL]])
        pooled = (now + before) / 2
        moved = now - before > np.maximum(
            least, _STANDARD_ERRORS * np.sqrt(pooled * (1 - pooled) / drift.rows / 2)
        )
        moved[1:] &= [column.name not in self.in_time for column in self.columns]
        notes = []
        for kind, what in enumerate(["blank far more often", "far lower", "far higher"]):
            if len(at := np.flatnonzero(moved[kind])):
                names, worst = (
                    [self.columns[i].name for i in at.tolist()],
                    int(at[np.argmax((now - before)[kind, at])]),
                )
                cells = (
                    "are blank",
                    "are among training's lowest tenth",
                    "are among training's highest tenth",
                )[kind]
                notes.append(
                    f"{listing(names, 6)} {'is' if len(at) == 1 else 'are'} {what} than in training: "
                    f"{now[kind, worst]:.0%} of the cells of {listing([self.columns[worst].name])} {cells}"
                    f"{f', against {before[0, worst]:.0%}' * (kind == 0)}. The model's score may not hold."
                )
        return notes

    def _count_known(self, values: np.ndarray, nearest: np.ndarray) -> int:
        if not len(close := values[nearest <= 1e-12]):
            return 0
        keys = fingerprints(list(close.T))
        return int(
            np.count_nonzero(self._records.take(self._records.searchsorted(keys), mode="clip") == keys)
        )

    def _count_cells(self, values: np.ndarray) -> np.ndarray:
        low, high = self._tails
        return np.array([np.isnan(values), values < low, values > high]).sum(axis=1)

    @cached_property
    def _tails(self) -> np.ndarray:
        """Where each number's lowest and highest tenths begin; NaN for other columns."""
        ordered = np.sort(self.values[:_SAMPLE_ROWS], axis=0)
        last = np.count_nonzero(~np.isnan(ordered), axis=0) - 1
        ends = np.take_along_axis(ordered, np.outer([_TAIL, 1 - _TAIL], last).round().astype(int), axis=0)
        return np.where([column.is_quantity for column in self.columns], ends, np.nan)

    @cached_property
    def _usual_shares(self) -> np.ndarray:
        sample = self.values[:_SAMPLE_ROWS]
        return self._count_cells(sample) / len(sample)

    @cached_property
    def _records(self) -> np.ndarray:
        return np.unique(fingerprints(list(self.values.T)))
