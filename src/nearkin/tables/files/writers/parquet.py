"""Write Parquet, with numbers for the columns of text that lose no digit by it."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

_WHOLE = r"^-?(0|[1-9][0-9]{0,17})$"
_FLOAT = r"^-?(0|[1-9][0-9]{0,14})(\.(0|[0-9]*[1-9])([eE][-+]?[0-9]{1,2})?)?$"  # 1.0, but not 1.10
_DECIMAL = r"^-?(0|[1-9][0-9]{0,17})\.[0-9]{1,20}$"
_FLOAT_DIGITS, _DECIMAL_DIGITS = 15, 38


def write_parquet(
    frames: Iterable[pl.DataFrame], path: Path, scratch: Path, untyped: Collection[str]
) -> None:
    """Write each batch in the folder `scratch` and then join them, since Polars cannot append to a file."""
    parts = []
    for batch, frame in enumerate(frames):
        parts.append(scratch / f"{batch}.parquet")
        with _system_errors():
            frame.write_parquet(parts[-1], compression="lz4")
    rows = pl.scan_parquet(parts, glob=False)
    texts = [name for name, dtype in rows.collect_schema().items() if name in untyped and dtype == pl.String]
    with _system_errors():
        rows.with_columns(_as_numbers(parts, texts)).sink_parquet(path)


@contextmanager
def _system_errors() -> Iterator[None]:
    """Raise OSError for a failure of the disk, which Polars gives only in the text of its message."""
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        if cause := re.search(r"([^:]+) \(os error (\d+)\)", str(error)):
            raise OSError(int(cause[2]), cause[1].strip()) from None
        raise


def _as_numbers(parts: list[Path], names: list[str]) -> list[pl.Expr]:
    """Casts of those text columns that lose nothing by them, as 007, 1.10 and long ids would as floats."""
    if not names:
        return []
    surveys = pl.concat(_survey(pl.read_parquet(part, columns=names, glob=False)[names]) for part in parts)
    columns = surveys.group_by("at").agg(pl.exclude("most_places").min(), pl.max("most_places"))
    dtypes = {names[column.pop("at")]: _number_type(**column) for column in columns.to_dicts()}
    return [
        pl.col(name).str.strip_chars().replace("", None).cast(dtype)
        for name, dtype in dtypes.items()
        if dtype
    ]


def _survey(texts: pl.DataFrame) -> pl.DataFrame:
    """The position `at` of each column that is not blank, and the arguments of `_number_type` for it."""
    cells = pl.col("cell")
    long = pl.when(cells.str.len_bytes() > _FLOAT_DIGITS).then(cells)
    is_rounded = (_digits(long) != _digits(long.cast(pl.Float64, strict=False).cast(pl.String))).fill_null(
        False
    )
    return (
        pl.concat(texts.get_columns())  # one long column, since Polars plans each column's work slowly
        .str.strip_chars()
        .to_frame("cell")
        .with_columns(at=pl.int_range(pl.len()) // len(texts))
        .filter(cells != "")
        .with_columns(
            whole=cells.str.contains(_WHOLE),
            floats=cells.str.contains(_FLOAT) & ~is_rounded,
            decimals=cells.str.contains(_DECIMAL),
            places=cells.str.len_bytes() - cells.str.find(".", literal=True) - 1,
        )
        .group_by("at")
        .agg(pl.all("whole", "floats", "decimals"), places=pl.min("places"), most_places=pl.max("places"))
    )


def _digits(cells: pl.Expr) -> pl.Expr:
    return cells.str.replace_all(r"[eE].*|[-.]", "").str.strip_chars("0")


def _number_type(whole: bool, floats: bool, decimals: bool, places: int, most_places: int) -> Any:
    """The plainest type that holds every cell, or None if only text does."""
    if whole:
        return pl.Int64
    if floats:
        return pl.Float64
    return pl.Decimal(_DECIMAL_DIGITS, places) if decimals and places == most_places else None
