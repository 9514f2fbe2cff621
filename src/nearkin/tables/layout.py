"""Find the table in a grid of cells: its header, and the titles, units, totals and notes around it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.labels import MISSING
from nearkin.tables.table import Table, distinct_names
from nearkin.tables.wording import count, quote

HEAD_ROWS = 200  # rows that show how a file is laid out
FOOT_ROWS = 30  # the most rows of notes below a table

_FIGURE = re.compile(r"[-+−(]?[$€£¥]?\.?\d[\d.,:/ \xa0T+-]*([eE][-+]?\d+)?[%)Z€]?")  # a number or a date
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean|合计|总计|合計|итого):?", re.I)

Row = Sequence[str]


class Grid(NamedTuple):
    """Consecutive rows of a file, as strings in columns named "0", "1" and so on, and their lines."""

    cells: pl.DataFrame
    lines: NDArray[np.int64]

    def rows(self, part: slice) -> list[Row]:
        """Return some rows as trimmed strings."""
        columns = [column[part].to_list() for column in self.cells]
        return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]

    def take(self, rows: slice | NDArray[np.intp]) -> "Grid":
        """Return some rows."""
        return Grid(self.cells[rows], self.lines[rows])


def cut_tables(grids: Iterator[Grid], blank: Table, header: bool | None) -> Iterator[Table]:
    """Yield the data rows of a file's grids, as tables that are otherwise like `blank`."""
    filled = (grid for grid in map(_without_blank_rows, grids) if len(grid.lines))
    if (grid := next(filled, None)) is None:
        raise ValueError(f"{blank.name} is empty.")
    head = grid.rows(slice(HEAD_ROWS))
    top, has_header, body = _find_top(head, grid.lines, header)
    titles = head[top] if has_header else [""] * grid.cells.width
    notes = [_skipped(head[:top], "above the table", blank)] if top else []
    if body > top + 1:
        notes.append(_skipped(head[top + 1 : body], "of units below the header", blank))
    if not has_header and header is None:
        notes.append(f"{blank.name} has no header, so its columns go by position (--header if it has one).")
    blank = replace(blank, has_header=has_header, notes=(*blank.notes, *notes))

    grid = grid.take(slice(body, None))
    kept = _table_columns(titles, head[body:])
    for following in filled:  # the last rows wait for the next grid, as they may be notes
        yield _table(grid.take(slice(-FOOT_ROWS)), titles, kept, blank)
        waiting = grid.take(slice(-FOOT_ROWS, None))
        cells = pl.concat([waiting.cells, following.cells], how="diagonal")
        grid, blank = Grid(cells, np.concatenate([waiting.lines, following.lines])), replace(blank, notes=())
    if foot := _count_foot(grid.rows(slice(-HEAD_ROWS, None)), grid.lines[-HEAD_ROWS:]):
        note = _skipped(grid.rows(slice(-foot, None)), "below the table", blank)
        grid, blank = grid.take(slice(-foot)), replace(blank, notes=(*blank.notes, note))
    yield _table(grid, titles, kept, blank)


def _without_blank_rows(grid: Grid) -> Grid:
    blank = np.arange(len(grid.lines))
    for column in grid.cells:
        blank = blank[~_is_filled(column.gather(blank))]
        if not len(blank):
            return grid
    return grid.take(np.delete(np.arange(len(grid.lines)), blank))


def _is_filled(cells: pl.Series) -> NDArray[np.bool_]:
    return (cells.str.strip_chars().fill_null("") != "").to_numpy()


def _find_top(rows: list[Row], lines: NDArray[np.int64], header: bool | None) -> tuple[int, bool, int]:
    """Return the table's first row, whether that is a header, and its first row of data."""
    sizes = [sum(map(bool, row)) for row in rows]
    usual = sorted(sizes)[len(sizes) * 3 // 4]
    # An index column often has no name, which must not make its header look like a title.
    full = [at for at, row in enumerate(rows) if sizes[at] + (not row[0]) >= 0.75 * usual]
    figures = _figure_columns([rows[at] for at in full[len(full) // 2 :]])
    first_data = next((at for at in full if not _is_wordy(rows[at], figures)), len(rows))
    wordy = [at for at in range(first_data) if _is_wordy(rows[at], figures) and 2 * sizes[at] >= usual]

    if wordy and header is not False:
        # Rows of units or of group names have gaps and repeats; a title has a blank line after it.
        top = max(wordy, key=lambda at: (len(set(rows[at]) - {""}), at > 0 and lines[at] > lines[at - 1] + 1))
        return top, True, top + 1 + _is_units(rows[top + 1 :], figures)
    top = full[0]
    if header is None:
        header = _is_header(rows[top], rows[top + 1 :], figures)
    while not header and top and _fits(rows[top - 1], figures):
        top -= 1
    return top, header, top + header


def _figure_columns(rows: list[Row]) -> list[int]:
    """Return the columns that hold mostly numbers or dates."""
    columns = ([cell for cell in column if cell not in MISSING] for column in zip(*rows[-20:], strict=True))
    return [at for at, cells in enumerate(columns) if 2 * sum(map(_is_figure, cells)) > len(cells)]


def _is_figure(cell: str) -> bool:
    return _FIGURE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return cell not in MISSING and not _is_figure(cell)


def _is_wordy(row: Row, figures: list[int]) -> bool:
    """Whether a row has words where the data has numbers."""
    words = sum(_is_word(row[at]) for at in figures)
    return words > 0 and words >= sum(_is_figure(row[at]) for at in figures)


def _fits(row: Row, figures: list[int]) -> bool:
    return any(_is_figure(row[at]) for at in figures) and not any(_is_word(row[at]) for at in figures)


def _is_units(rows: list[Row], figures: list[int]) -> bool:
    """Whether the first of the rows below a header holds units."""
    if len(rows) < 2 or any(map(_is_figure, rows[0])):
        return False
    is_new = not any(cell and cell in column for cell, *column in zip(*rows, strict=True))
    return is_new and sum(_is_word(rows[0][at]) for at in figures) >= 2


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


def _count_foot(rows: list[Row], lines: NDArray[np.int64]) -> int:
    """Return how many of the last rows are notes or totals."""
    foot = 0
    for at in range(len(rows) - 1, max(len(rows) - FOOT_ROWS, 1) - 1, -1):
        cells = [cell for cell in rows[at] if cell]
        above = [row[rows[at].index(cells[0])] for row in rows[:at]]
        usual = max(sum(map(bool, row)) for row in rows[:at])
        is_sparse = _is_word(cells[0]) and usual > 1 and len(cells) <= max(1, usual / 3)
        is_total = _TOTAL.fullmatch(cells[0]) and len(rows) > 5 and not any(map(_is_word, cells[1:]))
        if cells[0] in above or not (is_sparse or is_total):
            break
        unlike_column = len(cells[0]) > 2 * np.median([len(cell) for cell in above]) + 8
        is_remark = cells[0][0] in "#`*(" or ": " in cells[0] or _figure_columns([[cell] for cell in above])
        if is_total or unlike_column or is_remark or lines[at] > lines[at - 1] + 1:
            foot = len(rows) - at
    return foot


def _table_columns(titles: Row, rows: list[Row]) -> list[int]:
    """Return the columns of the grid that are part of the table, leaving out its empty margins."""
    named = [at for at, title in enumerate(titles) if title]
    counts = [sum(map(bool, column)) for column in zip(*rows, strict=True)]
    if not named:
        return list(range(max((at + 1 for at, cells in enumerate(counts) if cells), default=0)))
    first = min(named[0], next((at for at, cells in enumerate(counts) if cells), named[0]))
    return list(range(first, named[-1] + 1))


def _table(grid: Grid, titles: Row, kept: list[int], blank: Table) -> Table:
    """Name the columns of some data rows, which must have no cell outside them."""
    for at in set(range(grid.cells.width)).difference(kept):
        if (outside := _is_filled(column := grid.cells.to_series(at))).any():
            row = int(outside.argmax())
            raise ValueError(
                f"There are more cells than columns on {replace(blank, lines=grid.lines).place(row)}: "
                f"{quote(column[row])} is under no name. Name its column, or put quotes around a cell "
                "that holds the separator."
            )
    if blank.has_header:  # files that were joined end to end repeat the header
        repeats = np.arange(len(grid.lines))
        for at in reversed(kept):
            if len(repeats):
                cells = grid.cells.to_series(at).gather(repeats).fill_null("").str.strip_chars()
                repeats = repeats[(cells == titles[at]).to_numpy()]
        if len(repeats) and any(_is_word(title) for title in titles) and len(kept) > 1:
            grid = grid.take(np.delete(np.arange(len(grid.lines)), repeats))
    names = distinct_names(titles[at] for at in kept)
    frame = pl.DataFrame([grid.cells.to_series(at).alias(name) for at, name in zip(kept, names, strict=True)])
    return replace(blank, frame=frame, lines=grid.lines)


def _skipped(rows: list[Row], where: str, table: Table) -> str:
    text = " ".join(cell for cell in rows[0] if cell)
    return f"Skipped {count(len(rows), 'line' if table.is_text else 'row')} {where}: {quote(text)}."
