"""Cut a table out of the grid of cells that a text file or a sheet is."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.files import layout
from nearkin.tables.files.layout import HEAD_ROWS, Hints, Row
from nearkin.tables.table import Table, TableWarning, distinct_names
from nearkin.tables.wording import count, quote


class Grid(NamedTuple):
    """Consecutive rows of a file, as strings in columns named "0", "1" and so on."""

    cells: pl.DataFrame
    lines: NDArray[np.int64]
    sizes: NDArray[np.int64]  # the number of cells that each row has in the file, empty ones included
    separator: str = ","

    def rows(self, part: slice) -> list[Row]:
        """Return some rows as trimmed strings."""
        columns = [column[part].to_list() for column in self.cells]
        return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]

    def take(self, rows: slice | NDArray[np.intp]) -> Grid:
        """Return some rows."""
        return Grid(self.cells[rows], self.lines[rows], self.sizes[rows], self.separator)

    def join(self, below: Grid) -> Grid:
        """Return these rows and those below them."""
        cells = pl.concat([self.cells, below.cells], how="diagonal")
        lines, sizes = np.append(self.lines, below.lines), np.append(self.sizes, below.sizes)
        return Grid(cells, lines, sizes, self.separator)


def cut_tables(grids: Iterator[Grid], blank: Table, hints: Hints) -> Iterator[Table]:
    """Yield the data rows of a file's grids, as tables that are otherwise like `blank`."""
    filled = (grid for grid in map(_without_blank_rows, grids) if len(grid.lines))
    if (grid := next(filled, None)) is None:
        raise ValueError(f"{blank.name} is empty.")
    while len(grid.lines) < HEAD_ROWS and (following := next(filled, None)):
        grid = grid.join(following)
    head, sizes = grid.rows(slice(HEAD_ROWS)), grid.sizes[:HEAD_ROWS]
    top, has_header, body = layout.find_top(head, grid.lines, hints)
    titles = head[top] if has_header else [""] * grid.cells.width
    skipped = [_skipped(head[:top], "above the table", blank)] if top else []
    if body > top + 1:
        skipped.append(_skipped(head[top + 1 : body], "of units below the header", blank))
    assumed = list(blank.assumed)
    if not has_header and hints.header is None:
        assumed.append(f"{blank.name} has no header, so its columns go by position (--header if it has one).")
    elif set(sizes[body:]) == {sizes[top] + 1} and any(row[sizes[top]] for row in head[body:]):
        titles = ["", *titles[:-1]]  # R writes its row names so.
        assumed.append(f"The header of {blank.name} is one name short, so its first column has no name.")
    blank = replace(blank, has_header=has_header, assumed=tuple(assumed), skipped=tuple(skipped))

    grid = grid.take(slice(body, None))
    kept = layout.table_columns(titles, head[body:])
    for following in filled:  # The last rows wait for the next grid, as they may be or explain notes.
        yield _table(grid.take(slice(-HEAD_ROWS)), titles, kept, blank)
        grid, blank = (
            grid.take(slice(-HEAD_ROWS, None)).join(following),
            replace(blank, assumed=(), skipped=()),
        )
    if foot := layout.count_foot(grid.rows(slice(-HEAD_ROWS, None)), grid.lines[-HEAD_ROWS:], hints):
        note = _skipped(grid.rows(slice(-foot, None)), "below the table", blank)
        grid, blank = grid.take(slice(-foot)), replace(blank, skipped=(*blank.skipped, note))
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


def _table(grid: Grid, titles: Row, kept: list[int], blank: Table) -> Table:
    """Name the columns of some data rows."""
    if blank.has_header and len(kept) > 1 and any(map(layout.is_word, titles)):
        grid = _without_repeats(grid, titles, kept)
    names = distinct_names(titles[at] for at in kept)
    frame = pl.DataFrame([grid.cells.to_series(at).alias(name) for at, name in zip(kept, names, strict=True)])
    table = replace(blank, frame=frame, lines=grid.lines, separator=grid.separator)
    _check_sizes(grid, kept, table)
    return table


def _without_repeats(grid: Grid, titles: Row, kept: list[int]) -> Grid:
    """Leave out further copies of the header, as files that were joined end to end have."""
    repeats = np.arange(len(grid.lines))
    for at in reversed(kept):
        cells = grid.cells.to_series(at).gather(repeats).fill_null("").str.strip_chars()
        if not len(repeats := repeats[(cells == titles[at]).to_numpy()]):
            return grid
    return grid.take(np.delete(np.arange(len(grid.lines)), repeats))


def _check_sizes(grid: Grid, kept: list[int], table: Table) -> None:
    """Refuse a row with a cell outside the table, and warn of a short one: their cells may have slipped."""
    for at in set(range(grid.cells.width)).difference(kept):
        if (outside := _is_filled(column := grid.cells.to_series(at))).any():
            row = int(outside.argmax())
            raise ValueError(
                f"There are more cells than columns on {table.place(row)}: {quote(column[row])} is under "
                "no name. Name its column, or put quotes around a cell that holds the separator."
            )
    if len(short := np.flatnonzero(grid.sizes <= max(kept, default=0))):
        more = f" and {count(len(short) - 1, 'more line')}" if len(short) > 1 else ""
        problem = f"There are fewer cells than columns on {table.place(short[0])}{more}"
        warnings.warn(f"{problem}; the last columns are read as missing.", TableWarning, stacklevel=2)


def _skipped(rows: list[Row], where: str, table: Table) -> str:
    text = " ".join(cell for cell in rows[0] if cell)
    return f"Skipped {count(len(rows), 'line' if table.is_text else 'row')} {where}: {quote(text)}."
