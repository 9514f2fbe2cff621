"""What each check is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.tables import Column
from nearkin.tables.columns.contents import Contents
from nearkin.tables.wording import quote

USUAL_SCORE = 0.5
FEWEST_ROWS = 20  # to tell a wrong label or an outlier
SHOWN_NEIGHBORS = 5
NOUNS = {"label": "doubtful label", "outlier": "outlier", "duplicate": "near-duplicate"}


class Finding(NamedTuple):
    """A row, with the rows and the columns behind its evidence. Duplicates share their `group`'s first row.

    `strength` is 1 where a finding just deserves a look.
    """

    row: int
    kind: str
    strength: float
    evidence: str
    neighbors: list[int]
    columns: list[int]
    group: int | None = None

    @property
    def score(self) -> float:
        """The strength on a scale from 0 to 1."""
        return self.strength / (1 + self.strength)


@dataclass(frozen=True, eq=False)
class Records:
    """A table's values in canonical order, with their lines and a function that names a row.

    Distances are measured on the first `measured` columns. Any others, such as names and the target, help
    only to tell duplicates.
    """

    columns: Sequence[Column]
    values: np.ndarray
    contents: dict[int, Contents]
    measured: int
    target: int | None
    lines: np.ndarray
    place: Callable[[int], str]
    n_jobs: int | None

    def __len__(self) -> int:
        return len(self.values)

    def cell(self, row: int, at: int) -> Any:
        """One value in its column's own terms."""
        return (self.contents.get(at) or self.columns[at]).show(self.values[row, at])

    def spelled(self, row: int, at: int) -> str:
        """That value as a sentence has it."""
        cell = self.cell(row, at)
        if isinstance(cell, float):
            return f"{cell:,.0f}" if 1e7 <= abs(cell) < 1e15 else f"{cell:.7g}"
        return "blank" if cell is None else cell if self.columns[at].kind == "date" else quote(cell)

    def span(self, rows: np.ndarray, at: int) -> str:
        """What some rows have in a column: a range, or the commonest label."""
        values = self.values[rows, at]
        if self.columns[at].is_quantity and not np.isnan(values).all():
            ends = (self.spelled(rows[find(values)], at) for find in (np.nanargmin, np.nanargmax))
            return " to ".join(dict.fromkeys(ends))
        return "mostly " * (len(np.unique(values)) > 1) + self.commonest(rows, at)

    def commonest(self, rows: np.ndarray, at: int) -> str:
        """The commonest label of some rows in a column."""
        _, first, counts = np.unique(self.values[rows, at], return_index=True, return_counts=True)
        return self.spelled(rows[first[counts.argmax()]], at)
