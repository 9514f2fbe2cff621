"""Write CSV and TSV, with text that stays text in a spreadsheet."""

from collections.abc import Iterable
from typing import BinaryIO

import polars as pl

from nearkin.tables.cells.labels import is_plain
from nearkin.tables.table import distinct_names

_FORMULA = r"^\s*[-+=@＝＠]"
_HARMLESS = r"^\s*([-+][$€£]?[\d., ]*([eE][-+]?\d+)? ?[%€]?|[-+/=@]+|[-+](?i:inf|infinity))\s*$"


def write_text(frames: Iterable[pl.DataFrame], file: BinaryIO, separator: str) -> None:
    """Write the batches under one header, in UTF-8."""
    for batch, frame in enumerate(frames):
        names = distinct_names(_defuse(pl.Series(frame.columns)))
        safe = pl.DataFrame(dict(zip(names, (_defuse(flatten(column)) for column in frame), strict=True)))
        file.write(safe.write_csv(include_header=batch == 0, separator=separator).encode())
        file.flush()  # A pipe's reader gets each batch as it comes.


def _defuse(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run; signs and numbers are left alone."""
    if cells.dtype != pl.String:
        return cells
    suspects = cells.str.contains(_FORMULA).arg_true()
    formulas = suspects.filter(~cells.gather(suspects).str.contains(_HARMLESS))
    return cells.clone().scatter(formulas, "'" + cells.gather(formulas)) if len(formulas) else cells


def flatten(cells: pl.Series) -> pl.Series:
    """Return as text a column whose type only Parquet can hold."""
    if not is_plain(cells) or cells.dtype == pl.Duration:
        return pl.Series(
            cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String
        )
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells
