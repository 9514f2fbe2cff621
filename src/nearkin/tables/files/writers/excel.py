"""Write a workbook with no formulas or links. A value that Excel's types cannot hold is written as text."""

import io
import math
import re
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
from xlsxwriter import Workbook

from nearkin.tables.files.writers.text import flatten

# Excel shows 12 whole digits as 1.2E+11, and no more than 30 decimals.
_PLAIN_NUMBER = re.compile(r" *-?(?:0|[1-9][0-9]{0,10})(?:\.([0-9]{1,30}))?")
# Excel has no days before 1900, and counts a 29 February in that year.
_FIRST_DAY, _LAST_DAY = date(1900, 3, 1), date(9999, 12, 31)
_SHAPES = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
_CELLS_AT_ONCE = 100_000


def write_excel(frames: Iterable[pl.DataFrame], path: Path, scratch: Path) -> None:
    """Write one sheet, whose rows wait in the folder `scratch`."""
    packed = _Archive()
    book = Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
    sheet = _Sheet(book)
    with sheet.cells.row_data_fh:
        for frame in frames:
            sheet.append(frame)
        book.close()
    path.write_bytes(packed.getbuffer())


class _Archive(io.BytesIO):
    """After an error XlsxWriter leaves its ZIP file open, and that writes more whenever it is collected."""

    def close(self) -> None:
        pass


class _Sheet:
    """A new worksheet, filled from the top."""

    def __init__(self, book: Workbook) -> None:
        self.cells, self._row = book.add_worksheet(), 0
        self._style = cache(lambda shape: book.add_format({"num_format": shape}))
        self.cells.add_write_handler(str, self._write_text)
        self.cells.add_write_handler(float, _write_float)
        self.cells.freeze_panes(1, 0)

    def append(self, frame: pl.DataFrame) -> None:
        if self._row + len(frame) >= self.cells.xls_rowmax or frame.width > self.cells.xls_colmax:
            raise ValueError("An Excel sheet holds 1,048,576 rows of 16,384 columns; write .csv or .parquet.")
        if self._row == 0:
            self._write_header(frame)
        for part in frame.iter_slices(_CELLS_AT_ONCE // frame.width):
            for cells in zip(*map(_values, part), strict=True):
                self._row += 1
                if self.cells.write_row(self._row, 0, cells):
                    raise ValueError(
                        f"Row {self._row} has a cell too long for Excel; write .csv or .parquet."
                    )

    def _write_header(self, frame: pl.DataFrame) -> None:
        for at, (name, dtype) in enumerate(frame.schema.items()):
            width = 19 if dtype == pl.Datetime else min(max(len(name) + 2, 11), 40)
            shape = _SHAPES.get(dtype.base_type())
            self.cells.set_column(at, at, width, shape and self._style(shape))
            self.cells.write_string(0, at, name)

    def _write_text(self, sheet: Any, row: int, column: int, cell: str, *_: Any) -> int:
        """Write a plain number as a number if a float holds its digits. 007 and long ids stay text."""
        plain = _PLAIN_NUMBER.fullmatch(cell)
        if not plain or Decimal(cell) != Decimal(repr(float(cell))):
            return sheet.write_string(row, column, cell)
        decimals = plain[1] or ""
        style = self._style("0." + "0" * len(decimals)) if decimals.endswith("0") else None
        return sheet.write_number(row, column, _Unrounded(cell), style)


class _Unrounded(float):
    """A float that keeps its 17th digit, where XlsxWriter formats 16."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0").upper()


def _write_float(sheet: Any, row: int, column: int, cell: float, *_: Any) -> int:
    if math.isfinite(cell):
        return sheet.write_number(row, column, _Unrounded(cell))
    return sheet.write_string(row, column, "NaN" if math.isnan(cell) else str(cell))


def _values(cells: pl.Series) -> list[Any]:
    """A column as Python's values. Exact numbers go as text, which is tested for the digits it would lose."""
    if cells.dtype.is_integer() or cells.dtype.is_decimal():
        return cells.cast(pl.String).to_list()
    if cells.dtype == pl.Float32:  # widened directly, 1.1 would be 1.100000023841858
        return cells.cast(pl.String).cast(pl.Float64).to_list()
    if cells.dtype.base_type() not in _SHAPES:
        return flatten(cells).to_list()
    fits = _fits_excel(cells)
    moments, texts = pl.select(pl.when(fits).then(cells)).to_series(), cells.dt.to_string()
    return [text if moment is None else moment for moment, text in zip(moments, texts, strict=True)]


def _fits_excel(cells: pl.Series) -> pl.Series:
    """Which dates and times Excel can hold: it has no time zones, and nothing finer than a millisecond."""
    fits = cells.is_not_null() & (getattr(cells.dtype, "time_zone", None) is None)
    if cells.dtype != pl.Time:
        fits &= cells.cast(pl.Date).is_between(_FIRST_DAY, _LAST_DAY)
    if cells.dtype != pl.Date:
        fits &= cells.dt.nanosecond() % 1_000_000 == 0
    return fits
