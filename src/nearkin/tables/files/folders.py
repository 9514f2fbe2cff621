"""A table that comes in several files: a folder or a glob, with Hive's `column=value` folders."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from nearkin.tables.files.formats import JSON_SUFFIXES, PARQUET_SUFFIXES
from nearkin.tables.table import Table
from nearkin.tables.wording import listing

_IN_A_FOLDER = (*PARQUET_SUFFIXES, *JSON_SUFFIXES[1:], ".csv", ".tsv", ".csv.gz", ".tsv.gz")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_several(path: Path) -> bool:
    """Whether a path is a folder or a glob."""
    return path.is_dir() or (_is_glob(str(path)) and not path.exists())


def find_files(source: str | os.PathLike[str]) -> list[Path]:
    """Return the files that a path stands for, in natural order: part-2 comes before part-10."""
    if not is_several(path := Path(source).expanduser()):
        return [path]
    if path.is_dir():
        root, listed = path, list(_walk(path))
    else:
        root = Path(*takewhile(lambda part: not _is_glob(part), path.parts))
        listed = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207  # It may be absolute.
    files = [
        file for file in listed if file.is_file() and not any(map(_is_hidden, file.relative_to(root).parts))
    ]
    if not files:
        raise ValueError(
            f"There is no Parquet or CSV file {'in' if path.is_dir() else 'that matches'} {path}."
        )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def joined_batches(source: Path, read_file: Callable[[Path], Iterator[Table]]) -> Iterator[Table]:
    """Yield the batches of each file, with the first file's columns in types that suit all files."""
    paths = tuple(find_files(source))
    root, types, partitions = (
        os.path.commonpath([p.absolute().parent for p in paths]),
        _types(paths),
        _partitions(paths),
    )
    files: tuple[tuple[int, str], ...] = ()
    columns, last_line = None, 0
    for path, partition in zip(paths, partitions, strict=True):
        start, name = last_line, os.path.relpath(path, root)
        files += ((start, name),)
        for batch in read_file(path):
            added = partition.drop(batch.columns, strict=False)
            frame = batch.frame.hstack([cell.new_from_index(0, len(batch)) for cell in added])
            columns = columns or frame.columns
            if odd := sorted(set(columns) ^ set(frame.columns)):
                raise ValueError(
                    f"{source} {'is a folder of' if source.is_dir() else 'matches'} files that do not make "
                    f"one table: {name} and {files[0][1]} differ in their columns: {listing(odd)}."
                )
            last_line = start + int(batch.lines.max(initial=last_line - start))
            yield replace(
                batch,
                frame=frame[columns].cast(types),
                lines=batch.lines + start,
                name=str(source),
                paths=paths,
                files=files,
                assumed=tuple(f"{name}: {note}" for note in batch.assumed),
                skipped=tuple(f"{name}: {note}" for note in batch.skipped),
            )


def _is_glob(text: str) -> bool:
    return glob.escape(text) != text


def _is_hidden(name: str) -> bool:
    """Spark and Hadoop keep unfinished and other files under such names as _temporary and _SUCCESS."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_dir() and "=" in path.name:
            yield from _walk(path)
        elif path.name.lower().endswith(_IN_A_FOLDER):
            yield path


def _partitions(paths: tuple[Path, ...]) -> list[pl.DataFrame]:
    """Return the cells that each file's folders stand for. A column of whole numbers gets their type."""
    rows = []
    for path in paths:
        folders = list(takewhile(lambda folder: "=" in folder, reversed(path.parent.parts)))
        pairs = (folder.split("=", 1) for folder in reversed(folders))
        rows.append({unquote(name): None if cell == _NO_PARTITION else unquote(cell) for name, cell in pairs})
    cells = pl.DataFrame(rows, infer_schema_length=None).cast(pl.String)
    whole = [column.name for column in cells if column.str.contains(r"^(0|-?[1-9][0-9]{0,17})$").all()]
    return [cells[at : at + 1].cast(dict.fromkeys(whole, pl.Int64)) for at in range(len(paths))]


def _types(paths: tuple[Path, ...]) -> Any:
    """One Parquet file may hold whole numbers where the next has fractions. Text files have no types."""
    if any(path.suffix.lower() not in PARQUET_SUFFIXES for path in paths):
        return pl.String
    with suppress(pl.exceptions.PolarsError):  # Reading the file at fault will say what is wrong.
        empty = [pl.scan_parquet(path, glob=False).clear() for path in paths]
        common = pl.concat(empty, how="diagonal_relaxed").collect_schema()
        schemas = [scan.collect_schema() for scan in empty]
        return {
            name: common[name] for name in schemas[0] if any(s.get(name) != common[name] for s in schemas)
        }
    return {}
