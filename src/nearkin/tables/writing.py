"""Write files whole or not at all, never over an input, and with text that stays text in a spreadsheet."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from nearkin.tables.formats import PARQUET_SUFFIXES
from nearkin.tables.labels import is_plain
from nearkin.tables.table import distinct_names

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}

_FORMULA = r"^\s*[-+=@＝＠]"
_HARMLESS = r"^\s*([-+][$€£]?[\d., ]*([eE][-+]?\d+)? ?[%€]?|[-+/=@]+|[-+](?i:inf|infinity))\s*$"
_PLAIN_NUMBER = re.compile(r" *-?(0|[1-9][0-9]{0,10})(\.[0-9]+)?")  # Excel shows 12 digits as 1.2E+11
_NUMBERS = [
    (pl.Float64, r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+([eE][-+]?[0-9]{1,2})?)?$"),
    (pl.Int64, r"^-?(0|[1-9][0-9]{0,17})$"),
]

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Return the file that `path` stands for, or raise ValueError if it is an input or cannot be made."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"{path} is a folder; name a file to write.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {target.parent}.")
    for source in (Path(source).expanduser() for source in inputs if source is not None):
        if target.exists() and source.exists() and target.samefile(source):
            raise ValueError(f"Will not write over {path}, which is an input. Choose another name.")
    return target


@contextmanager
def atomic_write(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary path of the same name, which takes the place of `path` if the block succeeds.

    Raises
    ------
    ValueError
        If `path` is one of `inputs`, under any name.
    """
    target = check_output(path, inputs)
    if target.exists() and not target.is_file():  # a pipe or a device is written to, not replaced
        yield target
        return
    name, target = target.name, target.resolve()
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".nearkin-", dir=target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    with scratch as folder:
        draft = Path(folder, name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def write(
    frames: Iterable[pl.DataFrame],
    path: PathLike | None,
    inputs: Iterable[PathLike | None] = (),
    untyped: Collection[str] = (),
) -> None:
    """Write batches of rows as CSV, TSV, Excel or Parquet, as the name of `path` says.

    Parameters
    ----------
    frames : iterable of polars.DataFrame
        One or more frames with the same columns. One is held at a time.
    path : path or None
        None writes CSV to the standard output.
    inputs : paths, optional
        Files that must not be replaced.
    untyped : names, optional
        Columns that came from a text file. In Parquet, those that hold only plain numbers become numeric.
    """
    if path is None:
        _write_text(frames, sys.stdout.buffer, ",")
        return
    suffix = Path(path).suffix.lower()
    if suffix not in (*SEPARATORS, *PARQUET_SUFFIXES, ".xlsx"):
        raise ValueError(f"Cannot write a {suffix} file; end the name in .csv, .tsv, .xlsx or .parquet.")
    with atomic_write(path, inputs) as draft:
        if suffix == ".xlsx":
            _write_excel(frames, draft)
        elif suffix in PARQUET_SUFFIXES:
            _write_parquet(frames, draft, untyped)
        else:
            with draft.open("wb") as file:
                _write_text(frames, file, SEPARATORS[suffix])


def _write_text(frames: Iterable[pl.DataFrame], file: BinaryIO, separator: str) -> None:
    for batch, frame in enumerate(frames):
        names = distinct_names(_defuse(pl.Series(frame.columns)))
        safe = pl.DataFrame(dict(zip(names, (_defuse(_flatten(column)) for column in frame), strict=True)))
        file.write(safe.write_csv(include_header=batch == 0, separator=separator).encode())
    file.flush()


def _defuse(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run; signs and numbers are left alone."""
    if cells.dtype != pl.String:
        return cells
    suspects = cells.str.contains(_FORMULA).arg_true()
    formulas = suspects.filter(~cells.gather(suspects).str.contains(_HARMLESS))
    return cells.clone().scatter(formulas, "'" + cells.gather(formulas)) if len(formulas) else cells


def _flatten(cells: pl.Series) -> pl.Series:
    """Return as text a column whose type only Parquet can hold."""
    if not is_plain(cells) or cells.dtype == pl.Duration:
        return pl.Series(
            cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String
        )
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path, untyped: Collection[str]) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # Polars cannot append to a file
        parts = []
        for batch, frame in enumerate(frames):
            parts.append(Path(folder, f"{batch}.parquet"))
            frame.write_parquet(parts[-1], compression="lz4")
        rows = pl.scan_parquet(parts, glob=False)
        rows.with_columns(_as_numbers(rows, untyped)).sink_parquet(path)


def _as_numbers(rows: pl.LazyFrame, names: Collection[str]) -> list[pl.Expr]:
    """Casts of those text columns that lose nothing by them, as 007 and long ids would."""
    texts = [name for name, dtype in rows.collect_schema().items() if name in names and dtype == pl.String]
    cells = pl.col(texts).str.strip_chars().replace("", None)
    casts: dict[str, Any] = {}
    for dtype, pattern in _NUMBERS if texts else ():
        fits = rows.select(cells.str.contains(pattern).all() & cells.is_not_null().any()).collect(
            engine="streaming"
        )
        casts |= {column.name: dtype for column in fits if column.item()}
    return [pl.col(name).str.strip_chars().cast(dtype, strict=False) for name, dtype in casts.items()]


def _write_excel(frames: Iterable[pl.DataFrame], path: Path) -> None:
    import xlsxwriter  # slow to import

    options = {
        "constant_memory": True,
        "tmpdir": path.parent,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
    }
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, _write_text_cell)
        sheet.add_write_handler(int, _write_integer_cell)
        sheet.freeze_panes(1, 0)
        shapes = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        styles = {dtype: book.add_format({"num_format": shape}) for dtype, shape in shapes.items()}
        row = 0
        for frame in frames:
            if row + len(frame) >= sheet.xls_rowmax or frame.width > sheet.xls_colmax:
                raise ValueError(
                    "An Excel sheet holds 1,048,576 rows of 16,384 columns; write .csv or .parquet."
                )
            if row == 0:
                for at, (name, dtype) in enumerate(frame.schema.items()):
                    width = 19 if dtype == pl.Datetime else min(max(len(name) + 2, 11), 40)
                    sheet.set_column(at, at, width, styles.get(dtype.base_type()))
                    sheet.write_string(0, at, name)
            for cells in pl.DataFrame([_flatten(column) for column in frame]).iter_rows():
                row += 1
                if sheet.write_row(row, 0, cells):
                    raise ValueError(f"Row {row} has a cell too long for Excel; write .csv or .parquet.")


def _write_text_cell(sheet: Any, row: int, column: int, cell: str, *style: Any) -> int:
    """Write a plain number as a number, and the rest as text, 007 and long ids included."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return sheet.write_number(row, column, float(cell))
    return sheet.write_string(row, column, cell)


def _write_integer_cell(sheet: Any, row: int, column: int, cell: int, *style: Any) -> int:
    return _write_text_cell(sheet, row, column, str(cell))
