"""Find a table's latitude and longitude by their names."""

import re
from collections.abc import Sequence

from nearkin.tables.columns.column import Column

_LATITUDE = {"latitude", "lat", "纬度"}
_LONGITUDE = {"longitude", "long", "lon", "lng", "经度"}


def named_coordinates(columns: Sequence[Column]) -> tuple[list[int], list[int]]:
    """Return the positions of the numbers that are named as latitudes, and of those named as longitudes."""
    words = [{word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_]+", c.name)} for c in columns]
    numbers = [at for at, column in enumerate(columns) if column.kind == "number"]
    latitudes = [at for at in numbers if words[at] & _LATITUDE]
    return latitudes, [at for at in numbers if words[at] & _LONGITUDE and at not in latitudes]
