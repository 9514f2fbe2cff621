"""Each known subject's last training row, which says what is later, and what a later blank probably was."""

from typing import NamedTuple, Self

import numpy as np

from nearkin.tables import Schema


class LastRecords(NamedTuple):
    """By a subject's code: its last time, and its cells then in the columns at the positions `numbers`.

    A further entry, all NaN, serves any other subject. `subject` is the position of the codes' column.
    """

    subject: int
    numbers: np.ndarray
    times: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, schema: Schema, values: np.ndarray, times: np.ndarray) -> Self:
        """From the training rows of a schema whose last input is the subject."""
        subject, size = len(schema.inputs) - 1, len(schema.inputs[-1].levels) + 1
        numbers = np.flatnonzero([column.kind == "number" for column in schema.inputs])
        known = np.flatnonzero((values[:, subject] >= 0) & ~np.isnan(times))
        latest_first = known[np.argsort(-times[known], kind="stable")]
        codes, first = np.unique(values[latest_first, subject].astype(np.intp), return_index=True)
        last = cls(subject, numbers, np.full(size, np.nan), np.full((size, len(numbers)), np.nan))
        last.times[codes], last.cells[codes] = (
            times[latest_first[first]],
            values[latest_first[first]][:, numbers],
        )
        return last

    def are_later(self, codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Which rows are of a known subject, and later than its last record."""
        return times > self.times[_entries(codes)]

    def fill(self, values: np.ndarray) -> np.ndarray:
        """Later rows with each blank number carried forward, which is a better guess than the median."""
        filled, own = values.copy(), values[:, self.numbers]
        filled[:, self.numbers] = np.where(np.isnan(own), self.cells[_entries(values[:, self.subject])], own)
        return filled


def _entries(codes: np.ndarray) -> np.ndarray:
    return np.fmax(codes, -1).astype(np.intp)
