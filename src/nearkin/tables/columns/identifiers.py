"""Tell the columns that name or describe rows from those that measure them."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

FEW_CODES = 30  # a column named as an id with no more values than this is a category, such as store_id

_ID = re.compile(
    r"^id\b|\b(id|uuid|guid|identifier|rownames?|rowid)$|编号|序号|学号"
    r"|^(unnamed \d+|index level \d+|level 0)$"  # pandas names a saved index so.
)
_SERIAL = re.compile(r"\b(no|nr|num|number|key|code|serial|phone)$|^(index|idx|row|obs|case|\W*)$|id$")
_NUMBERED = re.compile(r"\w (no|nr|number)$|\b(key|code|serial|phone)$")
_DATE = re.compile(r"\b(date|datetime|timestamp|dob|datum|fecha)s?\b|[a-z]{3}date$|日期")
_CODE = re.compile(r"\b(zip|zipcode|postcode|postal|fips)\b")
_TIME = re.compile(r"\b(year|yr|month|week|day|hour|date|time|timestamp|age)s?\b|^t$")
_PROSE = re.compile(r"\b(comment|note|remark|description|text|review)s?$|备注")
_CLASS = re.compile(r"\b(class|label|category|cluster|species|type|digit|letter|id)$")


def is_named_as_id(name: str) -> bool:
    """Whether a name is like id, PassengerId or customer_id."""
    return bool(_ID.search(words_of(name)))


def is_named_as_date(name: str) -> bool:
    """Whether a name is like Date or OrderDate."""
    return bool(_DATE.search(words_of(name)))


def is_named_as_time(name: str) -> bool:
    """Whether a name is like year, Week or order_time."""
    return bool(_TIME.search(words_of(name))) or is_named_as_date(name)


def is_named_as_class(name: str) -> bool:
    """Whether a name is like label or cover_type."""
    return bool(_CLASS.search(words_of(name)))


def numbers_as_id(name: str, numbers: NDArray[np.float64], is_alone: bool, is_index: bool) -> str | None:
    """Return why a column of sorted numbers is an id, or None if it is not one.

    `is_index` says that the column comes first and has no name, as the index of a saved frame does.
    """
    if (numbers != np.round(numbers)).any():
        return None
    rows, distinct, span = len(numbers), np.count_nonzero(np.diff(numbers)) + 1, numbers[-1] - numbers[0] + 1
    words = words_of(name)
    if _ID.search(words) and distinct > min(FEW_CODES, rows / 2):
        return "an id, by its name"
    if is_index and not is_alone and distinct > min(FEW_CODES, rows / 2):
        return "a row number or id"
    if is_alone or _TIME.search(words):
        return None
    is_run = distinct == span and numbers[0] in (0, 1)
    if is_run and distinct >= max(8, 0.9 * rows):
        return "a row number or id"
    share = 0.25 if is_run else 0.5 if _NUMBERED.search(words) else 0.98  # A sample may be measured twice.
    if _SERIAL.search(words) and distinct > max(20, share * rows):
        return "an id, by its name and its many values"
    # Among measurements about rows² / (2 span) pairs would be equal by chance; among ids none are.
    is_long = rows >= 50 and numbers[0] >= 1e8 and len(f"{numbers[0]:.0f}") == len(f"{numbers[-1]:.0f}")
    if distinct == rows and (rows * rows / (2 * span) > 10 or is_long):
        return "an id: whole numbers that never repeat"
    return None


def are_codes(name: str, numbers: NDArray[np.float64]) -> bool:
    """Whether a column's numbers stand for labels, as in store_id or zip_code."""
    words = words_of(name)
    return bool(_ID.search(words) or _CODE.search(words)) and bool((numbers == np.round(numbers)).all())


def text_as_id(name: str, text: pl.Series) -> tuple[str, bool] | None:
    """Return why a column of filled cells is no category and whether it names the rows, or None."""
    distinct = text.unique()
    if len(distinct) < 3:
        return None
    if is_named_as_id(name) and len(distinct) > min(FEW_CODES, len(text) / 2):
        return "an id, by its name", True
    words = 1 + distinct.str.count_matches(" ", literal=True).sum() / len(distinct)
    share = f"{len(distinct):,} different values in {len(text):,} cells"
    if len(distinct) == len(text) >= 5 or len(distinct) > max(20, len(text) / 2):
        what = "free text" if words >= 5 else "names or free text" if words > 1.5 else "ids or codes"
        return f"{what}: {share}", words < 5 and len(distinct) > 0.9 * len(text)
    if len(distinct) > max(5, len(text) / 20) and words >= (3 if _PROSE.search(words_of(name)) else 8):
        return f"free text: {share}", False
    return None


def words_of(name: str) -> str:
    """Return "passenger id" for PassengerId, passenger_id and "Passenger ID"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()
