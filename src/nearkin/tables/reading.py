"""Read any source of rows as a `Table`, whole or in batches."""

import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.tables.delimited import read_grids
from nearkin.tables.frames import as_table
from nearkin.tables.grids import cut_tables
from nearkin.tables.limits import check_width
from nearkin.tables.numbers import find_decimal_marks
from nearkin.tables.table import Table
from nearkin.tables.wording import count

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
OTHER_SUFFIXES = (".json", ".jsonl", ".geojson", ".xml", ".html", ".pdf", ".zip", ".nearkin")
BATCH_CELLS = 4_000_000
READ_OPTIONS = ("sheet", "encoding", "header", "decimal", "day_first")


def read(source: Any, **options: Any) -> Table:
    """Read a whole table. The arguments are those of `read_batches`."""
    return join_batches(list(read_batches(source, **options)))


def join_batches(batches: list[Table]) -> Table:
    """Return consecutive batches as one table."""
    if len(batches) == 1:
        return batches[0]
    return replace(
        batches[0],
        frame=pl.concat([batch.frame for batch in batches]),
        lines=np.concatenate([batch.lines for batch in batches]),
        notes=tuple(note for batch in batches for note in batch.notes),
    )


def read_row(source: Any, row: int, **options: Any) -> Table:
    """Read one row of data, counted from 1, and no further. The other arguments are `read_batches`'s."""
    passed = 0
    for batch in read_batches(source, **options):
        if passed < row <= passed + len(batch):
            return batch.take([row - passed - 1])
        passed += len(batch)
    raise ValueError(f"There is no row {row:,}: {batch.name} has {count(passed, 'row')}, counted from 1.")


def read_batches(
    source: Any,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> Iterator[Table]:
    """Yield a table in one or more batches of rows, holding little of a text or Parquet file at a time.

    Parameters
    ----------
    source : path, pandas or Polars frame, dict of columns, list of rows, 2-D array or Table
        A file is Excel or Parquet if its name says so, and otherwise delimited text.
    sheet : str or int, optional
        The sheet of a workbook, by name or by position from 1. By default the first that holds a table.
    encoding : str, optional
        The encoding of a text file, if not UTF-8.
    header : bool, optional
        Whether the first row names the columns. By default its cells decide.
    decimal : {".", ","}, optional
        The decimal mark, for a table that does not show what 1,234 means.
    day_first : bool, optional
        Whether 01/02/2024 is in February, for a table that does not show it.

    Raises
    ------
    ValueError
        If the source cannot be read as a table. The message names the cause.
    OSError
        If the file cannot be opened.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}.")
    for table in _batches(source, sheet, encoding, header):
        decimal = decimal or table.decimal_marks or find_decimal_marks(table.frame)
        order = table.day_first if day_first is None else day_first
        yield replace(table, decimal_marks=decimal, day_first=order)


def _batches(
    source: Any, sheet: str | int | None, encoding: str | None, header: bool | None
) -> Iterator[Table]:
    if isinstance(source, Table):
        yield source
        return
    if not isinstance(source, str | os.PathLike):
        yield as_table(source)
        return

    path = Path(source).expanduser()
    path.stat()  # the same error for a missing file, whatever its format
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not a file.")
    if path.suffix.lower() in OTHER_SUFFIXES:
        raise ValueError(
            f"Cannot read {path.name}: a table is delimited text (such as CSV), Excel or Parquet."
        )
    blank = Table(pl.DataFrame(), np.arange(0), path.name, path)
    if path.suffix.lower() in EXCEL_SUFFIXES:
        from nearkin.tables.excel import read_sheet  # its library is slow to import

        yield read_sheet(blank, sheet, header)
    elif sheet is not None:
        raise ValueError(f"--sheet is for Excel files, and {path.name} is not one.")
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        yield from _parquet_batches(path)
    else:
        try:
            yield from cut_tables(read_grids(path, encoding), replace(blank, is_text=True), header)
        except (EOFError, zlib.error) as error:
            raise ValueError(f"Cannot unpack {path.name}: {error}") from None


def _parquet_batches(path: Path) -> Iterator[Table]:
    try:
        scan = pl.scan_parquet(path.resolve(), glob=False)
        width = len(scan.collect_schema())
        check_width(width, path.name)
        step = max(BATCH_CELLS // max(width, 1), 10_000)
        for start in range(0, max(scan.select(pl.len()).collect().item(), 1), step):
            batch = as_table(scan.slice(start, step))
            yield replace(batch, lines=batch.lines + start, name=path.name, path=path)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"Cannot read {path.name} as Parquet: {str(error).splitlines()[0]}") from None
