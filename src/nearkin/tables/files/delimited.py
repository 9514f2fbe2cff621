"""Split a text file into cells, a block of lines at a time."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.files.grids import Grid
from nearkin.tables.files.layout import HEAD_ROWS
from nearkin.tables.limits import MAX_LINE_CHARACTERS, check_width

BLOCK_CHARACTERS = 1 << 24
SPACES = " "  # as a separator: any run of spaces and tabs
SEPARATORS = ("\t", ";", "|", ",")  # a tie goes to the first, since a comma may be a decimal mark
_LIBSVM = re.compile(r"[-+.\d]+ [1-9]:[-+.\de]+( \d+:[-+.\de]+){2}")

# The cells of a block, and for each row the number of lines that it takes and of cells that it has.
Split = tuple[pl.DataFrame, NDArray[np.int64], NDArray[np.int64]]


def read_grids(path: Path, encoding: str | None) -> Iterator[Grid]:
    """Yield every line of a text file as cells, blank lines and titles included."""
    try:
        with _open(path, encoding or "utf-8") as file:
            text = _next_block(file, path.name).removeprefix("\ufeff")
            if text[:1000].count("\0") > len(text[:1000]) / 4:  # UTF-16 can be valid UTF-8
                raise UnicodeError
            separator, width = _find_separator(list(islice(io.StringIO(text), HEAD_ROWS)), path.name)
            line = 1
            while text:
                split = _split_regular(text, separator, width)
                cells, spans, sizes = split or _split_loose(text, file, separator, line, path.name)
                yield Grid(cells, line + np.cumsum(spans) - spans, sizes, separator)
                line += int(spans.sum())
                text = _next_block(file, path.name)
    except UnicodeError:
        raise ValueError(
            f"{path.name} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding, such as "
            "cp1252 (Western Windows), gbk (Chinese), shift_jis or utf-16."
        ) from None


def _open(path: Path, encoding: str) -> TextIO:
    try:
        if path.suffix.lower() == ".gz":
            return gzip.open(path, "rt", encoding=encoding)
        return path.open(encoding=encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not the name of a text encoding.") from None


def _next_block(file: TextIO, name: str) -> str:
    """Read on to the end of a line: within reason, one that is not inside quotation marks."""
    parts = [file.read(BLOCK_CHARACTERS)]
    quotes = parts[0].count('"')
    for line in islice(_lines(file, name), 100):
        parts.append(line)
        if (quotes := quotes + line.count('"')) % 2 == 0:
            break
    text = "".join(parts)
    return text if not text or text.endswith("\n") else text + "\n"


def _lines(file: TextIO, name: str) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise ValueError(f"{name} has a line of more than {MAX_LINE_CHARACTERS:,} characters, the limit.")
        yield line


def _find_separator(lines: list[str], name: str) -> tuple[str, int]:
    """Return the separator that cuts the most lines into equally many cells, and the most cells in a line."""
    lines = [line for line in lines if line.strip()]
    if lines and _LIBSVM.match(lines[-1]):  # Its pairs would pass for cells between spaces.
        return "\t", 1
    check_width(max(lines[0].count(mark) for mark in SEPARATORS) + 1 if lines else 0, name)
    widths = {mark: _widths(lines, mark) for mark in SEPARATORS}

    def agreement(mark: str) -> tuple[int, int]:
        return max(((rows, width) for width, rows in widths[mark].items() if width > 1), default=(0, 1))

    best = max(SEPARATORS, key=lambda mark: agreement(mark)[0])
    if widths[best][1] > 0.75 * len(lines):
        best = "\t"  # no separator, or spaces: a comma here and there is text
    if best == "\t":
        widths[SPACES] = _widths(lines, SPACES)
        (rows, width), (tab_rows, tab_width) = agreement(SPACES), agreement(best)
        if rows > max(tab_rows, 0.9 * len(lines)) and width > tab_width:
            best = SPACES
    width = max(widths[best], default=1)
    check_width(width, name)
    return best, width


def _widths(lines: list[str], separator: str) -> Counter[int]:
    widths: Counter[int] = Counter()
    with suppress(csv.Error):  # the sample may end inside a quoted cell
        widths.update(len(cells) for cells, _ in _records(iter(lines), separator))
    return widths


def _split_regular(text: str, separator: str, width: int) -> Split | None:
    """Split a block with Polars, which is fast but needs every quotation mark in its place; else None."""
    rows = text.count("\n")
    if _is_sparse(rows, width, len(text)):
        return None
    if '"' in text:
        mark = re.escape(separator)
        regular = rf'\A(?:(?:(?:"[^"]*")+|[^"\n{mark}]*)[\n{mark}])*\z'
        if separator == SPACES or not pl.Series([text]).str.contains(regular).item():
            return None
    elif separator == SPACES:
        text = pl.Series([text]).str.replace_all(r"[ \t]+", " ").str.replace_all(r"(?m)^ | $", "").item()
    header = separator.join(map(str, range(width)))
    try:
        cells = pl.read_csv(f"{header}\n{text}".encode(), separator=separator, infer_schema=False)
    except pl.exceptions.ComputeError:  # a line with more cells than `width`
        return None
    spans, sizes = np.ones(len(cells), np.int64), np.full(len(cells), width)
    if len(cells) < rows:
        spans += cells.select(pl.all().str.count_matches("\n", literal=True)).sum_horizontal().to_numpy()
    if cells.to_series(-1).has_nulls():  # an empty last cell, or none: only the text can tell
        lines = pl.Series([text]).str.replace_all('"[^"]*"', "").str.split("\n").item()[:-1]
        sizes = 1 + lines.str.count_matches(separator, literal=True).cast(pl.Int64).to_numpy()
    return cells, spans, sizes


def _split_loose(text: str, file: TextIO, separator: str, line: int, name: str) -> Split:
    """Split a block with the csv module, reading on in `file` to the end of its last row."""
    rows, spans, remaining = [], [], text.count("\n")
    try:
        for cells, span in _records(chain(io.StringIO(text), _lines(file, name)), separator):
            rows.append(cells)
            spans.append(span)
            remaining -= span
            if remaining <= 0:
                break
    except csv.Error as error:
        raise ValueError(
            f"Cannot read line {line + sum(spans)} of {name}: a quotation mark is not closed, "
            f"or a cell is too long ({error})."
        ) from None
    lengths = np.array([len(cells) for cells in rows])
    check_width(lengths.max(), name)
    if _is_sparse(len(rows), lengths.max(), len(text)):
        longest = int(lengths.argmax())
        raise ValueError(f"Line {line + sum(spans[:longest])} of {name} has far more cells than the others.")
    width = max(lengths.max(), 1)
    padded = [cells + [""] * (width - len(cells)) for cells in rows]
    frame = pl.DataFrame(padded, schema={str(column): pl.String for column in range(width)}, orient="row")
    return frame.select(pl.all().replace("", None)), np.array(spans), lengths


def _is_sparse(rows: int, width: int, characters: int) -> bool:
    """Whether padding every row to `width` would take memory out of all proportion to the text."""
    return rows * width > 5 * characters + 1_000_000


def _records(lines: Iterator[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Yield each row's cells, and the number of lines that it takes."""
    reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    for line in lines:
        cells = next(reader([line]))
        if cells and cells[-1].endswith("\n"):
            # A cell runs on. Be strict now, or one stray quotation mark would swallow the rows below it.
            rest = reader(chain([line], lines), strict=True)
            yield next(rest), rest.line_num
        else:
            yield cells, 1
