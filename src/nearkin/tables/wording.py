"""Small pieces of the messages about tables."""

import re
from collections.abc import Sequence


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quote(cell: object) -> str:
    """Return a cell or a name in quotes, cut short, with control characters spelled out."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def without_quote(note: str) -> str:
    """Return a sentence without the cell that it quotes at its end."""
    return re.sub(r": ['\"].*", ".", note)


def listing(cells: Sequence[object], most: int = 12) -> str:
    """Return the first `most` cells in quotes, and how many more there are."""
    rest = f" and {len(cells) - most:,} more" if len(cells) > most else ""
    return ", ".join(map(quote, cells[:most])) + rest


def figure(number: float) -> str:
    """A score or an error, with the digits that matter."""
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.4g}" if abs(number) >= 10 else f"{round(number, 3) + 0.0:.3f}"
