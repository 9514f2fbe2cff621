"""Users' names and numbers as text that fits on a picture and is never read as markup."""

import re
import unicodedata

import numpy as np

_BREAK = r"\s|(?<=[-_])|(?<=[a-z])(?=[A-Z])"


def literal(name: object, width: int = 40, lines: int = 1) -> str:
    """A name for Matplotlib to draw as it is, on at most `lines` lines, each `width` letters wide."""
    text = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    room = max(3, width * len(text) // max(1, width_of(text)))
    parts = _wrap(text, room)
    if len(parts) > lines:
        start = parts[: lines - 1]
        rest = text[text.index(parts[lines - 1], sum(map(len, start))) :]
        parts = [*start, _shorten(rest, room)]
    return "\n".join(parts).replace("$", r"\$")


def width_of(text: str) -> int:
    """The longest line in letters, of which a Chinese character takes two."""
    return max(sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line) for line in text.split("\n"))


def longest_word(text: str) -> int:
    """The fewest letters that a line needs, if no word is to be cut."""
    return max(map(width_of, re.split(_BREAK, text)))


def number(value: float) -> str:
    """Three or more significant digits, with thousands marked."""
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return np.format_float_positional(
        value, precision=4 if abs(value) >= 1 else 3, fractional=False, trim="-"
    )


def percent(share: float | None) -> str:
    """A whole percentage that is 0% or 100% only where that is exact."""
    if share is None:
        return "–"
    share = round(share, 12)
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def tick(value: float) -> str:
    """A round number, as briefly as it can be written exactly: 250k rather than 250000."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if 1e4 <= abs(value) < 1e12 and abs(value) >= size and value % (size / 10) == 0:
            return f"{value / size:g}{suffix}".replace("-", "−")
    return f"{value:.12g}".replace("-", "−")


def _wrap(text: str, room: int) -> list[str]:
    """Break between words, also those of snake_case and CamelCase, where that can be done."""
    return [line.strip() for line in re.findall(rf".{{1,{room}}}(?:$|{_BREAK})|.{{{room}}}", text)]


def _shorten(text: str, room: int) -> str:
    """Cut the middle, since names that share a long start differ at their end."""
    return text if len(text) <= room else text[: room // 2] + "…" + text[-((room - 1) // 2) :]
