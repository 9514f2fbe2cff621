"""The stated limits on a table."""

import re
import zipfile
from functools import reduce
from typing import IO
from xml.etree.ElementTree import iterparse

MAX_COLUMNS = 50_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_CATEGORIES = 100_000
MAX_CLASSES = 2_000
MAX_SHEET_CELLS = 200_000_000


def check_width(width: int, name: str) -> None:
    """Refuse a table of more than `MAX_COLUMNS` columns."""
    if width > MAX_COLUMNS:
        raise ValueError(f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def check_sheets(path: str, name: str) -> None:
    """Refuse an .xlsx with a stray cell so far out that its reader, which fills the gap, would abort."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        for sheet in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, book.namelist()):
            with book.open(sheet) as file:
                stated = re.search(rb'dimension ref="\w+:([A-Z]+\d+)"', file.read(4096))
            if stated and _area([stated[1].decode()]) > MAX_SHEET_CELLS:
                with book.open(sheet) as file:  # the stated size counts cells that are only formatted
                    corners = _farthest_filled(file)
                if _area(corners) > MAX_SHEET_CELLS:
                    where = " and ".join(dict.fromkeys(corners))
                    raise ValueError(
                        f"A sheet of {name} reaches out to {where}, which makes {_area(corners):,} cells; "
                        f"the limit is {MAX_SHEET_CELLS:,}. Clear any stray cells."
                    )


def _farthest_filled(sheet: IO[bytes]) -> list[str]:
    """The lowest and the rightmost cell that hold something."""
    lowest = rightmost = "A1"
    for _, element in iterparse(sheet):
        if element.tag.endswith("}c") and len(element):
            lowest = element.get("r", lowest)
            rightmost = max(rightmost, lowest, key=_column)
        elif element.tag.endswith("}row"):
            element.clear()
    return [lowest, rightmost]


def _area(cells: list[str]) -> int:
    return max(map(_column, cells)) * max(int(re.sub(r"\D", "", cell)) for cell in cells)


def _column(cell: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - 64, filter(str.isalpha, cell), 0)
