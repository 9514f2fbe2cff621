"""Read cells as labels: which are missing, and which spellings mean the same."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.forks import has_threads, require_threads
from nearkin.tables.table import Table

UNSEEN = -1
"""The code of a label that training did not have."""
UNSEEN_NAME = "(not in training)"

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = {"", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N", *_SHEET_ERRORS}
PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"

_FEW_CELLS = 100  # Python reads so few before Polars has started.
_NUMBER = re.compile(r"[-+]?\d{1,20}([.,]\d{0,20})?(e[-+]\d\d)?")
_DECORATION = re.compile(r"^'(?=[-+=@])|(?<=\w)\.0*$")  # a formula's guard, a full stop, or the .0 of 1.0


def is_plain(cells: pl.Series) -> bool:
    """Whether a column's cells are single values, and not lists, records or bytes."""
    return not (cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object))


def suits_polars(cells: pl.Series) -> bool:
    """Whether to hand a column to Polars' threads, and not to go through it in Python."""
    return len(cells) > _FEW_CELLS and has_threads()


def as_text(cells: pl.Series) -> pl.Series:
    """Return cells as trimmed strings, with null for a missing one."""
    text = _as_strings(cells)
    if not suits_polars(text):
        trimmed = ((cell or "").strip(PADDING) for cell in text.to_list())
        return pl.Series(text.name, [None if cell in MISSING else cell for cell in trimmed], pl.String)
    text = text.str.strip_chars(PADDING)
    return text.set(text.is_in(list(MISSING)).fill_null(False), None)


def spellings(cells: pl.Series) -> tuple[list[str], NDArray[np.int64]]:
    """Return the distinct cells of `as_text`, and each row's position among them: -1 if it is missing."""
    text = as_text(cells)
    if not suits_polars(text):
        positions: dict[str | None, int] = {None: -1}
        rows = [positions.setdefault(cell, len(positions) - 1) for cell in text.to_list()]
        return [cell for cell in positions if cell is not None], np.array(rows, np.int64)
    distinct = text.drop_nulls().unique()
    return distinct.to_list(), text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(
        -1
    ).to_numpy()


def are_among(cells: pl.Series, labels: Sequence[str]) -> NDArray[np.bool_]:
    """Return which cells are one of these labels, in any spelling."""
    return label_codes(cells, labels) >= 0 if labels else np.zeros(len(cells), bool)


def _as_strings(cells: pl.Series) -> pl.Series:
    if not is_plain(cells):
        raise ValueError(f"The column {cells.name!r} holds {cells.dtype}, and not numbers, dates or text.")
    if cells.dtype == pl.Duration:
        require_threads("read durations as labels")
        return cells.dt.to_string("polars")
    return cells.cast(pl.String)


def find_levels(text: pl.Series) -> tuple[str, ...]:
    """Return the distinct labels in order, each in its commonest spelling."""
    counts = text.drop_nulls().alias("label").value_counts().sort("count", "label", descending=[True, False])
    are_codes = (counts["label"].str.len_chars() <= 2).all()
    commonest: dict[str, int] = {}
    levels = []
    for spelling, rows in counts.iter_rows():
        rival = commonest.get(key := _spelling_key(spelling), 0)
        # In short codes case has meaning, as in the genotypes AA and Aa; a rare m among Ms is a slip.
        if not rival or (are_codes and (len(key) == 2 or rows > rival / 10)):
            levels.append(spelling)
            commonest.setdefault(key, rows)
    if all(_NUMBER.fullmatch(level) for level in levels):
        return tuple(sorted(levels, key=lambda level: (Decimal(label_key(level)), level)))
    return tuple(sorted(levels))


def label_codes(cells: pl.Series, levels: Sequence[str]) -> NDArray[np.float64]:
    """Return each cell's position in `levels`: NaN if it is missing, and `UNSEEN` if it is not there."""
    distinct, positions = spellings(cells)
    codes = {level: code for code, level in enumerate(levels)}
    if others := [spelling for spelling in distinct if spelling not in codes]:
        by_key = {label_key(level): code for level, code in codes.items()}
        codes |= {spelling: by_key.get(label_key(spelling), UNSEEN) for spelling in others}
    return np.array([*(codes[spelling] for spelling in distinct), np.nan])[positions]


def label_key(label: str) -> str:
    """Return the key by which a new spelling finds its level. A number's is its value: 007 finds 7."""
    key = _spelling_key(label)
    return f"{Decimal(key.replace(',', '.')).normalize():f}" if _NUMBER.fullmatch(key) else key


def _spelling_key(label: str) -> str:
    """Return what is left of a label without its case, spacing, Unicode form and decoration."""
    return _DECORATION.sub("", " ".join(unicodedata.normalize("NFKC", label).casefold().split()))


def group_codes(table: Table, column: str | int) -> NDArray[np.int64]:
    """Number the distinct values of a column from 0, in sorted order; each empty cell is a group alone."""
    ranks = as_text(table.frame[table.find(column)]).rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    return np.where(ranks > 0, ranks, ranks.max(initial=0) + np.cumsum(ranks == 0)) - 1
