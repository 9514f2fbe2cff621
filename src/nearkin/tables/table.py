"""The one form that every source of rows takes."""

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from nearkin.tables.wording import listing, quote


class TableWarning(UserWarning):
    """Part of a table was not read as it is written."""


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of cells as they were written, and where each row came from.

    Attributes
    ----------
    frame : polars.DataFrame
        The cells. Those of a text file are all strings.
    lines : ndarray of int64
        Each row's line in a text file, or its row in a sheet or frame, counted from 1.
    name : str
        What messages call the table.
    path : Path or None
        The file that was read.
    is_text : bool
        Whether that file is text, whose cells have no types.
    has_header : bool
        False if the columns had no names, and so are called column_1, column_2 and so on.
    categories : frozenset of str
        The columns that pandas held as categories, whatever the type of their labels.
    decimal_marks : {"", ".", ",", ".,"}
        The decimal mark that was given, or else those that the table shows.
    day_first : bool or None
        Whether 01/02/2024 is in February, if that was given.
    notes : tuple of str
        What the reader skipped or assumed, in plain sentences.
    """

    frame: pl.DataFrame
    lines: NDArray[np.int64]
    name: str = "the table"
    path: Path | None = None
    is_text: bool = False
    has_header: bool = True
    categories: frozenset[str] = frozenset()
    decimal_marks: str = ""
    day_first: bool | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def columns(self) -> list[str]:
        """The names of the columns, in order."""
        return self.frame.columns

    def match(self, name: str) -> str | None:
        """Return the column of that name, or else the only one that differs in case or punctuation alone."""
        alike = self._by_key.get(_name_key(name), [])
        if len(alike) > 1:
            alike = [column for column in alike if column.casefold() == name.casefold()]
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def find(self, column: str | int) -> str:
        """Return the name of a column given by name, in any case, or by position counted from 1.

        Raises
        ------
        ValueError
            If there is no such column.
        """
        wanted = str(column).strip()
        if (name := self.match(wanted)) is not None:
            return name
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return self.columns[int(wanted) - 1]
        if not self.has_header:
            advice = f"It has no header, so give a position from 1 to {len(self.columns)}."
        elif close := difflib.get_close_matches(wanted, self.columns, n=1, cutoff=0.75):
            advice = f"Did you mean {quote(close[0])}?"
        else:
            advice = f"Its columns are {listing(self.columns, 30)}."
        raise ValueError(f"There is no column {quote(wanted)} in {self.name}. {advice}")

    def take(self, rows: ArrayLike) -> "Table":
        """Return the rows at the given positions, or where a mask is true."""
        positions = np.arange(len(self))[np.asarray(rows)] if np.size(rows) else np.arange(0)
        return replace(self, frame=self.frame[positions], lines=self.lines[positions])

    def line(self, row: int) -> str:
        """Say where a row is in the table, such as "line 12"."""
        return f"{'line' if self.is_text else 'row'} {self.lines[row]}"

    def place(self, row: int) -> str:
        """Say where a row is, such as "line 12 of iris.csv"."""
        return f"{self.line(row)} of {self.name}"

    def with_results(self, results: pl.DataFrame) -> pl.DataFrame:
        """Return the cells with further columns on their right, numbered where a name is taken."""
        names = distinct_names([*self.columns, *results.columns])[len(self.columns) :]
        return self.frame.hstack(results.rename(dict(zip(results.columns, names, strict=True))))

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(_name_key(name), []).append(name)
        return names


def distinct_names(cells: Iterable[str | None]) -> list[str]:
    """Make column names of a header's cells: an empty one is named by position, and a repeat is numbered."""
    names: dict[str, int] = {}  # each name, with the last number that a repeat of it took
    for position, cell in enumerate(cells, 1):
        name = stem = " ".join((cell or "").split()) or f"column_{position}"
        if name == "*" or (name[0], name[-1]) == ("^", "$"):  # Polars would take it for a pattern
            name = stem = f"{name}_"
        while name in names:
            names[stem] += 1
            name = f"{stem}_{names[stem]}"
        names[name] = 1
    return list(names)


def _name_key(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(letter for letter in folded if letter not in " _.'#()[]") or folded
