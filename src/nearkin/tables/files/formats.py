"""Read one file, in the format that its name says."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearkin.tables.files.delimited import read_grids
from nearkin.tables.files.frames import as_table
from nearkin.tables.files.grids import cut_tables
from nearkin.tables.files.layout import Hints
from nearkin.tables.limits import check_width
from nearkin.tables.table import Table

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
OTHER_SUFFIXES = (".geojson", ".xml", ".html", ".pdf", ".zip", ".nearkin")
BATCH_CELLS = 4_000_000

_PANDAS_INDEX = r"^__index_level_\d+__$"


def read_file(path: Path, sheet: str | int | None, encoding: str | None, hints: Hints) -> Iterator[Table]:
    """Yield the table in a file, in one or more batches."""
    path.stat()  # A missing file gets the same error, whatever its format.
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    blank = Table(pl.DataFrame(), np.arange(0), path.name, (path,))
    if suffix in OTHER_SUFFIXES:
        raise ValueError(
            f"Cannot read {path.name}: a table is delimited text (such as CSV), Excel, Parquet, JSON or ARFF."
        )
    if suffix in EXCEL_SUFFIXES:
        from nearkin.tables.files.excel import read_sheet  # Its library is slow to import.

        yield read_sheet(path, blank, sheet, hints)
    elif sheet is not None:
        raise ValueError(f"--sheet is for Excel files, and {path.name} is not one.")
    elif suffix in (*PARQUET_SUFFIXES, *JSON_SUFFIXES, ".arff"):
        name, reader = _TYPED_FORMATS.get(suffix, ("JSON records", _read_json))
        try:
            yield from (replace(batch, name=path.name, paths=(path,)) for batch in reader(path))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, _FormatError) as error:
            raise ValueError(f"Cannot read {path.name} as {name}: {str(error).splitlines()[0]}") from None
    else:
        try:
            yield from cut_tables(read_grids(path, encoding), replace(blank, is_text=True), hints)
        except (EOFError, zlib.error) as error:
            raise ValueError(f"Cannot unpack {path.name}: {error}") from None


class _FormatError(Exception):
    """A library found a file not to be in its format."""


def _read_parquet(path: Path) -> Iterator[Table]:
    scan = pl.scan_parquet(path.resolve(), glob=False).select(pl.exclude(_PANDAS_INDEX))
    width = len(scan.collect_schema())
    check_width(width, path.name)
    step = max(BATCH_CELLS // max(width, 1), 10_000)
    for start in range(0, max(scan.select(pl.len()).collect().item(), 1), step):
        batch = as_table(scan.slice(start, step))
        yield replace(batch, lines=batch.lines + start)


def _read_json(path: Path) -> Iterator[Table]:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    is_lines = ".json" not in map(str.lower, path.suffixes) or content.split(b"\n", 1)[0].strip()[:1] == b"{"
    yield as_table((pl.read_ndjson if is_lines else pl.read_json)(content, infer_schema_length=None))


def _read_arff(path: Path) -> Iterator[Table]:
    from scipy.io import arff

    try:
        with path.open(encoding="utf-8-sig") as file:
            records, attributes = arff.loadarff(file)
    except (arff.ArffError, NotImplementedError, ValueError, IndexError, StopIteration) as error:
        raise _FormatError(str(error) or "it has no @data section.") from None
    nominal = {name for name in attributes.names() if attributes[name][0] == "nominal"}
    table = as_table({n: records[n].astype(str) if n in nominal else records[n] for n in attributes.names()})
    yield replace(table, categories=frozenset(nominal))


_TYPED_FORMATS = {
    ".arff": ("ARFF", _read_arff),
    **dict.fromkeys(PARQUET_SUFFIXES, ("Parquet", _read_parquet)),
}


def line_noun(file: str | None) -> str:
    """Return what a record is called: a "line" of a text file, and a "row" of any other table."""
    others = (*EXCEL_SUFFIXES, *PARQUET_SUFFIXES, *JSON_SUFFIXES, ".arff")
    return "row" if not file or file.lower().endswith(others) else "line"
