"""The one form that every source of rows takes."""

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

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
    paths : tuple of Path
        The files that were read.
    is_text : bool
        Whether they are text, whose cells have no types.
    has_header : bool
        False if the columns had no names, and so are called column_1, column_2 and so on.
    categories : frozenset of str
        The columns that the source declares to be categories, whatever the type of their labels.
    decimal, day_first, missing
        The user's options for reading cells; see `read_batches`.
    conventions : dict or None
        In a batch, each column's decimal mark or order of day and month, as chosen for the whole file.
    files : tuple of (int, str)
        For a folder or a glob, each file's name, after the number of lines before it: `lines` run on.
    assumed, skipped : tuple of str
        What the reader took for granted, and the lines that it left out, in plain sentences.
    separator : str
        What parts the cells of a text file.
    """

    frame: pl.DataFrame
    lines: NDArray[np.int64]
    name: str = "the table"
    paths: tuple[Path, ...] = ()
    is_text: bool = False
    has_header: bool = True
    categories: frozenset[str] = frozenset()
    decimal: str = ""
    day_first: bool | None = None
    missing: dict[str, tuple[str, ...]] | None = None
    conventions: dict[str, str] | None = None
    files: tuple[tuple[int, str], ...] = ()
    assumed: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    separator: str = ","

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader assumed or skipped."""
        return self.assumed + self.skipped

    @cached_property
    def columns(self) -> list[str]:
        """The names of the columns, in order."""
        return self.frame.columns

    @cached_property
    def contents(self) -> dict[tuple[str, int], Any]:
        """What `Column.contents` has read, by name and width. Texts and vectors are slow to read twice."""
        return {}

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
        if self.is_text and len(self.columns) == 1:
            advice = self.describe_one_column()
        elif not self.has_header:
            advice = f"It has no header, so give a position from 1 to {len(self.columns)}."
        elif close := difflib.get_close_matches(wanted, self.columns, n=1, cutoff=0.75):
            advice = f"Did you mean {quote(close[0])}?"
        else:
            advice = f"Its columns are {listing(self.columns, 30)}."
        raise ValueError(f"There is no column {quote(wanted)} in {self.name}. {advice}")

    def take(self, rows: ArrayLike) -> Table:
        """Return the rows at the given positions, or where a mask is true."""
        positions = np.arange(len(self))[np.asarray(rows)] if np.size(rows) else np.arange(0)
        return replace(self, frame=self.frame[positions], lines=self.lines[positions])

    def describe_one_column(self) -> str:
        """Say that no separator was found, and quote the first line."""
        first = self.columns[0] if self.has_header else self.frame[0, 0]
        return (
            f"{self.name} was read as one column, since no comma, semicolon, tab or bar parts its lines into "
            f"equally many cells. Its first line is {quote(first)}."
        )

    def locate(self, lines: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """Return the position in `files` of each of these `lines`, and its line within that file."""
        starts = np.array([start for start, _ in self.files])
        file = np.searchsorted(starts, lines) - 1
        return file, lines - starts[file]

    def line(self, row: int) -> str:
        """Say where a row is in the table, such as "line 12", with the file if there are several."""
        noun = "line" if self.is_text else "row"
        if not self.files:
            return f"{noun} {self.lines[row]}"
        file, line = self.locate(self.lines[row])
        return f"{noun} {line} of {self.files[file][1]}"

    def place(self, row: int) -> str:
        """Say where a row is, such as "line 12 of iris.csv"."""
        return self.line(row) if self.files else f"{self.line(row)} of {self.name}"

    def codes(self, name: str) -> tuple[str, ...]:
        """Return the codes for a missing cell that the user named for a column."""
        given = (self.missing or {}).items()
        return tuple(code for key, codes in given if not key or self.find(key) == name for code in codes)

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
