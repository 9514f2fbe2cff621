"""Read one sheet of a workbook."""

import logging
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import fastexcel
import numpy as np
import polars as pl

from nearkin.tables.files.grids import Grid, cut_tables
from nearkin.tables.files.layout import Hints
from nearkin.tables.limits import check_sheets
from nearkin.tables.table import Table
from nearkin.tables.wording import listing, quote

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # it remarks on every empty column


def read_sheet(path: Path, blank: Table, sheet: str | int | None, hints: Hints) -> Table:
    """Return the table on a sheet of a workbook."""
    try:
        book = fastexcel.read_excel(str(path))
        check_sheets(str(path), blank.name)
        texts = _choose_sheet(book, sheet, blank.name)
        if sheet is None and len(book.sheet_names) > 1:
            note = f"Read the sheet {quote(texts.name)}; --sheet chooses from {listing(book.sheet_names)}."
            blank = replace(blank, assumed=(note,))
        cells = texts.to_polars()
        cells.columns = [str(at) for at in range(cells.width)]
        grid = Grid(cells, np.arange(len(cells)) + 1, np.full(len(cells), cells.width))
        (table,) = cut_tables(iter([grid]), blank, hints)
        return _with_types(table, cells, book, texts.name) if len(table) else table
    except (fastexcel.FastExcelError, BadZipFile, zlib.error, ParseError) as error:
        raise ValueError(f"Cannot read {blank.name} as a workbook: {str(error).splitlines()[0]}") from None


def _choose_sheet(book: fastexcel.ExcelReader, sheet: str | int | None, file: str) -> fastexcel.ExcelSheet:
    """Load as text the sheet asked for, or else the first that holds a table and not just a few notes."""

    def load(name: str) -> fastexcel.ExcelSheet:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")

    if not book.sheet_names:
        raise ValueError(f"{file} has no sheets.")
    if sheet is not None:
        names = {str(at): name for at, name in enumerate(book.sheet_names, 1)}
        names |= {name.strip().casefold(): name for name in book.sheet_names}
        if (name := names.get(str(sheet).strip().casefold())) is None:
            raise ValueError(f"There is no sheet {quote(sheet)} in {file}, only {listing(book.sheet_names)}.")
        return load(name)
    passed = []
    for loaded in map(load, book.sheet_names):
        if loaded.visible == "visible" and loaded.width > 1 and loaded.width * loaded.height >= 50:
            return loaded
        passed.append(loaded)
    return max(passed, key=lambda loaded: (loaded.visible == "visible", loaded.width, loaded.height))


def _with_types(table: Table, texts: pl.DataFrame, book: fastexcel.ExcelReader, sheet: str) -> Table:
    """Load the data rows again with their types, since a number loaded as text is rounded."""
    first, last = int(table.lines[0]), int(table.lines[-1])

    @cache
    def load(dtype: Literal["float"] | None) -> pl.DataFrame:
        loaded = book.load_sheet(
            sheet,
            header_row=None,
            schema_sample_rows=None,
            dtypes=dtype,
            skip_rows=first - 1,
            n_rows=last - first + 1,
        )
        return loaded.to_polars()[table.lines - first]

    def restore(at: int, text: pl.Series) -> pl.Series:
        typed = load(None).to_series(at)
        if typed.dtype not in (pl.String, pl.Null) and typed.null_count() <= text.null_count():
            return _narrow(typed).alias(text.name)
        rounded = text.cast(pl.Float64, strict=False)
        if not rounded.count():
            return text
        exact = load("float").to_series(at)  # numbers among words
        return text.zip_with((exact == rounded).fill_null(True), exact.cast(pl.String))

    texts = texts[table.lines - 1]
    margin = next(at for at, text in enumerate(texts) if text.equals(table.frame.to_series(0)))
    return replace(
        table, frame=pl.DataFrame([restore(at, text) for at, text in enumerate(table.frame, margin)])
    )


def _narrow(cells: pl.Series) -> pl.Series:
    """Undo the workbook's storing of whole numbers as floats, and of dates as times at midnight."""
    if cells.dtype.is_float() and ((cells == cells.round()) & (cells.abs() < 2**53)).all():
        return cells.cast(pl.Int64)
    if cells.dtype == pl.Datetime and (cells == cells.dt.truncate("1d")).all():
        return cells.dt.date()
    return cells
