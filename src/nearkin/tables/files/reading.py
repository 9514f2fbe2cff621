"""Read any source of rows as a `Table`, whole or in batches."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.tables.cells.missing import named_codes
from nearkin.tables.files.folders import is_several, joined_batches
from nearkin.tables.files.formats import read_file
from nearkin.tables.files.frames import as_table
from nearkin.tables.files.layout import Hints
from nearkin.tables.forks import require_threads
from nearkin.tables.table import Table
from nearkin.tables.wording import count

READ_OPTIONS = ("sheet", "encoding", "header", "decimal", "day_first", "missing")
_SUFFIX_BY_START = {
    b"PAR1": ".parquet",
    b"PK\x03\x04": ".xlsx",
    b"[{": ".json",
    b"[\n": ".json",
    b"{": ".jsonl",
}


def read(source: Any, **options: Any) -> Table:
    """Read a whole table. The arguments are those of `read_batches`."""
    batches = list(read_batches(source, **options))
    if len(batches) == 1:
        return batches[0]
    return replace(
        batches[-1],
        frame=pl.concat([batch.frame for batch in batches]),
        lines=np.concatenate([batch.lines for batch in batches]),
        assumed=tuple(note for batch in batches for note in batch.assumed),
        skipped=tuple(note for batch in batches for note in batch.skipped),
    )


def find_row(batches: Iterable[Table], row: int) -> Table:
    """Return one row of data, counted from 1, with the notes on the lines before it."""
    passed, skipped = 0, list[str]()
    for batch in batches:
        skipped += batch.skipped
        if passed < row <= passed + len(batch):
            return replace(batch.take([row - passed - 1]), skipped=tuple(skipped))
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
    missing: Any = None,
    labels: frozenset[str] = frozenset(),
) -> Iterator[Table]:
    """Yield a table in one or more batches of rows, holding little of a text or Parquet file at a time.

    Parameters
    ----------
    source : path, pandas or Polars frame, dict of columns, list of rows, 2-D array or Table
        A file is Excel, Parquet, JSON or ARFF if its name says so, and otherwise delimited text. A folder
        or a glob stands for several files, and "-" for the standard input.
    sheet : str or int, optional
        The sheet of a workbook, by name or by position from 1. By default the first that holds a table.
    encoding : str, optional
        The encoding of a text file, if not UTF-8.
    header : bool, optional
        Whether the first row names the columns. By default its cells decide.
    decimal : {".", ","}, optional
        The decimal mark. By default the cells show it.
    day_first : bool, optional
        Whether 01/02/2024 is in February. By default the cells show it.
    missing : code, list of codes, dict of them by column, or False, optional
        What stands for a missing cell, such as -999; False if nothing does. By default the cells show it.
    labels : frozenset of str, optional
        Labels in lower case that mark a line as a record, so that it is not skipped as a title or a total.

    Raises
    ------
    ValueError
        If the source cannot be read as a table. The message names the cause.
    OSError
        If the file cannot be opened.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}.")
    given = {
        "decimal": decimal,
        "day_first": day_first,
        "missing": None if missing is None else named_codes(missing),
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not isinstance(source, str | os.PathLike):
        table = source if isinstance(source, Table) else as_table(source)
        yield replace(table, **options) if options else table
        return
    require_threads("read a file")
    read_one = partial(read_file, sheet=sheet, encoding=encoding, hints=Hints(header, labels))
    with rereadable(source) as path:
        for batch in joined_batches(path, read_one) if is_several(path) else read_one(path):
            yield replace(batch, **options)


@contextmanager
def rereadable(source: Any) -> Iterator[Any]:
    """Yield a source as it is, but a temporary copy of a pipe or the standard input, which flow only once."""
    if not isinstance(source, str | os.PathLike):
        yield source
        return
    path, is_standard = Path(source).expanduser(), str(source) == "-"
    if not is_standard and not (path.is_fifo() or path.is_char_device()):
        yield path
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext(sys.stdin.buffer) if is_standard else path.open("rb") as pipe,
    ):
        start = pipe.read(4)
        suffix = next((suffix for magic, suffix in _SUFFIX_BY_START.items() if start.startswith(magic)), "")
        copy = Path(folder, path.name if path.suffix else f"stdin{suffix}")
        with copy.open("wb") as file:
            file.write(start)
            shutil.copyfileobj(pipe, file)
        yield copy
