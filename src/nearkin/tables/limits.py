"""The stated limits on a table."""

MAX_COLUMNS = 50_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_CATEGORIES = 100_000
MAX_CLASSES = 2_000


def check_width(width: int, name: str) -> None:
    """Refuse a table of more than `MAX_COLUMNS` columns."""
    if width > MAX_COLUMNS:
        raise ValueError(f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
