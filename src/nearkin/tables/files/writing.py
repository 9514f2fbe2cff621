"""Write files whole or not at all, and never over an input or a read-only file."""

import errno
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl

from nearkin.tables.files.formats import PARQUET_SUFFIXES
from nearkin.tables.files.writers.parquet import write_parquet
from nearkin.tables.files.writers.text import write_text

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}

_DRAFT = ".nearkin-"
_DESCRIPTOR = re.compile(r"/(?:dev|proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Return the file that `path` stands for, or raise ValueError if it is an input or cannot be written."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"{path} is a folder; name a file to write.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {target.parent}.")
    with suppress(FileNotFoundError):
        target.stat()  # raises for a loop of links, which `exists` would hide
    for source in (Path(source).expanduser() for source in inputs if source is not None):
        if target.exists() and source.exists() and target.samefile(source):
            raise ValueError(f"Will not write over {path}, which is an input. Choose another name.")
    if _is_stream(target):
        if not target.exists():
            raise ValueError(f"Cannot write {path}: no such descriptor is open.")
        return target
    # A rename ignores the rights of the file that it replaces, and `access` allows root everything.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise ValueError(f"Will not write over {path}, which is read-only. Choose another name.")
    if not os.access(folder := target.resolve().parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: no file can be made in {folder}.")
    return target


def check_outputs(paths: Mapping[str, PathLike | None], inputs: Sequence[PathLike]) -> None:
    """Check each option's output, if it has one, and that no two are the same file."""
    options: dict[Path, str] = {}
    for option, path in paths.items():
        if path and (first := options.setdefault(check_output(path, inputs).resolve(), option)) != option:
            raise ValueError(f"{first} and {option} name the same file.")


@contextmanager
def atomic_write(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which takes the place of `path` if the block succeeds.

    A pipe, a device or an open descriptor such as /dev/stdout is not replaced, but sent the finished file.

    Raises
    ------
    ValueError
        If `path` is read-only, or is one of `inputs` under any name.
    """
    target = check_output(path, inputs)
    name = f"{_DRAFT}{secrets.token_hex(8)}{target.suffix}"
    if _is_stream(target):
        with _errors_named(tempfile.gettempdir()), _scratch_folder(None) as scratch:
            yield scratch / name
            with (scratch / name).open("rb") as finished, _open_stream(target) as stream:
                shutil.copyfileobj(finished, stream)
        return
    target = target.resolve()
    draft = target.with_name(name)  # not in a temporary folder, whose owner-only rights Windows would keep
    with _errors_named(path):
        try:
            draft.touch((target.stat().st_mode | 0o600) if target.exists() else 0o666, exist_ok=False)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def check_format(path: str | os.PathLike[str]) -> str:
    """Return the suffix of a table to be written, if it names a format that `write` knows."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*SEPARATORS, *PARQUET_SUFFIXES, ".xlsx"):
        raise ValueError(f"Cannot write a {suffix} file; end the name in .csv, .tsv, .xlsx or .parquet.")
    return suffix


def write(
    frames: Iterable[pl.DataFrame],
    path: PathLike | None,
    inputs: Iterable[PathLike | None] = (),
    untyped: Collection[str] = (),
    semicolons: bool = False,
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
    semicolons : bool
        Whether CSV has those in place of commas, as spreadsheets want where the decimal mark is a comma.
    """
    separators = {name: ";" if semicolons and mark == "," else mark for name, mark in SEPARATORS.items()}
    if path is None:
        write_text(frames, sys.stdout.buffer, separators[".csv"])
        return
    suffix, target = check_format(path), check_output(path, inputs)
    if suffix in SEPARATORS and target.exists() and not target.is_file():  # a pipe's reader need not wait
        with _open_stream(target) as stream:
            write_text(frames, stream, separators[suffix])
        return
    with atomic_write(path) as draft:
        if suffix in SEPARATORS:
            with draft.open("wb") as file:
                write_text(frames, file, separators[suffix])
            return
        with _scratch_folder(draft.parent) as scratch:
            if suffix in PARQUET_SUFFIXES:
                write_parquet(frames, draft, scratch, untyped)
            else:
                from nearkin.tables.files.writers.excel import write_excel  # XlsxWriter is slow to import

                write_excel(frames, draft, scratch)


def _is_stream(path: Path) -> bool:
    return bool(_descriptor(path)) or (path.exists() and not path.is_file())


def _descriptor(path: Path) -> re.Match[str] | None:
    """Follow links as far as a name such as /dev/fd/1. One step more would reach the file behind it."""
    path = path.parent.resolve() / path.name
    found = _DESCRIPTOR.fullmatch(str(path))
    return found if found or not path.is_symlink() else _descriptor(path.parent / path.readlink())


@contextmanager
def _open_stream(path: Path) -> Iterator[BinaryIO]:
    """Use a descriptor of this process as it is, so that it keeps its place in a file that it shares."""
    found = _descriptor(path)
    is_ours = found and found["process"] in (None, str(os.getpid()))
    with (
        _errors_named(path),
        os.fdopen(os.dup(int(found["number"])), "wb") if found and is_ours else path.open("ab") as stream,
    ):
        yield stream


@contextmanager
def _scratch_folder(parent: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def _errors_named(path: PathLike) -> Iterator[None]:
    """Raise an error that names `path` in place of one that names a draft, or that a full disk caused."""
    try:
        yield
    except Exception as error:
        for cause in _causes(error):
            if cause.filename and _DRAFT not in str(cause.filename):
                break  # it names its file already
            if cause.filename or cause.errno in _NO_ROOM:
                raise OSError(cause.errno, cause.strerror, str(path)) from None
        raise


def _causes(error: BaseException | None) -> Iterator[OSError]:
    """XlsxWriter and Matplotlib's PDF writer raise errors of their own while they handle the system's."""
    while error:
        if isinstance(error, OSError):
            yield error
        error = error.__context__
