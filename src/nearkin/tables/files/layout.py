"""Tell from a file's first and last rows where its table is, among titles, units, totals and notes."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.cells.conventions import EITHER
from nearkin.tables.cells.labels import MISSING
from nearkin.tables.cells.numbers import parse_numbers

HEAD_ROWS = 200  # rows that show how a file is laid out
FOOT_ROWS = 30  # the most rows of notes below a table

_FIGURE = re.compile(r"[-+−(]?[$€£¥]?\.?\d[\d.,:/ \xa0T+-]*([eE][-+]?\d+)?[%)Z€]?")  # a number or a date
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean|合计|总计|合計|итого):?", re.I)

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°²³µ$€£].*|[kmcnudhg]?([mglswjva]|pa|hz|wh|mol|bar|cal)\d?|(deg|met|gram|inch)[a-z ]*"
    r"|(sec|second|min|minute|h|hr|hour|day|week|month|yr|year|lb|ton|mile|count|unit)s?|in|ft|pp[mb]|usd|eur",
    re.I,
)

Row = Sequence[str]


class Hints(NamedTuple):
    """What is known beforehand: whether there is a header, and the labels, in lower case, of records."""

    header: bool | None = None
    labels: frozenset[str] = frozenset()

    def marks_record(self, cell: str) -> bool:
        """Whether a cell is a word that training had as a label."""
        return cell.casefold() in self.labels and is_word(cell)


def find_top(rows: list[Row], lines: NDArray[np.int64], hints: Hints) -> tuple[int, bool, int]:
    """Return the table's first row, whether that is a header, and its first row of data."""
    header = hints.header
    sizes = [sum(map(bool, row)) for row in rows]
    usual = sorted(sizes)[len(sizes) * 3 // 4]
    # An index column often has no name, which must not make its header look like a title.
    full = [at for at, row in enumerate(rows) if sizes[at] + (not row[0]) >= 0.75 * usual]
    figures = _figure_columns([rows[at] for at in full[len(full) // 2 :]])
    first_data = next((at for at in full if not _is_wordy(rows[at], figures)), len(rows))
    wordy = [at for at in range(first_data) if _is_wordy(rows[at], figures) and 2 * sizes[at] >= usual]

    if wordy and header is not False:
        top = max(wordy, key=lambda at: (_merit(rows[at], hints), at > 0 and lines[at] > lines[at - 1] + 1))
        return top, True, top + 1 + _is_units(rows[top + 1 :], figures, hints)
    top = full[0]
    if header is None:
        header = _is_header(rows[top], rows[top + 1 :], figures)
    while (
        not header and top and (_fits(rows[top - 1], figures) or any(map(hints.marks_record, rows[top - 1])))
    ):
        top -= 1
    return top, header, top + header


def _merit(row: Row, hints: Hints) -> int:
    """Rate a row as a header: units and names of groups have gaps and repeats, and data has numbers."""
    return len({cell for cell in row if is_word(cell) and not hints.marks_record(cell)}) + (not row[0])


def _figure_columns(rows: list[Row]) -> list[int]:
    """Return the columns that hold mostly numbers or dates."""
    columns = ([cell for cell in column if cell not in MISSING] for column in zip(*rows[-20:], strict=True))
    return [at for at, cells in enumerate(columns) if 2 * sum(map(_is_figure, cells)) > len(cells)]


def _is_figure(cell: str) -> bool:
    return _FIGURE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Whether a cell is filled, and is no number or date."""
    return cell not in MISSING and not _is_figure(cell)


def _is_wordy(row: Row, figures: list[int]) -> bool:
    """Whether a row has words where the data has numbers."""
    words = sum(is_word(row[at]) for at in figures)
    return words > 0 and words >= sum(_is_figure(row[at]) for at in figures)


def _fits(row: Row, figures: list[int]) -> bool:
    return any(_is_figure(row[at]) for at in figures) and not any(is_word(row[at]) for at in figures)


def _is_units(rows: list[Row], figures: list[int], hints: Hints) -> bool:
    """Whether the first of the rows below a header holds units, and nothing that a record would."""
    if len(rows) < 2 or any(_is_figure(cell) or hints.marks_record(cell) for cell in rows[0]):
        return False
    words = [rows[0][at] for at in figures if is_word(rows[0][at])]
    is_new = not any(cell and cell in column for cell, *column in zip(*rows, strict=True))
    return is_new and len(words) >= 2 and any(map(_UNIT.fullmatch, words))


def _is_header(row: Row, below: list[Row], figures: list[int]) -> bool:
    """Whether a row names the columns although its cells are of the same types as theirs."""
    if not below:
        return not figures
    if _counts_up(row) and not any(map(_counts_up, below[:5])):
        return True
    repeating = [
        cell in column
        for at, (cell, *column) in enumerate(zip(row, *below, strict=True))
        if at not in figures and cell and len(set(column)) <= len(column) / (10 if figures else 2)
    ]
    if figures:
        return bool(repeating) and not any(repeating)
    return not repeating or 2 * sum(repeating) < len(repeating)


def _counts_up(row: Row) -> bool:
    """Whether a row's numbers are 0, 1, 2... or a run of years, as the names of columns can be."""
    if not all(cell.isdecimal() and len(cell) < 10 for cell in row if _is_figure(cell)):
        return False
    numbers = [int(cell) for cell in row if _is_figure(cell)]
    steps = {after - before for before, after in pairwise(numbers)}
    return len(numbers) > 2 and len(steps) == 1 and (steps == {1} or (numbers[0] > 100 and min(steps) > 0))


def count_foot(rows: list[Row], lines: NDArray[np.int64], hints: Hints) -> int:
    """Return how many of the last rows are notes or totals."""
    foot, figures = 0, _figure_columns(rows[: max(len(rows) - FOOT_ROWS, len(rows) // 2 + 1)])
    for at in range(len(rows) - 1, max(len(rows) - FOOT_ROWS, 1) - 1, -1):
        row, cells = rows[at], [cell for cell in rows[at] if cell]
        above = [other[row.index(cells[0])] for other in rows[:at]]
        usual = max(sum(map(bool, other)) for other in rows[:at])
        is_sparse = is_word(cells[0]) and usual > 1 and len(cells) <= max(1, usual / 3)
        is_note = is_sparse and (cells[0].endswith(":") or not _fits(row, figures))
        is_total = bool(_TOTAL.fullmatch(cells[0])) and at > 1 and not any(map(is_word, cells[1:]))
        if cells[0] in above or hints.marks_record(cells[0]) or not (is_note or is_total):
            break
        unlike_column = len(cells[0]) > 2 * np.median([len(cell) for cell in above]) + 8
        is_remark = cells[0][0] in "#`*(" or ": " in cells[0] or _figure_columns([[cell] for cell in above])
        is_apart = unlike_column or is_remark or lines[at] > lines[at - 1] + 1
        if is_apart or (is_total and _sums_up(row, rows[:at], figures)):
            foot = len(rows) - at
    return foot


def _sums_up(row: Row, above: list[Row], figures: list[int]) -> bool:
    """Whether a row named as a total is one: it lacks a label that all records have, or holds their sums."""
    columns = list(zip(*above, row, strict=True))
    if any(not row[at] and all(cells[:-1]) for at, cells in enumerate(columns) if at not in figures):
        return True
    numbers = np.array([parse_numbers(pl.Series(columns[at])).under(EITHER) for at in figures if row[at]])
    # Of a long table only the last rows are at hand, so their sum is no more than a lower bound.
    sums = np.nansum(numbers[:, :-1], axis=1) if len(numbers) else np.empty(0)
    return 0 < len(sums) <= 2 * int(np.sum((numbers[:, -1] >= 0.99 * sums) & (sums > 0)))


def table_columns(titles: Row, rows: list[Row]) -> list[int]:
    """Return the columns of the grid that are part of the table, leaving out its empty margins."""
    named = [at for at, title in enumerate(titles) if title]
    counts = [sum(map(bool, column)) for column in zip(*rows, strict=True)]
    if not named:
        return list(range(max((at + 1 for at, cells in enumerate(counts) if cells), default=0)))
    first = min(named[0], next((at for at, cells in enumerate(counts) if cells), named[0]))
    return list(range(first, named[-1] + 1))
