"""A table that may come in several files: a folder or a glob."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin import tables
from nearkin.tables.reading import PARQUET_SUFFIXES, join_batches
from nearkin.tables.wording import listing

_IN_A_FOLDER = (*PARQUET_SUFFIXES, ".csv", ".tsv", ".csv.gz", ".tsv.gz")
_LINES_IN_A_FILE = 2**40


@dataclass(frozen=True, eq=False)
class _Part(tables.Table):
    """Rows from several files. Each of `lines` holds the number of its file too."""

    files: tuple[str, ...] = ()

    def line(self, row: int) -> str:
        file, line = divmod(int(self.lines[row]), _LINES_IN_A_FILE)
        return f"{'line' if self.is_text else 'row'} {line} of {self.files[file]}"

    place = line


class Files:
    """The files that a path stands for, in natural order: part-2 comes before part-10."""

    def __init__(self, source: Path) -> None:
        path = source.expanduser()
        self._source, self._several = source, path.is_dir() or (_is_glob(path) and not path.exists())
        self.paths = _find(path) if self._several else [source]
        root = os.path.commonpath([path.absolute().parent for path in self.paths])
        self._names = tuple(os.path.relpath(path, root) for path in self.paths)

    def batches(self, reading: dict[str, Any]) -> Iterator[tables.Table]:
        """As `tables.read_batches`, with the first file's columns in types that suit all files."""
        if not self._several:
            yield from tables.read_batches(self._source, **reading)
            return
        types, columns = self._common_types(), None
        for number, (path, name) in enumerate(zip(self.paths, self._names, strict=True)):
            for batch in tables.read_batches(path, **reading):
                columns = columns or batch.columns
                if odd := sorted(set(columns) ^ set(batch.columns)):
                    raise ValueError(f"{name} and {self._names[0]} differ in their columns: {listing(odd)}.")
                yield _Part(
                    batch.frame[columns].cast(types),
                    batch.lines + number * _LINES_IN_A_FILE,
                    str(self._source),
                    is_text=batch.is_text,
                    has_header=batch.has_header,
                    decimal_marks=batch.decimal_marks,
                    day_first=batch.day_first,
                    notes=tuple(f"{name}: {note}" for note in batch.notes),
                    files=self._names,
                )

    def read(self, reading: dict[str, Any]) -> tables.Table:
        """As `tables.read`."""
        batches = list(self.batches(reading))
        marks = "".join(mark for mark in ".," if any(mark in batch.decimal_marks for batch in batches))
        return replace(join_batches(batches), decimal_marks=marks)

    def with_names(self, frame: pl.DataFrame, lines: str, files: str) -> pl.DataFrame:
        """Split a column of these batches' lines into the file's name and the line in it."""
        if not self._several:
            return frame
        numbers, within = np.divmod(frame[lines].to_numpy(), _LINES_IN_A_FILE)
        names = pl.Series(files, self._names).gather(numbers)
        return frame.with_columns(pl.Series(lines, within)).insert_column(frame.columns.index(lines), names)

    def _common_types(self) -> Any:
        """One Parquet file may hold whole numbers where the next has fractions. Text files have no types."""
        if any(path.suffix.lower() not in PARQUET_SUFFIXES for path in self.paths):
            return pl.String
        with suppress(pl.exceptions.PolarsError):  # reading the file at fault will say what is wrong
            empty = [pl.scan_parquet(path, glob=False).clear() for path in self.paths]
            common = pl.concat(empty, how="diagonal_relaxed").collect_schema()
            return {name: common[name] for name in empty[0].collect_schema()}
        return {}


def _is_glob(path: Path) -> bool:
    return glob.escape(str(path)) != str(path)


def _find(path: Path) -> list[Path]:
    if path.is_dir():
        listed = [file for file in path.iterdir() if file.name.lower().endswith(_IN_A_FOLDER)]
    else:
        listed = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207  # it may be absolute
    files = [file for file in listed if file.is_file() and not file.name.startswith((".", "_"))]
    if not files:
        raise ValueError(
            f"There is no Parquet or CSV file {'in' if path.is_dir() else 'that matches'} {path}."
        )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
